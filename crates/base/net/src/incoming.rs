//! From an accepted socket to a usable connection.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::os::fd::AsFd;

use rustix::net::{RecvFlags, recv};
use socket2::Socket;
use tokio::io::Interest;
use tokio::net::{TcpStream, UnixStream};

use crate::connection::{SETUP_LIMIT, within};
use crate::readiness::register;
use crate::{Connection, Endpoint, Error, Role, Tls};

/// The first byte of every TLS connection, and of no HTTP request.
pub(crate) const TLS_HANDSHAKE_RECORD: u8 = 0x16;

/// What callers of one address may speak.
#[derive(Clone)]
pub(crate) enum Security {
    Plain,
    Tls(Tls),
    Either(Tls),
}

impl Security {
    pub fn of(endpoint: &Endpoint, tls: Option<&Tls>) -> Result<Self, Error> {
        match (endpoint.is_tls(), tls) {
            (true, Some(tls)) => Ok(Self::Tls(tls.clone())),
            (true, None) => Err(Error(format!(
                "cannot listen on {endpoint} without a certificate; set --cert-file and --key-file or \
                 --auto-tls (for a peer URL, --peer-cert-file and --peer-key-file or --peer-auto-tls)"
            ))),
            (false, _) => Ok(Self::Plain),
        }
    }

    pub fn merge(&self, other: &Self) -> Self {
        match (self, other) {
            (Self::Plain, Self::Plain) | (Self::Tls(_), Self::Tls(_)) => self.clone(),
            (Self::Tls(tls) | Self::Either(tls), _) | (_, Self::Tls(tls) | Self::Either(tls)) => {
                Self::Either(tls.clone())
            }
        }
    }
}

/// An accepted socket that belongs to no runtime yet, so any thread's may take it.
pub struct Incoming {
    pub(crate) socket: Socket,
    pub(crate) remote_address: Option<SocketAddr>,
    pub(crate) security: Security,
}

impl Incoming {
    /// Skips the TLS handshake, for a caller whose bytes are passed on as they are.
    pub fn unsecured(self) -> Self {
        Self { security: Security::Plain, ..self }
    }

    /// Ties the socket to the calling runtime and completes any TLS handshake. Logs its own failure.
    pub async fn establish(self) -> io::Result<Connection> {
        let remote_address = self.remote_address;
        let port = match &self.security {
            Security::Plain => "",
            Security::Tls(tls) | Security::Either(tls) if tls.role() == Role::Peer => " on peer endpoint",
            Security::Tls(_) | Security::Either(_) => " on client endpoint",
        };
        within(SETUP_LIMIT, "the handshake", self.negotiate()).await.inspect_err(|error| {
            let remote =
                remote_address.map_or_else(|| "unix socket".to_owned(), |address| address.to_string());
            match error.kind() {
                // Load balancers only connect, and gRPC's clients dial every endpoint and drop all but one.
                ErrorKind::UnexpectedEof
                | ErrorKind::ConnectionReset
                | ErrorKind::BrokenPipe
                | ErrorKind::NotConnected => {
                    tracing::debug!("remote-addr" = %remote, "a caller has left during the handshake{port}")
                }
                _ => tracing::warn!("remote-addr" = %remote, %error, "rejected connection{port}"),
            }
        })
    }

    async fn negotiate(self) -> io::Result<Connection> {
        let Self { socket, remote_address, security } = self;
        socket.set_nonblocking(true)?;
        let tls = match security {
            Security::Plain => None,
            Security::Tls(tls) => Some(tls),
            Security::Either(tls) => opens_with_tls(&socket).await?.then_some(tls),
        };
        let connection = match remote_address {
            Some(address) => Connection::tcp(TcpStream::from_std(socket.into())?, address)?,
            None => Connection::plain(UnixStream::from_std(socket.into())?, None),
        };
        match tls {
            Some(tls) => tls.accept(connection).await,
            None => Ok(connection),
        }
    }
}

async fn opens_with_tls(socket: &Socket) -> io::Result<bool> {
    let registration = register(socket.as_fd())?;
    let mut first = [0];
    registration
        .async_io(Interest::READABLE, |socket| Ok(recv(socket, &mut first, RecvFlags::PEEK)?))
        .await?;
    Ok(first == [TLS_HANDSHAKE_RECORD])
}
