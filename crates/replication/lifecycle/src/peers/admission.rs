//! Whom a running member believes, where callers have no certificates.
//!
//! Anyone can claim a member's id. So the callee calls back at the URLs that it has for that member, and asks for the
//! digest of the caller's [pass](quorate_protocol::Passes). It asks the other members for their URLs too, since it may lag.
//!
//! A member that has moved signs its new URLs with the [key of its disk](quorate_protocol::DiskKey), and is then called back there.
//!
//! A member that has been away may know nobody who still runs. So while no member that it reaches has a leader, it also
//! believes a caller that holds the cluster's key. Only then, since a removed member has that key too.
//! Such belief is provisional, as is any that rests on the list which a new member was given before it had the log.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use futures_util::{StreamExt, stream::FuturesUnordered};
use parking_lot::Mutex;
use quorate_consensus::{LeadershipWatch, Raft, greet};
use quorate_machine::{Level, MemberId};
use quorate_planted::planted;
use quorate_protocol::{Hello, Inquiry, Passes, digest_of};
use quorate_replica::Replica;
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout_at},
};

use crate::{discovery::Surroundings, profile::Profile, settings::Settings};

/// It is less than a caller waits for its first answer.
const INQUIRY_LIMIT: Duration = Duration::from_secs(3);

type Roster = BTreeMap<MemberId, Vec<String>>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Belief {
    Firm,
    /// The caller is checked again once this member [knows better](Admission::knows_its_cluster).
    Provisional,
}

/// The weighing of one caller's claim.
struct Case<'a> {
    ours: &'a Hello,
    claim: &'a Hello,
    /// Some of the URLs that are asked come only from the list that this member joined by.
    rests_on_hearsay: bool,
    /// This member, or one that has answered, has a leader.
    is_led: bool,
}

impl Case<'_> {
    /// Whether this answer, from a URL that the callee has chosen, is the caller's own.
    fn is_confirmed_by(&mut self, answer: &Hello) -> bool {
        self.is_led |= answer.is_serving && self.ours.mismatch(answer).is_none();
        // Release 0.1 has no passes. So until the level rises, anyone can pass for a member that still runs it.
        let is_old = answer.highest_level == Level::ONE && self.claim.highest_level == Level::ONE;
        answer.member == self.claim.member && (answer.pass_digest == digest_of(&self.claim.pass) || is_old)
    }

    /// A caller `may_be_of_the_cluster` if it holds the key, or if this member has too little data to have that.
    fn verdict(&self, is_confirmed: bool, may_be_of_the_cluster: bool) -> Option<Belief> {
        match is_confirmed {
            true if self.rests_on_hearsay => Some(Belief::Provisional),
            true => Some(Belief::Firm),
            false => (!self.is_led && may_be_of_the_cluster).then_some(Belief::Provisional),
        }
    }
}

/// The further URLs at which to look for the subject of an inquiry. A member that is further behind than this one may
/// have one that the subject has left, so it counts only if this one has none.
fn leads<'a>(ours: &Hello, has_urls: bool, answer: &'a Hello) -> &'a [String] {
    let counts = ours.mismatch(answer).is_none() && (!has_urls || answer.applied > ours.applied);
    if counts { &answer.subject_urls } else { &[] }
}

pub(crate) struct Admission {
    pub(crate) settings: Arc<Settings>,
    pub(crate) profile: Arc<Profile>,
    pub(crate) replica: Replica,
    pub(crate) raft: Raft,
    pub(crate) leadership: LeadershipWatch,
    pub(crate) surroundings: Arc<Surroundings>,
    pub(crate) has_caught_up: watch::Receiver<bool>,
    /// The digest of the pass that each member was last believed for, so that a broken connection costs no inquiry.
    pub(crate) digests: Mutex<BTreeMap<MemberId, (Bytes, Belief)>>,
}

impl Admission {
    /// `None` where the caller is not the `member` that it claims to be.
    pub(super) async fn belief_in(&self, member: MemberId, claim: &Hello) -> Option<Belief> {
        let digest = digest_of(&claim.pass);
        let before =
            self.digests.lock().get(&member).filter(|(known, _)| *known == digest).map(|(_, belief)| *belief);
        if before == Some(Belief::Firm) || planted!("believe-any-caller") {
            return Some(Belief::Firm);
        }
        // The leader that this member has may be this very caller, which needs a second connection for a snapshot.
        let has_leader = self.leadership.borrow().leader.is_some();
        let is_led = if before.is_some() { self.knows_its_cluster() } else { has_leader };
        let mut case = Case {
            ours: &self.profile.hello(),
            claim,
            rests_on_hearsay: self.roster_with_hearsay() != self.roster(),
            is_led,
        };
        let moved_to = self.vouched_urls(member, claim);
        let is_confirmed = self.inquire(Some(member), moved_to, |answer| case.is_confirmed_by(answer)).await;
        let belief =
            case.verdict(is_confirmed, self.holds_cluster_key(claim) || self.is_empty_and_listed_by(claim));
        if let Some(belief) =
            belief.filter(|it| *it == Belief::Provisional || claim.highest_level > Level::ONE)
        {
            self.digests.lock().insert(member, (digest, belief));
        }
        belief
    }

    /// The URLs that a caller says it has moved to, if its disk vouches for them. Until its key is known, as just after an
    /// upgrade, this member's own flags must.
    fn vouched_urls<'a>(&self, member: MemberId, claim: &'a Hello) -> &'a [String] {
        let members = self.replica.members();
        let is_in_flags =
            || members.get(member).is_some_and(|it| self.settings.urls_named(&it.name) == claim.peer_urls);
        let is_vouched_for = claim.has_moved && claim.is_signed(&members).unwrap_or_else(is_in_flags);
        if is_vouched_for { &claim.peer_urls } else { &[] }
    }

    /// A new disk may have joined by a list so old that none of it still runs, and has no key yet.
    fn is_empty_and_listed_by(&self, claim: &Hello) -> bool {
        let (identity, state) = (&self.profile.identity, &self.replica.published().state);
        let is_empty = state.cluster_key.is_empty() && !state.has_taken_writes();
        !identity.is_founder() && !identity.has_served && is_empty && claim.listed(identity.member).is_some()
    }

    pub(super) fn holds_cluster_key(&self, claim: &Hello) -> bool {
        let key = self.replica.published().state.cluster_key.clone();
        !key.is_empty() && Passes::of_key(&key).has_issued(&claim.cluster_pass, self.raft.me.member)
    }

    /// Greets `subject` and then the other members, until an answer `suffices`. Returns whether one did.
    pub(super) async fn inquire(
        &self,
        subject: Option<MemberId>,
        moved_to: &[String],
        mut suffices: impl FnMut(&Hello) -> bool,
    ) -> bool {
        let (ours, me, deadline) =
            (self.profile.hello(), self.raft.me.member, Instant::now() + INQUIRY_LIMIT);
        // The question names no member as its sender, or the callee would inquire in its turn.
        let question = &Hello {
            inquiry: Some(Inquiry { asker: me, subject }),
            highest_level: ours.highest_level,
            ..Hello::default()
        };
        let ask = |url: String, delay: Duration| async move {
            if !delay.is_zero() {
                sleep(delay).await;
            }
            greet(&self.settings.dialer, &url, question.clone()).await.map(|(_, answer)| answer)
        };
        let mut roster = self.roster_with_hearsay();
        roster.remove(&me);
        let mut own_urls = subject.and_then(|subject| roster.remove(&subject)).unwrap_or_default();
        own_urls.extend_from_slice(moved_to);
        let others = roster.into_values().chain(self.surroundings.listed_urls()).flatten();
        let mut asked: BTreeSet<String> = own_urls.iter().cloned().chain(others).collect();
        // The others are asked a moment later, since the subject's own answer usually settles it.
        let delay = if own_urls.is_empty() { Duration::ZERO } else { self.settings.timing.retry_interval() };
        let delay_of = |url: &String| if own_urls.contains(url) { Duration::ZERO } else { delay };
        let mut answers: FuturesUnordered<_> =
            asked.iter().map(|url| ask(url.clone(), delay_of(url))).collect();
        while let Ok(Some(answer)) = timeout_at(deadline, answers.next()).await {
            let Ok(answer) = answer else { continue };
            if suffices(&answer) {
                return true;
            }
            let new_urls =
                leads(&ours, !own_urls.is_empty(), &answer).iter().filter(|url| asked.insert((*url).clone()));
            answers.extend(new_urls.map(|url| ask(url.clone(), Duration::ZERO)));
        }
        false
    }

    /// The peer URLs of every member that is listed or has a seat, by this member's log.
    pub(super) fn roster(&self) -> Roster {
        let (members, status) = (self.replica.members(), self.raft.status());
        let seats = status.committed_configuration.seats().chain(status.configuration.seats());
        // Later ones replace earlier ones.
        (seats.map(|(_, seat)| (seat.member, seat.peer_urls.clone())))
            .chain(members.list.iter().map(|it| (MemberId(it.id), it.peer_urls.clone())))
            .collect()
    }

    /// A new member replays old lists, which lack some of those that it was told of when it joined.
    fn roster_with_hearsay(&self) -> Roster {
        let (mut roster, members) = (self.roster(), self.replica.members());
        if !*self.has_caught_up.borrow() {
            let told = self.profile.identity.known_members().iter().filter(|it| !members.has_had(it.id));
            roster.extend(told.map(|it| (MemberId(it.id), it.peer_urls.clone())));
        }
        roster
    }

    /// Whether it has caught up, and has a leader that its own log names.
    pub(super) fn knows_its_cluster(&self) -> bool {
        let leader = self.leadership.borrow().leader;
        *self.has_caught_up.borrow() && leader.is_some_and(|leader| self.roster().contains_key(&leader))
    }
}

#[cfg(test)]
mod tests {
    use quorate_protocol::LogIndex;

    use super::*;
    use crate::samples::{running, urls};

    fn with_pass(id: u64, pass: &'static str) -> Hello {
        let (pass, pass_digest) = (pass.into(), digest_of(pass.as_bytes()));
        Hello { pass, pass_digest, highest_level: Level::TWO, ..running(id, &[1, 2, 3]) }
    }

    /// What m1, which has no leader itself, makes of a claim once it has had these answers.
    fn verdict(claim: &Hello, has_key: bool, answers: &[Hello]) -> Option<Belief> {
        let ours = &running(1, &[1, 2, 3]);
        let mut case = Case { ours, claim, rests_on_hearsay: false, is_led: false };
        let is_confirmed = answers.iter().any(|answer| case.is_confirmed_by(answer));
        case.verdict(is_confirmed, has_key)
    }

    #[test]
    fn a_caller_is_believed_if_its_pass_is_known_at_its_url() {
        let at_the_url = [with_pass(2, "true")];
        assert_eq!(verdict(&with_pass(2, "true"), false, &at_the_url), Some(Belief::Firm));
        assert_eq!(verdict(&with_pass(2, "made up"), false, &at_the_url), None);
        // m2 calls in the name of m3, with its own pass.
        assert_eq!(verdict(&with_pass(3, "true"), false, &at_the_url), None);
        // A caller says that it is of release 0.1, which works only if m2 is.
        let old = running(2, &[1, 2, 3]);
        assert_eq!(verdict(&old, false, &at_the_url), None);
        assert_eq!(verdict(&old, false, std::slice::from_ref(&old)), Some(Belief::Firm));
    }

    #[test]
    fn the_clusters_key_counts_only_where_nobody_has_a_leader() {
        let (unknown, unled) = (with_pass(9, "true"), with_pass(2, "true"));
        assert_eq!(verdict(&unknown, true, &[]), Some(Belief::Provisional));
        assert_eq!(verdict(&unknown, true, std::slice::from_ref(&unled)), Some(Belief::Provisional));
        assert_eq!(verdict(&unknown, true, &[Hello { is_serving: true, ..unled }]), None);
    }

    #[test]
    fn another_members_url_for_the_caller_counts_unless_it_is_older() {
        let at =
            |applied, id| Hello { applied: LogIndex(applied), subject_urls: urls(9), ..running(id, &[1, 2]) };
        assert_eq!(leads(&at(5, 1), true, &at(6, 2)), urls(9));
        assert!(leads(&at(5, 1), true, &at(4, 2)).is_empty());
        assert_eq!(leads(&at(5, 1), false, &at(4, 2)), urls(9));
    }
}
