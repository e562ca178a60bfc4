//! Picks the effects that a person may want to be told of, and words them.

use std::time::SystemTime;

use agenthost_core::{
    AgentId, Brief, Change, Effect, Happening, RemovalReason, TerminalId, TurnEvent, TurnStatus, WorkspaceId, clip,
    visible,
};

use super::Handles;
use crate::notify::{Notice, Occasion};

const MAX_TEXT: usize = 1000;

struct Subject<'a> {
    workspace: &'a WorkspaceId,
    terminal: &'a TerminalId,
    agent: &'a AgentId,
    brief: &'a Brief,
}

pub fn notice_of(effect: &Effect, state: &agenthost_core::State, handles: &Handles) -> Option<Notice> {
    match effect {
        Effect::Published(Change::Removed(_, RemovalReason::TerminalDisposed | RemovalReason::Cleared)) => None,
        Effect::Published(Change::Removed(binding, reason)) => {
            Some(Subject::from(&**binding).notice(Occasion::Exited, reason.describe()))
        }
        Effect::Happened(happening) => {
            let Happening { turn, binding, facts, what, .. } = &**happening;
            let (occasion, text, question_id) = match what {
                // The last host has told of the questions that this one takes over.
                TurnEvent::Asked(_) if handles.is_adopting => return None,
                TurnEvent::Asked(open) => (Occasion::Waiting, &*open.question.content.text, open.id.clone()),
                TurnEvent::Ended(end) if end.status == TurnStatus::Completed => {
                    (Occasion::Finished, &*end.reply, String::new())
                }
                TurnEvent::Ended(end) if end.status == TurnStatus::Failed || end.timed_out => {
                    (Occasion::Failed, &*end.detail, String::new())
                }
                _ => return None,
            };
            let terminal = facts.as_ref().map(|facts| &facts.terminal);
            let binding = binding.as_ref().or_else(|| state.binding(terminal?).ok());
            let launched = || {
                let spec = &handles.hosted.get(terminal?)?.spec;
                let agent = &spec.launch.as_ref()?.identity.agent;
                Some(Subject { workspace: &spec.workspace, terminal: &spec.id, agent, brief: spec.brief() })
            };
            let subject = binding.map(|binding| Subject::from(&**binding)).or_else(launched)?;
            Some(Notice { turn_id: turn.to_string(), question_id, ..subject.notice(occasion, text) })
        }
        _ => None,
    }
}

impl<'a> From<&'a agenthost_core::Binding> for Subject<'a> {
    fn from(it: &'a agenthost_core::Binding) -> Self {
        Self { workspace: &it.workspace, terminal: &it.terminal, agent: &it.agent, brief: it.brief() }
    }
}

impl Subject<'_> {
    fn notice(&self, event: Occasion, text: &str) -> Notice {
        let name = self.brief.name.as_ref().map(ToString::to_string);
        let verb = match event {
            Occasion::Waiting => "needs you",
            Occasion::Finished => "finished",
            Occasion::Failed => "failed",
            Occasion::Exited => "exited",
        };
        let place = self.workspace.as_str().trim_end_matches('/').rsplit('/').next().unwrap_or_default();
        Notice {
            event,
            title: visible(&format!("{} {verb} in {place}", name.as_deref().unwrap_or(self.agent.as_str()))),
            text: visible(&clip(text, MAX_TEXT)),
            at: humantime::format_rfc3339_millis(SystemTime::now()).to_string(),
            workspace_id: self.workspace.to_string(),
            terminal_id: self.terminal.to_string(),
            agent_id: self.agent.to_string(),
            name: name.unwrap_or_default(),
            turn_id: String::new(),
            question_id: String::new(),
        }
    }
}
