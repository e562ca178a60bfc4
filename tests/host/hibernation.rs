//! Idle agents whose processes are ended, and that come back when they are wanted.

use std::fs;

use agenthost_client::v1::watch_workspace_response::Change;

use crate::support::*;

const SOON: u64 = 50;

fn drowsy(host: &Host, agent: &str) -> GetOrCreateRequest {
    GetOrCreateRequest { hibernate_after: millis(SOON), timeout: millis(60_000), ..host.request(agent) }
}

fn prompt(terminal: &str, text: &str) -> PromptRequest {
    PromptRequest { terminal_id: terminal.into(), text: text.into(), ..Default::default() }
}

async fn send(host: &Host, request: PromptRequest) -> Turn {
    ok(host.agents().prompt(request)).await.turn.unwrap()
}

async fn settled(host: &Host, turn: &Turn) -> Turn {
    let request = WaitForTurnRequest { turn_id: turn.turn_id.clone(), timeout: None };
    ok(host.agents().wait_for_turn(request)).await.turn.unwrap()
}

/// Has `fake` take the turn that waits for it, and stop with these fields.
async fn answer(host: &Host, fake: &mut Fake, turn: &Turn, text: &str, fields: serde_json::Value) {
    assert_eq!(fake.read_until("\r").await, format!("{text}\r"));
    fake.hook_with("UserPromptSubmit", json!({"prompt": text})).await;
    fake.hook_with("Stop", fields).await;
    assert_eq!(settled(host, turn).await.status(), TurnStatus::Completed);
}

async fn run_turn(host: &Host, fake: &mut Fake, fields: serde_json::Value) {
    let turn = send(host, prompt(&fake.terminal, "work")).await;
    answer(host, fake, &turn, "work", fields).await;
}

/// It has had no turn, and so stays awake.
async fn launch(host: &Host) -> Fake {
    let (mut fake, _) = host.launch(drowsy(host, "fake")).await;
    fake.raw_mode().await;
    fake
}

async fn root_of(host: &Host, terminal: &str) -> i32 {
    host.open_terminals().await.iter().find(|open| open.terminal_id == terminal).unwrap().pid
}

async fn until_asleep(host: &Host, fake: &Fake) {
    until_gone(fake.pid).await;
    let root = root_of(host, &fake.terminal).await;
    until("the root to stop", async || is_stopped(root)).await;
    let binding = host.binding(&fake.terminal).await.unwrap();
    assert_eq!((binding.state(), binding.hibernated, binding.pid), (AgentState::Idle, true, 0));
}

async fn sleeper(host: &Host) -> Fake {
    let mut fake = launch(host).await;
    run_turn(host, &mut fake, json!({})).await;
    until_asleep(host, &fake).await;
    fake
}

/// The new run of `old`, which has sent no hook yet.
async fn next_run(host: &Host, old: &Fake) -> Fake {
    let mut fake = host.next_fake().await;
    assert_eq!(fake.arguments, ["--resume", &old.session]);
    assert_eq!((&fake.env, &fake.cwd), (&old.env, &old.cwd));
    fake.session.clone_from(&old.session);
    fake
}

async fn get_ready(fake: &mut Fake) {
    fake.raw_mode().await;
    fake.hook("SessionStart").await;
}

fn write(host: &Host, terminal: &str, keys: &str) -> Pending<WriteTerminalResponse> {
    let (mut terminals, request) =
        (host.terminals(), WriteTerminalRequest { terminal_id: terminal.into(), data: keys.into() });
    Pending::new(async move { terminals.write_terminal(request).await })
}

async fn view(host: &Host, terminal: &str) -> tonic::Streaming<StreamOutputResponse> {
    ok(host.terminals().stream_output(StreamOutputRequest { terminal_id: terminal.into(), ..Default::default() })).await
}

#[tokio::test]
async fn an_idle_agent_keeps_its_binding_and_screen_and_a_prompt_resumes_it_as_it_was_launched() {
    let host = Host::start().await;
    let mut watch = host.watch().await;
    let env = [("SECRET".to_owned(), "kept-in-memory".to_owned())].into();
    let (mut first, _) = host.launch(GetOrCreateRequest { env, ..drowsy(&host, "fake") }).await;
    first.raw_mode().await;
    first.print("the last reply").await;
    first.call::<()>("wipe_screen_on_hangup", json!([])).await;
    run_turn(&host, &mut first, json!({})).await;
    until_asleep(&host, &first).await;
    let terminal = first.terminal.clone();
    assert_eq!(host.screen(&terminal).await, "the last reply");
    let mut search = host.command("grep");
    search.args(["-rl", "kept-in-memory"]).arg(host.path("state"));
    assert_eq!(Ran::of(search).await.code, Some(1));

    let again = host.get_or_create(drowsy(&host, "fake")).outcome().await.unwrap();
    assert_eq!((again.created, again.ignored.len(), again.binding), (false, 0, host.find("fake").await));
    ok(host.agents().interrupt(InterruptRequest { terminal_id: terminal.clone() })).await;
    assert!(is_stopped(root_of(&host, &terminal).await));

    let turn = send(&host, PromptRequest { refuse_if_busy: true, ..prompt(&terminal, "again") }).await;
    assert_contains(&turn.detail, "waking from hibernation");
    let mut second = next_run(&host, &first).await;
    assert_eq!(host.screen(&terminal).await, "");
    assert_contains(&second.run("stty -a").await, " icanon");
    ok(host.agents().interrupt(InterruptRequest { terminal_id: terminal.clone() })).await;
    get_ready(&mut second).await;
    answer(&host, &mut second, &turn, "again", json!({})).await;
    until_asleep(&host, &second).await;
    host.until_explained(&terminal, "it hibernates").await;
    host.until_explained(&terminal, "it is woken").await;

    while !watch.bindings.iter().any(|binding| binding.hibernated && binding.turns_finished == 2) {
        let Change::Upserted(binding) = watch.next().await else { panic!("the binding went") };
        assert!(binding.state() != AgentState::Suspended && binding.agent_session_id == first.session, "{binding:?}");
    }
}

#[tokio::test]
async fn keys_and_viewers_wake_an_agent_and_keep_it_awake() {
    let host = Host::start().await;
    let first = sleeper(&host).await;
    let typing = write(&host, &first.terminal, "draft");
    let mut second = next_run(&host, &first).await;
    second.raw_mode().await;
    assert_eq!((second.typed().await.as_str(), typing.is_finished()), ("", false));
    second.hook("SessionStart").await;
    typing.outcome().await.unwrap();
    assert_eq!(second.read_until("t").await, "draft");
    host.until_explained(&first.terminal, "holds unsent text").await;
    host.type_in(&first.terminal, "\x15").await;
    until_asleep(&host, &second).await;

    let viewer = view(&host, &first.terminal).await;
    let mut third = next_run(&host, &first).await;
    get_ready(&mut third).await;
    host.until_explained(&first.terminal, "somebody views").await;
    drop(viewer);
    until_asleep(&host, &third).await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn background_work_keeps_an_agent_awake_and_its_own_servers_do_not() {
    let host = Host::start().await;
    let mut fake = launch(&host).await;
    host.until_explained(&fake.terminal, "no completed turn").await;
    let server: i32 = fake.call("spawn_server", json!([["sleep", "600"]])).await;
    let jobs = [fake.spawn(&["sleep", "600"], false).await, fake.daemonize(&["sleep", "600"]).await];
    run_turn(&host, &mut fake, json!({"background_tasks": [], "session_crons": [{"id": "daily"}]})).await;
    host.until_explained(&fake.terminal, "scheduled work").await;
    run_turn(&host, &mut fake, json!({"background_tasks": [], "session_crons": []})).await;
    for job in jobs {
        host.until_explained(&fake.terminal, &format!("(pid {job}) still runs")).await;
        signal(job, Signal::KILL);
    }
    until_asleep(&host, &fake).await;
    until_gone(server).await;
}

#[tokio::test]
async fn a_line_that_no_hook_tells_of_keeps_an_agent_awake_until_its_next_turn() {
    let host = Host::start().await;
    let mut fake = launch(&host).await;
    let viewer = view(&host, &fake.terminal).await;
    run_turn(&host, &mut fake, json!({})).await;
    host.type_in(&fake.terminal, "/new\r").await;
    fake.read_until("\r").await;
    drop(viewer);
    host.until_explained(&fake.terminal, "may have changed its conversation").await;
    run_turn(&host, &mut fake, json!({})).await;
    until_asleep(&host, &fake).await;
}

#[tokio::test]
async fn a_command_that_holds_a_prompt_is_not_run_again() {
    let host = Host::start().await;
    let mut fake = launch(&host).await;
    fake.hook_with("UserPromptSubmit", json!({"prompt": "from the command line"})).await;
    fake.hook("Stop").await;
    host.until_explained(&fake.terminal, "holds a prompt").await;
}

#[tokio::test]
async fn an_agent_that_cannot_wake_gives_its_prompts_the_reason_and_can_still_be_resumed() {
    let host = Host::with_config("blockers = [{ kind = 'login', when = { screen = 'Log in' } }]").await;
    for (screen, exits, reason) in [("no such session", true, "exit code 3"), ("Log in", false, "needs a login")] {
        let first = sleeper(&host).await;
        let (turn, typing) = (send(&host, prompt(&first.terminal, "again")).await, write(&host, &first.terminal, "x"));
        let mut second = next_run(&host, &first).await;
        second.print(screen).await;
        if exits {
            second.exit(3).await;
        }
        let turn = settled(&host, &turn).await;
        assert_eq!(turn.status(), TurnStatus::NotDelivered);
        ["could not wake", reason, screen].iter().for_each(|part| assert_contains(&turn.detail, part));
        refused(typing.outcome().await, Code::NotFound, "TERMINAL_NOT_FOUND");
        assert_eq!((host.list().await, &host.resumable().await[0].agent_session_id), (vec![], &first.session));
    }
}

#[tokio::test]
async fn the_next_host_finishes_whatever_step_a_crash_cut_short() {
    let mut host = Host::start().await;
    let mut first = launch(&host).await;
    let terminal = first.terminal.clone();
    first.print("the last reply").await;
    first.ignore_signals(&["SIGHUP", "SIGTERM"]).await;
    run_turn(&host, &mut first, json!({})).await;
    let root = root_of(&host, &terminal).await;
    host.watch().await.until(&terminal, |binding| binding.hibernated).await;
    // Its answer waits for the checkpoint, and the agent outlasts the first signals.
    let turn = send(&host, prompt(&terminal, "again")).await;
    let in_the_way = host.write("state/waking", "");
    host.crash().await;
    first.call::<()>("heed_signals", json!([["SIGTERM"]])).await;
    host.start_again().await;
    until_gone(first.pid).await;

    host.until_explained(&terminal, "it cannot wake yet").await;
    host.crash().await;
    fs::remove_file(in_the_way).unwrap();
    // Nothing but the host's own word starts it.
    signal(root, Signal::CONT);
    until("the root to stop again", async || is_stopped(root)).await;
    host.start_again().await;
    let mut second = next_run(&host, &first).await;

    host.crash().await;
    host.start_again().await;
    get_ready(&mut second).await;
    second.print("the next reply").await;
    answer(&host, &mut second, &turn, "again", json!({})).await;
    until_asleep(&host, &second).await;

    host.crash().await;
    host.start_again().await;
    assert_eq!(host.screen(&terminal).await, "the next reply");
    let _viewer = view(&host, &terminal).await;
    next_run(&host, &first).await;
}

#[tokio::test]
async fn every_way_to_close_a_hibernated_agent_leaves_no_process() {
    let mut host = Host::start().await;
    let echo = async |host: &Host, idle_timeout| {
        let launch = host.get_or_create(GetOrCreateRequest { idle_timeout, ..drowsy(host, "echo") });
        let terminal = launch.outcome().await.unwrap().binding.unwrap().terminal_id;
        let (root, mut watch) = (root_of(host, &terminal).await, host.watch().await);
        send(host, prompt(&terminal, "hello")).await;
        watch.until(&terminal, |binding| binding.hibernated).await;
        until("the root to stop", async || is_stopped(root) || is_gone(root)).await;
        (terminal, root)
    };
    let (terminal, root) = echo(&host, None).await;
    host.dispose(&terminal).await;
    assert!(is_gone(root));

    let (terminal, root) = echo(&host, None).await;
    assert!(host.clear_binding(&terminal).await);
    until_gone(root).await;

    until_gone(echo(&host, millis(2000)).await.1).await;
    assert_eq!(host.resumable().await.len(), 3);

    let (_, root) = echo(&host, None).await;
    host.crash().await;
    ["", "-wal"].iter().for_each(|end| drop(fs::remove_file(host.path(format!("state/checkpoint.db{end}")))));
    host.start_again().await;
    until_gone(root).await;

    let (_, root) = echo(&host, None).await;
    host.crash().await;
    assert_eq!(host.run(&["stop"]).await.code, Some(0));
    assert!(is_gone(root));
}

#[tokio::test]
async fn an_agent_that_may_hibernate_still_ends_its_terminal_with_its_own_status() {
    let host = Host::start().await;
    let fake = launch(&host).await;
    let mut viewer = view(&host, &fake.terminal).await;
    fake.exit(3).await;
    let exit = eventually("the exit", async || viewer.message().await.unwrap().unwrap().exit).await;
    assert_eq!((exit.code, exit.signal), (3, 0));
}

#[tokio::test]
async fn the_config_sets_the_default_and_a_caller_hears_when_its_wish_has_no_effect() {
    let sandbox = Sandbox::new();
    let agents = fs::read_to_string(sandbox.path("config.toml")).unwrap();
    sandbox.write("config.toml", format!("hibernate_after = '{SOON}ms'\n{agents}"));
    let host = sandbox.start().await;
    let ignored = async |request| host.get_or_create(request).outcome().await.unwrap().ignored;
    let keyed = |key: &str, request| GetOrCreateRequest { reuse_key: key.into(), ..request };
    let never = GetOrCreateRequest { hibernate_after: millis(0), ..host.request("fake") };

    let with_shell = GetOrCreateRequest { keep_shell: true, ..drowsy(&host, "fake") };
    let message = refused(host.get_or_create(with_shell).outcome().await, Code::InvalidArgument, "INVALID_ARGUMENT");
    assert_contains(&message, "`keep_shell`");
    for request in [never.clone(), keyed("shell", GetOrCreateRequest { keep_shell: true, ..host.request("fake") })] {
        let key = request.reuse_key.clone();
        host.launch(request).await;
        assert_eq!(ignored(keyed(&key, drowsy(&host, "fake"))).await, ["hibernate_after"]);
        assert_eq!(ignored(keyed(&key, never.clone())).await, [""; 0]);
    }

    let launch = host.get_or_create(drowsy(&host, "other"));
    host.next_fake().await.hook("SessionStart").await;
    assert_eq!(launch.outcome().await.unwrap().ignored, ["hibernate_after"]);

    let (mut fake, _) = host.launch(keyed("default", host.request("fake"))).await;
    fake.raw_mode().await;
    run_turn(&host, &mut fake, json!({})).await;
    until_asleep(&host, &fake).await;
    assert_eq!(ignored(keyed("default", never)).await, ["hibernate_after"]);
}
