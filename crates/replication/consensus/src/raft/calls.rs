//! Passing a peer's calls to Raft.

use std::{cmp::Ordering, io};

use openraft::{
    Snapshot,
    raft::{AppendEntriesRequest, AppendError, TransferLeaderRequest, VoteRequest},
};
use quorate_protocol::{
    Append, Appended, Body, Position, RequestVote, TransferLeadership, Vote, VoteResponse,
};
use quorate_replica::AppliedState;

use super::{
    convert::{self, log_id, position, raft_vote},
    error::RaftError,
    handle::Raft,
    state_machine::SnapshotData,
    types::Entry,
};

/// Each gives `None` where the call is to be refused.
impl Raft {
    /// Fails where the leader's log contradicts what this member has `applied`.
    pub(crate) async fn answer_append(
        &self,
        append: Append,
        applied: Option<Position>,
    ) -> Result<Option<Body>, RaftError> {
        let Append { vote, previous, committed, .. } = append;
        let Some(entries) = entries_of(append) else { return Ok(None) };
        let positions = || previous.into_iter().chain(entries.iter().map(|entry| position(entry.log_id)));
        // Raft itself takes all that is committed here to match, and would carry on beside a different history.
        if let Some(applied) = applied.filter(|applied| applied.term <= vote.term)
            && positions().any(|theirs| contradicts(theirs, applied))
        {
            return Err(RaftError::LostWrites);
        }
        let request = AppendEntriesRequest {
            vote: raft_vote(vote),
            prev_log_id: previous.map(log_id),
            entries,
            leader_commit: committed.map(log_id),
        };
        Ok(self.inner.append_entries(request).await.ok().map(|response| match response {
            Ok(matching) => Body::Appended(Appended { matching: matching.map(position) }),
            Err(AppendError::Conflict { log_id, .. }) => Body::Conflict(position(log_id)),
            Err(AppendError::HigherVote(vote)) => Body::CurrentVote(convert::vote(vote)),
        }))
    }

    pub(crate) async fn answer_vote(&self, request: RequestVote, may_vote: bool) -> Option<VoteResponse> {
        let RequestVote { vote, last, is_pre_vote, is_transfer, .. } = request;
        // The message does not say which leader has asked for the election. It can only be that of the term before.
        let authority = is_transfer
            .then(|| self.role().vote)
            .filter(|ours| vote.term.0.checked_sub(1) == Some(ours.term.0));
        let request = VoteRequest {
            vote: raft_vote(vote),
            last_log_id: last.map(log_id),
            leadership_transfer_from: authority.map(raft_vote),
        };
        // A member that may not vote answers as to a pre-vote, which binds nobody and still tells its term and log.
        let response = if is_pre_vote || !may_vote {
            self.inner.pre_vote(request).await
        } else {
            self.inner.vote(request).await
        };
        let response = response.ok()?;
        Some(VoteResponse {
            vote: convert::vote(response.vote),
            last: response.last_log_id.map(position),
            granted: response.vote_granted && may_vote,
        })
    }

    pub(crate) async fn answer_transfer(&self, order: TransferLeadership) -> Option<()> {
        let request =
            TransferLeaderRequest::new(raft_vote(order.vote), order.successor, order.last.map(log_id));
        self.inner.handle_transfer_leader(request).await.ok()?.ok()
    }

    /// Returns this member's vote once the snapshot is durable.
    pub(crate) async fn install_snapshot(&self, vote: Vote, state: AppliedState) -> io::Result<Vote> {
        let meta = convert::snapshot_meta(state.coverage());
        let snapshot = Snapshot { meta, snapshot: SnapshotData::Received(Box::new(state)) };
        let installed =
            self.inner.install_full_snapshot(raft_vote(vote), snapshot).await.map_err(io::Error::other)?;
        Ok(convert::vote(installed.vote))
    }
}

fn entries_of(append: Append) -> Option<Vec<Entry>> {
    let first_index = append.previous.map_or(Some(0), |previous| previous.index.0.checked_add(1))?;
    let entries = append.entries.into_iter().zip(first_index..).map(|(entry, index)| {
        let position = quorate_wal::Position { term: entry.term.0, index };
        convert::from_stored(quorate_wal::Entry { position, payload: entry.payload })
    });
    entries.collect()
}

/// Whether no log can hold both entries, given that terms only rise along a log.
fn contradicts(theirs: Position, applied: Position) -> bool {
    match theirs.index.cmp(&applied.index) {
        Ordering::Less => theirs.term > applied.term,
        Ordering::Equal => theirs.term != applied.term,
        Ordering::Greater => theirs.term < applied.term,
    }
}
