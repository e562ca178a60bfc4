//! What a terminal's jobs say about its agent.

use std::sync::OnceLock;

use super::{Process, ProgramPattern, Table, inspect_live, os::Row, program::Program};
use crate::bindings::{Finding, ProcessId};

pub fn check_process(agent: ProcessId) -> Finding {
    match inspect_live(agent) {
        Ok(Some(process)) if process.stopped => Finding::Stopped,
        Ok(Some(_)) => Finding::Running,
        Ok(None) => Finding::Gone,
        Err(_) => Finding::Unreadable,
    }
}

/// [`check_process`] for a process that is checked often. From its first check it holds a descriptor.
pub struct Probe {
    pub process: ProcessId,
    row: OnceLock<Option<Row>>,
}

impl Probe {
    pub fn new(process: ProcessId) -> Self {
        Self { process, row: OnceLock::new() }
    }

    pub fn check(&self) -> Finding {
        let pid = self.process.pid;
        match self.row.get_or_init(|| Row::open(pid)).as_ref().and_then(|row| row.read(pid)) {
            Some(found) if found.id == self.process && !found.zombie && !found.stopped => Finding::Running,
            _ => check_process(self.process),
        }
    }
}

/// For an agent whose process is not known: is the terminal's own shell all that is left in front?
pub fn check_jobs(table: &Table, root: ProcessId) -> Finding {
    let Some(root) = table.get(root.pid).filter(|process| process.id == root) else { return Finding::Unreadable };
    let family = table.families([root.id.pid], |process| !process.zombie);
    let Some(front) = family.iter().find_map(|process| process.foreground) else { return Finding::Uninspectable };
    if family.iter().any(|process| process.stopped) {
        return Finding::StoppedJob;
    }
    let is_shell = |process: &Process| Program::of(process).is_interactive_shell();
    // A shell under another interactive shell is one of that shell's jobs.
    let is_own_shell = |leader: &&Process| {
        let mut above =
            table.ancestors(leader).take_while(|ancestor| family.iter().any(|known| known.id == ancestor.id));
        is_shell(leader) && !above.any(is_shell)
    };
    match family.iter().copied().find(|process| process.id.pid == front).filter(is_own_shell) {
        Some(_) => Finding::ShellInFront,
        None => Finding::OtherInFront,
    }
}

/// The process of an agent that has sent no hook yet: the innermost match in the foreground.
pub fn find_agent(table: &Table, root: ProcessId, patterns: &[ProgramPattern]) -> Option<ProcessId> {
    let family = table.families([root.pid], |process| !process.zombie && process.foreground == Some(process.group));
    let mut matches =
        family.into_iter().filter(|process| !process.forked && ProgramPattern::any_matches(patterns, process));
    let outermost = matches.next()?;
    // A launcher and the program that it starts are one agent. Other matches may be passing helpers.
    let relaunched = matches.fold(outermost, |outer, inner| if inner.parent == outer.id.pid { inner } else { outer });
    Some(relaunched.id)
}

/// Whether typed input would reach this process now. `None` when that cannot be told.
pub fn has_terminal(agent: ProcessId) -> Option<bool> {
    let Some(process) = inspect_live(agent).ok()? else { return Some(false) };
    if process.stopped {
        return Some(false);
    }
    process.foreground.map(|front| front == process.group)
}

pub fn is_interactive_shell(pid: i32) -> bool {
    super::inspect(pid).ok().flatten().is_some_and(|process| Program::of(&process).is_interactive_shell())
}
