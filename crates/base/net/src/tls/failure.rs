//! TLS failures in words, where rustls would print the names of its variants.

use std::io;

use rustls::{AlertDescription as Alert, CertificateError, Error, InvalidMessage};

/// Keeps what it says apart from its words, for [`is_alert`].
#[derive(Debug, thiserror::Error)]
#[error("{words}")]
pub struct Failure {
    words: &'static str,
    is_alert: bool,
}

/// Any error that is not of TLS is returned as it is.
pub fn in_words(error: io::Error) -> io::Error {
    let Some(cause) = error.get_ref().and_then(|inner| inner.downcast_ref()) else { return error };
    let words = match cause {
        // These begin as in etcd's log, since that is what administrators search for.
        Error::AlertReceived(Alert::UnknownCA) => {
            "remote error: tls: unknown certificate authority: the other side does not trust our CA; add it to its CA file"
        }
        Error::AlertReceived(Alert::CertificateRequired) => {
            "remote error: tls: certificate required: the other side takes no caller without one; give a certificate and key"
        }
        Error::AlertReceived(Alert::CertificateExpired) => {
            "remote error: tls: expired certificate: renew ours, or correct the other side's clock"
        }
        Error::AlertReceived(
            Alert::BadCertificate
            | Alert::UnsupportedCertificate
            | Alert::CertificateRevoked
            | Alert::CertificateUnknown,
        ) => "remote error: tls: bad certificate: the other side refused ours, and its log says why",
        Error::AlertReceived(
            Alert::ProtocolVersion | Alert::HandshakeFailure | Alert::InsufficientSecurity,
        )
        | Error::PeerIncompatible(_) => {
            "the two sides share no TLS version, cipher suite or kind of key; allow TLS 1.2 or 1.3 with ECDHE and AES-GCM on both"
        }
        Error::AlertReceived(_) => {
            "remote error: tls: the other side has ended the connection, and its log says why"
        }
        Error::NoCertificatesPresented => {
            "tls: client didn't provide a certificate; give it one from a trusted CA"
        }
        Error::NoApplicationProtocol => {
            "the other side speaks neither HTTP/2 nor HTTP/1.1; check that it means this port"
        }
        Error::InvalidCertificate(CertificateError::BadSignature) => {
            "the other side does not hold its certificate's key; give it the key that the certificate was issued for"
        }
        Error::InvalidCertificate(_) => "the other side's certificate cannot be read or used; issue it again",
        Error::InvalidMessage(InvalidMessage::InvalidContentType) => {
            "the other side does not speak TLS; one of the two has http:// where the other has https://"
        }
        _ => "the other side has broken the rules of TLS; check what lies between the two",
    };
    tracing::debug!(%cause, "TLS has failed");
    io::Error::new(error.kind(), Failure { words, is_alert: matches!(cause, Error::AlertReceived(_)) })
}

/// Whether the other side has said, in TLS, that it will not go on.
pub fn is_alert(error: &io::Error) -> bool {
    error.get_ref().and_then(|inner| inner.downcast_ref::<Failure>()).is_some_and(|failure| failure.is_alert)
}
