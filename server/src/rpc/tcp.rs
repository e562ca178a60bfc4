//! The TCP listener: its address, its token and its TLS.

use std::error::Error;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::time::Duration;

use agenthost_sys::files::read_text;
use agenthost_sys::socket::keep_alive;
use futures_util::{Stream, stream};
use tokio::net::TcpStream;
use tonic::transport::{Identity, Server, ServerTlsConfig};

use super::token::Token;
use super::unix::ACCEPT_PAUSE;
use super::web::{Guard, HostName, Origin};
use crate::error::{OrExplain, ServeError};

/// How often a quiet peer is pinged, so that a dead one's streams end.
pub(super) const KEEPALIVE: Duration = Duration::from_secs(30);
const OTHER_ADDRESS: &str = "Give --listen, or `listen` in the config file, a free address such as 127.0.0.1:7770.";
const OTHER_TOKEN: &str = "Delete it to get a new token.";

#[derive(Debug, Clone)]
pub struct TcpOptions {
    /// `host:port`.
    pub address: String,
    /// Made on first use. `None` is `token` in the state folder.
    pub token_file: Option<PathBuf>,
    /// The certificate chain and its key, both PEM.
    pub tls: Option<(PathBuf, PathBuf)>,
    /// Allows an address off loopback without TLS.
    pub allow_plaintext: bool,
    /// The pages, beside the host's own, that may call it from a browser.
    pub allowed_origins: Vec<Origin>,
    /// The DNS names, beside `localhost` and the one in `address`, by which a browser may reach it.
    pub allowed_hosts: Vec<HostName>,
}

pub struct TcpListener {
    pub address: SocketAddr,
    pub(super) listener: tokio::net::TcpListener,
    pub(super) token: String,
    pub(super) tls: Option<ServerTlsConfig>,
    pub(super) guard: Guard,
}

impl TcpOptions {
    fn load_tls(&self) -> Result<Option<ServerTlsConfig>, ServeError> {
        const FIX: &str = "Pass a PEM certificate chain and its PEM key.";
        let Some((certificate, key)) = &self.tls else { return Ok(None) };
        let read = |path: &Path| read_text(path).or_explain("read", path, FIX);
        let tls = ServerTlsConfig::new().identity(Identity::from_pem(read(certificate)?, read(key)?));
        let tried = Server::builder().tls_config(tls.clone());
        let tried = tried.map_err(|error| error.source().map_or(error.to_string(), ToString::to_string));
        tried.or_explain("use for TLS", (certificate, key), FIX)?;
        Ok(Some(tls))
    }

    fn addresses(&self) -> Result<Vec<SocketAddr>, ServeError> {
        let addresses: Vec<_> =
            self.address.to_socket_addrs().or_explain("resolve", &self.address, OTHER_ADDRESS)?.collect();
        if self.tls.is_none() && !self.allow_plaintext && !addresses.iter().all(|address| address.ip().is_loopback()) {
            let fix = "Pass --tls-cert and --tls-key, or --allow-plaintext if something else protects the network. \
                       The config file has them as `tls_cert`, `tls_key` and `allow_plaintext`.";
            return Err("off loopback the token would travel in the clear").or_explain("listen on", &self.address, fix);
        }
        Ok(addresses)
    }

    fn token_path(&self, state_dir: &Path) -> PathBuf {
        self.token_file.clone().unwrap_or_else(|| state_dir.join("token"))
    }

    /// Finds what would make [`Self::bind`] fail. The port itself is the running host's, so another is tried.
    pub(crate) fn check(&self, state_dir: &Path) -> Result<(), ServeError> {
        let any_port: Vec<_> = self.addresses()?.iter().map(|address| SocketAddr::new(address.ip(), 0)).collect();
        self.load_tls()?;
        let file = self.token_path(state_dir);
        Token::try_load(&file).or_explain("use the token file", &file, OTHER_TOKEN)?;
        std::net::UdpSocket::bind(&*any_port).map(drop).or_explain("listen on", &self.address, OTHER_ADDRESS)
    }

    pub(crate) async fn bind(&self, state_dir: &Path) -> Result<(TcpListener, Token), ServeError> {
        let (addresses, tls, file) = (self.addresses()?, self.load_tls()?, self.token_path(state_dir));
        let token = Token::load(&file).or_explain("use the token file", &file, OTHER_TOKEN)?;
        let listener =
            tokio::net::TcpListener::bind(&*addresses).await.or_explain("listen on", &self.address, OTHER_ADDRESS)?;
        let address = listener.local_addr().or_explain("listen on", &self.address, OTHER_ADDRESS)?;
        let own_name = self.address.rsplit_once(':').and_then(|(name, _)| name.parse().ok());
        let host_names = self.allowed_hosts.iter().cloned().chain(own_name).collect();
        let guard = Guard { origins: self.allowed_origins.clone(), host_names };
        Ok((TcpListener { address, listener, token: token.secret.clone(), tls, guard }, token))
    }
}

pub(super) fn incoming(listener: tokio::net::TcpListener) -> impl Stream<Item = TcpStream> {
    stream::unfold(listener, async |listener| {
        loop {
            match listener.accept().await {
                Ok((stream, _)) if keep_alive(&stream, KEEPALIVE).is_ok() => return Some((stream, listener)),
                Ok(_) => {}
                Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
            }
        }
    })
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use futures_util::StreamExt;

    use super::*;

    #[tokio::test]
    async fn an_accepted_connection_gives_up_on_a_silent_peer_within_a_minute() {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let _peer = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        let accepted = std::pin::pin!(incoming(listener)).next().await.unwrap();
        let socket = socket2::SockRef::from(&accepted);
        assert!(socket.keepalive().unwrap());
        assert_eq!(socket.tcp_user_timeout().unwrap(), Some(Duration::from_secs(60)));
    }
}
