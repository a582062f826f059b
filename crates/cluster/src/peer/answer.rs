//! Passing a peer's call to Raft.

use std::cmp::Ordering;

use openraft::raft::{AppendEntriesRequest, AppendEntriesResponse, TransferLeaderRequest, VoteRequest};
use quorate_machine::MemberId;
use quorate_planted::planted;

use super::wire::{Append, Appended, Ballot, Body};
use crate::{
    Error, audit,
    node::Core,
    raft::{self, Position},
};

/// `None` refuses the call.
pub(super) async fn answer(core: &Core, caller: MemberId, call: Option<Body>) -> Option<Body> {
    let raft_id = core.identity.raft_id;
    match call? {
        Body::Append(append) if append.to == raft_id => answer_append(core, caller, append).await,
        Body::Canvass(canvass) if planted!("grant-every-vote") => {
            Some(Body::Ballot(Ballot { vote: canvass.vote, last: canvass.last, granted: true }))
        }
        Body::Canvass(canvass) if canvass.to == raft_id => {
            let request = VoteRequest {
                vote: canvass.vote.into(),
                last_log_id: canvass.last.map(Into::into),
                leadership_transfer: canvass.handover,
            };
            let may_vote = core.fitness.may_vote_for(&canvass);
            // A pre-vote binds nobody, and still tells the caller this member's term and log.
            let ballot = if canvass.trial || !may_vote {
                core.raft.pre_vote(request).await
            } else {
                core.raft.vote(request).await
            };
            let ballot = ballot.ok()?;
            let last = ballot.last_log_id.map(Into::into);
            Some(Body::Ballot(Ballot {
                vote: ballot.vote.into(),
                last,
                granted: ballot.vote_granted && may_vote,
            }))
        }
        Body::Handover(handover)
            if handover.to == raft_id && (handover.successor != raft_id || core.fitness.may_stand()) =>
        {
            let request = TransferLeaderRequest::new(
                handover.vote.into(),
                handover.successor,
                handover.last.map(Into::into),
            );
            core.raft.handle_transfer_leader(request).await.ok()?.ok().map(Body::Done)
        }
        Body::ConfirmRead(asker) => {
            core.links.to(caller).hurry();
            core.confirm_read(asker).await.map(Body::ReadIndex)
        }
        Body::AskStanding(()) => Some(Body::Standing(core.standing())),
        Body::WantSeat(raft_id) => {
            core.applicants.add(caller, raft_id);
            None
        }
        Body::IsInSync(member) => core.is_in_sync(MemberId(member)).then_some(Body::Done(())),
        Body::HashQuery(query) => query.answer(core).await.map(Body::Hashed),
        Body::FingerprintAt(index) => audit::fingerprint_at(core, index).await.map(Body::Fingerprint),
        Body::CallBack(()) => core.links.to(caller).call(Body::Ping(())).await,
        Body::AskDuties(()) => Some(Body::Duties(core.duties().into())),
        Body::Recovering(_) => {
            Some(Body::Recovering(!core.recoverer.defer_to(caller, core.identity.member())))
        }
        Body::Question(question) => core.answer(*question).await.map(|answer| Body::Answer(answer.into())),
        Body::IsReleased(()) => (!core.hold.is_on()).then_some(Body::Done(())),
        Body::Ping(()) => Some(Body::Done(())),
        _ => None,
    }
}

async fn answer_append(core: &Core, caller: MemberId, append: Append) -> Option<Body> {
    if !append.vote.elected {
        return None;
    }
    if !append.has_lost_majority {
        core.contact.heard(append.vote.term, caller);
    }
    core.links.appends.received(&append.entries);
    let first_index = append.previous.map_or(Some(0), |previous| previous.index.checked_add(1))?;
    let entries = append.entries.into_iter().zip(first_index..).map(|(entry, index)| {
        let position = quorate_wal::Position { term: entry.term, index };
        raft::from_stored(quorate_wal::Entry { position, payload: entry.payload })
    });
    let entries: Vec<raft::Entry> = entries.collect::<Option<_>>()?;
    // Raft itself takes all that is committed here to match, and would carry on beside a different history.
    if let Some(applied) = core.replica.applied().filter(|applied| applied.term <= append.vote.term)
        && (entries.iter().map(|entry| entry.log_id.into()).chain(append.previous))
            .any(|theirs| contradicts(theirs, applied))
    {
        core.halt.report(Error::new(raft::LOST_WRITES.into()));
        return None;
    }
    let last = entries.last().map(|entry| entry.log_id.into()).or(append.previous);
    let request = AppendEntriesRequest {
        vote: append.vote.into(),
        prev_log_id: append.previous.map(Into::into),
        entries,
        leader_commit: append.committed.map(Into::into),
    };
    Some(match core.raft.append_entries(request).await.ok()? {
        AppendEntriesResponse::Success => Body::Appended(Appended { matching: last }),
        AppendEntriesResponse::PartialSuccess(matching) => {
            Body::Appended(Appended { matching: matching.map(Into::into) })
        }
        AppendEntriesResponse::Conflict => Body::Conflict(append.previous?),
        AppendEntriesResponse::HigherVote(vote) => Body::CurrentVote(vote.into()),
    })
}

/// Whether no log can hold both entries, given that terms only rise along a log.
fn contradicts(theirs: Position, applied: Position) -> bool {
    match theirs.index.cmp(&applied.index) {
        Ordering::Less => theirs.term > applied.term,
        Ordering::Equal => theirs.term != applied.term,
        Ordering::Greater => theirs.term < applied.term,
    }
}
