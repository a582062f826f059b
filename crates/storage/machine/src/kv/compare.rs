//! Whether a txn's comparisons hold. However many cover a key, it is visited once and its value read once.

use std::{cmp::Ordering, ops::ControlFlow};

use bytes::Bytes;
use quorate_disk::Fault;
use quorate_proto::etcdserverpb::{
    Compare,
    compare::{CompareResult, CompareTarget, TargetUnion},
};
use quorate_store::{KeyRange, LeaseId, Pulse, Version, View};

/// A comparison over a range, on its way through a scan.
struct Ranged<'a> {
    compare: &'a Compare,
    keys: KeyRange,
    has_met_a_key: bool,
}

impl Ranged<'_> {
    /// What is left to check once the scan is past its range.
    fn holds_in_the_end(&self) -> bool {
        self.has_met_a_key || holds(self.compare, None, &[])
    }
}

/// A comparison over a range must hold for every key in it.
pub(super) fn all_hold(view: &View, compares: &[Compare], pulse: &Pulse) -> Result<bool, Fault> {
    let mut ranged = Vec::new();
    for compare in compares {
        if compare.range_end.is_empty() {
            pulse.beat();
            let found = view.get(&compare.key, view.revision());
            if !all_hold_for(view, [compare].into_iter(), found)? {
                return Ok(false);
            }
        } else {
            let keys = KeyRange::from_wire(&compare.key, &compare.range_end);
            ranged.push(Ranged { compare, keys, has_met_a_key: false });
        }
    }
    all_ranged_hold(view, ranged, pulse)
}

/// Scans each run of overlapping ranges once, and skips the keys between runs.
fn all_ranged_hold(view: &View, mut ahead: Vec<Ranged>, pulse: &Pulse) -> Result<bool, Fault> {
    ahead.sort_by(|one, other| other.keys.start().cmp(one.keys.start()));
    let mut open = Vec::new();
    while let Some(next) = ahead.last() {
        let from = KeyRange::From(next.compare.key.clone());
        let stopped = view.scan(&from, view.revision(), |key, version| {
            pulse.beat();
            open.extend(std::iter::from_fn(|| ahead.pop_if(|next| next.keys.start() <= key)));
            if !open.extract_if(.., |it| it.keys.ends_before(key)).all(|ended| ended.holds_in_the_end()) {
                return ControlFlow::Break(Ok(false));
            }
            open.iter_mut().for_each(|it| it.has_met_a_key = true);
            match all_hold_for(view, open.iter().map(|it| it.compare), Some(version)) {
                Ok(true) if !open.is_empty() => ControlFlow::Continue(()),
                verdict => ControlFlow::Break(verdict),
            }
        });
        match stopped {
            Some(Ok(true)) => {}
            Some(failed) => return failed,
            None => break,
        }
    }
    Ok(open.iter().chain(&ahead).all(Ranged::holds_in_the_end))
}

fn all_hold_for<'a>(
    view: &View,
    mut compares: impl Iterator<Item = &'a Compare> + Clone,
    found: Option<Version>,
) -> Result<bool, Fault> {
    let value = match found {
        Some(found) if compares.clone().any(is_of_values) => view.key_value(found.location)?.value,
        _ => Bytes::new(),
    };
    Ok(compares.all(|compare| holds(compare, found, &value)))
}

pub(super) fn is_of_values(compare: &Compare) -> bool {
    compare.target == i32::from(CompareTarget::Value)
}

/// No key at all compares as zeroes, but has no value to compare. As in etcd, an operand of another kind than the
/// target counts as zero, an unknown target as equal, and an unknown result as true.
fn holds(compare: &Compare, found: Option<Version>, value: &[u8]) -> bool {
    use {CompareTarget as Target, TargetUnion as Operand};
    let target = Target::try_from(compare.target).ok();
    let number = match (target, &compare.target_union) {
        (Some(Target::Version), Some(Operand::Version(number)))
        | (Some(Target::Create), Some(Operand::CreateRevision(number)))
        | (Some(Target::Mod), Some(Operand::ModRevision(number)))
        | (Some(Target::Lease), Some(Operand::Lease(number))) => *number,
        _ => 0,
    };
    let ordering = match (target, found) {
        (None, _) => Ordering::Equal,
        (Some(Target::Value), None) => return false,
        (Some(_), None) => 0.cmp(&number),
        (Some(Target::Version), Some(found)) => found.version.cmp(&number),
        (Some(Target::Create), Some(found)) => found.created.0.cmp(&number),
        (Some(Target::Mod), Some(found)) => found.modified.0.cmp(&number),
        (Some(Target::Lease), Some(found)) => LeaseId::to_wire(found.lease).cmp(&number),
        (Some(Target::Value), Some(_)) => match &compare.target_union {
            Some(Operand::Value(operand)) => value.cmp(operand),
            _ => value.cmp(&[]),
        },
    };
    match CompareResult::try_from(compare.result) {
        Ok(CompareResult::Equal) => ordering.is_eq(),
        Ok(CompareResult::NotEqual) => ordering.is_ne(),
        Ok(CompareResult::Greater) => ordering.is_gt(),
        Ok(CompareResult::Less) => ordering.is_lt(),
        Err(_) => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        Operation,
        tests::{machine, put},
    };

    #[test]
    fn one_scan_agrees_with_a_scan_for_each_comparison() {
        let mut machine = machine();
        for (key, value) in [("b", "x"), ("c", "x"), ("e", "y"), ("f", "x"), ("f", "x")] {
            machine.apply(Operation::Put(put(key, value))).unwrap();
        }
        let view = machine.state().keys;
        let alone = |compare: &Compare| {
            let mut verdicts = Vec::new();
            view.for_each(
                &KeyRange::from_wire(&compare.key, &compare.range_end),
                view.revision(),
                |_, found| {
                    verdicts.push(holds(
                        compare,
                        Some(found),
                        &view.key_value(found.location).unwrap().value,
                    ));
                },
            );
            if verdicts.is_empty() { holds(compare, None, &[]) } else { !verdicts.contains(&false) }
        };
        let mut all = Vec::new();
        for key in ["a", "c", "d", "f", "g"] {
            for end in ["", "\0", "b", "d", "e", "f", "h"] {
                for (target, operand) in [
                    (CompareTarget::Value, TargetUnion::Value("x".into())),
                    (CompareTarget::Version, TargetUnion::Version(0)),
                    (CompareTarget::Version, TargetUnion::Version(1)),
                ] {
                    let (key, range_end, target_union) = (key.into(), end.into(), Some(operand));
                    all.push(Compare { key, range_end, target: target.into(), target_union, result: 0 });
                }
            }
        }
        let holding = Vec::from_iter(all.iter().filter(|compare| alone(compare)).cloned());
        assert!((30..75).contains(&holding.len()), "{}", holding.len());
        for compare in &all {
            for others in holding.chunks(1).chain(holding.chunks(7)).chain([&holding[..], &[]]) {
                let together = [others, std::slice::from_ref(compare)].concat();
                assert_eq!(
                    all_hold(&view, &together, &Pulse::default()).unwrap(),
                    alone(compare),
                    "{together:?}"
                );
            }
        }
    }
}
