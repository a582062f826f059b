//! Reading a run of JSON objects as encoded messages.
//!
//! etcd has been built with two JSON parsers, each of which takes some spellings that the other refuses.
//! Clients were written against either, so both kinds are taken here.

use bytes::{Bytes, BytesMut};
use futures_util::{StreamExt, TryStreamExt, stream};
use prost::Message as _;
use prost_reflect::{DeserializeOptions, DynamicMessage, Kind, MessageDescriptor};
use quorate_runtime::blocking;
use serde_json::Value;

use crate::{
    Options,
    services::Requests,
    status::{Code, Status},
};

/// A longer object is translated off the connection's thread.
const INLINE_BYTES: usize = 64 << 10;
/// Above this, a float may not be the integer that was written.
const LARGEST_EXACT_FLOAT: f64 = (1u64 << 53) as f64;

/// Base64 and the names of fields make the text of a message longer than its encoding.
pub(super) fn longest_text(options: &Options) -> usize {
    options.longest_message().saturating_mul(2)
}

/// `body` is the text, cut anywhere.
pub(super) fn decode(body: Requests, descriptor: MessageDescriptor, options: &Options) -> Requests {
    let splitter = Splitter { body, buffer: BytesMut::new(), longest: longest_text(options) };
    let objects = stream::try_unfold(splitter, async |mut splitter| {
        Ok(splitter.next().await?.map(|object| (object, splitter)))
    });
    let longest = options.longest_message();
    let translate = move |object: Bytes| {
        let (descriptor, is_small) = (descriptor.clone(), object.len() <= INLINE_BYTES);
        let translate = move || encode(&object, descriptor, longest);
        async move { if is_small { translate() } else { blocking(translate).await } }
    };
    objects.and_then(translate).boxed()
}

fn encode(object: &[u8], descriptor: MessageDescriptor, longest: usize) -> Result<Bytes, Status> {
    let invalid = |error| Status::new(Code::InvalidArgument, error);
    let mut value = serde_json::from_slice(object).map_err(invalid)?;
    respell(&mut value, &Kind::Message(descriptor.clone()));
    let options = DeserializeOptions::new().deny_unknown_fields(false);
    let message = DynamicMessage::deserialize_with_options(descriptor, value, &options).map_err(invalid)?;
    match message.encoded_len() {
        length if length > longest => Err(Status::message_too_long(length, longest)),
        _ => Ok(message.encode_to_vec().into()),
    }
}

/// Rewrites the rarer spellings as the standard ones. What is wrong is left for the parser to name.
fn respell(value: &mut Value, kind: &Kind) {
    match (&mut *value, kind) {
        (Value::Array(items), _) => items.iter_mut().for_each(|item| respell(item, kind)),
        (Value::Object(fields), Kind::Message(message)) => {
            for (name, value) in fields {
                if let Some(field) =
                    message.get_field_by_name(name).or_else(|| message.get_field_by_json_name(name))
                {
                    respell(value, &field.kind());
                }
            }
        }
        // The `base64` command breaks its output into lines.
        (Value::String(text), Kind::Bytes) if text.contains('\n') => text.retain(|c| c != '\n' && c != '\r'),
        (Value::String(text), Kind::Int64 | Kind::Uint64) => {
            if let Ok(number) = text.trim().parse() {
                *value = Value::Number(number);
                respell(value, kind);
            }
        }
        (Value::Number(number), Kind::Int64 | Kind::Uint64 | Kind::Enum(_)) if number.is_f64() => {
            let is_integer = |float: &f64| float.fract() == 0.0 && float.abs() <= LARGEST_EXACT_FLOAT;
            if let Some(float) = number.as_f64().filter(is_integer) {
                *value = (float as i64).into();
            }
        }
        _ => {}
    }
}

struct Splitter {
    body: Requests,
    buffer: BytesMut,
    longest: usize,
}

impl Splitter {
    async fn next(&mut self) -> Result<Option<Bytes>, Status> {
        let (mut nesting, mut scanned) = (Nesting::default(), 0);
        loop {
            for (at, byte) in self.buffer.iter().enumerate().skip(scanned) {
                if nesting.closes_with(*byte)? {
                    return Ok(Some(self.buffer.split_to(at + 1).freeze()));
                }
            }
            if nesting.depth == 0 {
                self.buffer.clear();
            }
            scanned = self.buffer.len();
            if scanned > self.longest {
                return Err(Status::message_too_long(scanned, self.longest));
            }
            match self.body.try_next().await? {
                Some(chunk) => self.buffer.extend_from_slice(&chunk),
                None if self.buffer.is_empty() => return Ok(None),
                None => return Err(Status::fixed(Code::InvalidArgument, "unexpected EOF")),
            }
        }
    }
}

/// Finds where an object ends, so that it is parsed once however many pieces it arrives in.
#[derive(Default)]
struct Nesting {
    depth: usize,
    in_string: bool,
    escaped: bool,
}

impl Nesting {
    fn closes_with(&mut self, byte: u8) -> Result<bool, Status> {
        match byte {
            _ if self.escaped => self.escaped = false,
            b'\\' if self.in_string => self.escaped = true,
            b'"' if self.depth > 0 => self.in_string = !self.in_string,
            _ if self.in_string => {}
            b'{' => self.depth += 1,
            b'}' if self.depth > 0 => {
                self.depth -= 1;
                return Ok(self.depth == 0);
            }
            _ if self.depth > 0 || byte.is_ascii_whitespace() => {}
            _ => {
                let reason =
                    format!("invalid character '{}': a request is a JSON object", byte.escape_ascii());
                return Err(Status::new(Code::InvalidArgument, reason));
            }
        }
        Ok(false)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn objects_are_found_wherever_the_text_is_cut() {
        let objects = [r#"{"a":"}\"{\\"}"#, r#"{"b":[{},{"c":1}]}"#, "{}"];
        let text = objects.join(" \n");
        for size in 1..=text.len() {
            let chunks: Vec<_> = text.as_bytes().chunks(size).map(Bytes::copy_from_slice).map(Ok).collect();
            let mut splitter =
                Splitter { body: stream::iter(chunks).boxed(), buffer: BytesMut::new(), longest: 32 };
            for object in objects {
                assert_eq!(splitter.next().await.unwrap().unwrap().trim_ascii(), object.as_bytes());
            }
            assert_eq!(splitter.next().await.unwrap(), None);
        }
    }
}
