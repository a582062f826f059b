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
    for (member, answer) in ask_all(call, &state, Subject::Watchers(UsageRequest::default())).await {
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
    let whole_bytes =
        if viewer.is_root() && request.prefix.is_empty() { state.keys.size().stored_bytes } else { 0 };
    let groups = call.ticket.prepare(move |_| (measure(&state.keys, &request.prefix, &viewer), 0)).await;
    let other_bytes = whole_bytes.saturating_sub(groups.iter().map(total_bytes).sum());
    Ok(Message::of(&UsageResponse { groups, watchers, other_bytes }))
}

fn total_bytes(group: &GroupUsage) -> u64 {
    group.bytes + group.history_bytes
}

fn add(group: &mut GroupUsage, keys: u64, bytes: u64, history_bytes: u64) {
    (group.keys, group.bytes, group.history_bytes) =
        (group.keys + keys, group.bytes + bytes, group.history_bytes + history_bytes);
}

/// Counts the keys and bytes below `folder`, by group. It reads only the index, and no values.
fn measure(keys: &View, folder: &Bytes, viewer: &Viewer) -> Vec<GroupUsage> {
    let (mut groups, is_root) = (BTreeMap::<Vec<u8>, GroupUsage>::new(), viewer.is_root());
    let mut others = GroupUsage { group: "(others)".into(), ..GroupUsage::default() };
    keys.for_each_size(folder, |key, current_bytes, history_bytes| {
        if is_root || viewer.may_read(key, &[]) {
            let prefix =
                if folder.is_empty() { groups::prefix_of(key) } else { groups::child_of(folder, key) };
            if groups.len() < MOST_COUNTED && !groups.contains_key(prefix) {
                let group = if folder.is_empty() {
                    groups::name_of(prefix)
                } else {
                    String::from_utf8_lossy(prefix).into()
                };
                let can_be_opened = prefix.ends_with(b"/") && prefix.len() > folder.len();
                let opens = if can_be_opened { Bytes::copy_from_slice(prefix) } else { Bytes::new() };
                groups.insert(prefix.into(), GroupUsage { group, prefix: opens, ..GroupUsage::default() });
            }
            let group = groups.get_mut(prefix).unwrap_or(&mut others);
            add(group, current_bytes.is_some().into(), current_bytes.unwrap_or(0), history_bytes);
        }
    });
    let mut groups = Vec::from_iter(groups.into_values());
    groups.sort_by_key(|group| Reverse(total_bytes(group)));
    for small in groups.split_off(groups.len().min(MOST_GROUPS)) {
        add(&mut others, small.keys, small.bytes, small.history_bytes);
    }
    groups.extend((total_bytes(&others) > 0).then_some(others));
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
