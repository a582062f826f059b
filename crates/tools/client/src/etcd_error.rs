//! The errors of etcd's protocol that callers act on. Several share a code, so as in etcd's own client they are told
//! apart by their texts, which are fixed.

/// An error that etcd and quorate both give.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EtcdError {
    AuthNotEnabled,
    AuthOldRevision,
    Compacted,
    FutureRevision,
    LeaseExists,
    LeaseNotFound,
    LoginFailed,
    NoLeader,
    TimedOut,
    TooLarge,
    TooManyOperations,
    UserEmpty,
    UserNotFound,
}

/// Without the name of the Go package that etcd puts before each.
const ENDINGS: [(&str, EtcdError); 13] = [
    ("authentication is not enabled", EtcdError::AuthNotEnabled),
    ("revision of auth store is old", EtcdError::AuthOldRevision),
    ("required revision has been compacted", EtcdError::Compacted),
    ("required revision is a future revision", EtcdError::FutureRevision),
    ("lease already exists", EtcdError::LeaseExists),
    ("requested lease not found", EtcdError::LeaseNotFound),
    ("invalid user ID or password", EtcdError::LoginFailed),
    ("no leader", EtcdError::NoLeader),
    ("request timed out", EtcdError::TimedOut),
    ("request is too large", EtcdError::TooLarge),
    ("too many operations in txn request", EtcdError::TooManyOperations),
    ("user name is empty", EtcdError::UserEmpty),
    ("user name not found", EtcdError::UserNotFound),
];

impl EtcdError {
    pub(crate) fn of(message: &str) -> Option<Self> {
        ENDINGS.iter().find(|(ending, _)| message.ends_with(ending)).map(|(_, error)| *error)
    }
}
