//! Finding the ranges that contain a key without looking at them all.
//!
//! A range is filed under the prefix that all its keys share. A key then needs one lookup for each length
//! of prefix in use, and meets only ranges that are very likely to hold it.

use std::collections::{BTreeMap, HashMap};

use quorate_store::KeyRange;

#[derive(Default)]
pub(super) struct Ranges<T> {
    single_keys: Drawer<T>,
    by_prefix_length: BTreeMap<usize, Drawer<T>>,
}

type Drawer<T> = HashMap<Box<[u8]>, Vec<(KeyRange, T)>>;

fn shared_prefix(range: &KeyRange) -> &[u8] {
    match range {
        KeyRange::One(key) => key,
        KeyRange::Between(start, end) => &start[..start.iter().zip(end).take_while(|(a, b)| a == b).count()],
        KeyRange::From(_) => &[],
    }
}

impl<T: Default> Ranges<T> {
    fn drawer(&mut self, range: &KeyRange) -> &mut Drawer<T> {
        match range {
            KeyRange::One(_) => &mut self.single_keys,
            _ => self.by_prefix_length.entry(shared_prefix(range).len()).or_default(),
        }
    }

    pub(super) fn entry(&mut self, range: &KeyRange) -> &mut T {
        let filed = self.drawer(range).entry(shared_prefix(range).into()).or_default();
        let at = filed.iter().position(|(other, _)| other == range).unwrap_or_else(|| {
            filed.reserve_exact(1);
            filed.push((range.clone(), T::default()));
            filed.len() - 1
        });
        &mut filed[at].1
    }

    pub(super) fn remove(&mut self, range: &KeyRange) {
        let (prefix, drawer) = (shared_prefix(range), self.drawer(range));
        if let Some(filed) = drawer.get_mut(prefix) {
            filed.retain(|(other, _)| other != range);
            if filed.is_empty() {
                drawer.remove(prefix);
            }
        }
        self.by_prefix_length.retain(|_, drawer| !drawer.is_empty());
    }

    pub(super) fn containing(&mut self, key: &[u8], mut visit: impl FnMut(&mut T)) {
        let by_prefix = self
            .by_prefix_length
            .range_mut(..=key.len())
            .map(|(length, drawer)| drawer.get_mut(&key[..*length]));
        let candidates = by_prefix.chain([self.single_keys.get_mut(key)]).flatten().flatten();
        candidates.filter(|(range, _)| range.contains(key)).for_each(|(_, value)| visit(value));
    }

    pub(super) fn all(&mut self) -> impl Iterator<Item = &mut T> {
        let drawers = self.by_prefix_length.values_mut().chain([&mut self.single_keys]);
        drawers.flat_map(|drawer| drawer.values_mut()).flatten().map(|(_, value)| value)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use bytes::Bytes;

    use super::*;

    #[test]
    fn finds_exactly_the_ranges_that_contain_a_key() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut key = || Bytes::from_iter((0..random.usize(1..4)).map(|_| random.u8(..3)));
        let (mut ranges, mut model) = (Ranges::<Option<KeyRange>>::default(), BTreeSet::new());
        for step in 0..3000 {
            let range = KeyRange::from_wire(&key(), &if step % 4 == 0 { Bytes::new() } else { key() });
            if model.remove(&range) {
                ranges.remove(&range);
            } else {
                *ranges.entry(&range) = Some(range.clone());
                model.insert(range);
            }
            let (key, mut found) = (key(), Vec::new());
            ranges.containing(&key, |range| found.extend(range.clone()));
            found.sort();
            assert_eq!(found, model.iter().filter(|range| range.contains(&key)).cloned().collect::<Vec<_>>());
        }
        assert_eq!(ranges.all().count(), model.len());
    }
}
