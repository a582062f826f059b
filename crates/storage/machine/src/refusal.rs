/// Follows from the request and the replicated state alone, and has changed nothing.
///
/// Clients recognise these by their exact text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("etcdserver: key is not provided")]
    EmptyKey,
    #[error("etcdserver: key not found")]
    KeyNotFound,
    #[error("etcdserver: value is provided")]
    ValueProvided,
    #[error("etcdserver: lease is provided")]
    LeaseProvided,
    #[error("etcdserver: too many operations in txn request")]
    TooManyOperations,
    #[error(
        "quorate: this txn would compare more than 10 million keys, or compare or keep more than 1 GiB of values; \
         narrow its ranges, or split it"
    )]
    TooMuchWork,
    #[error("etcdserver: duplicate key given in txn request")]
    DuplicateKey,
    #[error("etcdserver: invalid sort option")]
    InvalidSortOption,
    #[error("etcdserver: mvcc: required revision has been compacted")]
    Compacted,
    #[error("etcdserver: mvcc: required revision is a future revision")]
    FutureRevision,
    #[error("etcdserver: requested lease not found")]
    LeaseNotFound,
    #[error("etcdserver: lease already exists")]
    LeaseExists,
    #[error("etcdserver: too large lease TTL")]
    LeaseTtlTooLarge,
    #[error("etcdserver: member not found")]
    MemberNotFound,
    #[error(transparent)]
    Auth(#[from] crate::AuthRefusal),
    #[error("etcdserver: member ID already exist")]
    MemberExists,
    #[error("etcdserver: Peer URLs already exists")]
    PeerUrlExists,
    #[error("etcdserver: re-configuration failed due to not enough started members")]
    NotEnoughStarted,
    #[error("etcdserver: can only promote a learner member")]
    NotLearner,
    #[error("etcdserver: too many learner members in cluster")]
    TooManyLearners,
    #[error("quorate: another member has just taken that name or place; try again")]
    PlaceTaken,
    #[error(
        "quorate: the list of members would be too long; give shorter names and fewer URLs, or remove members"
    )]
    ListTooLong,
    #[error("etcdserver: mvcc: database space exceeded")]
    NoSpace,
    #[error("etcdserver: corrupt cluster")]
    Corrupt,
    #[error("quorate: this cluster is a standby; write to its source, or run `quorate promote`")]
    Standby,
    #[error("quorate: this standby has no copy of its source yet; `quorate status` says why")]
    NoCopy,
    #[error(
        "quorate: this cluster is handing over to its standby; if that is gone for good, run \
         `quorate promote --force` on this one"
    )]
    Fenced,
    #[error("quorate: this cluster's standby has been promoted; use that one")]
    Superseded,
    #[error(
        "quorate: another cluster has been promoted in this one's place; use that one, or, if it is gone for good, \
         promote with --force --overrule"
    )]
    Rival,
    #[error("quorate: the cluster's part in a promotion has changed meanwhile; try again")]
    OutOfTurn,
    #[error("quorate: the copied changes are not valid, or do not follow those before")]
    BadCopy,
    #[error("quorate: this needs all members on the newer release; `quorate status` says which to upgrade")]
    LevelTooLow,
}

pub(crate) fn require<R>(condition: bool, otherwise: R) -> Result<(), R> {
    if condition { Ok(()) } else { Err(otherwise) }
}
