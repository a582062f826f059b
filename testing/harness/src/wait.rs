//! Waiting with deadlines that only turn a hang into a failure.

use std::{fmt::Debug, time::Duration};

use tokio::time::{Instant, sleep, timeout};

/// Far more than anything takes on a busy machine, and less than the longest `--election-timeout`.
pub const PATIENCE: Duration = Duration::from_secs(45);

/// Awaits `future`, failing the test if it hangs.
pub async fn patiently<T>(what: &str, future: impl Future<Output = T>) -> T {
    timeout(PATIENCE, future).await.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

/// Repeats `attempt` until it gives `Ok`. Its last `Err` says what was seen instead.
pub async fn eventually<T, E: Debug>(what: &str, attempt: impl AsyncFnMut() -> Result<T, E>) -> T {
    eventually_within(PATIENCE, what, attempt).await
}

/// [`eventually`], for programs that are slow by nature.
pub async fn eventually_within<T, E: Debug>(
    limit: Duration,
    what: &str,
    mut attempt: impl AsyncFnMut() -> Result<T, E>,
) -> T {
    let start = Instant::now();
    loop {
        match attempt().await {
            Ok(value) => return value,
            Err(seen) => assert!(start.elapsed() < limit, "gave up waiting for {what}; last saw {seen:?}"),
        }
        // Backs off, so that a long wait leaves the processor to what is being waited for.
        sleep((start.elapsed() / 10).clamp(Duration::from_millis(5), Duration::from_millis(500))).await;
    }
}
