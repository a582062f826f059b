//! Telling apart the ways in which a connection fails to come about.

use std::io::{self, ErrorKind};

/// The failures that have a remedy of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DialFailure {
    /// The machine is up, and nothing listens at the port.
    Refused,
    /// The name does not resolve, there is no route, or nothing answers in time.
    Unreachable,
    /// The server's certificate does not name the host that was dialed.
    WrongName,
    /// Any other disagreement about TLS.
    Tls,
}

/// Travels inside an [`io::Error`] whose kind would not tell the failure.
#[derive(Debug, thiserror::Error)]
#[error("{reason}")]
struct Classified {
    failure: DialFailure,
    reason: String,
}

impl DialFailure {
    /// For an error of [`Dialer::connect`](crate::Dialer::connect), or of the first read after it.
    pub fn of(error: &io::Error) -> Option<Self> {
        let inner = error.get_ref();
        if let Some(Classified { failure, .. }) = inner.and_then(|inner| inner.downcast_ref()) {
            return Some(*failure);
        }
        match error.kind() {
            ErrorKind::ConnectionRefused => Some(Self::Refused),
            ErrorKind::TimedOut | ErrorKind::HostUnreachable | ErrorKind::NetworkUnreachable => {
                Some(Self::Unreachable)
            }
            _ => inner.is_some_and(|inner| inner.is::<crate::tls::Failure>()).then_some(Self::Tls),
        }
    }

    pub(crate) fn error(self, kind: ErrorKind, reason: String) -> io::Error {
        io::Error::new(kind, Classified { failure: self, reason })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_is_told_by_its_type_and_never_by_its_words() {
        let misnamed = DialFailure::WrongName.error(ErrorKind::InvalidData, "refused".into());
        assert_eq!(DialFailure::of(&misnamed), Some(DialFailure::WrongName));
        assert_eq!(misnamed.to_string(), "refused");
        assert_eq!(DialFailure::of(&ErrorKind::ConnectionRefused.into()), Some(DialFailure::Refused));
        assert_eq!(
            DialFailure::of(&crate::tls::in_words(io::Error::other(rustls::Error::DecryptError))),
            Some(DialFailure::Tls)
        );
        assert_eq!(DialFailure::of(&io::Error::other("Connection refused")), None);
    }
}
