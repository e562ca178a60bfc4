# Found through ZDOTDIR: hands that back to the user, so that their files load as usual, and adds OSC 133 markers.

if (( ${+AGENTHOST_ZDOTDIR} )); then
  export ZDOTDIR=$AGENTHOST_ZDOTDIR
  unset AGENTHOST_ZDOTDIR
else
  unset ZDOTDIR
fi
[[ -r ${ZDOTDIR:-$HOME}/.zshenv ]] && source "${ZDOTDIR:-$HOME}/.zshenv"

__agenthost_precmd() {
  local last=$?
  emulate -L zsh
  (( ${+__agenthost_prompted} )) && printf '\033]133;D;%s\007' $last
  typeset -g __agenthost_prompted=1
  printf '\033]133;A\007'
  # Kept last, after every hook that may rewrite PATH.
  preexec_functions=(${preexec_functions:#__agenthost_preexec} __agenthost_preexec)
}

__agenthost_preexec() {
  emulate -L zsh
  [[ -n $AGENTHOST_SHIMS && $path[1] != "$AGENTHOST_SHIMS" ]] && path=($AGENTHOST_SHIMS ${path:#$AGENTHOST_SHIMS})
  printf '\033]133;C\007'
}

# An rc file may set the list outright, so it is looked at again once they have all run.
__agenthost_rejoin() {
  emulate -L zsh
  (( ${precmd_functions[(Ie)__agenthost_precmd]} )) && return
  precmd_functions=(__agenthost_precmd $precmd_functions)
  __agenthost_precmd
}

typeset -ga precmd_functions preexec_functions
precmd_functions=(__agenthost_precmd $precmd_functions)
[[ -o interactive ]] && zmodload zsh/sched 2>/dev/null && sched +0 __agenthost_rejoin
true
