//! The Maintenance calls that read a member's whole state. They need no quorum, and show what it has applied.

use futures_util::{StreamExt, TryStreamExt, stream};
use quorate_etcd_files::{Blob, Snapshot};
use quorate_machine::Refusal;
use quorate_proto::etcdserverpb::{
    HashKvRequest, HashKvResponse, HashRequest, HashResponse, SnapshotRequest, SnapshotResponse,
};
use quorate_runtime::blocking;
use quorate_store::Revision;

use crate::{
    call::{Call, Responses},
    message::{CHUNK_BYTES, Message},
    status::Status,
    version::ETCD_VERSION,
};

pub(crate) async fn snapshot(call: Call, _: SnapshotRequest) -> Result<Responses, Status> {
    let (claim, api) = (call.api.budgets.snapshots.claim(1)?, call.api);
    let snapshot = api.node.inspect(Snapshot::of).await?;
    let (ids, applied) = (api.node.public_ids(), api.node.progress().applied);
    // Encoding goes on if the client hangs up, so the claim moves into the closure.
    let (blobs, claim) = blocking(move || (snapshot.into_blobs(ids, applied), claim)).await;
    let (blobs, held) = (blobs.map_err(|fault| api.halt(fault))?, (claim, call.ticket.charge(CHUNK_BYTES)));
    // A batch is made only when the one before has been sent, so a slow client costs no memory.
    let batches = stream::try_unfold((blobs, api, held), async |(mut blobs, api, held)| {
        let (batch, blobs) = blocking(move || (blobs.next_batch(), blobs)).await;
        let batch = batch.map_err(|fault| api.halt(fault))?;
        Ok::<_, Status>(
            (!batch.is_empty()).then(|| (stream::iter(batch).map(response).map(Ok), (blobs, api, held))),
        )
    });
    Ok(batches.try_flatten().boxed())
}

fn response(Blob { bytes, remaining_bytes }: Blob) -> Message {
    Message::of(&SnapshotResponse {
        header: None,
        remaining_bytes,
        blob: bytes,
        version: ETCD_VERSION.into(),
    })
}

pub(crate) async fn hash(call: &Call, _: HashRequest) -> Result<Message, Status> {
    let claim = call.api.budgets.snapshots.claim(1)?;
    let snapshot = call.api.node.inspect(Snapshot::of).await?;
    let revision = snapshot.revision();
    let hash =
        blocking(move || (snapshot.checksum(), claim).0).await.map_err(|fault| call.api.halt(fault))?;
    Ok(Message::of(&HashResponse { header: Some(call.api.header(revision)), hash }))
}

pub(crate) async fn hash_kv(call: &Call, request: HashKvRequest) -> Result<Message, Status> {
    let keys = call.api.node.state().keys;
    let (current, wanted) = (keys.revision(), Revision(request.revision));
    let hashed = call.ticket.prepare(move |_| {
        (if wanted.0 == 0 { keys.hash_of_remains(current).map(Some) } else { keys.hash(wanted) }, 0)
    });
    let refusal = if wanted > current { Refusal::FutureRevision } else { Refusal::Compacted };
    let hashed = hashed.await.map_err(|fault| call.api.halt(fault))?.ok_or(refusal)?;
    Ok(Message::of(&HashKvResponse {
        header: Some(call.api.header(current)),
        hash: hashed.hash,
        compact_revision: hashed.compacted.0,
        hash_revision: hashed.revision.0,
    }))
}
