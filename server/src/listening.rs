//! The TCP listener's settings: the config file's keys, under the flags of `serve`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use agenthost_sys::files::read_text;

use crate::config::ListenConfig;
use crate::error::{OrExplain, ServeError};
use crate::rpc::TcpOptions;

/// In the state folder, it holds the port that the running host listens on.
pub const PORT_FILE: &str = "port";

/// `None` if neither asks for a listener.
pub fn tcp_options(
    flags: Option<&TcpOptions>,
    arguments: &[OsString],
    config: &ListenConfig,
) -> Result<Option<TcpOptions>, ServeError> {
    const FIX: &str = "Mend the config file.";
    let ListenConfig { address, tls, allow_plaintext, allow_origin, allow_host } = config.clone();
    // With no --listen, the arguments are the only place where --token-file is kept.
    let token_file = arguments.iter().skip_while(|word| *word != "--token-file").nth(1).map(PathBuf::from);
    let (allowed_origins, allowed_hosts) = Default::default();
    let from_file = address.map(|address| TcpOptions {
        address,
        token_file,
        tls: None,
        allow_plaintext,
        allowed_origins,
        allowed_hosts,
    });
    let Some(mut tcp) = flags.cloned().or(from_file) else { return Ok(None) };
    tcp.tls = tcp.tls.or(tls);
    tcp.allow_plaintext |= allow_plaintext;
    for origin in allow_origin {
        tcp.allowed_origins.push(origin.parse().or_explain("use the `allow_origin`", &origin, FIX)?);
    }
    for name in allow_host {
        tcp.allowed_hosts.push(name.parse().or_explain("use the `allow_host`", &name, FIX)?);
    }
    Ok(Some(tcp))
}

/// The config file may have a new port, and a restart must not end a host for one that another program has.
pub fn check_new_port(address: &str, state_dir: &Path) -> Result<(), ServeError> {
    let port_of = |text: &str| text.rsplit(':').next()?.trim().parse::<u16>().ok();
    if read_text(&state_dir.join(PORT_FILE)).is_ok_and(|running| port_of(&running) == port_of(address)) {
        return Ok(());
    }
    std::net::TcpListener::bind(address).map(drop).or_explain("listen on", address, "Set `listen` to a free address.")
}
