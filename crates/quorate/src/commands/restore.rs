//! `quorate restore`.

use std::path::{Path, PathBuf};

use chrono::DateTime;
use quorate_backup::{Key, Restored, Target, Vault, format_time, restore_backup, restore_file};
use quorate_folder::Restoration;

use super::meter::Bar;
use crate::{Failure, print};

#[derive(clap::Args)]
pub struct Options {
    /// The URL that --backup-to had, or a snapshot file of quorate or etcd
    source: String,
    /// A folder that is empty or not there yet
    #[arg(long)]
    data_dir: PathBuf,
    /// The last revision to restore. Without it or --time, the latest
    #[arg(long, conflicts_with = "time", value_parser = clap::value_parser!(i64).range(1..))]
    revision: Option<i64>,
    /// The moment to go back to, such as 2026-12-24T18:30:00Z
    #[arg(long, value_parser = unix_ms)]
    time: Option<u64>,
    /// One that `quorate backup list` shows, where there are several
    #[arg(long, value_parser = |text: &str| u64::from_str_radix(text, 16))]
    history: Option<u64>,
    /// The secret that the backup was encrypted with
    #[arg(long)]
    backup_key_file: Option<PathBuf>,
    /// Do not jump ahead. Every client, and every kube-apiserver, must then be restarted
    #[arg(long)]
    keep_revision: bool,
}

fn unix_ms(text: &str) -> Result<u64, &'static str> {
    let time =
        DateTime::parse_from_rfc3339(text).ok().and_then(|time| time.timestamp_millis().try_into().ok());
    time.ok_or("write it with its zone, as in 2026-12-24T18:30:00Z or 2026-12-24T19:30:00.5+01:00")
}

pub async fn run(options: Options) -> Result<(), Failure> {
    let target =
        options.revision.map(Target::Revision).or(options.time.map(Target::UnixMs)).unwrap_or(Target::Latest);
    let wanted =
        quorate_backup::Options { target, history: options.history, keeps_revision: options.keep_revision };
    let file = Some(Path::new(options.source.trim_start_matches("file://")))
        .filter(|path| path.is_file() || !options.source.contains("://"));
    if file.is_some_and(Path::is_dir) {
        return Err(format!("{:?} is a folder; give a backup as file:///FOLDER", options.source).into());
    }
    let key = options.backup_key_file.as_deref().map(Key::read).transpose()?;

    let (restoration, bar) = (Restoration::begin(&options.data_dir)?, Bar::new());
    let restored = match file {
        Some(path) => restore_file(path, &restoration, &wanted, &bar),
        None => {
            async { restore_backup(&Vault::open(&options.source, key)?, &restoration, &wanted, &bar).await }
                .await
        }
    };
    let (machine, Restored { revision, new_revision, keys, checksum, unix_ms }) = match restored {
        Ok(restored) => restored,
        Err(error) => {
            restoration.give_up().ok();
            return Err(error.into());
        }
    };
    restoration.finish(machine, checksum)?;
    drop(bar);
    let mut text = format!("Restored {keys} keys, as of revision {revision}, into {:?}.\n", options.data_dir);
    text.extend(unix_ms.map(|time| format!("The last of it is from {}.\n", format_time(time))));
    if new_revision != revision {
        text += &format!("The revision has jumped to {new_revision}, so clients will list again.\n");
    }
    print(
        &(text
            + "Start a member on that folder, and the others on empty ones or on restores of the same data.\n"),
    )?;
    Ok(())
}
