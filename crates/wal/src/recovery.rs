//! Reading the log at start, and telling a torn write from damage.

use std::{collections::VecDeque, sync::Arc};

use bytes::Bytes;
use quorate_disk::{Dir, Fault};

use crate::{
    catalog::{Catalog, FramePlace},
    file::{ALIGNMENT, HEADER_BYTES, Header, LogFile, file_name, file_number, write_zeroes},
};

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
        let end = replay(file, &bytes, &mut catalog)?;
        if end as u64 != next.header.previous_end {
            return Err(file.bad_frame(end as u64));
        }
    }

    let last = files.back().ok_or_else(|| Fault::damaged(dir.path(), "the log is missing"))?;
    let bytes = Bytes::from(last.file.read_all()?);
    let end = replay(last, &bytes, &mut catalog)?;
    let debris_end = end + length_without_trailing_zeroes(&bytes[end..]);
    // A frame is written only after the one before it was synced. So a valid header after a bad frame
    // proves that the bad one was once whole, and may have been acknowledged.
    let mut later = (end + ALIGNMENT..debris_end).step_by(ALIGNMENT);
    // The first frame was synced before the file got its name.
    if end == HEADER_BYTES || later.any(|at| last.header.frame_header(at as u64, &bytes[at..]).is_some()) {
        return Err(last.bad_frame(end as u64));
    }
    if !catalog.starts_where_purged() {
        return Err(Fault::damaged(dir.path(), "the start of the log is missing"));
    }
    // Syncs even with nothing to erase: a killed process may have left its last frame in the page cache.
    write_zeroes(&last.file, end as u64, debris_end as u64)?;
    dir.sync()?;
    Ok(Recovered { catalog, files, end: end as u64, cut_torn_frame: debris_end > end })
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

/// Notes the file's valid frames and returns where they end.
fn replay(file: &Arc<LogFile>, bytes: &Bytes, catalog: &mut Catalog) -> Result<usize, Fault> {
    let mut end = HEADER_BYTES.min(bytes.len());
    while let Some(frame) = file.header.decode_frame(end as u64, &bytes.slice(end..)) {
        if frame.body.is_empty() && end > HEADER_BYTES {
            return Err(Fault::damaged(file.file.path(), "the file that follows it is missing"));
        }
        let place = FramePlace { file: file.clone(), offset: end as u64, bytes: frame.bytes };
        if !file.records(place.offset, &frame)?.iter().all(|record| catalog.note(record, &place)) {
            return Err(file.bad_frame(place.offset));
        }
        end += frame.bytes;
    }
    Ok(end)
}

fn length_without_trailing_zeroes(bytes: &[u8]) -> usize {
    const BLOCK: [u8; 4096] = [0; 4096];
    let zero_blocks = bytes.rchunks_exact(BLOCK.len()).take_while(|block| *block == BLOCK).count();
    let rest = &bytes[..bytes.len() - zero_blocks * BLOCK.len()];
    rest.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1)
}
