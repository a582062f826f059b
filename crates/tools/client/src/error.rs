//! Why a call has failed.

use std::{io, time::Duration};

use http::HeaderMap;
use percent_encoding::percent_decode;
use quorate_net::DialFailure;

use crate::EtcdError;

/// One of gRPC's status codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Code(u16);

impl Code {
    pub const PERMISSION_DENIED: Self = Self(7);
    pub const RESOURCE_EXHAUSTED: Self = Self(8);
    pub const FAILED_PRECONDITION: Self = Self(9);
    pub const ABORTED: Self = Self(10);
    pub const UNIMPLEMENTED: Self = Self(12);
    pub const UNAVAILABLE: Self = Self(14);
    pub const UNAUTHENTICATED: Self = Self(16);
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("{message}")]
    Refused { code: Code, message: String },
    /// Nothing took the connection.
    #[error("{0}")]
    Unreachable(String),
    #[error("{0}")]
    Broken(String),
    #[error("no answer within {0:?}")]
    Late(Duration),
}

impl Error {
    pub fn code(&self) -> Option<Code> {
        if let Self::Refused { code, .. } = self { Some(*code) } else { None }
    }

    pub fn is(&self, error: EtcdError) -> bool {
        matches!(self, Self::Refused { message, .. } if EtcdError::of(message) == Some(error))
    }

    /// The text of a refusal that etcd does not have. On the wire those start with `quorate: `, as etcd's do with
    /// `etcdserver: `. It is for showing to a person.
    pub fn own_reason(&self) -> Option<&str> {
        if let Self::Refused { message, .. } = self { message.strip_prefix("quorate: ") } else { None }
    }

    /// Whether it is the caller that was refused, rather than the call.
    pub fn is_denial(&self) -> bool {
        matches!(self.code(), Some(Code::PERMISSION_DENIED | Code::UNAUTHENTICATED))
            || self.is(EtcdError::UserEmpty)
            // The caller's certificate names no user.
            || self.is(EtcdError::UserNotFound)
            || self.is(EtcdError::AuthOldRevision)
    }

    /// Whether no answer has come, as opposed to one that turns the caller away.
    pub fn is_silence(&self) -> bool {
        matches!(self, Self::Unreachable(_) | Self::Late(_)) || self.is(EtcdError::TimedOut)
    }

    pub(crate) fn of_dialing(error: io::Error) -> Self {
        match DialFailure::of(&error) {
            Some(DialFailure::Refused | DialFailure::Unreachable) => Self::Unreachable(error.to_string()),
            _ => Self::broken(error),
        }
    }

    /// With its innermost cause, since hyper's own words are only "connection error".
    pub(crate) fn broken(error: impl std::error::Error) -> Self {
        let causes = std::iter::successors(error.source(), |cause| cause.source());
        Self::Broken(causes.last().map_or_else(|| error.to_string(), ToString::to_string))
    }

    /// `None` where these headers do not end a call.
    pub(crate) fn outcome(headers: &HeaderMap) -> Option<Result<(), Self>> {
        let code = headers.get("grpc-status")?.to_str().ok().and_then(|code| code.parse().ok()).unwrap_or(2);
        let message = headers.get("grpc-message").map_or(&[][..], |value| value.as_bytes());
        // A terminal may be shown it.
        let message = percent_decode(message).decode_utf8_lossy().replace(char::is_control, " ");
        Some(if code == 0 { Ok(()) } else { Err(Self::Refused { code: Code(code), message }) })
    }
}
