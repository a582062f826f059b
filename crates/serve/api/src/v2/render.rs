//! Nodes and events as JSON, with etcd's order of fields: scripts search the text.

use std::sync::Arc;

use bytes::Bytes;
use chrono::{DateTime, SecondsFormat};
use quorate_lifecycle::Node as ClusterNode;
use quorate_machine::v2::{Action, Event, Node, Store, is_hidden};
use serde_json::Value;

use crate::{
    limits::{FREE_BYTES, Piece, PieceSource, Ticket},
    message::{CHUNK_BYTES, INLINE_BYTES},
    status::Status,
};

pub(super) fn key(store: &Store, node: &Node) -> Vec<u8> {
    let mut json = Json::begin("get", store.clock_ms());
    json.name("node").node(node);
    json.end()
}

/// More than a listing of [`FREE_BYTES`] takes, unless it passes many hidden nodes.
const QUICK_STEPS: usize = 256;

/// A directory, which may hold any amount.
pub(super) struct Listing {
    store: Arc<Store>,
    recursive: bool,
    json: Json,
    /// The directories that are being listed, outermost first.
    open: Vec<Directory>,
}

struct Directory {
    node: Node,
    last_child: Option<Bytes>,
    shows_children: bool,
}

impl Listing {
    pub(super) fn new(store: Arc<Store>, directory: Node, recursive: bool) -> Self {
        let mut listing =
            Self { json: Json::begin("get", store.clock_ms()), store, recursive, open: Vec::new() };
        listing.json.name("node");
        listing.enter(directory);
        listing
    }

    /// The whole text if it is short, and so need not wait for room. Otherwise this makes a start on it.
    pub(super) fn finish_if_short(&mut self) -> Option<Vec<u8>> {
        (0..QUICK_STEPS).take_while(|_| self.step(FREE_BYTES)).for_each(drop);
        self.open.is_empty().then(|| self.json.end())
    }

    fn enter(&mut self, node: Node) {
        self.json.begin_node(&node);
        self.open.push(Directory { node, last_child: None, shows_children: false });
    }

    /// Writes the next child of the innermost directory, or else its end. Returns false at the end of all,
    /// and where the child would take the text past `most_bytes`.
    fn step(&mut self, most_bytes: usize) -> bool {
        let Some(Directory { node, last_child, shows_children }) = self.open.last_mut() else { return false };
        let Some(child) = self.store.tree().next_child(&node.key, last_child.as_ref()).cloned() else {
            self.json.text.extend(shows_children.then_some(b']'));
            self.json.end_node(node);
            self.open.pop();
            return true;
        };
        if self.json.text.len() + child.key.len() + child.value.as_ref().map_or(0, Bytes::len) > most_bytes {
            return false;
        }
        *last_child = Some(child.key.clone());
        if is_hidden(&child.key[node.key.len()..]) {
            return true;
        }
        match std::mem::replace(shows_children, true) {
            true => self.json.text.push(b','),
            false => self.json.name("nodes").text.push(b'['),
        }
        if self.recursive && child.is_directory {
            self.enter(child)
        } else {
            self.json.node(&child)
        }
        true
    }
}

impl PieceSource for Listing {
    fn next_piece(&mut self, _: &ClusterNode) -> Result<Piece, Status> {
        while !self.open.is_empty() && self.json.text.len() < CHUNK_BYTES {
            self.step(usize::MAX);
        }
        if self.open.is_empty() {
            return Ok(Piece { bytes: self.json.end(), is_last: true });
        }
        // The last byte stays, since it tells whether a comma is due.
        let last = self.json.text.pop();
        Ok(Piece { bytes: std::mem::replace(&mut self.json.text, Vec::from_iter(last)), is_last: false })
    }

    fn kept_bytes(&self) -> usize {
        self.open.len() * size_of::<Directory>() + self.json.text.len()
    }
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
        json.name("node").node(&event.node);
        if let Some(previous) = &event.previous {
            json.name("prevNode").node(previous);
        }
    }
    json.end()
}

pub(super) fn time(unix_ms: u64) -> Value {
    let time = i64::try_from(unix_ms).ok().and_then(DateTime::from_timestamp_millis);
    time.map(|time| time.to_rfc3339_opts(SecondsFormat::Millis, true)).into()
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

    fn end(&mut self) -> Vec<u8> {
        self.text.extend(b"}\n");
        std::mem::take(&mut self.text)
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

    fn node(&mut self, node: &Node) {
        self.begin_node(node);
        self.end_node(node);
    }

    /// All that comes before a directory's children.
    fn begin_node(&mut self, node: &Node) {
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
    }

    fn end_node(&mut self, node: &Node) {
        self.unless_zero("modifiedIndex", node.modified);
        self.unless_zero("createdIndex", node.created);
        self.text.push(b'}');
    }
}

/// `bytes` is about the size of what `render` makes.
pub(super) async fn rendered(
    ticket: &Ticket,
    bytes: usize,
    render: impl FnOnce() -> Vec<u8> + Send + 'static,
) -> Bytes {
    if bytes <= FREE_BYTES || bytes <= ticket.allowance(INLINE_BYTES) {
        return render().into();
    }
    let text = ticket.produce(|_| {
        let text = render();
        let bytes = text.len();
        (text, bytes)
    });
    text.await.into()
}
