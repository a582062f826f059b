//! The file that holds this member's vote in a takeover from etcd.

use prost::Message;
use quorate_disk::{Dir, Fault, Format};
use quorate_protocol::TakeoverVote;

use crate::{layout::TAKEOVER, small_file};

const FORMAT: Format = Format { magic: *b"QRT-TKO\n", version: 1 };

pub fn load(member: &Dir) -> Result<Option<TakeoverVote>, Fault> {
    small_file::load(member, TAKEOVER, FORMAT)
}

pub fn save(member: &Dir, vote: TakeoverVote) -> Result<(), Fault> {
    member.save(TAKEOVER, FORMAT, &vote.encode_to_vec())
}

/// Notes that this member has data of its own, if it began on etcd's.
pub fn spend(member: &Dir) -> Result<(), Fault> {
    match load(member) {
        Ok(Some(vote)) if !vote.is_spent => save(member, TakeoverVote { is_spent: true, ..vote }),
        // A damaged vote counts as spent.
        Ok(_) | Err(Fault::Damaged { .. }) => Ok(()),
        Err(fault) => Err(fault),
    }
}
