//! The flags of continuous backup. The URL and the key are checked where they are opened.

use std::path::PathBuf;
use std::time::Duration;

use crate::error::Error;
use crate::settings::Settings;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Backup {
    /// Where to back up to. Without it, the other fields have no effect.
    pub url: Option<String>,
    pub key_file: Option<PathBuf>,
    /// `None` keeps everything.
    pub retention: Option<Duration>,
    pub snapshot_interval: Duration,
    pub fresh_start: Option<String>,
}

impl Backup {
    pub(crate) fn read(settings: &Settings) -> Result<Self, Error> {
        let snapshot_interval = settings.interval("backup-snapshot-interval");
        if snapshot_interval < Duration::from_secs(1) {
            return Err(settings.invalid("backup-snapshot-interval", "it must be at least 1s"));
        }
        Ok(Self {
            url: Some(settings.text("backup-to")).filter(|url| !url.is_empty()),
            key_file: settings.path("backup-key-file"),
            retention: Some(settings.interval("backup-retention")).filter(|time| !time.is_zero()),
            snapshot_interval,
            fresh_start: Some(settings.text("fresh-start")).filter(|token| !token.is_empty()),
        })
    }
}
