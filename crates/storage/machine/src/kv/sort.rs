//! Ordering a Range's keys. Ties stay in key order, in either direction.

use std::cmp::Ordering;

use quorate_disk::Fault;
use quorate_proto::etcdserverpb::range_request::SortTarget;
use quorate_store::{Version, View};

/// How much of the values a sort holds in memory at once.
const VALUE_BUDGET_BYTES: usize = if cfg!(test) { 16 } else { 32 << 20 };
const NARROWEST_SLICE_BYTES: usize = if cfg!(test) { 2 } else { 32 };

#[derive(Clone)]
pub(super) struct Hit {
    /// Kept only where the answer is made without reading the record.
    pub(super) key: Box<[u8]>,
    pub(super) version: Version,
}

/// Takes `hits` in key order.
pub(super) fn sort(view: &View, hits: &mut [Hit], target: SortTarget, descending: bool) -> Result<(), Fault> {
    let direct = |ordering: Ordering| if descending { ordering.reverse() } else { ordering };
    let mut by = |number: fn(&Version) -> i64| {
        hits.sort_by(|a, b| direct(number(&a.version).cmp(&number(&b.version))))
    };
    match target {
        SortTarget::Version => by(|version| version.version),
        SortTarget::Create => by(|version| version.created.0),
        SortTarget::Mod => by(|version| version.modified.0),
        SortTarget::Key if descending => hits.reverse(),
        SortTarget::Key => {}
        SortTarget::Value => sort_by_value(view, hits, direct)?,
    }
    Ok(())
}

/// Sorts by a slice of each value, then each run of ties by the next slice.
fn sort_by_value(view: &View, hits: &mut [Hit], direct: impl Fn(Ordering) -> Ordering) -> Result<(), Fault> {
    let mut unsorted = vec![(0..hits.len(), 0)];
    while let Some((run, offset)) = unsorted.pop() {
        let width = (VALUE_BUDGET_BYTES / run.len().max(1)).max(NARROWEST_SLICE_BYTES);
        let mut sliced = Vec::with_capacity(run.len());
        for hit in &hits[run.clone()] {
            let rest = view.key_value(hit.version.location)?.value.split_off(offset);
            sliced.push((rest[..width.min(rest.len())].to_vec(), hit.clone()));
        }
        sliced.sort_by(|a, b| direct(a.0.cmp(&b.0)));
        let mut start = run.start;
        for tie in sliced.chunk_by(|a, b| a.0 == b.0) {
            if tie.len() > 1 && tie[0].0.len() == width {
                unsorted.push((start..start + tie.len(), offset + width));
            }
            start += tie.len();
        }
        hits[run].iter_mut().zip(sliced).for_each(|(place, (_, hit))| *place = hit);
    }
    Ok(())
}
