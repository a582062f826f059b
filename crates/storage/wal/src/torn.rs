//! A marker file which says that a torn frame has been cut off. Cutting erases the evidence, so a second restart would
//! not know otherwise.

use quorate_disk::{Dir, Fault, Format};

pub(crate) const NAME: &str = "torn";
const FORMAT: Format = Format { magic: *b"QRT-TRN\n", version: 1 };

pub(crate) fn note(dir: &Dir) -> Result<(), Fault> {
    dir.save(NAME, FORMAT, &[])
}

pub(crate) fn is_noted(dir: &Dir) -> Result<bool, Fault> {
    Ok(dir.open_if_present(NAME)?.is_some())
}

/// Call it once the log is known to hold all that it may have lost.
pub fn forget_torn_frame(dir: &Dir) -> Result<(), Fault> {
    dir.remove(NAME)
}
