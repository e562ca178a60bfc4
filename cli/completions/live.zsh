# Offers live agents and terminals. Each line of the answer is a word, a colon and a description.
__agenthost_live() {
    local answer line="${(j: :)words[1,CURRENT-1]} $QIPREFIX$PREFIX"
    answer=$(command agenthost completions zsh --line="$line" 2>/dev/null </dev/null) || return
    local -a found=(${(f)answer})
    compset -P 1 '--*='
    _describe 'agenthost' found
}
