//! What clients may take of a member.

use std::time::Duration;

/// For all of a member's clients together. None may be zero.
#[derive(Clone, Copy)]
pub struct Limits {
    pub connections: usize,
    pub calls: usize,
    pub watchers: usize,
    /// The size of each shared buffer.
    pub buffer_bytes: usize,
    /// For a request's headers, and for each of its messages.
    pub timeout: Duration,
}
