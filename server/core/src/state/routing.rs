//! UI sessions and background processes, as far as they change with the rest.

use std::sync::Arc;
use std::time::Duration;

use super::{PromptRequest, State};
use crate::bindings::{Applied, Source};
use crate::error::{Error, Reason, Result};
use crate::ids::{BackgroundId, SessionKey, TerminalId, TurnId, UiSessionId};
use crate::process::{Exit, ProcessId};
use crate::routing::{Event, EventKind, ProcessRecord, UiSession};
use crate::spec::{ProcessSpec, Requester};
use crate::text::quoted;
use crate::turns::Prompt;

/// How long the news of a job's end waits for its agent to be free.
const WAKE_PATIENCE: Duration = Duration::from_secs(24 * 3600);

impl State {
    pub fn ui_session(&self, id: &UiSessionId) -> Result<&UiSession> {
        let why = || format!("No open UI session has the id {}. OpenUiSession makes a new one.", quoted(id.as_str()));
        self.router.sessions.get(id).ok_or_else(|| Reason::UiSessionNotFound.because(why()))
    }

    pub fn open_ui_session(
        &mut self,
        id: UiSessionId,
        key: Option<SessionKey>,
        linger: Option<Duration>,
    ) -> Result<()> {
        self.check_not_stopping()?;
        if self.router.sessions.len() >= self.limits.ui_sessions {
            return Err(Error::limit("Too many UI sessions are open.", "ui_sessions", self.limits.ui_sessions));
        }
        if self.router.sessions.contains_key(&id) {
            return Err(Error::invalid("A UI session with this id is open. Let the host choose the id."));
        }
        self.router.open(id, key, linger);
        Ok(())
    }

    /// The session, its launches and its terminals go in one step.
    pub fn close_ui_session(&mut self, id: &UiSessionId) {
        let owned = self.router.close(id).map(|session| session.owned.into_iter().collect()).unwrap_or_else(|| {
            // A session that was lost with a damaged checkpoint is still named by the terminals that it owned.
            let specs = self.terminals.values().map(|terminal| &terminal.spec);
            specs.filter(|spec| spec.owner.as_ref() == Some(id)).map(|spec| spec.id.clone()).collect()
        });
        self.dispose_together(owned);
    }

    /// A stream has been given the session's events up to `at`. `None` if the session has closed.
    pub fn mark_delivered(&mut self, id: &UiSessionId, at: u64) -> Option<()> {
        let positions = &mut self.router.sessions.change(id)?.inbox.marks;
        positions.delivered = positions.delivered.max(at);
        Some(())
    }

    pub fn process(&self, id: &BackgroundId) -> Result<&ProcessRecord> {
        let why = || format!("No process has the id {}. ListProcesses shows those that are kept.", quoted(id.as_str()));
        self.processes.records.get(id).ok_or_else(|| Reason::ProcessNotFound.because(why()))
    }

    /// Those that have been spawned, oldest first.
    pub fn processes_after(&self, order: u64) -> impl Iterator<Item = &ProcessRecord> {
        self.processes.after(order).filter(|record| record.root.is_some())
    }

    /// Enters it before its spawn, so that whatever closes its workspace finds it.
    pub fn open_process(&mut self, spec: Arc<ProcessSpec>) -> Result<()> {
        self.check_not_stopping()?;
        if self.processes.running() >= self.limits.processes {
            return Err(Error::limit("Too many background processes are running.", "processes", self.limits.processes));
        }
        self.check_room_for_command(spec.text_bytes())?;
        self.processes.insert(ProcessRecord::new(spec));
        Ok(())
    }

    /// With no `root` the spawn has failed, and the process is forgotten.
    pub fn process_spawned(&mut self, id: &BackgroundId, root: Option<ProcessId>) {
        match self.processes.records.change(id).filter(|_| root.is_some()) {
            Some(record) => record.root = root,
            None => self.processes.remove(id),
        }
    }

    /// Has the running processes that `is_chosen` picks ended, and returns them.
    pub fn kill_processes(&mut self, is_chosen: impl Fn(&ProcessSpec) -> bool) -> Vec<BackgroundId> {
        let chosen = self.processes.after(0).filter(|record| record.end.is_none() && is_chosen(&record.spec));
        let ids: Vec<_> = chosen.map(|record| record.spec.id.clone()).collect();
        for id in &ids {
            if let Some(record) = self.processes.records.change(id) {
                record.killed = true;
            }
        }
        ids
    }

    /// Every event of a process takes this one way, in the step that records how far its output has been routed.
    ///
    /// `output` is the range that the host still has, and its last `unmatched` bytes are an unfinished line.
    pub fn route(&mut self, id: &BackgroundId, events: Vec<EventKind>, output: std::ops::Range<u64>, unmatched: u64) {
        let Some(record) = self.processes.records.change(id) else { return };
        record.routed = output.end;
        record.matched = output.end - unmatched;
        for kind in events {
            self.router.route(&record.spec.address, Event { process: id.clone(), kind }, output.start);
        }
    }

    /// Returns the processes that are no longer kept because of this one.
    pub fn process_ended(&mut self, id: &BackgroundId, exit: Exit, killed: bool) -> Vec<BackgroundId> {
        let running = self.processes.records.get(id).filter(|record| record.end.is_none());
        if let Some(spec) = running.map(|record| record.spec.clone()) {
            self.wake_requester(&spec, exit, killed);
        }
        self.processes.end(id, (exit, self.now.wall), killed);
        self.forget_old_processes()
    }

    /// The agent that is in the terminal now.
    pub fn requester(&self, id: &TerminalId) -> Result<Requester> {
        self.hosted(id)?;
        let live = self.bindings.live(id).ok_or_else(|| Error::no_agent(id, "has no agent to wake"))?;
        Ok(Requester { terminal: id.clone(), mark: live.question_prefix.clone() })
    }

    /// It is one step with the process's end, so the prompt is queued once whenever the host crashes.
    fn wake_requester(&mut self, spec: &ProcessSpec, exit: Exit, killed: bool) {
        let Some(Requester { terminal, mark }) = &spec.wakes else { return };
        let (id, command) = (&spec.id, quoted(&spec.command));
        let how = if killed { "was killed".into() } else { format!("ended with {exit}") };
        let text = format!("Your background job {command} {how}. `agenthost bg logs {id}` prints its output.");
        let fingerprint = Prompt::fingerprint(&text);
        let request = PromptRequest {
            terminal: terminal.clone(),
            prompt: Prompt::new(&text, false).into(),
            fingerprint,
            request_id: None,
            queue_timeout: Some(WAKE_PATIENCE),
            refuse_if_busy: false,
            conversation: None,
        };
        let outcome = match self.requester(terminal) {
            Ok(present) if present.mark == *mark => self.prompt(request, TurnId::from_random(fingerprint), None),
            _ => Err(Error::no_agent(terminal, "no longer has the agent that started it")),
        };
        let verdict = outcome.map(|turn| Applied(format!("queued as {turn}"))).map_err(|why| why.message.into());
        self.note(terminal, Source::Process, format!("the background job {id} ended"), verdict);
    }

    /// The process that this request started, if it was made before.
    pub fn repeated_process(&self, new: &ProcessSpec) -> Result<Option<&ProcessRecord>> {
        let Some(request) = &new.request else { return Ok(None) };
        let is_same = |it: &&ProcessRecord| (&it.spec.request, &it.spec.workspace) == (&new.request, &new.workspace);
        match self.processes.after(0).find(is_same) {
            Some(first) if first.spec.command != new.command => Err(Reason::RequestIdReused.because(format!(
                "The `request_id` {} was already used for another command in this workspace. Use a new one.",
                quoted(request.as_str())
            ))),
            first => Ok(first),
        }
    }

    /// Returns the ended processes that were past a limit.
    pub fn forget_old_processes(&mut self) -> Vec<BackgroundId> {
        self.processes.forget_oldest()
    }
}
