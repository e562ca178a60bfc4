//! A terminal's recent evidence, kept for Explain.

use std::{collections::VecDeque, time::SystemTime};

use super::evidence::Verdict;

const MAX_ENTRIES: usize = 64;

#[derive(Debug, Clone)]
pub struct Entry {
    pub at: SystemTime,
    pub source: &'static str,
    pub evidence: String,
    pub verdict: Verdict,
    pub count: u32,
}

#[derive(Debug, Clone, Default)]
pub struct Journal {
    pub entries: VecDeque<Entry>,
    /// Some hook named this terminal, whatever the verdict on it.
    pub heard_hook: bool,
}

impl Journal {
    pub(super) fn record(&mut self, at: SystemTime, source: &'static str, evidence: String, verdict: Verdict) {
        // Markers and their checks take turns. Folding the whole run keeps a flood from washing out the rest.
        let is_routine = |source| matches!(source, "marker" | "check");
        let run = self.entries.iter().rev().take_while(|entry| is_routine(source) && is_routine(entry.source)).count();
        let repeated = (self.entries.len().saturating_sub(run.max(1))..self.entries.len())
            .find(|at| self.entries[*at].evidence == evidence && self.entries[*at].verdict == verdict);
        let earlier = repeated.and_then(|at| self.entries.remove(at)).map_or(0, |entry| entry.count);
        if self.entries.len() == MAX_ENTRIES {
            self.entries.pop_front();
        }
        self.entries.push_back(Entry { at, source, evidence, verdict, count: earlier.saturating_add(1) });
    }
}
