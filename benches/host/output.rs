//! What output costs the host.

use std::{
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use agenthost_client::{Client, v1::*};
use anyhow::{Context, Result, ensure};

use crate::{
    measure::{self, cpu, median, until, until_quiet},
    rig::Host,
    table::{Figure, Target, row},
    tmux::Tmux,
};

const LULL: Duration = Duration::from_secs(1);
const WORDS: [&str; 8] = ["compiling", "src/lib.rs:42", "warning", "a", "finished", "test", "unused_variable", "0.31s"];

/// Lines of about 70 columns. When `coloured`, each word has a colour of its own.
fn write_lines(folder: &Path, coloured: bool, is_enough: impl Fn(usize, usize) -> bool) -> Result<PathBuf> {
    let (mut text, mut lines, mut random) = (String::new(), 0, 1usize);
    while !is_enough(text.len(), lines) {
        let mut columns = 0;
        while columns < 64 {
            random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            let word = WORDS[random >> 61];
            text += &if coloured { format!("\x1b[3{}m{word}\x1b[0m ", (random >> 40) % 8) } else { format!("{word} ") };
            columns += word.len() + 1;
        }
        (text, lines) = (text + "\n", lines + 1);
    }
    let path = folder.join(format!("lines-{coloured}"));
    std::fs::write(&path, text)?;
    Ok(path)
}

/// A command that prints `file`, then makes `done`, and stays.
fn print(file: &Path, done: &Path) -> String {
    format!("cat {}; : >{}; exec sleep 3600", file.display(), done.display())
}

async fn printed(done: &Path, pids: &[i32]) -> Result<()> {
    until("the output", async || Ok(done.exists())).await?;
    std::fs::remove_file(done)?;
    until_quiet(pids, LULL).await
}

pub async fn flood() -> Result<()> {
    let (host, tmux) = (Host::start().await?, Tmux::start()?);
    let (pids, done) = (host.pids(&host.open("exec cat").await?), host.folder.path().join("done"));
    for (kind, coloured) in [("plain", false), ("coloured", true)] {
        let command = print(&write_lines(host.folder.path(), coloured, |bytes, _| bytes >= 100_000_000)?, &done);
        let before = cpu(&pids);
        host.open(&command).await?;
        printed(&done, &pids).await?;
        let (ours, mut theirs) = (cpu(&pids) - before, None);
        if let Some(tmux) = &tmux {
            let before = cpu(&[tmux.pid]);
            tmux.open(&command)?;
            printed(&done, &[tmux.pid]).await?;
            theirs = Some((tmux.name.as_str(), (cpu(&[tmux.pid]) - before).into()));
        }
        row(&format!("Host CPU for 100 MB of {kind} output"), ours, theirs, Target::Ratio(0.5));
    }
    Ok(())
}

pub async fn memory() -> Result<()> {
    const TERMINALS: u64 = 200;
    let (host, tmux) = (Host::start().await?, Tmux::start()?);
    let (pids, done) = (host.pids(&host.open("exec cat").await?), host.folder.path().join("done"));
    let command = print(&write_lines(host.folder.path(), false, |_, lines| lines == 2024)?, &done);
    let before = measure::memory(&pids);
    for _ in 0..TERMINALS {
        host.open(&command).await?;
    }
    printed(&done, &pids).await?;
    let (ours, mut theirs) = (Figure::Bytes((measure::memory(&pids) - before) / TERMINALS), None);
    if let Some(tmux) = &tmux {
        let before = measure::memory(&[tmux.pid]);
        for _ in 0..TERMINALS {
            tmux.open(&command)?;
        }
        printed(&done, &[tmux.pid]).await?;
        theirs = Some((tmux.name.as_str(), Figure::Bytes((measure::memory(&[tmux.pid]) - before) / TERMINALS)));
    }
    row("Memory per terminal with 2,000 lines of history, keeper included", ours, theirs, Target::Ratio(0.5));
    Ok(())
}

/// A background process writes 1 GB to an owner that has a stream and does not read it.
pub async fn gigabyte() -> Result<()> {
    let host = Host::start().await?;
    let mut sessions = Client::unix(host.socket()).ui_sessions();
    let ui_session_id = sessions.open_ui_session(OpenUiSessionRequest::default()).await?.into_inner().ui_session_id;
    let _unread = sessions
        .watch_ui_session(WatchUiSessionRequest { ui_session_id: ui_session_id.clone(), ..Default::default() })
        .await?;
    let time_call = async || {
        tokio::time::sleep(Duration::from_millis(1)).await;
        let started = Instant::now();
        let status = host.client.host().get_status(GetStatusRequest {}).await?.into_inner();
        anyhow::Ok((started.elapsed(), status.counts.unwrap_or_default().processes))
    };
    let (mut quiet, mut busy) = (Vec::new(), Vec::new());
    for _ in 0..300 {
        quiet.push(time_call().await?.0);
    }
    let before = measure::peak_memory(host.pid());
    let command = "yes 'a line of a build log, of about the usual length' | head -c 1000000000".into();
    let request = StartProcessRequest {
        command,
        origin_ui_session_id: ui_session_id,
        watch_patterns: vec!["error".into()],
        ..Default::default()
    };
    host.client.processes().start_process(request).await?;
    while let (time, 1) = time_call().await? {
        busy.push(time);
    }
    let listed = host.client.processes().list_processes(ListProcessesRequest::default()).await?.into_inner();
    ensure!(listed.processes.first().context("no process")?.output_bytes == 1_000_000_000);
    let growth = Figure::Bytes(measure::peak_memory(host.pid()) - before);
    row(
        "Growth of the host's peak memory while a process writes 1 GB that nobody reads",
        growth,
        None,
        Target::Limit(Figure::Bytes(32 << 20)),
    );
    row(
        "GetStatus meanwhile",
        median(busy),
        Some(("on a quiet host", median(quiet).into())),
        Target::Margin(Duration::from_millis(1)),
    );
    Ok(())
}
