//! Reading the log at start, and telling a torn write from damage.

use std::{collections::VecDeque, ops::Range, sync::Arc};

use bytes::Bytes;
use quorate_disk::{Dir, Fault};

use crate::{
    catalog::{Catalog, FramePlace},
    file::{
        ALIGNMENT, FRAME_HEADER_BYTES, HEADER_BYTES, Header, LogFile, file_name, file_number, write_zeroes,
    },
    torn,
};

const SECTOR_BYTES: usize = 512;

pub(crate) struct Recovered {
    pub(crate) catalog: Catalog,
    pub(crate) files: VecDeque<Arc<LogFile>>,
    /// Where the next frame goes in the last file.
    pub(crate) end: u64,
    pub(crate) cut_torn_frame: bool,
}

pub(crate) fn recover(dir: &Dir, owner: u64) -> Result<Recovered, Fault> {
    let files = open_files(dir, owner)?;
    let mut catalog = Catalog::default();
    for (file, next) in files.iter().zip(files.iter().skip(1)) {
        let mut bytes = Bytes::from(file.file.read_all()?);
        bytes.truncate(next.header.previous_end as usize);
        let end = replay(file, &bytes, &mut catalog)?.end;
        if end as u64 != next.header.previous_end {
            return Err(file.bad_frame(end as u64));
        }
    }

    let last = files.back().ok_or_else(|| Fault::damaged(dir.path(), "the log is missing"))?;
    let bytes = Bytes::from(last.file.read_all()?);
    let Range { start: last_frame, end } = replay(last, &bytes, &mut catalog)?;
    let debris_end = end + length_without_trailing_zeroes(&bytes[end..]);
    // A frame is written only after the one before it was synced. So a valid header after a bad frame
    // proves that the bad one was once whole, and may have been acknowledged.
    let mut later = (end + ALIGNMENT..debris_end).step_by(ALIGNMENT);
    // The first frame was synced before the file got its name.
    if end == HEADER_BYTES || later.any(|at| last.header.frame_header(at as u64, &bytes[at..]).is_some()) {
        return Err(last.bad_frame(end as u64));
    }
    if debris_end > end && !has_unwritten_sector(last, &bytes, end) {
        return Err(last.bad_frame(end as u64));
    }
    if !catalog.starts_where_purged() {
        return Err(Fault::damaged(dir.path(), "the start of the log is missing"));
    }
    if debris_end > end {
        torn::note(dir)?;
    }
    // The last frame may be only in the page cache, even marked clean there if its sync failed.
    last.file.write_at(last_frame as u64, &bytes[last_frame..end])?;
    write_zeroes(&last.file, end as u64, debris_end as u64, &mut || ())?;
    dir.sync()?;
    Ok(Recovered { catalog, files, end: end as u64, cut_torn_frame: torn::is_noted(dir)? })
}

fn open_files(dir: &Dir, owner: u64) -> Result<VecDeque<Arc<LogFile>>, Fault> {
    let numbers: Vec<u64> = dir.list()?.iter().filter_map(|name| file_number(name)).collect();
    let (Some(first), Some(last)) = (numbers.first(), numbers.last()) else { return Ok(VecDeque::new()) };
    (*first..=*last)
        .map(|number| {
            let file = dir.open(&file_name(number))?;
            let header = Header::read(&file)?;
            if (header.owner, header.number) != (owner, number) {
                return Err(Fault::damaged(file.path(), "it belongs to another member's log"));
            }
            Ok(Arc::new(LogFile { header, file }))
        })
        .collect()
}

/// Notes the file's valid frames and returns where the last of them lies.
fn replay(file: &Arc<LogFile>, bytes: &Bytes, catalog: &mut Catalog) -> Result<Range<usize>, Fault> {
    let mut end = HEADER_BYTES.min(bytes.len());
    let mut start = end;
    while let Some(frame) = file.header.decode_frame(end as u64, &bytes.slice(end..)) {
        if frame.body.is_empty() && end > HEADER_BYTES {
            return Err(Fault::damaged(file.file.path(), "the file that follows it is missing"));
        }
        let place = FramePlace { file: file.clone(), offset: end as u64, bytes: frame.bytes };
        if !file.records(place.offset, &frame)?.iter().all(|record| catalog.note(record, &place)) {
            return Err(file.bad_frame(place.offset));
        }
        (start, end) = (end, end + frame.bytes);
    }
    Ok(start..end)
}

/// Frames are written over zeroes, and a sector is written whole or not at all. So a torn frame has a sector
/// of zeroes or runs past the end of the file. A bad frame with neither was whole once, and has rotted.
fn has_unwritten_sector(file: &LogFile, bytes: &[u8], start: usize) -> bool {
    let length = file
        .header
        .frame_header(start as u64, &bytes[start..])
        .map_or(FRAME_HEADER_BYTES, |(length, _)| length);
    let is_zero = |sector: usize| {
        let part = start.max(sector * SECTOR_BYTES)..bytes.len().min((sector + 1) * SECTOR_BYTES);
        bytes[part].iter().all(|byte| *byte == 0)
    };
    (start + length).next_multiple_of(ALIGNMENT) > bytes.len()
        || (start / SECTOR_BYTES..(start + length).div_ceil(SECTOR_BYTES)).any(is_zero)
}

fn length_without_trailing_zeroes(bytes: &[u8]) -> usize {
    const BLOCK: [u8; 4096] = [0; 4096];
    let zero_blocks = bytes.rchunks_exact(BLOCK.len()).take_while(|block| *block == BLOCK).count();
    let rest = &bytes[..bytes.len() - zero_blocks * BLOCK.len()];
    rest.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1)
}
