//! Ending an open connection once the other side's certificate has been revoked.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use rustls::pki_types::CertificateDer;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Instant, Sleep, sleep};

use super::Tls;
use super::certificate::Certificate;
use crate::connection::Stream;

const CHECK_INTERVAL: Duration = Duration::from_millis(500);

struct Revocable {
    stream: Box<dyn Stream>,
    tls: Tls,
    /// The serial numbers of the other side's certificate chain.
    serials: Vec<Vec<u8>>,
    /// This timer wakes a waiting reader, so that an idle connection ends too.
    next_check: Pin<Box<Sleep>>,
    is_logged: bool,
}

impl Tls {
    /// Wraps the stream so that it fails once one of `serials` is revoked. Without a revocation list, returns it as it
    /// is.
    pub(super) fn until_revoked(
        &self,
        stream: impl Stream + 'static,
        serials: Vec<Vec<u8>>,
    ) -> Box<dyn Stream> {
        if self.0.revocations.is_none() {
            return Box::new(stream);
        }
        let next_check = Box::pin(sleep(CHECK_INTERVAL));
        Box::new(Revocable {
            stream: Box::new(stream),
            tls: self.clone(),
            serials,
            next_check,
            is_logged: false,
        })
    }
}

pub(super) fn serials_of(chain: Option<&[CertificateDer<'_>]>) -> Vec<Vec<u8>> {
    chain.unwrap_or_default().iter().filter_map(|link| Some(Certificate::parse(link)?.serial)).collect()
}

impl Revocable {
    /// Fails if a certificate is revoked. The timer is not reset then, so each later call checks and fails again.
    fn check(&mut self) -> io::Result<()> {
        let (now, Some(list)) = (Instant::now(), &self.tls.0.revocations) else { return Ok(()) };
        if now >= self.next_check.deadline() {
            let list = list.no_older_than(CHECK_INTERVAL);
            if let Some(reason) = self.serials.iter().find_map(|serial| list.reason_to_refuse(serial)) {
                if !std::mem::replace(&mut self.is_logged, true) {
                    tracing::warn!(reason, "closing a connection");
                }
                return Err(io::Error::new(io::ErrorKind::ConnectionAborted, reason));
            }
            self.next_check.as_mut().reset(now + CHECK_INTERVAL);
        }
        Ok(())
    }
}

impl AsyncRead for Revocable {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.check()?;
        while self.next_check.as_mut().poll(context).is_ready() {
            self.check()?;
        }
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for Revocable {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.check()?;
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.check()?;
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
