//! Why a terminal's status is what it is.

use std::sync::Arc;

use super::{Host, state::not_found};
use crate::{
    bindings::{self, Binding},
    catalog::Agent,
    error::Result,
    ids::TerminalId,
    terminal::Environment,
};

pub struct Explanation {
    pub binding: Option<Arc<Binding>>,
    pub entries: Vec<bindings::Entry>,
    pub hints: Vec<String>,
}

impl Host {
    pub fn explain(&self, id: &TerminalId) -> Result<Explanation> {
        let (journal, binding, launched) = {
            let state = self.lock();
            let journal = state.bindings.journal(id).ok_or_else(|| not_found(id))?.clone();
            let launch = state.launches.values().flatten().find(|launch| launch.hosted.id == *id);
            (journal, state.bindings.map().get(id).cloned(), launch.map(|launch| launch.wanted.agent.clone()))
        };
        let agent = binding.as_ref().map(|binding| &binding.agent).or(launched.as_ref());
        let agent = agent.and_then(|agent| self.catalog.agent(agent).ok());
        let mut hints = Vec::new();
        if !journal.heard_hook {
            hints.push(silent_hooks_hint(agent.map(|agent| &**agent), &self.environment));
        }
        Ok(Explanation { binding, entries: journal.entries.into(), hints })
    }
}

pub fn silent_hooks_hint(agent: Option<&Agent>, env: &Environment) -> String {
    let reasons = match agent {
        None => "If an agent runs there, it was started past the host's shim (by a full path, or in an external \
                 terminal), and `agenthost hooks install` gives it hooks; or its settings switch hooks off."
            .to_owned(),
        Some(agent) if agent.lacks_hooks(env) => format!("Run `agenthost hooks install {}`.", agent.id),
        Some(agent) if agent.has_shim() || agent.can_install() => format!(
            "{}its settings may switch hooks off or leave them untrusted, or its command may go past the host's \
             shim: start it by its plain name, with PATH intact.",
            if agent.spec.ready.hook {
                "It may be at a start-up screen, "
            } else {
                "That is normal until its first prompt. After one, "
            }
        ),
        Some(agent) => format!(
            "Its command must run `\"$AGENTHOST_BIN\" hook --agent {} --event SessionStart` when it is ready, with \
             the AGENTHOST_* variables intact.",
            agent.id
        ),
    };
    format!("No hook was seen from this terminal. {reasons}")
}
