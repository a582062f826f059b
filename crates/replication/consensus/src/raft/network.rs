//! Raft's calls to one peer, over the peer protocol.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use futures_util::{FutureExt, Stream, StreamExt, future::BoxFuture, stream::BoxStream};
use openraft::{
    EntryPayload, RaftNetworkFactory,
    errors::{RPCError, ReplicationClosed, StreamingError, Unreachable},
    network::{Backoff, NetBackoff, NetSnapshot, NetStreamAppend, NetTransferLeader, NetVote, RPCOption},
    raft::{
        AppendEntriesRequest, AppendError, AppendResult, SnapshotResponse, TransferLeaderRequest,
        TransferLeaderResponse, VoteRequest, VoteResponse,
    },
    type_config::alias::SnapshotOf,
};
use quorate_machine::MemberId;
use quorate_protocol::{Append, Body, RaftId, RequestVote, Seat, SentEntry, Term, TransferLeadership};

use super::{
    convert::{self, log_id, position, raft_vote},
    pacing::{Acknowledged, Writers, paced},
    state_machine::SnapshotData,
    types::{Entry, RaftVote, Types},
};
use crate::{
    peer::{Link, Links, send_snapshot},
    stats::Appends,
};

/// Appends sent to a follower before the first is answered.
const PIPELINE_DEPTH: usize = 8;

pub(crate) struct Network {
    pub(crate) links: Arc<Links>,
    pub(crate) appends: Arc<Appends>,
    pub(crate) has_lost_majority: Arc<AtomicBool>,
}

pub(crate) struct Peer {
    /// The member's process may be running on another disk by now, and then refuses these calls.
    raft_id: RaftId,
    link: Arc<Link>,
    appends: Arc<Appends>,
    has_lost_majority: Arc<AtomicBool>,
}

type Answered<T> = Result<T, RPCError<Types>>;

impl RaftNetworkFactory<Types> for Network {
    type Network = Peer;

    async fn new_client(&mut self, raft_id: RaftId, seat: &Seat) -> Peer {
        self.links.suggest(seat.member, &seat.peer_urls);
        Peer {
            raft_id,
            link: self.links.to(seat.member),
            appends: self.appends.clone(),
            has_lost_majority: self.has_lost_majority.clone(),
        }
    }
}

fn unreachable<T>() -> Answered<T> {
    Err(Unreachable::new(&io::Error::other("the peer gave no answer")).into())
}

/// Says whose writes `entry` holds, for the follower at the end of `link`. It counts voters by the list of members and not
/// by Raft's seats, since a wrong answer only costs a write a moment.
fn writers(entry: &Entry, link: &Link) -> Writers {
    let EntryPayload::Normal(round) = &entry.payload else { return Writers::Others };
    let (proposers, leader, members) =
        (round.proposers(), link.origin.settings.me.member, link.origin.replica.members());
    let makes_majority = |proposer: &MemberId| {
        *proposer != leader
            && members.voters().count() <= 3
            && members.get(*proposer).is_some_and(|it| !it.is_learner)
    };
    if proposers.contains(&link.member) {
        Writers::Own
    } else if proposers.iter().any(makes_majority) {
        Writers::Majority
    } else {
        Writers::Others
    }
}

impl Peer {
    fn encode(&self, request: AppendEntriesRequest<Types>) -> Append {
        let entries = request.entries.into_iter().map(|entry| convert::entry(entry).into_stored());
        Append {
            to: self.raft_id,
            vote: convert::vote(request.vote),
            previous: request.prev_log_id.map(position),
            entries: entries
                .map(|entry| SentEntry { term: Term(entry.position.term), payload: entry.payload })
                .collect(),
            committed: request.leader_commit.map(position),
            has_lost_majority: self.has_lost_majority.load(Ordering::Relaxed),
        }
    }

    fn append(
        &self,
        append: Append,
        acknowledged: Acknowledged,
    ) -> impl Future<Output = Answered<AppendResult<Types>>> + use<> {
        let ended = self.appends.sent(self.link.member, &append.entries);
        let answer = self.link.call(Body::Append(append)).inspect(|answer| ended(answer.is_some()));
        answer.map(move |answer| match answer {
            Some(Body::Appended(appended)) => {
                let matching = appended.matching.map(log_id);
                acknowledged.note(matching);
                Ok(Ok(matching))
            }
            Some(Body::Conflict(at)) => Ok(Err(AppendError::Conflict { log_id: log_id(at), hint: None })),
            Some(Body::CurrentVote(vote)) => Ok(Err(AppendError::HigherVote(raft_vote(vote)))),
            _ => unreachable(),
        })
    }

    async fn request_vote(
        &self,
        request: VoteRequest<Types>,
        is_pre_vote: bool,
    ) -> Answered<VoteResponse<Types>> {
        let request = RequestVote {
            to: self.raft_id,
            vote: convert::vote(request.vote),
            last: request.last_log_id.map(position),
            is_pre_vote,
            is_transfer: request.leadership_transfer_from.is_some(),
        };
        match self.link.call(Body::RequestVote(request)).await {
            Some(Body::VoteResponse(response)) => {
                Ok(VoteResponse::new(raft_vote(response.vote), response.last.map(log_id), response.granted))
            }
            _ => unreachable(),
        }
    }
}

impl NetStreamAppend<Types> for Peer {
    fn stream_append<'s, S>(
        &'s mut self,
        requests: S,
        _: RPCOption,
    ) -> BoxFuture<'s, Answered<BoxStream<'s, Answered<AppendResult<Types>>>>>
    where
        S: Stream<Item = AppendEntriesRequest<Types>> + Send + Unpin + 'static,
    {
        let (acknowledged, link) = (Acknowledged::default(), self.link.clone());
        let appends =
            paced(requests, acknowledged.clone(), link.awaited.clone(), move |entry| writers(entry, &link));
        let send = move |(earlier, request)| {
            let append = self.encode(request);
            if earlier > 0 && append.entries.is_empty() {
                // This is only news of a commit. It needs no answer, since the next heartbeat repeats it.
                self.link.tell(Body::Append(append));
                return std::future::ready(None);
            }
            std::future::ready(Some(self.append(append, acknowledged.clone())))
        };
        let answers = appends.enumerate().filter_map(send).buffered(PIPELINE_DEPTH);
        std::future::ready(Ok(answers.boxed())).boxed()
    }
}

impl NetVote<Types> for Peer {
    async fn vote(&mut self, request: VoteRequest<Types>, _: RPCOption) -> Answered<VoteResponse<Types>> {
        self.request_vote(request, false).await
    }

    async fn pre_vote(&mut self, request: VoteRequest<Types>, _: RPCOption) -> Answered<VoteResponse<Types>> {
        self.request_vote(request, true).await
    }
}

impl NetTransferLeader<Types> for Peer {
    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Answered<TransferLeaderResponse<Types>> {
        let order = TransferLeadership {
            to: self.raft_id,
            vote: convert::vote(*request.from_leader()),
            successor: *request.to_node_id(),
            last: request.last_log_id().map(|last| position(*last)),
        };
        match self.link.call(Body::TransferLeadership(order)).await {
            Some(Body::Done(())) => Ok(Ok(())),
            _ => unreachable(),
        }
    }
}

impl NetSnapshot<Types> for Peer {
    type SnapshotData = SnapshotData;

    async fn full_snapshot(
        &mut self,
        vote: RaftVote,
        snapshot: SnapshotOf<Types, SnapshotData>,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        let SnapshotData::Stored(checkpoint) = snapshot.snapshot else {
            return Err(ReplicationClosed::new("only a stored checkpoint can be sent").into());
        };
        tokio::select! {
            closed = cancel => Err(closed.into()),
            sent = send_snapshot(&self.link, self.raft_id, convert::vote(vote), checkpoint) => match sent {
                Ok(vote) => Ok(SnapshotResponse::new(raft_vote(vote))),
                Err(error) => Err(Unreachable::new(&error).into()),
            },
        }
    }
}

impl NetBackoff<Types> for Peer {
    /// Leaves it to the configuration.
    fn backoff(&self) -> Option<Backoff> {
        None
    }
}
