//! Waiting on a socket without turning it into one of tokio's.

use std::io;
use std::os::fd::{AsFd, AsRawFd};

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// Lets the calling runtime report when `socket` is readable.
#[expect(deprecated, reason = "the hazard is a descriptor closed while registered, which `AsFd` rules out")]
pub(crate) fn register<T: AsFd + AsRawFd>(socket: T) -> io::Result<AsyncFd<T>> {
    AsyncFd::with_interest(socket, Interest::READABLE)
}
