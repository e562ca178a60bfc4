//! The life of a process that the host starts, be it a terminal's or a background one: spawn, follow, dispose.

mod disposal;
mod matcher;
mod output;
#[cfg(test)]
mod tests;
mod under_root;

use std::io;
use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use agenthost_core::{Error, Exit, Label, Reason, Result};
use agenthost_sys::files::write_atomically;
use agenthost_sys::process::{self, ProgramPattern};
use agenthost_sys::{slow, vital};
use futures_util::FutureExt;
use tokio::sync::SetOnce;

use self::disposal::Disposal;
pub use self::disposal::DisposalConfig;
pub use self::matcher::Matcher;
pub use self::output::RecentOutput;
use crate::keeper::{self, HeldChild, Keeper, Spawn};
use crate::store::read_label;

const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(60);
/// A process that even SIGKILL does not end must not keep the host from stopping.
pub const STOP_PATIENCE: Duration = Duration::from_secs(30);
/// A file in the state folder. It tells the next host that `stop` was run while there was none.
pub const STOPPED: &str = "stopped";
/// A folder in the state folder. It has a file for each hibernated agent that is about to start again.
pub const WAKING: &str = "waking";

#[derive(Clone)]
pub struct Children {
    pub keeper: Keeper,
    /// The programs that disposal leaves alone.
    pub spare: Arc<[ProgramPattern]>,
}

/// How the rest of the host ends a child, and hears that it has gone.
#[derive(Default)]
pub struct Lifeline {
    pub ending: SetOnce<Cause>,
    /// Set when its processes are gone, or the first attempt to end them has failed.
    pub gone: SetOnce<Result<Exit>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    Exited,
    Told,
}

impl Children {
    /// `timeout` shortens the wait for a keeper that is stuck.
    pub async fn spawn(&self, spawn: Spawn, timeout: Option<Duration>) -> Result<HeldChild> {
        let program = spawn.words.first().map(|word| word.to_string_lossy().into_owned()).unwrap_or_default();
        let this = self.clone();
        let on_unwanted = move |child| drop(vital::spawn(this.discard(child)));
        match self.keeper.spawn(spawn, timeout.unwrap_or(keeper::PATIENCE), on_unwanted).await {
            Ok(spawned) => spawned.map_err(|error| spawn_failure(&program, &error)),
            Err(stuck) => Err(Reason::KeeperStuck.because(stuck.to_string())),
        }
    }

    /// Ends a child that started after its caller was told that it had not.
    async fn discard(self, child: HeldChild) {
        let label = read_label(child.label()).ok();
        if let Some(label) = label {
            self.dispose(&child, &label, &Lifeline::default()).await;
        }
        self.keeper.release(&child).await;
    }

    /// Waits until the child exits or is told to end, calls `on_end`, and ends all that it started.
    ///
    /// `read_output` runs all the while, or a program that prints as it quits would block. The keeper holds the child
    /// for any later host until the caller has taken the last output and releases it.
    pub async fn follow(
        &self,
        child: &HeldChild,
        label: &Label,
        lifeline: &Lifeline,
        on_end: impl FnOnce(),
        read_output: impl Future<Output = ()>,
    ) -> (Exit, Cause) {
        let until_gone = async {
            let cause = tokio::select! {
                biased;
                () = process::exited(child.id()) => Cause::Exited,
                cause = lifeline.ending.wait() => *cause,
            };
            on_end();
            self.dispose(child, label, lifeline).await;
            let exit = self.exit_of(child, label, lifeline).await;
            (exit.map_or(Exit::UNKNOWN, |exit| Exit { code: exit.code, signal: exit.signal }), cause)
        };
        // A process can close its output and go on.
        let read_on = read_output.then(|()| std::future::pending());
        tokio::select! { end = until_gone => end, never = read_on => never }
    }

    /// A keeper that is stuck will know the exit later, but whoever waits for the child to go is let go now.
    async fn exit_of(&self, child: &HeldChild, label: &Label, lifeline: &Lifeline) -> Option<keeper::protocol::Exit> {
        let mut exit = pin!(self.keeper.exit_of(child));
        let stuck = match self.keeper.unless_stuck(keeper::PATIENCE, &mut exit).await {
            Ok(exit) => return exit,
            Err(stuck) => stuck,
        };
        let still_listed = |id| format!("Process {id} has ended, but is listed as running for now. {stuck}");
        let outcome = match label {
            Label::Terminal(_) => Ok(Exit::UNKNOWN),
            Label::Process(spec) => Err(Reason::KeeperStuck.because(still_listed(&spec.id))),
        };
        lifeline.gone.set(outcome).ok();
        exit.await
    }

    /// Returns when nothing is left, however many attempts that takes.
    async fn dispose(&self, child: &HeldChild, label: &Label, lifeline: &Lifeline) {
        let (mut disposal, mut pause) = (Disposal::of(child, Some(label), self.spare.clone()), FIRST_RETRY);
        while let Err(error) = disposal.run().await {
            let what = match label {
                Label::Terminal(spec) => format!("Terminal {} is closed", spec.id),
                Label::Process(spec) => format!("Process {} was told to end", spec.id),
            };
            let message = format!("{what}, but {error}. The host keeps trying.");
            tracing::warn!("{message}");
            lifeline.gone.set(Err(Reason::DisposalIncomplete.because(message))).ok();
            tokio::time::sleep(pause).await;
            pause = LONGEST_RETRY.min(pause * 2);
        }
    }
}

/// Waits for every one of them, and returns the first failure.
pub async fn all_gone(lifelines: Vec<Arc<Lifeline>>) -> Result<()> {
    let mut outcome = Ok(());
    for lifeline in lifelines {
        outcome = outcome.and(lifeline.gone.wait().await.clone().map(drop));
    }
    outcome
}

/// Ends what a keeper with no host holds, and returns how many terminals and processes that was.
///
/// The checkpoint is left to the next host, which finds their agents gone and keeps the resume records.
pub async fn stop_orphans(state_dir: &Path, spare: Arc<[ProgramPattern]>) -> io::Result<usize> {
    let (folder, marker, bin) = (state_dir.to_owned(), state_dir.join(STOPPED), std::env::current_exe()?);
    let (keeper, children) = slow::blocking(|| Keeper::attach(folder, bin)).await?;
    slow::blocking(move || write_atomically(&marker, b"", 0o600)).await.ok();
    let held = children.iter().filter(|child| child.output.is_some());
    let held: Vec<_> = held.map(|child| (child, read_label(child.label()).ok())).collect();
    let disposals = held.iter().map(|(child, label)| Disposal::of(child, label.as_ref(), spare.clone()));
    futures_util::future::try_join_all(disposals.map(|mut disposal| async move { disposal.run().await })).await?;
    let waking = state_dir.join(WAKING);
    slow::blocking(move || std::fs::remove_dir_all(waking)).await.ok();
    // Background processes are not released, so that the keeper leaves their last output and exits behind.
    for (child, _) in held.iter().filter(|(_, label)| matches!(label, Some(Label::Terminal(_)))) {
        keeper.release(child).await;
    }
    tokio::time::timeout(STOP_PATIENCE, keeper.abandon()).await.ok();
    Ok(held.len())
}

pub fn spawn_failure(program: &str, error: &io::Error) -> Error {
    if slow::is_exhaustion(error) {
        let fix = "Close terminals, or raise the OS's limit.";
        Reason::OutOfResources.because(format!("The OS has no PTY, descriptor or process left ({error}). {fix}"))
    } else if error.kind() == io::ErrorKind::ArgumentListTooLong {
        Error::invalid("The command and `env` are more than the OS takes. Shorten them.")
    } else {
        Reason::SpawnFailed.because(format!("{program} could not be started: {error}. Check its path and `cwd`."))
    }
}
