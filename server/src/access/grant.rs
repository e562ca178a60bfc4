//! The rights of one named token, for as long as it has them.

use std::fmt;
use std::time::{Duration, SystemTime};

use agenthost_core::Reason;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;
use tonic::Status;

use crate::error::status;
use crate::secrets::random;

/// Timers stand still while a machine sleeps, so the clock is read again this often.
const CLOCK_CHECK: Duration = Duration::from_secs(15);
/// A sealed text is padded to a multiple of this, so that its length does not count digits.
const SEAL_BLOCK: usize = 64;

/// Each includes those before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    Read,
    Prompt,
    Admin,
}

impl fmt::Display for Scope {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&agenthost_core::variant_name(*self))
    }
}

pub struct Grant {
    pub name: String,
    pub scope: Scope,
    pub workspace: Option<String>,
    pub(super) expires_at: Option<SystemTime>,
    pub(super) cursor_key: String,
    pub(super) revoked: CancellationToken,
}

impl Grant {
    pub(super) fn is_unlimited(&self) -> bool {
        self.scope == Scope::Admin && self.workspace.is_none()
    }

    /// Fails with UNAUTHENTICATED once the token is revoked or has expired.
    pub fn check(&self) -> Result<(), Status> {
        let what = if self.revoked.is_cancelled() {
            "was revoked"
        } else if self.expires_at.is_some_and(|at| at <= SystemTime::now()) {
            "has expired"
        } else {
            return Ok(());
        };
        let fix = "The host's user makes a new one with `agenthost token create`.";
        Err(status(Reason::Unauthenticated.because(format!("The token {} {what}. {fix}", self.name))))
    }

    /// Waits until [`Self::check`] fails.
    pub(super) async fn ended(&self) -> Status {
        loop {
            if let Err(ended) = self.check() {
                return ended;
            }
            let left = self.expires_at.map(|at| at.duration_since(SystemTime::now()).unwrap_or_default());
            crate::time::within(left.map(|left| left.min(CLOCK_CHECK)), self.revoked.cancelled()).await;
        }
    }

    /// Encrypts a cursor, never twice alike. An empty one stays empty.
    pub(super) fn seal(&self, cursor: &str) -> String {
        if cursor.is_empty() {
            return String::new();
        }
        let nonce: [u8; NONCE_LEN] = std::array::from_fn(|_| random() as u8);
        let mut bytes = cursor.as_bytes().to_vec();
        bytes.resize(bytes.len().next_multiple_of(SEAL_BLOCK), 0);
        let sealed = self.key().seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::empty(), &mut bytes);
        sealed.map(|()| BASE64_URL_SAFE_NO_PAD.encode([&nonce[..], &bytes].concat())).unwrap_or_default()
    }

    /// `None` for a text that [`Self::seal`] did not make. A token with no workspace has no sealed cursors.
    pub(super) fn unseal(&self, sealed: &str) -> Option<String> {
        if sealed.is_empty() || self.workspace.is_none() {
            return Some(sealed.into());
        }
        let mut bytes = BASE64_URL_SAFE_NO_PAD.decode(sealed).ok()?;
        let (nonce, bytes) = bytes.split_first_chunk_mut()?;
        let cursor = self.key().open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::empty(), bytes).ok()?;
        Some(std::str::from_utf8(cursor).ok()?.trim_end_matches('\0').into())
    }

    fn key(&self) -> LessSafeKey {
        let key = UnboundKey::new(&CHACHA20_POLY1305, digest(&SHA256, self.cursor_key.as_bytes()).as_ref());
        LessSafeKey::new(key.expect("a SHA-256 digest is as long as a key"))
    }
}
