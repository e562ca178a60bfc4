use std::time::Duration;

use agenthost_core::Signal::Attached;
use agenthost_core::{LaunchIdentity, LaunchSpec, TokenHash};

use super::rig::Event::*;
use super::rig::{Rig, Script};
use crate::drivers::typing::readiness::{Readiness, Verdict};
use crate::drivers::typing::situation::Action;

const BY_HOOK: &str = "";
const BY_SCREEN: &str = "ready = { hook = false, when.screen = 'up', hold = '200ms' }";
const SHIMMED: &str = "ready.hook = false\ninput.ready.screen = 'up'\nready.when.screen = 'up'\nhooks.shim = ':'";
const BLOCKERS: &str = "blockers = [{ kind = 'trust', when.screen = 'Trust', accept = ['y'] }, { kind = 'login', when.screen = 'Log in' }]";

fn play(keys: &str, may_trust: bool, script: Script) -> String {
    play_paused(keys, may_trust, script, Duration::ZERO)
}

/// The host does not run for `pause` after its first look.
fn play_paused(keys: &str, may_trust: bool, script: Script, pause: Duration) -> String {
    let mut rig = Rig::new(keys, script);
    let agent = rig.agent.clone();
    let launch = LaunchSpec {
        hibernate_after: None,
        brief: None,
        token: TokenHash(String::new()),
        identity: LaunchIdentity {
            agent: agent.id.clone(),
            definition: (&agent.id).into(),
            reuse_key: None,
            resumed: None,
        },
        timeout: Duration::from_secs(30),
        idle_timeout: None,
        may_trust,
        in_default_home: false,
        policy: None,
        hooks_installed: false,
    };
    let mut readiness = Readiness::new(&agent, &launch, rig.now().instant);
    if !pause.is_zero() {
        readiness.step(rig.now().instant, false, &rig.terminal);
        rig.perform(vec![Action::Pause(pause)]);
        assert!(readiness.is_due(rig.now().instant));
    }
    let end = loop {
        match readiness.step(rig.now().instant, rig.state.binding(&rig.id).is_ok(), &rig.terminal) {
            Verdict::NotYet(action) => rig.perform(vec![action]).expect("a launch never waits for ever"),
            Verdict::Trusting => rig.note("trust"),
            // The state refuses to bind this one, so the launch goes on.
            Verdict::Ready if rig.terminal.view.text == "up, refused" && rig.log.len() < 5 => {
                rig.note("refused");
                rig.perform(vec![Action::Rest(readiness.deadline)]).unwrap();
            }
            Verdict::Ready => break "ready".into(),
            Verdict::Failed(failure) => break format!("{failure:?}"),
        }
    };
    rig.note(&end);
    rig.outcome()
}

#[test]
fn a_launch_is_ready_or_fails_by_what_it_shows() {
    let cases: &[(&str, &str, Script, &str)] = &[
        ("its hook", BY_HOOK, &[(400, Hook(Attached))], "400 ready"),
        ("no hook", BY_HOOK, &[(400, Screen("up"))], "30000 Timeout"),
        ("an unknown dialog", BY_HOOK, &[(400, Screen("Go on? [y/N]"))], "3400 Blocked(Setup)"),
        (
            "one that passes by",
            BY_HOOK,
            &[(400, Screen("Go on?")), (900, Screen("")), (9000, Hook(Attached))],
            "9000 ready",
        ),
        ("its command ends", BY_HOOK, &[(400, CommandExits(127))], "400 Exited(Exit { code: 127, signal: 0 })"),
        ("a screen that holds", BY_SCREEN, &[(400, Screen("up"))], "600 ready"),
        (
            "a screen that flickers",
            BY_SCREEN,
            &[(400, Screen("up")), (500, Screen("")), (900, Screen("up"))],
            "1100 ready",
        ),
        ("through the shim", SHIMMED, &[(0, ShimRan), (400, Screen("up"))], "400 ready"),
        ("past the shim", SHIMMED, &[(400, Screen("up"))], "3400 NoHooks"),
        ("past the shim, with hooks of its own", SHIMMED, &[(400, Screen("up")), (900, Hook(Attached))], "900 ready"),
        ("a login", BLOCKERS, &[(100, Screen("Log in")), (200, Hook(Attached))], "400 Blocked(Login)"),
        (
            "a login that passes by",
            BLOCKERS,
            &[(100, Screen("Log in")), (200, Screen("")), (900, Hook(Attached))],
            "900 ready",
        ),
        ("a folder that nobody vouched for", BLOCKERS, &[(100, Screen("Trust"))], "400 Blocked(Trust)"),
    ];
    for (name, keys, script, expected) in cases {
        assert_eq!(play(keys, false, script), *expected, "{name}");
    }
}

#[test]
fn only_a_trust_question_is_accepted_and_only_so_often() {
    let cases: &[(Script, &str)] = &[
        (&[(100, Screen("Trust")), (500, Screen("")), (900, Hook(Attached))], "400 trust, 400 y, 900 ready"),
        (&[(100, Screen("Trust"))], "400 trust, 400 y, 5700 trust, 5700 y, 11000 trust, 11000 y, 16300 Blocked(Trust)"),
        (&[(100, Screen("Trust")), (500, Screen("Log in"))], "400 trust, 400 y, 800 Blocked(Login)"),
    ];
    for (script, expected) in cases {
        assert_eq!(play(BLOCKERS, true, script), *expected);
    }
}

#[test]
fn an_accepted_question_that_stays_on_screen_is_no_unknown_dialog() {
    let keys = r"blockers = [{ kind = 'trust', when.screen = 'Trust\n.*\z', accept = ['y'] }]";
    const ASKS: (u64, super::rig::Event) = (100, Screen("> 1. Trust\n2. No"));
    let cases: &[(Script, &str)] = &[
        (&[ASKS, (500, Screen("> 1. Trust\n2. No\nrestarting")), (9000, Hook(Attached))], "9000 ready"),
        (&[ASKS, (500, Screen("> 1. Trust\n2. No\nUpdate now?"))], "3500 Blocked(Setup)"),
    ];
    for (script, expected) in cases {
        assert_eq!(play(keys, true, script), format!("400 trust, 400 y, {expected}"));
    }
}

#[test]
fn a_launch_that_looks_ready_and_cannot_be_bound_still_times_out() {
    assert_eq!(play(BY_SCREEN, false, &[(0, Screen("up, refused"))]), "200 refused, 30000 refused, 30000 Timeout");
}

#[test]
fn time_in_which_the_host_did_not_run_is_not_held_against_the_agent() {
    let minute = Duration::from_secs(60);
    assert_eq!(play_paused(BY_SCREEN, false, &[(400, Screen("up"))], minute), "60200 ready");
    assert_eq!(play_paused(BY_HOOK, false, &[(70_000, Hook(Attached))], minute), "70000 ready");
    assert_eq!(play_paused(BY_HOOK, false, &[], minute), "89750 Timeout");
}
