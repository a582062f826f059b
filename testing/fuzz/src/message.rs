//! Edits to any protobuf message that leave it well formed, which edits to its bytes seldom do.

use prost::encoding::{WireType, decode_key, decode_varint, encode_key, encode_varint};

use crate::{Choices, damage};

#[derive(Clone)]
struct Field {
    tag: u32,
    wire_type: WireType,
    /// Without its length.
    value: Vec<u8>,
}

/// Changes, drops, repeats, moves or renumbers one field, at any depth.
pub fn damage_message(bytes: &mut Vec<u8>, choices: &mut Choices) {
    let Some(mut fields) = split(bytes).filter(|fields| !fields.is_empty()) else {
        return damage(bytes, choices);
    };
    // By size half of the time, or the small fields near the top would take most edits.
    let at = if choices.flag() {
        let mut left = choices.below(bytes.len());
        let mut holds =
            |field: &Field| left.checked_sub(field.value.len() + 2).map(|rest| left = rest).is_none();
        fields.iter().position(&mut holds).unwrap_or(0)
    } else {
        choices.below(fields.len())
    };
    let other = choices.below(fields.len());
    let field = &mut fields[at];
    match (choices.below(20), field.wire_type) {
        (0, _) => drop(fields.remove(at)),
        (1, _) => fields.insert(other, fields[at].clone()),
        (2, _) => fields.swap(at, other),
        (3, _) => field.tag = 1 + choices.below(24) as u32,
        (4, WireType::LengthDelimited) => field.value.clear(),
        (_, WireType::LengthDelimited) => damage_message(&mut field.value, choices),
        (_, WireType::Varint) => {
            field.value.clear();
            encode_varint(choices.number(), &mut field.value);
        }
        _ => field.value = choices.number().to_le_bytes()[..field.value.len()].into(),
    }
    bytes.clear();
    for Field { tag, wire_type, value } in fields {
        encode_key(tag, wire_type, bytes);
        if wire_type == WireType::LengthDelimited {
            encode_varint(value.len() as u64, bytes);
        }
        bytes.extend(value);
    }
}

/// `None` where `bytes` are no message.
fn split(mut bytes: &[u8]) -> Option<Vec<Field>> {
    let mut fields = Vec::new();
    while !bytes.is_empty() {
        let (tag, wire_type) = decode_key(&mut bytes).ok()?;
        let length = match wire_type {
            WireType::Varint => 1 + bytes.iter().position(|byte| *byte < 0x80)?,
            WireType::LengthDelimited => decode_varint(&mut bytes).ok()? as usize,
            WireType::SixtyFourBit => 8,
            WireType::ThirtyTwoBit => 4,
            WireType::StartGroup | WireType::EndGroup => return None,
        };
        fields.push(Field { tag, wire_type, value: bytes.split_off(..length)?.into() });
    }
    Some(fields)
}
