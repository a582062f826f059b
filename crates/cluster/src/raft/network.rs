//! Raft's calls to one peer, over the peer protocol.

use std::{
    io,
    sync::{Arc, atomic::Ordering},
};

use futures_util::{
    FutureExt, Stream, StreamExt,
    future::BoxFuture,
    stream::{self, BoxStream},
};
use openraft::{
    RaftNetworkFactory,
    errors::{RPCError, ReplicationClosed, StreamingError, Unreachable},
    network::{Backoff, NetBackoff, NetSnapshot, NetStreamAppend, NetTransferLeader, NetVote, RPCOption},
    raft::{
        AppendEntriesRequest, SnapshotResponse, StreamAppendError, StreamAppendResult, TransferLeaderRequest,
        TransferLeaderResponse, VoteRequest, VoteResponse,
    },
    type_config::alias::SnapshotOf,
};

use super::{
    RaftVote, Seat, SnapshotData, Types,
    pacing::{Acknowledged, paced},
    to_stored,
};
use crate::{
    appends::Appends,
    peer::{Link, Links, send_snapshot, wire, wire::Body},
};

/// Appends sent to a follower before the first is answered.
const PIPELINE_DEPTH: usize = 8;
/// More than it takes to announce the commits of all entries in flight.
const MOST_EMPTY_APPENDS: usize = 4;

pub(crate) struct Network(pub(crate) Arc<Links>);

pub(crate) struct Peer {
    /// The member's process may be running on another disk by now, and then refuses these calls.
    raft_id: u64,
    link: Arc<Link>,
    appends: Arc<Appends>,
}

type Answered<T> = Result<T, RPCError<Types>>;

impl RaftNetworkFactory<Types> for Network {
    type Network = Peer;

    async fn new_client(&mut self, raft_id: u64, seat: &Seat) -> Peer {
        self.0.suggest(seat.member(), &seat.peer_urls);
        Peer { raft_id, link: self.0.to(seat.member()), appends: self.0.appends.clone() }
    }
}

fn unreachable<T>() -> Answered<T> {
    Err(Unreachable::new(&io::Error::other("the peer gave no answer")).into())
}

impl Peer {
    fn encode(&self, request: AppendEntriesRequest<Types>) -> wire::Append {
        let entries = request.entries.iter().map(to_stored);
        wire::Append {
            to: self.raft_id,
            vote: request.vote.into(),
            previous: request.prev_log_id.map(Into::into),
            entries: entries
                .map(|entry| wire::Entry { term: entry.position.term, payload: entry.payload })
                .collect(),
            committed: request.leader_commit.map(Into::into),
            has_lost_majority: self.link.local.has_lost_majority.load(Ordering::Relaxed),
        }
    }

    fn append(
        &self,
        append: wire::Append,
        acknowledged: Acknowledged,
    ) -> impl Future<Output = Answered<StreamAppendResult<Types>>> + use<> {
        let ended = self.appends.sent(self.link.member, &append.entries);
        let answer = self.link.call(Body::Append(append)).inspect(|answer| ended(answer.is_some()));
        answer.map(move |answer| match answer {
            Some(Body::Appended(appended)) => {
                let matching = appended.matching.map(Into::into);
                acknowledged.note(matching);
                Ok(Ok(matching))
            }
            Some(Body::Conflict(position)) => Ok(Err(StreamAppendError::Conflict(position.into()))),
            Some(Body::CurrentVote(vote)) => Ok(Err(StreamAppendError::HigherVote(vote.into()))),
            _ => unreachable(),
        })
    }

    async fn canvass(&self, request: VoteRequest<Types>, trial: bool) -> Answered<VoteResponse<Types>> {
        let canvass = wire::Canvass {
            to: self.raft_id,
            vote: request.vote.into(),
            last: request.last_log_id.map(Into::into),
            trial,
            handover: request.leadership_transfer,
        };
        match self.link.call(Body::Canvass(canvass)).await {
            Some(Body::Ballot(ballot)) => Ok(VoteResponse::new(
                RaftVote::from(ballot.vote),
                ballot.last.map(Into::into),
                ballot.granted,
            )),
            _ => unreachable(),
        }
    }
}

/// Where a follower has lost entries that the leader has since purged, openraft's stream sends empty appends for
/// ever, even after a snapshot has made up for them. It looks for new orders only once the stream has ended.
fn until_idle(
    requests: impl Stream<Item = AppendEntriesRequest<Types>> + Unpin,
) -> impl Stream<Item = AppendEntriesRequest<Types>> {
    stream::unfold((requests, 0), async |(mut requests, empty_ones)| {
        let request = if empty_ones < MOST_EMPTY_APPENDS { requests.next().await? } else { return None };
        let empty_ones = if request.entries.is_empty() { empty_ones + 1 } else { 0 };
        Some((request, (requests, empty_ones)))
    })
}

impl NetStreamAppend<Types> for Peer {
    fn stream_append<'s, S>(
        &'s mut self,
        requests: S,
        _: RPCOption,
    ) -> BoxFuture<'s, Answered<BoxStream<'s, Answered<StreamAppendResult<Types>>>>>
    where
        S: Stream<Item = AppendEntriesRequest<Types>> + Send + Unpin + 'static,
    {
        let (acknowledged, link) = (Acknowledged::default(), self.link.clone());
        let appends = paced(until_idle(requests), acknowledged.clone(), move || link.clone().hurried());
        let send = move |(earlier, request)| {
            let append = self.encode(request);
            if earlier > 0 && append.entries.is_empty() {
                // Only news of a commit, which the next heartbeat repeats.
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
        self.canvass(request, false).await
    }

    async fn pre_vote(&mut self, request: VoteRequest<Types>, _: RPCOption) -> Answered<VoteResponse<Types>> {
        self.canvass(request, true).await
    }
}

impl NetTransferLeader<Types> for Peer {
    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Answered<TransferLeaderResponse<Types>> {
        let handover = wire::Handover {
            to: self.raft_id,
            vote: (*request.from_leader()).into(),
            successor: *request.to_node_id(),
            last: request.last_log_id().map(|last| (*last).into()),
        };
        match self.link.call(Body::Handover(handover)).await {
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
            sent = send_snapshot(&self.link, self.raft_id, vote.into(), checkpoint) => match sent {
                Ok(vote) => Ok(SnapshotResponse::new(vote.into())),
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::raft::{founding_entry, from_stored};

    #[test]
    fn a_stream_ends_only_after_a_run_of_empty_appends() {
        let append = |entries: usize| AppendEntriesRequest {
            vote: RaftVote::new(1, 1),
            prev_log_id: None,
            entries: from_stored(founding_entry(&[Default::default()])).into_iter().take(entries).collect(),
            leader_commit: None,
        };
        let requests = stream::iter([0, 0, 0, 1].into_iter().chain([0; 100]).map(append));
        assert_eq!(until_idle(requests).count().now_or_never(), Some(4 + MOST_EMPTY_APPENDS));
    }
}
