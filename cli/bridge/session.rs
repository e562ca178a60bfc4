//! From the agent's start to a conversation that takes prompts.

use std::{env, path::PathBuf};

use agent_client_protocol_schema::{ProtocolVersion, v1::*};
use agenthost_server::bridge::{NEEDS_LOGIN, Plan};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{
    display::Display,
    peer::{Incoming, Peer, describe},
};

pub struct Session {
    pub id: String,
    pub cwd: PathBuf,
    pub can_resume: bool,
    pub was_resumed: bool,
    pub model: Option<String>,
}

/// What the agent's answer to `initialize` says of it.
pub struct Abilities {
    declared: AgentCapabilities,
    pub counts_tokens: bool,
}

pub enum Failure {
    Login(String),
    Refused(String),
    Closed,
}

pub struct Opener<'a> {
    pub peer: &'a mut Peer,
    pub plan: &'a Plan,
    pub display: &'a mut Display,
    /// How much of a conversation has been replayed.
    pub replayed: usize,
}

impl Failure {
    /// The bridge's exit code and last words.
    pub async fn explain(self, peer: &mut Peer) -> (i32, String) {
        match self {
            Self::Closed => peer.explain_exit().await,
            Self::Login(why) => (1, format!("{why}\n{NEEDS_LOGIN}")),
            Self::Refused(why) => (1, peer.with_errors(&why)),
        }
    }
}

impl Opener<'_> {
    pub async fn initialize(&mut self) -> Result<Abilities, Failure> {
        let capabilities = ClientCapabilities::new()
            .elicitation(ElicitationCapabilities::new().form(ElicitationFormCapabilities::new()))
            // Otherwise an agent may put its warnings into the reply.
            .session(ClientSessionCapabilities::new().notices(NoticeCapabilities::new()));
        let request = InitializeRequest::new(ProtocolVersion::V1)
            .client_capabilities(capabilities)
            .client_info(Implementation::new("agenthost", env!("CARGO_PKG_VERSION")));
        let greeting: InitializeResponse = self.call("initialize", request).await?;
        let protocol_version = greeting.protocol_version;
        if protocol_version != ProtocolVersion::V1 {
            return Err(Failure::Refused(format!(
                "The agent speaks ACP version {protocol_version}, and agenthost version 1."
            )));
        }
        let counts_tokens = self.plan.quirks.counts_tokens(&json!(greeting));
        Ok(Abilities { declared: greeting.agent_capabilities, counts_tokens })
    }

    /// Begins a conversation, or goes on with `earlier`.
    pub async fn open(&mut self, abilities: &Abilities, earlier: Option<&str>) -> Result<Session, Failure> {
        let can = &abilities.declared;
        let cwd = env::current_dir().map_err(|error| Failure::Refused(format!("The folder is gone: {error}.")))?;
        let has_resume = can.session_capabilities.resume.is_some() && !self.plan.quirks.loads_any_id;
        let opened: Value = match earlier.map(str::to_owned) {
            None => self.call("session/new", NewSessionRequest::new(&cwd)).await?,
            Some(id) if has_resume => self.call("session/resume", ResumeSessionRequest::new(id, &cwd)).await?,
            Some(id) if can.load_session => self.call("session/load", LoadSessionRequest::new(id, &cwd)).await?,
            Some(_) => return Err(Failure::Refused("The agent has no method to resume a conversation.".into())),
        };
        if let Some(id) = earlier.filter(|_| self.plan.quirks.loads_any_id && self.replayed == 0) {
            return Err(Failure::Refused(format!("The agent has no conversation {id}.")));
        }
        let id = earlier.or(opened["sessionId"].as_str()).filter(|id| !id.is_empty());
        let id = id.ok_or(Failure::Refused("The agent gave its conversation no id.".into()))?.to_owned();
        let model = self.choose_model(&id, &opened).await?;
        Ok(Session { id, cwd, can_resume: has_resume || can.load_session, was_resumed: earlier.is_some(), model })
    }

    /// Returns the model in use, if that is known.
    async fn choose_model(&mut self, session: &str, opened: &Value) -> Result<Option<String>, Failure> {
        let options = opened["configOptions"].as_array().into_iter().flatten();
        let option = options.filter_map(|it| serde_json::from_value(it.clone()).ok()).find_map(model_option);
        let Some(wanted) = &self.plan.model else {
            return Ok(option
                .map(|(_, current, _)| current)
                .or(opened["models"]["currentModelId"].as_str().map(Into::into)));
        };
        let (outcome, known) = match option {
            Some((id, _, known)) => {
                let value = SessionConfigOptionValue::from(SessionConfigValueId::new(wanted.as_str()));
                let request = SetSessionConfigOptionRequest::new(session.to_owned(), id, value);
                (self.call::<Value>("session/set_config_option", request).await, known)
            }
            // The method that config options have replaced.
            None if opened["models"].is_object() => {
                (self.call("session/set_model", json!({"sessionId": session, "modelId": wanted})).await, Vec::new())
            }
            None => return Err(Failure::Refused("The agent takes no model over ACP. Leave out `model`.".into())),
        };
        match outcome {
            Err(Failure::Refused(why)) if !known.is_empty() => {
                Err(Failure::Refused(format!("{why} Its models include {}.", known[..known.len().min(12)].join(", "))))
            }
            outcome => outcome.map(|_| Some(wanted.clone())),
        }
    }

    async fn call<T: DeserializeOwned>(&mut self, method: &str, params: impl Serialize) -> Result<T, Failure> {
        let awaited = self.peer.request(method, params);
        let refused = |why: String| Failure::Refused(format!("The agent refused {method}: {why}."));
        loop {
            match self.peer.next().await {
                Incoming::Response { id, outcome } if id == awaited => {
                    return match outcome {
                        Ok(result) => serde_json::from_str(result.get()).map_err(|error| refused(error.to_string())),
                        Err(error) if error.code == ErrorCode::AuthRequired => Err(Failure::Login(describe(&error))),
                        Err(error) if self.plan.quirks.is_login_error(&describe(&error)) => {
                            Err(Failure::Login(describe(&error)))
                        }
                        Err(error) => Err(refused(describe(&error))),
                    };
                }
                Incoming::Request { id, .. } => self.peer.refuse(&id, &Error::method_not_found()),
                Incoming::Notification { params, .. } => self.replay(params.get()),
                Incoming::Closed => return Err(Failure::Closed),
                // A picture in a conversation that is replayed can be of any size.
                Incoming::Unreadable(what) if method != "session/load" => {
                    return Err(Failure::Refused(format!("The agent {what}.")));
                }
                Incoming::Unreadable(_) | Incoming::Response { .. } => {}
            }
        }
    }

    fn replay(&mut self, params: &str) {
        match serde_json::from_str(params).map(|it: SessionNotification| it.update) {
            Ok(SessionUpdate::UserMessageChunk(chunk)) => self.display.prompt(text_of(&chunk.content)),
            Ok(SessionUpdate::AgentMessageChunk(chunk)) => self.display.speech(text_of(&chunk.content)),
            Ok(SessionUpdate::ToolCall(call)) => self.display.remark('•', &call.title),
            _ => return,
        }
        self.replayed += 1;
        self.display.draw(None);
    }
}

/// Its id, its value, and all that it takes.
fn model_option(option: SessionConfigOption) -> Option<(SessionConfigId, String, Vec<String>)> {
    let SessionConfigKind::Select(select) = option.kind else { return None };
    let options = match select.options {
        SessionConfigSelectOptions::Ungrouped(options) => options,
        SessionConfigSelectOptions::Grouped(groups) => groups.into_iter().flat_map(|group| group.options).collect(),
        _ => Vec::new(),
    };
    let known = options.iter().map(|option| option.value.to_string()).collect();
    let is_model = option.category == Some(SessionConfigOptionCategory::Model) && option.id.to_string() != "provider";
    is_model.then(|| (option.id, select.current_value.to_string(), known))
}

pub fn text_of(block: &ContentBlock) -> &str {
    match block {
        ContentBlock::Text(text) => &text.text,
        ContentBlock::ResourceLink(link) => &link.uri,
        _ => "",
    }
}
