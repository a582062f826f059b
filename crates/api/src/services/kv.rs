//! The KV service.

use futures_util::{StreamExt, stream};
use quorate_disk::Fault;
use quorate_machine::{
    OpReply, Operation, Read, Reply, check_delete, check_put, check_range, check_txn, is_read_only, read_txn,
};
use quorate_proto::etcdserverpb::{
    CompactionRequest, CompactionResponse, DeleteRangeRequest, DeleteRangeResponse, PutRequest, PutResponse,
    RangeRequest, RangeResponse, ResponseHeader, TxnRequest, TxnResponse, request_op::Request,
};
use quorate_runtime::blocking;
use quorate_store::Revision;

use super::{Call, Responses};
use crate::{
    message::{INLINE_BYTES, Message, next_rows},
    metrics::METRICS,
    status::{Code, Status},
};

/// The numbers of the fields that are encoded by hand.
const RANGE_KVS: u32 = 2;
const DELETE_PREV_KVS: u32 = 3;
const TXN_RESPONSES: u32 = 3;
const STREAM_RANGE_RESPONSE: u32 = 1;

pub(super) async fn range(call: &Call, request: RangeRequest) -> Result<Message, Status> {
    let (revision, read) = start_read(call, request).await?;
    respond(call, revision, OpReply::Range(Box::new(read))).await
}

/// Unlike etcd's, it takes every sort order and filter.
pub(super) async fn range_stream(call: Call, request: RangeRequest) -> Result<Responses, Status> {
    let (revision, read) = start_read(&call, request).await?;
    let rows = Box::new(blocking(|| read.select()).await.map_err(|fault| call.api.halt(fault))?);
    let header = Some(call.api.header(revision));
    let totals = RangeResponse { header, kvs: Vec::new(), more: rows.more, count: rows.count as i64 };
    let chunks = stream::try_unfold((Some(rows), call, totals), async |(rows, call, totals)| {
        let Some(rows) = rows else { return Ok(None) };
        let (chunk, rest) = next_rows(RANGE_KVS, rows).await.map_err(|fault| call.api.halt(fault))?;
        let (mut part, mut response) = (Message::from(chunk), Message::default());
        if rest.is_none() {
            part.merge(&totals);
        }
        response.nest(STREAM_RANGE_RESPONSE, part);
        Ok(Some((response, (rest, call, totals))))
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
    let keys = call.read(*serializable, |auth, caller| auth.check_read(caller, key, range_end)).await?.keys;
    Ok((keys.revision(), Read::new(keys, request)?))
}

pub(super) async fn put(call: &Call, request: PutRequest) -> Result<Message, Status> {
    check_put(&request)?;
    write(call, Operation::Put(request)).await
}

pub(super) async fn delete(call: &Call, request: DeleteRangeRequest) -> Result<Message, Status> {
    check_delete(&request)?;
    write(call, Operation::Delete(request)).await
}

pub(super) async fn txn(call: &Call, request: TxnRequest) -> Result<Message, Status> {
    check_txn(&request, call.api.options.max_txn_ops)?;
    if !is_read_only(&request) {
        return write(call, Operation::Txn(request)).await;
    }
    let mut ranges = request.success.iter().chain(&request.failure).map(|operation| &operation.request);
    // Where etcd reads a txn of comparisons alone from a possibly stale member, this one is linearizable.
    let serializable = !(request.success.is_empty() && request.failure.is_empty())
        && ranges.all(|range| matches!(range, Some(Request::RequestRange(range)) if range.serializable));
    let keys = call.read(serializable, |auth, caller| auth.check_txn(caller, &request, None)).await?.keys;
    let revision = keys.revision();
    let reply = match request.compare.iter().all(|compare| compare.range_end.is_empty()) {
        true => read_txn(&keys, request),
        false => blocking(move || read_txn(&keys, request)).await,
    };
    respond(call, revision, reply.map_err(|fault| call.api.halt(fault))??).await
}

pub(super) async fn compact(call: &Call, request: CompactionRequest) -> Result<Message, Status> {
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
    let (is_quick, mut room) = (is_quick(&reply), INLINE_BYTES);
    let encode = move || encode(reply, header, &mut room);
    let encoded = if is_quick { encode() } else { blocking(encode).await };
    encoded.map_err(|fault| call.api.halt(fault))
}

fn is_quick(reply: &OpReply) -> bool {
    match reply {
        OpReply::Range(read) | OpReply::Delete { previous: Some(read), .. } => read.is_quick(),
        OpReply::Put { .. } | OpReply::Delete { .. } => true,
        OpReply::Txn { replies, .. } => replies.len() <= 16 && replies.iter().all(is_quick),
    }
}

/// Without `header` it is an answer inside a txn, whose header holds only the revision, if that.
fn encode(reply: OpReply, header: Option<ResponseHeader>, room: &mut usize) -> Result<Message, Fault> {
    let header =
        |Revision(revision)| header.or(Some(ResponseHeader { revision, ..ResponseHeader::default() }));
    Ok(match reply {
        OpReply::Put { revision, previous } => Message::of(&PutResponse {
            header: header(revision),
            prev_kv: previous.map(|previous| *previous),
        }),
        OpReply::Range(read) => {
            let rows = read.select()?;
            let totals =
                RangeResponse { more: rows.more, count: rows.count as i64, ..RangeResponse::default() };
            let mut message =
                Message::of(&RangeResponse { header: header(rows.revision), ..RangeResponse::default() });
            message.rows(RANGE_KVS, rows, room)?;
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
                message.rows(DELETE_PREV_KVS, read.select()?, room)?;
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
