use super::*;

#[tokio::test]
async fn a_name_stands_for_one_agent_also_after_a_crash() {
    let mut host = Host::start().await;
    let named = |host: &Host, name: &str| GetOrCreateRequest { name: name.into(), ..echo(host) };
    let calls = [(); 8].map(|()| host.get_or_create(named(&host, "reviewer")));
    let mut terminals = std::collections::HashSet::new();
    for call in calls {
        terminals.insert(call.outcome().await.unwrap().binding.unwrap().terminal_id);
    }
    assert_eq!(terminals.len(), 1);
    assert!(!terminals.contains(&launch(&host, echo(&host)).await.terminal_id), "a call with no name got it");

    host.crash().await;
    host.start_again().await;
    let again = launch(&host, named(&host, "reviewer")).await;
    assert!(terminals.contains(&again.terminal_id) && again.name == "reviewer");
    let other = GetOrCreateRequest { agent_id: "fake".into(), ..named(&host, "reviewer") };
    refused(host.get_or_create(other).outcome().await, Code::AlreadyExists, "NAME_IN_USE");
    for bad in ["claude", "aht-1", "two words"] {
        refused(host.get_or_create(named(&host, bad)).outcome().await, Code::InvalidArgument, "INVALID_ARGUMENT");
    }
    assert_eq!(host.list().await.len(), 2);
}

#[tokio::test]
async fn a_model_is_one_word_of_the_command_and_a_reuse_says_that_it_ignored_another() {
    let host = Host::with_config(r#"model = "--brain={model}""#).await;
    let with = |agent: &str, model: &str| GetOrCreateRequest { model: model.into(), ..host.request(agent) };
    let why =
        refused(host.get_or_create(with("other", "big")).outcome().await, Code::InvalidArgument, "INVALID_ARGUMENT");
    assert_contains(&why, "other takes no model");
    refused(host.get_or_create(with("fake", "--yolo")).outcome().await, Code::InvalidArgument, "INVALID_ARGUMENT");

    let model = "big; $(touch x) 'one'";
    let (fake, binding) =
        host.launch(GetOrCreateRequest { resume_session_id: "s".into(), ..with("fake", model) }).await;
    assert_eq!(fake.arguments, [&format!("--brain={model}"), "--resume", "s"]);
    assert_eq!(binding.model, model);
    assert_eq!(host.get_or_create(with("fake", "small")).outcome().await.unwrap().ignored, ["model"]);
    assert!(host.get_or_create(with("fake", model)).outcome().await.unwrap().ignored.is_empty());
}

#[tokio::test]
async fn close_after_ends_a_working_agent_under_the_next_host() {
    let mut host = Host::start().await;
    let binding = launch(&host, GetOrCreateRequest { close_after: millis(8000), ..echo(&host) }).await;
    let running = send(&host, prompt(&binding.terminal_id, "echo:wait")).await;
    let queued = send(&host, prompt(&binding.terminal_id, "next")).await;
    until("it to work", async || host.state(&binding.terminal_id).await != Some(AgentState::Idle)).await;
    ok(host.agents().wait_for_turn(WaitForTurnRequest { turn_id: running.turn_id.clone(), timeout: millis(0) })).await;
    host.crash().await;
    host.start_again().await;

    let (running, queued) = (ended(&host, &running).await, ended(&host, &queued).await);
    assert_eq!((running.status(), running.timed_out), (TurnStatus::AgentExited, true), "{running:?}");
    assert_eq!((queued.status(), queued.timed_out), (TurnStatus::NotDelivered, true));
    assert_contains(&running.detail, "`close_after` passed");
    assert_eq!(host.list().await, []);
}

#[tokio::test]
async fn delegates_are_bounded_belong_to_their_parent_and_close_with_it() {
    let mut host = Host::with_config("[limits]\ndelegate_depth = 2\ndelegates = 3").await;
    let under = |host: &Host, parent: &Binding, key: &str| GetOrCreateRequest {
        parent_terminal_id: parent.terminal_id.clone(),
        reuse_key: key.into(),
        ..echo(host)
    };
    let top = launch(&host, echo(&host)).await;
    let child = launch(&host, under(&host, &top, "")).await;
    let grandchild = launch(&host, under(&host, &child, "")).await;
    assert_eq!([&child.parent_terminal_id, &grandchild.parent_terminal_id], [&top.terminal_id, &child.terminal_id]);
    assert_eq!(launch(&host, echo(&host)).await.terminal_id, top.terminal_id);
    let too_many = async |host: &Host, parent, key| {
        refused(host.get_or_create(under(host, parent, key)).outcome().await, Code::ResourceExhausted, "LIMIT_REACHED")
    };
    assert_contains(&too_many(&host, &grandchild, "").await, "limits.delegate_depth");
    launch(&host, under(&host, &top, "second")).await;
    assert_contains(&too_many(&host, &child, "third").await, "limits.delegates");

    host.crash().await;
    host.start_again().await;
    host.dispose(&child.terminal_id).await;
    assert_eq!(host.list().await.len(), 2);
    signal(top.pid, Signal::KILL);
    until("every delegate to close", async || host.counts().await.terminals == 0).await;
    refused(host.get_or_create(under(&host, &top, "")).outcome().await, Code::NotFound, "TERMINAL_NOT_FOUND");
}
