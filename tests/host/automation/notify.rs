use serde_json::Value;

use super::*;

const CONFIG: &str = r#"
[[notify]]
command = 'cat >>"$TEST_SANDBOX/all"'

[[notify]]
on = ["failed"]
command = 'cat >>"$TEST_SANDBOX/failed"'

[[notify]]
command = 'until [ -e "$TEST_SANDBOX/gate" ] || [ ! -d "$TEST_SANDBOX" ]; do sleep 0.1; done; exit 1'
"#;

async fn told(host: &Host, file: &str, count: usize) -> Vec<Value> {
    eventually("a notification", async || {
        let text = std::fs::read_to_string(host.path(file)).ok()?;
        let events: Vec<_> = text.lines().map(serde_json::from_str).collect::<Result<_, _>>().ok()?;
        (events.len() >= count).then_some(events)
    })
    .await
}

#[tokio::test]
async fn each_event_is_told_once_as_json_and_a_command_that_hangs_holds_nothing_up() {
    let mut host = Host::with_config(CONFIG).await;
    let binding = launch(&host, GetOrCreateRequest { name: "ada".into(), ..echo(&host) }).await;
    let (terminal, reply) = (&binding.terminal_id, "done '; $(touch pwned) \"");
    let turn = ended(&host, &send(&host, prompt(terminal, reply)).await).await;
    let finished = &told(&host, "all", 1).await[0];
    let fields =
        ["event", "title", "text", "turnId", "terminalId", "agentId"].map(|name| finished[name].as_str().unwrap());
    assert_eq!(fields, ["finished", "ada finished in work", reply, &turn.turn_id, terminal, "echo"]);
    ended(&host, &send(&host, prompt(terminal, "echo:fail no luck")).await).await;
    told(&host, "all", 2).await;
    let asking = send(&host, PromptRequest { wait: true, ..prompt(terminal, "echo:ask May I?") }).await;
    assert_eq!(told(&host, "all", 3).await[2]["questionId"], *asking.question_id);

    host.crash().await;
    host.start_again().await;
    signal(binding.pid, Signal::KILL);
    let all = told(&host, "all", 4).await;
    assert_eq!(Vec::from_iter(all.iter().map(|it| &it["event"])), ["finished", "failed", "waiting", "exited"]);
    assert_eq!(Vec::from_iter(told(&host, "failed", 1).await.iter().map(|it| &it["text"])), ["no luck"]);
    host.write("gate", "");
    until("the failure to be logged", async || host.log().contains("a [[notify]] command failed")).await;
}

#[tokio::test]
async fn a_rule_that_cannot_work_is_refused_with_its_line() {
    for (rule, why) in
        [("on = [\"done\"]\ncommand = 'true'", "unknown variant `done`"), ("command = ' '", "cannot run")]
    {
        let ran = Sandbox::new().config(&format!("[[notify]]\n{rule}")).run(&["serve", "--check"]).await;
        assert!(ran.code == Some(1) && ran.stderr.contains(why) && ran.stderr.contains("line"), "{ran:?}");
    }
}
