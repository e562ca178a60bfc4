use super::*;
use crate::bindings::{AgentState, Signal, TurnStatus};
use crate::spec::LaunchSpec;

const SPAN: Duration = Duration::from_secs(60);
const AGENT: ProcessId = ProcessId { pid: 7, started: 1 };

impl Rig {
    /// Its agent is ready, and may hibernate after [`SPAN`].
    fn drowsy() -> Self {
        let mut rig = Self::empty();
        let mut spec = Arc::into_inner(rig::spec(rig.spec.id.clone(), "w")).unwrap();
        spec.launch = spec.launch.map(|launch| LaunchSpec { hibernate_after: Some(SPAN), ..launch });
        let spec = Arc::new(spec);
        rig.spec = spec.clone();
        rig.change(|state, _| state.begin_launch(&spec)).unwrap();
        rig.change(|state, id| state.spawned(id, ROOT));
        rig.hear(rig::hook(Signal::Attached).by(AGENT.pid).with_token(rig::TOKEN));
        rig.become_ready();
        rig
    }

    fn asleep() -> Self {
        let mut rig = Self::drowsy();
        rig.play(&turn());
        rig.pass(SPAN);
        assert!(rig.fall_asleep());
        rig
    }

    fn play(&mut self, hooks: &[Hook]) {
        hooks.iter().for_each(|hook| self.hear(hook.clone()));
    }

    fn become_ready(&mut self) {
        let spec = self.spec.clone();
        assert!(self.change(|state, _| state.launch_is_ready(&spec, None, true)));
    }

    fn fall_asleep(&mut self) -> bool {
        self.change(|state, id| state.fall_asleep(id, None, AGENT))
    }

    fn rest(&self) -> Rest {
        self.state.rest(&self.spec.id, None)
    }

    fn shown(&self) -> (AgentState, bool, Option<i32>) {
        let binding = self.state.binding(&self.spec.id).unwrap();
        (binding.state, binding.hibernated, binding.pid)
    }
}

fn turn() -> [Hook; 2] {
    [Signal::Submitted, Signal::Stop].map(rig::hook)
}

#[test]
fn only_an_agent_that_would_lose_nothing_may_hibernate() {
    let [submitted, stop] = turn();
    let stop_with = |leaves_work| Hook { leaves_work, ..stop.clone() };
    let [busy, clean] = [Some(true), Some(false)].map(stop_with);
    let subagent = Hook { subagent: Some("helper".into()), ..rig::hook(Signal::SubagentStarted) };
    let after_turn = |hooks: &[Hook]| [&turn(), hooks].concat();
    for (hooks, expected) in [
        (after_turn(&[]), "may"),
        (after_turn(&[submitted.clone(), rig::hook(Signal::Failed)]), "may"),
        (vec![submitted.clone(), busy.clone(), submitted.clone(), clean], "may"),
        (vec![submitted.clone(), busy, submitted.clone(), stop.clone()], "background tasks"),
        (vec![], "no completed turn"),
        (vec![submitted.clone(), rig::hook(Signal::Interrupted)], "no completed turn"),
        (after_turn(&[rig::hook(Signal::Attached).in_conversation("s2")]), "no completed turn"),
        (turn().map(|hook| hook.in_conversation("--option")).into(), "no completed turn"),
        (vec![Hook { is_unasked: true, ..submitted.clone() }, stop.clone()], "holds a prompt"),
        (after_turn(&[subagent]), "subagent"),
        (after_turn(&[rig::hook(Signal::Question)]), "busy"),
        (after_turn(&[rig::hook(Signal::Working)]), "busy"),
    ] {
        let mut rig = Rig::drowsy();
        rig.play(&hooks);
        rig.pass(SPAN);
        let found = match rig.rest() {
            Rest::Idle { agent, .. } => agent.err().unwrap_or("may"),
            _ => "busy",
        };
        assert!(found.contains(expected), "{found:?} is not {expected:?} after {hooks:#?}");
        assert_eq!(rig.fall_asleep(), expected == "may");
    }
}

#[test]
fn any_use_since_the_look_keeps_it_awake() {
    let uses: [fn(&mut Rig); 3] = [
        |rig| rig.queue("late", None),
        |rig| rig.play(&turn()),
        |rig| drop(rig.change(|state, _| state.find(&launches::wanted(), &[]))),
    ];
    for act in uses {
        let mut rig = Rig::drowsy();
        rig.play(&turn());
        rig.pass(SPAN);
        act(&mut rig);
        assert!(!rig.fall_asleep());
        assert_eq!(rig.shown(), (AgentState::Idle, false, Some(AGENT.pid)));
    }
}

#[test]
fn the_end_of_its_processes_and_their_new_start_leave_its_binding_in_place() {
    let mut rig = Rig::asleep();
    rig.play(&[Signal::Working, Signal::Detached].map(|signal| rig::hook(signal).by(AGENT.pid)));
    rig.change(|state, id| state.process_exited(id, AGENT));
    assert_eq!(rig.shown(), (AgentState::Idle, true, None));

    rig.queue("wake up", None);
    assert_eq!(rig.rest(), Rest::Asleep { has_prompts: true });
    rig.change(|state, id| state.begin_waking(id));
    rig.play(&[rig::hook(Signal::Detached).by(AGENT.pid), rig::hook(Signal::Attached).by(8)]);
    assert_eq!(rig.shown(), (AgentState::Idle, true, None));
    let found = rig.change(|state, _| state.find(&launches::wanted(), &[]));
    assert!(matches!(found, Some(Found::Live(_, None))), "{found:?}");

    rig.become_ready();
    assert_eq!(rig.shown(), (AgentState::Idle, false, Some(8)));
    assert_eq!(rig.progress()[0].status, TurnStatus::Queued);
}

#[test]
fn an_agent_that_wakes_in_another_conversation_gets_no_prompt() {
    let mut rig = Rig::asleep();
    rig.queue("wake up", None);
    rig.change(|state, id| state.begin_waking(id));
    rig.hear(rig::hook(Signal::Attached).by(8).in_conversation("s2"));
    rig.become_ready();
    let turn = &rig.progress()[0];
    assert!(turn.status == TurnStatus::NotDelivered && turn.detail.contains("another conversation"), "{turn:?}");
    assert!(rig.state.terminal(&rig.spec.id).is_err());
}
