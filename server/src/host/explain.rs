//! Why a terminal's status is what it is.

use std::sync::Arc;

use super::{Host, state::not_found};
use crate::{
    bindings::{self, Binding},
    catalog::Agent,
    error::Result,
    ids::TerminalId,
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
            let launch = state
                .terminals
                .get(id)
                .filter(|entry| entry.launching)
                .and_then(|entry| entry.hosted()?.launch.as_ref());
            (journal, state.bindings.map().get(id).cloned(), launch.map(|launch| launch.stamp.agent.clone()))
        };
        let agent = binding.as_ref().map(|binding| &binding.agent).or(launched.as_ref());
        let agent = agent.and_then(|agent| self.catalog.agent(agent).ok());
        let mut hints = Vec::new();
        if !journal.heard_hook {
            hints.push(silent_hooks_hint(
                agent.map(|agent| &**agent),
                agent.is_some_and(|agent| agent.hooks_installed(&self.environment)),
            ));
        }
        Ok(Explanation { binding, entries: journal.entries.into(), hints })
    }
}

pub fn silent_hooks_hint(agent: Option<&Agent>, is_installed: bool) -> String {
    let reasons = match agent {
        None => "If an agent runs there, it was started past the host's shim (by a full path, or in an external \
                 terminal), and `agenthost hooks install` gives it hooks; or its settings switch hooks off."
            .to_owned(),
        Some(agent) if agent.can_install() && !agent.has_shim() && !is_installed => {
            format!("Run `agenthost hooks install {}`.", agent.id)
        }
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
