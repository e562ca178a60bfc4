//! The loopback listener that `agenthost dashboard` opens, and signing in to it.
//!
//! The listener has a token of its own, which is never shown. A link carries a one-time code, which the page trades
//! for that token, so the browser's history holds nothing of use. The page makes a [key](super::tabs) of the token, and
//! never sends it.

use std::collections::VecDeque;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io};

use agenthost_core::{Reason, Result};
use agenthost_sys::files::{read_text, refresh, write_atomically};
use agenthost_sys::ports::Leftovers;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;
use tokio::sync::Notify;

use super::tabs::PORT_IS_SHARED;
use super::{Guard, Page};
use crate::rpc::tcp::TcpListener;
use crate::secrets::random_hex;

pub const CODE_LIFETIME: Duration = Duration::from_secs(300);
const RECORD: &str = "dashboard.json";
const REDIRECT: &str = "dashboard.html";
const MAX_CODES: usize = 32;
const SECRET_DIGITS: usize = 64;

/// Kept in the state folder until the host stops, so that open tabs outlive a crash or a restart.
#[derive(Clone, Serialize, Deserialize)]
struct Record {
    port: u16,
    token: String,
}

pub struct Dashboard {
    page: Page,
    state_dir: PathBuf,
    state: Mutex<State>,
    bound: Notify,
}

#[derive(Default)]
struct State {
    record: Option<Record>,
    /// Bound, and not yet taken by [`Dashboard::listener`].
    listener: Option<TcpListener>,
    leftovers: Option<Leftovers>,
    codes: Codes,
}

impl Dashboard {
    /// Listens again where the last host did, if that one did not get to stop.
    pub fn new(page: Page, state_dir: &Path) -> Self {
        let this = Self { page, state_dir: state_dir.to_owned(), state: Mutex::default(), bound: Notify::new() };
        let record = read_text(&state_dir.join(RECORD)).ok().and_then(|text| serde_json::from_str(&text).ok());
        if let Some(record) = record.filter(|record: &Record| record.token.len() == SECRET_DIGITS)
            && let Err(error) = this.listen(&mut this.state.lock(), record)
        {
            // Tabs with the released page send the token itself to whatever has the port now.
            forget_dashboard(state_dir);
            tracing::warn!(%error, "could not reopen the dashboard's port; run `agenthost dashboard` again");
        }
        this
    }

    /// Listens, if it does not yet, and returns a link and a file that leads to it. `port` 0 is any. It blocks.
    pub fn open(&self, port: u16) -> Result<(String, PathBuf)> {
        self.page.find()?;
        let failed = |what: String| Reason::DashboardUnavailable.because(what);
        let mut state = self.state.lock();
        let port = match &state.record {
            Some(open) if port == 0 || port == open.port => open.port,
            Some(Record { port, .. }) => {
                return Err(failed(format!("The dashboard is already open on port {port}. Leave the port out.")));
            }
            None => self
                .listen(&mut state, Record { port, token: random_hex(SECRET_DIGITS) })
                .map_err(|error| failed(format!("Could not listen on port {port}: {error}. Choose another port.")))?,
        };
        // A browser could send the code to that program.
        if state.leftovers.as_ref().is_some_and(Leftovers::remain) {
            return Err(failed(PORT_IS_SHARED.into()));
        }
        let url = format!("http://{}:{port}/#code={}", Ipv4Addr::LOCALHOST, state.codes.issue(Instant::now()));
        let record = serde_json::to_string(&state.record).unwrap_or_default();
        drop(state);

        let redirect = format!("<!doctype html><meta http-equiv=\"refresh\" content=\"0; url={url}\">\n");
        for (file, contents) in [(self.state_dir.join(RECORD), record), (self.state_dir.join(REDIRECT), redirect)] {
            write_atomically(&file, contents.as_bytes(), 0o600)
                .map_err(|error| failed(format!("Could not write {file:?}: {error}. Check the state folder.")))?;
        }
        Ok((url, self.state_dir.join(REDIRECT)))
    }

    /// Writes the record again, if the dashboard is open and the file is gone. It blocks.
    pub fn put_back(&self) -> io::Result<()> {
        let Some(record) = self.state.lock().record.clone() else { return Ok(()) };
        refresh(&self.state_dir.join(RECORD), &serde_json::to_vec(&record)?, 0o600)
    }

    fn listen(&self, state: &mut State, Record { port, token }: Record) -> io::Result<u16> {
        let listener = std::net::TcpListener::bind(SocketAddr::from((Ipv4Addr::LOCALHOST, port)))?;
        listener.set_nonblocking(true)?;
        let address = listener.local_addr()?;
        let listener = tokio::net::TcpListener::from_std(listener)?;
        state.leftovers = Some(Leftovers::at(address));
        state.record = Some(Record { port: address.port(), token: token.clone() });
        state.listener = Some(TcpListener { address, listener, token, tls: None, guard: Guard::default() });
        self.bound.notify_one();
        tracing::info!(%address, "serving the dashboard");
        Ok(address.port())
    }

    /// `None` unless it is open.
    pub fn port(&self) -> Option<u16> {
        self.state.lock().record.as_ref().map(|record| record.port)
    }

    /// Waits until the dashboard is opened. There is one listener at most.
    pub async fn listener(&self) -> Option<TcpListener> {
        self.bound.notified().await;
        self.state.lock().listener.take()
    }

    /// The token, for a code that is still good.
    pub(super) fn redeem(&self, code: &str) -> Option<String> {
        let mut state = self.state.lock();
        let good = state.codes.redeem(code, Instant::now());
        state.record.as_ref().filter(|_| good).map(|record| record.token.clone())
    }
}

/// The next host will not listen, and will not know the token.
pub fn forget_dashboard(state_dir: &Path) {
    for name in [RECORD, REDIRECT] {
        fs::remove_file(state_dir.join(name)).ok();
    }
}

/// Each with the time that it was issued, oldest first.
#[derive(Default)]
struct Codes(VecDeque<(String, Instant)>);

impl Codes {
    fn issue(&mut self, now: Instant) -> String {
        if self.0.len() == MAX_CODES {
            self.0.pop_front();
        }
        let code = random_hex(SECRET_DIGITS);
        self.0.push_back((code.clone(), now));
        code
    }

    fn redeem(&mut self, code: &str, now: Instant) -> bool {
        let index = self.0.iter().position(|(known, _)| known.as_bytes().ct_eq(code.as_bytes()).into());
        index.and_then(|index| self.0.remove(index)).is_some_and(|(_, issued)| now < issued + CODE_LIFETIME)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_works_once_and_only_while_fresh() {
        let (mut codes, now) = (Codes::default(), Instant::now());
        let (first, second) = (codes.issue(now), codes.issue(now));
        assert!(!codes.redeem("", now));
        assert!(codes.redeem(&first, now + CODE_LIFETIME / 2));
        assert!(!codes.redeem(&first, now + CODE_LIFETIME / 2));
        assert!(!codes.redeem(&second, now + CODE_LIFETIME));
    }

    #[test]
    fn only_the_latest_codes_are_kept() {
        let (mut codes, now) = (Codes::default(), Instant::now());
        let issued: Vec<_> = (0..=MAX_CODES).map(|_| codes.issue(now)).collect();
        assert!(!codes.redeem(&issued[0], now));
        assert!(codes.redeem(&issued[1], now));
    }
}
