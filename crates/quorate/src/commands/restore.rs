//! `quorate restore`.

use std::path::PathBuf;

use quorate_backup::{Archive, Restored, Wanted, format_time, restore};

use super::{
    meter::Bar,
    past::{history_id, target, unix_ms},
};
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
    #[arg(long, value_parser = history_id)]
    history: Option<u64>,
    /// The secret that the backup was encrypted with
    #[arg(long)]
    backup_key_file: Option<PathBuf>,
    /// Do not jump ahead. Every client, and every kube-apiserver, must then be restarted
    #[arg(long)]
    keep_revision: bool,
}

pub async fn run(options: Options) -> Result<(), Failure> {
    let wanted = Wanted { target: target(options.revision, options.time), history: options.history };
    let archive = Archive::open(&options.source, options.backup_key_file.as_deref())?;
    let Restored { revision, new_revision, keys, unix_ms } =
        restore(&archive, wanted, options.keep_revision, &options.data_dir, &Bar::new()).await?;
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
