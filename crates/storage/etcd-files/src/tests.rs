//! Out of a machine and into another. Real etcd takes part in the interop tests.

use aws_lc_rs::digest::{SHA256, digest};
use bytes::Bytes;
use quorate_disk::SimulatedDisk;
use quorate_machine::{Grant, Machine, Operation};
use quorate_proto::etcdserverpb::{AlarmMember, DeleteRangeRequest, PutRequest};
use quorate_store::{Folder, Revision, Store, Verify};

use crate::{
    Snapshot,
    bbolt::{Reader, Writer},
    database::Database,
    error::Problem,
    tables::{Auth, Lease, Tables},
};

pub(crate) fn new_store() -> Store {
    Store::create(&Folder::new(SimulatedDisk::new(0).dir()).unwrap()).unwrap()
}

fn machine_with_history(seed: u64, steps: usize) -> Machine {
    let (mut machine, mut random) =
        (Machine::restore((new_store(), Bytes::new())).unwrap().0, fastrand::Rng::with_seed(seed));
    machine.apply(Operation::GrantLease(Grant { id: -7, ttl_seconds: 60 })).unwrap();
    for _ in 0..steps {
        let (key, revision) = (Bytes::from(vec![random.u8(b'a'..b'k')]), machine.state().keys.revision().0);
        let operation = match random.u8(..12) {
            0 => Operation::Compact(random.i64(revision / 2..=revision)),
            1 | 2 => Operation::Delete(DeleteRangeRequest { key, range_end: "h".into(), prev_kv: false }),
            kind => {
                let (value, lease) =
                    (vec![kind; random.usize(..3000)].into(), if kind == 3 { -7 } else { 0 });
                Operation::Put(PutRequest { key, value, lease, ..PutRequest::default() })
            }
        };
        machine.apply(operation).unwrap();
    }
    machine
}

/// Without its digest, which is checked.
fn file_of(machine: &Machine) -> Vec<u8> {
    let (mut blobs, mut file, mut total) =
        (Snapshot::of(machine).into_blobs((7, 9), 100).unwrap(), Vec::new(), None);
    while let batch @ [_, ..] = &blobs.next_batch().unwrap()[..] {
        for blob in batch {
            file.extend_from_slice(&blob.bytes);
            let total = *total.get_or_insert(file.len() as u64 + blob.remaining_bytes);
            assert_eq!(blob.remaining_bytes, total.saturating_sub(file.len() as u64));
        }
    }
    let trailer = file.split_off(total.unwrap() as usize);
    assert_eq!(trailer, digest(&SHA256, &file).as_ref());
    file
}

fn import(file: &[u8]) -> Result<Machine, Problem> {
    Database::open(file)?.import(new_store())
}

fn hashes(machine: &Machine) -> Vec<u32> {
    let keys = machine.state().keys;
    let revisions = (keys.compacted().0.max(1)..=keys.revision().0).step_by(7);
    revisions.map(|revision| keys.hash_of_remains(Revision(revision)).unwrap().hash).collect()
}

#[test]
fn a_snapshot_restores_to_the_state_it_was_taken_from() {
    for (seed, steps) in (0..).zip([0, 1, 5, 40, 40, 40, 600]) {
        let original = machine_with_history(seed, steps);
        let file = file_of(&original);
        let restored = import(&file).unwrap();
        assert!(file_of(&restored) == file, "seed {seed}");
        assert_eq!(hashes(&restored), hashes(&original));
        let leased = |machine: &Machine| machine.leases().keys(machine.leases().ids().next().unwrap());
        assert_eq!(leased(&restored), leased(&original));
        assert_eq!(Database::open(&file[..]).unwrap().term, 9);
    }
}

#[test]
fn sweeps_rewrites_and_restarts_change_neither_snapshot_nor_hash() {
    for seed in 0..8 {
        let mut machine = machine_with_history(seed, 120);
        let (file, expected, compacted) =
            (file_of(&machine), hashes(&machine), machine.state().keys.compacted());
        let at_compaction = machine_with_history(seed, 120).state().keys.hash(compacted).unwrap();
        let check =
            |machine: &Machine| assert!(file_of(machine) == file && hashes(machine) == expected, "{seed}");
        let reopen = |machine: &mut Machine| {
            machine.checkpoint(Bytes::new()).unwrap().persist().unwrap();
            Machine::restore(Store::open(machine.store().folder(), Verify::Everything).unwrap()).unwrap().0
        };

        machine.store().release(compacted);
        while machine.store().can_sweep() {
            machine.store().sweep().unwrap();
            check(&machine);
        }
        if seed % 2 == 0 {
            machine = reopen(&mut machine);
            check(&machine);
        }
        while let Some(chore) = machine.store().next_chore(true).unwrap() {
            machine.store().finish_chore(chore.run(&mut || Ok(())).unwrap());
            check(&machine);
        }
        assert_eq!(machine.state().keys.size().dead_bytes, 0);
        if seed % 2 == 1 {
            assert_eq!(machine.state().keys.hash(compacted).unwrap(), at_compaction);
        }
        check(&reopen(&mut machine));
    }
}

#[test]
fn different_histories_have_different_digests() {
    let digest =
        |seed| Database::open(&file_of(&machine_with_history(seed, 20))[..]).unwrap().digest().unwrap();
    assert_eq!(digest(1), digest(1));
    assert_ne!(digest(1), digest(2));
}

#[test]
fn a_damaged_name_does_not_drop_a_bucket() {
    let mut file = file_of(&machine_with_history(0, 3));
    let name = file.windows(5).rposition(|bytes| bytes == b"lease").unwrap();
    file[name + 4] = b'd';
    assert!(matches!(import(&file), Err(Problem::Damage(problem)) if problem.contains("leasd")));
}

#[test]
fn tables_read_back() {
    // Users and roles alike have their name as field 1.
    let entry = |name: &'static str| {
        vec![(name.into(), [&[0x0a, name.len() as u8], name.as_bytes()].concat().into())]
    };
    let tables = Tables {
        leases: vec![Lease { id: 5, ttl_seconds: 10 }, Lease { id: -5, ttl_seconds: 20 }],
        alarms: vec![AlarmMember { member_id: u64::MAX, alarm: 1 }],
        auth: Auth { enabled: true, revision: 7, users: entry("root"), roles: entry("reader") },
    };
    let mut writer = Writer::new();
    for (name, bucket) in tables.to_buckets() {
        bucket.iter().for_each(|(key, value)| writer.put(key, value));
        writer.close_bucket(name);
    }
    let file = [writer.finish().head(), writer.out].concat();
    assert_eq!(Tables::read(&Reader::open(&file[..]).unwrap()).unwrap(), tables);
}

#[test]
fn an_alarm_that_says_nothing_is_damage() {
    let mut writer = Writer::new();
    let unknown_field = [0x18, 1];
    writer.put(&unknown_field, &[]);
    writer.close_bucket("alarm");
    let file = [writer.finish().head(), writer.out].concat();
    assert!(matches!(Tables::read(&Reader::open(&file[..]).unwrap()), Err(Problem::Damage(_))));
}

#[test]
fn a_damaged_file_is_refused_or_makes_a_machine_that_works() {
    let (file, mut random, mut refused) =
        (file_of(&machine_with_history(3, 15)), fastrand::Rng::with_seed(0), 0);
    for _ in 0..2000 {
        let mut damaged = file.clone();
        // Near the start of a page, where all but the values is.
        let at = random.usize(..file.len() / 4096) * 4096 + random.usize(..160);
        random.fill(&mut damaged[at..at + [1, 1, 8][at % 3]]);
        match import(&damaged) {
            Ok(machine) => drop(import(&file_of(&machine)).unwrap()),
            Err(Problem::Damage(_)) => refused += 1,
            Err(other) => panic!("{other:?}"),
        }
    }
    assert!(refused > 200, "{refused}");
}
