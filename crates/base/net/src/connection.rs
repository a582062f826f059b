//! An established byte stream, whichever side opened it and whatever it runs over.

use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

/// Keeps a silent party from holding a half-made connection for ever.
pub(crate) const SETUP_LIMIT: Duration = Duration::from_secs(10);
/// etcd's figure, which administrators have sized their firewalls' idle timeouts for.
const KEEPALIVE_PERIOD: Duration = Duration::from_secs(30);

pub(crate) trait Stream: AsyncRead + AsyncWrite + Unpin + Send + Sync {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send + Sync> Stream for T {}

/// TCP or a unix socket, with or without TLS. Under TLS, written bytes may wait for a flush.
pub struct Connection {
    pub(crate) stream: Box<dyn Stream>,
    pub(crate) remote_address: Option<SocketAddr>,
    pub(crate) common_name: Option<String>,
    pub(crate) is_tls: bool,
    pub(crate) is_certified: bool,
}

impl Connection {
    /// `None` on a unix socket.
    pub fn remote_address(&self) -> Option<SocketAddr> {
        self.remote_address
    }

    /// The CN of the verified client certificate, if there is one and it is not empty.
    pub fn common_name(&self) -> Option<&str> {
        self.common_name.as_deref()
    }

    pub fn is_tls(&self) -> bool {
        self.is_tls
    }

    /// Whether the caller has shown a certificate from a trusted CA.
    pub fn is_certified(&self) -> bool {
        self.is_certified
    }

    #[cfg(feature = "simulated")]
    pub fn simulated(stream: impl AsyncRead + AsyncWrite + Unpin + Send + Sync + 'static) -> Self {
        Self::plain(stream, None)
    }

    pub(crate) fn plain(stream: impl Stream + 'static, remote_address: Option<SocketAddr>) -> Self {
        Self {
            stream: Box::new(stream),
            remote_address,
            common_name: None,
            is_tls: false,
            is_certified: false,
        }
    }

    pub(crate) fn tcp(stream: TcpStream, remote_address: SocketAddr) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        let keepalive = TcpKeepalive::new().with_time(KEEPALIVE_PERIOD).with_interval(KEEPALIVE_PERIOD);
        SockRef::from(&stream).set_tcp_keepalive(&keepalive)?;
        Ok(Self::plain(stream, Some(remote_address)))
    }
}

pub(crate) async fn within<T>(
    limit: Duration,
    task: &str,
    work: impl Future<Output = io::Result<T>>,
) -> io::Result<T> {
    let timed_out = |_| {
        io::Error::new(io::ErrorKind::TimedOut, format!("{task} took more than {}s", limit.as_secs_f32()))
    };
    tokio::time::timeout(limit, work).await.map_err(timed_out)?
}

impl std::fmt::Debug for Connection {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Connection").field("remote", &self.remote_address).finish_non_exhaustive()
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer).map_err(crate::tls::in_words)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
