//! Copying bytes between one client and its member.

use std::io;

use quorate_net::Incoming;
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional_with_sizes};
use tracing::debug;

use crate::chooser::Chooser;

const BUFFER_BYTES: usize = 32 << 10;
/// How HTTP/2 begins, and no HTTP/1 request does.
const HTTP2_START: [u8; 3] = *b"PRI";

pub(crate) async fn serve(chooser: Chooser, incoming: Incoming) {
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
