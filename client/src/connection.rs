//! The connection to a host.

use std::{
    ffi::OsString,
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use hyper_util::rt::TokioIo;
use tokio::net::UnixStream;
use tonic::{
    Request, Status,
    metadata::AsciiMetadataValue,
    service::{Interceptor, interceptor::InterceptedService},
    transport::{Certificate, Channel, ClientTlsConfig, Endpoint},
};

use crate::{
    paths, ssh,
    v1::{
        agent_service_client::AgentServiceClient, host_service_client::HostServiceClient,
        process_service_client::ProcessServiceClient, terminal_service_client::TerminalServiceClient,
        token_service_client::TokenServiceClient, ui_session_service_client::UiSessionServiceClient,
    },
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Pings make a call to a frozen or vanished host fail, where it would otherwise wait for ever.
const PING_INTERVAL: Duration = Duration::from_secs(15);
const PING_TIMEOUT: Duration = Duration::from_secs(15);
/// A large workspace's snapshot, or a long reply, is over tonic's default of 4 MiB.
const MAX_RESPONSE_BYTES: usize = 256 << 20;

/// What the service clients run on.
pub type Transport = InterceptedService<Channel, Bearer>;

/// A handle on one host. Clones share one connection, which is made at the first call and again after it drops.
///
/// Make it inside a tokio runtime.
#[derive(Debug, Clone)]
pub struct Client {
    transport: Transport,
}

/// The address, the token or the certificate cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SetupError {
    #[error("{0:?} is not a host's URL. Write it as ssh://HOST, http://HOST:PORT or https://HOST:PORT.")]
    Url(String),
    #[error(
        "{0:?} is not an SSH address. Write it as ssh://[USER@]HOST[:PORT], with names of letters, digits and \"._-+\" \
         that do not start with \"-\". ~/.ssh/config can give any other machine such a name."
    )]
    SshUrl(String),
    #[error("{0:?} needs a token. Give one of that host's.")]
    NoToken(String),
    #[error("The token must be one line of printable ASCII. Use the text of the host's token file.")]
    Token,
    #[error("A CA certificate is given, but {0:?} has no TLS. Start the URL with https://.")]
    CaWithoutTls(String),
    #[error("Cannot read the CA certificate {path:?}")]
    CaFile { path: PathBuf, source: io::Error },
    #[error("Cannot set up TLS")]
    Tls(#[source] tonic::transport::Error),
}

impl Client {
    /// The host that the command line would use: at `AGENTHOST_SOCKET`, else at the default socket.
    pub fn local() -> io::Result<Self> {
        Ok(Self::unix(paths::resolve_socket(None, None)?))
    }

    /// The host at any kind of address: `unix:PATH`, `ssh://[USER@]HOST[:PORT]`, `http://…` or `https://…`.
    ///
    /// Only the last two use `token` and `ca_cert`, as [`Self::tcp`] does. The others have the user's own rights.
    pub fn connect(url: &str, token: Option<&str>, ca_cert: Option<&Path>) -> Result<Self, SetupError> {
        match url.split_once(':').map(|(scheme, rest)| (scheme.to_ascii_lowercase(), rest)) {
            Some((scheme, path)) if scheme == "unix" && !path.is_empty() => {
                Ok(Self::unix(path.strip_prefix("//").unwrap_or(path)))
            }
            Some((scheme, _)) if scheme == "ssh" => Self::ssh(url),
            Some((scheme, _)) if scheme == "http" || scheme == "https" => {
                Self::tcp(url, token.ok_or_else(|| SetupError::NoToken(url.to_owned()))?, ca_cert)
            }
            _ => Err(SetupError::Url(url.to_owned())),
        }
    }

    /// The host of another machine, at `ssh://[USER@]HOST[:PORT]`, through the user's own `ssh` and its config.
    ///
    /// The first call starts that host if none runs. A later reconnect starts one only in place of one that crashed.
    /// [`SshError::of`](crate::SshError::of) tells why a call could not connect. `ssh` ends with the last clone.
    pub fn ssh(url: &str) -> Result<Self, SetupError> {
        Self::ssh_with("ssh", url)
    }

    /// [`Self::ssh`] with another program that takes the same arguments, such as a script that adds `-F FILE`.
    pub fn ssh_with(program: impl Into<OsString>, url: &str) -> Result<Self, SetupError> {
        let address = ssh::Address::parse(url).ok_or_else(|| SetupError::SshUrl(url.to_owned()))?;
        let dialer = Arc::new(ssh::Dialer::new(program.into(), address));
        let connector = tower::service_fn(move |_| {
            let dialer = dialer.clone();
            async move { dialer.dial().await.map(TokioIo::new) }
        });
        let endpoint = tuned(Endpoint::from_static("http://localhost")).connect_timeout(ssh::CONNECT_TIMEOUT);
        Ok(Self { transport: InterceptedService::new(endpoint.connect_with_connector_lazy(connector), Bearer(None)) })
    }

    /// The host at a Unix socket.
    pub fn unix(socket: impl AsRef<Path>) -> Self {
        let socket: Arc<Path> = socket.as_ref().into();
        let connector = tower::service_fn(move |_| {
            let socket = socket.clone();
            async move {
                paths::check_socket_dir(&socket)?;
                UnixStream::connect(&socket).await.map(TokioIo::new)
            }
        });
        let channel = tuned(Endpoint::from_static("http://localhost")).connect_with_connector_lazy(connector);
        Self { transport: InterceptedService::new(channel, Bearer(None)) }
    }

    /// The host at an `http://` or `https://` URL. `ca_cert` is a PEM file to trust in place of the system's roots.
    pub fn tcp(url: &str, token: &str, ca_cert: Option<&Path>) -> Result<Self, SetupError> {
        let bad_url = || SetupError::Url(url.to_owned());
        let endpoint = tuned(Endpoint::from_shared(url.to_owned()).map_err(|_| bad_url())?);
        let endpoint = match (endpoint.uri().scheme_str(), ca_cert) {
            (Some("https"), _) => endpoint.tls_config(tls_config(ca_cert)?).map_err(SetupError::Tls)?,
            (Some("http"), None) => endpoint,
            (Some("http"), Some(_)) => return Err(SetupError::CaWithoutTls(url.to_owned())),
            _ => return Err(bad_url()),
        };
        Ok(Self { transport: InterceptedService::new(endpoint.connect_lazy(), Bearer::new(token)?) })
    }

    pub fn agents(&self) -> AgentServiceClient<Transport> {
        AgentServiceClient::new(self.transport()).max_decoding_message_size(MAX_RESPONSE_BYTES)
    }

    pub fn terminals(&self) -> TerminalServiceClient<Transport> {
        TerminalServiceClient::new(self.transport()).max_decoding_message_size(MAX_RESPONSE_BYTES)
    }

    pub fn ui_sessions(&self) -> UiSessionServiceClient<Transport> {
        UiSessionServiceClient::new(self.transport())
    }

    pub fn processes(&self) -> ProcessServiceClient<Transport> {
        ProcessServiceClient::new(self.transport()).max_decoding_message_size(MAX_RESPONSE_BYTES)
    }

    pub fn host(&self) -> HostServiceClient<Transport> {
        HostServiceClient::new(self.transport())
    }

    pub fn tokens(&self) -> TokenServiceClient<Transport> {
        TokenServiceClient::new(self.transport())
    }

    /// For any other service on the same connection, such as health or reflection.
    pub fn transport(&self) -> Transport {
        self.transport.clone()
    }
}

fn tuned(endpoint: Endpoint) -> Endpoint {
    // Streams share the connection's window, so with the default one, three that nobody reads would stall every call.
    let endpoint = endpoint.initial_connection_window_size(i32::MAX as u32);
    endpoint.connect_timeout(CONNECT_TIMEOUT).http2_keep_alive_interval(PING_INTERVAL).keep_alive_timeout(PING_TIMEOUT)
}

fn tls_config(ca_cert: Option<&Path>) -> Result<ClientTlsConfig, SetupError> {
    let config = ClientTlsConfig::new().timeout(CONNECT_TIMEOUT);
    let Some(path) = ca_cert else { return Ok(config.with_native_roots()) };
    let pem = fs::read_to_string(path).map_err(|source| SetupError::CaFile { path: path.to_owned(), source })?;
    Ok(config.ca_certificate(Certificate::from_pem(without_bom(&pem))))
}

fn without_bom(text: &str) -> &str {
    text.trim_start_matches('\u{feff}')
}

/// Adds the `authorization` header to each call over TCP.
#[derive(Debug, Clone)]
pub struct Bearer(Option<AsciiMetadataValue>);

impl Bearer {
    fn new(token: &str) -> Result<Self, SetupError> {
        let token = without_bom(token).trim();
        let header = format!("Bearer {token}").parse::<AsciiMetadataValue>();
        let mut header = header.ok().filter(|_| !token.is_empty()).ok_or(SetupError::Token)?;
        header.set_sensitive(true);
        Ok(Self(Some(header)))
    }
}

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        if let Some(header) = &self.0 {
            request.metadata_mut().insert("authorization", header.clone());
        }
        Ok(request)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_file_with_a_bom_and_crlf_gives_the_clean_token_and_is_never_printed() {
        let bearer = Bearer::new("\u{feff}secret\r\n\r\n").unwrap();
        assert!(!format!("{bearer:?}").contains("secret"));
        assert_eq!(bearer.0.unwrap(), "Bearer secret");
        assert!(Bearer::new("\n").is_err() && Bearer::new("two\nlines").is_err());
    }
}
