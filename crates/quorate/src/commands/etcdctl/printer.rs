//! etcdctl's forms of output.

use std::{
    fmt::Display,
    io::{IsTerminal, stdout},
};

use base64::prelude::{BASE64_STANDARD, Engine};
use quorate_proto::{etcdserverpb::ResponseHeader, mvccpb::KeyValue};
use serde_json::{Value, json};

use crate::{
    Failure,
    commands::text::printable,
    output::{escape_c1, print_bytes},
};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(super) enum Form {
    #[value(alias = "")]
    Simple,
    Json,
    Fields,
    Table,
    Protobuf,
}

pub(super) struct Printer {
    pub(super) form: Form,
    is_hex: bool,
    /// In JSON, where `--hex` changes only a list of members.
    pub(super) has_hex_ids: bool,
    /// A program gets the very bytes, and a terminal nothing that it would obey.
    is_terminal: bool,
    out: Vec<u8>,
}

impl Printer {
    pub(super) fn new(form: Form, is_hex: bool) -> Self {
        Self { form, is_hex, has_hex_ids: false, is_terminal: stdout().is_terminal(), out: Vec::new() }
    }

    pub(super) fn finish(self) -> Result<(), Failure> {
        print_bytes(&self.out).map(drop)
    }

    pub(super) fn line(&mut self, text: impl Display) {
        self.out.extend(format!("{text}\n").into_bytes());
    }

    fn data(&mut self, bytes: &[u8]) {
        if !self.is_terminal {
            return self.out.extend_from_slice(bytes);
        }
        let lines = Vec::from_iter(bytes.split(|byte| *byte == b'\n').map(printable));
        self.out.extend(lines.join("\n").into_bytes());
    }

    pub(super) fn key_value(&mut self, KeyValue { key, value, .. }: &KeyValue, shows_key: bool) {
        for bytes in shows_key.then_some(key).into_iter().chain([value]) {
            match self.is_hex {
                true => self.out.extend(bytes.iter().flat_map(|byte| format!("\\x{byte:02x}").into_bytes())),
                false => self.data(bytes),
            }
            self.line("");
        }
    }

    pub(super) fn protobuf(&mut self, answer: &impl prost::Message) {
        self.data(&answer.encode_to_vec());
    }

    pub(super) fn field(&mut self, name: &str, value: impl Display) {
        self.line(format_args!("\"{name}\" : {value}"));
    }

    pub(super) fn id_field(&mut self, name: &str, id: u64) {
        self.field(name, if self.is_hex { format!("{id:x}") } else { id.to_string() });
    }

    pub(super) fn header_fields(&mut self, header: Option<ResponseHeader>, has_revision: bool) {
        let header = header.unwrap_or_default();
        self.id_field("ClusterID", header.cluster_id);
        self.id_field("MemberID", header.member_id);
        if has_revision {
            self.field("Revision", header.revision);
        }
        self.field("RaftTerm", header.raft_term);
    }

    pub(super) fn key_value_fields(&mut self, prefix: &str, it: &KeyValue) {
        let lease = if self.is_hex { format!("{:016x}", it.lease) } else { it.lease.to_string() };
        for (name, value) in [
            ("Key", quoted(&it.key)),
            ("CreateRevision", it.create_revision.to_string()),
            ("ModRevision", it.mod_revision.to_string()),
            ("Version", it.version.to_string()),
            ("Value", quoted(&it.value)),
            ("Lease", lease),
        ] {
            self.field(&format!("{prefix}{name}"), value);
        }
    }

    pub(super) fn id_json(&self, id: u64) -> Value {
        if self.has_hex_ids { format!("{id:x}").into() } else { id.into() }
    }

    pub(super) fn key_values_json(&self, all: &[KeyValue]) -> Value {
        Value::from_iter(all.iter().map(|it| {
            json!({
                "key": BASE64_STANDARD.encode(&it.key), "create_revision": it.create_revision, "mod_revision": it.mod_revision,
                "version": it.version, "value": BASE64_STANDARD.encode(&it.value), "lease": it.lease,
            })
        }))
    }

    pub(super) fn json(&mut self, header: Option<ResponseHeader>, rest: Value) {
        let ResponseHeader { cluster_id, member_id, revision, raft_term } = header.unwrap_or_default();
        let (cluster_id, member_id) = (self.id_json(cluster_id), self.id_json(member_id));
        let mut whole = json!({"header": {"cluster_id": cluster_id, "member_id": member_id, "revision": revision, "raft_term": raft_term}});
        rest.as_object().into_iter().flatten().for_each(|(name, value)| whole[name] = value.clone());
        leave_out_defaults(&mut whole);
        self.line(escape_c1(&whole.to_string()));
    }
}

fn leave_out_defaults(value: &mut Value) {
    let defaults = [json!(null), json!(0), json!(false), json!(""), json!([])];
    match value {
        Value::Array(items) => items.iter_mut().for_each(leave_out_defaults),
        Value::Object(fields) => {
            fields.retain(|_, value| !defaults.contains(value));
            fields.values_mut().for_each(leave_out_defaults);
        }
        _ => {}
    }
}

/// As a string in Go's source.
pub(super) fn quoted(bytes: &[u8]) -> String {
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        for letter in chunk.valid().chars() {
            let code = u32::from(letter);
            match "\x07\x08\t\n\x0b\x0c\r\"\\".find(letter) {
                Some(at) => text.extend(['\\', char::from(b"abtnvfr\"\\"[at])]),
                None if letter.is_ascii_control() => text += &format!("\\x{code:02x}"),
                None if letter.is_ascii() || letter.escape_debug().len() == 1 => text.push(letter),
                None if code <= 0xffff => text += &format!("\\u{code:04x}"),
                None => text += &format!("\\U{code:08x}"),
            }
        }
        text.extend(chunk.invalid().iter().map(|byte| format!("\\x{byte:02x}")));
    }
    format!("\"{text}\"")
}
