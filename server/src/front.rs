//! A host's listeners, tokens, reflection and dashboard in front of another implementation of the API: the gateway.

use std::net::SocketAddr;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use agenthost_core::{Error, Limits, Reason};
use agenthost_proto::v1 as pb;
use agenthost_sys::files::refresh;
use agenthost_sys::socket::Listener;
use agenthost_sys::{descriptors, slow, vital};
use axum::extract::Request;
use futures_util::future::BoxFuture;
use tokio::runtime::Builder;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tonic::Status;
use tonic::body::Body;

use crate::access::NamedTokens;
use crate::claims::{Claim, bind, claim_folder};
use crate::config::Config;
use crate::error::{OrExplain, ServeError, status};
use crate::identity::Identity;
use crate::listening::{self, PORT_FILE};
use crate::metrics::METRICS;
use crate::rpc::{self, Dashboard, Serving, TcpOptions};
use crate::secrets::random_hex;
use crate::serve::{ServeOptions, gateway_mark, has_state, read_options};
use crate::{health, host};

const OTHER_PLACE: &str = "Give the gateway a place of its own with --socket and --state-dir.";
/// How soon an edit of the named tokens' file counts.
const TOKENS_INTERVAL: Duration = Duration::from_secs(1);
const SHUTDOWN_PATIENCE: Duration = Duration::from_secs(2);

/// What answers the API's calls, all but those of TokenService and TunnelService.
#[async_trait::async_trait]
pub trait Backend: Send + Sync {
    async fn call(&self, request: http::Request<Body>) -> http::Response<Body>;
    fn metrics(&self) -> String;
    /// The health check says NOT_SERVING until this returns.
    async fn ready(&self);
}

/// Makes the backend. It is boxed so that the listeners are compiled here, and not in the unoptimised command line.
pub type Start = Box<dyn FnOnce(Arc<Front>) -> BoxFuture<'static, Arc<dyn Backend>>>;

/// What a backend needs of the process that it runs in.
pub struct Front {
    /// Cancel it to end the process.
    pub finished: CancellationToken,
    socket: PathBuf,
    state_dir: PathBuf,
    bin: PathBuf,
    listen: Option<SocketAddr>,
    identity: Identity,
    limits: Limits,
    started: Instant,
    dashboard: Arc<Dashboard>,
    /// The program to run in this one's place.
    successor: OnceLock<PathBuf>,
}

impl Front {
    pub fn status(&self) -> pb::GetStatusResponse {
        let mut limits = self.limits.by_key();
        // The others are each host's own.
        limits.retain(|key, _| ["calls", "connections", "message_bytes"].contains(&key.as_str()));
        pb::GetStatusResponse {
            version: env!("CARGO_PKG_VERSION").into(),
            uptime: self.started.elapsed().try_into().ok(),
            pid: std::process::id() as i32,
            socket: self.socket.to_string_lossy().into(),
            state_dir: self.state_dir.to_string_lossy().into(),
            listen: self.listen.map(|address| address.to_string()).unwrap_or_default(),
            host_id: self.identity.id.clone(),
            limits,
            ..Default::default()
        }
    }

    pub fn metrics(&self, gauges: &[(&str, &str, usize)]) -> String {
        METRICS.encode(gauges, 0, self.started.elapsed())
    }

    pub async fn open_dashboard(&self, request: pb::OpenDashboardRequest) -> Result<pb::OpenDashboardResponse, Status> {
        rpc::open_dashboard(self.dashboard.clone(), request).await
    }

    /// Only a restart ends the streams that signed-in browsers have open.
    pub async fn close_dashboard(&self) -> Result<(), Status> {
        self.dashboard.clone().close(self.hand_over(self.bin.clone())).await.map_err(status)
    }

    pub async fn restart(&self, request: pb::RestartRequest) -> Result<(), Status> {
        let bin = if request.binary.is_empty() { self.bin.clone() } else { request.binary.into() };
        if !bin.is_absolute() {
            return Err(status(Error::invalid("`binary` is no absolute path. Pass one, or leave it out.")));
        }
        self.hand_over(bin).await.map_err(status)
    }

    /// The new program reads the config first, so that a broken one stops nothing.
    async fn hand_over(&self, bin: PathBuf) -> Result<(), Error> {
        if let Some(fault) = host::fault_of_successor(&bin).await {
            let message = format!("The gateway goes on as it was, because a new one would not start. {fault}");
            return Err(Reason::RestartRefused.because(message));
        }
        self.successor.set(bin).ok();
        self.finished.cancel();
        Ok(())
    }
}

/// The file that [`ServeOptions::config`] stands for.
pub fn config_file(options: &ServeOptions) -> PathBuf {
    options.config.clone().or_else(crate::config::default_path).unwrap_or_default()
}

fn read(options: &ServeOptions) -> Result<(Config, PathBuf, PathBuf, Option<TcpOptions>), ServeError> {
    let (config, socket, state_dir) = read_options(options)?;
    if has_state(&state_dir) {
        return Err("it is a host's").or_explain("use the folder", &state_dir, OTHER_PLACE);
    }
    let tcp = listening::tcp_options(options.tcp.as_ref(), &options.arguments, &config.listen)?;
    Ok((config, socket, state_dir, tcp))
}

/// Says whether [`serve`] could take over from the one that runs. It changes nothing.
pub fn check(options: &ServeOptions) -> Result<(), ServeError> {
    let (_, socket, state_dir, tcp) = read(options)?;
    crate::claims::check(&socket, &state_dir)?;
    let Some(tcp) = tcp else { return Ok(()) };
    tcp.check(&state_dir)?;
    if options.tcp.is_some() { Ok(()) } else { listening::check_new_port(&tcp.address, &state_dir) }
}

/// Blocks until it has stopped. Call it before any other thread exists.
pub fn serve(options: ServeOptions, start: Start) -> Result<(), ServeError> {
    descriptors::seal_inherited_descriptors();
    descriptors::raise_open_file_limit();
    let (config, socket, state_dir, tcp) = read(&options)?;
    claim_folder(&state_dir).or_explain("use the folder", &state_dir, OTHER_PLACE)?;
    claim_folder(socket.parent().unwrap_or(&socket)).or_explain("use the folder of", &socket, OTHER_PLACE)?;
    let claims = [Claim::of_socket(&socket)?, Claim::of_state(&state_dir, &socket)?];
    let runtime = Builder::new_multi_thread().enable_all().build();
    let runtime = runtime.or_explain("start", "threads", "Raise the process limit.")?;
    let run = run(config.limits, &socket, &state_dir, tcp, options.dashboard_dir, start);
    let front = vital::run(|| runtime.block_on(run))?;
    runtime.shutdown_timeout(SHUTDOWN_PATIENCE);
    let Some(bin) = front.successor.get() else { return Ok(()) };
    tracing::info!(bin = %bin.display(), "restarting");
    descriptors::restore_open_file_limit();
    claims.iter().for_each(Claim::pass_on);
    let failure = Command::new(bin).args(std::env::args_os().skip(1)).exec();
    Err(failure).or_explain("run", bin, "Agents go on. Start a gateway by hand.")
}

async fn run(
    mut limits: Limits,
    socket: &Path,
    state_dir: &Path,
    tcp: Option<TcpOptions>,
    dashboard_dir: Option<PathBuf>,
    start: Start,
) -> Result<Arc<Front>, ServeError> {
    limits.connections = limits.connections.min(descriptors::share_of_open_files(4));
    let bin = std::env::current_exe().or_explain("find", "this program", "Is /proc mounted?")?;
    let tcp = match tcp {
        Some(tcp) => Some(tcp.bind(state_dir).await?.0),
        None => None,
    };
    let (listen, identity) = (tcp.as_ref().map(|tcp| tcp.address), Identity::read(state_dir, random_hex));
    let port = listen.map(|address| format!("{}\n", address.port())).unwrap_or_default();
    let records =
        [identity.record(state_dir), (gateway_mark(socket), Vec::new()), (state_dir.join(PORT_FILE), port.into())];
    for (file, contents) in records {
        refresh(&file, &contents, 0o600).or_explain("write", &file, OTHER_PLACE)?;
    }
    let unix = Listener::new(bind(socket).or_explain("listen on", socket, OTHER_PLACE)?);
    let page = rpc::Page::new(dashboard_dir);
    let (dashboard, finished) = (Arc::new(Dashboard::new(page.clone(), state_dir)), CancellationToken::new());
    let front = Arc::new(Front {
        finished: finished.clone(),
        socket: socket.into(),
        state_dir: state_dir.into(),
        bin,
        listen,
        identity,
        limits,
        started: Instant::now(),
        dashboard: dashboard.clone(),
        successor: OnceLock::new(),
    });
    for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
        let (mut signals, finished) = (signal(kind).or_explain("handle", kind, "")?, finished.clone());
        vital::spawn(async move {
            signals.recv().await;
            finished.cancel();
        });
    }
    let named = NamedTokens::new(state_dir);
    named.reload().ok();
    vital::spawn(follow_tokens(named.clone()));

    let backend = start(front.clone()).await;
    let (waited_for, trouble) = (backend.clone(), health::report("The gateway does not know its hosts yet."));
    vital::spawn(async move {
        waited_for.ready().await;
        drop(trouble);
    });
    tokio::task::yield_now().await;
    let metered = backend.clone();
    let answer = move |request: Request| async move { backend.call(request.map(Body::new)).await };
    let routes = rpc::common_routes(named.clone(), dashboard.clone(), finished.clone())
        .await?
        .into_axum_router()
        .fallback(answer);
    let serving = Serving { limits, finished, socket: socket.into(), metrics: Arc::new(move || metered.metrics()) };
    tracing::info!(socket = %socket.display(), listen = listen.map(|address| address.to_string()), "serving as a gateway");
    let outcome = rpc::listen(serving, routes, unix, tcp, page, dashboard, named).await;
    front.dashboard.finish(front.successor.get().is_none());
    std::fs::remove_file(socket).ok();
    outcome.map(|()| front)
}

async fn follow_tokens(named: NamedTokens) {
    loop {
        tokio::time::sleep(TOKENS_INTERVAL).await;
        let named = named.clone();
        slow::blocking(move || named.reload()).await.ok();
    }
}
