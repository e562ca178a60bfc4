//! The `agenthost` binary: the host, the command line and the hook. Each command has a file of its own.

mod agents;
mod ask;
mod attach;
mod bg;
mod bridge;
mod clear;
mod common;
mod completions;
mod dashboard;
mod dashboard_tunnel;
mod doctor;
mod echo_agent;
mod explain;
mod find;
mod gateway;
mod get_or_create;
mod hook;
mod hooks;
mod hosts;
mod interrupt;
mod join;
mod keeper;
mod kill;
mod list;
mod log;
mod man;
mod mcp;
mod metrics;
mod questions;
mod relay;
mod respond;
mod restart;
mod resume;
mod run;
mod screen;
mod serve;
mod service;
mod shell;
mod shell_init;
mod status;
mod stop;
mod terminals;
mod token;
mod usage;
mod wait;
mod watch;
mod workspaces;

use std::process::ExitCode;

use clap::Parser;

use crate::common::{Exit, Globals};

/// Knows which coding agent is live in which terminal, and starts exactly one on demand
#[derive(Parser)]
#[command(name = "agenthost", version, max_term_width = 120)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    globals: Globals,
}

/// A command is a module with `struct Args`, whose doc comment is its help, and `fn run(Args, &Globals)`.
macro_rules! commands {
    ($($variant:ident => $module:ident,)*) => {
        #[derive(clap::Subcommand)]
        enum Command {
            $($variant($module::Args),)*
        }

        impl Command {
            fn run(self, globals: &Globals) -> anyhow::Result<Exit> {
                match self {
                    $(Self::$variant(args) => $module::run(args, globals),)*
                }
            }
        }
    };
}

commands! {
    Run => run,
    Ask => ask,
    GetOrCreate => get_or_create,
    Resume => resume,
    List => list,
    Find => find,
    Watch => watch,
    Log => log,
    Usage => usage,
    Dashboard => dashboard,
    Wait => wait,
    Questions => questions,
    Respond => respond,
    Interrupt => interrupt,
    Shell => shell,
    ShellInit => shell_init,
    Attach => attach,
    Screen => screen,
    Kill => kill,
    Bg => bg,
    Mcp => mcp,
    Agents => agents,
    Terminals => terminals,
    Workspaces => workspaces,
    Explain => explain,
    Clear => clear,
    Doctor => doctor,
    Hooks => hooks,
    Hook => hook,
    Serve => serve,
    Relay => relay,
    Token => token,
    Service => service,
    Gateway => gateway,
    Hosts => hosts,
    Join => join,
    Status => status,
    Metrics => metrics,
    Restart => restart,
    Stop => stop,
    Completions => completions,
    Man => man,
    EchoAgent => echo_agent,
    Bridge => bridge,
    Keeper => keeper,
}

fn main() -> ExitCode {
    if hook::run_if_called() {
        return ExitCode::SUCCESS;
    }
    let Cli { command, globals } = Cli::parse();
    let exit = command.run(&globals).unwrap_or_else(|error| {
        globals.report(&error);
        Exit::ERROR
    });
    exit.into()
}
