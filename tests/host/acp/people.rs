use super::*;

#[tokio::test]
async fn a_person_prompts_and_interrupts_and_keeps_a_draft_through_a_callers_turn() {
    let agent = Scripted::start("").await;
    let (host, terminal) = (&agent.host, agent.terminal());
    host.type_in(terminal, "hel").await;
    host.until_screen(terminal, "> hel").await;
    assert_eq!(agent.play(json!([["say", "\u{1b}[2J? fake"]])).await.reply, "\u{1b}[2J? fake");
    host.type_in(terminal, "lo\r").await;
    assert_contains(&host.until_screen(terminal, "> hello\n  hello").await, "\n  \\u{1b}[2J? fake");

    until("it is idle", async || agent.now().await.turns_finished == 2).await;
    host.type_in(terminal, "[\"until_cancelled\"]\r").await;
    until("it works", async || agent.now().await.state() == AgentState::Working).await;
    let queued = agent.send(json!([["say", "mine"]])).await;
    host.type_in(terminal, "\x1b").await;
    assert_eq!(agent.ended(&queued).await.reply, "mine");

    host.type_in(terminal, "/clear\r").await;
    until("a new conversation", async || agent.now().await.agent_session_id != agent.binding.agent_session_id).await;
    host.type_in(terminal, "\x04").await;
    until("its terminal has closed", async || host.open_terminals().await.is_empty()).await;
}

#[tokio::test]
async fn keys_for_one_question_or_for_a_prompt_never_answer_another() {
    let agent = Scripted::start("").await;
    let (host, terminal) = (&agent.host, agent.terminal());
    host.type_in(terminal, "1").await;
    host.until_screen(terminal, "> 1").await;
    let turn = agent.send(json!([["ask", [shell("a", "ls"), shell("b", "rm x")]]])).await;
    host.until_screen(terminal, "? execute: ls\n│ 1. Once\n│ 2. Always\n│ 3. Deny").await;
    host.type_in(terminal, "\ryes please\r").await;
    host.until_screen(terminal, "none of the numbers above: yes please").await;

    agent.respond(&agent.questions(2).await[0], approve()).await.unwrap();
    host.type_in(terminal, "1\r").await;
    host.until_screen(terminal, "none of the numbers above: 1").await;
    assert_eq!(agent.questions(1).await[0].text, "execute: rm x");
    host.type_in(terminal, "5\r").await;
    assert_eq!(agent.ended(&turn).await.reply, "once always");
}
