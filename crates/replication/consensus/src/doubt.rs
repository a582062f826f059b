//! Voting with a log that may have lost its end.
//!
//! A last frame that rotted after its sync looks like one that a power cut tore. It may have held an entry that
//! this member vouched for, so its log no longer shows which candidates have all that was committed. The longest
//! log among *all* voters does: it holds every committed entry of which a copy is left.

use std::collections::BTreeMap;

use futures_util::future::join_all;
use quorate_disk::Dir;
use quorate_protocol::{Body, Position, RaftId, RequestVote, Term, Vote, VoteResponse};
use quorate_replica::Halt;
use quorate_runtime::blocking;
use tokio::time::{Instant, sleep, timeout};
use tracing::{info, warn};

use crate::{elections::Elections, fitness::Doubt};

/// How many election timeouts to wait for absent voters. A power cut tears frames far more often than a disk
/// rots in just that way, and must not need an operator even if one machine stays down.
const PATIENCE: u32 = 10;

/// Returns once this member's log is as long as it needs to be, and it has stood for election if nobody leads.
pub(crate) async fn resolve(
    elections: Elections,
    mut doubt: Doubt,
    committed: Option<Position>,
    wal_dir: Dir,
    halt: Halt,
) {
    let Elections { raft, timing, fitness, .. } = &elections;
    let (is_torn, mut waiting_since) = (matches!(doubt, Doubt::Abstains), Instant::now());
    let (mut first_terms, mut is_patient) = (BTreeMap::new(), true);
    let is_resolved = |doubt: Doubt| {
        let (last, term) = (raft.last_synced(), raft.synced_term().term);
        matches!(doubt, Doubt::VotesOnlyFor { log, after_term } if last >= log && term >= after_term)
    };
    // Checked before asking again too: under a stream of writes, the others are always a little ahead.
    while !is_resolved(doubt) {
        let asked = if is_torn { ask_voters(&elections).await } else { Vec::new() };
        let answers = || asked.iter().filter_map(|(raft_id, answer)| Some((*raft_id, answer.as_ref()?)));
        for (raft_id, answer) in answers() {
            first_terms.entry(raft_id).or_insert(answer.vote.term);
        }
        // Time without a majority does not count: nobody could be elected in it anyway.
        if 2 * (1 + answers().count()) <= 1 + asked.len() {
            (waiting_since, is_patient, doubt) = (Instant::now(), true, Doubt::Abstains);
            fitness.set_doubt(Some(doubt));
        }
        if is_patient && waiting_since.elapsed() > PATIENCE * timing.election_timeout {
            is_patient = false;
            let committed = committed.map(|committed| committed.index.0);
            warn!(committed, "this member's log may lack its end; it now goes by the voters that answer");
        }
        if !is_patient || answers().count() == asked.len() {
            let longest = answers().filter_map(|(_, answer)| answer.last).max();
            // Once it gives up on some, it asks for no term. The best log may be in an earlier term than another
            // member's vote, and somebody has to be able to win.
            let after_term = first_terms.values().copied().max().filter(|_| is_patient).unwrap_or(Term(0));
            doubt = Doubt::VotesOnlyFor { log: longest.max(committed), after_term };
            fitness.set_doubt(Some(doubt));
        }
        if !is_resolved(doubt) {
            sleep(timing.retry_interval()).await;
        }
    }
    fitness.set_doubt(None);
    if is_torn {
        info!("the log has caught up, and this member votes as usual again");
        blocking(move || quorate_wal::forget_torn_frame(&wal_dir))
            .await
            .unwrap_or_else(|fault| halt.report(fault));
    }
    elections.campaign().await;
}

/// The answer to a pre-vote that nobody would grant still gives each other voter's term and last entry.
async fn ask_voters(
    Elections { raft, timing, links, .. }: &Elections,
) -> Vec<(RaftId, Option<VoteResponse>)> {
    let Some(configuration) = raft.configuration_now().await else { return std::future::pending().await };
    let vote = Vote { term: Term(0), candidate: raft.me.raft_id, elected: false };
    let ask = async |(to, member)| {
        let request = RequestVote { to, vote, last: None, is_pre_vote: true, is_transfer: false };
        match timeout(timing.election_timeout, links.to(member).call(Body::RequestVote(request))).await {
            Ok(Some(Body::VoteResponse(answer))) => (to, Some(answer)),
            _ => (to, None),
        }
    };
    let others = configuration.voters().filter(|(raft_id, _)| *raft_id != raft.me.raft_id);
    let asked: Vec<_> = others.map(|(raft_id, seat)| (raft_id, seat.member)).map(ask).collect();
    join_all(asked).await
}
