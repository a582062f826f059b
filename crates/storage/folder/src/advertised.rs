//! The peer URLs that the flags gave when they were last heeded, by which changed flags are told from stale ones.

use quorate_disk::{Dir, Fault, Format};

const NAME: &str = "advertised";
const FORMAT: Format = Format { magic: *b"QRT-ADV\n", version: 1 };

/// `None` before the first start. A file that is damaged counts as none, since no data depends on it.
pub fn are_unchanged(member: &Dir, peer_urls: &[String]) -> Option<bool> {
    Some(member.load(NAME, FORMAT).ok()?? == peer_urls.join(" ").as_bytes())
}

pub fn keep(member: &Dir, peer_urls: &[String]) -> Result<(), Fault> {
    match are_unchanged(member, peer_urls) {
        Some(true) => Ok(()),
        _ => quorate_disk::unless_full(member.save(NAME, FORMAT, peer_urls.join(" ").as_bytes())).map(drop),
    }
}
