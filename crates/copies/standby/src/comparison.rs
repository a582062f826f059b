//! Comparing this cluster's keys with the source's at one revision.
//!
//! It reads the keys themselves, since etcd's hashes depend on its version and on how far it has compacted.

use std::ops::ControlFlow;

use bytes::Bytes;
use prost::Message;
use quorate_disk::Fault;
use quorate_machine::Effects;
use quorate_proto::{etcdserverpb::RangeRequest, mvccpb::KeyValue};
use quorate_runtime::blocking;
use quorate_store::{KeyRange, View};

use crate::{
    decide::kinship::Likeness,
    problem::Problem,
    source::{Link, ZERO, range},
};

const PAGE_BYTES: usize = 1 << 20;
const PAGE_KEYS: usize = 10_000;

/// By the number of keys, the last change and the first keys, which is enough to tell another history.
pub(crate) async fn spot_check(link: &Link, keys: View) -> Result<Likeness, Problem> {
    let (revision, live_keys) = (keys.revision(), keys.live_keys());
    let count = RangeRequest { count_only: true, ..range(ZERO, ZERO, revision) };
    match link.read(count).await? {
        None => return Ok(Likeness::Unknown),
        Some(theirs) if theirs.count as u64 != live_keys => return Ok(Likeness::Different),
        Some(_) => {}
    }
    let view = keys.clone();
    let last = blocking(move || Effects::read(&view, revision.previous(), 0, PAGE_BYTES)).await?;
    let last_key = last.and_then(|mut last| last.changes.pop()).map(|change| change.key_value.key);
    for start in last_key.into_iter().chain([ZERO]) {
        match compare_page(link, &keys, start).await? {
            ControlFlow::Break((likeness, _)) if likeness != Likeness::Same => return Ok(likeness),
            _ => {}
        }
    }
    Ok(Likeness::Same)
}

/// Every key and value. With a difference comes the first key that shows it.
pub(crate) async fn compare_all(link: &Link, keys: View) -> Result<(Likeness, Bytes), Problem> {
    let mut start = ZERO;
    loop {
        match compare_page(link, &keys, start).await? {
            ControlFlow::Continue(next) => start = next,
            ControlFlow::Break(verdict) => return Ok(verdict),
        }
    }
}

/// Goes on with the start of the next page. Our keys set its end, so that etcd need not count those beyond.
async fn compare_page(
    link: &Link,
    keys: &View,
    start: Bytes,
) -> Result<ControlFlow<(Likeness, Bytes), Bytes>, Problem> {
    let (view, from) = (keys.clone(), start.clone());
    let (ours, next) = blocking(move || read_page(&view, from)).await?;
    let page = range(start, next.clone().unwrap_or(ZERO), keys.revision());
    let Some(theirs) = link.read(RangeRequest { limit: ours.len() as i64 + 1, ..page }).await? else {
        return Ok(ControlFlow::Break((Likeness::Unknown, Bytes::new())));
    };
    let at = ours.iter().zip(&theirs.kvs).take_while(|(ours, theirs)| ours == theirs).count();
    let differing = ours.get(at).into_iter().chain(theirs.kvs.get(at)).map(|found| found.key.clone()).min();
    Ok(match (differing, next) {
        (Some(key), _) => ControlFlow::Break((Likeness::Different, key)),
        (None, Some(next)) => ControlFlow::Continue(next),
        (None, None) => ControlFlow::Break((Likeness::Same, Bytes::new())),
    })
}

/// With the first key that it leaves out.
fn read_page(keys: &View, start: Bytes) -> Result<(Vec<KeyValue>, Option<Bytes>), Fault> {
    let (mut locations, mut bytes, mut page) = (Vec::new(), 0, Vec::new());
    let next = keys.scan(&KeyRange::From(start), keys.revision(), |key, version| {
        if bytes >= PAGE_BYTES || locations.len() >= PAGE_KEYS {
            return ControlFlow::Break(Bytes::copy_from_slice(key));
        }
        bytes += version.location.bytes();
        locations.push(version.location);
        ControlFlow::Continue(())
    });
    // A record that could not be decoded would show as a difference.
    keys.read(&locations, |encoded| page.push(KeyValue::decode(encoded).unwrap_or_default()))?;
    Ok((page, next))
}
