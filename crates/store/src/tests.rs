//! The store against a plain list of changes, on a disk that fails.

use std::{collections::BTreeMap, ops::ControlFlow, sync::Arc};

use bytes::Bytes;
use fastrand::Rng;
use prost::Message;
use quorate_disk::{Fault, SimulatedDisk};
use quorate_proto::mvccpb::KeyValue;

use crate::{Chore, Folder, Incoming, KeyRange, LeaseId, Outgoing, Revision, Store, Verify, View};

#[derive(Clone)]
struct Model {
    changes: Vec<KeyValue>,
    revision: i64,
    compacted: i64,
}

impl Model {
    fn new() -> Self {
        Self { changes: Vec::new(), revision: 1, compacted: -1 }
    }

    fn at(&self, revision: i64) -> BTreeMap<Bytes, KeyValue> {
        let past = self.changes.iter().filter(|change| change.mod_revision <= revision);
        let mut keys: BTreeMap<_, _> = past.map(|change| (change.key.clone(), change.clone())).collect();
        keys.retain(|_, change| change.version > 0);
        keys
    }

    fn check(&self, view: &View, random: &mut Rng) {
        assert_eq!((view.revision().0, view.compacted().0), (self.revision, self.compacted));
        assert_eq!(view.live_keys(), self.at(self.revision).len() as u64);
        let revision = Revision(random.i64(self.compacted.max(1)..=self.revision));
        let range = match random.u8(..4) {
            0 => KeyRange::One(key(random)),
            1 => KeyRange::From(key(random)),
            2 => KeyRange::all(),
            _ => KeyRange::Between(key(random), key(random)),
        };

        let expected: Vec<_> =
            self.at(revision.0).into_values().filter(|kv| range.contains(&kv.key)).collect();
        let (mut locations, mut found) = (Vec::new(), Vec::new());
        view.for_each(&range, revision, |_, version| locations.push(version.location));
        view.read(&locations, |encoded| found.push(KeyValue::decode(encoded).unwrap())).unwrap();
        assert_eq!(found, expected);
        assert_eq!(view.count(&range, revision), expected.len() as u64);

        let watched =
            self.changes.iter().filter(|kv| kv.mod_revision >= revision.0 && range.contains(&kv.key));
        let (mut next, mut events) = (revision, Vec::new());
        while next <= view.revision() {
            let budget = random.usize(..2000);
            let visited = view.changes(&range, next, budget, |change| {
                let previous = change.previous().map(|location| view.key_value(location).unwrap());
                events.push((KeyValue::decode(change.key_value).unwrap(), previous));
                Ok(if random.u8(..4) == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
            });
            next = visited.unwrap();
        }
        assert_eq!(view.has_changes(&range, revision), !events.is_empty());
        let with_previous = |kv: &KeyValue| {
            let before =
                self.changes.iter().rfind(|old| old.key == kv.key && old.mod_revision < kv.mod_revision);
            let shown = kv.version != 1 && kv.mod_revision > self.compacted;
            (kv.clone(), before.filter(|old| shown && old.version > 0).cloned())
        };
        assert_eq!(events, watched.map(with_previous).collect::<Vec<_>>());
    }
}

fn key(random: &mut Rng) -> Bytes {
    format!("k{}", random.u32(..70)).into()
}

fn write_revision(store: &mut Store, model: &mut Model, random: &mut Rng) -> Result<(), Fault> {
    model.revision += 1;
    let deleting = random.u8(..4) == 0;
    for _ in 0..random.usize(1..if deleting { 20 } else { 3 }) {
        let key = key(random);
        let old = model.changes.iter().rfind(|old| old.key == key).filter(|old| old.version > 0);
        let mut change = KeyValue { key: key.clone(), mod_revision: model.revision, ..KeyValue::default() };
        if deleting && old.is_some() {
            store.delete(key)?;
        } else {
            change.create_revision = old.map_or(model.revision, |old| old.create_revision);
            change.version = old.map_or(1, |old| old.version + 1);
            (change.value, change.lease) =
                (vec![random.u8(..); random.usize(..120)].into(), random.i64(-1..2));
            let current = store.view().get(&key, store.view().revision());
            store.put(key, change.value.clone(), LeaseId::from_wire(change.lease), current.as_ref())?;
        }
        model.changes.push(change);
    }
    store.close_revision();
    Ok(())
}

fn settle(store: &mut Store, thorough: bool) {
    while store.can_sweep() {
        store.sweep().unwrap();
    }
    while let Some(chore) = store.next_chore(thorough).unwrap() {
        store.finish_chore(chore.run().unwrap());
    }
    store.checkpoint(Bytes::new()).unwrap().persist().unwrap();
}

fn filled(seed: u64, revisions: usize) -> (Store, Model, Rng) {
    let mut store = Store::create(&Folder::new(SimulatedDisk::new(seed).dir()).unwrap()).unwrap();
    let (mut model, mut random) = (Model::new(), Rng::with_seed(seed));
    (0..revisions).for_each(|_| write_revision(&mut store, &mut model, &mut random).unwrap());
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

/// Works until the disk fails. Each checkpoint's attachment is its model's place in `checkpoints`.
fn work(
    mut store: Store,
    checkpoints: &mut Vec<Model>,
    durable: &mut usize,
    random: &mut Rng,
) -> Result<(), Fault> {
    let mut model = checkpoints[*durable].clone();
    let mut chore: Option<Chore> = None;
    let mut pinned = (store.view().clone(), model.clone());
    loop {
        match random.u8(..40) {
            0..=1 if model.compacted < model.revision => {
                model.compacted = random.i64(model.compacted + 1..=model.revision);
                store.compact(Revision(model.compacted));
                store.release(Revision(model.compacted));
            }
            2..=8 => (0..random.usize(..40)).try_for_each(|_| store.sweep())?,
            9..=16 => match chore.take() {
                Some(chore) => store.finish_chore(chore.run()?),
                None => chore = store.next_chore(random.u8(..8) == 0)?,
            },
            17..=19 => {
                let checkpoint = store.checkpoint(checkpoints.len().to_string().into())?;
                checkpoints.push(model.clone());
                write_revision(&mut store, &mut model, random)?;
                checkpoint.persist()?;
                *durable = checkpoints.len() - 1;
            }
            20 => {
                pinned.1.check(&pinned.0, random);
                pinned = (store.view().clone(), model.clone());
            }
            21..=22 => model.check(store.view(), random),
            _ => write_revision(&mut store, &mut model, random)?,
        }
    }
}

#[test]
fn matches_the_model_through_compactions_rewrites_and_crashes() {
    for seed in 0..40 {
        let (disk, mut random) = (SimulatedDisk::new(seed), Rng::with_seed(seed));
        let mut store = Store::create(&Folder::new(disk.dir()).unwrap()).unwrap();
        store.checkpoint("0".into()).unwrap().persist().unwrap();
        let (mut checkpoints, mut durable) = (vec![Model::new()], 0);
        for _ in 0..8 {
            disk.fail_after(random.u64(..600));
            let fault = work(store, &mut checkpoints, &mut durable, &mut random).unwrap_err();
            assert!(matches!(fault, Fault::Io { .. }), "seed {seed}: {fault}");
            if random.bool() {
                disk.cut_power()
            } else {
                disk.kill_process()
            }
            let verify = if random.bool() { Verify::Summaries } else { Verify::Everything };
            let opened = Store::open(&Folder::new(disk.dir()).unwrap(), verify);
            let (reopened, attachment) = opened.unwrap_or_else(|fault| panic!("seed {seed}: {fault}"));
            let found: usize = str::from_utf8(&attachment).unwrap().parse().unwrap();
            assert!(found == durable || found == checkpoints.len() - 1, "seed {seed}");
            (store, durable) = (reopened, found);
            (0..4).for_each(|_| checkpoints[found].check(store.view(), &mut random));
        }
    }
}

#[test]
fn deleting_everything_and_compacting_returns_the_space_and_empties_the_index() {
    let (mut store, model, mut random) = filled(1, 600);
    assert!(store.view().size().stored_bytes > 100_000);
    model.at(model.revision).into_keys().for_each(|key| store.delete(key).unwrap());
    store.close_revision();
    store.put(key(&mut random), Bytes::new(), None, None).unwrap();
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
    model.compacted = 120;
    source.compact(Revision(120));
    source.release(Revision(120));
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
    (0..30).for_each(|_| model.check(reopened.view(), &mut random));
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
