//! Moves the host into the care of the user's service manager, and out again, while its agents go on.

mod handover;
mod plan;

use std::{fs, io, path::Path};

use agenthost_client::{Client, StatusExt, v1::GetStatusResponse};
use agenthost_sys::files::write_atomically;
use anyhow::{Context, Result, ensure};

use crate::common::{
    Exit, Globals, autostart, output,
    service::{Manager, definition::MARK},
};

/// Run the host as a systemd user unit or a launchd agent, or stop doing so. No agent ends either way
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    /// For trying one system's manager on the other
    #[arg(long, global = true, hide = true)]
    manager: Option<Manager>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Start the host now, at each login and after a crash. It takes over from a host that runs
    Install {
        /// Only print the unit or the job
        #[arg(long)]
        print: bool,
        /// Options of `agenthost serve` [default: those of the host that runs]
        #[arg(last = true)]
        options: Vec<String>,
    },
    /// Remove the service. A host that it ran is replaced by one in the background
    Uninstall,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: Args, globals: &Globals) -> Result<Exit> {
    ensure!(!globals.is_remote(), "A service is set up on the host's own machine. Run this there, without --host.");
    let manager = args.manager.unwrap_or(Manager::NATIVE);
    match args.action {
        Action::Install { print: true, options } => output::print(&manager.text(&plan::service(&options, globals)?)?)?,
        Action::Install { print: false, options } => install(manager, &options, globals).await?,
        Action::Uninstall => uninstall(manager, globals).await?,
    }
    Ok(Exit::OK)
}

async fn install(manager: Manager, options: &[String], globals: &Globals) -> Result<()> {
    manager.check()?;
    globals.claim_state_dir();
    let (service, paths, file) = (plan::service(options, globals)?, globals.paths()?, manager.file()?);
    plan::check(&service)?;
    let (client, text, before) = (globals.client()?, manager.text(&service)?, read(&file)?);

    // Meanwhile no command starts a host of its own.
    let turn = autostart::take_turn(&paths.state_dir).context("Cannot use the state folder")?;
    let had_host = running_host(&client).await?.is_some();
    let was_running = manager.pid().is_some();
    if let Some(theirs) = before.as_ref().filter(|text| !text.contains(MARK)) {
        let kept = file.with_added_extension("bak");
        write(&kept, theirs)?;
        output::note(format!("Your own {} is kept as {}.", file.display(), kept.display()));
    }
    write(&file, &text)?;
    let mut has_left = false;
    let take_over = async {
        manager.reload()?;
        manager.enable()?;
        if had_host {
            handover::leave(&client, &paths.state_dir).await?;
        }
        has_left = true;
        manager.start_anew()?;
        manager.wait_for_host(&client).await.with_context(|| format!("See {}", manager.log()))
    };
    let status = match take_over.await {
        Ok(status) => status,
        Err(error) => {
            let undone = put_back(manager, &file, before, was_running && has_left);
            drop(turn);
            undone.unwrap_or_else(|error| output::note(format!("Cannot undo the install: {error:#}")));
            if had_host && let Err(error) = globals.running_client().await {
                output::note(format!("The agents go on, but have no host. {}", globals.describe(&error)));
            }
            anyhow::bail!("The service was not installed, and no agent was ended. {}", globals.describe(&error));
        }
    };
    let agents = status.counts.unwrap_or_default().bindings;
    output::note(format!("The service runs as pid {}. Agents: {agents}. Its log: {}.", status.pid, manager.log()));
    if manager == Manager::Systemd {
        output::note("`loginctl enable-linger` keeps it running after you log out.");
    }
    print(&file, true, globals)
}

fn put_back(manager: Manager, file: &Path, before: Option<String>, must_start: bool) -> Result<()> {
    let Some(text) = before else {
        let removed = manager.remove();
        fs::remove_file(file)?;
        return removed.and(manager.reload());
    };
    write(file, &text)?;
    manager.reload()?;
    if must_start { manager.start_anew() } else { Ok(()) }
}

async fn uninstall(manager: Manager, globals: &Globals) -> Result<()> {
    let file = manager.file()?;
    let Some(text) = read(&file)? else {
        output::note("No service is installed.");
        return print(&file, false, globals);
    };
    // Stopping it might end the agents.
    ensure!(
        text.contains(MARK),
        "{file:?} was not written by this command. Remove it by hand, or install over it first."
    );
    manager.check()?;
    let (client, paths) = (globals.client()?, globals.paths()?);
    let turn = autostart::take_turn(&paths.state_dir).context("Cannot use the state folder")?;
    let is_serving = running_host(&client).await?.is_some_and(|host| Some(host.pid) == manager.pid());
    if is_serving {
        handover::leave(&client, &paths.state_dir).await?;
    }
    let removed = manager.remove().and_then(|()| Ok(fs::remove_file(&file)?)).and_then(|()| manager.reload());
    drop(turn);
    if is_serving {
        globals.running_client().await?;
    }
    removed?;
    let host = if is_serving { " The host goes on in the background, until `agenthost stop`." } else { "" };
    output::note(format!("The service is removed.{host}"));
    print(&file, false, globals)
}

async fn running_host(client: &Client) -> Result<Option<GetStatusResponse>> {
    match autostart::status(client).await {
        Err(status) if status.found_no_host() => Ok(None),
        answer => Ok(Some(answer?)),
    }
}

fn read(file: &Path) -> Result<Option<String>> {
    match fs::read_to_string(file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        text => text.map(Some).with_context(|| format!("Cannot read {file:?}. Move it away")),
    }
}

fn write(file: &Path, text: &str) -> Result<()> {
    write_atomically(file, text.as_bytes(), 0o644).with_context(|| format!("Cannot write {file:?}"))
}

fn print(file: &Path, is_installed: bool, globals: &Globals) -> Result<()> {
    if globals.json {
        output::print_json(&serde_json::json!({"file": file.to_string_lossy(), "installed": is_installed}))?;
    }
    Ok(())
}
