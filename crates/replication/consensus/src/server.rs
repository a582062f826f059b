//! Taking the calls of a member that is believed.

use std::{io, sync::Arc};

use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use quorate_machine::MemberId;
use quorate_planted::planted;
use quorate_protocol::{Append, Body, Frame, SnapshotOffer, VoteResponse};
use quorate_replica::{Halt, Replica};
use quorate_runtime::spawn;

use crate::{
    births::Births,
    elections::Elections,
    hold::Hold,
    peer::{Channel, receive_snapshot},
    read_index::ReadIndex,
    sequencer::Sequencer,
    settings::Settings,
    stats::Stats,
};

const MOST_CALLS_AT_ONCE: usize = 256;

type OtherCalls = dyn Fn(Body) -> BoxFuture<'static, Option<Body>> + Sync;

pub struct Server {
    pub(crate) settings: Arc<Settings>,
    pub(crate) elections: Elections,
    pub(crate) sequencer: Sequencer,
    pub(crate) read_index: Arc<ReadIndex>,
    pub(crate) hold: Arc<Hold>,
    pub(crate) births: Births,
    pub(crate) replica: Replica,
    pub(crate) stats: Arc<Stats>,
    pub(crate) halt: Halt,
    pub(crate) receiving_snapshot: tokio::sync::Mutex<()>,
}

impl Server {
    /// Whether `member` has been removed, and Raft no longer needs its vote.
    pub fn has_dismissed(&self, member: MemberId) -> bool {
        self.replica.members().removed.contains(&member.0)
            && self.elections.raft.status().committed_configuration.disks_of(member).next().is_none()
    }

    /// Runs until the connection ends. `answer_other` takes the calls that are not about consensus, and refuses one
    /// with `None`.
    pub fn serve<'a>(
        &'a self,
        mut channel: Channel,
        caller: MemberId,
        answer_other: &'a OtherCalls,
    ) -> BoxFuture<'a, io::Result<()>> {
        Box::pin(async move {
            channel.open_to(caller, self.settings.longest_frame_bytes());
            let ended = self.answer_calls(channel, caller, answer_other).await;
            if self.elections.leadership.borrow().leader == Some(caller) {
                spawn(self.elections.clone().check_on(caller));
            }
            ended
        })
    }

    async fn answer_calls(
        &self,
        mut channel: Channel,
        caller: MemberId,
        answer_other: &OtherCalls,
    ) -> io::Result<()> {
        // Answers are first polled in the order in which they are pushed, which keeps pipelined appends in order.
        let mut answers = FuturesUnordered::new();
        let (mut held_bytes, most_bytes) = (0, self.settings.peer_queue_bytes());
        loop {
            let frame = tokio::select! {
                biased;
                Some(first) = answers.next() => {
                    let mut ready: Option<(Frame, usize)> = Some(first);
                    while let Some((frame, call_bytes)) = ready {
                        held_bytes -= call_bytes;
                        if frame.call != 0 {
                            channel.writer.push(frame);
                        }
                        ready = answers.next().now_or_never().flatten();
                    }
                    channel.writer.flush().await?;
                    continue;
                }
                frame = channel.reader.next(), if answers.len() < MOST_CALLS_AT_ONCE && held_bytes < most_bytes => frame?,
            };
            if self.has_dismissed(caller) {
                return channel.see_off_from(frame).await;
            }
            channel.writer.rise_to(self.replica.level()).map_err(io::Error::other)?;
            if frame.is_foreign_to(self.births.known()) {
                channel.writer.push(Frame::answer(frame.call, None));
                channel.writer.flush().await?;
                continue;
            }
            match frame.body {
                Some(Body::Snapshot(offer)) => return self.take_snapshot(channel, offer).await,
                Some(Body::Propose(proposal)) => self.sequencer.propose(caller, proposal),
                body => {
                    let (call, bytes) = (frame.call, body.as_ref().map_or(0, Body::encoded_len));
                    held_bytes += bytes;
                    answers.push(
                        self.answer(caller, body, answer_other)
                            .map(move |body| (Frame::answer(call, body), bytes)),
                    )
                }
            }
        }
    }

    /// `None` refuses the call, as it does one of Raft's that is meant for another disk of this member.
    async fn answer(&self, caller: MemberId, call: Option<Body>, answer_other: &OtherCalls) -> Option<Body> {
        let Elections { raft, fitness, links, .. } = &self.elections;
        let me = raft.me.raft_id;
        match call? {
            Body::Append(append) if append.to == me => self.answer_append(caller, append).await,
            Body::RequestVote(request) if planted!("grant-every-vote") => {
                Some(Body::VoteResponse(VoteResponse {
                    vote: request.vote,
                    last: request.last,
                    granted: true,
                }))
            }
            Body::RequestVote(request) if request.to == me => {
                let may_vote = fitness.may_vote_for(&request);
                raft.answer_vote(request, may_vote).await.map(Body::VoteResponse)
            }
            Body::TransferLeadership(order)
                if order.to == me && (order.successor != me || fitness.may_stand()) =>
            {
                raft.answer_transfer(order).await.map(Body::Done)
            }
            Body::ConfirmRead(asker) => {
                let index = self.read_index.confirm(asker).await?.0;
                links.to(caller).awaited.include(index);
                Some(Body::ReadIndex(index))
            }
            Body::AskTerm(()) => Some(Body::SyncedTerm(raft.synced_term())),
            Body::CallBack(()) => links.to(caller).call(Body::Ping(())).await,
            Body::IsReleased(()) => (!self.hold.is_on()).then_some(Body::Done(())),
            Body::Ping(()) => Some(Body::Done(())),
            other => answer_other(other).await,
        }
    }

    async fn answer_append(&self, caller: MemberId, append: Append) -> Option<Body> {
        if !append.vote.elected {
            return None;
        }
        if !append.has_lost_majority {
            self.elections.contact.heard(append.vote.term, caller);
        }
        self.stats.appends.received(&append.entries);
        let answer = self.elections.raft.answer_append(append, self.replica.applied()).await;
        answer.map_err(|lost| self.halt.report(lost)).ok()?
    }

    async fn take_snapshot(&self, mut channel: Channel, offer: SnapshotOffer) -> io::Result<()> {
        let Ok(_only_one) = self.receiving_snapshot.try_lock() else { return Ok(()) };
        if offer.to != self.settings.me.raft_id || !offer.vote.elected {
            return Ok(());
        }
        let state = receive_snapshot(&mut channel, &self.settings.store, offer.manifest).await?;
        let vote = self.elections.raft.install_snapshot(offer.vote, state).await?;
        channel.writer.send(None, Body::CurrentVote(vote)).await
    }
}
