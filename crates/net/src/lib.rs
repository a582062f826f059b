//! quorate's sockets and TLS.
