//! Taking a whole copy of the source. It goes through the log in parts, and replaces the old data in one instant.

use std::{
    fs::{self, File},
    io::{self, Write},
    ops::ControlFlow,
    path::Path,
    sync::atomic::Ordering::Relaxed,
    time::Duration,
};

use quorate_client::Error;
use quorate_etcd_files::{Snapshot, SnapshotFile};
use quorate_machine::{Ancestor, Move};
use quorate_proto::etcdserverpb::{SnapshotRequest, StatusRequest};
use quorate_runtime::blocking;
use tokio::{sync::mpsc, time::timeout};
use tracing::{info, warn};

use crate::{leader::Leader, problem::Problem, source::Link};

const STALL_LIMIT: Duration = Duration::from_secs(120);
const WRITE_BYTES: usize = 1 << 20;
/// The log and the new store each hold all of a seed until it is finished, and a full disk stops both.
const ROOM_FACTOR: u64 = 2;

impl Leader<'_> {
    pub(crate) async fn seed(&self, link: &Link, ancestor: Ancestor) -> Result<(), Problem> {
        info!(source = %link.member.url(), "taking a snapshot of the source");
        self.report(|progress| {
            (progress.url, progress.problem) = (link.member.url().to_string(), String::new())
        });
        let expected = link.member.call(StatusRequest {}).await?.db_size_in_use.max(0) as u64;
        self.check_room(expected.saturating_mul(1 + ROOM_FACTOR))?;
        let snapshot = self.download(link).await?;
        if !self.lineage().lacks_copy {
            self.keep_old_data().await?;
        }
        self.check_room(ROOM_FACTOR * snapshot.bytes)?;
        let logged = self.log_seed(snapshot, ancestor).await;
        if logged.is_err() {
            self.drop_seed().await;
        }
        logged
    }

    fn check_room(&self, needed: u64) -> Result<(), Problem> {
        match self.node.free_disk_bytes()? {
            free if free >= needed => Ok(()),
            free => Err(Problem::Other(format!(
                "taking in the source's snapshot needs {needed} more bytes of disk, and {free} are free; make room"
            ))),
        }
    }

    async fn log_seed(&self, snapshot: SnapshotFile, ancestor: Ancestor) -> Result<(), Problem> {
        self.log(Move::BeginSeed(())).await?;
        let (sender, mut parts) = mpsc::channel(1);
        let read = blocking(move || {
            snapshot.for_each_part(snapshot.revision, |part| match sender.blocking_send(part) {
                Ok(()) => ControlFlow::Continue(()),
                Err(_) => ControlFlow::Break(()),
            })
        });
        let log = async move {
            while let Some(part) = parts.recv().await {
                self.log(Move::Seed(part)).await?;
            }
            Ok::<_, Problem>(())
        };
        let (read, logged) = tokio::join!(read, log);
        logged.and(read.map_err(Problem::from))?;
        self.log(Move::FinishSeed(ancestor)).await
    }

    /// Into a file with no name, which no crash can leave behind.
    pub(crate) async fn download(&self, link: &Link) -> Result<SnapshotFile, Problem> {
        let path = self.standby.data_dir.join("source.db");
        let created = File::options().read(true).write(true).create(true).truncate(true).open(&path);
        let mut file =
            created.and_then(|file| fs::remove_file(&path).map(|()| file)).map_err(unwritable(&path))?;
        self.downloads.fetch_add(1, Relaxed);
        let (mut blobs, mut unwritten) = (link.member.open(SnapshotRequest {}).await?, Vec::new());
        loop {
            let next = timeout(STALL_LIMIT, blobs.next()).await.unwrap_or(Err(Error::Late(STALL_LIMIT)))?;
            unwritten.extend_from_slice(next.as_ref().map_or(&[], |response| &response.blob));
            if unwritten.len() >= WRITE_BYTES || next.is_none() {
                let bytes = std::mem::take(&mut unwritten);
                file = blocking(move || file.write_all(&bytes).map(|()| file))
                    .await
                    .map_err(unwritable(&path))?;
            }
            if next.is_none() {
                break;
            }
        }
        let url = link.member.url().to_string();
        match blocking(move || SnapshotFile::open(file, Path::new(&url))).await? {
            snapshot if snapshot.has_digest => Ok(snapshot),
            _ => Err(Problem::Other("the source's snapshot came without its SHA-256".into())),
        }
    }

    /// Nothing proves that the source holds all that is about to be replaced. An old primary's last writes are not there.
    async fn keep_old_data(&self) -> Result<(), Problem> {
        let (snapshot, ids) = (self.node.inspect(Snapshot::of).await?, self.node.public_ids());
        let (revision, applied) = (snapshot.revision().0, self.node.progress().applied);
        let path = self.standby.data_dir.join(format!("replaced-{}-{revision}.db", self.lineage().epoch));
        blocking(move || {
            let partial = path.with_extension("new");
            let save = || {
                let mut file = File::create(&partial).map_err(unwritable(&partial))?;
                let mut blobs = snapshot.into_blobs(ids, applied)?;
                while let batch @ [_, ..] = &blobs.next_batch()?[..] {
                    batch.iter().try_for_each(|blob| file.write_all(&blob.bytes)).map_err(unwritable(&partial))?;
                }
                let sync_folder = || path.parent().map_or(Ok(()), |folder| File::open(folder)?.sync_all());
                file.sync_all().and_then(|()| fs::rename(&partial, &path)).and_then(|()| sync_folder()).map_err(unwritable(&path))
            };
            save().inspect_err(|_| drop(fs::remove_file(&partial)))?;
            warn!(file = %path.display(), revision, "saved this cluster's data as a snapshot, before replacing it with the source's");
            Ok(())
        })
        .await
    }
}

fn unwritable(path: &Path) -> impl Fn(io::Error) -> Problem {
    move |error| Problem::Other(format!("cannot write {path:?}: {error}"))
}
