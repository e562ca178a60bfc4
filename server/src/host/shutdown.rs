//! The ways a host ends: stopping everything, or leaving it all to the next host.

use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::{Duration, Instant};

use agenthost_core::{Reason, Result, Shutdown, clip};
use agenthost_sys::{marks, process, slow};
use rustix::process::Signal;

use super::Host;
use crate::children::{STOP_PATIENCE, all_gone};
use crate::drivers::StateAccess;
use crate::hooks::spool;
use crate::store::LastStart;

/// How long a prompt that is being typed gets to be confirmed, so that it need not end as unknown.
const DELIVERY_PATIENCE: Duration = Duration::from_secs(3);
/// It reads files and resolves a name, either of which can hang.
const CHECK_PATIENCE: Duration = Duration::from_secs(30);

/// What `serve --check` prints. Hosts of every version look for it before they restart into a program.
pub const CHECK_PASSED: &str = "A host would start.";

impl Host {
    /// How the host has been told to go, if it has.
    pub fn shutdown(&self) -> Option<Shutdown> {
        self.read(|state| state.shutdown().cloned())
    }

    /// Ends every terminal and process, and then the host. Resume records and turns stay.
    pub async fn stop(&self) {
        let ending = self.update(|state, handles| {
            state.stop();
            [handles.closing(state, |_| true), handles.kill(state, |_| true)].concat()
        });
        let nothing_left = async {
            all_gone(ending).await.ok();
            self.children.keeper.dismiss().await;
            self.saved().await;
        };
        tokio::time::timeout(STOP_PATIENCE, nothing_left).await.ok();
        let (socket, spool) = (self.paths.socket.clone(), spool::folder(&self.paths.socket));
        let forget = move || {
            // A hook would make the spool again for a host that still has its mark.
            marks::give_up(&socket);
            std::fs::remove_dir_all(spool).ok();
            LastStart::forget(&socket);
        };
        slow::blocking(forget).await;
        self.finish().await;
    }

    /// Ends the host and nothing else.
    pub async fn hand_over(&self, how: Shutdown) -> Result<()> {
        self.change(|state| state.hand_over(how))?;
        let deadline = Instant::now() + DELIVERY_PATIENCE;
        while Instant::now() < deadline && self.read(|state| state.is_delivering()) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        if self.shutdown() != Some(Shutdown::Stop) {
            self.finish().await;
        }
        Ok(())
    }

    /// The new program reads the config first, so that a broken one stops nothing.
    pub async fn restart(&self, bin: Option<PathBuf>) -> Result<()> {
        if let Some(fault) = self.keeper_fault().await {
            let why = "The host goes on as it was, because a new one could not reach its agents.";
            return Err(Reason::RestartRefused.because(format!("{why} {fault}")));
        }
        if let Some(fault) = self.try_checkpoint().await {
            return Err(Reason::RestartRefused.because(format!(
                "The host goes on as it was, because its checkpoint cannot be written ({fault}), and a new one would \
                 not know all that it does. Free some disk space, and try again."
            )));
        }
        let bin = bin.unwrap_or_else(|| self.paths.bin.clone());
        let Some(fault) = fault_of_successor(&bin).await else {
            return self.hand_over(Shutdown::Restart(bin.into())).await;
        };
        let message = format!("The host goes on as it was, because a new one would not start. {fault}");
        Err(Reason::RestartRefused.because(message))
    }

    async fn keeper_fault(&self) -> Option<String> {
        let keeper = &self.children.keeper;
        match keeper.ping().await.and(keeper.put_socket_back().await) {
            Ok(Ok(_)) => None,
            Ok(Err(error)) => {
                Some(format!("keeper.sock cannot be made: {error}. Check the state folder and its disk."))
            }
            Err(stuck) => Some(stuck.to_string()),
        }
    }

    /// The socket goes first, so that a caller who hears of the end finds no host.
    async fn finish(&self) {
        self.history.close(self.shutdown() == Some(Shutdown::Stop)).await;
        let socket = self.paths.socket.clone();
        slow::blocking(|| std::fs::remove_file(socket)).await.ok();
        self.finished.cancel();
    }
}

/// Why `bin` would not start with this process's arguments.
pub async fn fault_of_successor(bin: &Path) -> Option<String> {
    Some(match run_check(bin.into()).await {
        Ok(output) if output.status.success() && output.stdout.starts_with(CHECK_PASSED.as_bytes()) => return None,
        Ok(output) if output.stderr.is_empty() => format!("{} is not agenthost.", bin.display()),
        Ok(output) => clip(String::from_utf8_lossy(&output.stderr).trim().trim_start_matches("agenthost: "), 1500),
        Err(error) => format!("{} cannot be run: {error}.", bin.display()),
    })
}

async fn run_check(bin: PathBuf) -> io::Result<Output> {
    let mut check = Command::new(bin);
    check.args(std::env::args_os().skip(1)).arg("--check");
    check.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut started = None;
    let run = async {
        let child = slow::blocking(move || check.spawn()).await?;
        started = process::inspect(child.id() as i32).ok().flatten();
        slow::blocking(|| child.wait_with_output()).await
    };
    let outcome = tokio::time::timeout(CHECK_PATIENCE, run).await;
    outcome.unwrap_or_else(|_| {
        started.and_then(|check| process::signal(check.id, &[Signal::KILL]).ok());
        Err(io::Error::other(format!("its check had not ended after {CHECK_PATIENCE:?}, so a disk may hang")))
    })
}
