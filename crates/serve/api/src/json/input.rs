//! Reading a run of JSON objects as encoded messages.
//!
//! etcd has been built with two JSON parsers, each of which takes some spellings that the other refuses.
//! Clients were written against either, so both kinds are taken here.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use prost::Message as _;
use prost_reflect::{DeserializeOptions, DynamicMessage, Kind, MessageDescriptor};
use serde_json::Value;

use crate::{
    api::Api,
    call::Requests,
    http::BodyReader,
    limits::Ticket,
    options::Options,
    status::{Code, Status},
};

/// A longer object is translated off the connection's thread.
const INLINE_BYTES: usize = 64 << 10;
/// Two bytes of text can take this much once they are parsed.
const PARSED_VALUE_BYTES: usize = 128;
/// Above this, a float may not be the integer that was written.
const LARGEST_EXACT_FLOAT: f64 = (1u64 << 53) as f64;

/// Base64 and the names of fields make the text of a message longer than its encoding.
pub(super) fn longest_text(options: &Options) -> usize {
    options.longest_message().saturating_mul(2)
}

pub(super) fn decode(
    body_reader: BodyReader<Requests>,
    descriptor: MessageDescriptor,
    api: &Arc<Api>,
    ticket: &Ticket,
) -> Requests {
    let reader = Reader { body_reader, descriptor, api: api.clone(), ticket: ticket.clone() };
    stream::try_unfold(reader, async |mut reader| Ok(reader.next().await?.map(|message| (message, reader))))
        .boxed()
}

fn encode(object: &[u8], descriptor: MessageDescriptor, longest: usize) -> Result<Bytes, Status> {
    let invalid = |error| Status::new(Code::InvalidArgument, error);
    let mut value = serde_json::from_slice(object).map_err(invalid)?;
    respell(&mut value, &Kind::Message(descriptor.clone()))?;
    let options = DeserializeOptions::new().deny_unknown_fields(false);
    let message = DynamicMessage::deserialize_with_options(descriptor, value, &options).map_err(invalid)?;
    match message.encoded_len() {
        length if length > longest => Err(Status::message_too_long(length, longest)),
        _ => Ok(message.encode_to_vec().into()),
    }
}

/// Rewrites the rarer spellings as the standard ones. What is wrong is left for the parser to name, if it would.
fn respell(value: &mut Value, kind: &Kind) -> Result<(), Status> {
    match (&mut *value, kind) {
        (Value::Array(items), _) => items.iter_mut().try_for_each(|item| respell(item, kind))?,
        (Value::Object(fields), Kind::Message(message)) => {
            for (name, value) in fields {
                if let Some(field) =
                    message.get_field_by_name(name).or_else(|| message.get_field_by_json_name(name))
                {
                    respell(value, &field.kind())?;
                }
            }
        }
        // The `base64` command breaks its output into lines.
        (Value::String(text), Kind::Bytes) if text.contains('\n') => text.retain(|c| c != '\n' && c != '\r'),
        (Value::String(text), Kind::Int64 | Kind::Uint64) => {
            if let Ok(number) = text.trim().parse() {
                *value = Value::Number(number);
                respell(value, kind)?;
            }
        }
        // The parser would take it for the first, and a txn would go down the wrong branch.
        (Value::String(name), Kind::Enum(known)) if known.get_value_by_name(name).is_none() => {
            let names: Vec<_> = known.values().map(|value| value.name().to_owned()).collect();
            let reason =
                format!("unknown value {name:?} for enum {}; use one of {}", known.name(), names.join(", "));
            return Err(Status::new(Code::InvalidArgument, reason));
        }
        (Value::Number(number), Kind::Int64 | Kind::Uint64 | Kind::Enum(_)) if number.is_f64() => {
            let is_integer = |float: &f64| float.fract() == 0.0 && float.abs() <= LARGEST_EXACT_FLOAT;
            if let Some(float) = number.as_f64().filter(is_integer) {
                *value = (float as i64).into();
            }
        }
        _ => {}
    }
    Ok(())
}

struct Reader {
    body_reader: BodyReader<Requests>,
    descriptor: MessageDescriptor,
    api: Arc<Api>,
    ticket: Ticket,
}

impl Reader {
    async fn next(&mut self) -> Result<Option<Bytes>, Status> {
        let Some(object) = self.next_object().await? else { return Ok(None) };
        let (descriptor, longest) = (self.descriptor.clone(), self.api.options.longest_message());
        let is_small = object.len() <= INLINE_BYTES;
        let translate = move || encode(&object, descriptor, longest);
        let encoded = if is_small { translate()? } else { self.ticket.prepare(|_| (translate(), 0)).await? };
        self.body_reader.pending.reach(encoded.len())?;
        Ok(Some(self.body_reader.pending.complete(encoded)))
    }

    async fn next_object(&mut self) -> Result<Option<Bytes>, Status> {
        let (body_reader, longest, mut nesting) =
            (&mut self.body_reader, longest_text(&self.api.options), Nesting::default());
        while body_reader.fill().await? {
            let end = nesting.end_in(&body_reader.ready)?;
            let bytes = body_reader.gathered_bytes() + end.unwrap_or(body_reader.ready.len());
            if bytes > longest {
                return Err(Status::message_too_long(bytes, longest));
            }
            match end {
                Some(end) => {
                    let object = body_reader.cut(end)?;
                    body_reader.pending.reach(bytes + nesting.values * PARSED_VALUE_BYTES)?;
                    return Ok(Some(body_reader.pending.complete(object)));
                }
                None if nesting.depth == 0 => body_reader.ready.clear(),
                None => body_reader.gather()?,
            }
        }
        if nesting.depth == 0 {
            Ok(None)
        } else {
            Err(Status::fixed(Code::InvalidArgument, "unexpected EOF"))
        }
    }
}

/// Finds where an object ends, so that it is parsed once however many pieces it arrives in.
#[derive(Default)]
struct Nesting {
    depth: usize,
    /// About how many JSON values the object holds.
    values: usize,
    in_string: bool,
    escaped: bool,
}

impl Nesting {
    fn end_in(&mut self, text: &[u8]) -> Result<Option<usize>, Status> {
        for (at, byte) in text.iter().enumerate() {
            if self.closes_with(*byte)? {
                return Ok(Some(at + 1));
            }
        }
        Ok(None)
    }

    fn closes_with(&mut self, byte: u8) -> Result<bool, Status> {
        match byte {
            _ if self.escaped => self.escaped = false,
            b'\\' if self.in_string => self.escaped = true,
            b'"' if self.depth > 0 => self.in_string = !self.in_string,
            _ if self.in_string => {}
            b'{' => (self.depth, self.values) = (self.depth + 1, self.values + 1),
            b',' | b'[' if self.depth > 0 => self.values += 1,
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

    #[test]
    fn objects_are_found_wherever_the_text_is_cut() {
        for (object, values) in [(r#"{"a":"},\"{\\"}"#, 1), (r#" {"b":[{},{"c":1}]}"#, 5), ("\n{}", 1)] {
            let text = format!("{object} {{}}");
            for size in 1..=text.len() {
                let mut nesting = Nesting::default();
                let mut chunks = text.as_bytes().chunks(size).enumerate();
                let end = chunks.find_map(|(at, chunk)| Some(at * size + nesting.end_in(chunk).unwrap()?));
                assert_eq!(
                    (end, nesting.values),
                    (Some(object.len()), values),
                    "{object} in chunks of {size}"
                );
            }
        }
    }
}
