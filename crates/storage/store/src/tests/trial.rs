//! Random operations, with the slow ones spread among the others as their threads would, until the disk fails.

use std::{
    collections::{BTreeSet, VecDeque},
    sync::Arc,
};

use fastrand::Rng;
use quorate_disk::{Fault, SimulatedDisk, unless_full};
use quorate_fuzz::for_each_seed;

use super::model::Model;
use crate::{
    Checkpoint, Chore, ChoreDone, Folder, Incoming, Outgoing, Scrubbed, Store, Verify, View, segment,
};

const SEEDS: u64 = 100;
/// How many different ones `Trial::reached` can hold. The usual seeds must meet them all.
const SITUATIONS: usize = 8;

/// What outlasts a crash.
struct Trial {
    disk: SimulatedDisk,
    random: Rng,
    /// The model at each checkpoint, whose attachment is its place here.
    checkpoints: Vec<Model>,
    /// The last checkpoint known to be durable, and the last that may be.
    durable: [usize; 2],
    reached: BTreeSet<&'static str>,
}

/// What a crash ends.
struct Process {
    store: Store,
    model: Model,
    chore: Option<Chore>,
    chore_done: Option<ChoreDone>,
    unpersisted: VecDeque<(Checkpoint, usize)>,
    persisted: Option<Arc<Checkpoint>>,
    transfer: Option<(Outgoing, Incoming)>,
    old_views: Vec<(View, Model)>,
}

fn place_in(attachment: &[u8]) -> usize {
    str::from_utf8(attachment).unwrap().parse().unwrap()
}

/// A pass finds no damage, and reads every byte of every segment that has a record.
fn scrub(checkpoint: &Checkpoint) -> Result<(), Fault> {
    let (mut place, mut read) = (Scrubbed::default(), 0);
    while let Some((next, bytes)) = checkpoint.scrub(place)? {
        (place, read) = (next, read + bytes as u32);
    }
    let sizes = checkpoint.manifest.segments.iter().map(|listed| listed.bytes);
    assert_eq!(read, sizes.filter(|bytes| *bytes > segment::HEADER_BYTES).sum::<u32>());
    Ok(())
}

impl Process {
    fn new(store: Store, model: Model) -> Self {
        let (chore, chore_done, unpersisted, persisted, transfer, old_views) = Default::default();
        Self { store, model, chore, chore_done, unpersisted, persisted, transfer, old_views }
    }

    /// A step that meets a full disk leaves the process as it was.
    fn step(&mut self, trial: &mut Trial) -> Result<(), Fault> {
        let (store, model, random) = (&mut self.store, &mut self.model, &mut trial.random);
        match random.u8(..200) {
            0..8 if model.compacted < model.revision => {
                let any = random.i64(model.compacted + 1..=model.revision);
                model.compact(store, if random.u8(..4) == 0 { model.revision } else { any });
            }
            8..18 => model.release(store, model.compacted + random.i64(-3..=3)),
            18..48 => (0..random.usize(..60)).try_for_each(|_| store.sweep())?,
            48..88 => self.advance_chore(trial)?,
            88..96 => self.checkpoint(trial)?,
            96..108 => self.persist(trial)?,
            108..120 => self.advance_transfer(trial)?,
            120 if random.bool() => {
                let mut imported = Store::create(store.folder())?;
                model.import_into(&mut imported, random)?;
                self.replace_store(imported, trial)?;
                trial.reached.insert("an import");
            }
            121 => {
                store.next_write_back().map_or(Ok(()), crate::WriteBack::run)?;
                store.view().digest_compactions(&mut || Ok(()))?;
                assert!(!store.view().has_undigested_compactions());
            }
            122..126 if !self.old_views.is_empty() => {
                let (view, model) = self.old_views.swap_remove(random.usize(..self.old_views.len()));
                model.check(&view, random);
                let is_gone = |old: &Arc<_>| !store.view().segments.iter().any(|new| Arc::ptr_eq(old, new));
                trial.reached.extend(view.segments.iter().any(is_gone).then_some("a view of retired files"));
            }
            126..132 => {
                model.check(store.view(), random);
                if store.is_settled() {
                    model.check_size(store.view());
                    trial.reached.extend((model.released > 1).then_some("a finished sweep"));
                }
            }
            132 => trial.disk.leave_free(Some(random.u64(..3000))),
            133..136 => trial.disk.leave_free(None),
            136 => self.persisted.iter().try_for_each(|checkpoint| scrub(checkpoint))?,
            _ => model.write_revision_watched(store, random, |model, view, random| {
                if random.u8(..40) == 0 && self.old_views.len() < 4 {
                    self.old_views.push((view.clone(), model.clone()));
                }
            })?,
        }
        Ok(())
    }

    fn advance_chore(&mut self, trial: &mut Trial) -> Result<(), Fault> {
        if let Some(done) = self.chore_done.take() {
            self.store.finish_chore(done);
            trial.reached.extend(self.store.has_retired_files().then_some("a rewrite"));
        } else if let Some(chore) = self.chore.take() {
            self.chore_done = unless_full(chore.run(&mut || Ok(())))?;
            if self.chore_done.is_none() {
                self.store.abandon_chore(&chore);
                trial.reached.insert("a chore on a full disk");
            }
        } else {
            let (thorough, was_settled) = (trial.random.u8(..8) == 0, self.store.is_settled());
            self.chore = self.store.next_chore(thorough)?;
            // Without room for a new segment, the last one cannot be rewritten.
            let has_room = self.store.folder.dir.space()?.free_bytes >= segment::HEADER_BYTES.into();
            if thorough && was_settled && has_room && self.chore.is_none() {
                assert_eq!(self.store.view().size().dead_bytes, 0);
            }
        }
        Ok(())
    }

    fn checkpoint(&mut self, trial: &mut Trial) -> Result<(), Fault> {
        let place = trial.checkpoints.len();
        self.unpersisted.push_back((self.store.checkpoint(place.to_string().into())?, place));
        assert!(!self.store.has_retired_files());
        trial.checkpoints.push(self.model.reopened());
        Ok(())
    }

    fn persist(&mut self, trial: &mut Trial) -> Result<(), Fault> {
        let Some((checkpoint, place)) = self.unpersisted.front() else { return Ok(()) };
        trial.durable[1] = *place;
        // Few of the disk's operations fall here, yet most of the care about their order does.
        if trial.random.u8(..6) == 0 {
            trial.disk.fail_after(trial.random.u64(3..12));
        }
        checkpoint.persist()?;
        trial.durable[0] = *place;
        self.persisted = self.unpersisted.pop_front().map(|(checkpoint, _)| Arc::new(checkpoint));
        Ok(())
    }

    /// The store sends a checkpoint to itself, so that one run has both sides work amid everything else.
    fn advance_transfer(&mut self, trial: &mut Trial) -> Result<(), Fault> {
        let Some((mut outgoing, mut incoming)) = self.transfer.take() else {
            if let Some(checkpoint) = self.persisted.clone().filter(|_| trial.random.u8(..3) == 0) {
                let outgoing = Outgoing::new(checkpoint);
                let incoming = Incoming::new(self.store.folder(), outgoing.manifest())?;
                self.transfer = Some((outgoing, incoming));
            }
            return Ok(());
        };
        for _ in 0..trial.random.usize(..100) {
            let chunk = outgoing.next_chunk()?;
            assert_eq!(chunk.is_none(), incoming.is_complete());
            let Some(chunk) = chunk else {
                let (received, attachment) = incoming.finish()?;
                self.model = trial.checkpoints[place_in(&attachment)].clone();
                self.model.check(received.view(), &mut trial.random);
                trial.reached.insert("a transfer");
                return self.replace_store(received, trial);
            };
            incoming.write_chunk(&chunk)?;
        }
        self.transfer = (trial.random.u8(..8) > 0).then_some((outgoing, incoming));
        Ok(())
    }

    fn replace_store(&mut self, new: Store, trial: &mut Trial) -> Result<(), Fault> {
        let old = std::mem::replace(&mut self.store, new);
        self.store.supersede(old);
        self.checkpoint(trial)
    }
}

impl Trial {
    /// The start may be cut short too, any number of times.
    fn crash_and_open(&mut self) -> Process {
        let disk = &self.disk;
        loop {
            if self.random.bool() {
                disk.cut_power()
            } else {
                disk.kill_process()
            }
            if self.random.u8(..3) == 0 {
                disk.fail_after(self.random.u64(..8));
            }
            let verify = if self.random.bool() { Verify::Summaries } else { Verify::Everything };
            match Store::open(&Folder::new(disk.dir()).unwrap(), verify) {
                Ok((store, attachment)) => {
                    let found = place_in(&attachment);
                    assert!(self.durable.contains(&found), "opened at {found} and not at {:?}", self.durable);
                    self.reached
                        .extend((self.durable[0] != self.durable[1]).then_some("a crash in a checkpoint"));
                    self.durable = [found; 2];
                    return Process::new(store, self.checkpoints[found].clone());
                }
                Err(Fault::Io { .. }) => self.reached.insert("a crash in a start"),
                Err(fault) => panic!("{fault}"),
            };
        }
    }
}

fn run(seed: u64) -> BTreeSet<&'static str> {
    let (disk, mut random) = (SimulatedDisk::new(seed), Rng::with_seed(seed));
    // Few keys make long chains and empty stores, many a deep index, and long ones split its leaves by size.
    let (keys, padding) = random.choice([(3, 0), (20, 0), (20, 9000), (70, 0), (70, 0), (300, 0)]).unwrap();
    let model = Model::new(keys, padding);
    let mut store = Store::create(&Folder::new(disk.dir()).unwrap()).unwrap();
    store.checkpoint("0".into()).unwrap().persist().unwrap();
    let mut trial =
        Trial { disk, random, checkpoints: vec![model.clone()], durable: [0; 2], reached: BTreeSet::new() };
    let mut process = Process::new(store, model);
    for _ in 0..8 {
        let longest = trial.random.choice([30, 600, 2000]).unwrap();
        trial.disk.fail_after(trial.random.u64(..longest));
        let fault =
            std::iter::repeat_with(|| unless_full(process.step(&mut trial))).find_map(Result::err).unwrap();
        assert!(matches!(fault, Fault::Io { .. }), "{fault}");
        // While the disk still fails, so that nothing is tidied up.
        drop(process);
        process = trial.crash_and_open();
        (0..2).for_each(|_| process.model.check(process.store.view(), &mut trial.random));
    }
    trial.reached
}

#[test]
fn the_store_matches_its_model_through_every_operation_and_crash() {
    let mut reached = BTreeSet::new();
    let seeds = for_each_seed(SEEDS, |seed| reached.extend(run(seed)));
    assert!(seeds < SEEDS || reached.len() == SITUATIONS, "only these were reached: {reached:?}");
}
