//! The KV service.

use futures_util::{StreamExt, TryStreamExt};
use quorate_disk::Fault;
use quorate_machine::{
    OpReply, Operation, Read, Reply, Selection, check_delete, check_put, check_range, check_txn,
    is_read_only, read_txn,
};
use quorate_proto::etcdserverpb::{
    CompactionRequest, CompactionResponse, DeleteRangeRequest, DeleteRangeResponse, PutRequest, PutResponse,
    RangeRequest, RangeResponse, ResponseHeader, TxnRequest, TxnResponse, request_op::Request,
};
use quorate_store::Revision;

use crate::{
    call::{Call, Responses},
    limits::{Piece, PieceSource, Ticket},
    message::{CHUNK_BYTES, INLINE_BYTES, Message},
    metrics::METRICS,
    status::{Code, Status},
};

/// The numbers of the fields that are encoded by hand.
const RANGE_KVS: u32 = 2;
const PUT_PREV_KV: u32 = 2;
const DELETE_PREV_KVS: u32 = 3;
const TXN_RESPONSES: u32 = 3;
const STREAM_RANGE_RESPONSE: u32 = 1;

pub(crate) async fn range(call: &Call, request: RangeRequest) -> Result<Message, Status> {
    let (revision, read) = start_read(call, request).await?;
    call.ticket.afford(respond(call, revision, OpReply::Range(Box::new(read))).await?)
}

/// Unlike etcd's, it takes every sort order and filter.
pub(crate) async fn range_stream(call: Call, request: RangeRequest) -> Result<Responses, Status> {
    let (revision, read) = start_read(&call, request).await?;
    let rows = call.ticket.prepare(|ticket| (Room::of(ticket).select(read), 0)).await;
    let (rows, mut kvs) = (rows.map_err(|fault| call.api.halt(fault))?, Message::default());
    let header = Some(call.api.header(revision));
    let totals = RangeResponse { header, kvs: Vec::new(), more: rows.more, count: rows.count as i64 };
    kvs.rows(RANGE_KVS, rows, &mut 0).map_err(|fault| call.api.halt(fault))?;
    let chunks = call.ticket.pieces(call.ticket.afford(kvs)?).map_ok(move |Piece { bytes, is_last }| {
        let (mut part, mut response) = (Message::from(bytes), Message::default());
        if is_last {
            part.merge(&totals);
        }
        response.nest(STREAM_RANGE_RESPONSE, part);
        response
    });
    Ok(chunks.boxed())
}

async fn start_read(call: &Call, request: RangeRequest) -> Result<(Revision, Read), Status> {
    check_range(&request)?;
    if !request.serializable && call.api.node.is_learner() {
        return Err(Status::NOT_FOR_LEARNER);
    }
    METRICS.ranges.inc();
    let RangeRequest { key, range_end, serializable, .. } = &request;
    let keys = call.read_keys(*serializable, |auth, caller| auth.check_read(caller, key, range_end)).await?;
    Ok((keys.revision(), Read::new(keys, request)?))
}

pub(crate) async fn put(call: &Call, request: PutRequest) -> Result<Message, Status> {
    check_put(&request)?;
    write(call, Operation::Put(request)).await
}

pub(crate) async fn delete(call: &Call, request: DeleteRangeRequest) -> Result<Message, Status> {
    check_delete(&request)?;
    write(call, Operation::Delete(request)).await
}

pub(crate) async fn txn(call: &Call, request: TxnRequest) -> Result<Message, Status> {
    check_txn(&request, call.api.options.max_txn_ops)?;
    if !is_read_only(&request) {
        return write(call, Operation::Txn(request)).await;
    }
    call.note(|trace| trace.touches_all_of(&request));
    let mut ranges = request.success.iter().chain(&request.failure).map(|operation| &operation.request);
    // Where etcd reads a txn of comparisons alone from a possibly stale member, this one is linearizable.
    let serializable = !(request.success.is_empty() && request.failure.is_empty())
        && ranges.all(|range| matches!(range, Some(Request::RequestRange(range)) if range.serializable));
    let keys = call.read_keys(serializable, |auth, caller| auth.check_txn(caller, &request, None)).await?;
    let revision = keys.revision();
    let is_quick = request.compare.iter().all(|compare| compare.range_end.is_empty());
    let reply = call.ticket.read(is_quick, move |_| (read_txn(&keys, request.clone()), 0)).await;
    call.ticket.afford(respond(call, revision, reply.map_err(|fault| call.api.halt(fault))??).await?)
}

pub(crate) async fn compact(call: &Call, request: CompactionRequest) -> Result<Message, Status> {
    let (revision, _) = call.write(Operation::Compact(request.revision)).await?;
    if request.physical {
        call.api.node.reclaim_space(false).await?;
    }
    Ok(Message::of(&CompactionResponse { header: Some(call.api.header(revision)) }))
}

async fn write(call: &Call, operation: Operation) -> Result<Message, Status> {
    match call.write(operation).await? {
        (revision, Reply::Kv(reply)) => respond(call, revision, reply).await,
        _ => Err(Status::fixed(Code::Internal, "a key operation got another kind of reply")),
    }
}

async fn respond(call: &Call, revision: Revision, reply: OpReply) -> Result<Message, Status> {
    let header = Some(call.api.header(revision));
    let encoded = call.ticket.read(is_quick(&reply), move |ticket| {
        let encoded = encode(reply.clone(), header, &mut Room::of(ticket));
        let bytes = encoded.as_ref().map_or(0, Message::kept_bytes);
        (encoded, bytes)
    });
    encoded.await.map_err(|fault| call.api.halt(fault))
}

fn is_quick(reply: &OpReply) -> bool {
    match reply {
        OpReply::Range(read) | OpReply::Delete { previous: Some(read), .. } => read.is_quick(),
        OpReply::Put { .. } | OpReply::Delete { .. } => true,
        OpReply::Txn { replies, .. } => replies.len() <= 16 && replies.iter().all(is_quick),
    }
}

/// What all the ranges of one answer may hold before they are sent.
struct Room {
    value_bytes: usize,
    /// For the locations of values that stay on disk.
    row_bytes: usize,
}

impl Room {
    fn of(ticket: &Ticket) -> Self {
        let row_bytes = ticket.allowance(CHUNK_BYTES);
        Self { value_bytes: row_bytes.min(INLINE_BYTES), row_bytes }
    }

    fn select(&mut self, read: Read) -> Result<Selection, Fault> {
        let rows = read.select_keeping(self.row_bytes)?;
        self.row_bytes = self.row_bytes.saturating_sub(rows.kept_bytes());
        Ok(rows)
    }
}

/// Without `header`, `reply` is one operation of a txn. As in etcd, its header then holds at most the revision.
fn encode(reply: OpReply, header: Option<ResponseHeader>, room: &mut Room) -> Result<Message, Fault> {
    let header =
        |Revision(revision)| header.or(Some(ResponseHeader { revision, ..ResponseHeader::default() }));
    Ok(match reply {
        OpReply::Put { revision, previous } => {
            let mut message = Message::of(&PutResponse { header: header(revision), prev_kv: None });
            if let Some(read) = previous {
                message.rows(PUT_PREV_KV, room.select(*read)?, &mut room.value_bytes)?;
            }
            message
        }
        OpReply::Range(read) => {
            let rows = room.select(*read)?;
            let totals =
                RangeResponse { more: rows.more, count: rows.count as i64, ..RangeResponse::default() };
            let mut message =
                Message::of(&RangeResponse { header: header(rows.revision), ..RangeResponse::default() });
            message.rows(RANGE_KVS, rows, &mut room.value_bytes)?;
            message.merge(&totals);
            message
        }
        OpReply::Delete { revision, deleted, previous } => {
            let response = DeleteRangeResponse {
                header: header(revision),
                deleted: deleted as i64,
                prev_kvs: Vec::new(),
            };
            let mut message = Message::of(&response);
            if let Some(read) = previous {
                message.rows(DELETE_PREV_KVS, room.select(*read)?, &mut room.value_bytes)?;
            }
            message
        }
        OpReply::Txn { succeeded, replies } => {
            let mut message =
                Message::of(&TxnResponse { header: header(Revision(0)), succeeded, responses: Vec::new() });
            for reply in replies {
                let field_of_response_op = match reply {
                    OpReply::Range(_) => 1,
                    OpReply::Put { .. } => 2,
                    OpReply::Delete { .. } => 3,
                    OpReply::Txn { .. } => 4,
                };
                let mut operation = Message::default();
                operation.nest(field_of_response_op, encode(reply, None, room)?);
                message.nest(TXN_RESPONSES, operation);
            }
            message
        }
    })
}
