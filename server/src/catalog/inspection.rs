//! What `doctor` needs to know of an agent: the hook commands that are really on disk, and its processes.

use std::fs;
use std::path::{Path, PathBuf};

use agenthost_sys::process::Program;

use super::{Agent, Catalog};
use crate::environment::Environment;

impl Agent {
    pub fn installed_command(&self, env: &Environment) -> Option<String> {
        self.installed_files(env).into_iter().find_map(|path| self.command_in(&path))
    }

    /// The command that the shim in `shims` gives the agent. `None` if a file that it points to is missing.
    pub fn shim_command(&self, shims: &Path, files: &Path) -> Option<String> {
        let own: Vec<PathBuf> =
            self.spec.hooks.files.keys().map(|name| files.join(self.id.as_str()).join(name)).collect();
        let shim = shims.join(self.shimmed_program());
        own.iter().chain([&shim]).find_map(|path| self.command_in(path)).filter(|_| own.iter().all(|it| it.exists()))
    }

    /// Every kind of file has it as a JSON string.
    fn command_in(&self, path: &Path) -> Option<String> {
        let text = fs::read_to_string(path).ok()?;
        let middle = text.find(&format!(" hook --agent {}", self.id))?;
        let (start, _) = text[..middle].rmatch_indices('"').find(|(at, _)| !text[..*at].ends_with('\\'))?;
        serde_json::Deserializer::from_str(&text[start..]).into_iter().next()?.ok()
    }
}

impl Catalog {
    /// The agent that a process is, unless it holds no conversation.
    pub fn agent_running_as(&self, program: &Program) -> Option<&Agent> {
        let agent =
            self.agents().find(|agent| !agent.is_acp && agent.spec.process.iter().any(|name| name.matches(program)))?;
        // An interpreter's words come first.
        let is_plain = program.words.iter().skip(1).take(2).any(|word| agent.plain_words().any(|plain| plain == word));
        let is_daemon = agent.spec.daemons.iter().any(|daemon| daemon.matches(program));
        (!is_plain && !is_daemon).then_some(agent)
    }
}
