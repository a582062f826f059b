//! Telling the administrator what happens, and waiting for what takes time.

use std::{
    io::{Write, stdout},
    time::Duration,
};

use tokio::time::{Instant, sleep};

use crate::error::{Result, refuse};

/// The time limit for a step that needs only a working kubelet or API server.
pub(crate) const SOON: Option<Duration> = Some(Duration::from_secs(5 * 60));
/// No time limit, for a step whose length depends on the size of the data, or on a person.
pub(crate) const WHENEVER: Option<Duration> = None;

pub(crate) const POLL: Duration = Duration::from_millis(100);
const REMINDER: Duration = Duration::from_secs(15);

/// Prints a line and ignores failure, since a terminal that has gone is no reason to stop halfway.
pub(crate) fn say(text: impl AsRef<str>) {
    writeln!(stdout(), "{}", text.as_ref().trim_end()).ok();
}

/// Tries until it works, and says now and then why it does not.
pub(crate) async fn until<T>(
    what: &str,
    limit: Option<Duration>,
    mut attempt: impl AsyncFnMut() -> Result<T>,
) -> Result<T> {
    let (began, mut reminder) = (Instant::now(), REMINDER);
    loop {
        let reason = match attempt().await {
            Ok(value) => return Ok(value),
            Err(reason) => reason,
        };
        let waited = began.elapsed();
        if limit.is_some_and(|limit| waited > limit) {
            return refuse(format!("gave up waiting for {what}: {reason}"));
        }
        if waited > reminder {
            say(format!("  still waiting for {what}, after {} s: {reason}", waited.as_secs()));
            reminder = waited + REMINDER;
        }
        sleep(POLL).await;
    }
}

pub(crate) fn require(condition: bool, otherwise: &str) -> Result<()> {
    if condition { Ok(()) } else { refuse(otherwise) }
}

/// Prints the plan, and with `apply` does the work.
pub(crate) async fn carry_out(apply: bool, plan: &str, work: impl Future<Output = Result<()>>) -> Result<()> {
    say(plan);
    if apply {
        work.await?;
    }
    say(if apply { "Done." } else { "Nothing has been changed. Add --apply to do this." });
    Ok(())
}
