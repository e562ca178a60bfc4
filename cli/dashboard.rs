use std::{
    env,
    ffi::OsString,
    os::unix::process::CommandExt,
    process::{Command, Stdio},
};

use agenthost_client::v1::{CloseDashboardRequest, OpenDashboardRequest, OpenDashboardResponse};
use anyhow::Result;

use crate::{
    common::{Exit, Globals, output},
    dashboard_tunnel::Tunnel,
};

/// Open the dashboard in a browser, signed in
#[derive(clap::Args)]
pub struct Args {
    /// Only print the link, which works once
    #[arg(long)]
    no_open: bool,
    /// The loopback port to serve it on, as for an SSH tunnel [default: the last one, else a free one]
    #[arg(long)]
    port: Option<u16>,
    /// Sign every browser out and give up the port. It restarts the host, which ends no agent
    #[arg(long, conflicts_with_all = ["no_open", "port"])]
    close: bool,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: Args, globals: &Globals) -> Result<Exit> {
    let client = globals.running_client().await?;
    if args.close {
        let closed = client.host().close_dashboard(CloseDashboardRequest {}).await?.into_inner();
        output::note("The dashboard is closed, and every browser is signed out of it.");
        globals.print(&closed, |_| String::new())?;
        return Ok(Exit::OK);
    }
    let tunnel = if globals.is_ssh() { Some(Tunnel::open(client.clone(), args.port).await?) } else { None };
    let link = if let Some(tunnel) = &tunnel {
        tunnel.link.clone()
    } else if globals.is_remote() && !globals.is_own_gateway() {
        // That machine's loopback is out of reach, but its TCP listener serves the page too.
        output::note("Sign in with the text of the host's token file.");
        OpenDashboardResponse { url: globals.address(), ..Default::default() }
    } else {
        let request = OpenDashboardRequest { port: args.port.unwrap_or(0).into() };
        client.host().open_dashboard(request).await?.into_inner()
    };
    globals.print(&link, |link| link.url.clone())?;
    if !args.no_open {
        // Other users can read a program's arguments, so the browser never gets a code in them.
        let opened = open(if link.redirect_file.is_empty() { &link.url } else { &link.redirect_file });
        output::note(if opened {
            "Opening it in your browser. If nothing appears, open that link yourself."
        } else {
            "No browser was found, so open that link yourself, or name a browser in BROWSER."
        });
    }
    match tunnel {
        Some(tunnel) => tunnel.serve(globals).await,
        None => Ok(Exit::OK),
    }
}

fn open(target: &str) -> bool {
    browser().is_some_and(|program| {
        let mut command = Command::new(program);
        command.arg(target).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        command.process_group(0).spawn().is_ok()
    })
}

fn browser() -> Option<OsString> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty());
    let desktop = if agenthost_sys::IS_MACOS {
        Some("open")
    } else {
        // With no display, xdg-open would pick a text browser.
        variable("DISPLAY").or_else(|| variable("WAYLAND_DISPLAY")).map(|_| "xdg-open")
    };
    variable("BROWSER").or(desktop.map(Into::into))
}
