//! Writing an encoded message as JSON while it is still being read.

use futures_util::{StreamExt, stream};
use prost::encoding::{WireType, decode_key, decode_varint};
use prost_reflect::{DynamicMessage, FieldDescriptor, Kind, MessageDescriptor, SerializeOptions};
use quorate_lifecycle::Node;

use crate::{
    limits::{FREE_BYTES, Piece, PieceSource, Pieces, Ticket},
    message::{INLINE_BYTES, Message},
    status::{Code, Status},
};

/// Some clients take each HTTP chunk for a whole line, so the largest event with its previous value is one piece.
const UNDIVIDED_BYTES: usize = 4 << 20;

/// The whole body of a response.
pub(super) fn body(ticket: &Ticket, descriptor: MessageDescriptor, message: Message) -> Pieces {
    text(ticket, descriptor, message, ("", ""), false)
}

/// One response of a stream.
pub(super) fn line(ticket: &Ticket, descriptor: MessageDescriptor, message: Message) -> Pieces {
    let is_undivided = message.len() <= UNDIVIDED_BYTES;
    text(ticket, descriptor, message, ("{\"result\":", "}\n"), is_undivided)
}

/// The text of `message`, between `before` and `after`.
fn text(
    ticket: &Ticket,
    descriptor: MessageDescriptor,
    message: Message,
    (before, after): (&'static str, &'static str),
    is_undivided: bool,
) -> Pieces {
    let is_small = message.len() <= FREE_BYTES || message.len() <= ticket.allowance(INLINE_BYTES);
    if let Some(encoded) = message.in_memory().filter(|_| is_small) {
        let mut bytes = before.as_bytes().to_vec();
        let written = write_whole(descriptor, encoded, &mut bytes);
        bytes.extend_from_slice(after.as_bytes());
        return stream::iter([written.map(|()| Piece { bytes, is_last: true })]).boxed();
    }
    let translator = Translator::new(descriptor, message.len());
    ticket.pieces(Text { message, translator, is_undivided, before, after })
}

fn write_whole(descriptor: MessageDescriptor, encoded: &[u8], out: &mut Vec<u8>) -> Result<(), Status> {
    let message =
        DynamicMessage::decode(descriptor, encoded).map_err(|error| Status::new(Code::Internal, error))?;
    let options = SerializeOptions::new()
        .use_proto_field_name(true)
        .stringify_64_bit_integers(true)
        .skip_default_fields(true);
    message
        .serialize_with_options(&mut serde_json::Serializer::new(out), &options)
        .map_err(|error| Status::new(Code::Internal, error))
}

struct Text {
    message: Message,
    translator: Translator,
    is_undivided: bool,
    before: &'static str,
    after: &'static str,
}

impl PieceSource for Text {
    fn next_piece(&mut self, node: &Node) -> Result<Piece, Status> {
        let mut bytes = std::mem::take(&mut self.before).as_bytes().to_vec();
        loop {
            let Piece { bytes: encoded, is_last } = self.message.next_piece(node)?;
            self.translator.push(&encoded, &mut bytes)?;
            if is_last {
                bytes.extend_from_slice(self.after.as_bytes());
            }
            if is_last || !(self.is_undivided || bytes.is_empty()) {
                return Ok(Piece { bytes, is_last });
            }
        }
    }

    fn kept_bytes(&self) -> usize {
        self.message.kept_bytes() + self.translator.unread.len()
    }
}

/// Translates a message that arrives in chunks. prost-reflect writes each field that has arrived whole, and this
/// descends into the nested messages that have not.
///
/// It needs the entries of a repeated field to be side by side.
struct Translator {
    /// The messages that have been entered, outermost first.
    open: Vec<Object>,
    unread: Vec<u8>,
}

struct Object {
    descriptor: MessageDescriptor,
    bytes_left: usize,
    /// The last that was written. If it is a list, that is still open.
    field: Option<FieldDescriptor>,
}

/// Where one entry of a field lies, from its tag on.
struct Entry {
    number: u32,
    content: usize,
    end: usize,
}

impl Entry {
    /// `None` if `encoded` ends too soon to tell.
    fn at_start_of(encoded: &[u8]) -> Option<Self> {
        let mut rest = encoded;
        let (number, kind) = decode_key(&mut rest).ok()?;
        // etcd's messages have no fields of fixed width.
        let varint = decode_varint(&mut rest).ok()?;
        let content = encoded.len() - rest.len();
        Some(Self {
            number,
            content,
            end: content + if kind == WireType::LengthDelimited { varint as usize } else { 0 },
        })
    }
}

impl Translator {
    fn new(descriptor: MessageDescriptor, bytes: usize) -> Self {
        Self { open: vec![Object { descriptor, bytes_left: bytes, field: None }], unread: Vec::new() }
    }

    fn push(&mut self, encoded: &[u8], out: &mut Vec<u8>) -> Result<(), Status> {
        let unread = [&self.unread, encoded].concat();
        let mut rest = &unread[..];
        while let Some(object) = self.open.last_mut() {
            if object.bytes_left == 0 {
                object.close(out);
                self.open.pop();
                continue;
            }
            let own = &rest[..rest.len().min(object.bytes_left)];
            let Some(first) = Entry::at_start_of(own) else { break };
            let field = object.descriptor.get_field(first.number);
            let field = field.ok_or(Status::fixed(Code::Internal, "a response has an unknown field"))?;
            let whole = whole_entries(own, first.number);
            if whole > 0 {
                object.write(field, &own[..whole], out)?;
                rest = &rest[whole..];
            } else if let Kind::Message(descriptor) = field.kind() {
                object.begin(field, out);
                object.bytes_left -= first.end;
                rest = &rest[first.content..];
                self.open.push(Object { descriptor, bytes_left: first.end - first.content, field: None });
            } else {
                break;
            }
        }
        self.unread = rest.to_vec();
        Ok(())
    }
}

/// The bytes of the whole entries of one field with which `encoded` starts.
fn whole_entries(encoded: &[u8], number: u32) -> usize {
    let mut bytes = 0;
    while let Some(entry) = Entry::at_start_of(&encoded[bytes..])
        && entry.number == number
        && bytes + entry.end <= encoded.len()
    {
        bytes += entry.end;
    }
    bytes
}

impl Object {
    fn write(&mut self, field: FieldDescriptor, entries: &[u8], out: &mut Vec<u8>) -> Result<(), Status> {
        self.bytes_left -= entries.len();
        let mut alone = Vec::new();
        write_whole(self.descriptor.clone(), entries, &mut alone)?;
        // It reads {"name":value} or {"name":[values]}, unless it is left out as a default.
        let brackets = usize::from(field.is_list());
        if let Some(values) = alone.get(field.name().len() + 4 + brackets..alone.len() - 1 - brackets) {
            self.begin(field, out);
            out.extend_from_slice(values);
        }
        Ok(())
    }

    /// Writes all that comes before the next value of `field`.
    fn begin(&mut self, field: FieldDescriptor, out: &mut Vec<u8>) {
        let before = match &self.field {
            Some(last) if *last == field => return out.push(b','),
            Some(last) if last.is_list() => "],",
            Some(_) => ",",
            None => "{",
        };
        let after = if field.is_list() { "[" } else { "" };
        out.extend_from_slice(format!("{before}\"{}\":{after}", field.name()).as_bytes());
        self.field = Some(field);
    }

    fn close(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(match &self.field {
            Some(last) if last.is_list() => b"]}",
            Some(_) => b"}",
            None => b"{}",
        });
    }
}

#[cfg(test)]
mod tests {
    use prost::Message as _;
    use prost_reflect::DescriptorPool;
    use quorate_proto::{
        etcdserverpb::{
            PutResponse, RangeResponse, ResponseHeader, ResponseOp, TxnResponse, response_op::Response,
        },
        mvccpb::KeyValue,
    };

    use super::*;

    #[test]
    fn the_text_is_the_same_wherever_the_message_is_cut() {
        let header = Some(ResponseHeader { revision: 300, ..Default::default() });
        let kv = |key: &'static str| KeyValue {
            key: key.into(),
            value: vec![7; 130].into(),
            lease: -1,
            ..Default::default()
        };
        let range =
            RangeResponse { header, kvs: vec![kv("a"), KeyValue::default(), kv("b")], more: true, count: 9 };
        let txn = |responses: Vec<Response>| TxnResponse {
            header: Some(ResponseHeader::default()),
            succeeded: true,
            responses: responses
                .into_iter()
                .map(|response| ResponseOp { response: Some(response) })
                .collect(),
        };
        let inner =
            txn(vec![Response::ResponsePut(PutResponse::default()), Response::ResponseRange(range.clone())]);
        let encoded = txn(vec![Response::ResponseRange(range), Response::ResponseTxn(inner)]).encode_to_vec();
        let pool = DescriptorPool::decode(quorate_proto::DESCRIPTORS).unwrap();
        let descriptor = pool.get_message_by_name("etcdserverpb.TxnResponse").unwrap();
        let mut expected = Vec::new();
        write_whole(descriptor.clone(), &encoded, &mut expected).unwrap();
        for size in 1..=encoded.len() {
            let (mut translator, mut text) = (Translator::new(descriptor.clone(), encoded.len()), Vec::new());
            encoded.chunks(size).for_each(|chunk| translator.push(chunk, &mut text).unwrap());
            assert_eq!(str::from_utf8(&text), str::from_utf8(&expected), "in chunks of {size}");
        }
    }
}
