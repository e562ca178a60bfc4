//! Hooks that no host answered, kept beside the socket until one can take them.
//!
//! Each is a file named by its time: a line of JSON, and then the request as the hook would have sent it.

use std::{
    fs, io,
    path::{Path, PathBuf},
    time::{SystemTime, UNIX_EPOCH},
};

use serde::{Deserialize, Serialize};

use crate::{
    files::write_atomically,
    liveness::{self, Ancestor},
};

const FORMAT: u32 = 1;
const MAX_FILES: usize = 10_000;
const MAX_BYTES: u64 = 256 << 20;

#[derive(Serialize, Deserialize)]
pub struct Header {
    format: u32,
    pub at: SystemTime,
    /// Where the pids of `ancestry` have their meaning.
    scope: String,
    /// From the hook, or the pid that it named, upwards.
    ancestry: Vec<Ancestor>,
}

impl Header {
    pub fn is_of_this_boot(&self) -> bool {
        self.scope.split('/').next() == liveness::boot_id().split('/').next()
    }

    /// `None` for a hook from another boot or pid namespace.
    pub fn ancestry(self) -> Option<Vec<Ancestor>> {
        (self.scope == liveness::pid_scope()).then_some(self.ancestry)
    }
}

/// A host makes this folder and a stop removes it, so hooks leave nothing where no host will come.
pub fn folder(socket: &Path) -> PathBuf {
    socket.with_added_extension("spool")
}

/// `at` is when the hook started.
pub fn add(socket: &Path, at: SystemTime, from_pid: i32, request: &[u8]) -> io::Result<()> {
    let folder = folder(socket);
    // The size is in the name, so that counting needs no look at each file.
    let size = |name: &Path| name.extension()?.to_str()?.parse::<u64>().ok();
    let mut files: Vec<PathBuf> =
        fs::read_dir(&folder)?.flatten().map(|file| file.path()).filter(|name| size(name).is_some()).collect();
    let mut bytes = files.iter().filter_map(|name| size(name)).sum::<u64>() + request.len() as u64;
    if files.len() >= MAX_FILES || bytes > MAX_BYTES {
        // The latest events say what an agent is doing now, so the oldest give way.
        files.sort_unstable_by(|a, b| b.cmp(a));
        while let Some(oldest) = files.pop().filter(|_| files.len() + 1 >= MAX_FILES || bytes > MAX_BYTES) {
            bytes -= size(&oldest).unwrap_or(0);
            fs::remove_file(oldest).ok();
        }
    }
    let header = Header { format: FORMAT, at, scope: liveness::pid_scope(), ancestry: liveness::ancestry(from_pid) };
    let contents = [&serde_json::to_vec(&header)?[..], b"\n", request].concat();
    let nanos = at.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos();
    write_atomically(&folder.join(format!("{nanos:020}-{}.{}", std::process::id(), request.len())), &contents, 0o600)
}

/// Oldest first.
pub fn list(socket: &Path) -> Vec<PathBuf> {
    let files = fs::read_dir(folder(socket)).into_iter().flatten().flatten();
    let is_finished = |file: &fs::DirEntry| !file.file_name().as_encoded_bytes().starts_with(b".");
    let mut files: Vec<PathBuf> = files.filter(is_finished).map(|file| file.path()).collect();
    files.sort_unstable();
    files
}

/// The pid of the hook that wrote `file`.
pub fn writer(file: &Path) -> Option<i32> {
    file.file_stem()?.to_str()?.split_once('-')?.1.parse().ok()
}

pub fn parse(contents: &[u8]) -> Option<(Header, &[u8])> {
    let line_end = memchr::memchr(b'\n', contents)?;
    let header: Header = serde_json::from_slice(&contents[..line_end]).ok()?;
    (header.format <= FORMAT).then_some((header, &contents[line_end + 1..]))
}
