//! Starts a host, as the only one on its socket and its state folder, and runs it until it stops.

use std::{
    fs::{self, File, Permissions, TryLockError},
    io,
    os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use tokio::{
    net::UnixListener,
    signal::unix::{SignalKind, signal},
};

use crate::{
    config::Config,
    files::create_private_folder,
    host::{Host, Paths},
    liveness,
    rpc::{self, TcpOptions},
    terminal,
};

/// A host that is on its way out still holds its locks for a moment.
const LOCK_PATIENCE: Duration = Duration::from_secs(5);
const LOCK_INTERVAL: Duration = Duration::from_millis(10);

#[derive(Debug, Clone)]
pub struct ServeOptions {
    pub socket: PathBuf,
    pub state_dir: PathBuf,
    /// `None` reads the default file, if there is one.
    pub config: Option<PathBuf>,
    pub tcp: Option<TcpOptions>,
    /// The built dashboard. `None` looks beside this program, then in the checkout that it was built from.
    pub dashboard_dir: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error("Another host already uses {}. Stop it with `agenthost stop`, or choose another socket and state folder.", .0.display())]
    AlreadyRunning(PathBuf),
    #[error("{0}")]
    Setup(String),
}

/// Names the step that failed and the fix.
pub(crate) trait OrExplain<T> {
    fn or_explain(self, doing: &str, subject: impl std::fmt::Debug, fix: &str) -> Result<T, ServeError>;
}

impl<T, E: std::fmt::Display> OrExplain<T> for Result<T, E> {
    fn or_explain(self, doing: &str, subject: impl std::fmt::Debug, fix: &str) -> Result<T, ServeError> {
        self.map_err(|error| ServeError::Setup(format!("Could not {doing} {subject:?}: {error}. {fix}")))
    }
}

/// Blocks until the host has stopped. Call it before any other thread exists.
pub fn serve(options: ServeOptions) -> Result<(), ServeError> {
    const OTHER_STATE: &str = "Choose another with --state-dir.";
    const OTHER_SOCKET: &str = "Choose another with --socket.";
    liveness::seal_inherited_descriptors();
    liveness::raise_open_file_limit();
    terminal::keep_exit_codes();
    let config = Config::load(options.config.as_deref()).map_err(|error| ServeError::Setup(error.message))?;
    let socket = std::path::absolute(&options.socket).or_explain("use the socket", &options.socket, OTHER_SOCKET)?;
    let state_dir =
        std::path::absolute(&options.state_dir).or_explain("use the folder", &options.state_dir, OTHER_STATE)?;
    std::os::unix::net::SocketAddr::from_pathname(&socket).or_explain(
        "use the socket",
        &socket,
        "Choose a shorter path.",
    )?;
    if state_dir.to_string_lossy().contains(':') {
        return Err("it goes on PATH, and has a colon").or_explain("use the folder", &state_dir, OTHER_STATE);
    }
    claim_folder(&state_dir).or_explain("use the folder", &state_dir, OTHER_STATE)?;
    claim_folder(socket.parent().unwrap_or(&socket)).or_explain("use the folder of", &socket, OTHER_SOCKET)?;
    let _locks = [
        lock(&socket.with_added_extension("lock"), &socket, &socket)?,
        lock(&state_dir.join("host.lock"), &state_dir, &socket)?,
    ];

    let bin = std::env::current_exe().or_explain("find", "this program", "Is /proc mounted?")?;
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build().or_explain(
        "start",
        "threads",
        "Raise the process limit.",
    )?;
    let outcome = runtime.block_on(async {
        let tcp = match &options.tcp {
            Some(tcp) => Some(tcp.bind(&state_dir).await?),
            None => None,
        };
        let paths = Paths { socket: socket.clone(), state_dir: state_dir.clone(), bin };
        let host = Host::new(config, paths).or_explain("write to", &state_dir, OTHER_STATE)?;
        let under_nohup = liveness::ignores_hang_up();
        let watch = |kind| signal(kind).or_explain("handle", kind, "");
        let (mut terminate, mut interrupt, mut hang_up) =
            (watch(SignalKind::terminate())?, watch(SignalKind::interrupt())?, watch(SignalKind::hangup())?);
        let unix = bind(&socket).or_explain("listen on", &socket, OTHER_SOCKET)?;
        tracing::info!(socket = %socket.display(), listen = tcp.as_ref().map(|tcp| tcp.address.to_string()), "serving");
        let stopper = host.clone();
        tokio::spawn(async move {
            tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {}, _ = hang_up.recv(), if !under_nohup => {} }
            stopper.stop().await;
        });
        let page = rpc::Page::new(options.dashboard_dir, &host.paths.bin);
        rpc::run(host, unix, tcp, page).await
    });
    runtime.shutdown_background();
    outcome
}

/// Another user who owns the folder could swap what is in it.
fn claim_folder(folder: &Path) -> io::Result<()> {
    create_private_folder(folder)?;
    let owner = folder.metadata()?.uid();
    match owner == 0 || owner == rustix::process::geteuid().as_raw() {
        true => Ok(()),
        false => Err(io::Error::other("it belongs to another user")),
    }
}

/// Held until the returned file closes.
fn lock(path: &Path, guarded: &Path, socket: &Path) -> Result<File, ServeError> {
    let fix = "Check its folder's permissions.";
    let file = File::options()
        .create(true)
        .append(true)
        .mode(0o600)
        .custom_flags(libc::O_NOFOLLOW)
        .open(path)
        .or_explain("open", path, fix)?;
    let deadline = Instant::now() + if guarded == socket { LOCK_PATIENCE } else { LOCK_PATIENCE / 10 };
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::Error(error)) => return Err(error).or_explain("lock", path, fix),
            Err(TryLockError::WouldBlock) if Instant::now() >= deadline || is_answered(socket) => {
                return Err(ServeError::AlreadyRunning(guarded.to_owned()));
            }
            Err(TryLockError::WouldBlock) => std::thread::sleep(LOCK_INTERVAL),
        }
    }
}

fn is_answered(socket: &Path) -> bool {
    std::os::unix::net::UnixStream::connect(socket).is_ok()
}

fn bind(socket: &Path) -> io::Result<UnixListener> {
    match socket.symlink_metadata() {
        Ok(file) if !file.file_type().is_socket() => return Err(io::Error::other("it exists and is no socket")),
        Ok(_) if is_answered(socket) => return Err(io::Error::other("another program listens on it")),
        Ok(_) => fs::remove_file(socket)?,
        Err(_) => {}
    }
    // Until the mode is set, the check of each peer's uid stands alone.
    let listener = UnixListener::bind(socket)?;
    fs::set_permissions(socket, Permissions::from_mode(0o600))?;
    Ok(listener)
}
