//! Taking over from the source. All that can be done before the fence is, since writers wait from then on.

use std::{sync::atomic::Ordering::Relaxed, time::Duration};

use quorate_machine::{Abandoned, Attempt, Move, Promotion};
use quorate_proto::etcdserverpb::AlarmType;
use quorate_store::Revision;
use serde_json::Value;
use tokio::time::{Instant, timeout};
use tracing::{info, warn};

use crate::{
    comparison::compare_all,
    decide::{
        kinship::Likeness,
        promotion::{self, Drain, Preparation, Start, Verdict},
    },
    leader::Leader,
    problem::Problem,
    source::{Head, Link},
    tables::{Care, Seen},
};

const STALL_LIMIT: Duration = Duration::from_secs(10);
/// A standby that catches up this quickly will keep writers waiting no longer.
const QUICK_CATCH_UP: Duration = Duration::from_millis(100);
const TRIES: usize = 5;

impl Leader<'_> {
    /// Ends the attempt one way or the other, unless the log cannot be written.
    pub(crate) async fn attempt(&self, attempt: Attempt) {
        info!(force = attempt.force, "promoting this cluster");
        let Err(problem) = self.take_over(attempt).await else { return };
        warn!(%problem, "the promotion has failed");
        let (token, reason) = (attempt.token, problem.to_string());
        let left_no_fence = self.fenced_for.load(Relaxed) != token;
        // Following then lifts the fence.
        self.log(Move::Abandon(Abandoned { token, reason, left_no_fence })).await.ok();
    }

    async fn take_over(&self, attempt: Attempt) -> Result<(), Problem> {
        let is_corrupt = self.node.state().alarms.has(AlarmType::Corrupt);
        let drained = match promotion::begin(attempt, self.lineage().role(), is_corrupt)? {
            Start::Drain { patience } => self.try_to_drain(attempt, patience).await?,
            Start::Promote => None,
        };
        let (drained, in_step_unix_ms) = (drained.map(|revision| revision.0), self.in_step_unix_ms());
        self.log(Move::Promote(Promotion { token: attempt.token, drained, in_step_unix_ms })).await?;
        info!(epoch = self.lineage().epoch, revision = self.revision().0, "this cluster is now the primary");
        Ok(())
    }

    /// An error abandons the attempt. `None` lets it go on without the source's last writes.
    async fn try_to_drain(
        &self,
        attempt: Attempt,
        patience: Option<Duration>,
    ) -> Result<Option<Revision>, Problem> {
        let ended = match patience {
            Some(patience) => timeout(patience, self.drain(attempt)).await.ok(),
            None => Some(self.drain(attempt).await),
        };
        let drain = match &ended {
            Some(Ok(revision)) => Drain::Complete(*revision),
            Some(Err(Problem::FencedByAnother)) => Drain::FencedByAnother,
            Some(Err(_)) | None => Drain::Failed,
        };
        let problem = ended.and_then(Result::err);
        match promotion::conclude(attempt, self.lineage().epoch, drain) {
            Verdict::Promote { drained } => {
                if let Some(problem) = problem {
                    warn!(%problem, "going on without the source");
                }
                Ok(drained)
            }
            Verdict::Overrule { rival_epoch } => self.log(Move::GiveWay(rival_epoch)).await.map(|()| None),
            Verdict::Abandon => {
                Err(problem.unwrap_or_else(|| Problem::Unreachable("it gave no answer in time".into())))
            }
        }
    }

    /// Returns the source's last revision, once that is fenced and this cluster holds all that it does.
    async fn drain(&self, attempt: Attempt) -> Result<Revision, Problem> {
        let (link, mut seen) = (self.join(!attempt.force).await?, Seen::default());
        let fence = async {
            self.prepare(attempt, &link, &mut seen).await?;
            info!("fencing the source");
            self.fenced_for.store(attempt.token, Relaxed);
            link.raise_fence(attempt.token).await?;
            let last = link.own_head().await?;
            info!(revision = last.revision.0, "draining the source");
            self.reach(last.revision).await.map(|()| last)
        };
        let last: Head = tokio::select! {
            Err(problem) = self.copy_changes(&link) => return Err(problem),
            last = fence => last?,
        };
        info!("checking the leases and the users");
        self.copy_tables(&link, &mut seen, Care::BehindFence).await?;
        let (standing, head) = (link.member.standing().await?, link.own_head().await?);
        promotion::check_fence(attempt, last.revision, standing.fence, head.revision)?;
        self.descend(head).await.map(|()| last.revision)
    }

    async fn prepare(&self, attempt: Attempt, link: &Link, seen: &mut Seen) -> Result<(), Problem> {
        for step in promotion::preparations(attempt, link.standing.role())? {
            match step {
                Preparation::CheckV2 => check_v2(link).await?,
                Preparation::CatchUp => self.catch_up(link).await?,
                Preparation::CompareKeys => self.compare(link).await?,
                Preparation::CopyTables => {
                    self.copy_tables(link, seen, Care::BeforeFence).await?;
                }
            }
        }
        Ok(())
    }

    async fn compare(&self, link: &Link) -> Result<(), Problem> {
        info!("comparing every key with the source's");
        for _ in 0..TRIES {
            match compare_all(link, self.node.state().keys).await? {
                (Likeness::Same, _) => return Ok(()),
                (Likeness::Unknown, _) => self.catch_up(link).await?,
                (Likeness::Different, key) => {
                    return Err(Problem::Other(format!(
                        "the source and this standby differ at the key \"{}\"; check the source's members with \
                         `etcdctl endpoint hashkv`, and start the standby again on empty folders",
                        key.escape_ascii()
                    )));
                }
            }
        }
        Err(Problem::Other(
            "the source compacts faster than its keys can be compared; pause its compactions".into(),
        ))
    }

    async fn catch_up(&self, link: &Link) -> Result<(), Problem> {
        for _ in 0..TRIES {
            let (head, began) = (link.head().await?, Instant::now());
            self.reach(head.revision).await?;
            if began.elapsed() < QUICK_CATCH_UP {
                break;
            }
        }
        Ok(())
    }

    /// Waits for as long as the copy advances.
    async fn reach(&self, wanted: Revision) -> Result<(), Problem> {
        while let before = self.revision()
            && before < wanted
        {
            let advanced =
                timeout(STALL_LIMIT, self.node.state_when(|state| state.keys.revision() > before)).await;
            if !matches!(advanced, Ok(Some(_))) {
                let (before, wanted) = (before.0, wanted.0);
                return Err(Problem::Other(format!("the copy has stalled at revision {before} of {wanted}")));
            }
        }
        Ok(())
    }
}

/// etcd's v2 keys are in neither its snapshots nor its watches.
async fn check_v2(link: &Link) -> Result<(), Problem> {
    let page = if link.member.is_etcd() { link.member.page("/v2/keys/").await? } else { None };
    let listing: Value = page.and_then(|page| serde_json::from_slice(&page).ok()).unwrap_or_default();
    match listing["node"]["nodes"][0]["key"].as_str() {
        None => Ok(()),
        Some(key) => Err(Problem::Other(format!(
            "the source has v2 keys such as {key:?}, which a standby of etcd does not hold; delete them with \
             `etcdctl rm --recursive`, or leave them behind with --force"
        ))),
    }
}
