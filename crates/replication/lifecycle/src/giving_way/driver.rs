//! Holding each greeting of a related cluster against the reasons to give way.

use std::sync::Arc;

use quorate_consensus::LeadershipWatch;
use quorate_protocol::Hello;
use quorate_replica::{Halt, Replica};
use quorate_wal::Reader;

use super::{
    lone_founder::{self, Step},
    recoveries, restores,
    situation::Situation,
};
use crate::{
    error::{Error, Kind},
    profile::Profile,
    settings::Settings,
};

pub(crate) struct GivingWay {
    pub(crate) settings: Arc<Settings>,
    pub(crate) profile: Arc<Profile>,
    pub(crate) replica: Replica,
    pub(crate) log: Reader,
    pub(crate) leadership: LeadershipWatch,
    pub(crate) halt: Halt,
}

impl GivingWay {
    /// For a greeting that is believed. Returns whether the member has halted.
    pub(crate) fn heed(&self, theirs: &Hello) -> bool {
        self.heed_recovery(theirs);
        if let Some(reason) = restores::reason_to_give_way(self.situation(), &self.profile.hello(), theirs) {
            let problem = format!("{reason}, at {}", theirs.address());
            self.halt.report(Error::of_kind(Kind::LeftBehind(Box::new(theirs.clone())), problem));
        }
        self.halt.is_reported()
    }

    /// A member that has a leader never gives way, since that may have acknowledged writes which it has yet to apply.
    /// Nor does one stop here for writes of its own, since it may be in no more than an election.
    pub(crate) fn heed_recovery(&self, theirs: &Hello) {
        if self.leadership.borrow().leader.is_none()
            && let Some(birth) = self.profile.birth()
            && let Some(error) = recoveries::verdict(&self.settings, &self.replica, &self.log, birth, theirs)
            && error.kind != Kind::Final
        {
            self.halt.report(error);
        }
    }

    /// For a caller that cannot be checked, since a lone founder knows of nobody to ask.
    pub(crate) fn heed_elder(&self, claim: Hello, is_certified: bool) {
        let problem = format!(
            "this member founded a new cluster on an empty folder, but belongs to an older one that still runs at {}",
            claim.address()
        );
        match lone_founder::decide(self.situation(), &self.profile.hello(), &claim, is_certified) {
            Step::GoOn => {}
            Step::GiveWay => self.halt.report(Error::of_kind(Kind::FoundedTwice(Box::new(claim)), problem)),
            Step::Stop => self.halt.report(Error::new(format!(
                "{problem}, by that caller's word; if it is true, move the folder {:?} aside to rejoin, or keep its data by \
                 starting once with --force-new-cluster, and otherwise close the peer port to that caller",
                self.settings.places.member.path()
            ))),
        }
    }

    fn situation(&self) -> Situation {
        let (identity, state) = (&self.profile.identity, &self.replica.published().state);
        Situation {
            has_leader: self.leadership.borrow().leader.is_some(),
            has_been_led: self.profile.has_been_led(),
            has_taken_writes: state.has_taken_writes(),
            has_served: identity.has_served,
            is_founder: identity.is_founder(),
            is_lone_founder: identity.founded_alone && state.members.list.len() == 1,
            uptime: self.profile.uptime(),
        }
    }
}
