//! Runs a helper program, such as git, to its end or to a deadline.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::process::{Command, ExitStatus};
use std::time::Duration;

use agenthost_sys::{slow, spawn};
use rustix::process::{Pid, Signal, kill_process_group};

use crate::time::within;

const MAX_OUTPUT: u64 = 4 << 20;

pub struct Finished {
    pub status: ExitStatus,
    pub output: String,
    pub errors: String,
}

/// At the deadline it is killed, with its process group.
pub async fn run(command: Command, input: Vec<u8>, patience: Duration) -> io::Result<Finished> {
    let write = move || {
        let mut stdin = tempfile::tempfile()?;
        stdin.write_all(&input)?;
        stdin.rewind().map(|()| stdin)
    };
    run_on(command, slow::blocking(write).await?, patience).await
}

/// The same, with this file as its input.
pub async fn run_on(mut command: Command, stdin: File, patience: Duration) -> io::Result<Finished> {
    // Files, since a daemon that it leaves behind would hold a pipe open.
    let start = move || {
        let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
        command.stdin(stdin).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
        io::Result::Ok((spawn::in_own_session(&mut command, false).spawn()?, stdout, stderr))
    };
    let (mut child, stdout, stderr) = slow::blocking(start).await?;
    let group = Pid::from_child(&child);
    let finish = move || Ok(Finished { status: child.wait()?, output: text_of(stdout)?, errors: text_of(stderr)? });
    within(Some(patience), slow::blocking(finish)).await.unwrap_or_else(|| {
        kill_process_group(group, Signal::KILL).ok();
        let patience = humantime::format_duration(patience);
        Err(io::Error::new(io::ErrorKind::TimedOut, format!("it had not ended after {patience}, and was killed")))
    })
}

fn text_of(mut file: File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.take(MAX_OUTPUT).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
