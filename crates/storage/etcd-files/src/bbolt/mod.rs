//! bbolt's file format: a tree of buckets, each a B+tree of pages. Numbers are little-endian.
//!
//! | Structure | Layout |
//! |---|---|
//! | Page header | id u64, kind u16, element count u16, further pages u32 |
//! | Branch element | distance to its key u32, key size u32, child page u64 |
//! | Leaf element | flags u32, distance to its key u32, key size u32, value size u32 |
//! | Bucket value | root page u64, sequence u64, and if the root is 0, a leaf page |

#[cfg(feature = "fuzzing")]
pub(crate) mod fuzz;
mod reader;
#[cfg(test)]
mod tests;
mod writer;

use bytes::{Buf, BufMut};
pub(crate) use reader::{Reader, Source};
pub(crate) use writer::{Layout, Writer};

const HEADER_BYTES: usize = 16;
const ELEMENT_BYTES: usize = 16;

const BRANCH: u16 = 0x01;
const LEAF: u16 = 0x02;
const META: u16 = 0x04;
const FREELIST: u16 = 0x10;
/// The flag of a leaf element whose value is a bucket.
const BUCKET: u32 = 1;

struct Header {
    id: u64,
    kind: u16,
    count: u16,
    overflow: u32,
}

impl Header {
    fn encode(&self, out: &mut Vec<u8>) {
        out.put_u64_le(self.id);
        out.put_u16_le(self.kind);
        out.put_u16_le(self.count);
        out.put_u32_le(self.overflow);
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let mut bytes = bytes.get(..HEADER_BYTES)?;
        Some(Self {
            id: bytes.get_u64_le(),
            kind: bytes.get_u16_le(),
            count: bytes.get_u16_le(),
            overflow: bytes.get_u32_le(),
        })
    }
}

/// Follows the header of pages 0 and 1. The one with the higher transaction counts.
#[derive(Clone, Copy)]
struct Meta {
    page_bytes: u32,
    root: u64,
    freelist: u64,
    pages: u64,
    transaction: u64,
}

impl Meta {
    const BYTES: usize = 64;
    const MAGIC: u32 = 0xED0C_DAED;
    const VERSION: u32 = 2;

    fn encode(&self, out: &mut Vec<u8>) {
        let (start, flags, sequence) = (out.len(), 0, 0);
        for field in [Self::MAGIC, Self::VERSION, self.page_bytes, flags] {
            out.put_u32_le(field);
        }
        for field in [self.root, sequence, self.freelist, self.pages, self.transaction] {
            out.put_u64_le(field);
        }
        out.put_u64_le(fnv1a(&out[start..]));
    }

    fn decode(bytes: &[u8; Self::BYTES]) -> Option<Self> {
        let mut rest = &bytes[..];
        let [magic, version, page_bytes, _flags] = [(); 4].map(|()| rest.get_u32_le());
        let [root, _sequence, freelist, pages, transaction, checksum] = [(); 6].map(|()| rest.get_u64_le());
        let valid = (magic, version) == (Self::MAGIC, Self::VERSION)
            && checksum == fnv1a(&bytes[..Self::BYTES - 8])
            && page_bytes.is_power_of_two()
            && (512..=1 << 20).contains(&page_bytes);
        valid.then_some(Self { page_bytes, root, freelist, pages, transaction })
    }
}

fn fnv1a(bytes: &[u8]) -> u64 {
    bytes
        .iter()
        .fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3))
}
