//! Tells which argument a half-typed command line ends in, by letting clap parse it with a mark at its end.

use std::{env, path::Path};

use clap::{ArgMatches, CommandFactory, FromArgMatches};

use crate::{
    Cli,
    common::{Globals, target::Workspace},
};

/// No shell can pass this in an argument.
const MARK: char = '\0';

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Agent,
    /// An agent of the catalog, or a live one by its name or terminal.
    AgentOrLive,
    Definition,
    Name,
    Process,
    Session,
    Terminal,
    Workspace,
}

#[derive(Clone)]
pub struct Cursor {
    pub kind: Kind,
    /// The start of the value, without its quotes.
    pub typed: String,
    pub is_in_quotes: bool,
    pub globals: Globals,
    pub workspace_id: String,
}

impl Cursor {
    /// `None` if that argument has no live values.
    pub fn at_end_of(line: &str) -> Option<Self> {
        let split = |quote: &'static str| Some((shlex::split(&format!("{line}{MARK}{quote}"))?, !quote.is_empty()));
        let (words, is_in_quotes) = ["", "'", "\""].into_iter().find_map(split)?;
        // Variables or a wrapper may come first, and an alias has another name.
        let program = words.iter().position(|word| Path::new(word).ends_with("agenthost")).filter(|_| {
            let first = &words[0];
            first.contains('=') || ["command", "env", "sudo", "time"].contains(&first.as_str())
        });
        let words = words[program.unwrap_or(0)..].iter().map(|word| with_home(word));
        let matches = Cli::command().ignore_errors(true).try_get_matches_from(words).ok()?;

        let (command, mut own) = matches.subcommand()?;
        while let Some((_, inner)) = own.subcommand() {
            own = inner;
        }
        let (id, typed) = own.ids().find_map(|id| Some((id, marked(own, id.as_str())?)))?;
        let kind = match (id.as_str(), command) {
            ("agent", "ask" | "get-or-create") => Kind::AgentOrLive,
            ("agent" | "agents", _) => Kind::Agent,
            ("definition", _) => Kind::Definition,
            ("name", "ask" | "get-or-create") => Kind::Name,
            ("process", _) => Kind::Process,
            ("resume", _) | ("session", "resume") => Kind::Session,
            ("terminal", _) => Kind::Terminal,
            ("workspace", _) => Kind::Workspace,
            _ => return None,
        };
        let named = own.try_get_one::<String>("workspace").ok().flatten().cloned();
        let workspace_id = named.or_else(|| Workspace::default().id().ok()).unwrap_or_default();
        let globals = Globals::from_arg_matches(&matches).ok()?;
        Some(Self { kind, typed, is_in_quotes, globals, workspace_id })
    }
}

/// The value of `id` that ends with the mark, without it.
fn marked(matches: &ArgMatches, id: &str) -> Option<String> {
    let value = matches.try_get_raw(id).ok()??.next_back()?;
    Some(value.to_str()?.strip_suffix(MARK)?.to_owned())
}

/// The shell has not expanded the line yet.
fn with_home(word: &str) -> String {
    match (word.strip_prefix('~'), env::var("HOME")) {
        (Some(rest), Ok(home)) if rest.starts_with('/') && !rest.ends_with(MARK) => home + rest,
        _ => word.to_owned(),
    }
}
