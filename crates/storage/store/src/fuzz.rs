//! The fuzz targets for segments, hints and the manifest, on disk and on their way from another member.

use std::{
    ops::ControlFlow,
    sync::{Arc, LazyLock},
};

use bytes::Bytes;
use prost::Message;
use quorate_disk::{Fault, Format};
use quorate_fuzz::{Choices, Files, Outcome, Target, damage, damage_message, empty_dir};

use crate::{
    Folder, Incoming, KeyRange, LeaseId, Outgoing, Revision, Store, Verify, View, folder::FileNumber,
    manifest::Manifest, record,
};

pub const STORE_FILES: Target = Target::of_samples("store_files", open_files);
pub const STORE_TRANSFER: Target = Target::of_samples("store_transfer", receive);

const MANIFEST: &str = "manifest";

/// All that can be read from a store, one item after another.
type Contents = Vec<Vec<u8>>;

struct Sample {
    files: Files,
    contents: Contents,
}

/// Before a compaction's sweep, after it, and after its rewrites.
static SAMPLES: LazyLock<[Sample; 3]> = LazyLock::new(|| [0, 1, 2].map(|stage| sample(stage).unwrap()));

fn sample(stage: usize) -> Result<Sample, Fault> {
    let folder = Folder::new(empty_dir())?;
    let mut store = Store::create(&folder)?;
    for step in 0..18 {
        if step % 6 == 0 && step > 0 {
            store.start_segment()?;
        }
        // Each record has a size of its own: its checksum does not cover its place, so one of the same size
        // could pass for it.
        store.set_note(vec![b'n'; step]);
        let key = Bytes::from(format!("key{}", step * step % 7));
        match store.view().get(&key, store.view().revision()) {
            Some(_) if step % 4 == 1 => store.delete(key)?,
            current => store.put(key, vec![b'v'; 20].into(), LeaseId::from_wire(7), current.as_ref())?,
        }
        if step % 5 != 0 {
            store.close_revision();
        }
    }
    run_chores(&mut store)?;
    store.compact(Revision(9));
    store.release(Revision(9));
    if stage > 0 {
        sweep(&mut store)?;
    }
    if stage > 1 {
        run_chores(&mut store)?;
    }
    store.checkpoint("attached".into())?.persist()?;
    Ok(Sample { files: Files::of(&folder.dir), contents: contents(store.view(), b"attached")? })
}

fn sweep(store: &mut Store) -> Result<(), Fault> {
    while store.can_sweep() {
        store.sweep()?;
    }
    Ok(())
}

fn run_chores(store: &mut Store) -> Result<(), Fault> {
    while let Some(chore) = store.next_chore(true)? {
        store.finish_chore(chore.run(&mut || Ok(()))?);
    }
    Ok(())
}

fn contents(view: &View, attachment: &[u8]) -> Result<Contents, Fault> {
    let numbers = |numbers: &[i64]| numbers.iter().flat_map(|number| number.to_le_bytes()).collect();
    let mut all: Contents = vec![attachment.into(), numbers(&[view.revision().0, view.compacted().0])];
    for revision in [view.compacted(), view.revision()] {
        let mut locations = Vec::new();
        view.for_each(&KeyRange::all(), revision, |key, version| {
            let lease = LeaseId::to_wire(version.lease);
            all.extend([
                key.into(),
                numbers(&[version.created.0, version.modified.0, version.version, lease]),
            ]);
            locations.push(version.location);
        });
        assert_eq!(view.count(&KeyRange::all(), revision), locations.len() as u64);
        view.read(&locations, |key_value| all.push(key_value.into()))?;
    }
    view.changes(&KeyRange::all(), view.compacted(), usize::MAX, |change| {
        all.push(change.key_value.into());
        view.read(change.previous().as_slice(), |previous| all.push(previous.into()))?;
        Ok(ControlFlow::Continue(()))
    })?;
    for mut rows in [view.rows().outline(), view.rows()] {
        while rows.advance(|key, value| all.push([key, value].concat()))? {}
    }
    Ok(all)
}

/// Edits the body of a file that `Dir::save` wrote.
fn forge_body(file: &mut Vec<u8>, edit: impl FnOnce(&mut Vec<u8>)) {
    let mut body = file.split_off(Format::HEADER_BYTES);
    body.truncate(body.len() - 4);
    edit(&mut body);
    file.extend(body.iter().chain(&crc32c::crc32c(&body).to_le_bytes()));
}

fn forge_record(segment: &mut Vec<u8>, choices: &mut Choices) {
    let record_at = |start: usize| Some(start..start + record::claimed_bytes(&segment[start..])?);
    let places: Vec<_> =
        std::iter::successors(record_at(Format::HEADER_BYTES), |place| record_at(place.end)).collect();
    let Some(place) = places.get(choices.below(places.len())) else { return };
    let old = &segment[place.clone()];
    let mut key_value = record::checked_key_value(old).unwrap().to_vec();
    let note = &old[record::HEADER_BYTES + key_value.len()..];
    damage_message(&mut key_value, choices);
    let length = (key_value.len() as u32).to_le_bytes();
    let checked = [&length, &old[8..record::HEADER_BYTES], &key_value, note].concat();
    segment.splice(place.clone(), crc32c::crc32c(&checked).to_le_bytes().into_iter().chain(checked));
}

fn forge(files: &mut Files, choices: &mut Choices) {
    let (name, file) = files.pick(choices);
    if name == MANIFEST {
        return forge_body(file, |body| damage_message(body, choices));
    }
    if name.ends_with(".hint") {
        return forge_body(file, |body| damage(body, choices));
    }
    forge_record(file, choices);
    let (number, bytes) = (FileNumber::of(name).unwrap(), file.len() as u32);
    forge_body(files.0.get_mut(MANIFEST).unwrap(), |body| {
        let Ok(mut manifest) = Manifest::decode(&body[..]) else { return };
        let listed = manifest.segments.iter_mut().filter(|listed| listed.number == number.0);
        listed.for_each(|listed| listed.bytes = bytes);
        *body = manifest.encode_to_vec();
    });
}

/// Reads all of the store, then has it write, compact and start again.
fn judge(opened: Result<(Store, Bytes), Fault>, sample: &Sample, is_forged: bool) -> Outcome {
    let judged = opened.and_then(|(mut store, attachment)| {
        let outcome = Outcome::of(&contents(store.view(), &attachment)?, &sample.contents, is_forged);
        let current = store.view().get(b"key1", store.view().revision());
        store.put("key1".into(), "new".into(), None, current.as_ref())?;
        store.close_revision();
        let revision = store.view().revision();
        store.compact(revision);
        store.release(revision);
        let expected = contents(store.view(), &[])?;
        sweep(&mut store)?;
        run_chores(&mut store)?;
        store.checkpoint(Bytes::new())?.persist()?;
        let (reopened, _) = Store::open(store.folder(), Verify::Summaries)?;
        Outcome::of(&contents(reopened.view(), &[])?, &expected, is_forged);
        Ok(outcome)
    });
    judged.unwrap_or_else(|fault| {
        assert!(matches!(fault, Fault::Damaged { .. } | Fault::TooNew { .. }), "{fault}");
        Outcome::Refused
    })
}

fn open_files(input: &[u8]) -> Outcome {
    let choices = &mut Choices::new(input);
    let (sample, verify) = (choices.pick(&*SAMPLES), *choices.pick(&[Verify::Summaries, Verify::Everything]));
    let (mut files, is_forged) = (sample.files.clone(), choices.flag());
    match is_forged {
        true => choices.edits(|choices| forge(&mut files, choices)),
        false => files.damage(choices),
    }
    let outcome = judge(Store::open(&Folder::new(files.to_dir()).unwrap(), verify), sample, is_forged);
    let is_whole =
        |(name, bytes): (&String, &Vec<u8>)| name.ends_with(".hint") || files.0.get(name) == Some(bytes);
    if !is_forged && sample.files.0.iter().all(is_whole) {
        assert_eq!(outcome, Outcome::Original, "a hint is only a cache");
    }
    outcome
}

fn receive(input: &[u8]) -> Outcome {
    let choices = &mut Choices::new(input);
    let sample = choices.pick(&*SAMPLES);
    let (mut source, attachment) =
        Store::open(&Folder::new(sample.files.to_dir()).unwrap(), Verify::Summaries).unwrap();
    let mut outgoing = Outgoing::new(Arc::new(source.checkpoint(attachment).unwrap()));
    let mut manifest = outgoing.manifest().to_vec();
    let mut chunks: Vec<Vec<u8>> =
        std::iter::from_fn(|| outgoing.next_chunk().unwrap()).map(Vec::from).collect();

    // The manifest's only checksum is its frame's, so any change to it is a forgery.
    let is_forged = choices.flag();
    choices.edits(|choices| {
        let at = choices.below(chunks.len());
        match choices.below(4) {
            _ if is_forged => damage_message(&mut manifest, choices),
            0 => {
                let middle = choices.below(chunks[at].len());
                let rest = chunks[at].split_off(middle);
                chunks.insert(at + 1, rest);
            }
            1 => chunks.insert(choices.below(chunks.len()), chunks[at].clone()),
            _ => damage(&mut chunks[at], choices),
        }
    });

    let folder = Folder::new(empty_dir()).unwrap();
    let received = Incoming::new(&folder, manifest.into()).and_then(|mut incoming| {
        chunks.iter().try_for_each(|chunk| incoming.write_chunk(chunk))?;
        incoming.finish()
    });
    assert!(received.is_ok() || folder.dir.list().unwrap().is_empty(), "a refused snapshot left files");
    judge(received, sample, is_forged)
}
