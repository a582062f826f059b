//! One client's connection, from choosing its member to leaving it.

use std::io;

use quorate_net::{Dialer, Endpoint, Incoming};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional_with_sizes},
    sync::watch,
    time::timeout,
};
use tracing::{debug, warn};

use crate::{probe::TIME_LIMIT, routes::Routes};

const BUFFER_BYTES: usize = 32 << 10;
/// How HTTP/2 begins, and no HTTP/1 request does.
const HTTP2_START: [u8; 3] = *b"PRI";

#[derive(Clone)]
pub(crate) struct Relay {
    pub(crate) routes: watch::Receiver<Routes>,
    pub(crate) dialer: Dialer,
    pub(crate) originates_tls: bool,
}

impl Relay {
    pub(crate) async fn serve(self, incoming: Incoming) {
        if let Err(error) = self.relay(incoming).await {
            debug!(%error, "a connection ended");
        }
    }

    async fn relay(mut self, incoming: Incoming) -> io::Result<()> {
        let mut client = incoming.establish().await?;
        // The TLS handshake has to name the protocol.
        let mut start = vec![0; if self.originates_tls { HTTP2_START.len() } else { 0 }];
        client.read_exact(&mut start).await?;
        let dialer = if start == HTTP2_START { self.dialer.clone() } else { self.dialer.clone().for_http1() };
        // Just after the start, the first endpoint to answer may be an old primary. And a fence is soon over.
        timeout(TIME_LIMIT, self.routes.wait_for(|routes| routes.has_heard_all() && routes.has_a_live_one()))
            .await
            .ok();

        let (ranked, mut failures) = (self.routes.borrow().ranked(), Vec::new());
        for url in ranked {
            let address: Endpoint = if self.originates_tls { url.clone() } else { url.without_tls() };
            match timeout(TIME_LIMIT, dialer.connect(&address)).await.unwrap_or_else(|late| Err(late.into()))
            {
                Ok(mut member) => {
                    member.write_all(&start).await?;
                    member.flush().await?;
                    return tokio::select! {
                        copied = copy_bidirectional_with_sizes(&mut client, &mut member, BUFFER_BYTES, BUFFER_BYTES) => copied.map(drop),
                        _ = self.routes.wait_for(|routes| routes.should_leave(&url)) => Ok(()),
                    };
                }
                Err(error) => failures.push(format!("{url}: {error}")),
            }
        }
        warn!(?failures, "turned a client away, since no member of a primary can be reached");
        Ok(())
    }
}
