//! Listening sockets and the loop that accepts from them.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use socket2::Socket;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use crate::bind::Address;
use crate::incoming::{Incoming, Security};
use crate::opening::Opening;
use crate::readiness::register;
use crate::{Endpoint, Error, SocketOptions, Tls};

/// A shortage of descriptors or memory leaves the socket readable, so retrying at once would spin.
const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// The most connections that wait in `kept`. Beyond that the oldest is closed, whose caller has most likely given up.
const MOST_KEPT: usize = 256;
const PEEK_INTERVAL: Duration = Duration::from_millis(20);

/// A bound socket. Dropping it frees the port or removes the socket file.
pub struct Listener {
    socket: Arc<Socket>,
    registration: Option<AsyncFd<Arc<Socket>>>,
    address: Address,
    security: Security,
    /// Connections that [`Listener::accept_probe`] has accepted and left unread, for [`Listener::accept`] to return
    /// later.
    kept: VecDeque<(Incoming, Opening)>,
}

impl Listener {
    /// Binds one listener for each distinct address, in order of first mention. Needs no runtime.
    pub fn bind(
        endpoints: &[Endpoint],
        tls: Option<&Tls>,
        options: SocketOptions,
    ) -> Result<Vec<Self>, Error> {
        let mut plans: Vec<(Address, &Endpoint, Security)> = Vec::new();
        for endpoint in endpoints {
            let address = Address::resolve(endpoint)?;
            let security = Security::of(endpoint, tls)?;
            match plans.iter_mut().find(|(planned, ..)| *planned == address) {
                Some((.., shared)) => *shared = shared.merge(&security),
                None => plans.push((address, endpoint, security)),
            }
        }
        let listen = |(address, endpoint, security): (Address, _, _)| {
            let (socket, address) = address.listen(endpoint, options)?;
            Ok(Self {
                socket: Arc::new(socket),
                registration: None,
                address,
                security,
                kept: VecDeque::new(),
            })
        };
        plans.into_iter().map(listen).collect()
    }

    /// `127.0.0.1:2379`, `[::]:2379` or the path of a unix socket.
    pub fn address(&self) -> String {
        self.address.to_string()
    }

    /// Waits for a connection, outlasting any failure. Cancelling it loses none.
    ///
    /// The first call ties the listener to the calling runtime.
    pub async fn accept(&mut self) -> Incoming {
        match self.kept.pop_front() {
            Some((incoming, _)) => incoming,
            None => self.accept_new().await,
        }
    }

    /// Waits for a caller that may be asking about health. All others are left to [`Listener::accept`].
    pub async fn accept_probe(&mut self) -> Incoming {
        loop {
            for (incoming, opening) in
                self.kept.iter_mut().filter(|(_, opening)| *opening == Opening::Unknown)
            {
                *opening = incoming.opening();
            }
            self.kept.retain(|(_, opening)| *opening != Opening::Closed);
            let place_of = |wanted| self.kept.iter().position(|(_, opening)| *opening == wanted);
            let (probe, unknown) = (place_of(Opening::Probe), place_of(Opening::Unknown));
            if let Some((probe, _)) = probe.and_then(|place| self.kept.remove(place)) {
                return probe;
            }
            let pause = if unknown.is_some() { PEEK_INTERVAL } else { Duration::MAX };
            if let Ok(incoming) = tokio::time::timeout(pause, self.accept_new()).await {
                if self.kept.len() == MOST_KEPT {
                    self.kept.pop_front();
                }
                self.kept.push_back((incoming, Opening::Unknown));
            }
        }
    }

    async fn accept_new(&mut self) -> Incoming {
        let mut pause = FIRST_PAUSE;
        loop {
            match self.try_accept().await {
                Ok(incoming) => return incoming,
                Err(error)
                    if matches!(error.kind(), ErrorKind::ConnectionAborted | ErrorKind::Interrupted) => {}
                Err(error) => {
                    tracing::warn!(address = %self.address, %error, pause_ms = pause.as_millis(), "cannot accept connections");
                    tokio::time::sleep(pause).await;
                    pause = (pause * 2).min(LONGEST_PAUSE);
                }
            }
        }
    }

    async fn try_accept(&mut self) -> io::Result<Incoming> {
        // Tokio's own listeners would register the new socket with this runtime, not the one that serves it.
        let registration = match &mut self.registration {
            Some(registration) => registration,
            vacant => vacant.insert(register(self.socket.clone())?),
        };
        let (socket, remote) = registration.async_io(Interest::READABLE, |socket| socket.accept()).await?;
        // A dual-stack socket reports IPv4 callers as `::ffff:a.b.c.d`, which no certificate lists.
        let remote_address =
            remote.as_socket().map(|remote| SocketAddr::new(remote.ip().to_canonical(), remote.port()));
        Ok(Incoming { socket, remote_address, security: self.security.clone() })
    }
}

impl std::fmt::Debug for Listener {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Listener").field("address", &self.address).finish_non_exhaustive()
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if let Address::Unix(path) = &self.address {
            // If this fails, the next start replaces the file.
            let _ = std::fs::remove_file(path);
        }
    }
}
