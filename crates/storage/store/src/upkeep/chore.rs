//! Slow work on sealed segments, for a thread other than the writer's.

use std::{ops::Range, sync::Arc};

use quorate_disk::{Fault, unless_full};

use crate::{
    Folder, Store,
    bookkeeping::Ledger,
    folder::Unadopted,
    hint,
    segment::{self, BLOCK_BYTES, Rest, Segment, Slot},
};

pub struct Chore {
    folder: Folder,
    task: Task,
}

enum Task {
    Hint(Arc<Segment>),
    /// Copies the live records of neighbouring segments into one.
    Rewrite(Vec<(Arc<Segment>, Ledger)>),
}

pub struct ChoreDone {
    /// The first segment that the chore worked on.
    first: Arc<Segment>,
    rewritten: Option<Rewritten>,
}

struct Rewritten {
    inputs: usize,
    /// `None` where nothing was live.
    output: Option<Segment>,
    file: Unadopted,
}

impl Store {
    /// Whether all released history has been swept and no chore is running.
    pub fn is_settled(&self) -> bool {
        self.is_swept() && !self.chore_running
    }

    /// The next chore, if the store is settled and has one. Pass its result to [`Store::finish_chore`].
    ///
    /// A segment is normally rewritten once a quarter of it is dead; if `thorough`, once any of it is.
    pub fn next_chore(&mut self, thorough: bool) -> Result<Option<Chore>, Fault> {
        if !self.is_settled() {
            return Ok(None);
        }
        let active = self.ledgers.len() - 1;
        if self.is_wasteful(active, thorough) {
            unless_full(self.start_segment())?;
        }
        let sealed = 0..self.ledgers.len() - 1;
        let task = if let Some(wasteful) = sealed.clone().find(|at| self.is_wasteful(*at, thorough)) {
            let inputs = self.with_small_neighbours(wasteful, thorough);
            Task::Rewrite(
                inputs.map(|at| (self.view.segments[at].clone(), self.ledgers[at].clone())).collect(),
            )
        } else if let Some(at) = sealed.into_iter().find(|at| !self.ledgers[*at].needs_no_hint) {
            Task::Hint(self.view.segments[at].clone())
        } else {
            return Ok(None);
        };
        self.chore_running = true;
        Ok(Some(Chore { folder: self.folder.clone(), task }))
    }

    /// Gives up a chore that a full disk has stopped. [`Store::next_chore`] will return it again.
    pub fn abandon_chore(&mut self, chore: &Chore) {
        let first = match &chore.task {
            Task::Hint(first) => first,
            Task::Rewrite(inputs) => &inputs[0].0,
        };
        self.chore_running &= !self.view.segments.iter().any(|segment| Arc::ptr_eq(segment, first));
    }

    /// Ignores the work of a store that this one has superseded.
    pub fn finish_chore(&mut self, done: ChoreDone) {
        let Some(start) = self.view.segments.iter().position(|segment| Arc::ptr_eq(segment, &done.first))
        else {
            return;
        };
        self.chore_running = false;
        let Some(Rewritten { inputs, output, mut file }) = done.rewritten else {
            self.ledgers[start].needs_no_hint = true;
            return;
        };
        file.numbers.clear();
        let ledger =
            output.as_ref().map(|output| Ledger { checkpointed_bytes: output.bytes(), ..Ledger::default() });
        self.ledgers.splice(start..start + inputs, ledger);
        let mut segments = self.view.segments.to_vec();
        self.retired
            .extend(segments.splice(start..start + inputs, output.map(Arc::new)).map(|old| old.number));
        self.view.segments = segments.into();
        self.measure();
    }

    fn is_wasteful(&self, at: usize, thorough: bool) -> bool {
        let dead = self.ledgers[at].dead_bytes;
        dead > 0 && (thorough || dead >= self.view.segments[at].bytes() / 4)
    }

    /// The segments to rewrite into one: `wasteful` and its small or wasteful neighbours, so that the files stay few.
    fn with_small_neighbours(&self, wasteful: usize, thorough: bool) -> Range<usize> {
        let live = |at: usize| self.view.segments[at].bytes() - self.ledgers[at].dead_bytes;
        let (mut total, full) = (live(wasteful), self.folder.full_bytes());
        let mut joins = |at: &usize| {
            let joins =
                (live(*at) < full / 4 || self.is_wasteful(*at, thorough)) && total + live(*at) <= full;
            total += if joins { live(*at) } else { 0 };
            joins
        };
        let before = (0..wasteful).rev().take_while(&mut joins).count();
        let after = (wasteful + 1..self.ledgers.len() - 1).take_while(&mut joins).count();
        wasteful - before..wasteful + after + 1
    }
}

impl Chore {
    /// It calls `rest` after each block.
    pub fn run(&self, rest: Rest) -> Result<ChoreDone, Fault> {
        match &self.task {
            Task::Hint(first) => hint::write(&self.folder, first, rest)
                .map(|()| ChoreDone { first: first.clone(), rewritten: None }),
            Task::Rewrite(inputs) => {
                let mut file = Unadopted::new(&self.folder);
                let has_live = |(segment, ledger): &&(Arc<Segment>, Ledger)| {
                    segment.bytes() - ledger.dead_bytes > segment::HEADER_BYTES
                };
                let sources: Vec<_> = inputs.iter().filter(has_live).collect();
                let output = (!sources.is_empty())
                    .then(|| copy_live_records(&sources, &mut file, rest))
                    .transpose()?;
                let rewritten = Rewritten { inputs: inputs.len(), output, file };
                Ok(ChoreDone { first: inputs[0].0.clone(), rewritten: Some(rewritten) })
            }
        }
    }
}

fn copy_live_records(
    sources: &[&(Arc<Segment>, Ledger)],
    unadopted: &mut Unadopted,
    rest: Rest,
) -> Result<Segment, Fault> {
    let number = unadopted.new_number();
    let file = unadopted.folder.dir.create(&number.segment_name())?;
    let (mut slots, mut written, mut block) = (Vec::new(), 0, segment::FORMAT.header().to_vec());
    for (source, ledger) in sources {
        source.for_each_record(rest, |at, slot, stored| {
            if !ledger.is_dead(at) {
                slots.push(Slot { offset: written + block.len() as u32, ..*slot });
                block.extend_from_slice(stored.whole);
            }
            if block.len() >= BLOCK_BYTES as usize {
                file.write_at(written.into(), &block)?;
                written += block.len() as u32;
                block.clear();
                // The log's syncs queue at the disk behind this one, so it is kept small.
                file.sync()?;
            }
            Ok(())
        })?;
    }
    file.write_at(written.into(), &block)?;
    file.sync()?;
    slots.shrink_to_fit();
    Ok(Segment::existing(number, sources[0].0.first_id, file, slots))
}
