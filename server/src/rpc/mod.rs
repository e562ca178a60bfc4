//! The gRPC services: thin adapters, and the only code in this crate that knows protobuf types.

mod access;
mod admission;
mod agents;
mod authority;
mod connections;
mod convert;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod hosts;
mod observation;
mod outputs;
mod processes;
mod reports;
mod spooled;
mod status;
mod tcp;
mod terminals;
mod ui_sessions;
mod unix;
mod web;

use std::{net::SocketAddr, pin::Pin, sync::Arc, time::Duration};

use agenthost_proto::v1::{
    agent_service_server::AgentServiceServer, host_service_server::HostServiceServer,
    process_service_server::ProcessServiceServer, terminal_service_server::TerminalServiceServer,
    ui_session_service_server::UiSessionServiceServer,
};
use futures_util::{Stream, StreamExt, TryStreamExt};
use tokio::net::UnixListener;
use tokio_util::sync::CancellationToken;
use tonic::{Response, Status, service::Routes, transport::Server};
use tonic_health::ServingStatus;
use tonic_web::GrpcWebLayer;
use tower::util::MapResponseLayer;

use self::{
    admission::Admission,
    connections::Room,
    observation::Observation,
    tcp::TcpListener,
    web::{Dashboard, Scrape, Site},
};
pub use self::{
    spooled::{Spool, spool_event},
    tcp::TcpOptions,
    web::{HostName, Origin, Page, forget_dashboard},
};
use crate::{
    error::Error,
    host::Host,
    recovery::Ending,
    serve::{OrExplain, ServeError},
};

/// How long a client that does not read gets to take its last messages.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(1);

type Reply<T> = Result<Response<T>, Status>;
type Streamed<T> = Pin<Box<dyn Stream<Item = Result<T, Status>> + Send>>;

/// Implements every service.
#[derive(Clone)]
struct Api {
    host: Arc<Host>,
    listen: Option<SocketAddr>,
    dashboard: Arc<Dashboard>,
    spool: Arc<Spool>,
}

/// Serves until the host has finished.
pub async fn run(
    host: Arc<Host>,
    unix: UnixListener,
    tcp: Option<TcpListener>,
    page: Page,
    spool: Arc<Spool>,
) -> Result<(), ServeError> {
    let dashboard = Arc::new(Dashboard::new(page.clone(), &host.paths.state_dir));
    let listen = tcp.as_ref().map(|tcp| tcp.address);
    let routes = routes(Api { host: host.clone(), listen, dashboard: dashboard.clone(), spool: spool.clone() }).await?;
    let limit = host.limits.message_bytes;
    // What every listener does to a call, inside its own layers.
    let common = MapResponseLayer::new(move |response| status::name_size_limit(response, limit));
    let finished = || host.finished.clone().cancelled_owned();
    let builder = || Server::builder().max_concurrent_streams(admission::max_streams(&host.limits));

    let over_unix = builder()
        .layer(Observation::new())
        .layer(Admission::new(&host.limits))
        .layer(common.clone())
        .add_routes(routes.clone())
        .serve_with_incoming_shutdown(unix::incoming(unix, spool, Room::new(&host.limits)), finished());
    let serve_tcp = async |tcp: Option<TcpListener>, dashboard| {
        let Some(tcp) = tcp else { return Ok(()) };
        let server = builder()
            .accept_http1(true)
            .http2_keepalive_interval(Some(tcp::KEEPALIVE))
            .layer(Scrape::new(host.clone(), &tcp.token))
            .layer(Site::new(tcp.guard, page.clone(), dashboard))
            .layer(GrpcWebLayer::new())
            .layer(Observation::new())
            .layer(access::RequireToken::new(&tcp.token))
            .layer(Admission::new(&host.limits))
            .layer(common.clone());
        let mut server = match tcp.tls {
            Some(tls) => server.tls_config(tls)?,
            None => server,
        };
        let room = Room::new(&host.limits);
        let incoming = tcp::incoming(tcp.listener).map_ok(|stream| room.enter(stream, None));
        server.add_routes(routes.clone()).serve_with_incoming_shutdown(incoming, finished()).await
    };
    let over_dashboard = async {
        let listener = host.finished.run_until_cancelled(dashboard.listener()).await.flatten();
        serve_tcp(listener, Some(dashboard.clone())).await
    };
    let everywhere = async { tokio::try_join!(over_unix, serve_tcp(tcp, None), over_dashboard) };
    let outcome = tokio::select! {
        served = everywhere => served.map(drop).or_explain("serve on", &host.paths.socket, ""),
        () = async { finished().await; tokio::time::sleep(SHUTDOWN_GRACE).await } => Ok(()),
    };
    if host.lock().ending == Some(Ending::Stop) {
        forget_dashboard(&host.paths.state_dir);
    }
    outcome
}

async fn routes(api: Api) -> Result<Routes, ServeError> {
    let (health, health_service) = tonic_health::server::health_reporter();
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(agenthost_proto::FILE_DESCRIPTOR_SET)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let mut routes = Routes::new(health_service)
        .add_service(reflection().build_v1().or_explain("read", "the API's descriptors", "")?)
        .add_service(reflection().build_v1alpha().or_explain("read", "the API's descriptors", "")?);
    let mut names = vec![""];
    macro_rules! add {
        ($($server:ident),*) => {$(
            routes = routes.add_service($server::new(api.clone()).max_decoding_message_size(api.host.limits.message_bytes));
            names.push(<$server<Api> as tonic::server::NamedService>::NAME);
        )*};
    }
    add!(AgentServiceServer, TerminalServiceServer, UiSessionServiceServer, ProcessServiceServer, HostServiceServer);
    let mut fault = api.host.checkpoint.fault.subscribe();
    let report = async move |host: &Host| {
        let is_well = host.checkpoint.fault.borrow().is_none() && !host.finished.is_cancelled();
        for name in &names {
            health
                .set_service_status(name, if is_well { ServingStatus::Serving } else { ServingStatus::NotServing })
                .await;
        }
    };
    report(&api.host).await;
    tokio::spawn(async move {
        while api.host.finished.run_until_cancelled(fault.changed()).await.is_some() {
            report(&api.host).await;
        }
        report(&api.host).await;
    });
    Ok(routes.prepare())
}

impl Api {
    /// Sends `messages` until they end. If the host finishes first, the stream ends with UNAVAILABLE.
    fn stream<T: Send + 'static>(&self, messages: impl Stream<Item = T> + Send + 'static) -> Reply<Streamed<T>> {
        let step = |source: Option<(Pin<Box<_>>, CancellationToken)>| async move {
            let (mut messages, finished) = source?;
            // The pause lets the last messages through, which the scheduler may have put off.
            let cut = async {
                finished.cancelled().await;
                tokio::time::sleep(SHUTDOWN_GRACE / 100).await;
            };
            tokio::select! {
                biased;
                message = StreamExt::next(&mut messages) => Some((Ok(message?), Some((messages, finished.clone())))),
                () = cut => Some((Err(Error::stopping().into()), None)),
            }
        };
        let source = Some((Box::pin(messages), self.host.finished.clone()));
        Ok(Response::new(Box::pin(futures_util::stream::unfold(source, step))))
    }
}
