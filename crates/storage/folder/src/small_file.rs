//! The files of a data folder that hold one message each.

use prost::Message;
use quorate_disk::{Dir, Fault, Format};

/// `None` where there is no such file.
pub(crate) fn load<M: Message + Default>(dir: &Dir, name: &str, format: Format) -> Result<Option<M>, Fault> {
    let damaged = |error| Fault::damaged(&dir.path().join(name), error);
    dir.load(name, format)?.map(|body| M::decode(&body[..]).map_err(damaged)).transpose()
}
