//! ListTurns, sums, titles and workspaces.

use super::*;

#[tokio::test]
async fn every_turn_has_one_record_whoever_began_it_and_the_queue_shows() {
    let (host, mut fake) = start("").await;
    fake.hook_with("UserPromptSubmit", json!({"prompt": "typed"})).await;
    stop(&mut fake, "one").await;
    fake.hook("Working").await;
    stop(&mut fake, "two").await;
    begin(&host, &mut fake, "running").await;
    let queued = send(&host, &fake, "queued").await;
    assert_eq!((&*queued.prompt, &*queued.agent_id, queued.started_at), ("queued", "fake", None));

    use {TurnOrigin::*, TurnStatus::*};
    let wanted = [
        (Prompted, Queued, "queued", ""),
        (Prompted, Running, "running", ""),
        (Agent, Completed, "", "two"),
        (Typed, Completed, "typed", "one"),
    ];
    wait(&host, &list(&host).await[2].turn_id).await;
    let turns = list(&host).await;
    assert_eq!(Vec::from_iter(turns.iter().map(|it| (it.origin(), it.status(), &*it.prompt, &*it.reply))), wanted);
    assert!(turns.iter().all(|turn| turn.agent_session_id == fake.session && turn.workspace_id == host.workspace()));

    host.dispose(&fake.terminal).await;
    assert_eq!(wait(&host, &turns[1].turn_id).await.status(), AgentExited);
    assert_eq!(wait(&host, &turns[0].turn_id).await.status(), NotDelivered);
}

#[tokio::test]
async fn a_typed_turn_keeps_its_id_across_a_crash_and_can_be_waited_for_and_cancelled() {
    let (mut host, mut fake) = start("").await;
    fake.raw_mode().await;
    fake.hook_with("UserPromptSubmit", json!({"prompt": "typed"})).await;
    fake.hook_with("PermissionRequest", json!({"message": "May I?"})).await;
    let turn = list(&host).await.remove(0);
    watch(&host, &turn.turn_id, "").await.expect("asked May I?").await;
    host.crash().await;
    host.start_again().await;
    let waiting = wait(&host, &turn.turn_id).await;
    assert_eq!(
        (waiting.status(), waiting.origin(), &*waiting.prompt),
        (TurnStatus::Waiting, TurnOrigin::Typed, "typed")
    );
    assert_eq!(waiting.questions[0].turn_id, turn.turn_id);

    let (mut agents, turn_id) = (host.agents(), turn.turn_id.clone());
    let cancel = Pending::new(async move { agents.cancel_turn(CancelTurnRequest { turn_id }).await });
    fake.read_until("\x1b").await;
    fake.hook("Interrupt").await;
    cancel.outcome().await.unwrap();
    assert_eq!(
        watch(&host, &turn.turn_id, "").await.rest().await,
        ["asked May I?", "closed [] []", "ended Interrupted"]
    );
    assert_eq!(list(&host).await.len(), 1);
}

#[tokio::test]
async fn pages_have_each_turn_once_under_every_filter_and_fit_a_response() {
    let host = Host::start().await;
    let mut made = Vec::new();
    for (number, workspace) in ["a", "b", "a", "a", "b", "a"].into_iter().enumerate() {
        let prompt = format!("{number} {}", "x".repeat(if number % 2 == 0 { 900_000 } else { 1 }));
        made.insert(0, typed_turn(&host, workspace, &prompt, json!([])).await);
    }
    assert!(made[1].truncated && !made[0].truncated);
    let any = ListTurnsRequest::default();
    let cases = [
        (any.clone(), vec![0, 1, 2, 3, 4, 5]),
        (ListTurnsRequest { page_size: 2, workspace_id: "a".into(), ..any.clone() }, vec![0, 2, 3, 5]),
        (ListTurnsRequest { page_size: 1, terminal_id: "pane of b".into(), ..any.clone() }, vec![1, 4]),
        (
            ListTurnsRequest { agent_session_id: "session of a".into(), since: made[2].created_at, ..any.clone() },
            vec![0, 2],
        ),
        (ListTurnsRequest { workspace_id: "a".into(), terminal_id: "pane of b".into(), ..any.clone() }, vec![]),
    ];
    for (mut request, wanted) in cases {
        let mut found = Vec::new();
        loop {
            let page = ok(host.agents().list_turns(request.clone())).await;
            found.extend(page.turns.iter().map(|turn| made.iter().position(|known| known == turn).unwrap()));
            request.page_token = page.next_page_token;
            if request.page_token.is_empty() {
                break;
            }
        }
        assert_eq!(found, wanted);
    }
    let bad = ListTurnsRequest { page_token: "nonsense".into(), ..any };
    refused(host.agents().list_turns(bad).await, Code::InvalidArgument, "INVALID_ARGUMENT");
}

#[tokio::test]
async fn usage_is_summed_by_workspace_and_says_how_many_turns_told_none() {
    let host = Host::start().await;
    let priced = json!({"type": "usage", "input": 7, "output": 2, "cache_read": 3, "cost": 0.25});
    for (workspace, notes) in
        [("a", json!([priced])), ("a", json!([usage("r", 10)])), ("a", json!([])), ("b", json!([]))]
    {
        typed_turn(&host, workspace, "work", notes).await;
    }
    // Midnight may fall between the turns.
    let sums = ok(host.agents().sum_usage(SumUsageRequest::default())).await.sums;
    let total = |workspace: &str, of: fn(&UsageSum) -> f64| {
        sums.iter().filter(|it| it.workspace_id == workspace).map(of).sum::<f64>()
    };
    let parts: [fn(&UsageSum) -> f64; 4] = [
        |sum| sum.turns as f64,
        |sum| sum.turns_with_usage as f64,
        |sum| sum.usage.unwrap_or_default().input_tokens as f64,
        |sum| sum.usage.unwrap_or_default().cost_usd(),
    ];
    assert_eq!(parts.map(|of| total("a", of)), [3.0, 2.0, 17.0, 0.25]);
    assert!(sums.iter().any(|sum| sum.workspace_id == "b" && sum.usage.is_none() && sum.agent_id == "fake"));
}

#[tokio::test]
async fn an_ended_conversation_has_a_title_and_its_workspace_can_be_listed() {
    let host = Host::start().await;
    typed_turn(&host, "a", "Fix\n  the build", json!([])).await;
    typed_turn(&host, "a", "And more", json!([])).await;
    typed_turn(&host, "b", "Hello", json!([{"type": "title", "text": "A greeting"}])).await;
    typed_turn(&host, "c", "Open", json!([])).await;
    for (workspace, title) in [("a", "Fix the build"), ("b", "A greeting")] {
        host.dispose(&format!("pane of {workspace}")).await;
        let sessions =
            ok(host.agents().list_resumable(ListResumableRequest { workspace_id: workspace.into() })).await.sessions;
        assert_eq!(sessions[0].title, title);
    }
    let page = async |include_ended, page_token: &str| {
        let request = ListWorkspacesRequest { include_ended, page_size: 2, page_token: page_token.into() };
        let found = ok(host.agents().list_workspaces(request)).await.workspaces;
        Vec::from_iter(found.iter().map(|it| format!("{} {}", it.workspace_id, it.terminals)))
    };
    assert_eq!(page(false, "").await, ["c 1"]);
    assert_eq!([page(true, "").await, page(true, "b").await].concat(), ["a 0", "b 0", "c 1"]);
}

#[tokio::test]
async fn a_wait_outlasts_a_question_that_is_taken_back_at_once() {
    let (host, mut fake) = start("").await;
    let prompted = begin(&host, &mut fake, "work").await;
    host.report(host.event("pane", "UserPromptSubmit")).await;
    let typed = list(&host).await.remove(0).turn_id;
    for (terminal, session, turn) in [(&*fake.terminal, &*fake.session, prompted), ("pane", "", typed)] {
        let report =
            |name| host.report(ReportEventRequest { agent_session_id: session.into(), ..host.event(terminal, name) });
        let ask_and_take_back = async {
            for _ in 0..200 {
                tokio::join!(report("PermissionRequest"), report("Answered"));
                report("Answered").await;
            }
            report("Stop").await;
        };
        let follow = async {
            loop {
                match wait(&host, &turn).await.status() {
                    TurnStatus::Waiting => {}
                    status => break status,
                }
            }
        };
        assert_eq!(tokio::join!(follow, ask_and_take_back).0, TurnStatus::Completed);
    }
}
