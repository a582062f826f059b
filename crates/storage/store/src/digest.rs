//! Checksums of rows that can be joined into that of all of them.

/// The CRC-32C of some rows, and their length.
#[derive(Clone, Copy, Default)]
pub(crate) struct Digest {
    pub(crate) crc: u32,
    bytes: usize,
}

impl Digest {
    pub(crate) fn add(&mut self, bytes: &[u8]) {
        *self = Self { crc: crc32c::crc32c_append(self.crc, bytes), bytes: self.bytes + bytes.len() };
    }

    pub(crate) fn join(&mut self, next: Self) {
        *self = Self {
            crc: crc32c::crc32c_combine(self.crc, next.crc, next.bytes),
            bytes: self.bytes + next.bytes,
        };
    }
}
