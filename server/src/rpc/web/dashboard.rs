//! The loopback listener that `agenthost dashboard` opens, and signing in to it.
//!
//! The listener has a token of its own, which is never shown. A link carries a one-time code, which the page trades
//! for that token, so the browser's history holds nothing of use. The page makes a [key](super::tabs) of the token, and
//! never sends it.

use std::collections::VecDeque;
use std::net::{Ipv4Addr, SocketAddr};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, io};

use agenthost_core::{Reason, Result};
use agenthost_sys::files::{read_text, refresh, write_atomically};
use agenthost_sys::ports::Leftovers;
use agenthost_sys::slow;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;
use tokio::sync::Notify;

use super::tabs::PORT_IS_SHARED;
use super::{Guard, Page};
use crate::rpc::tcp::TcpListener;
use crate::secrets::{random, random_hex};

pub const CODE_LIFETIME: Duration = Duration::from_secs(300);
const RECORD: &str = "dashboard.json";
const REDIRECT: &str = "dashboard.html";
const MAX_CODES: usize = 32;
const SECRET_DIGITS: usize = 64;
/// Below those that the system hands to outgoing connections, any of which could take the port while no host runs.
const QUIET_PORTS: Range<u16> = 20_000..32_000;
const PORTS_TO_TRY: usize = 8;
const FORMAT: u32 = 1;

/// Kept in the state folder, so that a bookmark and its sign-in outlive the host.
#[derive(Clone, Serialize, Deserialize)]
struct Record {
    /// 0 is from release 0.1.0, whose page sends the token itself to whatever has the port.
    #[serde(default)]
    format: u32,
    port: u16,
    /// Empty once it is dropped. The next dashboard then only prefers the port.
    token: String,
}

impl Record {
    fn read(state_dir: &Path) -> Option<Self> {
        serde_json::from_str(&read_text(&state_dir.join(RECORD)).ok()?).ok()
    }

    fn drop_token(&self, state_dir: &Path) {
        let record = serde_json::to_vec(&Self { token: String::new(), ..self.clone() }).unwrap_or_default();
        if write_atomically(&state_dir.join(RECORD), &record, 0o600).is_err() {
            forget(state_dir);
        }
    }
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
    /// The record is to go when this host does.
    is_closing: bool,
}

impl Dashboard {
    /// Listens again where the last host did.
    pub fn new(page: Page, state_dir: &Path) -> Self {
        let this = Self { page, state_dir: state_dir.to_owned(), state: Mutex::default(), bound: Notify::new() };
        if let Some(record) = Record::read(state_dir).filter(|record| record.token.len() == SECRET_DIGITS)
            && let Err(error) = this.listen(&mut this.state.lock(), record.clone())
        {
            // Whatever has the port now can serve a page of its own to a browser that is signed in.
            record.drop_token(state_dir);
            tracing::warn!(%error, "could not reopen the dashboard's port; run `agenthost dashboard` again");
        }
        this
    }

    /// Listens, if it does not yet, and returns a link and a file that leads to it. `port` 0 is any. It blocks.
    pub fn open(&self, port: u16) -> Result<(String, PathBuf)> {
        self.page.check()?;
        let failed = |what: String| Reason::DashboardUnavailable.because(what);
        let mut state = self.state.lock();
        let port = match &state.record {
            Some(open) if port == 0 || port == open.port => open.port,
            Some(Record { port, .. }) => {
                return Err(failed(format!("The dashboard is already open on port {port}. Leave the port out.")));
            }
            None => self
                .listen_anew(&mut state, port)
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

    /// Has the record go with this host, which `restart` ends if the dashboard is open.
    pub async fn close(self: Arc<Self>, restart: impl Future<Output = Result<()>>) -> Result<()> {
        if self.state.lock().record.is_none() {
            slow::blocking(move || forget(&self.state_dir)).await;
            return Ok(());
        }
        self.state.lock().is_closing = true;
        restart.await.inspect_err(|_| self.state.lock().is_closing = false)
    }

    /// Leaves the record as the next host should find it.
    pub fn finish(&self, is_stop: bool) {
        let mut state = self.state.lock();
        state.record = None;
        if state.is_closing {
            forget(&self.state_dir);
        } else if is_stop {
            drop_exposed_token(&self.state_dir);
        }
    }

    /// Listens with a new token. `port` 0 is the last one if that is free, and else any.
    fn listen_anew(&self, state: &mut State, port: u16) -> io::Result<u16> {
        let mut listen = |port| self.listen(state, Record { format: FORMAT, port, token: random_hex(SECRET_DIGITS) });
        if port != 0 {
            return listen(port);
        }
        let quiet = std::iter::repeat_with(|| QUIET_PORTS.start + (random() % QUIET_PORTS.len() as u64) as u16);
        let mut ports = Record::read(&self.state_dir).map(|last| last.port).into_iter().chain(quiet.take(PORTS_TO_TRY));
        ports.find_map(|port| listen(port).ok()).map_or_else(|| listen(0), Ok)
    }

    fn listen(&self, state: &mut State, Record { format, port, token }: Record) -> io::Result<u16> {
        let listener = std::net::TcpListener::bind(SocketAddr::from((Ipv4Addr::LOCALHOST, port)))?;
        listener.set_nonblocking(true)?;
        let address = listener.local_addr()?;
        let listener = tokio::net::TcpListener::from_std(listener)?;
        state.leftovers = Some(Leftovers::at(address));
        state.record = Some(Record { format, port: address.port(), token: token.clone() });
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

/// For a host that stops. Tabs with the page of release 0.1.0 go on sending the token to a port that anybody can take.
pub fn drop_exposed_token(state_dir: &Path) {
    if let Some(record) = Record::read(state_dir).filter(|record| record.format == 0) {
        record.drop_token(state_dir);
    }
}

/// The next host will not listen, and will not know the token.
fn forget(state_dir: &Path) {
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
