//! Hooks for one launch: a shim at the front of PATH, and the files that it points the agent to.

use std::path::{Component, Path};
use std::sync::LazyLock;
use std::{fs, io};

use agenthost_core::shell_word;
use agenthost_sys::files::{create_private_folder, refresh};
use regex::{Captures, Regex};
use serde_json::Value;

use super::{Agent, Catalog};

/// The same text on every machine, since some agents trust a hook by its hash.
const BIN_FROM_ENVIRONMENT: &str = "\"$AGENTHOST_BIN\"";
/// Each file of `agents/plugins/`, by its name.
const PLUGINS: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/plugins.rs"));
/// What every plugin starts with.
const SHARED_CODE: &str = concat!(
    include_str!("../../agents/plugins/reporter.js"),
    "\n",
    include_str!("../../agents/plugins/requests.js"),
    "\n",
    include_str!("../../agents/plugins/notes.js"),
    "\n",
    include_str!("../../agents/plugins/questions.js")
);
const PLAIN_OPTIONS: [&str; 2] = ["--help", "--version"];
/// The line of `shim.sh` that an agent's own code replaces.
const OWN_CODE: &str = "# The agent's own code goes here.";
/// The code for an agent that takes no hooks per launch. Its shim only tells it which terminal it is in.
const ADDS_NOTHING: &str = r#"exec "$program" "$@""#;

/// What a shim for the user's own terminals must know, since no host has put it in their environment.
#[derive(Clone, Copy)]
pub struct OwnTerminals<'a> {
    pub bin: &'a Path,
    pub socket: &'a Path,
}

static GAP: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{(?:hooks|command|answering command|plugin ([^{}]+))\}").expect("a valid pattern"));

impl Agent {
    pub fn has_shim(&self) -> bool {
        self.spec.hooks.shim.as_ref().is_some_and(|code| !code.is_empty())
    }

    /// The arguments that start no conversation.
    pub(super) fn plain_words(&self) -> impl Iterator<Item = &str> {
        PLAIN_OPTIONS.into_iter().chain(self.spec.hooks.plain.iter().map(String::as_str))
    }

    pub fn shimmed_program(&self) -> &str {
        self.spec.hooks.program.as_deref().unwrap_or(self.id.as_str())
    }

    /// Fills `{hooks}`, `{command}`, `{answering command}` and `{plugin NAME}`. `bin` is shell text that runs agenthost.
    pub(super) fn render(&self, template: &str, bin: &str) -> String {
        let (hooks, answers) = (&self.spec.hooks, &self.spec.answers);
        let command_with = |event: &str, more: &str| {
            let filter = hooks.filter.as_ref().map(|filter| format!("{} | ", filter.trim())).unwrap_or_default();
            let command =
                format!("{filter}{bin} hook --agent {} {}", self.id, hooks.arguments.replace("{event}", event));
            Value::from(format!("{}{more}", command.trim_end())).to_string()
        };
        let command = |event: &str| command_with(event, "");
        let entry = |event: &String| {
            let waits = answers.events.contains(event);
            let (entry, more) = if waits { (&answers.entry, " --answer") } else { (&hooks.entry, "") };
            format!("{}: {}", Value::from(event.as_str()), entry.replace("{command}", &command_with(event, more)))
        };
        let plugin = |name: &str| PLUGINS.iter().find(|(known, _)| *known == name).map(|(_, code)| *code);
        let fill = |gap: &Captures| match (&gap[0], gap.get(1).and_then(|name| plugin(name.as_str()))) {
            ("{hooks}", _) => format!("{{{}}}", hooks.events.iter().map(entry).collect::<Vec<_>>().join(", ")),
            ("{command}", _) => command(""),
            ("{answering command}", _) => command_with("", " --answer"),
            (_, Some(code)) => format!("{SHARED_CODE}\nconst HOOK_COMMAND = {};\n\n{code}", command("")),
            (unknown, None) => unknown.to_owned(),
        };
        GAP.replace_all(template, fill).into_owned()
    }

    fn shim(&self, shims: &Path, files: &Path, own: Option<OwnTerminals>) -> String {
        let settings = [
            ("program", self.shimmed_program()),
            ("agent", self.id.as_str()),
            ("shims", &shims.to_string_lossy()),
            ("files", &files.to_string_lossy()),
            ("plain", &self.plain_words().collect::<Vec<_>>().join(" ")),
            ("own_bin", &own.map(|own| own.bin.to_string_lossy()).unwrap_or_default()),
            ("own_socket", &own.map(|own| own.socket.to_string_lossy()).unwrap_or_default()),
        ]
        .map(|(name, value)| format!("{name}={}\n", shell_word(value)));
        let add_hooks = |agent: &Self| {
            let code = agent.spec.hooks.shim.as_deref().filter(|_| agent.has_shim()).unwrap_or(ADDS_NOTHING);
            agent.code_to_step_aside() + &agent.render(code, BIN_FROM_ENVIRONMENT)
        };
        let own_code = self.code_to_copy_variables() + &self.code_by_release(add_hooks);
        format!("#!/bin/sh\n{}{}", settings.concat(), include_str!("shim.sh").replace(OWN_CODE, &own_code))
    }

    fn write_hook_files(&self, folder: &Path) -> io::Result<()> {
        for (name, template) in &self.spec.hooks.files {
            refresh(&folder.join(name), self.render(template, BIN_FROM_ENVIRONMENT).as_bytes(), 0o600)?;
        }
        Ok(())
    }

    pub(super) fn check_hook_files(&self) -> Result<(), String> {
        let (hooks, install) = (&self.spec.hooks, &self.spec.install);
        let merged = || install.merge.iter().chain(&install.merge_existing).chain(&install.merge_overriding);
        let names = hooks.files.iter().chain(&install.files).chain(merged()).map(|(name, _)| name.as_str());
        let leaves_its_folder =
            |name: &&str| !Path::new(name).components().all(|part| matches!(part, Component::Normal(_)));
        if let Some(name) = names.chain([self.shimmed_program()]).find(leaves_its_folder) {
            return Err(format!("[agents.{}] names the file {name:?}. Use a relative path without `..`.", self.id));
        }
        merged().try_for_each(|(name, json)| {
            let parsed = serde_json::from_str::<serde_json::Map<_, _>>(&self.render(json, "agenthost"));
            parsed.map(drop).map_err(|error| format!("[agents.{}] has no JSON object for {name}: {error}", self.id))
        })
    }
}

impl Catalog {
    /// Files are replaced one by one, since agents of an earlier run may be reading them.
    pub fn write_shims(&self, shims: &Path, files: &Path, own: Option<OwnTerminals>) -> io::Result<()> {
        create_private_folder(shims)?;
        let reports_itself = |agent: &Agent| agent.program().is_some_and(|program| program == agent.shimmed_program());
        let is_shimmed = |agent: &Agent| {
            agent.has_shim()
                || agent.can_install()
                || !agent.spec.releases.is_empty()
                || own.is_some() && reports_itself(agent)
        };
        let shimmed = || self.agents().filter(|agent| is_shimmed(agent));
        for stale in fs::read_dir(shims)?.flatten() {
            if !shimmed().any(|agent| stale.file_name() == agent.shimmed_program()) {
                fs::remove_file(stale.path())?;
            }
        }
        for agent in shimmed() {
            let files = files.join(agent.id.as_str());
            agent.write_hook_files(&files)?;
            for release in &agent.spec.releases {
                release.agent.write_hook_files(&files.join(release.folder()))?;
            }
            refresh(&shims.join(agent.shimmed_program()), agent.shim(shims, &files, own).as_bytes(), 0o700)?;
        }
        Ok(())
    }
}
