//! Reading and changing keys. Which refusal comes first, and what it names as its cause, follow etcd.

use std::sync::Arc;

use bytes::Bytes;
use prost::Message;

use super::{
    Action, Event, Expiry, KeyRefusal, Node, Problem, Store,
    tree::{MOST_LEVELS, ancestors, level},
};

/// The tree is held in memory, and whole in every checkpoint.
const MOST_TREE_BYTES: usize = 512 << 20;

/// Its bytes are vectors so that decoding copies them: a stored key must not pin the whole log entry.
#[derive(Clone, PartialEq, Message)]
pub struct Write {
    #[prost(enumeration = "Action", tag = 1)]
    pub action: i32,
    /// A clean path.
    #[prost(bytes = "vec", tag = 2)]
    pub key: Vec<u8>,
    #[prost(bytes = "vec", tag = 3)]
    pub value: Vec<u8>,
    #[prost(bool, tag = 4)]
    pub directory: bool,
    #[prost(bool, tag = 5)]
    pub recursive: bool,
    /// Creates a child of `key`, named by its index.
    #[prost(bool, tag = 6)]
    pub in_order: bool,
    #[prost(uint64, optional, tag = 7)]
    pub ttl_seconds: Option<u64>,
    /// Keeps the value.
    #[prost(bool, tag = 8)]
    pub refresh: bool,
    /// Empty matches any value.
    #[prost(bytes = "vec", tag = 9)]
    pub expected_value: Vec<u8>,
    /// 0 matches any index.
    #[prost(uint64, tag = 10)]
    pub expected_index: u64,
}

type Written = Result<Arc<Event>, KeyRefusal>;

impl Store {
    pub fn get(&self, key: &Bytes) -> Result<Node, KeyRefusal> {
        if key.is_empty() {
            return Ok(Node::directory(Bytes::new(), 0));
        }
        if let Some(node) = self.tree.get(key) {
            return Ok(node.clone());
        }
        let missing = self.missing_ancestors(key)?.next();
        Err(self.refuse(Problem::KeyNotFound, missing.as_ref().unwrap_or(key)))
    }

    pub(super) fn refuse(&self, problem: Problem, cause: impl AsRef<[u8]>) -> KeyRefusal {
        KeyRefusal { problem, cause: String::from_utf8_lossy(cause.as_ref()).into_owned(), index: self.index }
    }

    fn missing_ancestors(&self, key: &Bytes) -> Result<impl Iterator<Item = Bytes>, KeyRefusal> {
        let mut ancestors = ancestors(key).peekable();
        while let Some(node) = ancestors.peek().and_then(|ancestor| self.tree.get(ancestor)) {
            if !node.is_directory {
                return Err(self.refuse(Problem::NotADirectory, &node.key));
            }
            ancestors.next();
        }
        Ok(ancestors)
    }

    pub(super) fn write(&mut self, mut write: Write, unix_ms: u64) -> Written {
        let action = write.action();
        if write.in_order {
            write.key.extend(format!("/{:020}", self.index + 1).bytes());
        }
        let key = Bytes::from(std::mem::take(&mut write.key));
        let expiry = write.ttl_seconds.map(|seconds| seconds.saturating_mul(1000)).map(|ttl_ms| Expiry {
            deadline_ms: self.clock_ms.saturating_add(ttl_ms),
            unix_ms: unix_ms.saturating_add(ttl_ms),
            delay_ms: 0,
        });
        let written = match action {
            _ if key.is_empty() && action != Action::CompareAndDelete => {
                Err(self.refuse(Problem::RootIsReadOnly, "/"))
            }
            Action::Set | Action::Create => self.create(key, write, expiry),
            Action::Update | Action::CompareAndSwap => self.update(key, write, expiry),
            Action::Delete | Action::CompareAndDelete | Action::Expire => self.delete(key, write),
        };
        let tally = &mut self.tallies[action as usize];
        *(if written.is_ok() { &mut tally.succeeded } else { &mut tally.failed }) += 1;
        written
    }

    fn create(&mut self, key: Bytes, write: Write, expiry: Option<Expiry>) -> Written {
        if level(&key) > MOST_LEVELS {
            let cause = format!("a key may have at most {MOST_LEVELS} levels; use fewer slashes");
            return Err(self.refuse(Problem::TooDeep, cause));
        }
        let (action, index) = (write.action(), self.index + 1);
        let is_refresh = write.refresh && action == Action::Set;
        let previous = if is_refresh { Some(self.get(&key)?) } else { self.tree.get(&key).cloned() };
        let parents: Vec<Node> =
            self.missing_ancestors(&key)?.map(|key| Node::directory(key, index)).collect();
        let value = match &previous {
            Some(_) if action == Action::Create => return Err(self.refuse(Problem::KeyExists, key)),
            Some(old) if old.is_directory => return Err(self.refuse(Problem::NotAFile, key)),
            _ if write.directory => None,
            Some(old) if is_refresh => old.value.clone(),
            _ => Some(write.value.into()),
        };
        let node =
            Node { key, value, is_directory: write.directory, created: index, modified: index, expiry };
        self.check_room(parents.iter().chain([&node]).map(Node::bytes).sum(), previous.as_ref())?;
        parents.into_iter().chain([node.clone()]).for_each(|node| self.tree.insert(node));
        Ok(self.record(action, node, previous, is_refresh))
    }

    fn update(&mut self, key: Bytes, write: Write, expiry: Option<Expiry>) -> Written {
        let (action, old) = (write.action(), self.get(&key)?);
        if action == Action::CompareAndSwap {
            self.compare(&old, &write)?;
        } else if old.is_directory && !write.value.is_empty() {
            return Err(self.refuse(Problem::NotAFile, key));
        }
        let value =
            if write.refresh || old.is_directory { old.value.clone() } else { Some(write.value.into()) };
        let node = Node { value, modified: self.index + 1, expiry, ..old.clone() };
        self.check_room(node.bytes(), Some(&old))?;
        // As in etcd, a directory keeps the index it was made with.
        let modified = if old.is_directory { old.modified } else { node.modified };
        self.tree.insert(Node { modified, ..node.clone() });
        Ok(self.record(action, node, Some(old), write.refresh))
    }

    fn delete(&mut self, key: Bytes, write: Write) -> Written {
        let old = self.get(&key)?;
        if write.action() == Action::CompareAndDelete {
            self.compare(&old, &write)?;
        } else if old.is_directory && !write.recursive {
            if !write.directory {
                return Err(self.refuse(Problem::NotAFile, key));
            }
            if self.tree.children(&key).next().is_some() {
                return Err(self.refuse(Problem::DirectoryNotEmpty, &key));
            }
        }
        Ok(self.remove(write.action(), old))
    }

    pub(super) fn remove(&mut self, action: Action, old: Node) -> Arc<Event> {
        self.tree.remove(&old.key);
        let node = Node { value: None, modified: self.index + 1, expiry: None, ..old.clone() };
        self.record(action, node, Some(old), false)
    }

    fn compare(&self, node: &Node, write: &Write) -> Result<(), KeyRefusal> {
        let Some(value) = &node.value else { return Err(self.refuse(Problem::NotAFile, &node.key)) };
        let mut mismatches = Vec::new();
        if !write.expected_value.is_empty() && write.expected_value != *value {
            let [expected, actual] = [&write.expected_value[..], value].map(String::from_utf8_lossy);
            mismatches.push(format!("[{expected} != {actual}]"));
        }
        if write.expected_index != 0 && write.expected_index != node.modified {
            mismatches.push(format!("[{} != {}]", write.expected_index, node.modified));
        }
        if mismatches.is_empty() {
            Ok(())
        } else {
            Err(self.refuse(Problem::CompareFailed, mismatches.join(" ")))
        }
    }

    fn check_room(&self, added_bytes: usize, replaced: Option<&Node>) -> Result<(), KeyRefusal> {
        if self.tree.bytes() + added_bytes - replaced.map_or(0, Node::bytes) > MOST_TREE_BYTES {
            let cause = format!("the v2 store holds at most {} MiB; delete some keys", MOST_TREE_BYTES >> 20);
            return Err(self.refuse(Problem::Full, cause));
        }
        Ok(())
    }

    fn record(&mut self, action: Action, node: Node, previous: Option<Node>, is_refresh: bool) -> Arc<Event> {
        let event =
            Arc::new(Event { action: action.into(), node, previous, clock_ms: self.clock_ms, is_refresh });
        self.index = event.index();
        self.fresh[0].keys.extend(event.node.expiry.map(|_| event.node.key.clone()));
        self.window.push(event.clone());
        event
    }
}
