//! What tells one host from another.

use std::path::{Path, PathBuf};

use agenthost_sys::files::read_text;

const FILE: &str = "host-id";
const DIGITS: usize = 32;

#[derive(Debug, Clone)]
pub struct Identity {
    /// It lasts as long as the state folder.
    pub id: String,
    /// The machine's name.
    pub name: String,
}

impl Identity {
    /// Makes an id if the folder has none. It lasts once [`Self::record`] is written.
    pub fn read(state_dir: &Path, random_hex: fn(usize) -> String) -> Self {
        let is_id = |id: &String| id.len() == DIGITS && id.bytes().all(|byte| byte.is_ascii_hexdigit());
        let kept = read_text(&state_dir.join(FILE)).ok().map(|text| text.trim().to_owned()).filter(is_id);
        Self { id: kept.unwrap_or_else(|| random_hex(DIGITS)), name: agenthost_sys::machine::name() }
    }

    /// A file and its contents.
    pub fn record(&self, state_dir: &Path) -> (PathBuf, Vec<u8>) {
        (state_dir.join(FILE), format!("{}\n", self.id).into_bytes())
    }
}
