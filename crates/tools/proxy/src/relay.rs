//! The gateway, which copies bytes between each client and its member.

use std::{convert::Infallible, io};

use futures_util::future::LocalBoxFuture;
use quorate_net::{Dialer, Endpoint, Incoming, Listener, Tls};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional_with_sizes},
    sync::watch,
};
use tracing::debug;

use crate::{chooser::Chooser, following::follow, routes::Routes};

const BUFFER_BYTES: usize = 32 << 10;
/// How HTTP/2 begins, and no HTTP/1 request does.
const HTTP2_START: [u8; 3] = *b"PRI";

pub struct Gateway {
    pub listener: Listener,
    /// Members to start from, which are never forgotten.
    pub endpoints: Vec<Endpoint>,
    /// For calling members that have TLS.
    pub tls: Option<Tls>,
    /// Clients speak plain text, and the gateway makes the TLS connections for them.
    pub originates_tls: bool,
}

impl Gateway {
    pub fn run(mut self) -> LocalBoxFuture<'static, Infallible> {
        Box::pin(async move {
            let routes = watch::Sender::new(Routes::new(&self.endpoints));
            let dialer = Dialer::new(self.tls.clone());
            let probing = self.tls.is_some().then(|| dialer.clone());
            let chooser = Chooser { routes: routes.subscribe(), dialer, originates_tls: self.originates_tls };
            let accept = async {
                loop {
                    tokio::spawn(serve(chooser.clone(), self.listener.accept().await));
                }
            };
            tokio::select! {
                never = follow(routes, probing) => never,
                never = accept => never,
            }
        })
    }
}

async fn serve(chooser: Chooser, incoming: Incoming) {
    if let Err(error) = relay(&chooser, incoming).await {
        debug!(%error, "a connection ended");
    }
}

async fn relay(chooser: &Chooser, incoming: Incoming) -> io::Result<()> {
    let mut client = incoming.establish().await?;
    // The TLS handshake has to name the protocol.
    let mut start = vec![0; if chooser.originates_tls { HTTP2_START.len() } else { 0 }];
    client.read_exact(&mut start).await?;
    let Some((url, mut member)) = chooser.connect(start == HTTP2_START).await else { return Ok(()) };
    member.write_all(&start).await?;
    member.flush().await?;
    tokio::select! {
        copied = copy_bidirectional_with_sizes(&mut client, &mut member, BUFFER_BYTES, BUFFER_BYTES) => copied.map(drop),
        () = chooser.time_to_leave(url) => Ok(()),
    }
}
