# Runs after the user's config: adds OSC 133 markers.

function __agenthost_prompt --on-event fish_prompt
    printf '\e]133;A\a'
end

# PATH is mended before each command, since config files and tools such as direnv rewrite it.
function __agenthost_preexec --on-event fish_preexec
    if set -q AGENTHOST_SHIMS; and test "$PATH[1]" != "$AGENTHOST_SHIMS"
        while set -l index (contains -i -- $AGENTHOST_SHIMS $PATH)
            set -e PATH[$index]
        end
        set -gx PATH $AGENTHOST_SHIMS $PATH
    end
    printf '\e]133;C\a'
end

function __agenthost_postexec --on-event fish_postexec
    printf '\e]133;D;%s\a' $status
end
