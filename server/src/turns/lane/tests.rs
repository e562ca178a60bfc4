use std::time::{Duration, SystemTime};

use Step::*;
use TurnStatus::*;

use super::*;
use crate::{
    bindings::{Bindings, Evidence, FeedSizes, Hook, RemovalReason, Signal, TerminalFacts},
    ids::{AgentId, TerminalId, WorkspaceId},
    limits::Limits,
};

#[derive(Debug, Clone, Copy)]
enum Step {
    Queue(&'static str),
    /// A prompt for this conversation only.
    QueueFor(&'static str),
    /// The first prompt is typed.
    Type,
    EnterCommand,
    Confirm(&'static str),
    Reply(&'static str),
    Hear(Signal),
    Join(&'static str),
    Answer,
    Cancel(usize),
    /// Each prompt may wait for a minute more than the one before.
    Minutes(u64),
    Close,
}

/// A lane beside the real state machine, wired as the host wires them.
struct Rig {
    terminal: TerminalId,
    workspace: WorkspaceId,
    began: Instant,
    bindings: Bindings,
    lane: Lane,
    ledger: Ledger,
    turns: Vec<Arc<Turn>>,
}

impl Rig {
    fn after(steps: &[Step]) -> Self {
        let mut rig = Self {
            terminal: TerminalId::generate(),
            workspace: WorkspaceId::new("w").unwrap(),
            began: Instant::now(),
            bindings: Bindings::new("run".into(), FeedSizes::default(), 1),
            lane: Lane::default(),
            ledger: Ledger::new(Limits::default()),
            turns: Vec::new(),
        };
        let facts = TerminalFacts {
            workspace: rig.workspace.clone(),
            external: false,
            cwd: None,
            owner: None,
            authority: None,
        };
        rig.bindings.open(rig.terminal.clone(), facts);
        [Join("first")].iter().chain(steps).for_each(|step| rig.take(*step));
        rig
    }

    fn take(&mut self, step: Step) {
        let hook = |signal| Hook { signal, agent: AgentId::new("fake").ok(), ..Hook::default() };
        match step {
            Queue(text) => self.queue(text, None),
            QueueFor(session) => self.queue("text", SessionId::new(session).ok()),
            Type => drop(self.lane.activate(None).unwrap()),
            EnterCommand => assert!(self.lane.begin_command()),
            Confirm(text) => self.hear(Hook { prompt: Some(text.into()), ..hook(Signal::Submitted) }),
            Reply(text) => self.hear(Hook { reply: Some(text.into()), ..hook(Signal::Stop) }),
            Hear(signal) => self.hear(hook(signal)),
            Join(session) => self.hear(Hook { session: SessionId::new(session).ok(), ..hook(Signal::Attached) }),
            Answer => self.lane.answered = self.bindings.map().get(&self.terminal).unwrap().question_id.clone(),
            Cancel(index) => self.lane.cancel(&self.turns[index], &mut self.ledger),
            Minutes(count) => self.lane.expire(self.began + Duration::from_secs(60 * count), &mut self.ledger),
            Close => {
                let effects = self.bindings.close(&self.terminal, RemovalReason::TerminalDisposed, SystemTime::now());
                self.run(&effects);
            }
        }
        if let Some(binding) = self.bindings.map().get(&self.terminal) {
            self.lane.see(binding, &mut self.ledger);
        }
    }

    fn queue(&mut self, text: &str, session: Option<SessionId>) {
        let turn = self.ledger.begin(&self.terminal, &self.workspace, None, 0);
        self.turns.push(turn.clone());
        let expires_at = Some(self.began + Duration::from_secs(60 * self.turns.len() as u64));
        self.lane.push(Pending { turn, prompt: Arc::new(Prompt::new(text, false)), session, expires_at });
    }

    fn hear(&mut self, hook: Hook) {
        let outcome = self.bindings.apply(&self.terminal, Evidence::Hook(hook.into()), SystemTime::now());
        self.run(&outcome.effects);
    }

    fn run(&mut self, effects: &[Effect]) {
        for effect in effects {
            assert!(self.lane.hear(effect, &mut self.ledger).is_none());
        }
    }
}

const A: Step = Queue("alpha");
const B: Step = Queue("beta");
const TAKEN: Step = Confirm("alpha");
const ASK: Step = Hear(Signal::Question);
const INTERRUPT: Step = Hear(Signal::Interrupted);

#[test]
fn each_turn_follows_its_agent() {
    let cases: &[(&str, &[Step], &[TurnStatus])] = &[
        ("typed is not yet running", &[A, Type], &[Queued]),
        ("confirmed", &[A, B, Type, TAKEN], &[Running, Queued]),
        ("confirmed without its text", &[A, Type, Hear(Signal::Submitted)], &[Running]),
        ("another prompt confirms nothing", &[A, Type, Confirm("other"), Reply("x")], &[Queued]),
        ("a person's turn with the same words", &[A, TAKEN, Reply("x")], &[Queued]),
        ("a stop before the confirmation", &[A, Type, Reply("x")], &[Queued]),
        ("completed", &[A, B, Type, TAKEN, Reply("x")], &[Completed, Queued]),
        ("failed", &[A, Type, TAKEN, Hear(Signal::Failed)], &[Failed]),
        ("interrupted", &[A, Type, TAKEN, INTERRUPT], &[Interrupted]),
        ("asking", &[A, B, Type, TAKEN, ASK], &[Waiting, Queued]),
        ("answered by Respond", &[A, Type, TAKEN, ASK, Answer], &[Running]),
        ("asking again", &[A, Type, TAKEN, ASK, Answer, Hear(Signal::Answered), ASK], &[Waiting]),
        ("closed while typing", &[A, B, Type, Close], &[NotDelivered, NotDelivered]),
        ("closed while running", &[A, B, Type, TAKEN, Close], &[AgentExited, NotDelivered]),
        ("closed afterwards", &[A, Type, TAKEN, Reply("x"), Close], &[Completed]),
        ("a new conversation", &[A, B, Type, TAKEN, Join("second")], &[Interrupted, Queued]),
        ("its own conversation", &[QueueFor("first"), QueueFor("second")], &[Queued, NotDelivered]),
        ("its conversation ends", &[QueueFor("first"), B, Join("second")], &[NotDelivered, Queued]),
        ("a command", &[A, Type, EnterCommand, Join("second")], &[Running]),
        ("a command that fails", &[A, Type, EnterCommand, Hear(Signal::Failed)], &[Failed]),
        ("cancelled in the queue", &[A, B, Cancel(1)], &[Queued, NotDelivered]),
        ("cancelled is not yet stopped", &[A, Type, TAKEN, Cancel(0)], &[Running]),
        ("cancelled, then a bare stop", &[A, Type, TAKEN, Cancel(0), Hear(Signal::Stop)], &[Interrupted]),
        ("cancelled too late", &[A, Type, TAKEN, Cancel(0), Reply("x")], &[Completed]),
        ("expiry is each prompt's own", &[A, B, Minutes(1)], &[NotDelivered, Queued]),
        ("a typed prompt does not expire", &[A, B, Type, Minutes(9)], &[Queued, NotDelivered]),
    ];
    for (name, steps, expected) in cases {
        let statuses: Vec<_> = Rig::after(steps).turns.iter().map(|turn| turn.progress().status).collect();
        assert_eq!(statuses, *expected, "{name}");
    }
}

#[test]
fn each_turn_keeps_its_own_reply() {
    let rig = Rig::after(&[
        A,
        B,
        Type,
        TAKEN,
        Reply("one"),
        Confirm("typed"),
        Reply("x"),
        Type,
        Confirm("beta"),
        Reply("two"),
    ]);
    assert_eq!(rig.turns.iter().map(|turn| turn.progress().reply).collect::<Vec<_>>(), ["one".into(), "two".into()]);
    assert!(rig.lane.is_empty());
}

#[test]
fn text_that_an_interrupt_may_put_back_belongs_to_whoever_sent_it() {
    let cases: &[(&[Step], Option<Leftover>)] = &[
        (&[A, Type, TAKEN, INTERRUPT], Some(Leftover::Ours)),
        (&[Confirm("typed"), INTERRUPT], Some(Leftover::Theirs)),
        (&[A, Type, TAKEN, INTERRUPT, Confirm("typed"), INTERRUPT], Some(Leftover::Theirs)),
        (&[A, Type, TAKEN, INTERRUPT, Join("second")], None),
        (&[A, Type, TAKEN, Reply("x")], None),
    ];
    for (steps, expected) in cases {
        assert_eq!(Rig::after(steps).lane.leftover, *expected, "{steps:?}");
    }
}

#[test]
fn a_cancel_wants_its_keys_only_once_the_turn_runs() {
    let cases: &[(&[Step], bool)] = &[
        (&[A, Type, Cancel(0)], false),
        (&[A, Type, Cancel(0), TAKEN], true),
        (&[A, Type, TAKEN, Cancel(0)], true),
        (&[A, B, Type, TAKEN, Cancel(1)], false),
    ];
    for (steps, expected) in cases {
        assert_eq!(Rig::after(steps).lane.active.unwrap().wants_interrupt(), *expected, "{steps:?}");
    }
}
