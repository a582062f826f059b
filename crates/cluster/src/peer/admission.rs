//! Whom a running member believes, where callers have no certificates.
//!
//! Anyone can claim a member's id. So the callee calls back at the URLs that it has for that member, and asks for the
//! digest of the caller's [pass](super::pass). It asks the other members for their URLs too, since it may lag.
//!
//! A member that has been away may know nobody who still runs. So while no member that it reaches has a leader, it also
//! believes a caller that holds the cluster's key. Only then, since a removed member has that key too.
//! Such belief is provisional, as is any that rests on the list which a new member was given before it had the log.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
    net::SocketAddr,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use bytes::Bytes;
use futures_util::{StreamExt, stream::FuturesUnordered};
use parking_lot::Mutex;
use quorate_machine::{Level, MemberId};
use quorate_planted::planted;
use tokio::time::{Instant, sleep, timeout_at};
use tracing::warn;

use super::{
    greet,
    pass::{Passes, digest_of},
    wire::{Hello, Inquiry},
};
use crate::{node::Core, raft};

/// Less than a caller waits for its first answer.
const INQUIRY_LIMIT: Duration = Duration::from_secs(3);
const REFUSAL_LOG_INTERVAL: Duration = Duration::from_secs(10);
pub(super) const NOT_FOUND: &str = "it does not answer at that member's peer URLs; if the member has moved, run \
                                    `etcdctl member update`, and otherwise let this member reach it there";

#[derive(Default)]
pub(crate) struct Admission {
    /// Of the pass that each member was last believed for. So a broken connection costs no inquiry.
    digests: Mutex<BTreeMap<MemberId, Bytes>>,
    refusal_logged_at: Mutex<Option<Instant>>,
    has_caught_up: AtomicBool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Belief {
    Firm,
    /// The caller is checked again once this member [knows better](Core::knows_its_cluster).
    Provisional,
}

impl Admission {
    pub(crate) fn note_caught_up(&self) {
        self.has_caught_up.store(true, Ordering::Relaxed);
    }

    /// A refused caller tries again several times a second.
    pub(super) fn log_refusal(&self, address: Option<SocketAddr>, member: MemberId, reason: impl Display) {
        let mut logged_at = self.refusal_logged_at.lock();
        if logged_at.is_none_or(|at| at.elapsed() > REFUSAL_LOG_INTERVAL) {
            *logged_at = Some(Instant::now());
            warn!(?address, %member, %reason, "refused a peer");
        }
    }
}

/// `None` where the caller is not the member that it claims to be.
pub(super) async fn belief_in(core: &Core, claim: &Hello) -> Option<Belief> {
    let (member, digest) = (MemberId(claim.member_id), digest_of(&claim.pass));
    if core.admission.digests.lock().get(&member) == Some(&digest) || planted!("believe-any-caller") {
        return Some(Belief::Firm);
    }
    let has_hearsay = core.roster_with_hearsay() != core.roster();
    let (ours, mut is_led) = (core.hello(), core.leadership.borrow().leader.is_some());
    let is_caller = |answer: &Hello| {
        is_led |= answer.is_serving && ours.mismatch(answer).is_none();
        // Release 0.1 has no passes. So until the level rises, anyone can pass for a member that still runs it.
        let is_old = answer.highest_level() == Level::ONE && claim.highest_level() == Level::ONE;
        answer.member_id == claim.member_id && (answer.pass_digest == digest || is_old)
    };
    if !inquire(core, member, is_caller).await {
        return (!is_led && (holds_cluster_key(core, claim) || is_empty_and_listed_by(core, claim)))
            .then_some(Belief::Provisional);
    }
    if has_hearsay {
        return Some(Belief::Provisional);
    }
    if claim.highest_level() > Level::ONE {
        core.admission.digests.lock().insert(member, digest);
    }
    Some(Belief::Firm)
}

/// A new disk may have joined by a list so old that none of it still runs, and has no key yet.
fn is_empty_and_listed_by(core: &Core, claim: &Hello) -> bool {
    let state = &core.replica.published().state;
    let is_new = !core.identity.is_founder() && !core.identity.has_served;
    let is_empty = state.cluster_key.is_empty() && !state.has_taken_writes();
    is_new && is_empty && claim.members.iter().any(|member| member.id == core.identity.member_id)
}

pub(super) fn holds_cluster_key(core: &Core, claim: &Hello) -> bool {
    let key = core.replica.published().state.cluster_key.clone();
    !key.is_empty() && Passes::of_key(&key).has_issued(&claim.cluster_pass, core.identity.member())
}

/// Greets `subject` and then the other members, until an answer `suffices`. Returns whether one did.
pub(super) async fn inquire(
    core: &Core,
    subject: MemberId,
    mut suffices: impl FnMut(&Hello) -> bool,
) -> bool {
    let (ours, deadline) = (core.hello(), Instant::now() + INQUIRY_LIMIT);
    // As nobody, or the callee would inquire in its turn.
    let inquiry = Some(Inquiry { asker: ours.member_id, subject: subject.0 });
    let question = &Hello { inquiry, highest_level: ours.highest_level, ..Hello::default() };
    let ask = |url: String, delay: Duration| async move {
        if !delay.is_zero() {
            sleep(delay).await;
        }
        greet(&core.settings.dialer, &url, question.clone()).await.map(|(_, answer)| answer)
    };
    let mut roster = core.roster_with_hearsay();
    roster.remove(&core.identity.member());
    let own_urls = roster.remove(&subject).unwrap_or_default();
    let others = roster.into_values().flatten().chain(core.surroundings.listed_urls());
    let mut asked: BTreeSet<String> = own_urls.iter().cloned().chain(others).collect();
    // The others are seldom needed.
    let delay = if own_urls.is_empty() { Duration::ZERO } else { core.settings.retry_interval() };
    let delay_of = |url: &String| if own_urls.contains(url) { Duration::ZERO } else { delay };
    let mut answers: FuturesUnordered<_> = asked.iter().map(|url| ask(url.clone(), delay_of(url))).collect();
    while let Ok(Some(answer)) = timeout_at(deadline, answers.next()).await {
        let Ok(answer) = answer else { continue };
        if suffices(&answer) {
            return true;
        }
        // One that is further behind may have a URL that the subject has left.
        if ours.mismatch(&answer).is_none() && (own_urls.is_empty() || answer.applied > ours.applied) {
            let new_urls = answer.subject_urls.into_iter().filter(|url| asked.insert(url.clone()));
            answers.extend(new_urls.map(|url| ask(url, Duration::ZERO)));
        }
    }
    false
}

impl Core {
    /// The peer URLs of every member that is listed or has a seat, by this member's log.
    pub(super) fn roster(&self) -> BTreeMap<MemberId, Vec<String>> {
        let (members, metrics) = (self.replica.published().state.members.clone(), raft::metrics(&self.raft));
        let seats = metrics.committed_membership_config.nodes().chain(metrics.membership_config.nodes());
        // Later ones replace earlier ones.
        (seats.map(|(_, seat)| (seat.member(), seat.peer_urls.clone())))
            .chain(members.list.iter().map(|it| (MemberId(it.id), it.peer_urls.clone())))
            .collect()
    }

    /// A new member replays old lists, which lack some of those that it was told of when it joined.
    fn roster_with_hearsay(&self) -> BTreeMap<MemberId, Vec<String>> {
        let (mut roster, members) = (self.roster(), self.replica.published().state.members.clone());
        if !self.admission.has_caught_up.load(Ordering::Relaxed) {
            let told = self.identity.known_members().iter().filter(|it| !members.has_had(it.id));
            roster.extend(told.map(|it| (MemberId(it.id), it.peer_urls.clone())));
        }
        roster
    }

    /// Whether it has caught up, and has a leader that its own log names.
    pub(super) fn knows_its_cluster(&self) -> bool {
        let leader = self.leadership.borrow().leader;
        self.admission.has_caught_up.load(Ordering::Relaxed)
            && leader.is_some_and(|leader| self.roster().contains_key(&leader))
    }
}
