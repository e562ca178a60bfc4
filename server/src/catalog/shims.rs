//! Hooks for one launch: a shim at the front of PATH, and the files that it points the agent to.

use std::{
    fs, io,
    path::{Component, Path},
};

use serde_json::Value;

use super::{Agent, Catalog};
use crate::{
    files::{create_private_folder, write_atomically},
    text::shell_word,
};

/// The same text on every machine, since some agents trust a hook by its hash.
const BIN_FROM_ENVIRONMENT: &str = "\"$AGENTHOST_BIN\"";

impl Agent {
    pub fn has_shim(&self) -> bool {
        self.spec.hooks.shim.as_ref().is_some_and(|code| !code.is_empty())
    }

    fn shimmed_program(&self) -> &str {
        self.spec.hooks.program.as_deref().unwrap_or(self.id.as_str())
    }

    /// Fills `{hooks}` in a file. `bin` is shell text that runs agenthost.
    pub(super) fn render(&self, template: &str, bin: &str) -> String {
        let hooks = &self.spec.hooks;
        let entry = |event: &String| {
            let command = format!("{bin} hook --agent {} {}", self.id, hooks.arguments.replace("{event}", event));
            let entry = hooks.entry.replace("{command}", &Value::from(command.trim_end()).to_string());
            format!("{}: {entry}", Value::from(event.as_str()))
        };
        template.replace("{hooks}", &format!("{{{}}}", hooks.events.iter().map(entry).collect::<Vec<_>>().join(", ")))
    }

    pub(super) fn check_hook_files(&self) -> Result<(), String> {
        let (hooks, install) = (&self.spec.hooks, &self.spec.install);
        let names = hooks.files.keys().chain(install.files.keys()).chain(install.merge.keys()).map(String::as_str);
        let leaves_its_folder =
            |name: &&str| !Path::new(name).components().all(|part| matches!(part, Component::Normal(_)));
        if let Some(name) = names.chain([self.shimmed_program()]).find(leaves_its_folder) {
            return Err(format!("[agents.{}] names the file {name:?}. Use a relative path without `..`.", self.id));
        }
        install.merge.iter().try_for_each(|(name, json)| {
            let parsed = serde_json::from_str::<serde_json::Map<_, _>>(&self.render(json, "agenthost"));
            parsed.map(drop).map_err(|error| format!("[agents.{}] has no JSON object for {name}: {error}", self.id))
        })
    }
}

impl Catalog {
    /// Files are replaced one by one, since agents of an earlier run may be reading them.
    pub fn write_shims(&self, shims: &Path, files: &Path) -> io::Result<()> {
        create_private_folder(shims)?;
        let shimmed = || self.agents().filter(|agent| agent.has_shim());
        for stale in fs::read_dir(shims)?.flatten() {
            if !shimmed().any(|agent| stale.file_name() == agent.shimmed_program()) {
                fs::remove_file(stale.path())?;
            }
        }
        for agent in shimmed() {
            let files = files.join(agent.id.as_str());
            for (name, template) in &agent.spec.hooks.files {
                write_atomically(&files.join(name), agent.render(template, BIN_FROM_ENVIRONMENT).as_bytes(), 0o600)?;
            }
            let script = format!(
                "#!/bin/sh\nprogram={}\nshims={}\nfiles={}\n{}\n{}\nexec \"$program\" \"$@\"\n",
                shell_word(agent.shimmed_program()),
                shell_word(&shims.to_string_lossy()),
                shell_word(&files.to_string_lossy()),
                include_str!("shim.sh"),
                agent.spec.hooks.shim.as_deref().unwrap_or_default(),
            );
            write_atomically(&shims.join(agent.shimmed_program()), script.as_bytes(), 0o700)?;
        }
        Ok(())
    }
}
