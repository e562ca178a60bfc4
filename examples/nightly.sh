#!/bin/sh
# Does four tasks of the current repository at once, each in a worktree of its own, and prints what came of each.
# The tasks are the files tasks/NAME.md. If the script dies, run it again: no task is done twice in one night.
night=${NIGHT:-$(date +%F)}
schema=$(dirname "$0")/nightly.schema.json

task() {
  agenthost run "$2" --request-id "$1-$night" --worktree "nightly/$1-$night" --schema "$schema" --json --quiet \
    --allow 'edit(**)' --allow 'shell(git *)' --allow 'shell(make *)' --max-time 1h --retry-on-limit <"tasks/$1.md" |
    jq -c --arg task "$1" '{$task, status, result, branch, worktree, usage, error}' &
}

task deps claude
task docs claude
task lint codex
task flaky codex
wait
