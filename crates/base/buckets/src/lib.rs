//! Object stores, for the continuous backup and for the operator's snapshots.
//!
//! Callers differ only in where their settings come from: a backup has a URL, and the operator a resource and a Secret.
//! Both turn those into object_store's named options, which override the provider's usual environment variables.
//! Opening a store calls nobody.
//!
//! object_store gives a whole transfer up when its link drops. A [`Download`] goes on from the byte that it had reached,
//! and an [`Upload`] sends only the part again. Neither has a limit on its time, but only on silence.

mod bucket;
mod download;
mod listing;
mod store;
#[cfg(test)]
mod tests;
mod upload;

pub use bucket::{Bucket, Cloud};
pub use download::Download;
pub use store::{Error, Store};
pub use upload::Upload;
