use fastrand::Rng;
use quorate_disk::{Dir, Fault, SimulatedDisk};
use quorate_fuzz::for_each_seed;

use crate::{CommitHint, Entry, Position, Reader, Record, Vote, Wal, file::HEADER_BYTES};

const OWNER: u64 = 7;

#[derive(Clone, Debug, Default, PartialEq)]
struct Model {
    entries: Vec<Entry>,
    vote: Option<Vote>,
    purged: Option<Position>,
}

impl Model {
    fn of(wal: &Wal) -> Self {
        let reader = wal.reader();
        Self {
            entries: reader.read(0..u64::MAX, usize::MAX).unwrap(),
            vote: reader.vote(),
            purged: reader.purged(),
        }
    }

    fn check(&self, reader: &Reader, random: &mut Rng) {
        let last = self.entries.last().map(|entry| entry.position).or(self.purged);
        assert_eq!((reader.vote(), reader.purged(), reader.last()), (self.vote, self.purged, last));
        let near = self.purged.map_or(0, |purged| purged.index.saturating_sub(2))
            ..last.map_or(0, |last| last.index) + 3;
        let (range, budget) = (random.u64(near.clone())..random.u64(near), random.usize(1..6000));
        let position = |index| self.entries.iter().map(|entry| entry.position).find(|at| at.index == index);
        assert_eq!(reader.position(range.start), position(range.start));

        let (mut expected, mut spent) = (Vec::new(), 0);
        for entry in &self.entries {
            if range.contains(&entry.position.index) && spent < budget {
                spent += entry.payload.len();
                expected.push(entry.clone());
            }
        }
        let has_more = self.entries.iter().any(|entry| entry.position.index >= range.start);
        assert_eq!(
            reader.scrub(range.start, budget).unwrap().map(|(next, _)| next > range.start),
            has_more.then_some(true)
        );
        assert!(reader.read(range, budget).unwrap() == expected);

        // Entries count for somewhat more than their payloads, by their place in memory.
        let beyond = reader.last_index_beyond(budget);
        let kept = self.entries.iter().filter(|entry| Some(entry.position.index) > beyond);
        let sizes: Vec<usize> = kept.map(|entry| entry.payload.len()).collect();
        assert!(sizes.iter().skip(1).sum::<usize>() < budget);
        assert!(beyond.is_none() || sizes.iter().sum::<usize>() + 128 * sizes.len() >= budget);
    }

    fn random_record(&mut self, random: &mut Rng) -> Record {
        let term = self.vote.map_or(0, |vote| vote.term);
        let next =
            self.entries.last().map(|entry| entry.position).or(self.purged).map_or(0, |last| last.index + 1);
        match random.u8(..20) {
            0 => {
                Record::Vote(*self.vote.insert(Vote { term: term + 1, candidate: 3, elected: random.bool() }))
            }
            1 if !self.entries.is_empty() => Record::TruncateFrom(
                self.entries.split_off(random.usize(..self.entries.len()))[0].position.index,
            ),
            2 => {
                let first = self.entries.first().map_or(next, |entry| entry.position.index);
                let purged = Position { term, index: random.u64(first..next + 2) };
                self.entries.retain(|entry| entry.position.index > purged.index);
                Record::PurgeThrough(*self.purged.insert(purged))
            }
            _ => {
                // Zeroes are what recovery takes for unwritten space.
                let byte = if random.u8(..8) == 0 { 0 } else { random.u8(..) };
                let payload = vec![byte; random.usize(..1500)].into();
                self.entries.push(Entry { position: Position { term, index: next }, payload });
                Record::Entry(self.entries[self.entries.len() - 1].clone())
            }
        }
    }
}

fn entry(index: u64) -> Record {
    Record::Entry(Entry { position: Position { term: 1, index }, payload: vec![9; 100].into() })
}

fn log_of(entries: u64) -> (Dir, Wal) {
    let dir = SimulatedDisk::new(0).dir();
    let mut wal = Wal::create(&dir, OWNER).unwrap();
    (0..entries).for_each(|index| wal.write(&[entry(index)]).unwrap());
    (dir, wal)
}

fn wal_files(dir: &Dir) -> Vec<String> {
    dir.list().unwrap().into_iter().filter(|name| name.ends_with(".wal")).collect()
}

/// Writes until the disk fails, and returns what the log would hold had the last write succeeded.
fn write_until_failure(disk: &SimulatedDisk, mut wal: Wal, synced: &mut Model, random: &mut Rng) -> Model {
    let (reader, mut ordered) = (wal.reader(), None);
    loop {
        let mut attempted = synced.clone();
        let records: Vec<_> = (0..random.usize(..4)).map(|_| attempted.random_record(random)).collect();
        if random.u8(..8) == 0 {
            disk.leave_free(Some(random.u64(..1000)));
        }
        let mut written = wal.write(&records);
        disk.leave_free(None);
        if let Err(Fault::Full { .. }) = written {
            synced.check(&reader, random);
            written = wal.write(&records);
        }
        if let Err(fault) = written {
            assert!(matches!(fault, Fault::Io { .. }), "{fault}");
            return attempted;
        }
        *synced = attempted;
        synced.check(&reader, random);
        // A preallocated file may be ready at once, or only after the log has moved on without it.
        drop(wal.take_removed());
        ordered = ordered.or_else(|| wal.order_preallocation());
        if let Some(Ok(preallocated)) = ordered.take_if(|_| random.u8(..4) == 0).map(|job| job(&mut || ())) {
            wal.accept_preallocated(preallocated);
        }
    }
}

/// Recovery may be cut short too, any number of times.
fn crash_and_open(disk: &SimulatedDisk, random: &mut Rng) -> Wal {
    loop {
        if random.bool() {
            disk.cut_power()
        } else {
            disk.kill_process()
        }
        if random.u8(..3) == 0 {
            disk.fail_after(random.u64(..8));
        }
        match Wal::open(&disk.dir(), OWNER) {
            Ok(wal) if random.u8(..8) > 0 => return wal,
            Ok(_) | Err(Fault::Io { .. }) => {}
            Err(fault) => panic!("{fault}"),
        }
    }
}

#[test]
fn a_crash_at_any_moment_keeps_every_synced_frame_and_no_half_of_one() {
    let mut torn = 0;
    let seeds = for_each_seed(150, |seed| {
        let (disk, mut random) = (SimulatedDisk::new(seed), Rng::with_seed(seed));
        let mut wal = Wal::create(&disk.dir(), OWNER).unwrap();
        let mut synced = Model::default();
        for _ in 0..8 {
            disk.fail_after(random.u64(..80));
            let attempted = write_until_failure(&disk, wal, &mut synced, &mut random);
            wal = crash_and_open(&disk, &mut random);
            torn += u64::from(wal.cut_torn_frame());
            let found = Model::of(&wal);
            assert!(found == synced || found == attempted);
            synced = found;
            synced.check(&wal.reader(), &mut random);
        }
    });
    assert!(torn >= seeds / 20, "only {torn} torn frames were met");
}

#[test]
fn an_index_with_no_next_one_is_damage() {
    let (dir, mut wal) = log_of(1);
    wal.write(&[Record::PurgeThrough(Position { term: 1, index: u64::MAX })]).unwrap();
    assert!(matches!(Wal::open(&dir, OWNER), Err(Fault::Damaged { .. })));
}

#[test]
fn a_flipped_byte_is_damage_in_the_last_frame_too() {
    const FRAME_BYTES: u64 = 136;
    let (dir, _) = log_of(5);
    let file = dir.open(&wal_files(&dir)[0]).unwrap();
    let first_entry = HEADER_BYTES as u64 + 12;
    for (offset, byte) in (0..first_entry + 5 * FRAME_BYTES).zip(file.read_all().unwrap()) {
        let is_padding = offset >= first_entry && (offset - first_entry) % FRAME_BYTES >= 133;
        file.write_at(offset, &[byte ^ 1]).unwrap();
        assert_eq!(
            matches!(Wal::open(&dir, OWNER), Err(Fault::Damaged { .. })),
            !is_padding,
            "byte {offset}"
        );
        file.write_at(offset, &[byte]).unwrap();
    }
}

#[test]
fn a_missing_file_is_damage_wherever_it_was() {
    for lost in 0..3 {
        let (dir, _) = log_of(100);
        let files = wal_files(&dir);
        assert_eq!(files.len(), 3);
        dir.remove(&files[lost]).unwrap();
        assert!(matches!(Wal::open(&dir, OWNER), Err(Fault::Damaged { .. })), "file {lost}");
    }
}

#[test]
fn a_missing_first_file_is_damage_even_if_it_held_every_entry() {
    let (dir, mut wal) = log_of(3);
    while wal_files(&dir).len() == 1 {
        wal.write(&[Record::Vote(Vote { term: 1, candidate: 1, elected: false })]).unwrap();
    }
    dir.remove(&wal_files(&dir)[0]).unwrap();
    assert!(matches!(Wal::open(&dir, OWNER), Err(Fault::Damaged { .. })));
}

#[test]
fn another_members_log_is_refused() {
    let (dir, _) = log_of(1);
    assert!(Wal::open(&dir, OWNER + 1).err().unwrap().to_string().contains("another member's log"));
}

#[test]
fn purging_removes_old_files() {
    let (dir, mut wal) = log_of(100);
    wal.write(&[Record::PurgeThrough(Position { term: 1, index: 97 })]).unwrap();
    assert_eq!(wal_files(&dir).len(), 1);
    assert_eq!(Model::of(&Wal::open(&dir, OWNER).unwrap()).entries.len(), 2);
}

#[test]
fn a_read_stops_at_its_budget_but_always_advances() {
    let (_, wal) = log_of(10);
    assert_eq!(wal.reader().read(2..9, 1).unwrap().len(), 1);
    assert_eq!(wal.reader().read(2..9, 250).unwrap().len(), 3);
}

#[test]
fn the_commit_hint_vouches_only_for_its_own_leaders_entries() {
    let (dir, wal) = log_of(5);
    let reopened = |term, index| {
        CommitHint::open(&dir, OWNER).unwrap().0.write(Position { term, index }).unwrap();
        let hinted = CommitHint::open(&dir, OWNER).unwrap().1.unwrap();
        wal.reader().last_committed(hinted).map(|position| position.index)
    };
    assert_eq!(reopened(1, 2), Some(2));
    assert_eq!(reopened(2, 2), None);
    assert_eq!(reopened(1, 9), Some(4));
    assert_eq!(reopened(1, 2), Some(4), "a replay does not lower it");
    assert_eq!(reopened(2, 9), None);
}
