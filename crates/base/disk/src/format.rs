use std::path::Path;

use crate::Fault;

/// The kind and version that every file starts with.
#[derive(Clone, Copy)]
pub struct Format {
    pub magic: [u8; 8],
    pub version: u32,
}

impl Format {
    pub const HEADER_BYTES: usize = 16;

    /// The checksum tells a damaged version number from a newer one.
    pub fn header(self) -> [u8; Self::HEADER_BYTES] {
        let mut header = [0; Self::HEADER_BYTES];
        header[..8].copy_from_slice(&self.magic);
        header[8..12].copy_from_slice(&self.version.to_le_bytes());
        let checksum = crc32c::crc32c(&header[..12]);
        header[12..].copy_from_slice(&checksum.to_le_bytes());
        header
    }

    /// Checks the header at the start of `bytes`, which came from `path`.
    pub fn check(self, bytes: &[u8], path: &Path) -> Result<(), Fault> {
        let bad_header = || Fault::damaged(path, "its header is not valid");
        let header = bytes.first_chunk::<{ Self::HEADER_BYTES }>().ok_or_else(bad_header)?;
        let found = u32::from_le_bytes([header[8], header[9], header[10], header[11]]);
        if *header != (Self { version: found, ..self }).header() {
            return Err(bad_header());
        }
        if found > self.version {
            return Err(Fault::TooNew { path: path.into(), found, supported: self.version });
        }
        Ok(())
    }
}
