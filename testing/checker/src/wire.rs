//! Between the records of a history and etcd's messages.

use bytes::Bytes;
use quorate_harness::{
    Client, Code, Status,
    request::{self, Operation},
};
use quorate_proto::{
    etcdserverpb::{
        compare::{CompareResult, CompareTarget, TargetUnion},
        request_op::Request as Op,
        response_op::Response,
        *,
    },
    mvccpb::{self, KeyValue, event::EventType},
};

use crate::{
    history::{Answer, Event, Interest, News, Outcome, Refusal, Reply, Request, Step, Txn},
    keys::{Entry, Key, Span, Value},
};

pub(crate) async fn send(client: &Client, request: &Request) -> Outcome {
    exchange(client, request).await.unwrap_or_else(|status| failure(&status))
}

async fn exchange(client: &Client, request: &Request) -> Result<Outcome, Status> {
    let lives = |seconds| vec![Answer::Lives { seconds }];
    let (header, guard_failed, answers) = match *request {
        Request::Keys(ref txn) => send_txn(client, txn).await?,
        Request::Compact(revision) => {
            (client.try_call(request::compact(revision)).await?.header, false, vec![])
        }
        Request::Grant { lease, seconds } => {
            let granted = client.try_call(LeaseGrantRequest { id: lease, ttl: seconds }).await?;
            (granted.header, false, lives(granted.ttl))
        }
        Request::Renew(id) => match client.try_call(LeaseKeepAliveRequest { id }).await? {
            LeaseKeepAliveResponse { ttl: ..=0, .. } => return Ok(Outcome::Refused(Refusal::LeaseNotFound)),
            renewed => (renewed.header, false, lives(renewed.ttl)),
        },
        Request::Revoke(id) => (client.try_call(LeaseRevokeRequest { id }).await?.header, false, vec![]),
    };
    let ResponseHeader { member_id, revision, .. } = header.unwrap_or_default();
    Ok(Outcome::Answered { member: member_id, reply: Reply { revision, guard_failed, answers } })
}

async fn send_txn(client: &Client, txn: &Txn) -> Result<(Option<ResponseHeader>, bool, Vec<Answer>), Status> {
    let mut success: Vec<_> = txn.then.iter().map(operation).collect();
    let alone = success.pop_if(|_| txn.guard.is_none() && txn.then.len() == 1);
    let (header, response) = match alone.and_then(|operation| operation.request) {
        Some(Op::RequestRange(range)) => {
            client.try_call(range).await.map(|found| (found.header, Response::ResponseRange(found)))?
        }
        Some(Op::RequestPut(put)) => {
            client.try_call(put).await.map(|put| (put.header, Response::ResponsePut(put)))?
        }
        Some(Op::RequestDeleteRange(delete)) => {
            client.try_call(delete).await.map(|gone| (gone.header, Response::ResponseDeleteRange(gone)))?
        }
        _ => {
            let guard = txn.guard.map(|(key, modified)| Compare {
                key: key.name().into(),
                result: CompareResult::Equal.into(),
                target: CompareTarget::Mod.into(),
                target_union: Some(TargetUnion::ModRevision(modified)),
                ..Compare::default()
            });
            let failure = txn.otherwise.iter().map(operation).collect();
            let done = client
                .try_call(TxnRequest { compare: guard.into_iter().collect(), success, failure })
                .await?;
            let answers = done.responses.into_iter().filter_map(|operation| answer(operation.response?));
            return Ok((done.header, !done.succeeded, answers.collect()));
        }
    };
    Ok((header, false, answer(response).into_iter().collect()))
}

/// Only the server's own words are definite: a broken connection can surface under nearly any code.
fn failure(status: &Status) -> Outcome {
    use Code::*;
    let is_definite = matches!(
        status.code(),
        InvalidArgument | NotFound | ResourceExhausted | FailedPrecondition | OutOfRange | DataLoss
    );
    match status.message().strip_prefix("etcdserver: ").filter(|_| is_definite) {
        Some("mvcc: required revision has been compacted") => Outcome::Refused(Refusal::Compacted),
        Some("mvcc: required revision is a future revision") => Outcome::Refused(Refusal::FutureRevision),
        Some("requested lease not found") => Outcome::Refused(Refusal::LeaseNotFound),
        Some(reason) => Outcome::Refused(Refusal::Declined(reason.to_owned())),
        None => Outcome::Unknown(format!("{:?}: {}", status.code(), status.message())),
    }
}

fn bounds(span: Span) -> (Bytes, Bytes) {
    let range = if let Span::One(_) = span { request::get } else { request::get_prefix }(&span.name());
    (range.key, range.range_end)
}

fn operation(step: &Step) -> RequestOp {
    match *step {
        Step::Get(get) => {
            let ((key, range_end), serializable) = (bounds(get.span), get.serializable);
            let (limit, revision) = (get.limit.unwrap_or(0) as i64, get.revision.unwrap_or(0));
            RangeRequest { key, range_end, limit, revision, serializable, ..RangeRequest::default() }.op()
        }
        Step::Put { key, value, lease, previous } => PutRequest {
            lease: lease.unwrap_or(0),
            prev_kv: previous,
            ..request::put(&key.name(), value.encode())
        }
        .op(),
        Step::Delete { span, previous } => {
            let (key, range_end) = bounds(span);
            DeleteRangeRequest { key, range_end, prev_kv: previous }.op()
        }
    }
}

fn answer(response: Response) -> Option<Answer> {
    let entries = |kvs: &[KeyValue]| kvs.iter().map(entry).collect();
    Some(match response {
        Response::ResponseRange(found) => {
            Answer::Found { entries: entries(&found.kvs), count: found.count as usize, more: found.more }
        }
        Response::ResponsePut(put) => Answer::Put(put.prev_kv.as_ref().map(entry)),
        Response::ResponseDeleteRange(gone) => {
            Answer::Deleted { count: gone.deleted as usize, previous: entries(&gone.prev_kvs) }
        }
        Response::ResponseTxn(_) => return None,
    })
}

fn entry(kv: &KeyValue) -> Entry {
    Entry {
        key: Key::parse(&kv.key),
        value: Some(Value::decode(&kv.value)),
        created: kv.create_revision,
        modified: kv.mod_revision,
        version: kv.version,
        lease: Some(kv.lease).filter(|lease| *lease != 0),
    }
}

pub(crate) fn create_watch(watch_id: i64, interest: Interest) -> WatchRequest {
    let (key, range_end) = bounds(interest.span);
    request::create_watch(WatchCreateRequest {
        watch_id,
        key,
        range_end,
        start_revision: interest.start.unwrap_or(0),
        prev_kv: interest.previous,
        progress_notify: interest.notices,
        ..WatchCreateRequest::default()
    })
}

/// Of a response that is neither `created` nor a plain cancellation.
pub(crate) fn news(response: &WatchResponse) -> News {
    if response.compact_revision != 0 {
        News::Compacted(response.compact_revision)
    } else if response.events.is_empty() {
        News::Progress(response.header.unwrap_or_default().revision)
    } else {
        News::Events(response.events.iter().map(event).collect())
    }
}

fn event(event: &mvccpb::Event) -> Event {
    let stored = entry(event.kv.as_ref().unwrap_or(&KeyValue::default()));
    let value = stored.value.filter(|_| event.r#type() == EventType::Put);
    Event { entry: Entry { value, ..stored }, previous: event.prev_kv.as_ref().map(entry) }
}
