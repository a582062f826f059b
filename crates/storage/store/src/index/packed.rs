//! The contents of one node: sorted keys in a single buffer, so that copying a node is two allocations.

#[derive(Clone)]
pub(super) struct Packed<T> {
    keys: Vec<u8>,
    items: Vec<Item<T>>,
}

#[derive(Clone)]
struct Item<T> {
    key_end: u32,
    value: T,
}

impl<T> Default for Packed<T> {
    fn default() -> Self {
        Self { keys: Vec::new(), items: Vec::new() }
    }
}

impl<T: Clone> Packed<T> {
    pub(super) fn copy_with_room_for(&self, key: &[u8]) -> Self {
        let (mut keys, mut items) =
            (Vec::with_capacity(self.keys.len() + key.len()), Vec::with_capacity(self.items.len() + 1));
        keys.extend_from_slice(&self.keys);
        items.extend_from_slice(&self.items);
        Self { keys, items }
    }
}

impl<T> Packed<T> {
    pub(super) fn len(&self) -> usize {
        self.items.len()
    }

    pub(super) fn key_bytes(&self) -> usize {
        self.keys.len()
    }

    pub(super) fn bytes(&self) -> usize {
        self.keys.len() + size_of_val(&self.items[..])
    }

    fn key_start(&self, at: usize) -> usize {
        at.checked_sub(1).map_or(0, |before| self.items[before].key_end as usize)
    }

    pub(super) fn key(&self, at: usize) -> &[u8] {
        &self.keys[self.key_start(at)..self.items[at].key_end as usize]
    }

    pub(super) fn value(&self, at: usize) -> &T {
        &self.items[at].value
    }

    pub(super) fn value_mut(&mut self, at: usize) -> &mut T {
        &mut self.items[at].value
    }

    pub(super) fn values(&self) -> impl Iterator<Item = &T> {
        self.items.iter().map(|item| &item.value)
    }

    /// How many of the first keys satisfy `holds`, which must be true of all keys up to some point.
    pub(super) fn partition(&self, holds: impl Fn(&[u8]) -> bool) -> usize {
        let (mut low, mut high) = (0, self.len());
        while low < high {
            let middle = low.midpoint(high);
            if holds(self.key(middle)) { low = middle + 1 } else { high = middle }
        }
        low
    }

    /// Where `key` is, or where it would go.
    pub(super) fn search(&self, key: &[u8]) -> Result<usize, usize> {
        let at = self.partition(|other| other < key);
        if at < self.len() && self.key(at) == key { Ok(at) } else { Err(at) }
    }

    pub(super) fn insert(&mut self, at: usize, key: &[u8], value: T) {
        // Exact, since doubling would waste a third of the index's memory.
        self.keys.reserve_exact(key.len());
        self.items.reserve_exact(1);
        let start = self.key_start(at);
        self.keys.extend_from_slice(key);
        self.keys[start..].rotate_right(key.len());
        self.items.insert(at, Item { key_end: start as u32, value });
        self.items[at..].iter_mut().for_each(|item| item.key_end += key.len() as u32);
    }

    /// Unlike `insert`, it lets the buffers grow beyond what they need.
    pub(super) fn push(&mut self, key: &[u8], value: T) {
        self.keys.extend_from_slice(key);
        self.items.push(Item { key_end: self.keys.len() as u32, value });
    }

    pub(super) fn clear(&mut self) {
        self.keys.clear();
        self.items.clear();
    }

    pub(super) fn map<U>(self, convert: impl Fn(&T) -> U) -> Packed<U> {
        let items = self.items.iter().map(|item| Item { key_end: item.key_end, value: convert(&item.value) });
        Packed { items: items.collect(), keys: self.keys }
    }

    pub(super) fn remove(&mut self, at: usize) -> T {
        let removed = self.keys.drain(self.key_start(at)..self.items[at].key_end as usize).len();
        self.items[at..].iter_mut().for_each(|item| item.key_end -= removed as u32);
        self.items.remove(at).value
    }

    pub(super) fn split_off(&mut self, at: usize) -> Self {
        let start = self.key_start(at);
        let mut upper = Self { keys: self.keys.split_off(start), items: self.items.split_off(at) };
        upper.items.iter_mut().for_each(|item| item.key_end -= start as u32);
        self.keys.shrink_to_fit();
        self.items.shrink_to_fit();
        upper
    }

    pub(super) fn append(&mut self, upper: Self) {
        let shift = self.keys.len() as u32;
        self.keys.extend(upper.keys);
        self.items.extend(upper.items.into_iter().map(|item| Item { key_end: item.key_end + shift, ..item }));
    }
}
