//! What a leader does about its cluster's lineage, and how it reports on that.

use std::{
    convert::Infallible,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::future::LocalBoxFuture;
use quorate_consensus::Client;
use quorate_lifecycle::Node;
use quorate_machine::{Lineage, Move, Operation, Role, Turn};
use quorate_proto::quoratepb::Progress;
use quorate_runtime::unix_ms;
use quorate_store::Revision;
use tokio::time::sleep;
use tracing::{info, warn};

use crate::{Source, problem::Problem, source::Link};

pub(crate) const RETRY_INTERVAL: Duration = Duration::from_millis(250);

/// Every member has one, since any cluster can come to be fenced and need a forced promotion.
pub struct Standby {
    pub node: Node,
    pub source: Option<Source>,
    /// For snapshots, while they are read and after they have been replaced.
    pub data_dir: PathBuf,
}

/// One leader's work.
pub(crate) struct Leader<'a> {
    pub(crate) standby: &'a Standby,
    pub(crate) node: &'a Node,
    /// One session, in which a step that has timed out cannot take effect after a later one.
    client: &'a Client,
    turn: u64,
    /// When this cluster last held all that its source did, or 0.
    in_step_unix_ms: &'a AtomicU64,
    pub(crate) needs_seed: AtomicBool,
    /// The token of the last attempt that may have fenced the source.
    pub(crate) fenced_for: AtomicU64,
    /// Snapshots asked of the source since this cluster was last in step with it.
    pub(crate) downloads: AtomicU32,
}

impl Standby {
    /// Returns once there is anything to do.
    pub async fn needed(&self) {
        if self.source.is_none() {
            lineage_when(&self.node, |lineage| lineage.role() != Role::Primary).await;
        }
    }

    /// Give it a runtime that serves neither clients nor Raft.
    pub fn run(&self) -> LocalBoxFuture<'_, Infallible> {
        Box::pin(async move {
            let (client, in_step_unix_ms) = (&self.node.client(), &AtomicU64::new(0));
            let lead = async |turn| {
                let (node, (needs_seed, fenced_for, downloads)) = (&self.node, Default::default());
                Leader {
                    standby: self,
                    node,
                    client,
                    turn,
                    in_step_unix_ms,
                    needs_seed,
                    fenced_for,
                    downloads,
                }
                .run()
                .await
            };
            self.node.while_leading(lead).await
        })
    }
}

async fn lineage_when(node: &Node, holds: impl Fn(&Lineage) -> bool) {
    if node.lineage().clone().wait_for(|lineage| holds(lineage)).await.is_err() {
        std::future::pending().await
    }
}

impl Leader<'_> {
    async fn run(&self) -> Infallible {
        let mut is_first = true;
        loop {
            // Each time, since it also drops a seed that the work before has left half done.
            while self.client.write(Operation::from(Move::BeginTurn(Turn { term: self.turn }))).await.is_err()
            {
                sleep(RETRY_INTERVAL).await;
            }
            let before = self.lineage();
            let is_inherited = std::mem::take(&mut is_first);
            if let Some(attempt) = before.attempt {
                // A member that restarts can lead again in the same term.
                if is_inherited {
                    self.fenced_for.store(attempt.token, Relaxed);
                }
                self.attempt(attempt).await;
                continue;
            }
            let work = async {
                if before.role() == Role::Standby {
                    self.keep_following().await
                } else {
                    self.mind_relatives().await
                }
            };
            tokio::select! {
                never = work => match never {},
                () = lineage_when(self.node, |now| now.role != before.role || now.attempt.is_some()) => {}
            }
        }
    }

    pub(crate) fn lineage(&self) -> Arc<Lineage> {
        self.node.lineage().borrow().clone()
    }

    pub(crate) fn revision(&self) -> Revision {
        self.node.state().keys.revision()
    }

    /// Returns once this member has applied it.
    pub(crate) async fn log(&self, r#move: Move) -> Result<(), Problem> {
        Ok(self.client.write(r#move.in_turn(self.turn)).await?.result.map(drop)?)
    }

    pub(crate) async fn drop_seed(&self) {
        self.log(Move::BeginTurn(Turn { term: self.turn })).await.ok();
    }

    pub(crate) async fn link(&self) -> Result<Link, Problem> {
        let lineage = self.lineage();
        self.standby.source.as_ref().ok_or(Problem::NoSource)?.link(lineage.highest_epoch()).await
    }

    pub(crate) fn in_step_unix_ms(&self) -> u64 {
        self.in_step_unix_ms.load(Relaxed)
    }

    pub(crate) fn report(&self, edit: impl FnOnce(&mut Progress)) {
        let copied = if self.lineage().lacks_copy { 0 } else { self.revision().0 };
        self.node.report_duties(|duties| {
            let progress = duties.standby.get_or_insert_with(|| Progress {
                began_unix_ms: unix_ms(),
                in_step_unix_ms: self.in_step_unix_ms(),
                ..Progress::default()
            });
            progress.copied_revision = copied;
            edit(progress);
            self.in_step_unix_ms.store(progress.in_step_unix_ms, Relaxed);
        });
    }

    /// Logs a problem once, however often it comes in a row.
    pub(crate) fn report_problem(&self, problem: &Problem) {
        let problem = problem.to_string();
        self.report(|progress| {
            if progress.problem != problem {
                warn!(problem, "not following the source");
            }
            (progress.problem, progress.failures) = (problem, progress.failures + 1);
        });
    }

    pub(crate) fn report_link(&self, link: &Link) {
        self.report(|progress| {
            (progress.url, progress.problem) = (link.member.url().to_string(), String::new())
        });
        info!(source = %link.member.url(), revision = self.revision().0, "following the source");
    }
}
