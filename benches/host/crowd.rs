//! One terminal alone, and then the same among a thousand.

use std::{
    process::Command,
    time::{Duration, Instant},
};

use agenthost_client::v1::*;
use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};

use crate::{
    measure::{self, median, until, until_quiet},
    rig::{Host, WORKSPACE, next_change},
    table::{Figure, Target, row},
    tmux::Tmux,
};

const TERMINALS: usize = 1000;
const KEYS: usize = 300;
const KILLS: usize = 50;
const KEY_GAP: Duration = Duration::from_millis(5);
const IDLE: &str = "exec sleep 3600";
const FLOOD: &str = "exec yes 'a line of a build log, of about the usual length'";
/// Longer than a spare thread of the host lingers.
const SETTLING: Duration = Duration::from_secs(4);
const IDLE_SPAN: Duration = Duration::from_secs(10);

pub async fn crowd() -> Result<()> {
    let (mut host, tmux) = (Host::start().await?, Tmux::start()?);
    let tmux = tmux.as_ref();
    let first = host.open(IDLE).await?;
    let pids = host.pids(&first);
    echo(&host, tmux, "quiet", Beside::Nothing, 2.0).await?;
    echo(&host, tmux, "beside a flooding terminal", Beside::Flood, 1.0).await?;
    kill(&host, "alone").await?;
    tokio::time::sleep(SETTLING).await;
    let threads_with_one = measure::threads(&pids);

    let mut openings = Vec::new();
    for _ in 0..TERMINALS {
        let started = Instant::now();
        let terminal = host.open(IDLE).await?;
        openings.push(started.elapsed());
        host.report(WORKSPACE, &terminal.terminal_id, "Attached", terminal.pid).await?;
        // The last one's program should not be starting while the next is timed.
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
    let (early, late) = (median(openings[..25].into()), median(openings[TERMINALS - 25..].into()));
    row("Opening the 1,000th terminal", late, Some(("the first", early.into())), Target::Ratio(1.5));
    tmux.iter().try_for_each(|tmux| (0..TERMINALS).try_for_each(|_| tmux.open(IDLE).map(drop)))?;
    echo(&host, tmux, "with 1,000 open", Beside::Nothing, 0.1).await?;
    kill(&host, "with 1,000 open").await?;

    tokio::time::sleep(SETTLING).await;
    let tmux_pid: Vec<i32> = tmux.iter().map(|tmux| tmux.pid).collect();
    let before = [&pids[..], &tmux_pid].map(measure::context_switches);
    tokio::time::sleep(IDLE_SPAN).await;
    let woke = |pids: &[i32], before: u64| Figure::Count(measure::context_switches(pids).abs_diff(before));
    let theirs = tmux.map(|tmux| (tmux.name.as_str(), woke(&tmux_pid, before[1])));
    row(
        "Wake-ups in 10 s of 1,000 idle terminals with bound agents",
        woke(&pids, before[0]),
        theirs,
        Target::Limit(Figure::Count(0)),
    );
    let with_one = Some(("with one", Figure::Count(threads_with_one)));
    row(
        "Threads with 1,000 terminals, keeper included",
        Figure::Count(measure::threads(&pids)),
        with_one,
        Target::Ratio(1.0),
    );

    let time = host.crash_and_start().await?;
    let counts = host.client.host().get_status(GetStatusRequest {}).await?.into_inner().counts.unwrap_or_default();
    ensure!(counts.bindings as usize == TERMINALS, "only {} agents were adopted", counts.bindings);
    row(
        "Start to serving after a crash, with 1,000 live terminals",
        time,
        None,
        Target::Limit(Duration::from_secs(1).into()),
    );
    Ok(())
}

#[derive(PartialEq)]
enum Beside {
    Nothing,
    Flood,
}

/// From sending a key to hearing its echo.
async fn echo(host: &Host, tmux: Option<&Tmux>, when: &str, beside: Beside, most: f64) -> Result<()> {
    let terminal = host.open("exec cat").await?;
    let request = StreamOutputRequest { terminal_id: terminal.terminal_id.clone(), ..Default::default() };
    let mut output = host.client.terminals().stream_output(request).await?.into_inner();
    output.message().await?;
    until_quiet(&[host.pid()], Duration::from_secs(1)).await?;
    let flood = if beside == Beside::Flood { Some(host.open(FLOOD).await?) } else { None };
    let mut samples = Vec::new();
    for _ in 0..KEYS {
        tokio::time::sleep(KEY_GAP).await;
        let started = Instant::now();
        let heard =
            async { anyhow::Ok(output.message().await?.context("the stream ended").map(|_| started.elapsed())?) };
        samples.push(tokio::try_join!(host.write(&terminal, b"x"), heard)?.1);
    }
    for terminal in flood.into_iter().chain([terminal]) {
        host.dispose(terminal).await?;
    }

    let mut theirs = None;
    if let Some(tmux) = tmux {
        let mut keyboard = tmux.keyboard()?;
        keyboard.echo()?;
        let flood = (beside == Beside::Flood).then(|| tmux.open(FLOOD)).transpose()?;
        let samples = (0..KEYS).map(|_| {
            std::thread::sleep(KEY_GAP);
            keyboard.echo()
        });
        theirs = Some((tmux.name.as_str(), median(samples.collect::<Result<_>>()?).into()));
        flood.map(|session| tmux.run(&["kill-session", "-t", &session])).transpose()?;
    }
    row(&format!("Keystroke echo, {when}"), median(samples), theirs, Target::Ratio(most));
    Ok(())
}

/// From SIGKILL of an agent under a shell to its removal on a watch.
async fn kill(host: &Host, when: &str) -> Result<()> {
    let mut watch = host.watch(WORKSPACE).await?;
    let (mut ours, mut floor) = (Vec::new(), Vec::new());
    let pid_file = host.folder.path().join("pid");
    for _ in 0..KILLS {
        let terminal = host.open(&format!("sleep 3600 & echo $! >{}; wait; {IDLE}", pid_file.display())).await?;
        let read_pid = || std::fs::read_to_string(&pid_file).ok()?.strip_suffix('\n')?.parse::<i32>().ok();
        until("the agent's pid", async || Ok(read_pid().is_some())).await?;
        let pid = read_pid().context("no pid")?;
        std::fs::remove_file(&pid_file)?;
        host.report(WORKSPACE, &terminal.terminal_id, "Attached", pid).await?;
        next_change(&mut watch).await?;
        let mut bare = Command::new("sleep").arg("3600").spawn()?;
        tokio::time::sleep(KEY_GAP * 4).await;

        let started = Instant::now();
        kill_process(Pid::from_raw(pid).context("no pid")?, Signal::KILL)?;
        ensure!(matches!(next_change(&mut watch).await?.change, Some(watch_workspace_response::Change::Removed(_))));
        ours.push(started.elapsed());
        tokio::time::sleep(KEY_GAP).await;
        floor.push(bare_wait(Pid::from_child(&bare))?);
        bare.wait()?;
        host.dispose(terminal).await?;
    }
    let floor = Some(("a bare pidfd wait", median(floor).into()));
    row(&format!("SIGKILL to the watcher, {when}"), median(ours), floor, Target::Margin(Duration::from_millis(1)));
    Ok(())
}

#[cfg(target_os = "linux")]
fn bare_wait(pid: Pid) -> Result<Duration> {
    use rustix::event::{PollFd, PollFlags, poll};
    let pidfd = rustix::process::pidfd_open(pid, rustix::process::PidfdFlags::empty())?;
    let started = Instant::now();
    kill_process(pid, Signal::KILL)?;
    poll(&mut [PollFd::new(&pidfd, PollFlags::IN)], None)?;
    Ok(started.elapsed())
}

#[cfg(not(target_os = "linux"))]
fn bare_wait(_: Pid) -> Result<Duration> {
    anyhow::bail!("Only Linux has pidfds.")
}
