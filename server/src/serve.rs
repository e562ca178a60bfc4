//! Starts a host, and runs it until it stops.

use std::ffi::OsString;
use std::os::unix::net::SocketAddr;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use agenthost_core::Shutdown;
use agenthost_sys::files::{FileId, refresh};
use agenthost_sys::socket::Listener;
use agenthost_sys::{descriptors, marks, signals, slow, vital};
use tokio::runtime::Builder;
use tokio::signal::unix::{SignalKind, signal};

use crate::access::NamedTokens;
use crate::children;
use crate::claims::{self, Claim, bind, claim_folder};
use crate::config::Config;
use crate::error::{OrExplain, ServeError};
use crate::host::{Host, Paths};
use crate::keeper::Keeper;
use crate::listening::{self, PORT_FILE};
use crate::rpc::{self, TcpOptions};
use crate::store::{Database, LastStart, Writer};
use crate::succession::{self, LastHost};
use crate::upkeep::Upkeep;

const OTHER_STATE: &str = "Choose another with --state-dir.";
const OTHER_SOCKET: &str = "Choose another with --socket.";
const NEWER_OR_OTHER: &str = "Run the version that left it, or choose another folder with --state-dir.";
/// In a default state folder, it names the machine that the folder belongs to.
const MACHINE: &str = "machine";
/// How long work on other threads gets to stop before the last checkpoint is written.
const SHUTDOWN_PATIENCE: Duration = Duration::from_secs(2);
/// Spare threads take turns, so with the usual 10 s steady work would keep all that one burst had started.
const SPARE_THREAD_LIFE: Duration = Duration::from_secs(1);

#[derive(Debug, Clone)]
pub struct ServeOptions {
    pub socket: PathBuf,
    pub state_dir: PathBuf,
    /// `None` reads the default file, if there is one.
    pub config: Option<PathBuf>,
    pub tcp: Option<TcpOptions>,
    /// A build of the dashboard to serve. `None` serves the one inside this program.
    pub dashboard_dir: Option<PathBuf>,
    /// SIGTERM leaves every process to the next host, instead of ending it.
    pub keep_on_sigterm: bool,
    /// What gives `agenthost serve` these options from any folder. See [`LastStart`].
    pub arguments: Vec<OsString>,
}

/// Blocks until the host has stopped. Call it before any other thread exists.
pub fn serve(options: ServeOptions) -> Result<(), ServeError> {
    descriptors::seal_inherited_descriptors();
    descriptors::raise_open_file_limit();
    signals::keep_exit_codes();
    signals::survive_file_size_limit();
    let (config, socket, state_dir) = read_options(&options)?;
    claim_folder(&state_dir).or_explain("use the folder", &state_dir, OTHER_STATE)?;
    claim_folder(socket.parent().unwrap_or(&socket)).or_explain("use the folder of", &socket, OTHER_SOCKET)?;
    let claims = Arc::new([Claim::of_socket(&socket)?, Claim::of_state(&state_dir, &socket)?]);
    succession::check_state_dir(&socket, &state_dir)?;
    std::fs::remove_file(gateway_mark(&socket)).ok();

    let bin = std::env::current_exe().or_explain("find", "this program", "Is /proc mounted?")?;
    let runtime = Builder::new_multi_thread().thread_keep_alive(SPARE_THREAD_LIFE).enable_all().build();
    let runtime = runtime.or_explain("start", "threads", "Raise the process limit.")?;
    let host = vital::run(|| runtime.block_on(run(options, config, Paths { socket, state_dir, bin }, claims.clone())))?;
    runtime.shutdown_timeout(SHUTDOWN_PATIENCE);
    {
        // The last markers may start checks, which have nowhere to run and are repeated by the next host.
        let idle = Builder::new_current_thread().build().or_explain("start", "threads", "")?;
        let _context = idle.enter();
        host.close_checkpoint();
    }
    let Some(Shutdown::Restart(bin)) = host.shutdown() else { return Ok(()) };
    tracing::info!(bin = %bin.display(), "restarting");
    descriptors::restore_open_file_limit();
    claims.iter().for_each(Claim::pass_on);
    let failure = Command::new(&bin).args(std::env::args_os().skip(1)).exec();
    Err(failure).or_explain("run", &bin, "Agents go on. Start a host by hand.")
}

/// The config, the socket and the state folder.
pub fn read_options(options: &ServeOptions) -> Result<(Config, PathBuf, PathBuf), ServeError> {
    let config = Config::load(options.config.as_deref()).map_err(|error| ServeError::Setup(error.message))?;
    let socket = std::path::absolute(&options.socket).or_explain("use the socket", &options.socket, OTHER_SOCKET)?;
    let state_dir =
        std::path::absolute(&options.state_dir).or_explain("use the folder", &options.state_dir, OTHER_STATE)?;
    SocketAddr::from_pathname(&socket).or_explain("use the socket", &socket, "Choose a shorter path.")?;
    if state_dir.to_string_lossy().contains(':') {
        return Err("it goes on PATH, and has a colon").or_explain("use the folder", &state_dir, OTHER_STATE);
    }
    Ok((config, socket, state_dir))
}

async fn run(
    options: ServeOptions,
    mut config: Config,
    paths: Paths,
    claims: Arc<[Claim; 2]>,
) -> Result<Arc<Host>, ServeError> {
    let Paths { socket, state_dir, bin } = paths.clone();
    let (tcp, token) = match listening::tcp_options(options.tcp.as_ref(), &options.arguments, &config.listen)? {
        Some(tcp) => Some(tcp.bind(&state_dir).await?).unzip(),
        None => (None, None),
    };
    let watch = |kind| signal(kind).or_explain("handle", kind, "");
    let (mut terminate, mut interrupt) = (watch(SignalKind::terminate())?, watch(SignalKind::interrupt())?);
    // Under `nohup` it gets no handler, which a restart would turn back into the default action.
    let mut hang_up = (!signals::ignores_hang_up()).then(|| watch(SignalKind::hangup())).transpose()?;

    let (writer, loaded) = Writer::open(&state_dir).or_explain("use the checkpoint in", &state_dir, NEWER_OR_OTHER)?;
    let (keeper, children) = Keeper::attach(state_dir.clone(), bin.clone()).or_explain(
        "reach the keeper in",
        &state_dir,
        "Or choose another folder with --state-dir.",
    )?;
    let last = LastHost::read(&state_dir);
    last.check_socket(&socket, &children)?;
    last.keep_agents_in_use(&mut config, &loaded.records, &children);
    let mut records = vec![LastHost::record(&socket, &state_dir, &config)];
    records.extend(std::fs::read(state_dir.join(MACHINE)).map(|owner| (state_dir.join(MACHINE), owner)));
    match &tcp {
        Some(tcp) => records.push((state_dir.join(PORT_FILE), format!("{}\n", tcp.address.port()).into())),
        None => drop(std::fs::remove_file(state_dir.join(PORT_FILE))),
    }
    // The upkeep reports a file that cannot be read, and until then no named token works.
    let named = NamedTokens::new(&state_dir);
    named.reload().ok();
    let host = Host::new(config, paths, keeper, writer);
    records.push(host.identity.record(&state_dir));
    // The upkeep reports what fails here and tries again, so that a full disk does not leave agents with no host.
    host.write_scripts().ok();
    records.iter().for_each(|(file, contents)| drop(refresh(file, contents, 0o600)));
    host.restore_hook_files().ok();
    LastStart::write(&socket, &state_dir, &options.arguments).ok();
    host.adopt(loaded, children).await.or_explain("start", "threads", "Raise the process limit.")?;

    let unix = Listener::new(bind(&socket).or_explain("listen on", &socket, OTHER_SOCKET)?);
    let bound = FileId::at(&socket).into();
    host.keep_draining_spool();
    let listen = tcp.as_ref().map(|tcp| tcp.address.to_string());
    tracing::info!(socket = %socket.display(), listen, adopted = host.counts().0.terminals, "serving");
    let stopper = host.clone();
    vital::spawn(async move {
        let keeps = tokio::select! {
            _ = terminate.recv() => options.keep_on_sigterm,
            _ = interrupt.recv() => false,
            // Losing the terminal that the host was started from is no reason to end an agent.
            Some(()) = async { hang_up.as_mut()?.recv().await } => true,
        };
        if keeps { drop(stopper.hand_over(Shutdown::Leave).await) } else { stopper.stop().await }
    });
    let page = rpc::Page::new(options.dashboard_dir);
    let dashboard = Arc::new(rpc::Dashboard::new(page.clone(), &state_dir));
    let (listener, arguments) = (unix.clone(), options.arguments);
    let upkeep = Upkeep {
        host: host.clone(),
        claims,
        listener,
        socket: bound,
        arguments,
        token,
        named: named.clone(),
        dashboard: dashboard.clone(),
        records,
    };
    let upkeep = vital::spawn(Arc::new(upkeep).run());
    rpc::run(host.clone(), unix, tcp, page, dashboard, named).await?;
    tokio::time::timeout(SHUTDOWN_PATIENCE, upkeep).await.ok();
    Ok(host)
}

/// Says whether a host with these options could take over from the one that runs. It changes nothing.
pub fn check(options: &ServeOptions) -> Result<(), ServeError> {
    let (config, socket, state_dir) = read_options(options)?;
    claims::check(&socket, &state_dir)?;
    if let Some(tcp) = listening::tcp_options(options.tcp.as_ref(), &options.arguments, &config.listen)? {
        tcp.check(&state_dir)?;
        if options.tcp.is_none() {
            listening::check_new_port(&tcp.address, &state_dir)?;
        }
    }
    Database::check_format(&options.state_dir).or_explain("use the checkpoint in", &options.state_dir, NEWER_OR_OTHER)
}

/// This file says that the socket is a gateway's, also while none runs. A command must then neither start a host
/// there, nor send its own environment to other machines.
pub fn gateway_mark(socket: &Path) -> PathBuf {
    socket.with_added_extension("gateway")
}

/// Whether a host has left anything in this folder for the next.
pub fn has_state(state_dir: &Path) -> bool {
    Database::exists_in(state_dir) || Keeper::runs_in(state_dir)
}

/// Ends the terminals and processes that a host left behind, and returns how many there were.
pub async fn stop_orphans(socket: &Path, state_dir: &Path, config: Option<&Path>) -> Result<usize, ServeError> {
    let last = LastStart::read(socket).filter(|last| last.state_dir() == state_dir);
    let forget_last = || last.iter().for_each(|_| LastStart::forget(socket));
    let (folder, own_socket) = (state_dir.to_owned(), socket.to_owned());
    let claim = move || {
        // A host whose socket has just been deleted is about to put it back.
        if marks::holder(&own_socket).is_some() {
            return Err(ServeError::AlreadyRunning(own_socket));
        }
        if !claims::was_claimed(&folder) && !Keeper::runs_in(&folder) {
            return Ok(None);
        }
        claim_folder(&folder).or_explain("use the folder", &folder, OTHER_STATE)?;
        Claim::of_state(&folder, &own_socket).map(Some)
    };
    let Some(_claim) = slow::blocking(claim).await? else {
        forget_last();
        return Ok(0);
    };
    descriptors::raise_open_file_limit();
    // A broken config must not stand between a person and stopping.
    let config = last.as_ref().and_then(LastStart::config).or(config);
    let config = Config::load(config).or_else(|_| Config::parse("")).map_err(ServeError::Setup)?;
    let spare = config.spared_programs(&std::env::current_exe().unwrap_or_default());
    let ended =
        children::stop_orphans(state_dir, spare).await.or_explain("end what is kept in", state_dir, "Try again.")?;
    forget_last();
    rpc::drop_exposed_token(state_dir);
    Ok(ended)
}
