//! Copying the source's changes as they happen, and measuring the lag.

use std::{convert::Infallible, sync::atomic::Ordering::Relaxed, time::Duration};

use futures_util::FutureExt;
use prost::Message;
use quorate_machine::{CopiedChange, Effects, Move, Origin, Refusal};
use quorate_proto::etcdserverpb::{
    WatchCreateRequest, WatchRequest, WatchResponse, watch_request::RequestUnion,
};
use quorate_runtime::unix_ms;
use tokio::time::{Instant, sleep};

use crate::{
    leader::{Leader, RETRY_INTERVAL},
    problem::Problem,
    source::{Link, ZERO},
    tables::{Care, Seen},
};

const POLL_INTERVAL: Duration = Duration::from_millis(500);
const LONGEST_RETRY_INTERVAL: Duration = Duration::from_secs(2);
/// A snapshot weighs on the source, so one that keeps failing is asked for ever more rarely.
const LONGEST_DOWNLOAD_INTERVAL: Duration = Duration::from_secs(300);
/// Polling takes at most one part in this many of the time, however many leases there are.
const REST_FACTOR: u32 = 10;
const ENTRY_BYTES: usize = 1 << 20;
/// A revision goes into one entry of the log, so a larger one comes by a snapshot.
const LARGEST_REVISION_BYTES: usize = 32 << 20;

/// Changes that have arrived, of which the last revision may lack some.
#[derive(Default)]
struct Arrived {
    changes: Vec<CopiedChange>,
    bytes: usize,
    is_cut: bool,
}

impl Arrived {
    fn add(&mut self, response: Option<WatchResponse>) -> Result<(), Problem> {
        let response = response.ok_or_else(|| Problem::Other("the source has ended the watch".into()))?;
        if response.compact_revision != 0 {
            return Err(Problem::NeedsSeed("it has compacted them"));
        }
        if response.canceled {
            return Err(Problem::Other(format!(
                "the source has canceled the watch: {:?}",
                response.cancel_reason
            )));
        }
        // A watch does not tell when or by whom, so it is the time of arrival.
        let origin = Some(Origin { unix_ms: unix_ms(), ..Origin::default() });
        self.is_cut = if response.events.is_empty() { self.is_cut } else { response.fragment };
        for key_value in response.events.into_iter().filter_map(|event| event.kv) {
            self.bytes += key_value.encoded_len();
            self.changes.push(CopiedChange { key_value, sub_revision: 0, origin: origin.clone() });
        }
        Ok(())
    }

    fn take_whole_revisions(&mut self) -> Result<Vec<CopiedChange>, Problem> {
        if self.bytes > LARGEST_REVISION_BYTES {
            return Err(Problem::NeedsSeed("one of its revisions is too large"));
        }
        let cut = self.changes.last().map(CopiedChange::revision).filter(|_| self.is_cut);
        let rest =
            self.changes.split_off(self.changes.partition_point(|change| Some(change.revision()) != cut));
        self.bytes = rest.iter().map(|change| change.key_value.encoded_len()).sum();
        Ok(std::mem::replace(&mut self.changes, rest))
    }
}

impl Leader<'_> {
    pub(crate) async fn keep_following(&self) -> Infallible {
        self.report(|_| {});
        let (mut pause, mut downloads_before) = (RETRY_INTERVAL, 0);
        loop {
            let follow = async {
                let link = self.join(true).await?;
                pause = RETRY_INTERVAL;
                tokio::select! {
                    ended = self.copy_changes(&link) => ended,
                    ended = self.poll(&link) => ended,
                }
            };
            let Err(problem) = follow.await;
            self.report_problem(&problem);
            let downloads = self.downloads.load(Relaxed);
            if std::mem::replace(&mut downloads_before, downloads) != downloads {
                sleep(
                    RETRY_INTERVAL
                        .saturating_mul(2u32.saturating_pow(downloads))
                        .min(LONGEST_DOWNLOAD_INTERVAL),
                )
                .await;
            }
            sleep(pause).await;
            pause = (pause * 2).min(LONGEST_RETRY_INTERVAL);
        }
    }

    pub(crate) async fn copy_changes(&self, link: &Link) -> Result<Infallible, Problem> {
        let Err(problem) = self.log_watched(link).await;
        self.needs_seed.fetch_or(matches!(problem, Problem::NeedsSeed(_)), Relaxed);
        Err(problem)
    }

    async fn log_watched(&self, link: &Link) -> Result<Infallible, Problem> {
        let start_revision = self.revision().next().0;
        let create = WatchCreateRequest {
            key: ZERO,
            range_end: ZERO,
            start_revision,
            fragment: true,
            ..Default::default()
        };
        let request = WatchRequest { request_union: Some(RequestUnion::CreateRequest(create)) };
        let (mut watch, mut arrived) = (link.member.open(request).await?, Arrived::default());
        loop {
            arrived.add(watch.next().await?)?;
            while arrived.bytes < ENTRY_BYTES
                && let Some(more) = tokio::task::unconstrained(watch.next()).now_or_never()
            {
                arrived.add(more?)?;
            }
            let mut effects = Effects { changes: arrived.take_whole_revisions()?, ..Effects::default() };
            if effects.changes.is_empty() {
                continue;
            }
            // With the keys, so that no promotion can find a key without its lease.
            effects.leases = self.look_up_new_leases(link, effects.named_leases()).await?;
            match self.log(Move::Copy(effects)).await {
                Err(Problem::Refused(Refusal::BadCopy)) => {
                    return Err(Problem::NeedsSeed("it has left some out"));
                }
                logged => logged?,
            }
        }
    }

    /// For all that a watch does not bring. It also notices a member that has frozen or been cut off.
    async fn poll(&self, link: &Link) -> Result<Infallible, Problem> {
        let (mut seen, mut awaited) = (Seen::default(), None);
        loop {
            let standing = self.lift_stale_fence(link).await?;
            if standing.epoch != link.standing.epoch {
                return Err(Problem::Other("the source has been promoted".into()));
            }
            link.announce_standby(&standing).await?;
            let (began, unix_ms) = (Instant::now(), unix_ms());
            let head = link.head().await?;
            self.descend(head).await?;
            let for_leases = self.copy_tables(link, &mut seen, Care::Routine).await?;
            self.downloads.store(0, Relaxed);
            let (now, revision) = ((head.revision, unix_ms), self.revision());
            let reached = [Some(now), awaited].into_iter().flatten().find(|(wanted, _)| *wanted <= revision);
            awaited = if reached.is_some() { Some(now) } else { awaited.or(Some(now)) };
            self.report(|progress| {
                progress.wanted_revision = head.revision.0;
                progress.in_step_unix_ms = reached.map_or(progress.in_step_unix_ms, |(_, unix_ms)| unix_ms);
            });
            sleep(POLL_INTERVAL.saturating_sub(began.elapsed()).max(REST_FACTOR * for_leases)).await;
        }
    }
}
