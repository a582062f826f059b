//! Opening listening sockets the way Go does.

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use socket2::{Domain, SockAddr, Socket, Type};

use crate::{Endpoint, Error, SocketOptions};

/// The kernel lowers this to its own limit, `net.core.somaxconn`.
const BACKLOG: i32 = u16::MAX as i32;

/// Where an endpoint listens. Differently spelled URLs may come to the same address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Address {
    Tcp(SocketAddr),
    Unix(PathBuf),
}

impl Address {
    pub fn resolve(endpoint: &Endpoint) -> Result<Self, Error> {
        if let Some(path) = endpoint.socket_path() {
            return Ok(Self::Unix(path.to_owned()));
        }
        let port = endpoint.port().unwrap_or_default();
        let address = match endpoint.host() {
            "" | "0.0.0.0" => Some((Ipv6Addr::UNSPECIFIED, port).into()),
            "localhost" => Some((Ipv4Addr::LOCALHOST, port).into()),
            host => {
                (host, port).to_socket_addrs().ok().and_then(|found| found.min_by_key(SocketAddr::is_ipv6))
            }
        };
        address.map(Self::Tcp).ok_or_else(|| {
            Error(format!("cannot listen on {endpoint}: its host name does not resolve; give an IP address"))
        })
    }

    /// Returns the non-blocking socket and its address, in which a port of 0 has been filled in.
    pub fn listen(&self, endpoint: &Endpoint, options: SocketOptions) -> Result<(Socket, Self), Error> {
        self.try_listen(options).map_err(|error| {
            let remedy = match (error.kind(), self) {
                (ErrorKind::AddrInUse, Self::Tcp(_)) => {
                    "stop the process that has the port, or choose another"
                }
                (ErrorKind::AddrInUse, Self::Unix(_)) => {
                    "stop the process that serves it, or choose another path"
                }
                (ErrorKind::AddrNotAvailable, _) => {
                    "give an address of this machine, or 0.0.0.0 for all of them"
                }
                (ErrorKind::PermissionDenied, Self::Tcp(_)) => "choose a port above 1023",
                (_, Self::Tcp(_)) => "choose another address",
                (_, Self::Unix(_)) => "choose a short, unused path in a writable directory",
            };
            Error(format!("cannot listen on {endpoint}: {error}; {remedy}"))
        })
    }

    fn try_listen(&self, options: SocketOptions) -> io::Result<(Socket, Self)> {
        let socket = match self {
            Self::Tcp(address) => bind_tcp(*address, options)?,
            Self::Unix(path) => bind_unix(path)?,
        };
        socket.set_nonblocking(true)?;
        socket.listen(BACKLOG)?;
        let bound = socket.local_addr()?.as_socket().map_or_else(|| self.clone(), Self::Tcp);
        Ok((socket, bound))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(address) => address.fmt(formatter),
            Self::Unix(path) => path.display().fmt(formatter),
        }
    }
}

fn bind_tcp(address: SocketAddr, options: SocketOptions) -> io::Result<Socket> {
    let bind = |address: SocketAddr| {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        if address.is_ipv6() {
            socket.set_only_v6(false)?;
        }
        // Connections that a killed member left in TIME_WAIT must not keep its successor off the port.
        socket.set_reuse_address(true)?;
        socket.set_reuse_port(options.reuse_port)?;
        socket.bind(&address.into())?;
        Ok::<_, io::Error>(socket)
    };
    match bind(address) {
        // The machine may have no IPv6.
        Err(error) if address.ip().is_unspecified() && error.kind() != ErrorKind::AddrInUse => {
            bind((Ipv4Addr::UNSPECIFIED, address.port()).into())
        }
        outcome => outcome,
    }
}

fn bind_unix(path: &Path) -> io::Result<Socket> {
    let address = SockAddr::unix(path)?;
    if let Ok(existing) = fs::symlink_metadata(path) {
        if !existing.file_type().is_socket() {
            return Err(io::Error::new(
                ErrorKind::AlreadyExists,
                "a file that is not a socket is in the way",
            ));
        }
        // Non-blocking, since a live server with a full backlog would make the probe wait.
        let probe = Socket::new(Domain::UNIX, Type::STREAM, None)?;
        probe.set_nonblocking(true)?;
        if probe.connect(&address).is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused) {
            fs::remove_file(path)?;
        }
    }
    let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
    socket.bind(&address)?;
    Ok(socket)
}
