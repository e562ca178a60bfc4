use super::*;
use crate::bindings::Signal;
use crate::ids::{DefinitionId, ReuseKey, UiSessionId};

pub fn wanted() -> Wanted {
    let (workspace, launched) = (WorkspaceId::new("w").unwrap(), rig::identity());
    let (agent, reuse_key) = (launched.agent, launched.reuse_key);
    let (definition, conversation, owner, include_external, name, branch, parent, acp) = Default::default();
    Wanted { workspace, agent, definition, reuse_key, conversation, owner, include_external, name, branch, parent, acp }
}

fn found(rig: &mut Rig, wanted: &Wanted) -> &'static str {
    match rig.change(|state, _| state.find(wanted, &[])) {
        Some(Found::Live(..)) => "live",
        Some(Found::Launching(_)) => "launching",
        Some(Found::Failing(_)) => "failing",
        None => "none",
    }
}

#[test]
fn a_call_gets_only_a_launch_or_an_agent_that_fits_it() {
    let others = [
        Wanted { workspace: WorkspaceId::new("other").unwrap(), ..wanted() },
        Wanted { definition: DefinitionId::new("custom:other").ok(), ..wanted() },
        Wanted { reuse_key: None, ..wanted() },
        Wanted { reuse_key: ReuseKey::new("other").ok(), ..wanted() },
        Wanted { conversation: ConversationId::new("other").ok(), ..wanted() },
        Wanted { owner: Some(UiSessionId::from_random(1)), ..wanted() },
    ];
    for (mut rig, expected) in [(Rig::launching(), "launching"), (Rig::ready(), "live")] {
        assert_eq!(found(&mut rig, &wanted()), expected);
        others.iter().for_each(|other| assert_eq!(found(&mut rig, other), "none", "{other:?}"));
    }
}

#[test]
fn an_agent_that_has_sent_a_hook_is_not_handed_out_before_it_is_ready() {
    let mut rig = Rig::launching();
    rig.hear(rig::hook(Signal::Attached).with_token(rig::TOKEN));
    assert_eq!(found(&mut rig, &wanted()), "launching");
}

#[test]
fn a_failed_launch_holds_its_place_until_it_has_ended() {
    let mut rig = Rig::launching();
    let spec = rig.spec.clone();
    rig.change(|state, id| state.close(id, RemovalReason::TerminalDisposed));
    assert_eq!(found(&mut rig, &wanted()), "failing");
    assert!(!rig.change(|state, _| state.launch_is_ready(&spec, None, false)));
    rig.change(|state, _| state.launch_failed(&spec, Error::launch_aborted()));
    assert_eq!(found(&mut rig, &wanted()), "none");
}

#[test]
fn a_terminal_that_closes_while_it_spawns_stays_closed_and_keeps_its_process() {
    let mut rig = Rig::empty();
    let spec = rig.spec.clone();
    rig.change(|state, _| state.open_hosted(&spec)).unwrap();
    rig.change(|state, id| state.close(id, RemovalReason::TerminalDisposed));
    rig.change(|state, id| state.spawned(id, ROOT));
    assert_eq!(rig.state.take_unsaved().terminal[0].1.as_ref().unwrap().life, Life::Closing(Some(ROOT)));
    assert_eq!((rig.state.closing().count(), rig.state.counts().workspaces), (1, 0));
    rig.change(|state, id| state.forget_terminal(id));
    assert_eq!(rig.state.counts().terminals, 0);
}
