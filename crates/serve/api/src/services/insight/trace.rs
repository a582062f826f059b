//! The requests that all members have had since the caller last asked.

use bytes::Bytes;
use quorate_proto::quoratepb::{
    KeySpan, TraceCursor, TraceRequest, TraceResponse, TracedRequest, question::Subject,
};
use quorate_store::KeyRange;

use super::{groups, inquiry::ask_all, viewer::Viewer};
use crate::{
    api::Shared,
    call::{Call, MOST_KEYS},
    message::Message,
    status::{Code, Status},
};

/// The prefix is bounded, since the request goes to every member over Raft's connections.
const LONGEST_PREFIX_BYTES: usize = 512;

pub(crate) async fn trace(call: &Call, mut request: TraceRequest) -> Result<Message, Status> {
    if request.prefix.len() > LONGEST_PREFIX_BYTES {
        return Err(Status::new(
            Code::InvalidArgument,
            format!("quorate: a prefix may have {LONGEST_PREFIX_BYTES} bytes"),
        ));
    }
    // Surplus cursors are dropped before the call waits, since decoded cursors take many times the bytes that it was
    // charged for.
    let members = call.api.node.state().members;
    let cursor_of = |id| request.cursors.iter().find(|cursor| cursor.member == id).copied();
    request.cursors = members.list.iter().filter_map(|member| cursor_of(member.id)).collect();
    let _permit = call.api.inquiries.acquire().await;
    let (state, mut all) = (call.api.node.state(), TraceResponse::default());
    // How far a cursor moves depends on what the prefix matches, which would tell of keys that are hidden.
    let prefix = if Viewer::of(call)?.is_root() { request.prefix.clone() } else { Bytes::new() };
    let question = TraceRequest { prefix, cursors: request.cursors.clone() };
    let answers = ask_all(call, &state, Subject::Trace(question)).await;
    let viewer = Viewer::of(call)?;
    for (member, answer) in answers {
        let Some(part) = answer.and_then(|answer| answer.trace) else {
            all.silent_members.push(member);
            continue;
        };
        let (arrived, before) = (part.requests.len() as u64, all.requests.len());
        let visible = part.requests.into_iter().filter_map(|it| censor(it, &viewer, &request.prefix));
        all.requests.extend(visible.map(|it| TracedRequest { member: member.clone(), ..it }));
        all.cursors.extend(part.cursors);
        // Scales the missed requests to those that this viewer would have seen, assuming that they were like the ones
        // that arrived.
        let shown = (all.requests.len() - before).max(1) as u64;
        all.missed += part.missed.saturating_mul(shown).div_ceil(arrived.max(1));
    }
    request.cursors.retain(|old| all.cursors.iter().all(|new| new.member != old.member));
    all.cursors.extend(request.cursors);
    all.requests.sort_by_key(|request| request.unix_us);
    call.ticket.afford(Message::of(&all))
}

pub(super) fn own_requests(
    shared: &Shared,
    TraceRequest { prefix, cursors }: &TraceRequest,
) -> TraceResponse {
    let member = shared.node.member_id().0;
    let next = cursors.iter().find(|cursor| cursor.member == member).map(|cursor| cursor.next);
    let polled = shared
        .trace_buffer
        .poll(next, |it| prefix.is_empty() || it.keys.iter().any(|span| meets(span, prefix)));
    let cursors = vec![TraceCursor { member, next: polled.next }];
    TraceResponse { requests: polled.requests, cursors, missed: polled.missed, silent_members: Vec::new() }
}

/// Only root sees requests without keys, or with keys too long to be checked.
fn censor(mut request: TracedRequest, viewer: &Viewer, prefix: &[u8]) -> Option<TracedRequest> {
    if !viewer.is_root() {
        let count = request.keys.len();
        request.keys.retain(|span| !request.keys_are_cut && viewer.may_see(span));
        // The size would tell of the other keys' values.
        if request.keys.len() < count || count == MOST_KEYS {
            request.response_bytes = 0;
        }
        request.keys.iter().find(|span| meets(span, prefix))?;
    }
    request.keys.sort_by_key(|span| !meets(span, prefix));
    request.group =
        request.keys.first().map(|it| groups::name_of(groups::prefix_of(&it.key))).unwrap_or_default();
    Some(request)
}

fn meets(span: &KeySpan, prefix: &[u8]) -> bool {
    span.key.starts_with(prefix) || KeyRange::from_wire(&span.key, &span.range_end).contains(prefix)
}
