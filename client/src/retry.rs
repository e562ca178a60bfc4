//! Trying again while a host is away.

use std::time::Duration;

use tokio::time::{Instant, sleep};
use tonic::{Response, Status};

use crate::StatusExt;

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// Enough for a host to be restarted.
pub(crate) const PATIENCE: Duration = Duration::from_secs(30);

/// Pauses that double from 10 ms to 1 s.
#[derive(Debug, Default)]
pub struct Backoff {
    last: Duration,
}

impl Backoff {
    pub fn next_pause(&mut self) -> Duration {
        self.last = (self.last * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        self.last
    }
}

/// Makes a call again until the host answers it, or has been away for 30 s. The call must be safe to repeat.
pub async fn retry<T, F>(mut call: impl FnMut() -> F) -> Result<T, Status>
where
    F: Future<Output = Result<Response<T>, Status>>,
{
    let mut backoff = Backoff::default();
    let mut away_since = None;
    loop {
        match call().await {
            Err(status)
                if status.is_disconnect() && away_since.get_or_insert_with(Instant::now).elapsed() < PATIENCE =>
            {
                sleep(backoff.next_pause()).await;
            }
            outcome => return outcome.map(Response::into_inner),
        }
    }
}
