//! `tokens.json`, the stored form of the named tokens.

use std::io;
use std::path::Path;
use std::time::SystemTime;

use agenthost_sys::files::{read_text, write_atomically};
use serde::{Deserialize, Serialize};

use super::Scope;

const FORMAT: u32 = 1;

/// An unknown key may be a restriction, so it is never skipped.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Record {
    pub name: String,
    /// Of the secret, in hex. The secret is random, so a slow hash would add nothing.
    pub sha256: String,
    pub scope: Scope,
    pub workspace: Option<String>,
    #[serde(with = "humantime_serde")]
    pub created_at: SystemTime,
    #[serde(default, with = "humantime_serde")]
    pub expires_at: Option<SystemTime>,
    /// Seals the cursors that the token is given. It lets nobody in.
    pub cursor_key: String,
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    format: u32,
    #[serde(default)]
    tokens: T,
}

/// A missing or empty file holds none.
pub fn read(path: &Path) -> io::Result<Vec<Record>> {
    let text = match read_text(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
        outcome => outcome?,
    };
    if text.trim().is_empty() {
        return Ok(Vec::new());
    }
    let Stored { format, .. } = serde_json::from_str::<Stored<serde::de::IgnoredAny>>(&text)?;
    if format > FORMAT {
        return Err(io::Error::other(format!("it has format {format}, from a newer agenthost")));
    }
    Ok(serde_json::from_str::<Stored<_>>(&text)?.tokens)
}

pub fn write(path: &Path, tokens: &[Record]) -> io::Result<()> {
    write_atomically(path, (serde_json::to_string_pretty(&Stored { format: FORMAT, tokens })? + "\n").as_bytes(), 0o600)
}
