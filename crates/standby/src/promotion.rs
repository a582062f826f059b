//! Taking over from the source. All that can be done before the fence is, since writers wait from then on.

use std::{sync::atomic::Ordering::Relaxed, time::Duration};

use quorate_machine::{Abandoned, Attempt, Move, Promotion, Role};
use quorate_proto::etcdserverpb::AlarmType;
use quorate_store::Revision;
use serde_json::Value;
use tokio::time::{Instant, timeout};
use tracing::{info, warn};

use crate::{
    comparison::{Likeness, compare_all},
    leader::Leader,
    problem::Problem,
    source::{Head, Link},
    tables::{Care, Seen},
};

/// How long a forced promotion tries to lose nothing after all.
const FORCED_PATIENCE: Duration = Duration::from_secs(4);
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

    async fn take_over(&self, Attempt { token, force, overrule }: Attempt) -> Result<(), Problem> {
        if self.node.state().alarms.has(AlarmType::Corrupt) {
            return Err(Problem::Other("this cluster has a CORRUPT alarm; mend that first".into()));
        }
        let drained = match force {
            false => Some(self.drain(token, force).await?),
            true if self.lineage().role() != Role::Standby => None,
            true => match timeout(FORCED_PATIENCE, self.drain(token, force)).await {
                Ok(Ok(revision)) => Some(revision),
                Ok(Err(Problem::FencedByAnother)) if !overrule => return Err(Problem::FencedByAnother),
                Ok(Err(Problem::FencedByAnother)) => {
                    self.log(Move::GiveWay(self.lineage().epoch + 1)).await?;
                    None
                }
                Ok(Err(problem)) => {
                    warn!(%problem, "going on without the source");
                    None
                }
                Err(_) => None,
            },
        };
        let (drained, in_step_unix_ms) = (drained.map(|revision| revision.0), self.in_step_unix_ms());
        self.log(Move::Promote(Promotion { token, drained, in_step_unix_ms })).await?;
        info!(epoch = self.lineage().epoch, revision = self.revision().0, "this cluster is now the primary");
        Ok(())
    }

    /// Returns the source's last revision, once that is fenced and this cluster holds all that it does.
    async fn drain(&self, token: u64, force: bool) -> Result<Revision, Problem> {
        let (link, mut seen) = (self.join(!force).await?, Seen::default());
        let fence = async {
            if !force {
                self.prepare(&link, &mut seen).await?;
            }
            info!("fencing the source");
            self.fenced_for.store(token, Relaxed);
            link.raise_fence(token).await?;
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
        // Somebody may have disarmed etcd's alarm.
        let (standing, head) = (link.member.standing().await?, link.own_head().await?);
        if (standing.fence, head.revision) != (token, last.revision) {
            return Err(Problem::Other("the source's fence did not hold; try again".into()));
        }
        self.descend(head).await.map(|()| last.revision)
    }

    async fn prepare(&self, link: &Link, seen: &mut Seen) -> Result<(), Problem> {
        if link.standing.role() == Role::Standby {
            return Err(Problem::Other("the source is a standby itself; promote that one first".into()));
        }
        check_v2(link).await?;
        self.catch_up(link).await?;
        info!("comparing every key with the source's");
        self.compare(link).await?;
        self.copy_tables(link, seen, Care::BeforeFence).await?;
        self.catch_up(link).await
    }

    async fn compare(&self, link: &Link) -> Result<(), Problem> {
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
