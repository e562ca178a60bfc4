//! What the OS says a process has used.
#![allow(unsafe_code)]

use std::{
    fs,
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

const PATIENCE: Duration = Duration::from_secs(300);

pub fn raise_open_file_limit() {
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).ok();
}

pub fn median(mut samples: Vec<Duration>) -> Duration {
    samples.sort();
    samples[samples.len() / 2]
}

/// User and system time of all their threads, ended ones too.
pub fn cpu(pids: &[i32]) -> Duration {
    let of = |pid: &i32| {
        // Linux's encoding of another process's CPU clock.
        let clock = (!*pid << 3) | 2;
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: `time` is a valid place for the result.
        unsafe { libc::clock_gettime(clock as libc::clockid_t, &mut time) };
        Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
    };
    pids.iter().map(of).sum()
}

/// User and system time of the children that have been waited for.
pub fn cpu_of_children() -> Duration {
    // SAFETY: all zeroes are a valid `rusage`, and it is a valid place for the result.
    let usage = unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    [usage.ru_utime, usage.ru_stime]
        .iter()
        .map(|time| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000))
        .sum()
}

fn field(file: &str, name: &str) -> u64 {
    let text = fs::read_to_string(file).unwrap_or_default();
    let values =
        text.lines().filter_map(|line| line.split_once(name)?.1.split_whitespace().next()?.parse::<u64>().ok());
    values.sum()
}

/// Resident memory that no file backs.
pub fn memory(pids: &[i32]) -> u64 {
    pids.iter().map(|pid| field(&format!("/proc/{pid}/status"), "RssAnon:") << 10).sum()
}

pub fn peak_memory(pid: i32) -> u64 {
    field(&format!("/proc/{pid}/status"), "VmHWM:") << 10
}

pub fn parent(pid: i32) -> i32 {
    field(&format!("/proc/{pid}/status"), "PPid:") as i32
}

fn tasks(pids: &[i32]) -> impl Iterator<Item = fs::DirEntry> {
    pids.iter().flat_map(|pid| fs::read_dir(format!("/proc/{pid}/task"))).flatten().flatten()
}

pub fn threads(pids: &[i32]) -> u64 {
    tasks(pids).count() as u64
}

pub fn context_switches(pids: &[i32]) -> u64 {
    tasks(pids).map(|task| field(&format!("{}/status", task.path().display()), "ctxt_switches:")).sum()
}

/// Returns once the processes have used no CPU for a while.
pub async fn until_quiet(pids: &[i32], span: Duration) -> Result<()> {
    until("the host to be quiet", async || {
        let before = cpu(pids);
        tokio::time::sleep(span).await;
        Ok(cpu(pids) - before < span / 100)
    })
    .await
}

pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> Result<bool>) -> Result<()> {
    let deadline = Instant::now() + PATIENCE;
    while !holds().await? {
        if Instant::now() > deadline {
            bail!("Gave up waiting for {what}.");
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    Ok(())
}
