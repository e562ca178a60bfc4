//! Reads the lines that a turn adds to a transcript. They are known by their times, so any host finds the same ones.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use agenthost_core::{Note, Remark};
use agenthost_sys::files::FileId;
use serde_json::Value;

use crate::catalog::{AgentSpec, Catalog, parse_payload};

const FIRST_STEP_BACK: u64 = 64 << 10;
/// How far from the file's end a turn may have begun.
const MAX_STEP_BACK: u64 = 256 << 20;
/// How many lines are looked at for one with a time.
const PROBED_LINES: usize = 32;
const MAX_LINE: u64 = 16 << 20;
/// One read stops after this much.
const READ_BYTES: u64 = 2 << 20;
const MAX_SUBAGENTS: usize = 1000;

pub struct Tail {
    pub path: PathBuf,
    since: SystemTime,
    position: Option<Position>,
    reached: Option<SystemTime>,
}

struct Position {
    file: Option<FileId>,
    /// Of a line's start, unless `is_in_long_line`.
    offset: u64,
    is_in_long_line: bool,
    /// A line with no time has that of the one before it.
    time: Option<SystemTime>,
}

#[derive(Default)]
pub struct Batch {
    pub remarks: Vec<(SystemTime, Remark)>,
    pub has_more: bool,
    pub has_skipped_line: bool,
}

impl Tail {
    pub fn new(path: PathBuf, since: SystemTime) -> Self {
        Self { path, since, position: None, reached: None }
    }

    /// The time of the last line that told of the conversation. Those come in order, while others can overtake them:
    /// Claude Code writes messages in batches, and the start of a call at once.
    pub fn reached(&self) -> Option<SystemTime> {
        self.reached
    }

    /// A file that is not there yet has nothing. One that was rewritten is read anew, so remarks may repeat.
    pub fn read(&mut self, catalog: &Catalog, spec: &AgentSpec) -> io::Result<Batch> {
        agenthost_sys::slow::waits_for_disk();
        // The path comes from a hook, and opening a FIFO would block.
        let file = match File::options().read(true).custom_flags(libc::O_NONBLOCK).open(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Batch::default()),
            file => file?,
        };
        let len = Some(file.metadata()?).filter(|it| it.is_file()).ok_or(io::Error::other("it is no file"))?.len();
        let position = match self.position.take().filter(|position| position.holds_in(&file, len)) {
            Some(position) => position,
            None => find_start(&file, len, self.since, spec)?,
        };
        let (position, since) = (self.position.insert(position), self.since);
        let (mut lines, mut batch, stop_at) =
            (lines_at(&file, position.offset)?, Batch::default(), position.offset + READ_BYTES);
        while position.offset < stop_at {
            let line = next_line(&mut lines)?;
            let is_whole = line.ends_with(b"\n");
            if !is_whole && (line.len() as u64) < MAX_LINE {
                return Ok(batch);
            }
            position.offset += line.len() as u64;
            batch.has_skipped_line |= !is_whole;
            let is_rest = std::mem::replace(&mut position.is_in_long_line, !is_whole);
            let Some(json) = parse(&line).filter(|_| is_whole && !is_rest) else { continue };
            position.time = spec.history.time_of(&json).or(position.time);
            for (own_time, remark) in catalog.read_line(spec, &json) {
                let time = own_time.or(position.time).filter(|time| *time >= since);
                if matches!(remark.note, Note::Title(_)) {
                    // It is the conversation's, whenever it was written, and must hold up no line behind it.
                    batch.remarks.push((since, remark));
                } else if let Some(time) = time {
                    self.reached = Some(time);
                    batch.remarks.push((time, remark));
                }
            }
        }
        Ok(Batch { has_more: true, ..batch })
    }
}

impl Position {
    fn holds_in(&self, file: &File, len: u64) -> bool {
        let mut before = [b'\n'];
        let is_readable = self.offset == 0 || file.read_exact_at(&mut before, self.offset - 1).is_ok();
        self.file == FileId::of(file) && self.offset <= len && is_readable && (before == *b"\n" || self.is_in_long_line)
    }
}

/// Steps back from the end until a line is older than the turn.
fn find_start(file: &File, len: u64, since: SystemTime, spec: &AgentSpec) -> io::Result<Position> {
    let mut step = FIRST_STEP_BACK;
    while step < len {
        if step > MAX_STEP_BACK {
            return Err(io::Error::other("the turn's start is not in its last 256 MiB"));
        }
        let mut lines = lines_at(file, len - step)?;
        let mut offset = len - step + lines.skip_until(b'\n')? as u64;
        for _ in 0..PROBED_LINES {
            let line = next_line(&mut lines)?;
            match parse(&line).and_then(|json| spec.history.time_of(&json)) {
                Some(time) if time < since => {
                    return Ok(Position { file: FileId::of(file), offset, is_in_long_line: false, time: None });
                }
                None if line.ends_with(b"\n") => offset += line.len() as u64,
                _ => break,
            }
        }
        step *= 4;
    }
    Ok(Position { file: FileId::of(file), offset: 0, is_in_long_line: false, time: None })
}

fn lines_at(mut file: &File, offset: u64) -> io::Result<BufReader<&File>> {
    file.seek(SeekFrom::Start(offset))?;
    Ok(BufReader::new(file))
}

fn next_line(lines: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    lines.take(MAX_LINE).read_until(b'\n', &mut line)?;
    Ok(line)
}

fn parse(line: &[u8]) -> Option<Value> {
    parse_payload(String::from_utf8_lossy(line).trim_start_matches('\u{feff}')).ok()
}

/// The files that `patterns` match from `folder`, and that have been written since that time.
pub fn find_files(folder: &Path, patterns: &[String], since: SystemTime) -> Vec<PathBuf> {
    let step = |paths: Vec<PathBuf>, name: &str| match name.split_once('*') {
        None => paths.into_iter().map(|path| path.join(name)).collect(),
        Some((start, end)) => {
            let fits = |entry: &std::fs::DirEntry| {
                entry.file_name().to_str().is_some_and(|name| name.starts_with(start) && name.ends_with(end))
            };
            let entries = paths.iter().flat_map(std::fs::read_dir).flatten().flatten();
            entries.filter(fits).map(|entry| entry.path()).collect()
        }
    };
    // A file's time comes from a coarser clock.
    let since = since - std::time::Duration::from_secs(2);
    let is_fresh = |path: &PathBuf| path.metadata().and_then(|file| file.modified()).is_ok_and(|time| time >= since);
    let found = patterns.iter().flat_map(|pattern| pattern.split('/').fold(vec![folder.to_owned()], step));
    found.filter(is_fresh).take(MAX_SUBAGENTS).collect()
}
