//! Errors as clients see them. etcd's clients recognise these by code and exact text.

use std::borrow::Cow;

use http::StatusCode;
use quorate_consensus::Unserved;
use quorate_disk::Fault;
use quorate_lifecycle::Node;
use quorate_machine::{AuthRefusal, Refusal};

pub(crate) const STALLED: &str = "this member's disk has stalled";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Code {
    Canceled = 1,
    Unknown = 2,
    InvalidArgument = 3,
    DeadlineExceeded = 4,
    NotFound = 5,
    PermissionDenied = 7,
    ResourceExhausted = 8,
    FailedPrecondition = 9,
    Aborted = 10,
    OutOfRange = 11,
    Unimplemented = 12,
    Internal = 13,
    Unavailable = 14,
    DataLoss = 15,
    Unauthenticated = 16,
}

impl Code {
    pub(crate) const ALL: [Self; 15] = [
        Self::Canceled,
        Self::Unknown,
        Self::InvalidArgument,
        Self::DeadlineExceeded,
        Self::NotFound,
        Self::PermissionDenied,
        Self::ResourceExhausted,
        Self::FailedPrecondition,
        Self::Aborted,
        Self::OutOfRange,
        Self::Unimplemented,
        Self::Internal,
        Self::Unavailable,
        Self::DataLoss,
        Self::Unauthenticated,
    ];

    /// As gRPC's Go library spells it, which is what metric labels and a watch's `cancel_reason` hold.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Canceled => "Canceled",
            Self::Unknown => "Unknown",
            Self::InvalidArgument => "InvalidArgument",
            Self::DeadlineExceeded => "DeadlineExceeded",
            Self::NotFound => "NotFound",
            Self::PermissionDenied => "PermissionDenied",
            Self::ResourceExhausted => "ResourceExhausted",
            Self::FailedPrecondition => "FailedPrecondition",
            Self::Aborted => "Aborted",
            Self::OutOfRange => "OutOfRange",
            Self::Unimplemented => "Unimplemented",
            Self::Internal => "Internal",
            Self::Unavailable => "Unavailable",
            Self::DataLoss => "DataLoss",
            Self::Unauthenticated => "Unauthenticated",
        }
    }

    pub(crate) fn http_status(self) -> StatusCode {
        match self {
            Self::Canceled | Self::DeadlineExceeded => StatusCode::REQUEST_TIMEOUT,
            Self::InvalidArgument | Self::FailedPrecondition | Self::OutOfRange => StatusCode::BAD_REQUEST,
            Self::Aborted => StatusCode::CONFLICT,
            Self::NotFound => StatusCode::NOT_FOUND,
            Self::PermissionDenied => StatusCode::FORBIDDEN,
            Self::Unauthenticated => StatusCode::UNAUTHORIZED,
            Self::ResourceExhausted => StatusCode::TOO_MANY_REQUESTS,
            Self::Unimplemented => StatusCode::NOT_IMPLEMENTED,
            Self::Unknown | Self::Internal | Self::DataLoss => StatusCode::INTERNAL_SERVER_ERROR,
            Self::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        }
    }
}

/// Why a call failed, for the errors that this crate treats specially. Clients never see it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    Overload,
    Learner,
    Refusal(Refusal),
    Other,
}

#[derive(Clone, Debug)]
pub(crate) struct Status {
    pub(crate) code: Code,
    pub(crate) message: Cow<'static, str>,
    pub(crate) cause: Cause,
}

impl Status {
    pub(crate) const NO_LEADER: Self = Self::fixed(Code::Unavailable, "etcdserver: no leader");
    pub(crate) const STOPPED: Self = Self::fixed(Code::Unavailable, "etcdserver: server stopped");
    pub(crate) const NOT_FOR_LEARNER: Self = Self {
        code: Code::FailedPrecondition,
        message: Cow::Borrowed("etcdserver: rpc not supported for learner"),
        cause: Cause::Learner,
    };
    pub(crate) const TOO_MANY_REQUESTS: Self = Self {
        code: Code::ResourceExhausted,
        message: Cow::Borrowed("etcdserver: too many requests"),
        cause: Cause::Overload,
    };
    pub(crate) const TOO_LARGE: Self = Self::fixed(Code::InvalidArgument, "etcdserver: request is too large");

    pub(crate) const fn fixed(code: Code, message: &'static str) -> Self {
        Self { code, message: Cow::Borrowed(message), cause: Cause::Other }
    }

    pub(crate) fn new(code: Code, message: impl ToString) -> Self {
        Self { code, message: message.to_string().into(), cause: Cause::Other }
    }

    /// A member that cannot read its own files stops, and its clients move on to another.
    pub(crate) fn halt(node: &Node, fault: Fault) -> Self {
        node.halt(fault);
        Self::STOPPED
    }

    pub(crate) fn is_overload(&self) -> bool {
        self.cause == Cause::Overload
    }

    pub(crate) fn message_too_long(bytes: usize, limit: usize) -> Self {
        Self::new(
            Code::ResourceExhausted,
            format!("grpc: received message larger than max ({bytes} vs. {limit})"),
        )
    }
}

impl From<Refusal> for Status {
    fn from(refusal: Refusal) -> Self {
        use Refusal::*;
        let code = match refusal {
            EmptyKey | KeyNotFound | ValueProvided | LeaseProvided | TooManyOperations | DuplicateKey
            | InvalidSortOption | TooMuchWork => Code::InvalidArgument,
            Compacted | FutureRevision | LeaseTtlTooLarge => Code::OutOfRange,
            LeaseNotFound | MemberNotFound => Code::NotFound,
            LeaseExists | MemberExists | PeerUrlExists | NotEnoughStarted | NotLearner | TooManyLearners => {
                Code::FailedPrecondition
            }
            PlaceTaken | ListTooLong | Standby | Rival | OutOfTurn | BadCopy | LevelTooLow => {
                Code::FailedPrecondition
            }
            // So that a client which knows other endpoints tries them.
            NoCopy | Fenced | Superseded => Code::Unavailable,
            NoSpace => Code::ResourceExhausted,
            Corrupt => Code::DataLoss,
            Auth(refusal) => return refusal.into(),
        };
        Self { cause: Cause::Refusal(refusal), ..Self::new(code, refusal) }
    }
}

impl From<AuthRefusal> for Status {
    fn from(refusal: AuthRefusal) -> Self {
        use AuthRefusal::*;
        let code = match refusal {
            UserEmpty | RoleEmpty | PermissionNotGiven | InvalidManagement | LoginFailed | OldRevision => {
                Code::InvalidArgument
            }
            UserExists | UserNotFound | RoleExists | RoleNotFound | RoleNotGranted | PermissionNotGranted
            | NoRootUser | NoRootRole | NotEnabled => Code::FailedPrecondition,
            NoPasswordUser => Code::Unknown,
            InvalidToken => Code::Unauthenticated,
            PermissionDenied => Code::PermissionDenied,
        };
        Self::new(code, refusal)
    }
}

impl From<Unserved> for Status {
    fn from(unserved: Unserved) -> Self {
        match unserved {
            Unserved::TimedOut => Self::fixed(Code::Unavailable, "etcdserver: request timed out"),
            Unserved::OutcomeLost => Self::fixed(
                Code::Unavailable,
                "etcdserver: request timed out, possibly due to connection lost",
            ),
            Unserved::Overloaded => Self::TOO_MANY_REQUESTS,
            Unserved::Stopped => Self::STOPPED,
        }
    }
}
