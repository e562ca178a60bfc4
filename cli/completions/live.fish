# Offers live agents and terminals. Each line of the answer is a word, a tab and a description.
function __agenthost_live
    set -l line (commandline --current-process --cut-at-cursor | string collect)
    set -g __agenthost_words (command agenthost completions fish --line="$line" 2>/dev/null </dev/null)
end
complete -c agenthost -n __agenthost_live -f -a '$__agenthost_words'
complete -c agenthost -n __agenthost_live -x -a '$__agenthost_words' -s w -l workspace -l agent -l name -l definition -l resume
