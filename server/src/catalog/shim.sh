# shellcheck shell=sh disable=SC2154
# Stands in for $program: adds the host's hooks and runs the real one, which is further down PATH.

# Leaving PATH keeps a wrapper that looks the program up again from finding this script.
rest=$PATH:
PATH=
while [ -n "$rest" ]; do
  folder=${rest%%:*}
  rest=${rest#*:}
  # shellcheck disable=SC3013
  [ "$folder" -ef "$shims" ] || PATH=${PATH:+$PATH:}$folder
done

if ! command -v "$program" >/dev/null 2>&1; then
  echo "$program: command not found" >&2
  exit 127
fi
[ -n "${AGENTHOST_TERMINAL_ID-}" ] && [ -n "${AGENTHOST_BIN-}" ] || exec "$program" "$@"
[ -n "${AGENTHOST_LAUNCH_ID-}" ] && printf '\033]7770;shim\007' 2>/dev/null >/dev/tty
