//! What a running member does with each kind of caller.

use std::{
    fmt::Display,
    io,
    net::SocketAddr,
    sync::{Arc, OnceLock},
    time::Duration,
};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use quorate_consensus::{Channel, GREETING_LIMIT, Links, Server};
use quorate_machine::MemberId;
use quorate_net::Connection;
use quorate_protocol::{Hello, TooOld};
use quorate_runtime::spawn;
use tokio::{
    io::BufReader,
    time::{Instant, sleep, timeout},
};
use tracing::{debug, warn};

use super::{
    admission::{Admission, Belief},
    answers::Answers,
};
use crate::giving_way::GivingWay;

const REFUSAL_LOG_INTERVAL: Duration = Duration::from_secs(10);
const NOT_FOUND: &str = "it does not answer at that member's peer URLs; if the member has moved, give it its new \
                         --initial-advertise-peer-urls or run `etcdctl member update`, and otherwise let this member reach it there";

/// A connection to the peer port that does not speak the peer protocol, with none of its bytes consumed.
pub type Visitor = BufReader<Connection>;
type Reception = dyn Fn(Visitor) -> BoxFuture<'static, ()> + Send + Sync;

/// One that has greeted.
pub(super) struct Caller {
    pub(super) claim: Hello,
    pub(super) address: Option<SocketAddr>,
    /// A certificate makes its claim true.
    pub(super) is_certified: bool,
}

pub(crate) struct Gate {
    pub(super) admission: Admission,
    giving_way: Arc<GivingWay>,
    links: Arc<Links>,
    server: Server,
    answers: Arc<Answers>,
    pub(crate) receive_visitor: OnceLock<Box<Reception>>,
    refusal_logged_at: Mutex<Option<Instant>>,
}

impl Gate {
    pub(crate) fn new(
        admission: Admission,
        giving_way: Arc<GivingWay>,
        links: Arc<Links>,
        server: Server,
        answers: Arc<Answers>,
    ) -> Self {
        Self {
            admission,
            giving_way,
            links,
            server,
            answers,
            receive_visitor: OnceLock::new(),
            refusal_logged_at: Mutex::default(),
        }
    }

    /// Even a caller that is too old gets a true greeting, or it might found a second cluster.
    pub(super) fn reply_to(&self, claim: &Hello, is_certified: bool) -> Hello {
        let Admission { profile, replica, raft, leadership, surroundings, .. } = &self.admission;
        // A replica that can get no place must not be told that members serve. It would pass for a spare and look
        // ready, and a rollout would go on to stop the members.
        let is_serving = leadership.borrow().leader.is_some()
            && raft.status().has_vote()
            && TooOld::check(claim.highest_level, replica.level()).is_ok()
            && (claim.seeker.is_none() || is_certified || surroundings.lists(claim));
        let subject = claim.inquiry.and_then(|inquiry| inquiry.subject);
        let subject_urls =
            subject.and_then(|subject| self.admission.roster().remove(&subject)).unwrap_or_default();
        Hello { is_serving, subject_urls, ..profile.hello() }
    }

    /// For a caller of another cluster with the same id, which this member may have to give way to.
    pub(super) async fn meet_other_cluster(&self, Caller { claim, is_certified, .. }: Caller) {
        if is_certified || self.admission.holds_cluster_key(&claim) {
            self.giving_way.heed(&claim);
        } else if claim.founded_on.is_some() || !claim.recoveries.is_empty() {
            // Only what is said at a member's URL counts.
            self.admission.inquire(claim.member, &[], |theirs| self.giving_way.heed(theirs)).await;
        }
        self.giving_way.heed_elder(claim, is_certified);
    }

    /// Passes the connection on to consensus, if its caller is believed to be `member`.
    pub(super) async fn admit(
        self: &Arc<Self>,
        mut channel: Channel,
        member: MemberId,
        caller: Caller,
    ) -> io::Result<()> {
        let Caller { claim, address, is_certified } = caller;
        timeout(GREETING_LIMIT, channel.await_call()).await??;
        if self.server.has_dismissed(member) {
            return channel.see_off().await;
        }
        if let Err(too_old) = TooOld::check(claim.highest_level, self.admission.replica.level()) {
            self.log_refusal(address, member, too_old);
            return Ok(());
        }
        let published = self.admission.replica.published();
        if claim.is_left_over(&published.state.members, published.applied.unwrap_or_default().index) {
            self.log_refusal(
                address,
                member,
                "it runs on a folder which that member has moved away from; stop it",
            );
            return timeout(GREETING_LIMIT, channel.turn_away()).await?;
        }
        let belief =
            if is_certified { Some(Belief::Firm) } else { self.admission.belief_in(member, &claim).await };
        let Some(belief) = belief else {
            self.log_refusal(address, member, NOT_FOUND);
            return timeout(GREETING_LIMIT, channel.turn_away()).await?;
        };
        self.links.suggest(member, &claim.peer_urls);
        if claim.has_moved {
            self.links.follow(member, &claim.peer_urls);
        }
        let (gate, answers) = (self.clone(), self.answers.clone());
        let answer = move |call| {
            let answers = answers.clone();
            futures_util::FutureExt::boxed(async move { answers.answer(member, call).await })
        };
        spawn(async move {
            tokio::select! {
                biased;
                ended = gate.server.serve(channel, member, &answer) => note_end(ended),
                () = gate.disbelieved(belief, member, &claim) => gate.log_refusal(address, member, NOT_FOUND),
            }
        });
        Ok(())
    }

    /// Returns only if a belief that was provisional turns out to be wrong.
    async fn disbelieved(&self, mut belief: Belief, member: MemberId, claim: &Hello) {
        while belief == Belief::Provisional {
            sleep(self.admission.settings.timing.retry_interval()).await;
            if self.admission.knows_its_cluster() {
                let Some(now) = self.admission.belief_in(member, claim).await else { return };
                belief = now;
            }
        }
        std::future::pending().await
    }

    /// Not every time, since a refused caller tries again several times a second.
    fn log_refusal(&self, address: Option<SocketAddr>, member: MemberId, reason: impl Display) {
        let mut logged_at = self.refusal_logged_at.lock();
        if logged_at.is_none_or(|at| at.elapsed() > REFUSAL_LOG_INTERVAL) {
            *logged_at = Some(Instant::now());
            warn!(address = address.map(tracing::field::display), %member, %reason, "refused a peer");
        }
    }
}

pub(super) fn note_end(ended: io::Result<()>) {
    if let Err(error) = ended {
        debug!(%error, "a peer's connection ended");
    }
}
