# shellcheck shell=sh
# Runs a launched command and then the user's shell.
# Arguments: the command, its session id, the sequence that resets terminal modes, and the shell's words.

# Ctrl-C is meant for the command, and must not end the terminal.
trap : INT QUIT
/bin/sh -c "$1" /bin/sh ${2:+"$2"}
status=$?

# Without the token, what a person starts from here on is not the agent's.
unset AGENTHOST_LAUNCH_ID
stty sane 2>/dev/null
printf '%s\033]7770;exit;%s\007\033]133;D;%s\007' "$3" "$status" "$status"
shift 3
exec "$@"
