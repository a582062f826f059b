//! How a spare replica serves clients: it passes their bytes, TLS and all, to the same port of a member.
//!
//! The bytes go through that member's peer port, since its client ports may be on `localhost` alone. A tunnel begins
//! with [`MAGIC`], a version, the port's index among those that serve clients, and the spare's pass.

use std::{io, net::SocketAddr, time::Duration};

use futures_util::future::select_all;
use quorate_lifecycle::{Node, Route, Visitor};
use quorate_net::{Dialer, Endpoint, Incoming, Listener};
use quorate_runtime::spawn;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional},
    runtime::Handle,
    sync::{Semaphore, watch},
    task::JoinSet,
    time::{sleep, timeout},
};
use tracing::debug;

/// Its first byte begins neither HTTP nor the peer protocol.
const MAGIC: [u8; 8] = *b"\0QRT-TUN";
const VERSION: u8 = 2;
/// The version that release 0.1 speaks, which has no pass.
const FIRST_VERSION: u8 = 1;
const PASS_BYTES: usize = 32;
const SETUP_LIMIT: Duration = Duration::from_secs(2);
/// For requests that are under way when the spare has become a member.
const GRACE: Duration = Duration::from_secs(2);
const MOST_TUNNELS: usize = 10_000;

/// A peer port drops connections where too many at once have yet to say what they are for.
static SETUPS: Semaphore = Semaphore::const_new(8);

/// The spare's end.
pub struct Forwarder {
    serving: Option<watch::Receiver<Vec<Route>>>,
    dialer: Dialer,
    tunnels: JoinSet<()>,
}

impl Forwarder {
    /// Without `serving` it forwards nothing.
    pub fn new(serving: Option<watch::Receiver<Vec<Route>>>, dialer: Dialer) -> Self {
        Self { serving, dialer, tunnels: JoinSet::new() }
    }

    /// Returns once there is a member to forward to.
    pub(crate) async fn has_members(&mut self) {
        let Some(serving) = &mut self.serving else { return std::future::pending().await };
        if serving.wait_for(|routes| !routes.is_empty()).await.is_err() {
            std::future::pending().await
        }
    }

    /// Forwards connections, and returns once there is no member left to forward to.
    pub(crate) async fn forward(&mut self, mut ports: Vec<&mut Listener>) {
        if ports.is_empty() {
            return std::future::pending().await;
        }
        while let Some(serving) = &mut self.serving {
            let none_left = async {
                // Once discovery has ended, its last list of members stays in force.
                if serving.wait_for(Vec::is_empty).await.is_err() {
                    std::future::pending().await
                }
            };
            let accept = select_all(ports.iter_mut().map(|port| Box::pin(port.accept())));
            let (incoming, port_index, _) = tokio::select! {
                biased;
                () = none_left => break,
                accepted = accept => accepted,
            };
            while self.tunnels.try_join_next().is_some() {}
            if self.tunnels.len() < MOST_TUNNELS {
                let (serving, dialer) = (serving.clone(), self.dialer.clone());
                self.tunnels.spawn(async move {
                    note_end(open_tunnel(incoming, port_index as u8, serving, dialer).await)
                });
            }
        }
    }

    /// Clients then connect again, to this member itself.
    pub(crate) fn close(self) {
        spawn(async move {
            sleep(GRACE).await;
            drop(self);
        });
    }
}

async fn open_tunnel(
    incoming: Incoming,
    port_index: u8,
    mut serving: watch::Receiver<Vec<Route>>,
    dialer: Dialer,
) -> io::Result<()> {
    let mut client = incoming.unsecured().establish().await?;
    let permit = SETUPS.acquire().await.map_err(io::Error::other)?;
    let mut routes = serving.wait_for(|routes| !routes.is_empty()).await.map_err(io::Error::other)?.clone();
    fastrand::shuffle(&mut routes);
    for route in routes {
        let open = async {
            let mut member = dialer.connect(&route.peer_url.parse().map_err(io::Error::other)?).await?;
            let (version, pass) =
                route.pass.as_deref().map_or((FIRST_VERSION, &[][..]), |pass| (VERSION, pass));
            member.write_all(&[&MAGIC[..], &[version, port_index], pass].concat()).await?;
            member.flush().await?;
            member.read_u8().await.map(|_| member)
        };
        let Ok(Ok(mut member)) = timeout(SETUP_LIMIT, open).await else { continue };
        drop(permit);
        // An empty list does not end the tunnel: in an election no member serves, and there is nowhere better to go.
        let is_left =
            |routes: &Vec<Route>| !routes.is_empty() && routes.iter().all(|it| it.peer_url != route.peer_url);
        return tokio::select! {
            copied = copy_bidirectional(&mut client, &mut member) => copied.map(drop),
            _ = async { serving.wait_for(is_left).await.map(drop) } => Ok(()),
        };
    }
    Err(io::Error::other("no member takes it"))
}

/// The member's end.
#[derive(Clone)]
pub struct TunnelExit {
    ports: Vec<Endpoint>,
    /// Runs the tunnels, away from Raft's thread.
    runtime: Handle,
}

impl TunnelExit {
    /// Starts a thread for the tunnels.
    pub fn start<'a>(ports: impl Iterator<Item = &'a Listener>) -> io::Result<Self> {
        let locally = |port: &Listener| match port.address().parse::<SocketAddr>() {
            // On Linux, 0.0.0.0 and :: lead to this machine.
            Ok(address) => Ok(Endpoint::at(false, address)),
            Err(_) => format!("unix://{}", port.address()).parse().map_err(io::Error::other),
        };
        let ports = ports.map(locally).collect::<io::Result<_>>()?;
        let runtime = quorate_runtime::new_runtime()?;
        let exit = Self { ports, runtime: runtime.handle().clone() };
        std::thread::Builder::new()
            .name("tunnels".into())
            .spawn(move || quorate_runtime::block_on(&runtime, std::pin::pin!(std::future::pending())))?;
        Ok(exit)
    }

    pub fn is_for(&self, visitor: &Visitor) -> bool {
        visitor.buffer().starts_with(&MAGIC[..1])
    }

    pub async fn receive(self, node: Node, mut visitor: Visitor) {
        let Ok(Ok((version, port_index, pass))) = timeout(SETUP_LIMIT, read_header(&mut visitor)).await
        else {
            return;
        };
        let is_admitted =
            visitor.get_ref().is_certified() || node.admits_tunnel(pass.as_ref().map(|it| &it[..]));
        let Some(port) = self.ports.get(usize::from(port_index)).filter(|_| is_admitted) else { return };
        let port = port.clone();
        self.runtime.spawn(async move {
            let relay = async {
                let mut local = Dialer::new(None).connect(&port).await?;
                visitor.write_u8(version).await?;
                visitor.flush().await?;
                copy_bidirectional(&mut visitor, &mut local).await.map(drop)
            };
            note_end(relay.await)
        });
    }
}

/// Returns the version, the port's index and the pass.
async fn read_header(visitor: &mut Visitor) -> io::Result<(u8, u8, Option<[u8; PASS_BYTES]>)> {
    let (mut header, mut pass) = ([0; MAGIC.len() + 2], [0; PASS_BYTES]);
    visitor.read_exact(&mut header).await?;
    match header {
        [magic @ .., FIRST_VERSION, port_index] if magic == MAGIC => Ok((FIRST_VERSION, port_index, None)),
        [magic @ .., VERSION, port_index] if magic == MAGIC => {
            visitor.read_exact(&mut pass).await.map(|_| (VERSION, port_index, Some(pass)))
        }
        _ => Err(io::ErrorKind::InvalidData.into()),
    }
}

fn note_end(ended: io::Result<()>) {
    if let Err(error) = ended {
        debug!(%error, "a forwarded connection ended");
    }
}
