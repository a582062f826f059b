//! `quorate snapshot save`.

use std::{
    fs::File,
    io::{self, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use futures_util::StreamExt;
use quorate_backup::Meter;
use quorate_client::{Error, Member};
use quorate_etcd_files::{Snapshot, SnapshotFile};
use quorate_folder::DataFolder;
use quorate_lifecycle::read_stopped;
use quorate_proto::etcdserverpb::{MemberListRequest, SnapshotRequest, StatusRequest, StatusResponse};
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tokio::time::timeout;

use super::{
    Output, WriteOut,
    connection::{Cluster, Connection, explain},
    meter::Bar,
    stopped_member,
};
use crate::{Failure, print};

/// A member reads all of its keys before it sends the first byte.
const STALL_LIMIT: Duration = Duration::from_secs(120);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write all data to a file that `quorate restore` and etcdutl read
    Save(Box<Options>),
}

#[derive(clap::Args)]
pub struct Options {
    /// It is replaced only once the new snapshot is whole
    file: PathBuf,
    /// Read the member that is stopped on this folder, and ask no other. It needs room for a copy beside FILE
    #[arg(long)]
    data_dir: Option<PathBuf>,
    /// The one that the member had, if any
    #[arg(long, requires = "data_dir")]
    wal_dir: Option<PathBuf>,
    #[command(flatten)]
    form: WriteOut,
    #[command(flatten)]
    connection: Connection,
}

/// What is known of a snapshot beyond its bytes.
struct Source {
    /// The term and the index.
    log_end: Option<(u64, u64)>,
    caveat: Option<&'static str>,
}

pub async fn run(Command::Save(options): Command) -> Result<(), Failure> {
    let (mut draft, bar) = (Draft::begin(&options.file)?, Bar::new());
    let source = match &options.data_dir {
        Some(data_dir) => {
            let folder = stopped_member(data_dir, options.wal_dir.as_deref())?;
            from_folder(&folder, &mut draft, &bar).await?
        }
        None => from_cluster(&options.connection.prepare().await?, &mut draft, &bar).await?,
    };
    let SnapshotFile { revision, bytes, .. } = draft.finish()?;
    drop(bar);
    let (file, revision) = (&options.file, revision.0);
    print(&match options.form.output {
        Output::Simple => {
            let log_end =
                source.log_end.map(|(term, index)| format!("Its log ends at term {term}, index {index}."));
            let saved = format!("Saved revision {revision} to {file:?} ({bytes} bytes).");
            let lines = [Some(saved), log_end, source.caveat.map(String::from)];
            lines.into_iter().flatten().map(|line| line + "\n").collect()
        }
        Output::Json => {
            let log_end =
                source.log_end.map_or(Value::Null, |(term, index)| json!({"term": term, "index": index}));
            let may_lag = source.caveat.is_some();
            let saved = json!({"file": file, "revision": revision, "bytes": bytes, "log_end": log_end, "may_lag": may_lag});
            format!("{saved}\n")
        }
    })?;
    Ok(())
}

async fn from_folder(folder: &DataFolder, draft: &mut Draft<'_>, bar: &Bar) -> Result<Source, Failure> {
    let scratch = tempfile::Builder::new().prefix(".quorate-copy-").tempdir_in(draft.folder)?;
    let stopped = read_stopped(folder, scratch.path(), Snapshot::of).await?;
    stopped.seen.check_is_whole()?;
    let mut blobs = stopped.seen.into_blobs(stopped.public_ids, stopped.log_end.index)?;
    while let batch @ [_, ..] = &blobs.next_batch()?[..] {
        batch.iter().try_for_each(|blob| draft.write(&blob.bytes, blob.remaining_bytes, bar))?;
    }
    let caveat =
        "Other members may have later writes: the one with the highest term, and then index, has them all.";
    Ok(Source {
        log_end: Some((stopped.log_end.term, stopped.log_end.index)),
        caveat: (stopped.voters > 1).then_some(caveat),
    })
}

async fn from_cluster(cluster: &Cluster, draft: &mut Draft<'_>, bar: &Bar) -> Result<Source, Failure> {
    let (member, status) = choose(cluster).await?;
    // Once this has been answered, the member has applied all that was acknowledged before.
    let is_current =
        status.leader != 0 && member.call(MemberListRequest { linearizable: true }).await.is_ok();
    let broken = |error: Error| explain(member.url(), &error);
    member.introduce().await.map_err(broken)?;
    let late = |_| broken(Error::Late(STALL_LIMIT));
    let mut blobs =
        timeout(STALL_LIMIT, member.open(SnapshotRequest {})).await.map_err(late)?.map_err(broken)?;
    while let Some(next) = timeout(STALL_LIMIT, blobs.next()).await.map_err(late)?.map_err(broken)? {
        draft.write(&next.blob, next.remaining_bytes, bar)?;
    }
    let caveat = "That member has no quorum, so it may lack the latest writes.";
    Ok(Source { log_end: None, caveat: (!is_current).then_some(caveat) })
}

/// Of those that answer, a voter with a leader if there is one, and then the one that is furthest along.
async fn choose(cluster: &Cluster) -> Result<(Member, StatusResponse), Failure> {
    let answers: Vec<_> = cluster.answers::<StatusRequest>().collect().await;
    let failures = Vec::from_iter(answers.iter().filter_map(|answer| answer.as_ref().err().cloned()));
    let mut found = Vec::from_iter(answers.into_iter().flatten());
    found.sort_by_key(|(_, status)| (!status.is_learner, status.leader != 0, status.raft_applied_index));
    let (best, status) = found.pop().ok_or_else(|| failures.join("; "))?;
    let cluster_id = |status: &StatusResponse| status.header.map(|header| header.cluster_id);
    match found.iter().find(|(_, other)| cluster_id(other) != cluster_id(&status)) {
        Some((other, _)) => {
            Err(format!("{} and {} are of two clusters; give --endpoints of one", best.url(), other.url())
                .into())
        }
        None => Ok((best, status)),
    }
}

/// A file that only its owner can read, and that gets its name once it has been checked and synced.
struct Draft<'a> {
    path: &'a Path,
    folder: &'a Path,
    file: NamedTempFile,
    has_begun: bool,
}

impl<'a> Draft<'a> {
    fn begin(path: &'a Path) -> Result<Self, String> {
        if path.metadata().is_ok_and(|found| !found.is_file()) {
            return Err(format!("{path:?} is not a plain file; give the name of the file to write"));
        }
        let folder = path.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new("."));
        let file = tempfile::Builder::new().prefix(".quorate-snapshot-").tempfile_in(folder);
        Ok(Self { path, folder, file: file.map_err(|error| unwritable(path, &error))?, has_begun: false })
    }

    fn write(&mut self, bytes: &[u8], remaining_bytes: u64, bar: &Bar) -> Result<(), String> {
        if !std::mem::replace(&mut self.has_begun, true) {
            bar.begin("saving", bytes.len() as u64 + remaining_bytes);
        }
        bar.advance(bytes.len() as u64);
        self.file.write_all(bytes).map_err(|error| unwritable(self.path, &error))
    }

    fn finish(self) -> Result<SnapshotFile, Failure> {
        let failed = |error: io::Error| unwritable(self.path, &error);
        let snapshot = SnapshotFile::open(self.file.reopen().map_err(failed)?, self.path)?;
        if !snapshot.has_digest {
            return Err("the snapshot was cut short, and has not been kept; try again".into());
        }
        self.file.as_file().sync_all().map_err(failed)?;
        self.file.persist(self.path).map_err(|refused| failed(refused.error))?;
        File::open(self.folder).and_then(|folder| folder.sync_all()).map_err(failed)?;
        Ok(snapshot)
    }
}

fn unwritable(path: &Path, error: &io::Error) -> String {
    format!("cannot write {path:?}: {error}")
}
