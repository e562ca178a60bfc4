# shellcheck shell=bash disable=SC1090,SC1091
# Read in place of ~/.bashrc: loads the user's files, then adds OSC 133 markers.

if [[ $OSTYPE == darwin* ]]; then
  [[ -r /etc/profile ]] && . /etc/profile
  for __agenthost_file in ~/.bash_profile ~/.bash_login ~/.profile ~/.bashrc; do
    [[ -r $__agenthost_file ]] && { . "$__agenthost_file"; break; }
  done
  unset __agenthost_file
elif [[ -r ~/.bashrc ]]; then
  . ~/.bashrc
fi

__agenthost_mark() {
  local status=$?
  [[ -n ${__agenthost_prompted-} ]] && printf '\033]133;D;%s\007' "$status"
  __agenthost_prompted=1
  printf '\033]133;A\007'
  return "$status"
}

# Runs last before each prompt, since rc files and tools such as direnv rewrite PATH.
__agenthost_shims_first() {
  local status=$? shims=${AGENTHOST_SHIMS-} rest=":$PATH:"
  if [[ -n $shims && $PATH != "$shims":* ]]; then
    rest=${rest//":$shims:"/:}
    PATH=$shims${rest%:}
  fi
  return "$status"
}

if [[ $(declare -p PROMPT_COMMAND 2>/dev/null) == "declare -a"* ]]; then
  PROMPT_COMMAND=(__agenthost_mark "${PROMPT_COMMAND[@]}" __agenthost_shims_first)
else
  # shellcheck disable=SC2178,SC2128
  PROMPT_COMMAND=__agenthost_mark$'\n'${PROMPT_COMMAND-}$'\n'__agenthost_shims_first
fi
# A nested bash would not know these functions.
export -n PROMPT_COMMAND
PS0=${PS0-}'\e]133;C\a'
