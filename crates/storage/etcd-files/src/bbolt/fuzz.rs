//! The fuzz target for etcd's database file.

use std::sync::LazyLock;

use bytes::Bytes;
use quorate_fuzz::{Choices, Outcome, Target, damage, damage_message};
use quorate_machine::{Machine, fuzz as samples};
use quorate_store::{Store, Verify};

use super::{HEADER_BYTES, Meta, Reader, Writer, fnv1a, writer::PAGE_BYTES};
use crate::{
    Snapshot,
    database::{BUCKETS, Database},
    error::Problem,
    tables::{Bucket, read_bucket},
};

pub const BBOLT: Target = Target { memory_bytes: 2 << 20, ..Target::of_samples("bbolt", run) };

struct Sample {
    file: Vec<u8>,
    buckets: [Bucket; BUCKETS.len()],
    digest: u64,
}

/// Its keys take a branch, a leaf of one page and a leaf of two.
static SAMPLE: LazyLock<Sample> = LazyLock::new(|| {
    let mut machine = samples::machine(usize::MAX);
    for (key, bytes) in [("x", 3500), ("y", 5000)] {
        machine.store().put(key.into(), vec![b'v'; bytes].into(), None, None).unwrap();
        machine.store().close_revision();
    }
    let file = file_of(&machine);
    let buckets = BUCKETS.map(|name| read_bucket(&Reader::open(&file[..]).unwrap(), name).unwrap());
    Sample { digest: import(&file).unwrap().0, file, buckets }
});

fn file_of(machine: &Machine) -> Vec<u8> {
    let mut blobs = Snapshot::of(machine).into_blobs((7, 9), 100).unwrap();
    let batches = std::iter::from_fn(|| Some(blobs.next_batch().unwrap()).filter(|batch| !batch.is_empty()));
    let mut parts: Vec<Bytes> = batches.flatten().map(|blob| blob.bytes).collect();
    parts.pop().expect("the last is the file's digest");
    parts.concat()
}

/// With the digest by which members compare their initial states.
fn import(file: &[u8]) -> Result<(u64, Machine), Problem> {
    let database = Database::open(file)?;
    Ok((database.digest()?, database.import(samples::new_store())?))
}

/// A well formed file with some keys or values changed.
fn forge_entries(choices: &mut Choices) -> Vec<u8> {
    let mut buckets = SAMPLE.buckets.clone();
    choices.edits(|choices| {
        let name =
            choices.pick(&["key", "key", "key", "meta", "lease", "alarm", "auth", "authUsers", "authRoles"]);
        let bucket = &mut buckets[BUCKETS.iter().position(|known| known == name).unwrap()];
        let Some(key) = bucket.keys().nth(choices.below(bucket.len())).cloned() else { return };
        let mut entry = [key.to_vec(), bucket.remove(&key).unwrap().into()];
        damage_message(&mut entry[usize::from(choices.below(3) > 0)], choices);
        let [key, value] = entry.map(Bytes::from);
        bucket.insert(key, value);
    });
    let mut writer = Writer::new();
    for (name, bucket) in BUCKETS.iter().zip(buckets) {
        bucket.iter().for_each(|(key, value)| writer.put(key, value));
        writer.close_bucket(name);
    }
    [writer.finish().head(), writer.out].concat()
}

/// Edits the start of a page, where its structure is. The rest of the file keeps its place.
fn damage_page(file: &mut [u8], choices: &mut Choices) {
    let start = choices.below(file.len() / PAGE_BYTES) * PAGE_BYTES;
    let head = &mut file[start..][..*choices.pick(&[16, 48, 80, 480])];
    let mut damaged = head.to_vec();
    damage(&mut damaged, choices);
    damaged.resize(head.len(), 0);
    head.copy_from_slice(&damaged);
}

fn forge_meta_checksum(page: &mut [u8]) {
    let (fields, checksum) = page[HEADER_BYTES..][..Meta::BYTES].split_last_chunk_mut().unwrap();
    *checksum = fnv1a(fields).to_le_bytes();
}

/// Only the meta pages have checksums, so damage elsewhere may give other data.
fn run(input: &[u8]) -> Outcome {
    let choices = &mut Choices::new(input);
    let (mut file, mut is_forged) = (SAMPLE.file.clone(), true);
    match choices.below(8) {
        0 => {
            file.truncate(choices.below(file.len()));
            is_forged = false;
        }
        1 => {
            choices.edits(|choices| damage_page(&mut file[..2 * PAGE_BYTES], choices));
            is_forged = choices.flag();
            if is_forged {
                file.chunks_mut(PAGE_BYTES).take(2).for_each(forge_meta_checksum);
            }
        }
        2 => choices.edits(|choices| damage(&mut file, choices)),
        3 | 4 => choices.edits(|choices| damage_page(&mut file, choices)),
        _ => file = forge_entries(choices),
    }
    let (digest, mut machine) = match import(&file) {
        Ok(imported) => imported,
        Err(Problem::Damage(_)) => return Outcome::Refused,
        Err(other) => panic!("{other:?}"),
    };

    // What was taken in must survive a restart, and a snapshot of it must restore to the same.
    machine.checkpoint(Bytes::new()).unwrap().persist().unwrap();
    let opened = Store::open(machine.store().folder(), Verify::Everything);
    let restarted = Machine::restore(opened.unwrap()).unwrap().0;
    let restored = import(&file_of(&restarted)).unwrap().1;
    assert_eq!(Snapshot::of(&restored).checksum().unwrap(), Snapshot::of(&machine).checksum().unwrap());
    Outcome::of(&digest, &SAMPLE.digest, is_forged)
}
