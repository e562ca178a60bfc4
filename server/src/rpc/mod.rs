//! The gRPC services: thin adapters over the host, and the listeners that carry them.

mod access;
mod admission;
mod agents;
pub mod authority;
mod connections;
mod convert;
mod deadline;
mod hosts;
mod observation;
mod processes;
mod questions;
mod strangers;
mod tcp;
mod terminals;
mod token;
mod tunnel;
mod turns;
mod ui_sessions;
mod unix;
mod web;

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use agenthost_core::{Error, Limits, Shutdown};
use agenthost_proto::v1::agent_service_server::AgentServiceServer;
use agenthost_proto::v1::host_service_server::HostServiceServer;
use agenthost_proto::v1::process_service_server::ProcessServiceServer;
use agenthost_proto::v1::terminal_service_server::TerminalServiceServer;
use agenthost_proto::v1::token_service_server::TokenServiceServer;
use agenthost_proto::v1::tunnel_service_server::TunnelServiceServer;
use agenthost_proto::v1::ui_session_service_server::UiSessionServiceServer;
use agenthost_sys::socket::Listener;
use agenthost_sys::vital;
use axum::Router;
use axum::middleware::{from_fn, from_fn_with_state};
use futures_util::stream::BoxStream;
use futures_util::{Stream, StreamExt};
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;
use tonic::transport::Server;
use tonic::{Response, Status};
use tonic_health::ServingStatus;
use tonic_web::GrpcWebLayer;
use tower::util::MapRequestLayer;

use self::access::Tokens;
use self::admission::Admission;
use self::connections::{Guest, Room};
pub use self::hosts::open_dashboard;
use self::strangers::Strangers;
use self::tcp::TcpListener;
pub use self::tcp::TcpOptions;
pub use self::token::Token;
pub use self::web::{Dashboard, HostName, Origin, Page, drop_exposed_token};
use self::web::{Site, Tabs};
use crate::access::NamedTokens;
use crate::error::{OrExplain, ServeError, status};
use crate::host::Host;

/// How long a client that does not read gets to take its last messages.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(1);

type Reply<T> = Result<Response<T>, Status>;
type Streamed<T> = BoxStream<'static, Result<T, Status>>;

/// Implements every service.
#[derive(Clone)]
struct Api {
    host: Arc<Host>,
    listen: Option<SocketAddr>,
    dashboard: Arc<Dashboard>,
}

/// Serves until the host has finished.
pub async fn run(
    host: Arc<Host>,
    unix: Listener,
    tcp: Option<TcpListener>,
    page: Page,
    dashboard: Arc<Dashboard>,
    named: NamedTokens,
) -> Result<(), ServeError> {
    let api = Api { host: host.clone(), listen: tcp.as_ref().map(|tcp| tcp.address), dashboard: dashboard.clone() };
    let mut routes = common_routes(named.clone(), dashboard.clone(), host.finished.clone()).await?;
    macro_rules! add {
        ($($server:ident),*) => {$(
            routes = routes.add_service($server::new(api.clone()).max_decoding_message_size(host.limits.message_bytes));
        )*};
    }
    add!(AgentServiceServer, TerminalServiceServer, UiSessionServiceServer, ProcessServiceServer, HostServiceServer);
    let metrics = Arc::new(move || api.host.metrics());
    let serving =
        Serving { limits: host.limits, finished: host.finished.clone(), socket: host.paths.socket.clone(), metrics };
    let outcome = listen(serving, routes.into_axum_router(), unix, tcp, page, dashboard.clone(), named).await;
    dashboard.finish(host.shutdown() == Some(Shutdown::Stop));
    outcome
}

/// What the listeners need of a host, or of a gateway.
pub struct Serving {
    pub limits: Limits,
    pub finished: CancellationToken,
    pub socket: PathBuf,
    pub metrics: web::Metrics,
}

/// Carries `routes` on every listener until `host` has finished.
pub async fn listen(
    host: Serving,
    routes: Router,
    unix: Listener,
    tcp: Option<TcpListener>,
    page: Page,
    dashboard: Arc<Dashboard>,
    named: NamedTokens,
) -> Result<(), ServeError> {
    std::sync::LazyLock::force(&observation::PATHS);
    // Each layer goes around those before it.
    let admitted = |routes: Router| routes.layer(from_fn_with_state(Admission::new(&host.limits), admission::admit));
    let timed = || from_fn_with_state(host.finished.clone(), deadline::enforce);
    let serve = |server: Server, router: Router, guests: BoxStream<'static, Guest>| {
        let (guests, finished) = (guests.map(Ok::<_, std::io::Error>), host.finished.clone().cancelled_owned());
        let server = server.max_concurrent_streams(admission::max_streams(&host.limits));
        let mut server = server.layer(MapRequestLayer::new(deadline::note));
        server.add_routes(router.into()).serve_with_incoming_shutdown(guests, finished)
    };

    let guests = unix::incoming(unix, Room::new(&host.limits)).boxed();
    let over_unix =
        serve(Server::builder(), admitted(routes.clone()).layer(timed()).layer(from_fn(observation::observe)), guests);
    let serve_tcp = async |tcp: Option<TcpListener>, dashboard| {
        let Some(TcpListener { address, listener, token, tls, guard }) = tcp else { return Ok(()) };
        let (tokens, room) = (Tokens::new(token, named.clone(), host.finished.clone()), Room::new(&host.limits));
        let site = Site { guard, page: page.clone(), tabs: Tabs::new(tokens.clone(), address).await, dashboard };
        let router = admitted(crate::access::guard(routes.clone(), host.limits.message_bytes))
            .layer(from_fn_with_state(tokens.clone(), access::require_token))
            .layer(timed())
            .layer(from_fn(observation::observe))
            .layer(GrpcWebLayer::new())
            .layer(from_fn_with_state(Arc::new(site), web::serve_browser))
            .layer(from_fn_with_state((host.metrics.clone(), tokens.clone()), web::scrape))
            .layer(from_fn_with_state(Strangers::new(tokens), strangers::limit));
        let server = Server::builder().accept_http1(true).http2_keepalive_interval(Some(tcp::KEEPALIVE));
        let guests = tcp::incoming(listener).map(move |stream| room.enter_as_stranger(stream)).boxed();
        serve(tls.into_iter().try_fold(server, Server::tls_config)?, router, guests).await
    };
    let over_dashboard = async {
        let listener = host.finished.run_until_cancelled(dashboard.listener()).await.flatten();
        serve_tcp(listener, Some(dashboard.clone())).await
    };
    let everywhere = async { tokio::try_join!(over_unix, serve_tcp(tcp, None), over_dashboard) };
    tokio::select! {
        served = everywhere => served.map(drop).or_explain("serve on", &host.socket, ""),
        () = async { host.finished.cancelled().await; tokio::time::sleep(SHUTDOWN_GRACE).await } => Ok(()),
    }
}

/// Health, reflection, the tokens and the dashboard's tunnel.
pub async fn common_routes(
    named: NamedTokens,
    dashboard: Arc<Dashboard>,
    finished: CancellationToken,
) -> Result<Routes, ServeError> {
    let (health, health_service) = tonic_health::server::health_reporter();
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(agenthost_proto::FILE_DESCRIPTOR_SET)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let routes = Routes::new(health_service)
        .add_service(TokenServiceServer::new(named))
        .add_service(TunnelServiceServer::new(tunnel::Tunnel { dashboard, finished: finished.clone() }))
        .add_service(reflection().build_v1().or_explain("read", "the API's descriptors", "")?)
        .add_service(reflection().build_v1alpha().or_explain("read", "the API's descriptors", "")?);
    let services = observation::PATHS.iter().filter_map(|path| path.split('/').nth(1));
    let names = BTreeSet::from_iter(services.filter(|name| name.starts_with("agenthost.")).chain([""]));
    let report = async move |is_well: bool| {
        let serving = if is_well { ServingStatus::Serving } else { ServingStatus::NotServing };
        for name in &names {
            health.set_service_status(name, serving).await;
        }
    };
    let mut degraded = crate::health::degraded();
    report(degraded.is_empty()).await;
    vital::spawn(async move {
        while let Some(now) = finished.run_until_cancelled(crate::health::changed_from(&degraded)).await {
            report(now.is_empty()).await;
            if now.is_empty() {
                tracing::info!("the host is healthy again");
            } else {
                tracing::warn!("the host is degraded: {now}");
            }
            degraded = now;
        }
        report(false).await;
    });
    Ok(routes)
}

impl Api {
    fn stream<T: Send + 'static>(&self, messages: impl Stream<Item = T> + Send + 'static) -> Reply<Streamed<T>> {
        stream_until(&self.host.finished, messages)
    }
}

/// Sends `messages` until they end. If the host finishes first, the stream ends with UNAVAILABLE.
fn stream_until<T: Send + 'static>(
    finished: &CancellationToken,
    messages: impl Stream<Item = T> + Send + 'static,
) -> Reply<Streamed<T>> {
    let step = |source: Option<(BoxStream<'static, T>, CancellationToken)>| async move {
        let (mut messages, finished) = source?;
        // The pause lets the last messages through, which the scheduler may have put off.
        let cut = async {
            finished.cancelled().await;
            tokio::time::sleep(SHUTDOWN_GRACE / 100).await;
        };
        tokio::select! {
            biased;
            message = messages.next() => Some((Ok(message?), Some((messages, finished.clone())))),
            () = cut => Some((Err(status(Error::stopping())), None)),
        }
    };
    let source = Some((messages.boxed(), finished.clone()));
    Ok(Response::new(Box::pin(futures_util::stream::unfold(source, step))))
}

/// Runs `work` even if the caller hangs up, for work that must not stop half-way.
async fn to_the_end<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> Result<T, Status> {
    vital::spawn(work).await.map_err(|_| status(Error::stopping()))
}
