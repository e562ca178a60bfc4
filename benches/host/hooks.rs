//! What one `agenthost hook` costs the agent that runs it.

use std::{
    io::Write,
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use agenthost_client::v1::{GetOrCreateRequest, Otherwise, Policy};
use anyhow::{Context, Result, ensure};

use crate::{
    measure::{cpu_of_children, median},
    rig::{Host, WORKSPACE, binary, next_change, turn_event},
    table::{Target, row},
};

const ROUNDS: usize = 400;

#[derive(Default)]
struct Samples {
    cpu: Vec<Duration>,
    wall: Vec<Duration>,
    to_watcher: Vec<Duration>,
}

pub async fn hook() -> Result<()> {
    let host = Host::start().await?;
    let mut watch = host.watch(WORKSPACE).await?;
    let [mut bare, mut tool, mut turn] = [(); 3].map(|()| Samples::default());
    for round in 0..ROUNDS {
        // In this order each hook is applied, and the tool's comes inside a turn.
        for (event, kind) in [("", 0), (turn_event(0), 2), ("PreToolUse", 1), (turn_event(1), 2)] {
            let samples = &mut [&mut bare, &mut tool, &mut turn][kind];
            let (cpu, started, mut child) = start_hook(&host, event, round)?;
            if !event.is_empty() {
                next_change(&mut watch).await?;
                samples.to_watcher.push(started.elapsed());
            }
            child.wait()?;
            samples.wall.push(started.elapsed());
            samples.cpu.push(cpu_of_children() - cpu);
        }
    }
    let (true_cpu, true_wall) =
        (Some(("/bin/true", median(bare.cpu).into())), Some(("/bin/true", median(bare.wall).into())));
    let (tool_cpu, turn_cpu, tool_wall) = (median(tool.cpu), median(turn.cpu), median(tool.wall));
    row("One hook, whole process, CPU", tool_cpu.max(turn_cpu), true_cpu, Target::Ratio(3.0));
    row(
        "Hook's start to the watcher",
        median([tool.to_watcher, turn.to_watcher].concat()),
        true_wall,
        Target::Ratio(4.0),
    );
    row(
        "A hook that waits for the checkpoint, CPU",
        turn_cpu,
        Some(("one that does not", tool_cpu.into())),
        Target::Ratio(1.1),
    );
    row("The same, wall time", median(turn.wall), Some(("one that does not", tool_wall.into())), Target::Ratio(1.1));
    Ok(())
}

/// With no `event` it runs `/bin/true`. Also returns the children's CPU time and the clock from just before.
pub fn start_hook(host: &Host, event: &str, round: usize) -> Result<(Duration, Instant, Child)> {
    let mut command = Command::new(if event.is_empty() { "/bin/true".into() } else { binary() });
    command.args(["hook", "--agent", "claude"]).env_clear().stdin(Stdio::piped());
    command
        .env("AGENTHOST_SOCKET", host.socket())
        .env("AGENTHOST_TERMINAL_ID", "t")
        .env("AGENTHOST_WORKSPACE_ID", WORKSPACE);
    let payload = payload(event, round);

    let (cpu, started) = (cpu_of_children(), Instant::now());
    let mut child = command.spawn()?;
    // `/bin/true` may have exited already.
    child.stdin.take().and_then(|mut stdin| stdin.write_all(payload.as_bytes()).ok());
    Ok((cpu, started, child))
}

/// From the start of a permission hook to its exit with a policy's decision.
pub async fn policy() -> Result<()> {
    let host = Host::start().await?;
    let rules = |rules: &[&str]| rules.iter().map(ToString::to_string).collect();
    let policy = Policy {
        allow: rules(&["shell(git *)", "shell(cargo *)", "read(**)", "edit(src/**)"]),
        deny: rules(&["shell(git push *)", "shell(rm *)", "read(.env)"]),
        otherwise: Otherwise::Deny.into(),
    };
    let (workspace_id, agent_id) = (WORKSPACE.into(), "echo".into());
    let request = GetOrCreateRequest { workspace_id, agent_id, policy: Some(policy), ..Default::default() };
    let agent = host.client.agents().get_or_create(request).await?.into_inner().binding.context("no agent")?;
    let calls = [
        ("", "", "", ""),
        ("Bash", "command", "git add -A && cargo test --workspace", "allow"),
        ("Bash", "command", "git push origin main", "deny"),
        ("Edit", "file_path", "src/main.rs", "allow"),
    ];
    let mut samples = calls.map(|_| Vec::new());
    for _ in 0..ROUNDS {
        for ((tool, field, target, expected), samples) in calls.iter().zip(&mut samples) {
            let mut command = Command::new(if tool.is_empty() { "/bin/true".into() } else { binary() });
            command
                .args(["hook", "--agent", "echo", "--answer"])
                .env_clear()
                .stdin(Stdio::piped())
                .stdout(Stdio::piped());
            command.env("AGENTHOST_SOCKET", host.socket()).env("AGENTHOST_TERMINAL_ID", &agent.terminal_id);
            let payload = serde_json::json!({
                "hook_event_name": "PermissionRequest",
                "session_id": agent.agent_session_id,
                "cwd": agent.cwd,
                "tool_name": tool,
                "tool_input": { *field: target },
            });
            let (payload, started) = (payload.to_string(), Instant::now());
            let mut child = command.spawn()?;
            // `/bin/true` may have exited already.
            child.stdin.take().and_then(|mut stdin| stdin.write_all(payload.as_bytes()).ok());
            let printed = String::from_utf8(child.wait_with_output()?.stdout)?;
            samples.push(started.elapsed());
            ensure!(printed.contains(expected), "The policy's answer to {target} was {printed:?}.");
        }
    }
    let [bare, allowed, denied, edit] = samples.map(median);
    let bare = Some(("/bin/true", bare.into()));
    row("A policy's decision on a command, hook's start to exit", allowed.max(denied), bare, Target::Ratio(5.0));
    row("The same on a path", edit, bare, Target::Ratio(5.0));
    Ok(())
}

fn payload(event: &str, round: usize) -> String {
    serde_json::json!({
        "hook_event_name": event,
        "session_id": "4fcf23ff-8177-4803-8b93-0e592b564e9e",
        "transcript_path": "/home/user/.claude/projects/-home-user-project/4fcf23ff-8177-4803-8b93-0e592b564e9e.jsonl",
        "cwd": "/home/user/project",
        "prompt_id": format!("prompt-{round}"),
        "prompt": "Fix the failing test",
        "tool_name": "Bash",
        "tool_input": { "command": "cargo test --workspace", "description": "Run the tests" },
        "last_assistant_message": "The test passes now.",
    })
    .to_string()
}
