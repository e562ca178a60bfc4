use super::*;

fn job(host: &Host, wakes: &str) -> StartProcessRequest {
    StartProcessRequest {
        command: "until [ -e gate ]; do sleep 0.05; done; exit 3".into(),
        workspace_id: host.workspace(),
        wake_terminal_id: wakes.into(),
        request_id: "job".into(),
        ..Default::default()
    }
}

async fn turns(host: &Host) -> Vec<Turn> {
    ok(host.agents().list_turns(ListTurnsRequest::default())).await.turns
}

#[tokio::test]
async fn a_repeated_job_starts_once_and_wakes_its_agent_once_though_it_ended_with_no_host() {
    let mut host = Host::start().await;
    let terminal = launch(&host, echo(&host)).await.terminal_id;
    let start = async |host: &Host, request| host.client.processes().start_process(request).await;
    let (one, two) = tokio::join!(ok(start(&host, job(&host, &terminal))), ok(start(&host, job(&host, &terminal))));
    let process = one.process.unwrap();
    assert_eq!(process.process_id, two.process.unwrap().process_id);
    let other = StartProcessRequest { command: "true".into(), ..job(&host, "") };
    refused(start(&host, other).await, Code::AlreadyExists, "REQUEST_ID_REUSED");

    host.crash().await;
    host.write("work/gate", "");
    host.start_again().await;
    let woken = eventually("the prompt", async || turns(&host).await.pop()).await;
    assert_contains(
        &ended(&host, &woken).await.reply,
        &format!("exit code 3. `agenthost bg logs {}`", process.process_id),
    );
    host.crash().await;
    host.start_again().await;
    assert_eq!(turns(&host).await.len(), 1);
}

#[tokio::test]
async fn a_later_agent_in_the_same_terminal_is_not_woken() {
    let host = Host::start().await;
    let terminal = host.open_terminal("").await.terminal_id;
    refused(host.client.processes().start_process(job(&host, &terminal)).await, Code::FailedPrecondition, "NO_AGENT");
    host.type_in(&terminal, "fake; fake\r").await;
    let mut first = host.next_fake().await;
    first.hook("SessionStart").await;
    ok(host.client.processes().start_process(job(&host, &terminal))).await;
    first.exit(0).await;
    host.next_fake().await.hook("SessionStart").await;

    host.write("work/gate", "");
    assert!(!host.until_explained(&terminal, "the background job").await.applied);
    assert_eq!(turns(&host).await, []);
}
