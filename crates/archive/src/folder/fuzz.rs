//! The fuzz target for etcd's log.

use prost::Message;
use quorate_fuzz::{Choices, Outcome, Target, damage, damage_message};

use super::{
    beginning::{Beginning, MEMBERSHIP_CHANGE, MembershipChange},
    log::{CHECKSUM, ENTRY, Entry, Framed, LogFile, OWNER, Owner, SNAPSHOT, STATE, SnapshotMark},
};
use crate::error::Problem;

pub const ETCD_LOG: Target = Target::of_samples("etcd_log", run);

/// Each with its kind.
type Records = Vec<(i64, Vec<u8>)>;

/// What a restore writes. quorate never writes this format; the interop tests read real etcd's.
fn restore_of(member_ids: [u64; 2]) -> Records {
    let mark = |index| (SNAPSHOT, SnapshotMark { index }.encode_to_vec());
    let addition = |index: u64, member_id| {
        let json =
            format!(r#"{{"id":{member_id},"peerURLs":["http://127.0.0.{index}:2380"],"name":"m{index}"}}"#);
        let data = MembershipChange { kind: 0, member_id, member_json: json.into() }.encode_to_vec();
        (ENTRY, Entry { kind: MEMBERSHIP_CHANGE, term: 1, index, data: data.into() }.encode_to_vec())
    };
    let owner = (OWNER, Owner { member_id: member_ids[1], cluster_id: 0xc1d }.encode_to_vec());
    let (first, second) = (addition(1, member_ids[0]), addition(2, member_ids[1]));
    vec![(CHECKSUM, vec![]), owner, mark(0), first, second, (STATE, vec![]), mark(2)]
}

fn file_of(records: &Records) -> Vec<u8> {
    let (mut file, mut checksum) = (Vec::new(), 0);
    for (kind, data) in records {
        checksum = crc32c::crc32c_append(checksum, data);
        let framed = Framed { kind: *kind, checksum, data: data.clone().into() }.encode_to_vec();
        let padding = framed.len().next_multiple_of(8) - framed.len();
        let top_byte = if padding == 0 { 0 } else { 0x80 | padding };
        file.extend((framed.len() as u64 | (top_byte as u64) << 56).to_le_bytes());
        file.extend(framed.into_iter().chain(std::iter::repeat_n(0, padding)));
    }
    [file, vec![0; 16]].concat()
}

fn read(file: &[u8]) -> Result<Option<Beginning>, Problem> {
    Beginning::read(LogFile::new(file))
}

fn run(input: &[u8]) -> Outcome {
    let choices = &mut Choices::new(input);
    let mut records = restore_of([1, 2]);
    let (mut file, is_forged) = (file_of(&records), choices.flag());
    let original = read(&file).unwrap().unwrap();
    choices.edits(|choices| {
        if !is_forged {
            return damage(&mut file, choices);
        }
        let (at, other) = (choices.below(records.len()), choices.below(records.len()));
        match choices.below(8) {
            0 => records[at].0 = choices.below(7) as i64,
            1 => records.insert(other, records[at].clone()),
            _ => damage_message(&mut records[at].1, choices),
        }
        file = file_of(&records);
    });
    match read(&file) {
        Ok(Some(found)) => {
            let Beginning { owner, members } = &found;
            assert!(owner.cluster_id != 0 && members.iter().any(|member| member.id == owner.member_id));
            assert!(members.is_sorted_by(|a, b| a.id < b.id) && members[0].id != 0, "ids tell members apart");
            Outcome::of(&found, &original, is_forged)
        }
        Ok(None) | Err(Problem::Damage(_)) => Outcome::Refused,
        Err(other) => panic!("{other:?}"),
    }
}

#[test]
fn a_member_with_no_id_of_its_own_is_damage() {
    for member_ids in [[0, 2], [2, 2]] {
        assert!(matches!(read(&file_of(&restore_of(member_ids))), Err(Problem::Damage(_))));
    }
}
