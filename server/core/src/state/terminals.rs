//! Opening, finding and closing terminals.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use super::{Effect, Life, State, TerminalState};
use crate::bindings::RemovalReason;
use crate::error::{Error, Reason, Result};
use crate::ids::{TerminalId, WorkspaceId};
use crate::limits::Limits;
use crate::process::ProcessId;
use crate::spec::TerminalSpec;
use crate::text::quoted;
use crate::turns::Lane;

impl State {
    /// An open terminal.
    pub fn terminal(&self, id: &TerminalId) -> Result<(&Arc<TerminalSpec>, Life)> {
        self.open_terminal(id).map(|terminal| (&terminal.spec, terminal.life)).ok_or_else(|| Error::no_terminal(id))
    }

    /// An open terminal of the host's own.
    pub fn hosted(&self, id: &TerminalId) -> Result<&Arc<TerminalSpec>> {
        let (spec, _) = self.terminal(id)?;
        if spec.is_external() {
            let why = "belongs to another program, so the host cannot read it or type in it. Use that program.";
            return Err(Reason::ExternalTerminal.because(format!("Terminal {} {why}", quoted(id.as_str()))));
        }
        Ok(spec)
    }

    pub(super) fn open_terminal(&self, id: &TerminalId) -> Option<&TerminalState> {
        self.terminals.get(id).filter(|terminal| terminal.life.is_open())
    }

    pub fn root(&self, id: &TerminalId) -> Option<ProcessId> {
        self.open_terminal(id)?.life.root()
    }

    /// Oldest first.
    pub fn terminals_in(&self, workspace: &WorkspaceId) -> impl Iterator<Item = &TerminalId> + use<'_> {
        self.workspaces.get(workspace).into_iter().flat_map(BTreeMap::values)
    }

    pub fn closing(&self) -> impl Iterator<Item = &Arc<TerminalSpec>> {
        self.closing.iter().map(|id| &self.terminals[id].spec)
    }

    /// In the order of their ids, each with its number of open terminals.
    pub fn workspaces_after(&self, after: Option<&WorkspaceId>) -> impl Iterator<Item = (&WorkspaceId, usize)> {
        let start = after.map_or(Bound::Unbounded, Bound::Excluded);
        self.workspaces.range::<WorkspaceId, _>((start, Bound::Unbounded)).map(|(id, open)| (id, open.len()))
    }

    /// Enters a hosted terminal before its process exists, in the step that finds its owner open, so that whatever
    /// closes its owner or its workspace finds it.
    pub fn open_hosted(&mut self, spec: &Arc<TerminalSpec>) -> Result<()> {
        spec.owner.iter().try_for_each(|owner| self.ui_session(owner).map(drop))?;
        self.check_not_stopping()?;
        self.check_room_for_command(spec.command.len())?;
        self.open(spec.clone(), Life::Spawning)
    }

    pub fn spawned(&mut self, id: &TerminalId, root: ProcessId) {
        let Some(terminal) = self.terminals.change(id) else { return };
        terminal.life = match terminal.life {
            Life::Closing(_) => Life::Closing(Some(root)),
            _ if terminal.spec.launch.is_some() => Life::Launching(root),
            _ => Life::Running(root),
        };
    }

    /// Opens an external terminal that stays without a binding, or makes a known one stay.
    pub fn register(&mut self, id: &TerminalId, workspace: &WorkspaceId, root: Option<ProcessId>) -> Result<()> {
        if self.open_terminal(id).is_none() {
            if id.is_host_made() {
                return Err(Error::invalid(format!("{id} has the form of the host's own ids. Choose another.")));
            }
            self.open(TerminalSpec::external(id.clone(), workspace.clone(), self.now.wall), Life::Transient)?;
        }
        self.check_workspace(id, workspace)?;
        let Some(terminal) = self.terminals.change(id).filter(|terminal| terminal.spec.is_external()) else {
            let message = format!("{id} is one of the host's own terminals. Choose another id.");
            return Err(Reason::TerminalExists.because(message));
        };
        terminal.life = Life::Registered(root.or(terminal.life.root()));
        self.effects.extend(root.map(|root| Effect::WatchRoot(id.clone(), root)));
        Ok(())
    }

    /// Fails if the terminal is open in another workspace.
    pub fn check_workspace(&self, id: &TerminalId, workspace: &WorkspaceId) -> Result<()> {
        let actual = self.open_terminal(id).map(|open| &open.spec.workspace);
        let Some(other) = actual.filter(|actual| *actual != workspace) else { return Ok(()) };
        let (id, other) = (quoted(id.as_str()), quoted(other.as_str()));
        let fix = "Choose another id, or dispose that terminal first.";
        Err(Reason::TerminalExists.because(format!("Terminal {id} is already in workspace {other}. {fix}")))
    }

    pub(super) fn open(&mut self, spec: Arc<TerminalSpec>, life: Life) -> Result<()> {
        // A hand-over still takes external ones: a hook that is refused is not spooled, and a checkpoint is to come.
        if self.shutdown == Some(super::Shutdown::Stop) {
            return Err(Error::stopping());
        }
        let Limits { terminals, terminals_per_workspace, .. } = self.limits;
        if self.terminals.len() - self.closing.len() >= terminals {
            return Err(Error::limit("The host has too many terminals.", "terminals", terminals));
        }
        if self.workspaces.get(&spec.workspace).map_or(0, BTreeMap::len) >= terminals_per_workspace {
            let what = "The workspace has too many terminals.";
            return Err(Error::limit(what, "terminals_per_workspace", terminals_per_workspace));
        }
        self.enter(spec.clone(), life, spec.launch.is_some());
        Ok(())
    }

    /// Without regard to limits, since no terminal of an earlier host may be turned away.
    pub(super) fn enter(&mut self, spec: Arc<TerminalSpec>, life: Life, token_vouches: bool) {
        self.opened += 1;
        self.command_bytes += spec.command.len();
        let (id, order, now) = (spec.id.clone(), self.opened, self.now.instant);
        if let Some(owner) = spec.owner.as_ref().and_then(|owner| self.router.sessions.change(owner)) {
            owner.owned.insert(id.clone());
        }
        self.index_delegate(&spec);
        self.bindings.open(spec.clone(), token_vouches);
        self.workspaces.entry(spec.workspace.clone()).or_default().insert(order, id.clone());
        let (lane, handed_out_at) = (Lane::default(), Cell::new(now));
        let terminal = TerminalState { spec, life, order, lane, phase_since: now, handed_out_at, markers_seen: 0 };
        self.terminals.insert(id, terminal);
    }

    /// Takes a terminal out of every reader's sight in one step.
    pub fn close(&mut self, id: &TerminalId, reason: RemovalReason) {
        let Some((spec, order)) = self.open_terminal(id).map(|open| (open.spec.clone(), open.order)) else { return };
        let effects = self.bindings.close(id, reason, self.now.wall);
        self.follow_agent(id, effects, self.now.wall);
        if self.workspaces.get_mut(&spec.workspace).is_some_and(|open| open.remove(&order).is_some() && open.is_empty())
        {
            self.workspaces.remove(&spec.workspace);
        }
        if let Some(owner) = spec.owner.as_ref().and_then(|owner| self.router.sessions.change(owner)) {
            owner.owned.remove(id);
        }
        if spec.is_external() {
            self.terminals.remove(id);
        } else if let Some(terminal) = self.terminals.change(id) {
            terminal.life = Life::Closing(terminal.life.root());
            self.closing.insert(id.clone());
        }
        self.effects.push(Effect::Closed(id.clone(), reason));
        self.close_delegates(&spec);
    }

    /// For a closing terminal whose last process has gone.
    pub fn forget_terminal(&mut self, id: &TerminalId) {
        if self.closing.remove(id)
            && let Some(terminal) = self.terminals.remove(id)
        {
            self.command_bytes -= terminal.spec.command.len();
        }
    }

    pub fn dispose_together(&mut self, ids: Vec<TerminalId>) {
        for id in self.in_order_of_ending(ids) {
            self.close(&id, RemovalReason::TerminalDisposed);
        }
    }

    /// Of agents that end together, the one that was heard last ends last, and so is the first to resume.
    pub(super) fn in_order_of_ending(&self, mut ids: Vec<TerminalId>) -> Vec<TerminalId> {
        ids.sort_by_cached_key(|id| self.bindings.map().get(id).map(|binding| binding.event_order));
        ids
    }
}

impl Error {
    pub fn no_terminal(id: &TerminalId) -> Self {
        let id = quoted(id.as_str());
        Reason::TerminalNotFound
            .because(format!("No open terminal has the id {id}. ListTerminals shows those that are."))
    }

    pub fn no_agent(id: &TerminalId, what: &str) -> Self {
        let id = quoted(id.as_str());
        Reason::NoAgent.because(format!("Terminal {id} {what}. GetOrCreate returns one that has an agent."))
    }
}
