//! A key space small enough that requests keep meeting each other.

use bytes::Bytes;
use fastrand::Rng;

/// Twelve keys to a family. Go sorts up to twelve items stably, so within a family etcd too leaves ties in
/// key order, in both directions; beyond that their order is unspecified.
const SUFFIXES: [&[u8]; 12] =
    [b"", b"\0", b"/", b"/0", b"/0/0", b"/1", b"/10", b"/2", b"0", b"a", b"\xff", b"\xff\xff"];
const FAMILIES: [u8; 3] = [b'a', b'b', 0xfe];

/// A key and a `range_end`.
pub type Span = (Bytes, Bytes);

pub const OPEN_END: Bytes = Bytes::from_static(b"\0");

pub fn key(rng: &mut Rng) -> Bytes {
    let family = rng.choice(FAMILIES).unwrap();
    key_in(family, rng)
}

/// Any shape of span, empty and inverted ones included.
pub fn span(rng: &mut Rng) -> Span {
    match rng.u8(..20) {
        0 => (OPEN_END, OPEN_END),
        1 => (key(rng), OPEN_END),
        2..=4 => (key(rng), key(rng)),
        _ => span_in_one_family(rng),
    }
}

pub fn span_in_one_family(rng: &mut Rng) -> Span {
    let family = rng.choice(FAMILIES).unwrap();
    match rng.u8(..10) {
        0..=2 => (vec![family].into(), vec![family + 1].into()),
        3 => (key_in(family, rng), vec![family + 1].into()),
        4..=5 => (key_in(family, rng), key_in(family, rng)),
        _ => (key_in(family, rng), Bytes::new()),
    }
}

fn key_in(family: u8, rng: &mut Rng) -> Bytes {
    [&[family], rng.choice(SUFFIXES).unwrap()].concat().into()
}
