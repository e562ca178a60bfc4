use std::pin::Pin;

use agenthost_client::{
    Client, StatusExt, UiSessionEvent, UiSessionWatch,
    v1::{
        ui_session_service_server::{UiSessionService, UiSessionServiceServer},
        watch_ui_session_response::Event,
        *,
    },
};
use tokio::net::UnixListener;
use tokio_stream::{Stream, StreamExt, wrappers::UnixListenerStream};
use tonic::{Request, Response, Status, transport::Server};

use crate::{
    proxy::{Mode, Proxy},
    pty::Pty,
    support::{ok, until, within},
    user::{User, eventually},
};

async fn open_session(user: &User) -> (Client, String) {
    user.run(&["bg", "--", "true"]).ok();
    let client = Client::unix(user.socket());
    let id = ok(client.ui_sessions().open_ui_session(OpenUiSessionRequest::default())).await.ui_session_id;
    (client, id)
}

/// Runs a process whose only event is its completion.
async fn complete_one(user: &User, client: &Client, origin: &str) -> String {
    let request = StartProcessRequest {
        command: "true".into(),
        origin_ui_session_id: origin.into(),
        notify_on_complete: true,
        ..Default::default()
    };
    let id = ok(client.processes().start_process(request)).await.process.unwrap().process_id;
    user.run(&["bg", "logs", "--follow", &id]).ok();
    id
}

async fn next(watch: &mut UiSessionWatch) -> String {
    match within("an event", watch.next()).await.unwrap() {
        Some(UiSessionEvent::Process { process_id, event: Event::Completed(_) }) => process_id,
        Some(UiSessionEvent::Process { event, .. }) => format!("{event:?}"),
        Some(UiSessionEvent::Stale(_)) => "stale".into(),
        Some(UiSessionEvent::Live) => "live".into(),
        None => "closed".into(),
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn ask_get_or_create_and_shell_pass_on_the_return_address_unless_an_owner_is_named() {
    let user = User::new();
    let (_, owner) = open_session(&user).await;
    let record =
        |file: &str| format!("echo \"$AGENTHOST_ORIGIN_UI_SESSION_ID\" > {file}; exec \"$AGENTHOST_BIN\" echo-agent");
    for (options, address) in [(&[][..], "ui-inherited"), (&["--owner", &owner], &owner)] {
        for name in ["ask", "get-or-create", "shell"] {
            let file = format!("{name}-{address}");
            let script = record(&file);
            let mut command = user.command(&[&[name, "-w", &file], options].concat());
            match name {
                "ask" => command.args(["echo", "hi", "--command", &script]),
                "get-or-create" => command.args(["echo", "--command", &script]),
                _ => command.args(["--", "sh", "-c", &script]),
            };
            command.env("AGENTHOST_ORIGIN_UI_SESSION_ID", "ui-inherited");
            let _terminal = Pty::start(command);
            let recorded = || std::fs::read_to_string(user.path(&file)).unwrap_or_default();
            eventually("the address is recorded", || recorded().ends_with('\n'));
            assert_eq!(recorded().trim(), address, "{name}");
            let terminal = &user.json(&["terminals", "-w", &file])["terminals"][0];
            assert_eq!(terminal["ownerUiSessionId"].as_str(), options.last().copied(), "{name}");
        }
    }
    user.run(&["get-or-create", "echo", "--owner", "nobody"]).fails(1, "No open UI session");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_watch_gets_each_event_once_though_messages_are_lost_and_ends_with_its_session() {
    let user = User::new();
    let ((client, id), proxy) = (open_session(&user).await, Proxy::new(&user));
    let mut watch = Client::unix(&proxy.socket).watch_ui_session(&id);
    assert_eq!(next(&mut watch).await, "live");
    for _ in ["before the first message", "after it"] {
        let mut witness = client.watch_ui_session(&id);
        assert_eq!(next(&mut witness).await, "live");
        proxy.set(Mode::Deaf);
        let lost = complete_one(&user, &client, &id).await;
        // The host now counts it as delivered.
        assert_eq!(next(&mut witness).await, lost);
        proxy.set(Mode::Cut);
        assert_eq!(next(&mut watch).await, "stale");
        proxy.set(Mode::Open);
        assert_eq!([next(&mut watch).await, next(&mut watch).await], ["live", &lost]);
    }
    ok(client.ui_sessions().close_ui_session(CloseUiSessionRequest { ui_session_id: id.clone() })).await;
    assert_eq!(next(&mut watch).await, "closed");
    assert!(client.watch_ui_session(&id).next().await.unwrap_err().has_reason("UI_SESSION_NOT_FOUND"));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_watch_whose_first_answer_is_lost_is_told_of_a_gap() {
    let user = User::new();
    let ((client, id), proxy) = (open_session(&user).await, Proxy::new(&user));
    let behind_proxy = Client::unix(&proxy.socket);
    ok(behind_proxy.host().get_status(GetStatusRequest {})).await;
    proxy.set(Mode::Deaf);
    let mut watch = behind_proxy.watch_ui_session(&id);
    let cut = async {
        let watchers = async || ok(client.host().get_status(GetStatusRequest {})).await.counts.unwrap().watchers;
        until("the call to arrive", async || watchers().await == 1).await;
        proxy.set(Mode::Open);
    };
    assert_eq!(tokio::join!(next(&mut watch), cut).0, "stale");
    assert_eq!([next(&mut watch).await, next(&mut watch).await], ["live", "Gap(Gap)"]);
}

/// Sends an event of a kind that the client does not know, which decodes as none, then a heartbeat and a gap.
struct NewerHost;

#[tonic::async_trait]
impl UiSessionService for NewerHost {
    type WatchUiSessionStream = Pin<Box<dyn Stream<Item = Result<WatchUiSessionResponse, Status>> + Send>>;

    async fn open_ui_session(
        &self,
        _: Request<OpenUiSessionRequest>,
    ) -> Result<Response<OpenUiSessionResponse>, Status> {
        Err(Status::unimplemented("only the watch"))
    }

    async fn close_ui_session(
        &self,
        _: Request<CloseUiSessionRequest>,
    ) -> Result<Response<CloseUiSessionResponse>, Status> {
        Err(Status::unimplemented("only the watch"))
    }

    async fn watch_ui_session(
        &self,
        _: Request<WatchUiSessionRequest>,
    ) -> Result<Response<Self::WatchUiSessionStream>, Status> {
        let events = [("1", None), ("2", Some(Event::Heartbeat(Heartbeat {}))), ("3", Some(Event::Gap(Gap {})))];
        let messages = events.map(|(cursor, event)| WatchUiSessionResponse {
            cursor: cursor.into(),
            process_id: "p".into(),
            event,
        });
        Ok(Response::new(Box::pin(tokio_stream::iter(messages).map(Ok))))
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_watch_skips_kinds_of_event_that_it_does_not_know() {
    let user = User::new();
    let incoming = UnixListenerStream::new(UnixListener::bind(user.path("newer.sock")).unwrap());
    tokio::spawn(Server::builder().serve_with_incoming(UiSessionServiceServer::new(NewerHost), incoming));
    let mut watch = Client::unix(user.path("newer.sock")).watch_ui_session("ui-a");
    assert_eq!([next(&mut watch).await, next(&mut watch).await], ["live", "Gap(Gap)"]);
    assert_eq!(watch.cursor(), "3");
}
