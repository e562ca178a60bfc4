use std::{
    io::{self, IsTerminal},
    time::Duration,
};

use agenthost_client::{
    Backoff, retry,
    v1::{
        KillProcessRequest, ListProcessesRequest, ListProcessesResponse, Process, ReadProcessOutputRequest,
        StartProcessRequest,
    },
};
use anyhow::{Context, Result, ensure};

use crate::common::{
    Exit, Globals, caller, inert,
    launch::{Place, inherited, inherited_origin},
    output, render,
    target::Workspace,
};

const LONGEST_PAUSE: Duration = Duration::from_millis(200);

/// Run a command in the background, where it outlives this terminal, and print its id
#[derive(clap::Args)]
#[command(
    subcommand_negates_reqs = true,
    disable_help_subcommand = true,
    subcommand_value_name = "ACTION",
    subcommand_help_heading = "Actions",
    override_usage = "agenthost bg [OPTIONS] -- <COMMAND>...\n       agenthost bg <ACTION>",
    after_help = "Its events go to the UI session in AGENTHOST_ORIGIN_UI_SESSION_ID, else to the newest one with the key \
        in AGENTHOST_SESSION_KEY. In a tracked terminal, the default workspace is that terminal's."
)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    start: Start,
}

#[derive(clap::Args, Default, PartialEq)]
struct Start {
    /// Tell the UI session when it ends
    #[arg(long)]
    notify: bool,
    /// Tell the UI session of each line that matches this regular expression. Repeatable
    #[arg(long, value_name = "PATTERN", allow_hyphen_values = true)]
    watch: Vec<String>,
    /// When it ends, tell the agent that runs this command so, by a prompt
    #[arg(long)]
    wake: bool,
    /// Running the command again with this id returns the first process
    #[arg(long, value_name = "ID")]
    request_id: Option<String>,
    #[command(flatten)]
    place: Place,
    /// The program and its arguments, which no shell expands
    #[arg(last = true, required = true)]
    command: Vec<String>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List running and recently ended processes, oldest first
    List {
        #[command(flatten)]
        workspace: Workspace,
        /// In every workspace
        #[arg(short, long, conflicts_with = "workspace")]
        all: bool,
    },
    /// Print a process's output
    Logs {
        /// The id that `bg` printed
        process: String,
        /// Go on until it ends, and exit with its code
        #[arg(short, long)]
        follow: bool,
    },
    /// End a process and all that it started
    Kill {
        /// The id that `bg` printed
        process: String,
    },
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: Args, globals: &Globals) -> Result<Exit> {
    let Some(action) = args.action else { return start(args.start, globals).await };
    ensure!(args.start == Start::default(), "An action's options go after it, and a command to run goes after `--`.");
    match action {
        Action::List { all: true, .. } => list(String::new(), globals).await,
        Action::List { workspace, .. } => list(workspace.or_terminals(globals).id()?, globals).await,
        Action::Logs { process, follow } => tokio::select! {
            exit = logs(process, follow, globals) => exit,
            () = output::reader_gone() => Ok(Exit::OK),
        },
        Action::Kill { process } => {
            let request = KillProcessRequest { process_id: process };
            globals.print(globals.client()?.processes().kill_process(request).await?.get_ref(), |_| String::new())?;
            Ok(Exit::OK)
        }
    }
}

async fn start(
    Start { notify, watch, wake, request_id, mut place, command }: Start,
    globals: &Globals,
) -> Result<Exit> {
    // The folder comes first, since a workspace that is only inherited must not move the command elsewhere.
    let cwd = place.cwd(globals)?;
    place.workspace = place.workspace.or_terminals(globals);
    let env = place.env(globals);
    let key = "AGENTHOST_SESSION_KEY";
    let mut request = StartProcessRequest {
        command: shlex::try_join(command.iter().map(String::as_str))?,
        workspace_id: place.workspace.id()?,
        cwd,
        origin_ui_session_id: inherited_origin(),
        session_key: env.get(key).cloned().unwrap_or_else(|| inherited(key)),
        env,
        notify_on_complete: notify,
        watch_patterns: watch,
        request_id: request_id.unwrap_or_default(),
        wake_terminal_id: String::new(),
    };
    let is_unheard = (notify || !request.watch_patterns.is_empty())
        && request.origin_ui_session_id.is_empty()
        && request.session_key.is_empty();
    let client = globals.running_client().await?;
    if wake || !request.request_id.is_empty() {
        client.check_automation(&request.workspace_id).await?;
    }
    if wake {
        let bindings = client.every_binding().await?;
        let nobody = "--wake needs an agent to wake, and this command runs under none that the host knows.";
        request.wake_terminal_id = caller::own_agent(&bindings, globals).context(nobody)?.terminal_id.clone();
    }
    let response = client.processes().start_process(request).await?.into_inner();
    let id = response.process.as_ref().map(|process| process.process_id.clone()).unwrap_or_default();
    if is_unheard {
        output::note(format!("It has no return address, so nobody is told. `agenthost bg logs -f {id}` follows it."));
    }
    globals.print(&response, |_| id)?;
    Ok(Exit::OK)
}

async fn list(workspace_id: String, globals: &Globals) -> Result<Exit> {
    let mut service = globals.client()?.processes();
    let mut all = ListProcessesResponse::default();
    let mut request = ListProcessesRequest { workspace_id, page_size: 1000, page_token: String::new() };
    loop {
        let page = service.list_processes(request.clone()).await?.into_inner();
        all.processes.extend(page.processes);
        request.page_token = page.next_page_token;
        if request.page_token.is_empty() {
            break;
        }
    }
    if all.processes.is_empty() && !globals.json {
        output::note(match request.workspace_id.as_str() {
            "" => "No background process.".to_owned(),
            workspace => format!("No background process in the workspace {workspace:?}."),
        });
    }
    let row = |process: &Process| {
        let workspace = if request.workspace_id.is_empty() { process.workspace_id.clone() } else { String::new() };
        let pid = render::pid(process.pid);
        let age = render::age(process.started_at);
        [process.process_id.clone(), state(process), pid, age, workspace, render::summary(&process.command)]
    };
    let header = ["PROCESS", "STATE", "PID", "AGE", "WORKSPACE", "COMMAND"];
    globals.print(&all, |all| render::table(header, all.processes.iter().map(row)))?;
    Ok(Exit::OK)
}

fn state(process: &Process) -> String {
    match process {
        Process { running: true, .. } => "running".into(),
        Process { killed: true, .. } => "killed".into(),
        Process { signal: 0, exit_code: ..0, .. } => "ended".into(),
        Process { signal: 0, exit_code, .. } => format!("exited {exit_code}"),
        Process { signal, .. } => format!("signal {signal}"),
    }
}

async fn logs(process_id: String, follow: bool, globals: &Globals) -> Result<Exit> {
    let client = globals.answering_client().await?;
    let mut request = ReadProcessOutputRequest { process_id, offset: 0 };
    let mut for_terminal = io::stdout().is_terminal().then(inert::Stream::default);
    let mut backoff = Backoff::default();
    let mut end_at_first = None;
    loop {
        let mut read = retry(|| async { client.processes().read_process_output(request.clone()).await }).await?;
        let process = read.process.clone().unwrap_or_default();
        request.offset = read.next_offset;
        let is_last = if follow {
            !process.running && read.next_offset >= process.output_bytes
        } else {
            read.next_offset >= *end_at_first.get_or_insert(process.output_bytes)
        };
        if read.data.is_empty() && read.lost_bytes == 0 && !is_last {
            tokio::time::sleep(backoff.next_pause().min(LONGEST_PAUSE)).await;
            continue;
        }
        backoff = Backoff::default();
        if read.lost_bytes > 0 && !globals.json {
            output::note(format!("[{} bytes are no longer kept: see limits.process_output_bytes]", read.lost_bytes));
        }
        let shown = match &mut for_terminal {
            _ if globals.json => (output::json(&read)? + "\n").into_bytes(),
            Some(stream) => stream.show(&read.data, is_last).into_bytes(),
            None => std::mem::take(&mut read.data),
        };
        let has_reader = output::write(&shown)?;
        if !has_reader || (is_last && !follow) {
            return Ok(Exit::OK);
        }
        if is_last {
            return Ok(if process.signal == 0 { Exit::code(process.exit_code) } else { Exit::signal(process.signal) });
        }
    }
}
