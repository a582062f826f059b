//! Voting with a log that may have lost its end.
//!
//! A last frame that rotted after its sync looks like one that a power cut tore. It may have held an entry that
//! this member vouched for, so its log no longer shows which candidates have all that was committed. The longest
//! log among *all* voters does: it holds every committed entry of which a copy is left.

use std::{collections::BTreeMap, sync::Arc};

use futures_util::future::join_all;
use quorate_runtime::blocking;
use tokio::time::{Instant, sleep, timeout};
use tracing::{info, warn};

use crate::{
    node::Core,
    peer::wire::{Ballot, Body, Canvass},
    raft::{Position, Vote},
};

/// How many election timeouts to wait for absent voters. A power cut tears frames far more often than a disk
/// rots in just that way, and must not need an operator even if one machine stays down.
const PATIENCE: u32 = 10;

#[derive(Clone, Copy)]
pub(crate) enum Doubt {
    Abstains,
    /// The term keeps it from repeating a vote that was lost.
    VotesOnlyFor {
        log: Option<Position>,
        after_term: u64,
    },
}

impl Doubt {
    /// `committed` is what this member had applied, and so may not help anyone to overwrite.
    pub(crate) fn at_start(torn: bool, last: Option<Position>, committed: Option<Position>) -> Option<Self> {
        match torn {
            true => Some(Self::Abstains),
            false => (last < committed).then_some(Self::VotesOnlyFor { log: committed, after_term: 0 }),
        }
    }

    pub(super) fn admits(self, candidate: &Canvass) -> bool {
        matches!(self, Self::VotesOnlyFor { log, after_term } if candidate.last >= log && candidate.vote.term > after_term)
    }
}

/// Returns once this member's log is as long as it needs to be.
pub(crate) async fn resolve_doubt(core: Arc<Core>, doubt: Doubt, committed: Option<Position>) {
    let (torn, mut waiting_since) = (matches!(doubt, Doubt::Abstains), Instant::now());
    let (mut doubt, mut first_terms) = (doubt, BTreeMap::new());
    let is_resolved = |doubt: Doubt| {
        let (last, term) = (core.log.last().map(Position::from), core.log.vote().map_or(0, |vote| vote.term));
        matches!(doubt, Doubt::VotesOnlyFor { log, after_term } if last >= log && term >= after_term)
    };
    let mut is_patient = true;
    // Checked before asking too: under a stream of writes, the others are always a little ahead.
    while !is_resolved(doubt) {
        let ballots = if torn { ask_voters(&core).await } else { Vec::new() };
        for (raft_id, ballot) in &ballots {
            ballot.as_ref().map(|ballot| first_terms.entry(*raft_id).or_insert(ballot.vote.term));
        }
        // Time without a majority does not count: nobody could be elected in it anyway.
        let present = 1 + ballots.iter().filter(|(_, ballot)| ballot.is_some()).count();
        if 2 * present <= 1 + ballots.len() {
            (waiting_since, is_patient, doubt) = (Instant::now(), true, Doubt::Abstains);
            core.fitness.set_doubt(Some(doubt));
        }
        if is_patient && waiting_since.elapsed() > PATIENCE * core.settings.election_timeout {
            is_patient = false;
            warn!(?committed, "this member's log may lack its end; it now goes by the voters that answer");
        }
        if !is_patient || ballots.iter().all(|(_, ballot)| ballot.is_some()) {
            let longest = ballots.iter().filter_map(|(_, ballot)| ballot.as_ref()?.last).max();
            // The best log may be in an earlier term than another's vote, and somebody has to stand.
            let after_term = first_terms.values().copied().max().filter(|_| is_patient).unwrap_or(0);
            doubt = Doubt::VotesOnlyFor { log: longest.max(committed), after_term };
            core.fitness.set_doubt(Some(doubt));
        }
        if !is_resolved(doubt) {
            sleep(core.settings.retry_interval()).await;
        }
    }
    core.fitness.set_doubt(None);
    if torn {
        info!("the log has caught up, and this member votes as usual again");
        let wal_dir = core.settings.wal_dir.clone();
        blocking(move || quorate_wal::forget_torn_frame(&wal_dir))
            .await
            .unwrap_or_else(|fault| core.halt.report(fault));
    }
    crate::leadership::campaign(core).await;
}

/// The answer to a pre-vote that nobody would grant still gives each other voter's term and last entry.
async fn ask_voters(core: &Core) -> Vec<(u64, Option<Ballot>)> {
    // Not from the metrics, which name no voter until Raft has taken its first step.
    let Ok(seats) = core.raft.with_raft_state(|state| state.membership_state.effective().clone()).await
    else {
        return std::future::pending().await;
    };
    let ask = async |to: u64| {
        let link = core.links.to(seats.membership().get_node(&to)?.member());
        let vote = Vote { term: 0, candidate: core.identity.raft_id, elected: false };
        let canvass = Canvass { to, vote, last: None, trial: true, handover: false };
        match timeout(core.settings.election_timeout, link.call(Body::Canvass(canvass))).await.ok()?? {
            Body::Ballot(ballot) => Some(ballot),
            _ => None,
        }
    };
    let others: Vec<u64> = seats.voter_ids().filter(|raft_id| *raft_id != core.identity.raft_id).collect();
    let ballots = join_all(others.iter().copied().map(ask).collect::<Vec<_>>()).await;
    others.into_iter().zip(ballots).collect()
}
