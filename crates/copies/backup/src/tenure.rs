//! One unbroken spell of backing up as the leader: uploading snapshots and removing old objects beside the shipping of
//! changes, and reporting on all three.

use std::{
    cell::{Cell, RefCell},
    convert::Infallible,
    time::Duration,
};

use quorate_consensus::Client;
use quorate_etcd_files::Snapshot;
use quorate_lifecycle::Node;
use quorate_proto::quoratepb::{Gap, Progress};
use quorate_runtime::{blocking, unix_ms, unix_time};
use tokio::{
    sync::{Notify, watch},
    time::{sleep, timeout},
};
use tracing::{info, warn};

use crate::{Error, Object, Vault, object::Position, pins::Pins};

const RETRY_INTERVAL: Duration = Duration::from_secs(1);
const LONGEST_RETRY_INTERVAL: Duration = Duration::from_secs(16);
const REPORTED_GAPS: usize = 8;

pub struct Policy {
    /// `None` keeps everything.
    pub retention: Option<Duration>,
    pub snapshot_interval: Duration,
}

/// Requests to ship at once, which [`Backup::flush`](crate::Backup::flush) makes and the shipper answers.
#[derive(Default)]
pub(crate) struct Flushes {
    /// How many there have been.
    pub(crate) asked: watch::Sender<u64>,
    /// How many of them the shipper has tried to meet, whether or not that worked.
    pub(crate) tried: watch::Sender<u64>,
}

/// Of several that fail, the first is reported.
#[derive(Clone, Copy)]
pub(crate) enum Job {
    Changes,
    Snapshot,
    /// A request of any other job, while it is being tried again.
    Transfer,
    Retention,
}

pub(crate) struct Tenure<'a> {
    pub(crate) vault: &'a Vault,
    pub(crate) policy: &'a Policy,
    pub(crate) flushes: &'a Flushes,
    pub(crate) node: &'a Node,
    pub(crate) client: &'a Client,
    pub(crate) history: Cell<u64>,
    pub(crate) pins: Pins,
    uploading: watch::Sender<Option<(Object, Snapshot)>>,
    last_snapshot: RefCell<Option<Object>>,
    untidy: Notify,
    /// The present problem of each [`Job`].
    problems: RefCell<[Option<String>; 4]>,
}

impl<'a> Tenure<'a> {
    pub(crate) fn new(
        vault: &'a Vault,
        policy: &'a Policy,
        flushes: &'a Flushes,
        node: &'a Node,
        client: &'a Client,
    ) -> Self {
        let (url, began_unix_ms) = (vault.url().into(), unix_ms());
        node.report_duties(|duties| {
            duties.backup = Some(Progress { url, began_unix_ms, ..Progress::default() })
        });
        Self {
            vault,
            policy,
            flushes,
            node,
            client,
            history: Cell::new(node.state().members.birth),
            pins: Pins::default(),
            uploading: watch::Sender::new(None),
            last_snapshot: RefCell::default(),
            untidy: Notify::new(),
            problems: RefCell::default(),
        }
    }

    pub(crate) fn object(
        &self,
        end: Position,
        after: Option<Position>,
        unix_ms: u64,
        witness: u64,
    ) -> Object {
        let (key_id, history) = (self.vault.key_id(), self.history.get());
        Object { end, after, unix_ms, witness, key_id, history, bytes: 0 }
    }

    pub(crate) fn upload(&self, object: Object, snapshot: Snapshot) {
        self.uploading.send_replace(Some((object, snapshot)));
    }

    pub(crate) fn is_uploading(&self) -> bool {
        self.uploading.borrow().is_some()
    }

    pub(crate) fn last_snapshot(&self) -> Option<Object> {
        self.last_snapshot.borrow().clone()
    }

    pub(crate) fn set_last_snapshot(&self, snapshot: Option<Object>) {
        self.last_snapshot.replace(snapshot);
        self.untidy.notify_one();
    }

    /// After a failure it tries the same snapshot again, since changes that lead on from it are already being shipped.
    pub(crate) async fn upload_snapshots(&self) -> Infallible {
        let (mut wanted, mut pause) = (self.uploading.subscribe(), RETRY_INTERVAL);
        loop {
            let next = wanted.wait_for(Option::is_some).await.ok().and_then(|next| next.clone());
            let (object, snapshot) = next.expect("the sender is in `self`");
            let (ids, applied) = (self.node.public_ids(), object.end.sequence);
            let upload = async {
                let blobs = blocking(move || snapshot.into_blobs(ids, applied)).await?;
                let bytes = self.vault.write_snapshot(&object, blobs).await?;
                info!(revision = object.end.revision, bytes, "backed up a snapshot");
                self.set_last_snapshot(Some(Object { bytes, ..object }));
                self.uploading.send_replace(None);
                Ok(())
            };
            pause = match self.conclude(Job::Snapshot, upload.await) {
                true => RETRY_INTERVAL,
                false => sleep_and_double(pause).await,
            };
        }
    }

    /// A transfer outlasts minutes of failures, and the backup must not pass for healthy meanwhile.
    pub(crate) async fn report_setbacks(&self) -> Infallible {
        loop {
            sleep(RETRY_INTERVAL).await;
            let setback = self.vault.setback();
            if setback.is_some() != self.problems.borrow()[Job::Transfer as usize].is_some() {
                self.conclude(Job::Transfer, setback.map_or(Ok(()), Err));
            }
        }
    }

    pub(crate) async fn keep_tidy(&self) -> Infallible {
        loop {
            timeout(self.policy.snapshot_interval, self.untidy.notified()).await.ok();
            let mut pause = RETRY_INTERVAL;
            while !self.conclude(Job::Retention, self.tidy().await) {
                pause = sleep_and_double(pause).await;
            }
        }
    }

    /// Removes outdated objects and reports gaps, but only in this cluster's own history: another history may be all
    /// that is left of its cluster.
    async fn tidy(&self) -> Result<(), Error> {
        let vault = self.vault;
        let mut history = vault.history(self.history.get()).await?;
        if let Some(retention) = self.policy.retention {
            let outdated = history.outdated(unix_time().saturating_sub(retention).as_millis() as u64);
            vault.remove(&outdated).await?;
            let snapshots = outdated.iter().filter(|object| object.after.is_none()).count();
            history.snapshots.drain(..snapshots);
        }
        // Beyond the last snapshot objects are still coming, and the shipper reports a gap itself.
        let last = history.snapshots.last().map_or(0, |last| last.end.revision);
        let mut gaps = history.gaps();
        gaps.retain(|gap| gap.last_revision < last);
        self.report(|progress| {
            gaps.extend(progress.gaps.drain(..).filter(|gap| gap.first_revision > last));
            progress.gaps = gaps.split_off(gaps.len().saturating_sub(REPORTED_GAPS));
        });
        Ok(())
    }

    pub(crate) fn report(&self, edit: impl FnOnce(&mut Progress)) {
        self.node.report_duties(|duties| edit(duties.backup.get_or_insert_default()));
    }

    pub(crate) fn report_gap(&self, first_revision: i64, last_revision: i64) {
        warn!(first_revision, "the backup has a gap from this revision to its next snapshot");
        self.report(|progress| progress.gaps.push(Gap { first_revision, last_revision }));
    }

    /// Returns whether the job has worked. It logs only the first of its failures in a row.
    pub(crate) fn conclude(&self, job: Job, outcome: Result<(), Error>) -> bool {
        let problem = outcome.as_ref().err().map(Error::to_string);
        if let Err(Error::Disk(fault)) = outcome {
            self.node.halt(fault);
        }
        let (mut problems, has_worked) = (self.problems.borrow_mut(), problem.is_none());
        let earlier = std::mem::replace(&mut problems[job as usize], problem);
        match (earlier, &problems[job as usize]) {
            (None, Some(problem)) => warn!(problem, "the backup is failing"),
            (Some(_), None) if problems.iter().all(Option::is_none) => {
                info!("the backup's store works again")
            }
            _ => {}
        }
        self.report(|progress| {
            progress.problem = problems.iter().flatten().next().cloned().unwrap_or_default();
            progress.failures += u64::from(!has_worked);
        });
        has_worked
    }
}

async fn sleep_and_double(pause: Duration) -> Duration {
    sleep(pause).await;
    (pause * 2).min(LONGEST_RETRY_INTERVAL)
}
