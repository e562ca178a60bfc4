//! Ids, checked once where they enter the host.

use std::fmt;
use std::sync::Arc;

use crate::error::{Error, Reason, Result};
use crate::text::quoted;

macro_rules! id {
    ($(#[$doc:meta])* $name:ident, $field:literal, $max:literal, $check:ident) => {
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Deserialize)]
        #[serde(try_from = "String")]
        pub struct $name(Arc<str>);

        impl $name {
            pub fn new(text: &str) -> Result<Self> {
                check_length($field, text, $max)?;
                $check($field, text)?;
                Ok(Self(text.into()))
            }

            /// An empty string means unset.
            pub fn optional(text: &str) -> Result<Option<Self>> {
                (!text.is_empty()).then(|| Self::new(text)).transpose()
            }

            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl TryFrom<String> for $name {
            type Error = Error;

            fn try_from(text: String) -> Result<Self> {
                Self::new(&text)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

id!(WorkspaceId, "workspace_id", 1024, no_nul);
id!(TerminalId, "terminal_id", 256, no_nul);
id!(AgentId, "agent_id", 64, plain_name);
id! {
    /// What a caller calls one live agent.
    AgentName, "name", 64, plain_name
}
id! {
    /// An agent's own id for a conversation. The API calls it the agent's session id.
    ConversationId, "agent_session_id", 256, no_nul
}
id!(DefinitionId, "definition_id", 256, definition);
id!(ReuseKey, "reuse_key", 256, no_nul);
id!(TurnId, "turn_id", 256, no_nul);
id!(UiSessionId, "ui_session_id", 256, no_nul);
id!(SessionKey, "session_key", 256, no_nul);
id! {
    /// The id of a background process, which is not its pid.
    BackgroundId, "process_id", 256, no_nul
}
id!(RequestId, "request_id", 256, no_nul);

const HOSTED_PREFIX: &str = "aht-";
const CUSTOM_PREFIX: &str = "custom:";

/// The SHA-256 of a launch token, in hex: the only form in which the host keeps one.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TokenHash(pub String);

macro_rules! made_by_host {
    ($($name:ident: $prefix:expr),*) => {$(
        impl $name {
            pub fn from_random(random: u64) -> Self {
                Self(format!("{}{random:016x}", $prefix).into())
            }
        }
    )*};
}

made_by_host!(TerminalId: HOSTED_PREFIX, TurnId: "turn-", UiSessionId: "ui-", BackgroundId: "proc-");

impl TerminalId {
    /// Whether some run of the host made this id. Such an id never names an external terminal.
    pub fn is_host_made(&self) -> bool {
        let random = self.0.strip_prefix(HOSTED_PREFIX);
        random.is_some_and(|random| random.len() == 16 && random.bytes().all(|byte| byte.is_ascii_hexdigit()))
    }
}

impl DefinitionId {
    pub fn is_custom(&self) -> bool {
        self.0.starts_with(CUSTOM_PREFIX)
    }
}

impl From<&AgentId> for DefinitionId {
    fn from(agent: &AgentId) -> Self {
        Self(agent.0.clone())
    }
}

fn check_length(field: &str, text: &str, max: usize) -> Result<()> {
    match text.len() {
        0 => Err(Error::invalid(format!("`{field}` is required. Set it to a non-empty text."))),
        len if len > max => Err(Error::invalid(format!("`{field}` is {len} bytes long. Use at most {max}."))),
        _ => Ok(()),
    }
}

/// Ids and commands travel in environments and arguments, which cannot hold NUL.
pub fn no_nul(field: &str, text: &str) -> Result<()> {
    if text.contains('\0') {
        return Err(Error::invalid(format!("`{field}` holds a NUL character. Remove it.")));
    }
    Ok(())
}

fn is_plain_name(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}

fn plain_name(field: &str, text: &str) -> Result<()> {
    let fix = "Use letters, digits, `.`, `_` and `-`, and start with a letter or a digit.";
    if is_plain_name(text) { Ok(()) } else { Err(Error::invalid(format!("`{field}` is {}. {fix}", quoted(text)))) }
}

fn definition(field: &str, text: &str) -> Result<()> {
    let well_formed = match text.strip_prefix(CUSTOM_PREFIX) {
        Some(name) => !name.is_empty() && !name.contains(char::is_control),
        None => is_plain_name(text),
    };
    let fault = || format!("`{field}` is {}. Use an agent's id or `custom:<name>`.", quoted(text));
    if well_formed { Ok(()) } else { Err(Reason::BadDefinition.because(fault())) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn length_limits_are_inclusive() {
        assert!(WorkspaceId::new(&"w".repeat(1024)).is_ok());
        assert!(WorkspaceId::new(&"w".repeat(1025)).unwrap_err().message.contains("at most 1024"));
    }

    #[test]
    fn only_generated_terminal_ids_count_as_host_made() {
        assert!(TerminalId::from_random(7).is_host_made());
        assert!(!TerminalId::new("aht-pane-1").unwrap().is_host_made());
    }

    #[test]
    fn a_definition_is_an_agent_or_a_named_custom_one() {
        for (text, valid) in [("claude", true), ("custom:a b", true), ("custom:", false), ("x:y", false), ("-x", false)]
        {
            assert_eq!(DefinitionId::new(text).is_ok(), valid, "{text}");
        }
    }
}
