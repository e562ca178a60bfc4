//! Ids, checked once where they enter the host.

use std::{fmt, sync::Arc};

use crate::{
    error::{Error, Reason, Result},
    text::quoted,
};

macro_rules! id {
    ($(#[$doc:meta])* $name:ident, $field:literal, $max:literal, $check:expr) => {
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        #[serde(try_from = "String")]
        pub struct $name(Arc<str>);

        #[allow(dead_code, reason = "not every id needs every method")]
        impl $name {
            pub fn new(text: &str) -> Result<Self> {
                check_length($field, text, $max)?;
                let check: fn(&str, &str) -> Result<()> = $check;
                check($field, text)?;
                Ok(Self(text.into()))
            }

            /// Like [`Self::optional`], for a field of another name.
            pub fn optional_in(field: &str, text: &str) -> Result<Option<Self>> {
                Self::optional(text).map_err(|error| error.reason.because(error.message.replacen($field, field, 1)))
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
id!(
    /// An agent's own id for a conversation.
    SessionId,
    "agent_session_id",
    256,
    no_nul
);
id!(DefinitionId, "definition_id", 256, definition);
id!(ReuseKey, "reuse_key", 256, no_nul);
id!(TurnId, "turn_id", 256, no_nul);
id!(UiSessionId, "ui_session_id", 256, no_nul);
id!(SessionKey, "session_key", 256, no_nul);
id!(
    /// The id of a background process, which is not its pid.
    BackgroundId,
    "process_id",
    256,
    no_nul
);
id!(RequestId, "request_id", 256, no_nul);

const HOSTED_PREFIX: &str = "aht-";
const CUSTOM_PREFIX: &str = "custom:";
const RANDOM_BYTES: usize = 8;

impl TerminalId {
    pub fn generate() -> Self {
        Self(format!("{HOSTED_PREFIX}{}", random_hex(RANDOM_BYTES)).into())
    }

    /// Whether some run of the host made this id. Such an id never names an external terminal.
    pub fn is_host_made(&self) -> bool {
        self.0
            .strip_prefix(HOSTED_PREFIX)
            .is_some_and(|rest| rest.len() == 2 * RANDOM_BYTES && rest.bytes().all(|byte| byte.is_ascii_hexdigit()))
    }
}

impl TurnId {
    pub fn generate() -> Self {
        Self(format!("turn-{}", random_hex(RANDOM_BYTES)).into())
    }
}

impl UiSessionId {
    pub fn generate() -> Self {
        Self(format!("ui-{}", random_hex(RANDOM_BYTES)).into())
    }
}

impl BackgroundId {
    pub fn generate() -> Self {
        Self(format!("proc-{}", random_hex(RANDOM_BYTES)).into())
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

/// Unguessable hex text of twice `bytes` characters.
pub fn random_hex(bytes: usize) -> String {
    let mut random = vec![0; bytes];
    getrandom::fill(&mut random).expect("the OS has a source of randomness");
    hex(&random)
}

/// The only form in which the host keeps a launch token.
pub fn token_hash(token: &str) -> String {
    hex(ring::digest::digest(&ring::digest::SHA256, token.as_bytes()).as_ref())
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn check_length(field: &str, text: &str, max: usize) -> Result<()> {
    match text.len() {
        0 => Err(Error::invalid(format!("`{field}` is required. Set it to a non-empty text."))),
        len if len > max => Err(Error::invalid(format!("`{field}` is {len} bytes long. Use at most {max}."))),
        _ => Ok(()),
    }
}

/// Ids travel in environments and arguments, which cannot hold NUL.
fn no_nul(field: &str, text: &str) -> Result<()> {
    match text.contains('\0') {
        true => Err(Error::invalid(format!("`{field}` holds a NUL character. Remove it."))),
        false => Ok(()),
    }
}

fn is_plain_name(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}

fn plain_name(field: &str, text: &str) -> Result<()> {
    match is_plain_name(text) {
        true => Ok(()),
        false => Err(Error::invalid(format!(
            "`{field}` is {}. Use letters, digits, `.`, `_` and `-`, and start with a letter or a digit.",
            quoted(text)
        ))),
    }
}

fn definition(field: &str, text: &str) -> Result<()> {
    let well_formed = match text.strip_prefix(CUSTOM_PREFIX) {
        Some(name) => !name.is_empty() && !name.contains(char::is_control),
        None => is_plain_name(text),
    };
    match well_formed {
        true => Ok(()),
        false => Err(Reason::BadDefinition
            .because(format!("`{field}` is {}. Use an agent's id or `custom:<name>`.", quoted(text)))),
    }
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
        assert!(TerminalId::generate().is_host_made());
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
