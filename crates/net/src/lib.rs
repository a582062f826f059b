//! quorate's sockets and TLS.

mod endpoint;
mod options;

pub use endpoint::{Endpoint, InvalidEndpoint};
pub use options::{SocketOptions, TlsOptions, TlsVersion};
