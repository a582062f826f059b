//! What takes the space, and which watchers fall behind.

use std::{cmp::Reverse, collections::BTreeMap};

use bytes::Bytes;
use prost::Message as _;
use quorate_proto::quoratepb::{
    GroupUsage, KeySpan, Requester, SlowWatcher, UsageRequest, UsageResponse, question::Subject,
};
use quorate_store::{KeyRange, View};

use super::{groups, inquiry::ask_all, viewer::Viewer};
use crate::{api::Shared, call::Call, message::Message, status::Status};

/// Keys of further groups are counted together.
const MOST_COUNTED: usize = 10_000;
const MOST_GROUPS: usize = 200;
const MOST_WATCHERS: usize = 20;
const LONGEST_KEY_BYTES: usize = 4 << 10;

pub(crate) async fn usage(call: &Call, request: UsageRequest) -> Result<Message, Status> {
    let _permit = call.api.inquiries.acquire().await;
    let (state, mut watchers) = (call.api.node.state(), Vec::new());
    for (member, answer) in ask_all(call, &state, Subject::Watchers(request)).await {
        watchers.extend(
            answer
                .into_iter()
                .flat_map(|it| it.watchers)
                .map(|it| SlowWatcher { member: member.clone(), ..it }),
        );
    }
    let viewer = Viewer::of(call)?;
    watchers.retain(|it| it.keys.as_ref().map_or(viewer.is_root(), |span| viewer.may_see(span)));
    watchers.sort_by_key(|watcher| Reverse(watcher.behind_revisions));
    watchers.truncate(MOST_WATCHERS);
    let groups = call.ticket.prepare(move |_| (measure(&state.keys, &viewer), 0)).await;
    Ok(Message::of(&UsageResponse { groups, watchers }))
}

/// Counts keys and bytes by group. It reads only the index, and no values.
fn measure(keys: &View, viewer: &Viewer) -> Vec<GroupUsage> {
    let (mut groups, is_root) = (BTreeMap::<Vec<u8>, GroupUsage>::new(), viewer.is_root());
    let mut others = GroupUsage { group: "(others)".into(), ..GroupUsage::default() };
    keys.for_each(&KeyRange::all(), keys.revision(), |key, version| {
        if is_root || viewer.may_read(key, &[]) {
            let prefix = groups::prefix_of(key);
            if groups.len() < MOST_COUNTED && !groups.contains_key(prefix) {
                groups.insert(
                    prefix.into(),
                    GroupUsage { group: groups::name_of(prefix), ..GroupUsage::default() },
                );
            }
            let group = groups.get_mut(prefix).unwrap_or(&mut others);
            (group.keys, group.bytes) = (group.keys + 1, group.bytes + version.location.bytes() as u64);
        }
    });
    let mut groups = Vec::from_iter(groups.into_values());
    groups.sort_by_key(|group| Reverse(group.bytes));
    for small in groups.split_off(groups.len().min(MOST_GROUPS)) {
        (others.keys, others.bytes) = (others.keys + small.keys, others.bytes + small.bytes);
    }
    groups.extend((others.keys > 0).then_some(others));
    groups
}

pub(super) fn own_watchers(shared: &Shared) -> Vec<SlowWatcher> {
    let span = |keys| match keys {
        KeyRange::One(key) => KeySpan { key, range_end: Bytes::new() },
        KeyRange::Between(key, range_end) => KeySpan { key, range_end },
        KeyRange::From(key) => KeySpan { key, range_end: Bytes::from_static(&[0]) },
    };
    let laggards = shared.node.feed().laggards(MOST_WATCHERS).into_iter();
    Vec::from_iter(laggards.map(|laggard| SlowWatcher {
        member: String::new(),
        client: Requester::decode(laggard.owner).ok(),
        keys: laggard.keys.map(span).filter(|span| span.encoded_len() < LONGEST_KEY_BYTES),
        behind_revisions: laggard.behind_revisions,
    }))
}
