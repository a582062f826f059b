//! Why Raft cannot go on.

#[derive(Debug, thiserror::Error)]
pub(crate) enum RaftError {
    #[error("--election-timeout is unusable: {0}")]
    Timing(String),
    #[error("cannot start Raft: {0}")]
    CannotStart(String),
    #[error("Raft has stopped: {0}")]
    Stopped(String),
    #[error(
        "the leader's log lacks entries that this member has applied, so another member's disk lost writes; keep this \
         data folder, which may hold their only copy"
    )]
    LostWrites,
}
