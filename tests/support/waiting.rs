//! Waits on conditions, with one bound that is generous enough for a loaded machine.

use std::time::{Duration, Instant};

pub const PATIENCE: Duration = Duration::from_secs(60);
const INTERVAL: Duration = Duration::from_millis(10);

/// Fails the test unless `future` ends in time.
pub async fn within<T>(what: &str, future: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future).await.unwrap_or_else(|_| panic!("timed out waiting for {what}"))
}

/// Asks until `probe` gives a value.
pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    within(what, async {
        loop {
            match probe().await {
                Some(value) => return value,
                None => tokio::time::sleep(INTERVAL).await,
            }
        }
    })
    .await
}

pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    eventually(what, async || holds().await.then_some(())).await;
}

/// For `Drop`, which cannot await and should not panic early. Tells whether the condition came to hold.
pub fn block_until(patience: Duration, mut holds: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + patience;
    while !holds() {
        if Instant::now() > deadline {
            return false;
        }
        std::thread::sleep(INTERVAL);
    }
    true
}

pub fn millis(count: u64) -> Option<prost_types::Duration> {
    Duration::from_millis(count).try_into().ok()
}
