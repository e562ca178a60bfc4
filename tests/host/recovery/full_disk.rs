//! Writes fail: first those of the checkpoint, and then those of its reserve too.

use tonic_health::pb::{HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient};

use super::files::limit_file_size;
use super::*;

async fn until_health(host: &Host, wanted: ServingStatus) {
    let mut health = HealthClient::new(host.client.transport());
    until("the health to change", async || ok(health.check(HealthCheckRequest::default())).await.status() == wanted)
        .await;
}

/// Leaves the host the files that it has, but no room for them to grow.
async fn fill_disk_but_for_the_reserve(host: &Host) {
    const RESERVE: u64 = 2 << 20;
    let journal = || host.path("state/checkpoint.db-wal").metadata().unwrap().len();
    while journal() < RESERVE {
        save(host).await;
    }
    limit_file_size(host.pid(), Some(RESERVE));
    save(host).await;
    until_health(host, ServingStatus::NotServing).await;
}

async fn until_held_back(host: &Host, turn: &Turn) {
    until("the prompt to be held back", async || wait_for(host, turn, millis(0)).await.detail.contains("disk")).await;
}

#[tokio::test]
async fn degrades_health_ends_no_agent_and_heals() {
    let mut host = Host::with_config(PATIENT).await;
    let (mut fake, _) = host.launch_fake().await;
    limit_file_size(host.pid(), Some(0));
    let (mut second, _) = host.launch(keyed(&host, "second")).await;
    let job = start_job(&host, job("echo printed; exit 4", "")).await;
    assert_eq!(job_result(&host, &job).await, (4, "printed\n".into()));
    until_health(&host, ServingStatus::NotServing).await;
    assert_contains(&host.run(&["status"]).await.stdout, "Free some disk space");
    let doctor = host.run(&["doctor"]).await;
    assert_eq!(doctor.code, Some(1));
    assert_contains(&doctor.stdout, "The checkpoint cannot be written");

    let turn = prompt(&host, &second.terminal, "work").await;
    until_held_back(&host, &turn).await;
    assert_eq!(second.typed().await, "");
    limit_file_size(host.pid(), None);
    take(&mut second, "work").await;
    until_health(&host, ServingStatus::Serving).await;
    assert_eq!(status(&host).await.degraded, "");
    until("the checkpoint to catch up", async || !host.path("state/checkpoint.behind").exists()).await;
    let before = host.list().await;
    crash_and_start(&mut host).await;
    assert_eq!(host.list().await, before);
    reply(&mut second, "done").await;
    assert_eq!(outcome(&host, &turn).await, completed("done"));
    assert_takes_prompts(&host, &mut fake).await;
}

#[tokio::test]
async fn a_prompt_that_could_not_be_saved_runs_once_after_a_crash_and_a_retry() {
    let mut host = Host::with_config(PATIENT).await;
    let (mut fake, _) = host.launch_fake().await;
    save(&host).await;
    limit_file_size(host.pid(), Some(0));
    until_held_back(&host, &prompt(&host, &fake.terminal, "once").await).await;
    crash_and_start(&mut host).await;
    let turn = prompt(&host, &fake.terminal, "once").await;
    take(&mut fake, "once").await;
    reply(&mut fake, "done").await;
    assert_eq!((outcome(&host, &turn).await, fake.typed().await), (completed("done"), String::new()));
}

#[tokio::test]
async fn the_reserve_lets_turns_go_on_and_survive_a_crash() {
    let mut host = Host::with_config(PATIENT).await;
    let (mut fake, _) = host.launch_fake().await;
    fill_disk_but_for_the_reserve(&host).await;
    let turn = prompt(&host, &fake.terminal, "once").await;
    take(&mut fake, "once").await;
    reply(&mut fake, "done").await;
    crash_and_start(&mut host).await;
    let retried = prompt(&host, &fake.terminal, "once").await;
    assert_eq!((retried.turn_id, retried.reply), (turn.turn_id, "done".into()));
    assert_takes_prompts(&host, &mut fake).await;
}

#[tokio::test]
async fn a_restart_is_refused_until_everything_is_saved() {
    let mut host = Host::with_config(PATIENT).await;
    limit_file_size(host.pid(), Some(0));
    open_ui_session(&host.client, "").await;
    refused(try_restart(&host, "").await, Code::FailedPrecondition, "RESTART_REFUSED");
    limit_file_size(host.pid(), None);
    restart(&mut host, "").await;
    assert_eq!(host.counts().await.ui_sessions, 1);
}

#[tokio::test]
async fn a_crash_does_not_time_out_a_launch_that_had_succeeded() {
    let mut host = Host::with_config(PATIENT).await;
    let launch = host.get_or_create(keyed(&host, "job"));
    let mut fake = host.next_fake().await;
    limit_file_size(host.pid(), Some(0));
    fake.hook("SessionStart").await;
    launch.outcome().await.unwrap();
    crash_and_start(&mut host).await;
    assert_eq!((host.counts().await.launches, &*host.list().await[0].reuse_key), (0, "job"));
    assert_takes_prompts(&host, &mut fake).await;
}

#[tokio::test]
async fn the_id_of_a_question_that_a_crash_lost_approves_no_other_call() {
    let mut host = Host::with_config("questions.at_once = true\nanswers.shows_dialog = true").await;
    let (mut fake, _) = host.launch_fake().await;
    let call = |command| json!({"tool_name": "Bash", "tool_input": {"command": command}});
    let asked = async |host: &Host| {
        let latest = async || ok(host.agents().list_questions(ListQuestionsRequest::default())).await.questions.pop();
        eventually("a question", latest).await
    };
    limit_file_size(host.pid(), Some(0));
    let hook = fake.ask(call("ls")).await;
    let shown = asked(&host).await;
    host.crash().await;
    // A person has answered that one, and the next host hears only of another.
    signal(hook, Signal::KILL);
    host.start_again().await;
    fake.ask(call("rm x")).await;
    assert_eq!(asked(&host).await.text, "Bash: rm x");

    let Question { terminal_id, question_id, .. } = shown;
    let response = Some(respond_request::Response::Approve(Approve {}));
    let request = RespondRequest { terminal_id, question_id, response, ..Default::default() };
    refused(within("Respond", host.agents().respond(request)).await, Code::FailedPrecondition, "STALE_QUESTION");
}
