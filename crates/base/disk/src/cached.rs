//! Reading only what the page cache holds, for a thread that others are waiting for.

use std::cell::Cell;

use crate::Fault;

thread_local! {
    static MAY_WAIT: Cell<bool> = const { Cell::new(true) };
}

/// Runs `read` without waiting for the disk. `None` where it would have had to, and must be run again on another thread.
pub fn if_cached<T>(read: impl FnOnce() -> Result<T, Fault>) -> Result<Option<T>, Fault> {
    let before = MAY_WAIT.replace(false);
    let result = read();
    MAY_WAIT.set(before);
    match result {
        Err(Fault::Io { source, .. }) if source.kind() == std::io::ErrorKind::WouldBlock => Ok(None),
        other => other.map(Some),
    }
}

pub(crate) fn may_wait() -> bool {
    MAY_WAIT.get()
}
