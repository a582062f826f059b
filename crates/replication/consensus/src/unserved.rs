//! Why a request got no result.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unserved {
    /// A write may still take effect, or may have.
    TimedOut,
    /// The write may have taken effect: this member was sent a snapshot in place of that part of the log, or its
    /// cluster has turned out to be superseded.
    OutcomeLost,
    Overloaded,
    Stopped,
}
