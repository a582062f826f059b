//! Nodes and events as JSON, with etcd's order of fields: scripts search the text.

use chrono::{DateTime, SecondsFormat};
use quorate_machine::v2::{Action, Event, Node, Store, Tree, is_hidden};
use serde_json::Value;

pub(super) fn listing(store: &Store, node: &Node, recursive: bool) -> Vec<u8> {
    let mut json = Json::begin("get", store.clock_ms());
    json.name("node").node(node, Some(Descent { tree: store.tree(), recursive }));
    json.end()
}

pub(super) fn event(event: &Event, hide_nodes: bool) -> Vec<u8> {
    let action = match event.action() {
        Action::Set => "set",
        Action::Create => "create",
        Action::Update => "update",
        Action::CompareAndSwap => "compareAndSwap",
        Action::Delete => "delete",
        Action::CompareAndDelete => "compareAndDelete",
        Action::Expire => "expire",
    };
    let mut json = Json::begin(action, event.clock_ms);
    if !hide_nodes {
        json.name("node").node(&event.node, None);
        if let Some(previous) = &event.previous {
            json.name("prevNode").node(previous, None);
        }
    }
    json.end()
}

pub(super) fn time(unix_ms: u64) -> Value {
    let time = i64::try_from(unix_ms).ok().and_then(DateTime::from_timestamp_millis);
    time.map(|time| time.to_rfc3339_opts(SecondsFormat::Millis, true)).into()
}

#[derive(Clone, Copy)]
struct Descent<'a> {
    tree: &'a Tree,
    recursive: bool,
}

/// Writes text directly, since a tree of values would take many times the size of a long listing.
struct Json {
    text: Vec<u8>,
    clock_ms: u64,
}

impl Json {
    fn begin(action: &str, clock_ms: u64) -> Self {
        let mut json = Self { text: b"{".into(), clock_ms };
        json.name("action").value(action);
        json
    }

    fn end(mut self) -> Vec<u8> {
        self.text.extend(b"}\n");
        self.text
    }

    fn separate(&mut self) {
        if !matches!(self.text.last(), Some(b'{' | b'[')) {
            self.text.push(b',');
        }
    }

    fn name(&mut self, name: &str) -> &mut Self {
        self.separate();
        self.text.extend([b"\"", name.as_bytes(), b"\":"].into_iter().flatten());
        self
    }

    fn value(&mut self, value: impl Into<Value>) {
        serde_json::to_writer(&mut self.text, &value.into()).expect("a vector takes any write");
    }

    fn unless_zero(&mut self, name: &str, number: u64) {
        if number != 0 {
            self.name(name).value(number);
        }
    }

    /// Recurses no deeper than a key has levels, which is bounded.
    fn node(&mut self, node: &Node, descent: Option<Descent>) {
        self.text.push(b'{');
        if !node.key.is_empty() {
            self.name("key").value(String::from_utf8_lossy(&node.key));
        }
        if let Some(value) = &node.value {
            self.name("value").value(String::from_utf8_lossy(value));
        }
        if node.is_directory {
            self.name("dir").value(true);
        }
        if let Some(expiry) = node.expiry {
            self.name("expiration").value(time(expiry.unix_ms));
            self.unless_zero("ttl", expiry.deadline_ms.saturating_sub(self.clock_ms).div_ceil(1000));
        }
        if let Some(descent) = descent.filter(|_| node.is_directory) {
            self.children(node, descent);
        }
        self.unless_zero("modifiedIndex", node.modified);
        self.unless_zero("createdIndex", node.created);
        self.text.push(b'}');
    }

    fn children(&mut self, directory: &Node, descent: Descent) {
        let is_shown = |child: &&Node| !is_hidden(&child.key[directory.key.len()..]);
        let mut children = descent.tree.children(&directory.key).filter(is_shown).peekable();
        if children.peek().is_none() {
            return;
        }
        self.name("nodes").text.push(b'[');
        for child in children {
            self.separate();
            self.node(child, descent.recursive.then_some(descent));
        }
        self.text.push(b']');
    }
}
