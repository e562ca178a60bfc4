//! One running `ssh`, as a stream of bytes.

use std::{
    io,
    os::{
        fd::OwnedFd,
        unix::{net, process::CommandExt},
    },
    pin::Pin,
    process::{Child, Command},
    task::{Context, Poll},
    time::Duration,
};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, BufReader, ReadBuf},
    net::UnixStream,
    sync::watch,
    time::{sleep, timeout},
};

/// How long an ssh that has closed its output gets to say why, and to end.
const LAST_BREATH: Duration = Duration::from_secs(2);
const KEPT_ERROR_BYTES: usize = 16 << 10;

/// Dropping it ends ssh, and any proxy command that ssh started.
pub struct Ssh {
    /// Its standard input and output.
    pub(super) stream: BufReader<UnixStream>,
    /// The end of its standard error.
    errors: watch::Receiver<Vec<u8>>,
    /// Reaped only on drop, so that its pid stays the id of its process group until then.
    child: Child,
}

impl Ssh {
    pub(super) fn start(mut command: Command) -> io::Result<Self> {
        let ((stream, its_stream), (errors, its_errors)) = (socket_pair()?, socket_pair()?);
        command.stdin(its_stream.try_clone()?).stdout(its_stream).stderr(its_errors);
        // A group of its own also keeps Ctrl-C from it, so that a command can still cancel its turn.
        let child = command.process_group(0).spawn()?;
        let (tail, receiver) = watch::channel(Vec::new());
        tokio::spawn(keep_tail(errors, tail));
        Ok(Self { stream: BufReader::new(stream), errors: receiver, child })
    }

    pub(super) async fn last_words(&mut self) -> String {
        timeout(LAST_BREATH, async { while self.errors.changed().await.is_ok() {} }).await.ok();
        String::from_utf8_lossy(&self.errors.borrow()).into_owned()
    }

    /// `None` if a signal ended it, or it does not end.
    pub(super) async fn exit_code(&self) -> Option<i32> {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let ended = async {
            loop {
                if let Some(status) = waitid(WaitId::Pid(Pid::from_child(&self.child)), options).ok()? {
                    return status.exit_status();
                }
                sleep(LAST_BREATH / 200).await;
            }
        };
        timeout(LAST_BREATH, ended).await.ok()?
    }
}

impl Drop for Ssh {
    fn drop(&mut self) {
        kill_process_group(Pid::from_child(&self.child), Signal::KILL).ok();
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

/// Our end, and the child's.
fn socket_pair() -> io::Result<(UnixStream, OwnedFd)> {
    let (ours, theirs) = net::UnixStream::pair()?;
    ours.set_nonblocking(true)?;
    Ok((UnixStream::from_std(ours)?, theirs.into()))
}

/// Reads for as long as ssh runs, since a full pipe would stall it.
async fn keep_tail(mut errors: UnixStream, tail: watch::Sender<Vec<u8>>) {
    let mut piece = [0; 4096];
    loop {
        let count = tokio::select! {
            read = errors.read(&mut piece) => read.unwrap_or(0),
            () = tail.closed() => 0,
        };
        if count == 0 {
            return;
        }
        tail.send_modify(|tail| {
            tail.extend(&piece[..count]);
            tail.drain(..tail.len().saturating_sub(KEPT_ERROR_BYTES));
        });
    }
}

impl AsyncRead for Ssh {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context<'_>, out: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, out)
    }
}

impl AsyncWrite for Ssh {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
