//! The fuzz target for the log's files and the commit hint.

use std::{ops::Range, sync::LazyLock};

use bytes::Bytes;
use quorate_disk::{Dir, Fault};
use quorate_fuzz::{Choices, Files, Outcome, Target, damage, empty_dir};

use crate::{
    CommitHint, Entry, Position, Record, Vote, Wal,
    file::{ALIGNMENT, FRAME_HEADER_BYTES, HEADER_BYTES, Header, file_name},
};

pub const WAL: Target = Target {
    outcomes: &[Outcome::Refused, Outcome::Original, Outcome::Shortened, Outcome::Accepted],
    ..Target::of_samples("wal", run)
};

const OWNER: u64 = 0x5eed_0123_4567_89ab;
const COMMITTED: Position = Position { term: 1, index: 2 };
const SECTOR_BYTES: usize = 512;

#[derive(PartialEq)]
struct Contents {
    entries: Vec<Entry>,
    vote: Option<Vote>,
    purged: Option<Position>,
}

impl Contents {
    fn of(wal: &Wal) -> Self {
        let reader = wal.reader();
        let entries = reader.read(0..u64::MAX, usize::MAX).expect("a log that opens can be read");
        Self { entries, vote: reader.vote(), purged: reader.purged() }
    }
}

/// A frame of the sample, with all that the log held before it.
struct Written {
    before: Contents,
    file: u64,
    place: Range<usize>,
}

struct Sample {
    files: Files,
    writes: Vec<Written>,
    contents: Contents,
}

static SAMPLE: LazyLock<Sample> = LazyLock::new(|| {
    let entry = |term, index, bytes| {
        Record::Entry(Entry {
            position: Position { term, index },
            payload: vec![index as u8 + 1; bytes].into(),
        })
    };
    let vote = |term, elected| Record::Vote(Vote { term, candidate: 3, elected });
    let writes = [
        vec![entry(0, 0, 30), vote(1, true)],
        vec![entry(1, 1, 0), entry(1, 2, 7), entry(1, 3, 90)],
        vec![entry(1, 4, 5), Record::PurgeThrough(Position { term: 1, index: 1 })],
        vec![vote(2, false)],
        vec![entry(1, 5, 9), Record::TruncateFrom(5), entry(2, 5, 10)],
        vec![entry(2, 6, 20)],
        vec![vote(2, true), entry(2, 7, 1100)],
    ];
    let (dir, mut written) = (empty_dir(), Vec::new());
    Wal::create(&dir, OWNER).unwrap();
    for (count, records) in writes.iter().enumerate() {
        // A file with no room left makes the log move on, so three small ones result.
        let (file, end) = last_frame(&dir);
        let room = if [2, 4].contains(&count) { 0 } else { 1200 };
        dir.open(&file_name(file)).unwrap().truncate((end.end + room) as u64).unwrap();
        let mut wal = Wal::open(&dir, OWNER).unwrap();
        let before = Contents::of(&wal);
        wal.write(records).unwrap();
        let (file, place) = last_frame(&dir);
        written.push(Written { before, file, place });
    }
    CommitHint::open(&dir, OWNER).unwrap().0.write(COMMITTED).unwrap();
    let contents = Contents::of(&Wal::open(&dir, OWNER).unwrap());
    Sample { files: Files::of(&dir), writes: written, contents }
});

fn last_frame(dir: &Dir) -> (u64, Range<usize>) {
    let name = dir.list().unwrap().into_iter().rfind(|name| name.ends_with(".wal")).unwrap();
    let file = dir.open(&name).unwrap();
    let header = Header::read(&file).unwrap();
    (header.number, frames(header, &file.read_all().unwrap().into()).pop().unwrap().0)
}

/// The place and body of each.
fn frames(header: Header, file: &Bytes) -> Vec<(Range<usize>, Bytes)> {
    let frame_at = |start: usize| {
        let frame = header.decode_frame(start as u64, &file.slice(start..))?;
        Some((start..start + frame.bytes, frame.body))
    };
    std::iter::successors(frame_at(HEADER_BYTES), |(place, _)| frame_at(place.end)).collect()
}

/// Writes the sample's files anew, with some frames' records changed.
fn forge(choices: &mut Choices) -> Files {
    let (dir, mut forged) = (SAMPLE.files.to_dir(), SAMPLE.files.clone());
    let read = |number| {
        let file = dir.open_if_present(&file_name(number)).unwrap()?;
        let header = Header::read(&file).unwrap();
        let frames = frames(header, &file.read_all().unwrap().into());
        Some((header, frames.into_iter().map(|(_, body)| body.into()).collect()))
    };
    let mut files: Vec<(Header, Vec<Vec<u8>>)> = (0..).map_while(read).collect();
    choices.edits(|choices| {
        let at = choices.below(files.len());
        let bodies = &mut files[at].1;
        let at = choices.below(bodies.len());
        damage(&mut bodies[at], choices);
    });
    let mut previous_end = 0;
    for (header, bodies) in files {
        if choices.below(16) == 1 {
            previous_end = choices.number();
        }
        let header = Header { previous_end, ..header };
        let mut bytes = header.encode();
        for body in bodies {
            // The last frame only closes the file.
            previous_end = bytes.len() as u64;
            let (length, checksum) = ((FRAME_HEADER_BYTES + body.len()) as u32, crc32c::crc32c(&body));
            let head = [length, checksum, header.frame_checksum(bytes.len() as u64, length, checksum)];
            bytes.extend(head.map(u32::to_le_bytes).as_flattened().iter().chain(&body));
            bytes.resize(bytes.len().next_multiple_of(ALIGNMENT), 0);
        }
        forged.0.insert(file_name(header.number), bytes);
    }
    forged
}

impl Written {
    /// Whether a crash could have left the frame as `files` have it.
    fn looks_unwritten(&self, files: &Files) -> bool {
        let Some(bytes) = files.0.get(&file_name(self.file)) else {
            let previous = file_name(self.file.saturating_sub(1));
            return self.file > 0 && files.0[&previous] != SAMPLE.files.0[&previous];
        };
        let Range { start, end } = self.place;
        let is_zero = |sector: usize| {
            bytes[start.max(sector * SECTOR_BYTES)..end.min((sector + 1) * SECTOR_BYTES)]
                .iter()
                .all(|byte| *byte == 0)
        };
        bytes.len() < end || (start / SECTOR_BYTES..end.div_ceil(SECTOR_BYTES)).any(is_zero)
    }
}

fn run(input: &[u8]) -> Outcome {
    let choices = &mut Choices::new(input);
    let is_forged = choices.flag();
    let mut files = if is_forged { forge(choices) } else { SAMPLE.files.clone() };
    if !is_forged {
        files.damage(choices);
    }
    let dir = files.to_dir();
    let committed = CommitHint::open(&dir, OWNER).unwrap().1;
    assert!(committed.is_none_or(|committed| committed == COMMITTED), "damage gave another commit hint");
    let mut wal = match Wal::open(&dir, OWNER) {
        Ok(wal) => wal,
        Err(Fault::Damaged { .. } | Fault::TooNew { .. }) => return Outcome::Refused,
        Err(other) => panic!("{other}"),
    };
    let mut found = Contents::of(&wal);
    let lost = SAMPLE.writes.iter().find(|write| write.before == found);
    let outcome = match lost.filter(|lost| lost.looks_unwritten(&files)) {
        Some(_) => Outcome::Shortened,
        None => Outcome::of(&found, &SAMPLE.contents, is_forged),
    };

    // Whatever opens must go on working.
    let vote = Vote { term: 9, candidate: 1, elected: false };
    wal.write(&[Record::Vote(vote)]).unwrap();
    found.vote = Some(vote);
    assert!(Contents::of(&Wal::open(&dir, OWNER).unwrap()) == found, "the log changed when it was reopened");
    outcome
}
