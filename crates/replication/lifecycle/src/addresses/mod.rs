//! What a member with data makes of flags that differ from its stored list of members.
//!
//! The folder's identity says who the member is, and the flags only where it and the others may be now. Flags also go
//! stale, so nothing in them is taken on trust: each address is greeted first. Under `--discover` none of this runs.

mod moving;
mod searching;
mod strays;

pub(crate) use moving::locate;
pub(crate) use searching::Search;
pub(crate) use strays::{keep_from_straying, refuse_known_stray};
