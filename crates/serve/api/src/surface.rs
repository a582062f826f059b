//! What a port is for.

/// Which protocols a port serves.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Surface {
    Everything,
    Grpc,
    Http,
    /// Health and metrics.
    Probes,
}
