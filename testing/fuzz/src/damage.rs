//! What a disk, a network or a careless copy can do to bytes.

use prost::encoding::encode_varint;

use crate::Choices;

/// Makes one edit.
pub fn damage(bytes: &mut Vec<u8>, choices: &mut Choices) {
    let at = choices.below(bytes.len());
    let run = *choices.pick(&[8, 64, 1024]);
    let run = 1 + choices.below(run);
    let end = (at + run).min(bytes.len());
    match choices.below(10) {
        0 => bytes[at..end].iter_mut().take(1).for_each(|byte| *byte ^= 1 << choices.below(8)),
        1 => overwrite(&mut bytes[at..], choices.bytes(run.min(16))),
        2 => overwrite(&mut bytes[at..], &choices.number().to_le_bytes()[..*choices.pick(&[1, 2, 4, 8])]),
        3 => {
            let mut varint = Vec::new();
            encode_varint(choices.number(), &mut varint);
            bytes.splice(at..end.min(at + 1), varint);
        }
        4 => bytes[at..end].fill(0),
        5 => bytes.truncate(at),
        6 => drop(bytes.drain(at..end)),
        7 => drop(bytes.splice(at..at, choices.bytes(run.min(16)).iter().copied())),
        8 => bytes.extend(choices.bytes(run.min(16))),
        _ => {
            let (copied, to) = (bytes[at..end].to_vec(), choices.below(bytes.len()));
            overwrite(&mut bytes[to..], &copied);
        }
    }
}

fn overwrite(bytes: &mut [u8], with: &[u8]) {
    let shared = bytes.len().min(with.len());
    bytes[..shared].copy_from_slice(&with[..shared]);
}
