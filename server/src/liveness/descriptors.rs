//! This process's own descriptors.
#![allow(unsafe_code)]

use std::{fs, io, os::fd::OwnedFd, sync::LazyLock};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::io::{Interest, unix::AsyncFd};

/// Linux's default ceiling, then the one that macOS accepts when its hard limit says "unlimited".
const FALLBACK_LIMITS: [u64; 2] = [1 << 20, 10_240];

static INHERITED_LIMIT: LazyLock<Rlimit> = LazyLock::new(|| getrlimit(Resource::Nofile));

/// The limit before it was raised. Children get it back, since a huge one breaks `select` and slows some programs.
pub fn inherited_open_file_limit() -> Rlimit {
    *INHERITED_LIMIT
}

pub fn raise_open_file_limit() {
    let inherited = inherited_open_file_limit();
    let mut candidates = inherited.maximum.into_iter().chain(FALLBACK_LIMITS);
    candidates.any(|limit| {
        inherited.current.is_none_or(|current| current >= limit)
            || setrlimit(Resource::Nofile, Rlimit { current: Some(limit), ..inherited }).is_ok()
    });
}

/// Marks every descriptor above standard error close-on-exec, so that no child inherits one.
pub fn seal_inherited_descriptors() {
    let entries = fs::read_dir("/dev/fd").into_iter().flatten().flatten();
    for fd in entries.filter_map(|entry| entry.file_name().to_str()?.parse::<i32>().ok()).filter(|fd| *fd > 2) {
        // SAFETY: setting this flag touches no memory, and fails harmlessly on a closed descriptor.
        unsafe { libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC) };
    }
}

/// Lets the runtime wait on `fd`.
pub fn register(fd: OwnedFd, interest: Interest) -> io::Result<AsyncFd<OwnedFd>> {
    // SAFETY: an `OwnedFd` stays open, and the same, for as long as the `AsyncFd` holds it.
    Ok(unsafe { AsyncFd::register_with_interest(fd, interest) }?)
}
