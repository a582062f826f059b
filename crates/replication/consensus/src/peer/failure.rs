//! Keeping the cause of a failure to connect, for `quorate doctor`.

use std::io;

use quorate_net::DialFailure;
use quorate_proto::quoratepb::PeerFailure;
use quorate_protocol::Mismatch;

#[derive(Debug, thiserror::Error)]
#[error("{url}: {cause}")]
struct AtUrl {
    url: String,
    cause: io::Error,
}

pub(super) fn at_url(url: String, cause: io::Error) -> io::Error {
    io::Error::new(cause.kind(), AtUrl { url, cause })
}

pub(super) fn classify(error: &io::Error) -> PeerFailure {
    let Some(AtUrl { cause, .. }) = error.get_ref().and_then(|inner| inner.downcast_ref()) else {
        return PeerFailure::Other;
    };
    match (DialFailure::of(cause), cause.get_ref().and_then(|inner| inner.downcast_ref())) {
        (Some(DialFailure::Refused), _) => PeerFailure::Refused,
        (Some(DialFailure::Unreachable), _) => PeerFailure::Unreachable,
        (Some(DialFailure::WrongName), _) => PeerFailure::WrongName,
        (Some(DialFailure::Tls), _) => PeerFailure::Tls,
        (None, Some(Mismatch::Cluster { .. })) => PeerFailure::OtherCluster,
        (None, _) => PeerFailure::Other,
    }
}
