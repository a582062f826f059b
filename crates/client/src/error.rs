use std::time::Duration;

use http::HeaderMap;
use percent_encoding::percent_decode;

/// One of gRPC's status codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Code(u16);

impl Code {
    pub const PERMISSION_DENIED: Self = Self(7);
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
    #[error("{0}")]
    Broken(String),
    #[error("no answer within {0:?}")]
    Late(Duration),
}

impl Error {
    pub fn code(&self) -> Option<Code> {
        if let Self::Refused { code, .. } = self { Some(*code) } else { None }
    }

    /// Whether the member has refused with a message that ends so.
    pub fn says(&self, ending: &str) -> bool {
        matches!(self, Self::Refused { message, .. } if message.ends_with(ending))
    }

    /// What a member of quorate says in its own words, rather than in etcd's.
    pub fn own_reason(&self) -> Option<&str> {
        if let Self::Refused { message, .. } = self { message.strip_prefix("quorate: ") } else { None }
    }

    /// Whether it is the caller that was refused, rather than the call.
    pub fn is_denial(&self) -> bool {
        matches!(self.code(), Some(Code::PERMISSION_DENIED | Code::UNAUTHENTICATED))
            || self.says("user name is empty")
            // That of a certificate.
            || self.says("user name not found")
            || self.says("revision of auth store is old")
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
