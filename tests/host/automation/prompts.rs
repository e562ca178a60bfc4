use std::time::{Duration, SystemTime};

use super::*;

const LIMIT: &str = "A usage limit stopped it";

fn at(prompt: PromptRequest, ahead: Duration) -> PromptRequest {
    PromptRequest { not_before: Some((SystemTime::now() + ahead).into()), ..prompt }
}

#[tokio::test]
async fn a_prompt_waits_for_its_time_across_a_crash_and_holds_up_no_other() {
    let mut host = Host::start().await;
    let terminal = launch(&host, echo(&host)).await.terminal_id;
    let tomorrow = send(&host, at(prompt(&terminal, "tomorrow"), Duration::from_secs(86_400))).await;
    let soon = at(prompt(&terminal, "soon"), Duration::from_secs(2));
    let (due, soon) = (soon.not_before.unwrap(), send(&host, soon).await);
    let soon = ended(&host, &soon).await;
    assert!(soon.reply == "soon" && soon.started_at.unwrap().seconds >= due.seconds, "{soon:?}");
    host.crash().await;
    host.start_again().await;

    assert_eq!(ended(&host, &send(&host, prompt(&terminal, "now")).await).await.reply, "now");
    assert_eq!(until_detail(&host, &tomorrow, "not_before").await.status(), TurnStatus::Queued);
    let cancelled = ok(host.agents().cancel_turn(CancelTurnRequest { turn_id: tomorrow.turn_id })).await;
    assert_eq!(cancelled.turn.unwrap().status(), TurnStatus::NotDelivered);
}

async fn fail(host: &Host, fake: &mut Fake, words: &str) -> Turn {
    let turn = send(host, PromptRequest { retry_on_limit: true, ..prompt(&fake.terminal, "fix it") }).await;
    fake.read_until("\r").await;
    fake.hook_with("UserPromptSubmit", json!({"prompt": "fix it"})).await;
    let usage = json!([{"type": "usage", "id": turn.turn_id, "input": 10, "output": 1}]);
    fake.hook_with("Progress", json!({"notes": usage})).await;
    fake.hook_with("StopFailure", json!({"error": words})).await;
    turn
}

async fn start() -> (Host, Fake) {
    let host = Host::with_config("input.submit_timeout = \"60s\"\ninput.takes_line_feeds = true").await;
    let (mut fake, _) = host.launch_fake().await;
    // The prompt that goes on has several lines.
    fake.raw_mode().await;
    (host, fake)
}

#[tokio::test]
async fn a_turn_goes_on_when_its_limit_resets_as_one_turn_and_before_later_ones() {
    let (host, mut fake) = start().await;
    let turn = fail(&host, &mut fake, "Usage limit reached. Try again in 1s").await;
    send(&host, prompt(&fake.terminal, "later")).await;
    let again = fake.read_until("fix it").await;
    assert!(again.starts_with("A usage limit stopped you.") && !again.contains("later"), "{again}");
    fake.read_until("\r").await;
    fake.hook_with("UserPromptSubmit", json!({"prompt": again})).await;
    fake.hook_with("Progress", json!({"notes": [{"type": "usage", "id": "2", "input": 5, "output": 2}]})).await;
    fake.hook_with("Stop", json!({"last_assistant_message": "fixed"})).await;

    let turn = ended(&host, &turn).await;
    assert_eq!((turn.status(), &*turn.prompt, &*turn.reply), (TurnStatus::Completed, "fix it", "fixed"));
    assert_eq!((turn.usage.unwrap().input_tokens, turn.failure), (15, None));
    fake.read_until("later").await;
}

#[tokio::test]
async fn another_failure_is_not_retried_and_a_retry_that_is_given_up_is_a_failure() {
    let (mut host, mut fake) = start().await;
    let other = fail(&host, &mut fake, "Invalid API key").await;
    assert_eq!(ended(&host, &other).await.failure.unwrap().kind(), FailureKind::Auth);

    let limited = fail(&host, &mut fake, "Usage limit reached. Try again in 5 hours").await;
    until_detail(&host, &limited, LIMIT).await;
    host.crash().await;
    host.start_again().await;
    assert_eq!(until_detail(&host, &limited, LIMIT).await.status(), TurnStatus::Queued);
    host.dispose(&fake.terminal).await;
    let limited = ended(&host, &limited).await;
    assert_eq!((limited.status(), limited.failure.unwrap().kind()), (TurnStatus::Failed, FailureKind::RateLimit));
}

#[tokio::test]
async fn a_request_is_found_after_its_terminal_has_closed() {
    let host = Host::start().await;
    let terminal = launch(&host, echo(&host)).await.terminal_id;
    ended(&host, &send(&host, PromptRequest { request_id: "r".into(), ..prompt(&terminal, "hi") }).await).await;
    host.dispose(&terminal).await;
    let find = async |request_id: &str, text: &str| {
        let request =
            FindTurnRequest { workspace_id: host.workspace(), request_id: request_id.into(), text: text.into() };
        host.agents().find_turn(request).await.map(|found| found.into_inner().turn.map(|turn| turn.reply))
    };
    assert_eq!([find("r", "").await.unwrap(), find("r", "hi").await.unwrap()], [Some("hi".into()), Some("hi".into())]);
    assert_eq!(find("other", "").await.unwrap(), None);
    refused(find("r", "bye").await, Code::AlreadyExists, "REQUEST_ID_REUSED");
}
