//! Makes a host leave its agents to the next one.
//!
//! No signal does that for every host: SIGTERM ends the agents by default, and under `nohup` SIGHUP is ignored. So the
//! host is restarted into a script that only exits. It then first checks that a next host could find its agents.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use agenthost_client::{Backoff, Client, StatusExt, v1::RestartRequest};
use agenthost_server::CHECK_PASSED;
use agenthost_sys::files::write_atomically;
use anyhow::{Context, Result, ensure};

use crate::common::target::path_text;

const LEAVE_TIMEOUT: Duration = Duration::from_secs(60);

pub async fn leave(client: &Client, state_dir: &Path) -> Result<()> {
    let script = state_dir.join("leave");
    // The host runs it once as a check, and then in its own place.
    let text =
        format!("#!/bin/sh\ncase \"$*\" in *' --check') echo '{CHECK_PASSED}' ;; *) command -p rm \"$0\" ;; esac\n");
    write_atomically(&script, text.as_bytes(), 0o700).with_context(|| format!("Cannot write {script:?}"))?;
    match client.host().restart(RestartRequest { binary: path_text(script.clone())? }).await {
        // The answer may be lost to the leaving itself.
        Err(status) if !status.is_disconnect() => return Err(status.into()),
        _ => {}
    }
    let (started, mut backoff) = (Instant::now(), Backoff::default());
    while script.exists() {
        ensure!(started.elapsed() < LEAVE_TIMEOUT, "The host has not left after {LEAVE_TIMEOUT:?}. Its log says why.");
        tokio::time::sleep(backoff.next_pause()).await;
    }
    Ok(())
}
