# shellcheck shell=bash
# Offers live agents and terminals. Each line of the answer is what a word has after the cursor, quoted.
__agenthost_live() {
    local answer rest
    answer=$(command agenthost completions bash --line="${COMP_LINE:0:COMP_POINT}" 2>/dev/null </dev/null && echo .) || return
    COMPREPLY=()
    while IFS= read -r rest; do
        COMPREPLY+=("$2$rest")
    done <<<"$answer"
    # The dot kept the empty line of a word that is whole already.
    unset "COMPREPLY[$((${#COMPREPLY[@]} - 1))]"
}
