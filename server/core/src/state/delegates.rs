//! Terminals that close with the one that they were launched for.

use super::State;
use crate::bindings::RemovalReason;
use crate::error::{Error, Result};
use crate::ids::TerminalId;
use crate::spec::TerminalSpec;

impl State {
    /// Fails if the launch's parent is closed, or may have no more delegates.
    pub(super) fn check_parent(&self, spec: &TerminalSpec) -> Result<()> {
        let Some(parent) = &spec.brief().parent else { return Ok(()) };
        self.terminal(parent)?;
        let parent_of = |id: &&TerminalId| self.open_terminal(id)?.spec.brief().parent.as_ref();
        let line: Vec<_> = std::iter::successors(Some(parent), parent_of).collect();
        if line.len() > self.limits.delegate_depth {
            let what = "The line of delegates is too long, so this one must do the work itself.";
            return Err(Error::limit(what, "delegate_depth", self.limits.delegate_depth));
        }
        let first = line.last().copied().unwrap_or(parent);
        if self.count_under(first) >= self.limits.delegates {
            let first = self.terminal(first)?.0.as_named_to(&spec.workspace);
            let what = format!("There are too many delegates under {first}. Reuse or close one.");
            return Err(Error::limit(what, "delegates", self.limits.delegates));
        }
        Ok(())
    }

    fn count_under(&self, id: &TerminalId) -> usize {
        self.delegates.get(id).into_iter().flatten().map(|delegate| 1 + self.count_under(delegate)).sum()
    }

    pub(super) fn index_delegate(&mut self, spec: &TerminalSpec) {
        if let Some(parent) = &spec.brief().parent {
            self.delegates.entry(parent.clone()).or_default().push(spec.id.clone());
        }
    }

    /// For a terminal that has just closed.
    pub(super) fn close_delegates(&mut self, spec: &TerminalSpec) {
        if let Some(siblings) = spec.brief().parent.as_ref().and_then(|parent| self.delegates.get_mut(parent)) {
            siblings.retain(|id| *id != spec.id);
        }
        self.close_delegates_of(&spec.id);
    }

    /// After an adoption, for a parent that the last host had closed or that the checkpoint has lost.
    pub(super) fn close_orphans(&mut self) {
        let is_gone = |parent: &&TerminalId| self.open_terminal(parent).is_none();
        for parent in Vec::from_iter(self.delegates.keys().filter(is_gone).cloned()) {
            self.close_delegates_of(&parent);
        }
    }

    fn close_delegates_of(&mut self, parent: &TerminalId) {
        for delegate in self.delegates.remove(parent).unwrap_or_default() {
            self.close(&delegate, RemovalReason::TerminalDisposed);
        }
    }
}
