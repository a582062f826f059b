//! The fuzz targets for etcd's log.

use bytes::Bytes;
use prost::Message;
use quorate_fuzz::{Choices, Outcome, Target, damage, damage_message, empty_dir};
use quorate_machine::Machine;
use quorate_proto::etcdserverpb::{AuthRoleAddRequest, LeaseGrantRequest, PutRequest};
use quorate_store::{Folder, Store};

use super::{
    beginning::Beginning,
    log::LogFile,
    replay::{Logged, Request, replay},
    samples::{Written, addition, commit, entry, file_of, journal_of, mark, start},
    v2::{self, V2Store},
};
use crate::{Error, error::Problem};

pub const ETCD_LOG: Target = Target::of_samples("etcd_log", run_restore);
pub const ETCD_JOURNAL: Target =
    Target { memory_bytes: 4 << 20, ..Target::of_samples("etcd_journal", run_journal) };

/// What a restore writes.
fn restore_of(ids: [u64; 2]) -> Vec<Written> {
    [start(ids[1]), vec![addition(1, ids[0]), addition(2, ids[1]), commit(1, 2), mark(1, 2)]].concat()
}

fn read(file: &[u8]) -> Result<Option<Beginning>, Problem> {
    Beginning::read(LogFile::new(file))
}

/// Returns the file, and whether it is forged.
fn spoil(mut records: Vec<Written>, input: &[u8]) -> (Vec<u8>, bool) {
    let choices = &mut Choices::new(input);
    let (mut file, is_forged) = (file_of(&records), choices.flag());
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
    (file, is_forged)
}

fn run_restore(input: &[u8]) -> Outcome {
    let original = read(&file_of(&restore_of([1, 2]))).unwrap().unwrap();
    let (file, is_forged) = spoil(restore_of([1, 2]), input);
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

fn run_journal(input: &[u8]) -> Outcome {
    let logged = |request| Logged { request: Some(request), ..Logged::default() }.encode_to_vec();
    let publication = v2::Request {
        method: "PUT".into(),
        path: "/0/members/1/attributes".into(),
        value: r#"{"name":"one","clientURLs":["http://127.0.0.1:2379"]}"#.into(),
        ..v2::Request::default()
    };
    let requests = [
        publication.encode_to_vec(),
        logged(Request::GrantLease(LeaseGrantRequest { id: 7, ttl: 60 })),
        logged(Request::Put(PutRequest { key: "key".into(), lease: 7, ..PutRequest::default() })),
        logged(Request::AddRole(AuthRoleAddRequest { name: "role".into() })),
    ];
    let entries = (2..).zip(requests).map(|(index, request)| entry(2, index, request));
    let records = [start(1), vec![addition(1, 1), commit(2, 1)], entries.collect()].concat();
    let original = journal_of(&[&file_of(&records)]).unwrap();
    let (file, is_forged) = spoil(records, input);
    let journal = match journal_of(&[&file]) {
        Ok(journal) => journal,
        Err(Problem::Damage(_)) => return Outcome::Refused,
        Err(other) => panic!("{other:?}"),
    };
    let store = Store::create(&Folder::new(empty_dir()).unwrap()).unwrap();
    let (mut machine, mut v2_store) =
        (Machine::restore((store, Bytes::new())).unwrap().0, V2Store::default());
    for entry in &journal.entries {
        let is_taken = match v2::concerns(entry) {
            true => v2_store.apply(entry, 1).is_some(),
            false => replay(&mut machine, entry, 2)
                .map_err(|error| assert!(matches!(error, Error::Uncertain(_))))
                .is_ok(),
        };
        if !is_taken {
            return Outcome::Refused;
        }
    }
    match journal.entries.len() < original.entries.len() && original.entries.starts_with(&journal.entries) {
        true => Outcome::Shortened,
        false => Outcome::of(&journal, &original, is_forged),
    }
}

#[test]
fn a_member_with_no_id_of_its_own_is_damage() {
    for member_ids in [[0, 2], [2, 2]] {
        assert!(matches!(read(&file_of(&restore_of(member_ids))), Err(Problem::Damage(_))));
    }
}
