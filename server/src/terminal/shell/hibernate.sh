# shellcheck shell=sh
# Runs a launched command that may hibernate, and meanwhile holds its environment and its folder.
# Arguments: the command, its session id, the command that resumes a session, and the file that names one to resume.
#
# SIGUSR1 says that the command is about to be ended for hibernation. The script then stops itself until SIGCONT.
# The variables have a prefix, since one with the name of an exported variable would change that.

# Ctrl-C is meant for the command.
trap : INT QUIT
trap 'agenthost_sleeps=1' USR1
# The shell's own word on a command that a signal ended is kept off the screen.
exec 3>&2 2>/dev/null
agenthost_modes=$(command -p stty -g)
while :; do
  agenthost_sleeps=
  (exec /bin/sh -c "$1" /bin/sh ${2:+"$2"} 2>&3 3>&-)
  agenthost_status=$?
  [ -n "$agenthost_sleeps" ] || break
  kill -s STOP $$
  until IFS= read -r agenthost_session <"$4"; do kill -s STOP $$; done
  command -p rm -f "$4"
  command -p stty "$agenthost_modes"
  # shellcheck disable=SC3013
  [ . -ef "$PWD" ] || cd "$PWD" 2>&3 || exit
  set -- "$3" "$agenthost_session" "$3" "$4"
done

# Prompts that wait for a waking must hear why it failed, before the keeper has told the status.
[ -z "${agenthost_session-}" ] || printf '\033]7770;exit;%s\007' "$agenthost_status"
exit "$agenthost_status"
