//! Lets gRPC's C core, and so Python's grpcio, use the Unix socket with default options.
//!
//! It sends the socket's percent-encoded path as `:authority`, which the HTTP/2 library refuses. Overwriting
//! those bytes keeps every length, so both ends' header tables stay in step.

const PREFACE: usize = 24;
const FRAME_HEADER: usize = 9;
const HEADERS: u8 = 1;
const PADDED: u8 = 0x08;
const PRIORITY: u8 = 0x20;
/// The library refuses a larger frame anyway.
const MAX_FRAME: usize = 16 << 10;
const AUTHORITY_INDEX: usize = 1;

/// Passes a client's bytes through, holding back only a HEADERS frame until it is whole.
pub struct AuthorityMender {
    bytes: Vec<u8>,
    /// How far the frames have been dealt with. Beyond `bytes` while a frame's body is still to come.
    cleared: usize,
}

impl Default for AuthorityMender {
    fn default() -> Self {
        Self { bytes: Vec::new(), cleared: PREFACE }
    }
}

impl AuthorityMender {
    pub fn give(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
        while let Some(&[high, middle, low, kind, flags, ..]) =
            self.bytes.get(self.cleared..self.cleared + FRAME_HEADER)
        {
            let (start, len) = (self.cleared + FRAME_HEADER, u32::from_be_bytes([0, high, middle, low]) as usize);
            if kind == HEADERS && len <= MAX_FRAME {
                let Some(frame) = self.bytes.get_mut(start..start + len) else { break };
                mend(frame, usize::from(flags & PADDED != 0) + if flags & PRIORITY != 0 { 5 } else { 0 });
            }
            self.cleared = start + len;
        }
    }

    /// Hands over up to `max` bytes. Returns whether there were any.
    pub fn take(&mut self, max: usize, out: impl FnOnce(&[u8])) -> bool {
        let len = self.cleared.min(self.bytes.len()).min(max);
        out(&self.bytes[..len]);
        self.bytes.drain(..len);
        self.cleared -= len;
        len > 0
    }
}

/// Walks the HPACK fields from `at`, and stops at anything that it cannot read.
fn mend(block: &mut [u8], mut at: usize) -> Option<()> {
    loop {
        let (prefix_bits, is_literal) = match *block.get(at)? {
            0x80.. => (7, false),
            0x40.. => (6, true),
            0x20.. => (5, false),
            _ => (4, true),
        };
        let index = integer(block, &mut at, prefix_bits)?;
        if is_literal {
            let is_authority = match index {
                0 => string(block, &mut at)? == b":authority",
                _ => index == AUTHORITY_INDEX,
            };
            let value = string(block, &mut at)?;
            if is_authority && value.contains(&b'%') {
                value.iter_mut().filter(|byte| !byte.is_ascii_alphanumeric()).for_each(|byte| *byte = b'-');
            }
        }
    }
}

fn integer(block: &[u8], at: &mut usize, prefix_bits: u32) -> Option<usize> {
    let mut next = || block.get(*at).inspect(|_| *at += 1).map(|byte| usize::from(*byte));
    let full = (1 << prefix_bits) - 1;
    let mut value = next()? & full;
    if value < full {
        return Some(value);
    }
    for shift in [0, 7, 14] {
        let byte = next()?;
        value += (byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

/// A Huffman-coded string is skipped and comes back empty.
fn string<'a>(block: &'a mut [u8], at: &mut usize) -> Option<&'a mut [u8]> {
    let is_coded = *block.get(*at)? >= 0x80;
    let len = integer(block, at, 7)?;
    *at += len;
    block.get_mut(if is_coded { *at } else { *at - len }..*at)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn pass(input: &[u8], read: usize) -> Vec<u8> {
        let (mut mender, mut out) = (AuthorityMender::default(), Vec::new());
        for chunk in input.chunks(read) {
            mender.give(chunk);
            while mender.take(5, |bytes| out.extend(bytes)) {}
        }
        out
    }

    fn conversation(authority: &str) -> Vec<u8> {
        let frame = |kind: u8, body: &[u8]| [&[0, 0, body.len() as u8, kind, 4, 0, 0, 0, 1], body].concat();
        let fields = [b"\x83\x40\x0a:authority\x06", authority.as_bytes(), b"\x00\x01x\x021%"].concat();
        [vec![0; PREFACE], frame(0, b"\x41\x02a%"), frame(HEADERS, &fields)].concat()
    }

    #[test]
    fn only_the_authority_changes_however_the_reads_fall() {
        for read in 1..80 {
            assert_eq!(pass(&conversation("a%2F.b"), read), conversation("a-2F-b"));
        }
    }

    proptest! {
        #[test]
        fn any_header_block_keeps_its_length(block in prop::collection::vec(any::<u8>(), 0..200), flags: u8) {
            let input = [vec![0; PREFACE], vec![0, 0, block.len() as u8, HEADERS, flags, 0, 0, 0, 1], block].concat();
            prop_assert_eq!(pass(&input, 7).len(), input.len());
        }
    }
}
