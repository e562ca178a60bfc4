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
        // A marker and its check alternate. Folding both keeps a flood of them from washing out the rest.
        let reach = if matches!(source, "marker" | "check") { 2 } else { 1 };
        let mut recent =
            self.entries.iter_mut().rev().take(reach).take_while(|entry| reach == 1 || entry.source != "hook");
        if let Some(entry) = recent.find(|entry| entry.evidence == evidence && entry.verdict == verdict) {
            entry.at = at;
            entry.count = entry.count.saturating_add(1);
            return;
        }
        if self.entries.len() == MAX_ENTRIES {
            self.entries.pop_front();
        }
        self.entries.push_back(Entry { at, source, evidence, verdict, count: 1 });
    }
}
