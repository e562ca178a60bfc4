use watch_turn_response::Event;

use super::*;

/// Its text, with each call's start and end as a tag.
pub async fn events(agent: &Scripted, turn: &Turn) -> String {
    let request = WatchTurnRequest { turn_id: turn.turn_id.clone(), ..Default::default() };
    let (mut events, mut all) = (ok(agent.host.agents().watch_turn(request)).await, String::new());
    while let Some(message) = within("an event", events.message()).await.unwrap() {
        match message.event {
            Some(Event::Text(text)) => all += &text,
            Some(Event::ToolStarted(call)) => all += &format!("<{}>", call.tool),
            Some(Event::ToolFinished(call)) => all += &format!("</{}>", call.tool),
            _ => {}
        }
    }
    all
}

#[tokio::test]
async fn what_happens_with_no_host_arrives_once_and_in_order() {
    let mut agent = Scripted::start("").await;
    let (first, second) = (agent.gate("first"), agent.gate("second"));
    let done = json!({"toolCallId": "a", "status": "completed"});
    let steps = json!([
        ["say", "One "],
        ["until_opened", first],
        ["say", "two."],
        ["update", "tool_call", shell("a", "ls")],
        ["update", "tool_call_update", done],
        ["until_opened", second],
        ["ask", [shell("b", "rm x")]]
    ]);
    let (turn, next) = (agent.send(steps).await, agent.send(json!([["say", "next"]])).await);
    agent.host.until_screen(agent.terminal(), "  One").await;
    agent.host.crash().await;
    open(&first).await;
    open(&second).await;
    agent.host.start_again().await;
    let question = agent.questions(1).await.remove(0);
    agent.host.crash().await;
    agent.host.start_again().await;
    agent.respond(&question, approve()).await.unwrap();
    assert_eq!((&*agent.ended(&turn).await.reply, &*agent.ended(&next).await.reply), ("once", "next"));
    assert_eq!(events(&agent, &turn).await, "One two.<execute></execute>once");
    assert_eq!((agent.received("session/prompt").len(), agent.now().await.turns_finished), (2, 2));
}

#[tokio::test]
async fn a_prompt_that_was_on_its_way_at_a_crash_runs_once() {
    let mut agent = Scripted::start("").await;
    agent.assert_answers().await;
    freeze(agent.binding.pid).await;
    let turn = agent.send(json!([["say", "once"]])).await;
    agent.host.crash().await;
    signal(agent.binding.pid, Signal::CONT);
    agent.host.start_again().await;
    assert_eq!(agent.ended(&turn).await.reply, "once");
    agent.assert_answers().await;
    assert_eq!(agent.received("session/prompt").len(), 3);
}

#[tokio::test]
async fn an_agent_that_ends_with_no_host_leaves_its_last_words() {
    let mut agent = Scripted::start("").await;
    let gate = agent.gate("gate");
    let turn =
        agent.send(json!([["say", "so"], ["until_opened", gate], ["complain", "out of memory"], ["die", 3]])).await;
    agent.host.until_screen(agent.terminal(), "  so").await;
    agent.host.crash().await;
    open(&gate).await;
    until_gone(agent.binding.pid).await;
    agent.host.start_again().await;
    let turn = agent.ended(&turn).await;
    assert_eq!(turn.status(), TurnStatus::AgentExited);
    assert_contains(&turn.detail, "out of memory");
}
