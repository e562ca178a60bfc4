//! Hooks that wait for an answer: how one gets it, and when it is let go without.
//!
//! A hook that is let go decides nothing. The agent's own dialog then has the question, and keys can answer that.

use std::sync::Arc;
use std::time::{Duration, Instant};

use agenthost_core::{Decision, Error, OpenQuestion, QuestionStep, Reason, Result, Route, Source, TerminalId};
use agenthost_proto::v1::ReportEventRequest;
use agenthost_sys::watch::Watch;
use agenthost_sys::{clock, slow};
use futures_util::stream::BoxStream;
use futures_util::{FutureExt, StreamExt};
use tokio::sync::{Mutex, Notify, mpsc};

use super::Host;
use super::questions::{Answerer, step_after};
use crate::catalog::parse_payload;
use crate::drivers::StateAccess;
use crate::hooks::{Caller, event_id};
use crate::time::within;

/// Between two signs of life, and two looks at whether the hook may go on waiting.
const BEAT: Duration = Duration::from_millis(250);
/// How long a hook that keeps the dialog off the screen waits without a sign of life.
const PATIENCE_ALONE: Duration = Duration::from_millis(1500);
/// The same beside the dialog, where it holds nobody up.
const PATIENCE: Duration = Duration::from_secs(600);
/// How long hooks get to come back to a new host.
const RETURN_TIME: Duration = Duration::from_secs(2);
/// A hook that reads its answer later than this drops it, so a caller that was told of a failure can rely on that.
const ANSWER_LIFE: Duration = Duration::from_secs(4);
const RECEIPT_PATIENCE: Duration = Duration::from_secs(5);
/// How long an agent gets to end its turn after the interrupt keys.
const INTERRUPT_PATIENCE: Duration = Duration::from_secs(5);
const YES_BY_KEYS: &str = "the agent takes this answer only by keys";
const NEEDS_KEYS: &str =
    "The agent takes this answer only by keys, and the host does not own its terminal. Answer it there.";

pub enum ToHook {
    /// It may wait this long for the next message.
    Wait(Duration),
    Answer {
        output: String,
        expires_at_nanos: u64,
    },
    LetGo(String),
}

/// The host's end of one hook's call.
pub struct Line {
    pub to_hook: mpsc::Sender<ToHook>,
    /// An item says that the hook has printed its answer. It ends with the hook.
    pub receipts: BoxStream<'static, ()>,
}

pub struct WaitingHook {
    /// Whoever answers takes it, so a hook gets one answer.
    line: Mutex<Option<Line>>,
    payload: String,
    nudge: Notify,
}

/// How the host would know that a person has come to the agent's terminal.
enum Lookout {
    Hosted,
    /// Hears when the agent reads a key.
    External(Watch),
    /// It would not, so the hook goes at this time.
    Blind(Instant),
}

impl Host {
    /// Hears the event, and keeps its hook waiting for as long as that is of use.
    pub async fn hold_hook(&self, request: ReportEventRequest, caller: Caller, line: Line) {
        let (key, named) = (event_id(&request.event_id), TerminalId::new(&request.terminal_id));
        let to_hook = line.to_hook.clone();
        let hook = WaitingHook { line: Some(line).into(), payload: request.payload.clone(), nudge: Notify::new() };
        let hook = Arc::new(hook);
        // Before the event is heard, since a policy may answer at once.
        self.update(|_, handles| handles.waiting_hooks.insert(key, hook.clone()));
        let heard = self.intake.take_from_waiting_hook(self, request, caller).await;
        // A hook that comes back to a new host repeats its event, and finds its question all the same.
        let open = named.ok().and_then(|named| self.read(|state| state.question_of_event(&named, key)));
        let why = match (&open, heard) {
            (Some(open), _) => self.keep_waiting(open, &hook).await,
            (None, Err(error)) => error.message,
            (None, Ok(verdict)) => verdict.map_or_else(|why| why.0, |_| "the event left no question open".into()),
        };
        let line = hook.line.lock().await.take();
        self.update(|state, handles| {
            if handles.waiting_hooks.get(&key).is_some_and(|latest| Arc::ptr_eq(latest, &hook)) {
                handles.waiting_hooks.remove(&key);
                let open = open.and_then(|open| state.question(&open.binding.terminal, &open.id));
                if let Some(open) = open.filter(|_| !self.finished.is_cancelled()) {
                    state.move_question(&open, QuestionStep::Reroute(Route::Keys), Source::Hook, let_go(&why));
                }
            }
        });
        if line.is_some() && !self.finished.is_cancelled() {
            to_hook.try_send(ToHook::LetGo(why)).ok();
        }
    }

    /// Returns why it need not wait any more.
    async fn keep_waiting(&self, open: &OpenQuestion, hook: &WaitingHook) -> String {
        let shows_dialog = self.catalog.spec(Some(&open.binding.agent)).answers.shows_dialog;
        let (route, patience) = if shows_dialog { (Route::Hook, PATIENCE) } else { (Route::HookAlone, PATIENCE_ALONE) };
        if open.question.route != route {
            let how = "its hook waits for the answer".into();
            self.change(|state| state.move_question(open, QuestionStep::Reroute(route), Source::Hook, how));
        }
        let (mut lookout, mut must_show) = (None, None);
        loop {
            let mut line = hook.line.lock().await;
            let Some(Line { to_hook, receipts }) = &mut *line else { return "it was given an answer".into() };
            let Some(open) = self.read(|state| state.question(&open.binding.terminal, &open.id)) else {
                return "the question has closed".into();
            };
            if self.finished.is_cancelled() || receipts.next().now_or_never().is_some() {
                return "its hook has ended".into();
            }
            if !shows_dialog && !open.question.is_with_policy && must_show.is_none() {
                must_show = self.why_dialog_must_show(&open, &mut lookout).await;
            }
            // Dialogs come in the order in which their hooks end, and callers are told to answer the oldest first.
            if let Some(why) = must_show.filter(|_| !self.is_behind_a_hook(&open)) {
                to_hook.try_send(ToHook::LetGo(why.into())).ok();
                within(Some(BEAT), receipts.next()).await;
                line.take();
                return why.into();
            }
            // One place stays free for the last message.
            if to_hook.capacity() > 1 {
                to_hook.try_send(ToHook::Wait(patience)).ok();
            }
            drop(line);
            within(Some(if must_show.is_some() { BEAT / 10 } else { BEAT }), hook.nudge.notified()).await;
        }
    }

    fn is_behind_a_hook(&self, open: &OpenQuestion) -> bool {
        let is_ahead =
            |other: OpenQuestion| other.question.number < open.question.number && other.question.route != Route::Keys;
        self.read(|state| state.questions_of(&open.binding.terminal).any(is_ahead))
    }

    async fn why_dialog_must_show(&self, open: &OpenQuestion, lookout: &mut Option<Lookout>) -> Option<&'static str> {
        let id = &open.binding.terminal;
        let (is_attended, opened) = self.look(|_, handles| {
            (handles.attention.covers(&open.binding), handles.hosted.get(id).and_then(|it| it.opened().cloned()))
        });
        if !open.is_prompted && !is_attended {
            return Some("no caller is there to answer");
        }
        let lookout = match (lookout, open.binding.pid) {
            (Some(known), _) => known,
            (unknown, _) if opened.is_some() => unknown.insert(Lookout::Hosted),
            (unknown, pid) => {
                let watch = slow::blocking(move || Watch::of_keys_read_by(pid?).ok()).await;
                unknown.insert(watch.map_or_else(|| Lookout::Blind(Instant::now() + PATIENCE_ALONE), Lookout::External))
            }
        };
        let age = open.question.asked_at.and_then(|at| at.elapsed().ok()).unwrap_or_default();
        match (lookout, opened.map(|opened| opened.terminal)) {
            (_, Some(terminal)) if terminal.is_viewed() => Some("a person is attached"),
            (_, Some(terminal)) => {
                terminal.typed().last_key_at.filter(|at| at.elapsed() <= age).map(|_| "a key was pressed")
            }
            (Lookout::External(watch), _) => watch.take().then_some("a key was pressed"),
            (Lookout::Blind(until), _) => {
                (Instant::now() >= *until).then_some("the host cannot see this terminal's keys")
            }
            (Lookout::Hosted, None) => Some("the terminal has closed"),
        }
    }

    fn waiting_hook(&self, open: &OpenQuestion) -> Option<Arc<WaitingHook>> {
        self.look(|_, handles| handles.waiting_hooks.get(&open.question.event_id?).cloned())
    }

    pub(super) fn nudge_hook(&self, open: &OpenQuestion) {
        if let Some(hook) = self.waiting_hook(open) {
            hook.nudge.notify_one();
        }
    }

    /// For a question that an earlier host left with a hook waiting.
    pub(super) async fn await_hooks_return(&self, open: OpenQuestion) {
        slow::awake_for(RETURN_TIME).await;
        self.update(|state, handles| {
            let is_back = open.question.event_id.is_some_and(|key| handles.waiting_hooks.contains_key(&key));
            let open = state.question(&open.binding.terminal, &open.id);
            if let Some(open) = open.filter(|open| !is_back && open.question.route != Route::Keys) {
                let how = let_go("it did not come back after a restart");
                state.move_question(&open, QuestionStep::Reroute(Route::Keys), Source::Hook, how);
            }
        });
    }

    /// Returns false, with nothing decided, if the hook is not there or has been let go.
    pub(super) async fn answer_by_hook(
        &self,
        open: &OpenQuestion,
        decision: &Decision,
        by: Answerer<'_>,
    ) -> Result<bool> {
        let Some(hook) = self.waiting_hook(open) else { return Ok(false) };
        let mut line = hook.line.lock().await;
        if line.is_none() || self.read(|state| state.question(&open.binding.terminal, &open.id)).is_none() {
            return Ok(false);
        }
        let answers = self.catalog.answers(self.catalog.spec(Some(&open.binding.agent)));
        let opened = self.opened(&open.binding.terminal).await.ok();
        if answers.needs_keys(&open.question.content, decision) {
            if opened.is_none() {
                return Err(Reason::CannotRespond.because(NEEDS_KEYS));
            }
            if let Some(Line { to_hook, .. }) = line.take() {
                to_hook.try_send(ToHook::LetGo(YES_BY_KEYS.into())).ok();
            }
            let step = QuestionStep::Reroute(Route::Keys);
            self.change(|state| state.move_question(open, step, Source::Hook, let_go(YES_BY_KEYS)));
            hook.nudge.notify_one();
            return Ok(false);
        }
        let is_bare_denial = *decision == Decision::Deny(None);
        if let Some(opened) = opened.as_ref().filter(|_| is_bare_denial && !answers.can_stop()) {
            // The hook waits on, so the call cannot run while the keys end the turn.
            drop(line);
            opened.driver.interrupt().await?;
            self.await_closing(open).await?;
            self.close_question(open, QuestionStep::Closed, decision, by, "the interrupt keys");
            return Ok(true);
        }
        let payload = parse_payload(hook.payload.trim_start_matches('\u{feff}')).unwrap_or_default();
        let output = answers.output(&open.question.content, &payload, decision);
        let output = output.ok_or_else(|| Reason::CannotRespond.because("The agent's hook takes no such response."))?;
        let stops = is_bare_denial && answers.can_stop() && !answers.reports_stop;
        let step = if stops { QuestionStep::Stopped } else { step_after(decision) };
        let close = async { self.close_question(open, step, decision, by, "its hook") };
        let outcome = match opened.filter(|_| open.question.route == Route::Hook && !open.question.is_with_policy) {
            Some(opened) => {
                let answering =
                    opened.driver.answer_beside_person(&open.id, give(&mut line, output).boxed(), close.boxed());
                opened.terminal.watched_by(answering).await
            }
            None if give(&mut line, output).await => {
                close.await;
                Ok(true)
            }
            None => Ok(false),
        };
        hook.nudge.notify_one();
        outcome
    }

    async fn await_closing(&self, open: &OpenQuestion) -> Result<()> {
        let closed = async {
            while self.read(|state| state.question(&open.binding.terminal, &open.id)).is_some() {
                tokio::time::sleep(BEAT / 10).await;
            }
        };
        let why =
            "The agent did not stop at its interrupt keys, and the question is still open. Deny it with a reason.";
        self.wait(Some(INTERRUPT_PATIENCE), closed)
            .await?
            .ok_or_else(|| -> Error { Reason::CannotRespond.because(why) })
    }
}

fn let_go(why: &str) -> String {
    format!("its hook decides nothing, and the dialog has the question: {why}")
}

/// Returns whether the hook printed it.
async fn give(line: &mut Option<Line>, output: String) -> bool {
    let Some(Line { to_hook, mut receipts }) = line.take() else { return false };
    let expires_at_nanos = clock::monotonic_nanos() + ANSWER_LIFE.as_nanos() as u64;
    if to_hook.try_send(ToHook::Answer { output, expires_at_nanos }).is_err() {
        return false;
    }
    tokio::select! {
        biased;
        receipt = receipts.next() => receipt.is_some(),
        () = slow::awake_for(RECEIPT_PATIENCE) => false,
    }
}
