//! A log file, rotated as `--log-rotation-config-json` says. Old files are named as etcd names them.

use std::{
    fs::{self, File, OpenOptions},
    io::{self, Write},
    path::{Path, PathBuf},
    thread::{self, JoinHandle},
};

use flate2::{Compression, write::GzEncoder};
use quorate_config::LogRotation;

/// As in `2026-01-31T23-59-59.999`.
const STAMP_LENGTH: usize = 23;

pub(super) struct LogFile {
    path: PathBuf,
    file: File,
    bytes: u64,
    rotation: Option<LogRotation>,
    tidying: Option<JoinHandle<io::Result<()>>>,
}

fn append_to(path: &Path) -> io::Result<File> {
    OpenOptions::new().create(true).append(true).open(path)
}

impl LogFile {
    pub(super) fn open(path: &Path, rotation: Option<LogRotation>) -> io::Result<Self> {
        let file = append_to(path)?;
        Ok(Self {
            path: std::path::absolute(path)?,
            bytes: file.metadata()?.len(),
            file,
            rotation,
            tidying: None,
        })
    }

    /// `time` is the line's, in RFC 3339.
    pub(super) fn write(&mut self, line: &str, time: &str) -> io::Result<()> {
        self.file.write_all(line.as_bytes())?;
        self.bytes += line.len() as u64;
        let is_tidy = self.tidying.as_ref().is_none_or(JoinHandle::is_finished);
        let Some(rotation) = self.rotation.filter(|rotation| is_tidy && self.bytes >= rotation.max_bytes)
        else {
            return Ok(());
        };
        let (before, after) = name_around_stamp(&self.path);
        let stamp: String = time.replace(':', "-").chars().take(STAMP_LENGTH).collect();
        let old = self.path.with_file_name(format!("{before}{stamp}{after}"));
        fs::rename(&self.path, &old)?;
        (self.file, self.bytes) = (append_to(&self.path)?, 0);
        // On a thread of its own, since whoever logs may be sending heartbeats.
        let path = self.path.clone();
        self.tidying = Some(thread::Builder::new().spawn(move || tidy(&path, &old, rotation))?);
        Ok(())
    }
}

fn name_around_stamp(path: &Path) -> (String, String) {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    (
        format!("{stem}-"),
        path.extension().map(|extension| format!(".{}", extension.to_string_lossy())).unwrap_or_default(),
    )
}

fn tidy(path: &Path, just_rotated: &Path, rotation: LogRotation) -> io::Result<()> {
    if rotation.compress {
        let mut compressed =
            GzEncoder::new(File::create(just_rotated.with_added_extension("gz"))?, Compression::fast());
        io::copy(&mut File::open(just_rotated)?, &mut compressed)?;
        compressed.finish()?.sync_all()?;
        fs::remove_file(just_rotated)?;
    }
    let (before, after) = name_around_stamp(path);
    let is_old_log = |name: &str| {
        let stamp =
            name.trim_end_matches(".gz").strip_prefix(&before).and_then(|rest| rest.strip_suffix(&after));
        stamp.is_some_and(|stamp| {
            stamp.len() == STAMP_LENGTH && stamp.chars().all(|c| c.is_ascii_digit() || "-T.".contains(c))
        })
    };
    let entries = fs::read_dir(path.parent().unwrap_or(path))?.flatten();
    let mut old: Vec<_> =
        entries.filter(|entry| entry.file_name().to_str().is_some_and(is_old_log)).collect();
    old.sort_by_key(|entry| std::cmp::Reverse(entry.file_name()));
    for (newer, entry) in old.iter().enumerate() {
        let age = entry.metadata()?.modified()?.elapsed().unwrap_or_default();
        if rotation.max_files.is_some_and(|most| newer >= most)
            || rotation.max_age.is_some_and(|most| age > most)
        {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn keeps_the_newest_old_files_compressed_and_touches_no_other() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("etcd-notes.log"), "").unwrap();
        let rotation = LogRotation { max_bytes: 4, max_files: Some(2), max_age: None, compress: true };
        let mut log = LogFile::open(&folder.path().join("etcd.log"), Some(rotation)).unwrap();
        for second in 1..=3 {
            log.write(&format!("line {second}\n"), &format!("2026-01-01T00:00:0{second}.000000Z")).unwrap();
            log.tidying.take().unwrap().join().unwrap().unwrap();
        }
        let mut names: Vec<_> =
            fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().file_name()).collect();
        names.sort();
        assert_eq!(
            names,
            [
                "etcd-2026-01-01T00-00-02.000.log.gz",
                "etcd-2026-01-01T00-00-03.000.log.gz",
                "etcd-notes.log",
                "etcd.log"
            ]
        );
        let mut newest = String::new();
        flate2::read::GzDecoder::new(File::open(folder.path().join(&names[1])).unwrap())
            .read_to_string(&mut newest)
            .unwrap();
        assert_eq!(newest, "line 3\n");
    }
}
