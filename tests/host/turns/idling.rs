//! `idle_timeout`, and bringing a conversation back.

use super::*;

#[tokio::test]
async fn an_idle_agent_is_closed_and_its_conversation_can_be_resumed() {
    let host = Host::start().await;
    let mut watch = host.watch().await;
    let request = GetOrCreateRequest { timeout: millis(60_000), ..host.request("echo") };
    let launch = host.get_or_create(GetOrCreateRequest { idle_timeout: millis(100), ..request.clone() });
    let first = launch.outcome().await.unwrap().binding.unwrap();
    assert_eq!(watch.until_removed(&first.terminal_id).await, RemovalReason::TerminalDisposed);
    until_gone(first.pid).await;

    let resumable = async || {
        let sessions = ok(host.agents().list_resumable(ListResumableRequest { workspace_id: host.workspace() })).await;
        sessions.sessions.into_iter().map(|session| session.agent_session_id).collect::<Vec<_>>()
    };
    assert_eq!(resumable().await, [first.agent_session_id.as_str()]);
    let resume = GetOrCreateRequest { resume_session_id: first.agent_session_id.clone(), ..request };
    let resumed = host.get_or_create(resume).outcome().await.unwrap().binding.unwrap();
    assert_eq!(resumed.agent_session_id, first.agent_session_id);
    assert_eq!(resumable().await, [""; 0]);
    assert_eq!(host.ask_and_wait(&resumed.terminal_id, "back").await.reply, "back");
}

#[tokio::test]
async fn the_idle_timeout_waits_for_turns_questions_and_queued_prompts() {
    let host = Host::with_config(SCREEN_RULES).await;
    let mut watch = host.watch().await;
    let launch = host.get_or_create(GetOrCreateRequest { idle_timeout: millis(100), ..host.request("fake") });
    let mut fake = host.next_fake().await;
    fake.draw(&host, "idle", "Menu").await;
    fake.confirm("at work from the start").await;
    launch.outcome().await.unwrap();
    host.assert_stays(&fake.terminal, AgentState::Working).await;
    fake.ask_to_run("ls").await;
    host.assert_stays(&fake.terminal, AgentState::Waiting).await;
    let queued = host.send_prompt(&fake.terminal, "behind the menu").await;
    fake.stop("").await;
    host.assert_stays(&fake.terminal, AgentState::Idle).await;

    host.cancel(&queued).outcome().await.unwrap();
    assert_eq!(watch.until_removed(&fake.terminal).await, RemovalReason::TerminalDisposed);
}

#[tokio::test]
async fn a_conversation_to_resume_is_one_argument_and_is_reused_while_it_is_open() {
    let (host, plain) = start(HOOKS_ONLY).await;
    let session = "a b; $(touch ran) '\"";
    let request = GetOrCreateRequest { resume_session_id: session.into(), ..host.request("fake") };
    let launch = host.get_or_create(request.clone());
    let mut fake = host.next_fake().await;
    assert_eq!(fake.arguments, ["--resume", session]);
    fake.session = session.into();
    fake.hook("SessionStart").await;
    assert!(launch.outcome().await.unwrap().created);
    assert_ne!(fake.terminal, plain.terminal);

    let again = host.get_or_create(request).outcome().await.unwrap();
    assert_eq!((again.created, again.binding.unwrap().terminal_id), (false, fake.terminal));
    for (agent, session) in [("fake", "--dangerous"), ("other", "has-no-resume-command")] {
        let request = GetOrCreateRequest { resume_session_id: session.into(), ..host.request(agent) };
        refused(host.get_or_create(request).outcome().await, Code::InvalidArgument, "INVALID_ARGUMENT");
    }
}
