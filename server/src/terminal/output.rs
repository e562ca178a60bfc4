//! A terminal's output, as each viewer gets it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use agenthost_core::{Exit, Size};
use tokio::sync::watch;

use super::screen::Screen;
use super::{Activity, Terminal};

/// How far a viewer can fall behind before it gets a redraw instead.
const BACKLOG_BYTES: usize = 512 << 10;
const CHUNK_BYTES: usize = 64 << 10;

/// The latest output. It stays empty until somebody views the terminal.
#[derive(Debug)]
pub(super) struct Backlog {
    bytes: Option<VecDeque<u8>>,
    /// The offset after the last byte. It is never 0, and starts from the clock, so that an offset from an
    /// earlier host is not taken for one of this host's.
    end: u64,
}

impl Backlog {
    pub fn new() -> Self {
        let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self { bytes: None, end: 1 + now.as_nanos() as u64 }
    }

    pub fn push(&mut self, output: &[u8]) {
        self.end += output.len() as u64;
        if let Some(bytes) = &mut self.bytes {
            bytes.drain(..(bytes.len() + output.len()).saturating_sub(BACKLOG_BYTES).min(bytes.len()));
            bytes.extend(output);
        }
    }

    /// Makes every viewer start over from a redraw.
    pub fn cut(&mut self) {
        self.end += 1;
        self.bytes.iter_mut().for_each(VecDeque::clear);
    }

    /// `None` when `offset` is not covered.
    fn since(&mut self, offset: u64) -> Option<Vec<u8>> {
        let bytes = self.bytes.get_or_insert_default();
        let behind = usize::try_from(self.end.checked_sub(offset)?).ok()?;
        Some(bytes.range(bytes.len().checked_sub(behind)?..).take(CHUNK_BYTES).copied().collect())
    }
}

#[derive(Debug, Clone)]
pub struct Chunk {
    pub data: Vec<u8>,
    /// 0 inside a redraw, which cannot be resumed half-way.
    pub offset: u64,
    pub redraw: bool,
    pub exit: Option<Exit>,
    pub size: Size,
}

/// Counts a viewer in the terminal's activity.
struct Seat(watch::Sender<Activity>);

impl Seat {
    fn take(terminal: &Terminal) -> Self {
        terminal.activity.send_modify(|activity| activity.viewers += 1);
        Self(terminal.activity.clone())
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.0.send_modify(|activity| {
            activity.viewers -= 1;
            activity.last_viewed_at = Some(Instant::now());
        });
    }
}

/// Pulls output at its own pace, so it can never stall the program.
pub struct Viewer {
    /// `None` once all that is left to send is in `ready`.
    source: Option<(Arc<Terminal>, watch::Receiver<Activity>)>,
    _seat: Option<Seat>,
    offset: u64,
    scrollback_once: bool,
    ready: VecDeque<Chunk>,
}

impl Viewer {
    pub fn new(terminal: Arc<Terminal>, offset: u64, scrollback_once: bool) -> Self {
        Self { _seat: Some(Seat::take(&terminal)), ..Self::passive(terminal, offset, scrollback_once) }
    }

    /// One that does not count in the terminal's activity, so its looking changes nothing.
    pub fn passive(terminal: Arc<Terminal>, offset: u64, scrollback_once: bool) -> Self {
        let activity = terminal.activity.subscribe();
        Self { source: Some((terminal, activity)), _seat: None, offset, scrollback_once, ready: VecDeque::new() }
    }

    /// Plays what [`Terminal::final_output`] kept.
    pub fn replaying(chunks: Vec<Chunk>) -> Self {
        Self { source: None, _seat: None, offset: 0, scrollback_once: false, ready: chunks.into() }
    }

    pub async fn next(&mut self) -> Option<Chunk> {
        while self.ready.is_empty() {
            let (terminal, activity) = self.source.as_mut()?;
            let exit = activity.borrow_and_update().exit;
            let scrollback_lines = if self.scrollback_once && self.offset != 0 { 0 } else { usize::MAX };
            self.ready = terminal.output_since(self.offset, scrollback_lines).await.into();
            match (self.ready.back(), exit) {
                (Some(last), _) => self.offset = last.offset,
                (None, Some(exit)) => {
                    self.ready.push_back(terminal.exit_chunk(self.offset, exit));
                    self.source = None;
                }
                (None, None) => activity.changed().await.ok()?,
            }
        }
        self.ready.pop_front()
    }
}

impl Terminal {
    pub fn is_viewed(&self) -> bool {
        self.latest_activity().viewers > 0
    }

    async fn output_since(self: &Arc<Self>, offset: u64, scrollback_lines: usize) -> Vec<Chunk> {
        let (size, data) = {
            let mut output = self.output();
            (output.size, output.backlog.since(offset))
        };
        match data {
            Some(data) if data.is_empty() => Vec::new(),
            Some(data) => vec![Chunk { offset: offset + data.len() as u64, data, redraw: false, exit: None, size }],
            None => {
                self.restored().await;
                self.redraw(scrollback_lines).await
            }
        }
    }

    async fn redraw(self: &Arc<Self>, scrollback_lines: usize) -> Vec<Chunk> {
        self.read_aside(move |terminal, screen| terminal.redraw_now(screen, scrollback_lines)).await
    }

    /// The screen as drawn so far, and then the output that it has yet to show.
    fn redraw_now(&self, screen: &mut Screen, scrollback_lines: usize) -> Vec<Chunk> {
        let output = self.output();
        let (size, end) = (output.size, output.backlog.end);
        let rest = output.undrawn.text() + &output.digest.modes_and_title();
        drop(output);
        screen.resize(size);
        let redraw = screen.redraw(scrollback_lines, usize::MAX) + &rest;
        let parts = redraw.as_bytes().chunks(CHUNK_BYTES);
        let last = parts.len() - 1;
        let chunk = |(index, data): (usize, &[u8])| {
            let offset = if index == last { end } else { 0 };
            Chunk { data: data.to_vec(), offset, redraw: index == 0, exit: None, size }
        };
        parts.enumerate().map(chunk).collect()
    }

    fn exit_chunk(&self, offset: u64, exit: Exit) -> Chunk {
        Chunk { data: Vec::new(), offset, redraw: false, exit: Some(exit), size: self.size() }
    }

    /// What a viewer that comes after the end should get.
    pub async fn final_output(self: &Arc<Self>, exit: Exit) -> Vec<Chunk> {
        let mut chunks = self.redraw(usize::MAX).await;
        chunks.push(self.exit_chunk(chunks.last().map_or(0, |last| last.offset), exit));
        chunks
    }
}
