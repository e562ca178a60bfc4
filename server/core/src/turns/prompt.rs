//! A prompt as text that no terminal can take for anything else, and how it is known again in an agent's hooks.

use std::sync::Arc;
use std::time::SystemTime;

use crate::policy::Policy;

/// How much of a prompt must reappear in an agent's version of it.
const GIST_CHARS: usize = 48;
/// How far into the agent's version that is looked for, which happens under the host's lock.
const SEARCHED_CHARS: usize = 16 << 10;

#[derive(Debug, Clone)]
pub struct Prompt {
    pub text: String,
    /// The caller wants it run as one of the agent's own commands, if it looks like one.
    pub as_command: bool,
    pub gist: String,
    /// Decides the questions of its turn.
    pub policy: Option<Arc<Policy>>,
    pub not_before: Option<SystemTime>,
    /// Set if it is to be tried again after a usage limit.
    pub retry: Option<Retry>,
}

#[derive(Debug, Clone, Default)]
pub struct Retry {
    /// How often it has been queued again.
    pub count: u32,
    /// The detail of its latest failure.
    pub failure: String,
    /// False from a failure until it is known to be a usage limit.
    pub is_judged: bool,
}

impl Retry {
    pub fn wanted() -> Self {
        Self { is_judged: true, ..Self::default() }
    }
}

impl Prompt {
    pub fn new(text: &str, as_command: bool) -> Self {
        let text = inert(text);
        Self {
            gist: letters(&text).take(GIST_CHARS).collect(),
            text,
            as_command,
            policy: None,
            not_before: None,
            retry: None,
        }
    }

    /// The agent has had it before, so it can no longer end as not delivered.
    pub(super) fn has_run(&self) -> bool {
        self.retry.as_ref().is_some_and(|retry| retry.count > 0 || !retry.is_judged)
    }

    pub(super) fn awaits_verdict(&self) -> bool {
        self.retry.as_ref().is_some_and(|retry| !retry.is_judged)
    }

    /// Agents trim, wrap and extend what they were given, so equality is too much to ask.
    pub fn resembles(&self, theirs: &str) -> bool {
        letters(theirs).take(SEARCHED_CHARS).collect::<String>().contains(&self.gist)
    }

    /// Tells apart prompts that begin alike, where the agent has kept all of the text.
    pub(super) fn is_wholly_in(&self, theirs: &str) -> bool {
        let ours: String = letters(&self.text).take(SEARCHED_CHARS / 2).collect();
        letters(theirs).take(SEARCHED_CHARS).collect::<String>().contains(&ours)
    }

    /// Only as much of it as is ever compared.
    pub(super) fn abridged(&self) -> Self {
        Self {
            text: letters(&self.text).take(SEARCHED_CHARS / 2).collect(),
            gist: self.gist.clone(),
            policy: None,
            retry: None,
            ..*self
        }
    }

    /// Tells a retry from another prompt under the same request id. It is stored, so it must stay FNV-1a.
    pub fn fingerprint(text: &str) -> u64 {
        text.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
    }
}

fn letters(text: &str) -> impl Iterator<Item = char> {
    text.chars().filter(|letter| letter.is_alphanumeric())
}

/// Line ends become LF, and other control characters their visible symbols, such as `␛`.
pub fn inert(text: &str) -> String {
    let visible = |sign: char| match sign {
        '\r' => '\n',
        '\n' | '\t' => sign,
        '\0'..' ' => char::from_u32(0x2400 + u32::from(sign)).unwrap_or(char::REPLACEMENT_CHARACTER),
        _ if sign.is_control() => char::REPLACEMENT_CHARACTER,
        _ => sign,
    };
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n").chars().map(visible).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrapped_and_retabbed_prompt_is_recognised_but_another_is_not() {
        let prompt = Prompt::new("fix\tthe test\n", false);
        assert!(prompt.resembles("\n\n<pasted_content id=\"bc2f\">\nfix    the test\n</pasted_content>"));
        assert!(!prompt.resembles("fix the build"));
    }

    #[test]
    fn a_fingerprint_is_the_one_that_format_1_stored() {
        assert_eq!(Prompt::fingerprint("a"), 0xaf63_dc4c_8601_ec8c);
    }
}
