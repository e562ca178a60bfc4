//! The ways a host ends: stopping everything, or leaving it all to the next host.

use std::{
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::Arc,
    time::{Duration, Instant},
};

use super::{Keeper, Label, LastStart, spool};
use crate::{
    error::{Reason, Result},
    files::write_atomically,
    host::{Host, all_closed},
    liveness::{Census, ProgramPattern},
    terminal::Disposal,
    text::clip,
};

/// A process that even SIGKILL does not end must not keep the host from stopping.
const STOP_PATIENCE: Duration = Duration::from_secs(30);
/// How long a prompt that is being typed gets to be confirmed, so that it need not end as unknown.
const DELIVERY_PATIENCE: Duration = Duration::from_secs(3);

/// Tells the next host that `stop` was run while there was none.
pub(super) const STOPPED: &str = "stopped";

/// What `serve --check` prints. Hosts of every version look for it before they restart into a program.
pub const CHECK_PASSED: &str = "A host would start.";

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Ending {
    Stop,
    /// The processes stay with the keeper.
    Leave,
    /// The same, and this program then takes the host's place.
    Restart(PathBuf),
}

impl Host {
    /// Ends every terminal and process, and then the host. Resume records and turns stay.
    pub async fn stop(&self) {
        let (terminals, processes) = {
            let mut state = self.lock();
            state.ending = Some(Ending::Stop);
            let open = state.open_ids();
            state.dispose_together(open);
            state.router.ids().iter().for_each(|id| state.close_ui_session(id));
            (state.closing_where(|_| true), state.processes.kill(|_| true))
        };
        let all_gone = async {
            all_closed(terminals, processes).await.ok();
            self.keeper.dismiss().await;
            self.saved().await;
        };
        tokio::time::timeout(STOP_PATIENCE, all_gone).await.ok();
        std::fs::remove_dir_all(spool::folder(&self.paths.socket)).ok();
        LastStart::forget(&self.paths.socket);
        self.finish();
    }

    /// Ends the host and nothing else.
    pub async fn hand_over(&self, ending: Ending) -> Result<()> {
        {
            let mut state = self.lock();
            // A service manager that stops the host during a restart wants no new one.
            if !matches!((&state.ending, &ending), (Some(Ending::Restart(_)), Ending::Leave)) {
                state.check_not_stopping()?;
            }
            state.ending = Some(ending);
        }
        let deadline = Instant::now() + DELIVERY_PATIENCE;
        while Instant::now() < deadline && self.lock().terminals.values().any(|entry| entry.lane.is_in_doubt()) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        if self.lock().ending != Some(Ending::Stop) {
            self.finish();
        }
        Ok(())
    }

    /// The new program reads the config first, so that a broken one stops nothing.
    pub async fn restart(&self, bin: Option<PathBuf>) -> Result<()> {
        if self.keeper.is_out_of_reach().await {
            return Err(Reason::RestartRefused.because(
                "The host goes on as it was, because a new one could not reach its agents: the state folder has no \
                 keeper.sock. It was deleted, or the disk was full. Close the terminals and run `agenthost stop`.",
            ));
        }
        let bin = bin.unwrap_or_else(|| self.paths.bin.clone());
        let mut check = Command::new(&bin);
        check.args(std::env::args_os().skip(1)).arg("--check").stdin(Stdio::null());
        let fault = match tokio::task::spawn_blocking(move || check.output())
            .await
            .unwrap_or_else(|error| Err(error.into()))
        {
            Ok(output) if output.status.success() && output.stdout.starts_with(CHECK_PASSED.as_bytes()) => {
                return self.hand_over(Ending::Restart(bin)).await;
            }
            Ok(output) if output.stderr.is_empty() => format!("{} is not agenthost.", bin.display()),
            Ok(output) => clip(String::from_utf8_lossy(&output.stderr).trim().trim_start_matches("agenthost: "), 1500),
            Err(error) => format!("{} cannot be run: {error}.", bin.display()),
        };
        Err(Reason::RestartRefused
            .because(format!("The host goes on as it was, because a new one would not start. {fault}")))
    }

    /// The socket goes first, so that a caller who hears of the end finds no host.
    fn finish(&self) {
        std::fs::remove_file(&self.paths.socket).ok();
        self.finished.cancel();
    }
}

/// Ends what a keeper with no host holds, and returns how many terminals and processes that was.
///
/// The checkpoint is left to the next host, which finds their agents gone and keeps the resume records.
pub async fn stop_keeper(state_dir: &Path, spare: Arc<[ProgramPattern]>) -> std::io::Result<usize> {
    let (keeper, children) = Keeper::attach(state_dir.to_owned(), std::env::current_exe()?)?;
    write_atomically(&state_dir.join(STOPPED), b"", 0o600).ok();
    let census = Census::default();
    let end = async |child: &super::Child| {
        let mut disposal = match serde_json::from_slice(child.label()) {
            Ok(Label::Terminal(charter)) => Disposal::of_terminal(child, charter.token(), spare.clone()),
            _ => Disposal::of_process(child, child.name(), spare.clone()),
        };
        disposal.run(&census).await
    };
    let held: Vec<_> = children.iter().filter(|child| child.output.is_some()).collect();
    futures_util::future::try_join_all(held.iter().map(|child| end(child))).await?;
    // Background processes are not released, so that the keeper leaves their last output and exits behind.
    for child in held.iter().filter(|child| matches!(serde_json::from_slice(child.label()), Ok(Label::Terminal(_)))) {
        keeper.release(child).await;
    }
    tokio::time::timeout(STOP_PATIENCE, keeper.abandon()).await.ok();
    Ok(held.len())
}
