use std::{
    env, fs,
    io::{self, IsTerminal},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_mangen::Man;

use crate::{
    Cli,
    common::{Exit, Globals, output},
};

/// Show a man page, or install them all. Into a pipe it prints the page's source
#[derive(clap::Args)]
pub struct Args {
    /// The command, such as `ask` or `bg logs` [default: agenthost itself]
    command: Vec<String>,
    /// Write every page to DIR/man1 [default: ../share/man from this program, where `man` finds them]
    #[arg(long, value_name = "DIR", conflicts_with = "command")]
    install: Option<Option<PathBuf>>,
}

pub fn run(args: Args, _: &Globals) -> Result<Exit> {
    let mut root = Cli::command().disable_help_subcommand(true);
    root.build();
    if let Some(folder) = args.install {
        let folder = folder.map_or_else(default_folder, Ok)?.join("man1");
        let written = fs::create_dir_all(&folder).and_then(|()| write_all(&root, &folder));
        written.with_context(|| format!("Cannot write to {folder:?}. Name another, such as ~/.local/share/man"))?;
        output::note(format!("The pages are in {}. Install them again after an upgrade.", folder.display()));
        return Ok(Exit::OK);
    }
    let command = args.command.iter().try_fold(&root, |parent, name| parent.find_subcommand(name));
    let unknown = || format!("There is no command {:?}. `agenthost --help` lists them.", args.command.join(" "));
    let page = page(command.with_context(unknown)?);
    if io::stdout().is_terminal() {
        return show(&page);
    }
    let mut source = Vec::new();
    page.render(&mut source)?;
    output::write(&source)?;
    Ok(Exit::OK)
}

fn page(command: &clap::Command) -> Man {
    // An empty date would leave the title line a field short.
    Man::new(command.clone()).date("\\&").source(concat!("agenthost ", env!("CARGO_PKG_VERSION"))).manual("agenthost")
}

fn write_all(command: &clap::Command, folder: &Path) -> io::Result<()> {
    page(command).generate_to(folder)?;
    command.get_subcommands().filter(|inner| !inner.is_hide_set()).try_for_each(|inner| write_all(inner, folder))
}

/// `man` looks there for each `bin` on PATH, on Linux and on macOS.
fn default_folder() -> Result<PathBuf> {
    let program = env::current_exe().context("Cannot tell where this binary is")?;
    Ok(program.ancestors().nth(2).unwrap_or(Path::new("/")).join("share/man"))
}

fn show(page: &Man) -> Result<Exit> {
    let folder = tempfile::tempdir().context("Cannot make a temporary folder. Check TMPDIR")?;
    let shown = Command::new("man").arg(page.generate_to(folder.path())?).status();
    let shown = shown.context("Cannot run `man`. Install it, or read the same text with `agenthost help COMMAND`")?;
    Ok(shown.code().map_or(Exit::ERROR, Exit::code))
}
