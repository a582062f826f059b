//! Streaming a checkpoint to a member that the log cannot bring up to date.

use std::{io, sync::Arc, time::Duration};

use bytes::Bytes;
use quorate_disk::Fault;
use quorate_protocol::{Body, RaftId, SnapshotOffer, Vote};
use quorate_replica::AppliedState;
use quorate_runtime::blocking;
use quorate_store::{Checkpoint, Folder, Incoming, Outgoing};
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use super::{
    framing::{Channel, invalid},
    link::Link,
};

/// The time for one chunk, so that a peer that has gone silent does not hold up the next attempt.
const STALL_LIMIT: Duration = Duration::from_secs(30);
/// The cause, such as a full disk on the other side, is unlikely to be gone at once.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);

/// Returns the receiver's vote once it has the snapshot durably.
pub(crate) async fn send_snapshot(
    link: &Link,
    to: RaftId,
    vote: Vote,
    checkpoint: Arc<Checkpoint>,
) -> io::Result<Vote> {
    let mut channel = link.connect().await?;
    let outgoing = Outgoing::new(checkpoint);
    let offer = Body::Snapshot(SnapshotOffer { to, vote, manifest: outgoing.manifest() });
    timeout(STALL_LIMIT, channel.writer.send(link.origin.births.claimed(), offer)).await??;
    let Some(Body::Done(())) = timeout(STALL_LIMIT, channel.reader.next()).await??.body else {
        return Err(invalid("the snapshot was refused"));
    };
    info!(member = %link.member, "sending a snapshot");
    let sent = send_chunks(link, channel, outgoing).await;
    if let Err(error) = &sent {
        warn!(member = %link.member, %error, "a snapshot did not arrive");
        sleep(PAUSE_AFTER_FAILURE).await;
    }
    sent
}

async fn send_chunks(link: &Link, mut channel: Channel, mut outgoing: Outgoing) -> io::Result<Vote> {
    loop {
        let chunk;
        (chunk, outgoing) = blocking(move || (outgoing.next_chunk(), outgoing)).await;
        match chunk {
            Ok(Some(chunk)) => timeout(STALL_LIMIT, channel.writer.send(None, Body::Chunk(chunk))).await??,
            Ok(None) => break,
            Err(fault) => {
                link.origin.halt.report(fault);
                return Err(io::Error::other("the snapshot cannot be read"));
            }
        }
    }
    // No time limit: the receiver checks every record first.
    match channel.reader.next().await?.body {
        Some(Body::CurrentVote(vote)) => Ok(vote),
        _ => Err(invalid("the snapshot was not installed")),
    }
}

/// Accepts an offer, and writes the snapshot's files into `store` beside this member's own.
pub(crate) async fn receive_snapshot(
    channel: &mut Channel,
    store: &Folder,
    manifest: Bytes,
) -> io::Result<AppliedState> {
    // Damage here is the sender's or the network's, and this member's own files are untouched.
    let give_up = |fault: Fault| {
        warn!(error = %fault, "cannot take a snapshot from the leader");
        io::Error::other(fault)
    };
    let mut incoming = Incoming::new(store, manifest).map_err(give_up)?;
    channel.writer.send(None, Body::Done(())).await?;
    while !incoming.is_complete() {
        let Some(Body::Chunk(chunk)) = timeout(STALL_LIMIT, channel.reader.next()).await??.body else {
            return Err(invalid("a snapshot was cut short"));
        };
        incoming =
            blocking(move || incoming.write_chunk(&chunk).map(|()| incoming)).await.map_err(give_up)?;
    }
    blocking(move || AppliedState::new(incoming.finish()?)).await.map_err(give_up)
}
