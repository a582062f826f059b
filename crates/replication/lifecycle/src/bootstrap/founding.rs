//! A member with no data and `--initial-cluster`: it joins the cluster if that exists, and founds it only if not.
//!
//! Founders need no agreement here. They all write the same first entry, and Raft's own election settles the rest.

use std::time::Duration;

use quorate_consensus::Timing;
use quorate_folder::Identity;
use quorate_machine::Member;
use quorate_planted::planted;
use quorate_protocol::Hello;
use tokio::time::{Instant, sleep};
use tracing::info;

use super::{
    census::Census,
    identities::{first_disk, founder},
    starting::Starting,
};
use crate::{error::Error, settings::Settings, waiting::COMPLAINT_INTERVAL};

struct Facts<'a> {
    ours: &'a Hello,
    /// The peer URLs that the flags list for this member.
    peer_urls: &'a [String],
    founders: usize,
    census: &'a Census,
    /// From this member's own backup.
    objection: Option<String>,
    waited: Duration,
    timing: Timing,
}

#[derive(Debug, PartialEq)]
enum Step<'a> {
    /// As that record in that greeting.
    Join(&'a Hello, &'a Member),
    GiveUpAsUnlisted,
    Found,
    /// It could found, but for this objection.
    HoldBack(String),
    Wait,
}

impl<'a> Facts<'a> {
    fn decide(&self) -> Step<'a> {
        let Self { ours, census, .. } = *self;
        if planted!("found-over-a-survivor") && !census.answers.is_empty() {
            return Step::Found;
        }
        if let Some(theirs) = census.newest().or_else(|| census.newest_claim_on(self.peer_urls)) {
            match theirs.listed_at(self.peer_urls) {
                Some(listed) => return Step::Join(theirs, listed),
                None if self.waited > self.timing.request_timeout() => return Step::GiveUpAsUnlisted,
                // Those that were asked may not have applied this member's addition yet.
                None => {}
            }
        }
        // Only those who start from the same state count, and an empty member lets a restored one go first.
        let is_willing = |theirs: &&Hello| theirs.cluster_id.is_some() && self.starts_alike(theirs);
        let willing = 1 + census.answers.iter().filter(is_willing).count();
        let goes_first =
            |theirs: &Hello| theirs.founded || (theirs.founded_on.is_some() && !self.starts_alike(theirs));
        let may_exist = census.any_silent || census.all().chain(&census.claims).any(goes_first);
        if ours.cluster_id.is_none() || !self.has_listened() || may_exist {
            return Step::Wait;
        }
        match self.objection.clone().or_else(|| self.others_objection()) {
            Some(objection) => Step::HoldBack(objection),
            None if willing > self.founders / 2 => Step::Found,
            None => Step::Wait,
        }
    }

    fn starts_alike(&self, theirs: &Hello) -> bool {
        theirs.founded_on == self.ours.founded_on
    }

    /// Survivors that the flags do not name can only make themselves known by calling. A restore need not wait for
    /// them, since it is meant to replace them. And a founder that is already running has listened for all.
    fn has_listened(&self) -> bool {
        self.waited >= self.timing.listening_time()
            || self.ours.founded_on.is_some()
            || self.census.answers.iter().any(|theirs| theirs.member.is_some())
    }

    fn others_objection(&self) -> Option<String> {
        let objectors = self.census.answers.iter().filter(|theirs| theirs.objects_to_founding);
        let urls = Vec::from_iter(objectors.flat_map(|theirs| theirs.peer_urls.clone())).join(", ");
        (!urls.is_empty() && self.ours.founded_on.is_none())
            .then(|| format!("the backup of the member at {urls} may hold data; its log says what to do"))
    }

    fn obstacles(&self) -> Vec<String> {
        let unlike = self.census.answers.iter().filter(|theirs| !self.starts_alike(theirs));
        let describe = |theirs: &Hello| {
            format!("{}: only one of it and this member starts on etcd's files", theirs.address())
        };
        self.census.obstacles.iter().cloned().chain(unlike.map(describe)).collect()
    }
}

/// Waits for as long as it takes.
pub(super) async fn found_or_join(settings: &Settings, starting: &Starting) -> Result<Identity, Error> {
    let (as_founder, me) = founder(settings)?;
    if settings.initial_state.as_ref().is_some_and(|initial| initial.is_sole || settings.force_new_cluster) {
        return Ok(as_founder);
    }
    let (founders, timing, ours, started) =
        (as_founder.members.len(), settings.timing, &starting.hello(), Instant::now());
    let others: Vec<Member> =
        as_founder.members.iter().filter(|member| member.id != me.id).cloned().collect();
    let mut next_complaint = started + (2 * timing.election_timeout).min(COMPLAINT_INTERVAL);
    let mut pause = Duration::from_millis(10);
    loop {
        let census = &Census::take(settings, starting, ours.cluster_id, &others).await;
        let (objection, waited) = (starting.objection(), started.elapsed());
        let facts = Facts { ours, peer_urls: &me.peer_urls, founders, census, objection, waited, timing };
        let (reason, obstacles) = match facts.decide() {
            Step::Join(theirs, listed) => {
                info!("joining a cluster that is already founded");
                return Ok(first_disk(theirs, listed, &as_founder));
            }
            Step::GiveUpAsUnlisted => {
                return Err(Error::new(format!(
                    "the cluster has no member with the peer URLs {}; add it with `etcdctl member add` first",
                    me.peer_urls.join(",")
                )));
            }
            Step::Found => {
                info!(members = founders, "founding a new cluster");
                return Ok(as_founder);
            }
            Step::HoldBack(objection) => ("not founding a cluster", vec![objection]),
            Step::Wait => ("waiting for the other members of --initial-cluster", facts.obstacles()),
        };
        if Instant::now() >= next_complaint {
            settings.waiting.report(reason, &obstacles);
            next_complaint += COMPLAINT_INTERVAL;
        }
        sleep(pause).await;
        // It slows down only once it has listened, so that founders who start together also found together.
        if facts.has_listened() {
            pause = pause.mul_f64(1.1).min(Duration::from_millis(500));
        }
    }
}

#[cfg(test)]
mod tests {
    use quorate_protocol::StateDigest;

    use super::*;
    use crate::samples::{SECOND, TIMING, empty, member, running};

    /// Member 1 of three, once it has waited so many seconds.
    fn after<'a>(seconds: u32, ours: &'a Hello, census: &'a Census) -> Step<'a> {
        let (peer_urls, waited) = (&ours.peer_urls, seconds * SECOND);
        Facts { ours, peer_urls, founders: 3, census, objection: None, waited, timing: TIMING }.decide()
    }

    fn answers(answers: impl Into<Vec<Hello>>) -> Census {
        Census { answers: answers.into(), ..Census::default() }
    }

    #[test]
    fn three_start_one_after_another() {
        // m1 is alone, and no wait is long enough.
        assert_eq!(after(60, &empty(1), &answers([])), Step::Wait);
        // m2 starts. They are a majority, but m2 has not yet given survivors time to call.
        assert_eq!(after(0, &empty(2), &answers([empty(1)])), Step::Wait);
        // m1 has, and founds.
        assert_eq!(after(60, &empty(1), &answers([empty(2)])), Step::Found);
        // m2 sees m1 run without a leader, and founds too.
        let founder = Hello { founded: false, birth: None, ..running(1, &[]) };
        assert_eq!(after(0, &empty(2), &answers([founder])), Step::Found);
        // m3 starts after their election, and joins.
        let elected = running(1, &[1, 2, 3]);
        assert_eq!(after(0, &empty(3), &answers([elected.clone()])), Step::Join(&elected, &member(3)));
    }

    #[test]
    fn two_that_were_wiped_found_nothing_beside_a_survivor() {
        // m3 takes connections, but is paused.
        assert_eq!(after(60, &empty(1), &Census { any_silent: true, ..answers([empty(2)]) }), Step::Wait);
        // It restarts, and says that it has data before it has read it.
        let starting = Hello { founded: true, ..empty(3) };
        assert_eq!(after(60, &empty(1), &answers([empty(2), starting])), Step::Wait);
        // It runs.
        let survivor = running(3, &[1, 2, 3]);
        assert_eq!(
            after(60, &empty(1), &answers([empty(2), survivor.clone()])),
            Step::Join(&survivor, &member(1))
        );
    }

    #[test]
    fn a_callers_word_stops_a_founding_and_counts_only_where_no_known_member_runs() {
        let (claim, known) = (running(9, &[1, 9]), running(2, &[1, 2, 3]));
        let called = |claim: &Hello, answer| Census { claims: vec![claim.clone()], ..answers([answer]) };
        assert_eq!(after(60, &empty(1), &called(&running(9, &[9]), empty(2))), Step::Wait);
        assert_eq!(after(60, &empty(1), &called(&claim, empty(2))), Step::Join(&claim, &member(1)));
        assert_eq!(after(60, &empty(1), &called(&claim, known.clone())), Step::Join(&known, &member(1)));
    }

    #[test]
    fn one_that_was_never_added_is_told_so_once_the_addition_cannot_be_on_its_way() {
        let census = answers([running(2, &[2, 3])]);
        assert_eq!(after(1, &empty(1), &census), Step::Wait);
        assert_eq!(after(8, &empty(1), &census), Step::GiveUpAsUnlisted);
    }

    #[test]
    fn empty_members_let_a_restore_or_a_backup_go_first() {
        let restored = |id| Hello { founded_on: Some(StateDigest(5)), ..empty(id) };
        assert_eq!(after(60, &empty(1), &answers([empty(2), restored(3)])), Step::Wait);
        let objector = Hello { objects_to_founding: true, ..empty(2) };
        assert!(matches!(after(60, &empty(1), &answers([objector.clone()])), Step::HoldBack(_)));
        // Two that were restored alike found at once, whatever a third's backup holds.
        assert_eq!(after(0, &restored(1), &answers([objector, restored(3)])), Step::Found);
    }

    #[test]
    fn one_that_was_told_only_to_join_never_founds() {
        let joiner = Hello { cluster_id: None, ..empty(1) };
        assert_eq!(after(60, &joiner, &answers([empty(2), empty(3)])), Step::Wait);
    }
}
