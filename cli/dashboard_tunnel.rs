//! `dashboard` over SSH: a loopback port here, whose connections travel as calls to the far host's dashboard.
//!
//! The port is held until the command ends, so no other user can take it while the link is down.

use std::{io::Write, net::Ipv4Addr};

use agenthost_client::{
    Client, SshError,
    v1::{
        OpenDashboardRequest, OpenDashboardResponse, TunnelDashboardRequest, tunnel_service_client::TunnelServiceClient,
    },
};
use anyhow::{Context, Result};
use tempfile::NamedTempFile;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    signal::unix::{Signal, SignalKind, signal},
    sync::mpsc,
    task::JoinSet,
};
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;

use crate::common::{Exit, Globals, output, target::path_text};

/// Each is a call on the far host, and any user of this machine can connect.
const MAX_CONNECTIONS: usize = 64;
const PIECE_BYTES: usize = 32 << 10;

pub struct Tunnel {
    /// As OpenDashboard gave it, with this machine's port and file.
    pub link: OpenDashboardResponse,
    client: Client,
    listener: TcpListener,
    endings: [Signal; 2],
    _redirect: NamedTempFile,
}

impl Tunnel {
    /// With no `port`, it prefers the far one, so that a bookmark keeps working.
    pub async fn open(client: Client, port: Option<u16>) -> Result<Self> {
        let endings = [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?];
        let far = client.host().open_dashboard(OpenDashboardRequest::default()).await?.into_inner();
        let (far_port, rest) =
            split_link(&far.url).context("The host's link has an unknown form. Upgrade agenthost")?;
        let bind = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
        let listener = match bind(port.unwrap_or(far_port)).await {
            Err(_) if port.is_none() => bind(0).await,
            bound => bound,
        };
        let listener = listener.context("Cannot listen on that port. Choose another with --port")?;
        let url = format!("http://{}/{rest}", listener.local_addr()?);
        let mut redirect = tempfile::Builder::new().prefix("agenthost-").suffix(".html").tempfile()?;
        writeln!(redirect, "<!doctype html><meta http-equiv=\"refresh\" content=\"0; url={url}\">")?;
        let link = OpenDashboardResponse { url, redirect_file: path_text(redirect.path().into())?, ..far };
        Ok(Self { link, client, listener, endings, _redirect: redirect })
    }

    pub async fn serve(mut self, globals: &Globals) -> Result<Exit> {
        output::note("The page works for as long as this command runs. Ctrl-C ends it.");
        let [interrupt, terminate] = &mut self.endings;
        let (mut connections, mut last_fault) = (JoinSet::new(), None);
        loop {
            tokio::select! {
                _ = interrupt.recv() => return Ok(Exit::OK),
                _ = terminate.recv() => return Ok(Exit::OK),
                accepted = self.listener.accept(), if connections.len() < MAX_CONNECTIONS => {
                    let (browser, _) = accepted.context("Cannot take the browser's connection")?;
                    connections.spawn(carry(self.client.clone(), browser));
                }
                Some(Ok(outcome)) = connections.join_next() => {
                    // The page tries again by itself. So a refused login must end this, and an outage is told once.
                    let fault = match outcome {
                        Err(status) if SshError::of(&status).is_some_and(SshError::is_lasting) => {
                            return Err(status.into());
                        }
                        outcome => outcome.err().map(|status| globals.describe_status(&status)),
                    };
                    if let Some(fault) = fault.as_ref().filter(|_| fault != last_fault) {
                        output::note(fault);
                    }
                    last_fault = fault;
                }
            }
        }
    }
}

/// The port, and what follows the slash. That goes into a local file of HTML, so it must be plain.
fn split_link(url: &str) -> Option<(u16, &str)> {
    let (port, rest) = url.strip_prefix("http://127.0.0.1:")?.split_once('/')?;
    let is_plain = rest.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"#=-_".contains(&byte));
    Some((port.parse().ok()?, rest)).filter(|_| is_plain)
}

async fn carry(client: Client, mut browser: TcpStream) -> Result<(), Status> {
    browser.set_nodelay(true).ok();
    let ((mut from_browser, mut to_browser), (to_host, requests)) = (browser.split(), mpsc::channel(1));
    let upward = async {
        let mut piece = vec![0; PIECE_BYTES];
        while let Ok(count @ 1..) = from_browser.read(&mut piece).await {
            to_host.send(TunnelDashboardRequest { data: piece[..count].into() }).await.ok();
        }
        Ok(())
    };
    let downward = async {
        let mut service = TunnelServiceClient::new(client.transport());
        let mut answers = service.tunnel_dashboard(ReceiverStream::new(requests)).await?.into_inner();
        while let Some(answer) = answers.message().await?
            && to_browser.write_all(&answer.data).await.is_ok()
        {}
        Ok(())
    };
    tokio::select! {
        outcome = upward => outcome,
        outcome = downward => outcome,
    }
}
