//! The latest output of a background process.

use std::collections::VecDeque;

use parking_lot::Mutex;

use crate::recovery::TapeReader;

pub struct Output {
    bound: usize,
    tape: TapeReader,
    /// The bytes and the offset after them. `None` once the process has ended and its tape has them all.
    in_memory: Mutex<Option<(VecDeque<u8>, u64)>>,
}

impl Output {
    pub fn on_tape(tape: TapeReader, bound: usize) -> Self {
        Self { bound, tape, in_memory: Mutex::new(None) }
    }

    /// Adds `bytes`, which end at `end`. Returns where the kept output now begins.
    pub fn push(&self, bytes: &[u8], end: u64) -> u64 {
        let mut in_memory = self.in_memory.lock();
        let (kept, kept_end) = in_memory.get_or_insert_default();
        let bytes = &bytes[bytes.len().saturating_sub(self.bound)..];
        kept.drain(..(kept.len() + bytes.len()).saturating_sub(self.bound));
        kept.extend(bytes);
        *kept_end = end;
        end - kept.len() as u64
    }

    /// Frees the memory, unless a full disk left the tape short.
    pub fn retire(&self) {
        let (tape_start, tape_end) = self.tape.span();
        self.in_memory.lock().take_if(|(kept, end)| tape_end == *end && tape_start <= *end - kept.len() as u64);
    }

    /// Up to `max` bytes from `offset`, or from the oldest that are kept, with the offset that they start at.
    pub fn read(&self, offset: u64, max: usize) -> (u64, Vec<u8>) {
        if let Some((kept, end)) = &*self.in_memory.lock() {
            let kept_from = end - kept.len() as u64;
            let start = offset.clamp(kept_from, *end);
            let (from, (front, back)) = ((start - kept_from) as usize, kept.as_slices());
            let to = kept.len().min(from + max);
            let in_back = |at: usize| at.saturating_sub(front.len());
            return (
                start,
                [&front[from.min(front.len())..to.min(front.len())], &back[in_back(from)..in_back(to)]].concat(),
            );
        }
        let (start, end) = self.tape.span();
        let start = offset.clamp(start.max(end.saturating_sub(self.bound as u64)), end);
        (start, self.tape.read(start, max))
    }
}
