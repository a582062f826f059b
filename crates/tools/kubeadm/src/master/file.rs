//! A file on its way to another machine.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use crate::error::{Context, Result};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct File {
    pub(super) mode: u32,
    base64: String,
}

impl File {
    pub(super) fn read(path: &Path) -> Result<Self> {
        let mode = fs::metadata(path).cannot_at("read", path)?.permissions().mode() & 0o777;
        Ok(Self { mode, base64: BASE64_STANDARD.encode(fs::read(path).cannot_at("read", path)?) })
    }

    pub(super) fn bytes(&self) -> Result<Vec<u8>> {
        BASE64_STANDARD.decode(&self.base64).cannot("read a file of the control plane")
    }
}
