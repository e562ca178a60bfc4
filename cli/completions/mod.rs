//! Completion scripts. clap writes the fixed words, and a few lines on top ask this command for the live ones.

mod line;
mod live;

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

use self::{line::Cursor, live::Candidate};
use crate::{
    Cli,
    common::{Exit, Globals, inert, output, render},
};

/// Print a completion script for a shell. In bash, zsh and fish it also offers live agents and terminals
#[derive(clap::Args)]
#[command(
    after_help = "Put `eval \"$(agenthost completions bash)\"` in ~/.bashrc, the same with zsh after `compinit` \
    in ~/.zshrc, or `agenthost completions fish | source` in config.fish."
)]
pub struct Args {
    shell: Shell,
    /// For the script: print the live words that can end this command line, or exit with 9 if it takes none
    #[arg(long, hide = true)]
    line: Option<String>,
}

pub fn run(args: Args, _: &Globals) -> Result<Exit> {
    let text = match args.line.as_deref().map(Cursor::at_end_of) {
        None => script(args.shell)?,
        Some(None) => return Ok(Exit::NO_MATCH),
        Some(Some(cursor)) => {
            let candidates = live::candidates(&cursor);
            candidates.iter().filter_map(|candidate| Some(entry(args.shell, &cursor, candidate)? + "\n")).collect()
        }
    };
    output::write(text.as_bytes())?;
    Ok(Exit::OK)
}

fn script(shell: Shell) -> Result<String> {
    // clap_complete panics when a write fails.
    let mut fixed = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "agenthost", &mut fixed);
    let fixed = String::from_utf8(fixed)?;
    // At the top of clap's own function, so that it also runs where the shell loads the file by that name.
    let with_hook = |code: &str| {
        let start = "_agenthost() {\n";
        fixed.replacen(start, &format!("{code}\n{start}    __agenthost_live \"$@\" && return\n"), 1)
    };
    Ok(match shell {
        Shell::Bash => with_hook(include_str!("live.bash")),
        Shell::Zsh => with_hook(include_str!("live.zsh")),
        Shell::Fish => fixed + include_str!("live.fish"),
        _ => fixed,
    })
}

/// A line of the answer. zsh and fish quote a word themselves, and bash inserts what it is given.
fn entry(shell: Shell, cursor: &Cursor, Candidate { word, about }: &Candidate) -> Option<String> {
    let rest = word.strip_prefix(&cursor.typed).filter(|_| !word.is_empty() && inert::line(word) == *word)?;
    let about = inert::line(&render::summary(about));
    match shell {
        Shell::Zsh => Some(format!("{}:{about}", word.replace('\\', r"\\").replace(':', r"\:"))),
        Shell::Fish => Some(format!("{word}\t{about}")),
        _ if cursor.is_in_quotes => (!rest.contains(['\'', '"', '$', '`', '\\', '!'])).then(|| rest.to_owned()),
        _ => Some(rest.chars().flat_map(|letter| escape_for(letter).into_iter().chain([letter])).collect()),
    }
}

fn escape_for(letter: char) -> Option<char> {
    (letter.is_ascii() && !letter.is_ascii_alphanumeric() && !"._-/:+%,".contains(letter)).then_some('\\')
}
