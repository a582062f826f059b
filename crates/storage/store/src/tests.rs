//! The store's tests. `trial` holds it to `model` through every operation, on a disk that fails.

mod model;
mod trial;

use std::{ops::ControlFlow, sync::Arc};

use bytes::Bytes;
use fastrand::Rng;
use model::Model;
use quorate_disk::{Fault, SimulatedDisk};
use quorate_proto::mvccpb::KeyValue;

use crate::{Folder, Incoming, KeyRange, Outgoing, Revision, Store, Verify, hint, manifest::Manifest};

fn settle(store: &mut Store, thorough: bool) {
    while store.can_sweep() {
        store.sweep().unwrap();
    }
    while let Some(chore) = store.next_chore(thorough).unwrap() {
        store.finish_chore(chore.run(&mut || Ok(())).unwrap());
    }
    store.checkpoint(Bytes::new()).unwrap().persist().unwrap();
}

fn filled(seed: u64, revisions: usize) -> (Store, Model, Rng) {
    let mut store = Store::create(&Folder::new(SimulatedDisk::new(seed).dir()).unwrap()).unwrap();
    let (mut model, mut random) = (Model::new(70, 0), Rng::with_seed(seed));
    (0..revisions).for_each(|_| model.write_revision(&mut store, &mut random).unwrap());
    settle(&mut store, false);
    (store, model, random)
}

fn copy_into(folder: &Folder, from: &mut Store) -> Result<Store, Fault> {
    let mut outgoing = Outgoing::new(Arc::new(from.checkpoint(Bytes::new())?));
    let mut incoming = Incoming::new(folder, outgoing.manifest())?;
    while let Some(chunk) = outgoing.next_chunk()? {
        incoming.write_chunk(&chunk)?;
    }
    assert!(incoming.is_complete());
    Ok(incoming.finish()?.0)
}

#[test]
fn deleting_everything_and_compacting_returns_the_space_and_empties_the_index() {
    let (mut store, model, mut random) = filled(1, 600);
    assert!(store.view().size().stored_bytes > 100_000);
    model.at(model.revision).into_keys().for_each(|key| store.delete(key).unwrap());
    store.close_revision();
    store.put(model.key(&mut random), Bytes::new(), None, None).unwrap();
    store.close_revision();
    store.compact(store.view().revision());
    store.release(store.view().revision());
    settle(&mut store, false);

    let dir = &store.folder.dir;
    let on_disk: u64 = dir.list().unwrap().iter().map(|name| dir.open(name).unwrap().size().unwrap()).sum();
    assert!(on_disk < 300, "{on_disk} bytes are left");
    let mut heads = 0;
    let _ = store.view.index.scan::<()>(&KeyRange::all(), &mut |_, _| {
        heads += 1;
        ControlFlow::Continue(())
    });
    assert_eq!(heads, 1);
}

#[test]
fn a_received_snapshot_replaces_the_store_and_an_abandoned_one_leaves_no_trace() {
    let (mut source, mut model, mut random) = filled(2, 200);
    model.compact(&mut source, 120);
    model.release(&mut source, 120);
    (0..100).for_each(|_| source.sweep().unwrap());
    let (old, _, _) = filled(3, 100);
    let folder = old.folder.clone();
    let old_files = folder.dir.list().unwrap();

    drop(copy_into(&folder, &mut source).unwrap());
    assert_eq!(folder.dir.list().unwrap(), old_files);

    let mut received = copy_into(&folder, &mut source).unwrap();
    received.supersede(old);
    settle(&mut received, true);
    assert_eq!(folder.dir.list().unwrap().iter().filter(|name| old_files.contains(name)).count(), 1);
    let (reopened, _) = Store::open(&folder, Verify::Summaries).unwrap();
    (0..30).for_each(|_| model.reopened().check(reopened.view(), &mut random));
}

#[test]
fn a_damaged_value_is_never_returned_or_passed_on() {
    let (mut store, _, _) = filled(4, 100);
    let file = &store.view.segments[0].file;
    file.write_at(100, &[!file.read_all().unwrap()[100]]).unwrap();

    let is_damage = |fault: Option<Fault>| matches!(fault, Some(Fault::Damaged { .. }));
    assert!(is_damage(Store::open(&store.folder, Verify::Everything).err()));
    let (opened, _) = Store::open(&store.folder, Verify::Summaries).unwrap();
    let read =
        opened.view().changes(&KeyRange::all(), Revision(1), usize::MAX, |_| Ok(ControlFlow::Continue(())));
    assert!(is_damage(read.err()));
    let mut outgoing = Outgoing::new(Arc::new(store.checkpoint(Bytes::new()).unwrap()));
    assert!(is_damage(std::iter::from_fn(|| outgoing.next_chunk().transpose()).find_map(Result::err)));
}

#[test]
fn a_damaged_hint_is_done_without() {
    let (store, model, mut random) = filled(5, 100);
    store.folder.dir.open(&store.view.segments[0].number.hint_name()).unwrap().write_at(30, b"rot").unwrap();
    let (opened, _) = Store::open(&store.folder, Verify::Summaries).unwrap();
    (0..30).for_each(|_| model.check(opened.view(), &mut random));
}

#[test]
fn a_manifest_that_contradicts_itself_or_its_segments_is_damage() {
    let mistakes: [fn(&mut Manifest); 7] = [
        |manifest| manifest.compacted = manifest.revision + 1,
        |manifest| manifest.swept = manifest.compacted + 1,
        |manifest| manifest.bumped = Some(manifest.revision + 1),
        |manifest| manifest.revision = i64::MAX,
        |manifest| manifest.revision -= 1,
        |manifest| manifest.segments.swap(0, 1),
        |manifest| manifest.segments[1].bytes = 0,
    ];
    for (case, mistake) in mistakes.into_iter().enumerate() {
        let folder = filled(6, 100).0.folder;
        let mut manifest = Manifest::load(&folder).unwrap();
        mistake(&mut manifest);
        manifest.save(&folder).unwrap();
        assert!(matches!(Store::open(&folder, Verify::Summaries), Err(Fault::Damaged { .. })), "case {case}");
    }
}

#[test]
fn a_record_whose_version_cannot_rise_is_damage() {
    let (mut store, _, _) = filled(7, 0);
    let key_value = KeyValue { key: "k".into(), mod_revision: 2, version: i64::MAX, ..KeyValue::default() };
    store.import(key_value, 0).unwrap();
    settle(&mut store, false);
    assert!(matches!(Store::open(&store.folder, Verify::Summaries), Err(Fault::Damaged { .. })));
}

#[test]
fn a_hint_that_claims_a_record_beyond_any_segment_is_done_without() {
    let (store, model, mut random) = filled(8, 100);
    let mut row = Vec::new();
    for number in [2, 2, 1, 0, u32::MAX.into(), 0, 0] {
        prost::encoding::encode_varint(number, &mut row);
    }
    store.folder.dir.save(&store.view.segments[0].number.hint_name(), hint::FORMAT, &row).unwrap();
    model.check(Store::open(&store.folder, Verify::Summaries).unwrap().0.view(), &mut random);
}

fn put(store: &mut Store, key: &str) -> Revision {
    let current = store.view().get(key.as_bytes(), store.view().revision());
    store.put(key.to_owned().into(), vec![7; 100].into(), None, current.as_ref()).unwrap();
    store.close_revision();
    store.view().revision()
}

/// Damages the record of `revision`, so that whoever reads it is found out.
fn booby_trap(store: &mut Store, revision: Revision) {
    store.start_segment().unwrap();
    let found = store.view().first_record_at(revision).unwrap();
    store.view.segments[found.segment].file.write_at((found.slot.end() - 10).into(), &[0xff]).unwrap();
}

#[test]
fn a_compaction_reads_only_what_has_changed_until_its_hash_is_asked_for() {
    let (mut store, _, _) = filled(1, 0);
    let untouched = put(&mut store, "untouched");
    let first = put(&mut store, "changed");
    store.compact(first);
    store.view().digest_compactions(&mut || Ok(())).unwrap();
    booby_trap(&mut store, untouched);

    let second = put(&mut store, "changed");
    store.compact(second);
    store.view().digest_compactions(&mut || Ok(())).unwrap();
    assert!(matches!(store.view().hash_of_compaction(second), Err(Fault::Damaged { .. })));
}

#[test]
fn the_changes_of_a_prefix_are_read_without_those_of_others() {
    let (mut store, _, _) = filled(1, 0);
    let keys = ["a/2", "b/1", "b/2", "a/1", "b/3", "b/4", "b/5", "a/2"];
    let revisions = keys.map(|key| put(&mut store, key));
    booby_trap(&mut store, revisions[1]);
    let changes = |start: &'static str, end: &'static str| {
        let (keys, mut seen) = (KeyRange::Between(start.into(), end.into()), Vec::new());
        let note = |change: crate::Change| {
            seen.push(change.revision);
            Ok(ControlFlow::Continue(()))
        };
        store.view().changes(&keys, revisions[0], usize::MAX, note).map(|_| seen)
    };
    assert_eq!(changes("a/", "a0").unwrap(), [0, 3, 7].map(|at| revisions[at]));
    assert!(matches!(changes("b/", "b0"), Err(Fault::Damaged { .. })));
}

#[test]
fn a_later_bump_does_not_change_the_hash_of_a_compaction() {
    let hash = |is_asked_in_time: bool| {
        let (mut store, _, _) = filled(1, 0);
        store.view.bumped = Some(put(&mut store, "a"));
        let revisions = ["b", "c"].map(|key| put(&mut store, key));
        revisions.into_iter().for_each(|revision| store.compact(revision));
        if !is_asked_in_time {
            store.view.bumped = Some(put(&mut store, "d"));
        }
        store.view().hash_of_compaction(revisions[1]).unwrap().unwrap()
    };
    assert_eq!(hash(false), hash(true));
}
