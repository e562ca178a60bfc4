//! Ends everything that a child started.

use std::collections::HashSet;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use agenthost_core::{Label, LaunchSpec, TokenHash};
use agenthost_sys::process::{self, Identity, Process, ProgramPattern, Table};
use agenthost_sys::slow;
use futures_util::{StreamExt, stream};
use rustix::process::Signal;
use serde::Deserialize;
use tokio::time::{Instant, timeout_at};

use crate::environment::{LAUNCH_TOKEN_VAR, OWN_TMUX_PREFIX, PROCESS_VAR, TMUX_FOLDER_VAR};
use crate::keeper::HeldChild;
use crate::secrets::token_hash;

const GRACE: Duration = Duration::from_secs(2);
/// A hibernating agent must get to write out its conversation, on a busy machine too.
const GRACE_TO_HIBERNATE: Duration = Duration::from_secs(15);
const PATIENCE_AFTER_KILL: Duration = Duration::from_secs(3);
/// CONT lets a stopped job act on the other two.
const HANG_UP: &[Signal] = &[Signal::HUP, Signal::TERM, Signal::CONT];
const TERMINATE: &[Signal] = &[Signal::TERM, Signal::CONT];
const SHARED_SERVICES: &[&[&str]] = &[
    &["agenthost serve", "agenthost keeper"],
    &["tmux", "screen", "SCREEN", "zellij"],
    &["ssh-agent", "gpg-agent", "dirmngr", "keyboxd"],
    &["emacs", "code", "cursor", "zed", "zed-editor", "sublime_text"],
    &["watchman", "sccache"],
];

/// The `[disposal]` table of the config file.
#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DisposalConfig {
    /// Services that outlive the terminal that started them, once they have left its session.
    pub spare: Vec<ProgramPattern>,
    /// Added to `spare`, so that the built-in list need not be repeated.
    pub also_spare: Vec<ProgramPattern>,
}

impl Default for DisposalConfig {
    fn default() -> Self {
        let spare = SHARED_SERVICES.concat().into_iter().map(ProgramPattern::named).collect();
        Self { spare, also_spare: Vec::new() }
    }
}

#[derive(Clone)]
pub struct Disposal {
    root: Identity,
    /// A keeper has held the root unreaped, so no stranger has had its pid as the id of a session.
    was_held: bool,
    /// A variable that what it detached still carries, and the hash of its value.
    mark: Option<(&'static str, TokenHash)>,
    ask_to_end: &'static [Signal],
    spare: Arc<[ProgramPattern]>,
    /// Found in an earlier round. They may have lost their line to the root since.
    known: HashSet<Identity>,
    keeps_root: bool,
}

impl Disposal {
    /// `child` must not be released until the disposal is over.
    pub fn of(child: &HeldChild, label: Option<&Label>, spare: Arc<[ProgramPattern]>) -> Self {
        let launch_mark = |launch: &LaunchSpec| (LAUNCH_TOKEN_VAR, launch.token.clone());
        let (mark, ask_to_end) = match label {
            Some(Label::Terminal(spec)) => (spec.launch.as_ref().map(launch_mark), HANG_UP),
            _ => (Some((PROCESS_VAR, token_hash(child.name()))), TERMINATE),
        };
        let (root, was_held) = (child.id(), child.output.is_some());
        Self { root, was_held, mark, ask_to_end, spare, known: HashSet::new(), keeps_root: false }
    }

    pub fn keeping_root(self) -> Self {
        Self { keeps_root: true, ..self }
    }

    /// Returns when a fresh look finds nothing left. After an error it can be run again.
    pub async fn run(&mut self) -> io::Result<()> {
        let (mut grace_ends, grace) = (None, if self.keeps_root { GRACE_TO_HIBERNATE } else { GRACE });
        loop {
            let left = self.find().await.inspect_err(|_| self.end_root_group())?;
            if left.is_empty() {
                return Ok(());
            }
            // From the first signals, since a busy machine can take all of the grace to read its table.
            let kill_at = *grace_ends.get_or_insert_with(|| Instant::now() + grace);
            let give_up_at = kill_at + PATIENCE_AFTER_KILL;
            if Instant::now() >= give_up_at {
                let pids: Vec<i32> = left.iter().map(|process| process.pid).collect();
                return Err(io::Error::other(format!("these processes did not end on SIGKILL: {pids:?}")));
            }
            let killing = Instant::now() >= kill_at;
            for process in &left {
                let signals: &[Signal] = match (killing, self.known.insert(*process)) {
                    (true, _) => &[Signal::KILL],
                    (false, true) => self.ask_to_end,
                    (false, false) => &[],
                };
                // What could not be signalled is found again, and reported at the end.
                process::signal(*process, signals).ok();
            }
            // One at a time, so that a large tree needs no more descriptors than a small one.
            let all_exited = stream::iter(left).for_each(process::exited);
            timeout_at(if killing { give_up_at } else { kill_at }, all_exited).await.ok();
        }
    }

    async fn find(&self) -> io::Result<Vec<Identity>> {
        let (table, this) = (Table::fresh().await?, self.clone());
        Ok(slow::blocking(move || this.members(&table)).await)
    }

    pub fn members(&self, table: &Table) -> Vec<Identity> {
        let is_host = |process: &Process| process.id.pid == std::process::id() as i32;
        let owns_session = self.owns_pid(table.get(self.root.pid));
        let in_session = |process: &Process| owns_session && process.session == self.root.pid;
        let is_ours =
            |process: &&Process| process.id == self.root || in_session(process) || self.known.contains(&process.id);
        let is_spared = |process: &Process| {
            !in_session(process) && ProgramPattern::any_matches(&self.spare, process) && !is_agents_own_tmux(process)
        };
        // A shared service's own children carry the token too.
        let serves_others = |pid: &i32| {
            let above = table.get(*pid).into_iter().flat_map(|process| table.ancestors(process));
            above.filter(|ancestor| ancestor.id.started >= self.root.started && !is_host(ancestor)).any(is_spared)
        };
        let detached = self.token_carriers(table).into_iter().filter(|pid| !serves_others(pid));
        let seeds = table.all().filter(is_ours).map(|process| process.id.pid).chain(detached);
        let family = table.families(seeds, |process| !is_spared(process) && !is_host(process));
        let stays = |process: &Process| self.keeps_root && process.id == self.root;
        family.into_iter().filter(|process| !process.zombie && !stays(process)).map(|process| process.id).collect()
    }

    /// `holder` is the process that has the root's pid now.
    fn owns_pid(&self, holder: Option<&Process>) -> bool {
        holder.map_or(self.was_held, |holder| holder.id == self.root)
    }

    fn token_carriers(&self, table: &Table) -> Vec<i32> {
        let Some((variable, hash)) = &self.mark else { return Vec::new() };
        // Reading environments is slow. Older processes and other terminals' cannot be this agent's.
        let keeper = table.get(self.root.pid).map(|root| root.parent).filter(|parent| *parent > 1 && self.was_held);
        let leads_terminal = |process: &Process| process.session == process.id.pid && process.foreground.is_some();
        let terminals = table.all().filter(|process| Some(process.parent) == keeper && leads_terminal(process));
        let elsewhere = table.families(terminals.map(|root| root.id.pid), |_| true);
        let elsewhere: HashSet<i32> = elsewhere.into_iter().map(|process| process.id.pid).collect();
        let younger = table.all().filter(|process| process.id.started >= self.root.started);
        let candidates: Vec<i32> =
            younger.map(|process| process.id.pid).filter(|pid| !elsewhere.contains(pid)).collect();
        Table::carrying(&candidates, variable, |value| token_hash(value) == *hash)
    }

    /// Needs no table and no descriptor, and so frees some. The unreaped root keeps its group id from being reused.
    fn end_root_group(&self) {
        if !self.keeps_root && self.owns_pid(process::inspect(self.root.pid).ok().flatten().as_ref()) {
            process::kill_group(self.root.pid);
        }
    }
}

fn is_agents_own_tmux(process: &Process) -> bool {
    let is_own = |folder: &str| folder.contains(OWN_TMUX_PREFIX);
    ProgramPattern::any_matches(&[ProgramPattern::named("tmux")], process)
        && !Table::carrying(&[process.id.pid], TMUX_FOLDER_VAR, is_own).is_empty()
}
