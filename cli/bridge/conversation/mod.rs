//! The bridge's loop: it takes the host's orders, the person's keys and the agent's messages, one at a time.

mod asking;
mod hearing;

use std::{collections::VecDeque, mem, time::Duration};

use agent_client_protocol_schema::v1::{CancelNotification, ContentBlock, PromptRequest};
use agenthost_server::bridge::{Event, Note, Order, Outcome, Plan, Standing};
use agenthost_sys::clock;
use tokio::{
    sync::mpsc,
    time::{Instant, sleep_until, timeout},
};

use super::{
    calls::{Calls, OpenCall},
    display::Display,
    keyboard::{Keyboard, Wish},
    link::Link,
    peer::Peer,
    questions::Asking,
    session::{Abilities, Failure, Opener, Session},
    text,
    turn::Turn,
    usage::Meter,
};
use crate::common::{Exit, keys::Key};

/// Text goes to the host and the screen in batches, so that a flood costs neither much.
const BATCH_TIME: Duration = Duration::from_millis(25);
const BATCH_BYTES: usize = 256 << 10;
const REOPEN_PATIENCE: Duration = Duration::from_secs(120);
const MAX_TOLD_PROMPT: usize = 1 << 20;
/// ACP has no command for a new conversation, and an agent would pass this one on to its model.
const CLEAR: &str = "/clear";

/// The bridge's exit code, and why it ends.
type Ending = (i32, String);

pub struct Conversation<'a> {
    plan: &'a Plan,
    link: &'a Link,
    display: Display,
    keyboard: Keyboard,
    peer: Peer,
    abilities: Abilities,
    session: Session,
    meter: Meter,
    turn: Option<Turn>,
    calls: Calls,
    /// Oldest first.
    questions: VecDeque<Asking>,
    notes: Vec<Note>,
    /// When the first message that is not passed on yet came, and the size of all since.
    batch: Option<(Instant, usize)>,
    /// It has begun work whose end it does not tell.
    has_detached: bool,
    at_work_until: Option<Instant>,
}

impl<'a> Conversation<'a> {
    /// Returns when the agent has ended, and the link has been told.
    pub async fn hold(
        plan: &'a Plan,
        earlier: Option<String>,
        link: &'a Link,
        mut display: Display,
        mut orders: mpsc::UnboundedReceiver<Order>,
        mut keys: mpsc::Receiver<Vec<Key>>,
    ) -> Exit {
        display.remark(
            '·',
            &format!("{} over ACP. Enter sends, Esc interrupts, {CLEAR} starts anew, Ctrl-D quits.", plan.name),
        );
        display.draw(None);
        let (peer, abilities, session) = match start(plan, &mut display, earlier.as_deref(), false).await {
            Ok(started) => started,
            Err((code, why)) => {
                display.last_words(&why);
                return Exit::code(code.max(1));
            }
        };
        let (meter, (keyboard, turn, calls, questions, notes, batch)) =
            (Meter::new(&plan.quirks, false), Default::default());
        let mut this = Self {
            plan,
            link,
            display,
            keyboard,
            peer,
            abilities,
            session,
            meter,
            turn,
            calls,
            questions,
            notes,
            batch,
            has_detached: false,
            at_work_until: None,
        };
        this.attach(true);
        let (code, why) = loop {
            if let Err(ending) = this.step(&mut orders, &mut keys).await {
                break ending;
            }
        };
        this.peer.end(Duration::ZERO).await;
        this.tell(&Event::Exited { why: why.trim_end_matches('.').into() });
        this.display.last_words(&format!("Closed: {why}"));
        Exit::code(code)
    }

    async fn step(
        &mut self,
        orders: &mut mpsc::UnboundedReceiver<Order>,
        keys: &mut mpsc::Receiver<Vec<Key>>,
    ) -> Result<(), Ending> {
        let is_due = |(since, bytes): (Instant, usize)| since.elapsed() >= BATCH_TIME || bytes > BATCH_BYTES;
        if self.batch.is_none_or(is_due) {
            self.flush();
            self.keyboard.offer(self.questions.front(), &mut self.display);
            self.display.draw(self.keyboard.row(self.turn.is_none()));
            self.tell_standing(false);
        }
        let (deadline, batch_due) = (self.deadline(), self.batch.map(|(since, _)| since + BATCH_TIME));
        let is_cancelled = self.turn.as_ref().is_some_and(|turn| turn.cancelled_at.is_some());
        tokio::select! {
            biased;
            Some(order) = orders.recv() => self.obey(order).await,
            keys = keys.recv() => {
                for key in keys.ok_or((0, "its terminal closed".into()))? {
                    self.press(key).await?;
                }
                Ok(())
            }
            // No flood puts off a cancel, and no agent counts as silent while a message of its own waits.
            () = until(deadline), if is_cancelled => self.give_up().await,
            message = self.peer.next() => self.hear(message).await,
            () = until(deadline) => self.give_up().await,
            () = until(batch_due.or(self.at_work_until)) => Ok(()),
        }
    }

    fn tell_standing(&mut self, is_restarting: bool) {
        self.at_work_until.take_if(|until| *until <= Instant::now());
        let has_calls = self.turn.is_none() && self.calls.all().iter().any(OpenCall::is_running);
        let has_work = self.has_detached || self.at_work_until.is_some() || has_calls;
        self.link.set_standing(Standing { has_draft: self.keyboard.has_draft(), has_work, is_restarting });
    }

    fn flush(&mut self) {
        self.batch = None;
        // One by one, since each can be as large as a message may be.
        for note in mem::take(&mut self.notes) {
            self.link.tell(&Event::Notes(vec![note]));
        }
    }

    fn tell(&mut self, event: &Event) {
        self.flush();
        self.link.tell(event);
    }

    /// For a session that has just been opened. The host need not know of one that only has a new process.
    fn attach(&mut self, is_news: bool) {
        let Session { id, cwd, can_resume, was_resumed, .. } = &self.session;
        self.meter = Meter::new(&self.plan.quirks, *was_resumed);
        if is_news {
            self.link.set_session(id);
            self.tell(&Event::Attached { cwd: cwd.to_string_lossy().into(), can_resume: *can_resume });
        }
    }

    async fn obey(&mut self, order: Order) -> Result<(), Ending> {
        match order {
            Order::Prompt { after, text, is_command } if after == self.link.last_step() && self.is_free() => {
                return self.begin_turn(&text, is_command, false).await;
            }
            Order::Interrupt { after } if self.turn.as_ref().is_none_or(|turn| turn.began <= after) => self.interrupt(),
            Order::Answer { ask, answer, expires } if clock::monotonic_nanos() < expires => {
                if let Err(why) = self.answer(ask, &answer, true) {
                    self.tell(&Event::Unfit { ask, why });
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn is_free(&self) -> bool {
        self.turn.is_none() && self.questions.is_empty()
    }

    async fn press(&mut self, key: Key) -> Result<(), Ending> {
        match self.keyboard.press(key, self.turn.is_none(), &mut self.display) {
            Some(Wish::Prompt(text)) => return self.begin_turn(&text, text.starts_with('/'), true).await,
            Some(Wish::Answer(ask, answer)) => {
                if let Err(why) = self.answer(ask, &answer, false) {
                    self.display.remark('!', &why);
                    self.keyboard.ask_again();
                }
            }
            Some(Wish::Interrupt) => self.interrupt(),
            Some(Wish::Quit) => return Err((0, "a person quit".into())),
            None => {}
        }
        self.flush();
        Ok(())
    }

    async fn begin_turn(&mut self, prompt: &str, is_command: bool, is_typed: bool) -> Result<(), Ending> {
        self.display.prompt(prompt);
        self.tell(&Event::Started { prompt: text::clip(prompt, MAX_TOLD_PROMPT), is_typed });
        self.turn = Some(Turn::new(self.link.last_step(), is_command));
        self.meter.begin_turn();
        // Some calls never end by the agent's word, and none of an earlier turn is this one's.
        (self.calls, self.at_work_until) = (Calls::default(), None);
        self.peer.forget_errors();
        if is_command && prompt.trim() == CLEAR {
            return self.clear().await;
        }
        // Most agents look for a command behind spaces too.
        let guard = if !is_command && prompt.trim_start().starts_with('/') { "\\" } else { "" };
        self.send_prompt(&format!("{guard}{prompt}"));
        Ok(())
    }

    fn send_prompt(&mut self, prompt: &str) {
        let request = PromptRequest::new(self.session.id.clone(), vec![ContentBlock::from(prompt)]);
        let request = self.peer.request("session/prompt", request);
        if let Some(turn) = &mut self.turn {
            turn.sent(request, prompt, &self.plan.quirks);
        }
    }

    async fn clear(&mut self) -> Result<(), Ending> {
        let mut opener = Opener { peer: &mut self.peer, plan: self.plan, display: &mut self.display, replayed: 0 };
        match timeout(REOPEN_PATIENCE, opener.open(&self.abilities, None)).await {
            Ok(Ok(session)) => {
                self.end_turn(Outcome::Completed { reply: String::new(), is_cut: false });
                self.session = session;
                self.display.remark('·', "This is a new conversation.");
                self.attach(true);
            }
            Ok(Err(Failure::Closed)) => return Err(self.peer.explain_exit().await),
            Ok(Err(Failure::Login(why) | Failure::Refused(why))) => self.end_turn(Outcome::Failed(why)),
            Err(_) => return self.restart(Some("did not begin a new conversation")).await,
        }
        Ok(())
    }

    fn interrupt(&mut self) {
        if let Some(turn) = self.turn.as_mut().filter(|turn| turn.cancelled_at.is_none()) {
            turn.cancelled_at = Some(Instant::now());
            self.peer.notify("session/cancel", CancelNotification::new(self.session.id.clone()));
        }
        self.withdraw_questions();
    }

    fn end_turn(&mut self, outcome: Outcome) {
        self.tell_calls();
        self.withdraw_questions();
        if let Some(turn) = self.turn.take() {
            self.notes.extend(self.session.model.clone().map(Note::Model));
            let usage = self.meter.of_turn().filter(|_| self.abilities.counts_tokens);
            self.notes.extend(usage.map(|(tokens, cost)| Note::Usage { id: turn.began, tokens, cost }));
        }
        self.calls.keep_running();
        if !matches!(outcome, Outcome::Completed { .. }) {
            self.calls = Calls::default();
        }
        match &outcome {
            Outcome::Completed { .. } => self.display.end_speech(),
            Outcome::Failed(why) => self.display.remark('!', why),
            Outcome::Interrupted => self.display.remark('!', "Interrupted."),
        }
        self.tell(&Event::Ended(outcome));
    }

    /// When the agent has been waited for long enough.
    fn deadline(&self) -> Option<Instant> {
        let (turn, quirks) = (self.turn.as_ref()?, &self.plan.quirks);
        match turn.cancelled_at {
            Some(at) => at.checked_add(quirks.cancel_patience),
            None => turn.heard_at.checked_add(quirks.silence_patience).filter(|_| self.questions.is_empty()),
        }
    }

    async fn give_up(&mut self) -> Result<(), Ending> {
        let span = humantime::format_duration(self.plan.quirks.silence_patience);
        self.restart(Some(&format!("said nothing for {span} (`quirks.silence_patience`)"))).await
    }

    /// Ends the turn by ending the agent, which is the only way to be sure that it has stopped, and starts it anew.
    async fn restart(&mut self, fault: Option<&str>) -> Result<(), Ending> {
        self.has_detached = false;
        self.tell_standing(true);
        self.peer.end(Duration::ZERO).await;
        let fault = fault.filter(|_| self.turn.as_ref().is_some_and(|turn| turn.cancelled_at.is_none()));
        let why = fault.map(|fault| self.peer.with_errors(&format!("The agent {fault}, so it was stopped.")));
        self.end_turn(why.map_or(Outcome::Interrupted, Outcome::Failed));
        self.display.remark('·', "The agent starts again.");
        self.display.draw(None);
        let earlier = Some(self.session.id.clone()).filter(|_| self.session.can_resume);
        let started = timeout(REOPEN_PATIENCE, start(self.plan, &mut self.display, earlier.as_deref(), true)).await;
        (self.peer, self.abilities, self.session) =
            started.map_err(|_| (1, "the agent did not start again".into()))??;
        if !self.session.was_resumed {
            self.display.remark('!', "It could not resume the conversation, so this is a new one.");
        }
        self.attach(!self.session.was_resumed);
        Ok(())
    }
}

async fn until(time: Option<Instant>) {
    match time {
        Some(time) => sleep_until(time).await,
        None => std::future::pending().await,
    }
}

/// With `may_begin_anew`, a conversation that the agent has not kept gives way to a new one.
async fn start(
    plan: &Plan,
    display: &mut Display,
    earlier: Option<&str>,
    may_begin_anew: bool,
) -> Result<(Peer, Abilities, Session), Ending> {
    let mut peer = Peer::spawn(plan).map_err(|error| (1, format!("The agent did not start: {error}.")))?;
    let mut opener = Opener { peer: &mut peer, plan, display, replayed: 0 };
    let opened = async {
        let abilities = opener.initialize().await?;
        let session = match opener.open(&abilities, earlier).await {
            Err(Failure::Refused(_)) if may_begin_anew && earlier.is_some() => opener.open(&abilities, None).await,
            outcome => outcome,
        };
        Ok::<_, Failure>((abilities, session?))
    };
    match opened.await {
        Ok((abilities, session)) => Ok((peer, abilities, session)),
        Err(failure) => Err(failure.explain(&mut peer).await),
    }
}
