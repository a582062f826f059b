//! Which addresses lead to the cluster, and which of them is best. It has no clock or socket.

use std::{collections::BTreeMap, time::Duration};

use quorate_net::Endpoint;
use quorate_proto::{
    etcdserverpb::Member,
    quoratepb::{Role, StandingResponse},
};
use tracing::{info, warn};

use crate::probe::{Answer, Report};

const MOST_LEARNED_ROUTES: usize = 64;

/// The best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Health {
    Serving,
    Alive,
    /// Unfit once, as all members are during an election.
    Faltering,
    Unfit,
    Unknown,
    Down,
    /// Never used: it is, or may be, of another cluster.
    Foreign,
}

impl Health {
    /// For the log.
    fn name(self) -> &'static str {
        match self {
            Self::Serving => "serving",
            Self::Alive => "alive",
            Self::Faltering => "faltering",
            Self::Unfit => "unfit",
            Self::Unknown => "unknown",
            Self::Down => "down",
            Self::Foreign => "foreign",
        }
    }
}

struct Route {
    health: Health,
    /// The least of late, since load only ever adds to it.
    round_trip: Duration,
    /// The member that advertises it, unless the operator gave it.
    learned_for: Option<u64>,
    /// The last that it has told.
    standing: Option<StandingResponse>,
}

impl Route {
    fn new(health: Health, learned_for: Option<u64>) -> Self {
        Self { health, round_trip: Duration::MAX, learned_for, standing: None }
    }

    /// Whether its cluster takes no writes, and never will unless it is promoted.
    fn is_off_duty(&self, epoch: u64) -> bool {
        let standing = self.standing.unwrap_or_default();
        standing.epoch < epoch || matches!(standing.role(), Role::Standby | Role::Superseded)
    }

    /// One that has never answered may be a standby or an old primary by the time that it takes a connection.
    fn is_usable(&self, epoch: u64) -> bool {
        let has_answered = self.standing.is_some() || self.health < Health::Unknown;
        let is_fenced = self.standing.is_some_and(|standing| standing.role() == Role::Fenced);
        has_answered && !is_fenced && !self.is_off_duty(epoch) && self.health != Health::Foreign
    }
}

pub(crate) struct Routes {
    all: BTreeMap<Endpoint, Route>,
    cluster_id: Option<u64>,
    /// The highest that a cluster has been promoted to. It never falls.
    epoch: u64,
}

impl Routes {
    pub(crate) fn new(given: &[Endpoint]) -> Self {
        let all = given.iter().map(|url| (url.clone(), Route::new(Health::Unknown, None))).collect();
        Self { all, cluster_id: None, epoch: 0 }
    }

    pub(crate) fn urls(&self) -> Vec<Endpoint> {
        self.all.keys().cloned().collect()
    }

    /// In the order in which a new connection should try them.
    pub(crate) fn ranked(&self) -> Vec<Endpoint> {
        let mut usable: Vec<_> = self.all.iter().filter(|(_, route)| route.is_usable(self.epoch)).collect();
        usable.sort_by_key(|(_, route)| (route.health, route.round_trip));
        usable.into_iter().map(|(url, _)| url.clone()).collect()
    }

    pub(crate) fn has_a_live_one(&self) -> bool {
        self.best_health() < Health::Unknown
    }

    pub(crate) fn has_a_serving_one(&self) -> bool {
        self.best_health() == Health::Serving
    }

    pub(crate) fn has_heard_all(&self) -> bool {
        self.all.values().all(|route| route.health != Health::Unknown)
    }

    /// Closing a connection fails its calls, so it takes a better member to go to.
    pub(crate) fn should_leave(&self, url: &Endpoint) -> bool {
        match self.all.get(url).filter(|route| !route.is_off_duty(self.epoch)).map(|route| route.health) {
            None | Some(Health::Foreign) => true,
            Some(Health::Down) => self.has_a_live_one(),
            Some(Health::Unfit) => self.has_a_serving_one(),
            Some(_) => false,
        }
    }

    fn best_health(&self) -> Health {
        let usable = self.all.values().filter(|route| route.is_usable(self.epoch));
        usable.map(|route| route.health).min().unwrap_or(Health::Down)
    }

    /// Returns whether connections should think again.
    pub(crate) fn record(&mut self, url: &Endpoint, Report { answer, standing, took }: Report) -> bool {
        let Some(&Route { health: old, learned_for, standing: old_standing, .. }) = self.all.get(url) else {
            return false;
        };
        // A standby has an id of its own until it has a copy.
        let told_id =
            standing.filter(|it| it.role() != Role::Standby).map(|it| it.cluster_id).filter(|id| *id != 0);
        // For good: clients that met another cluster's revisions would take them for their own.
        let is_stranger = told_id.is_some_and(|id| id != *self.cluster_id.get_or_insert(id));
        let (health, reason) = match &answer {
            _ if is_stranger => {
                (Health::Foreign, "another cluster answers; to use it, restart the gateway and its clients")
            }
            // A member that advertises `localhost` on another machine must not lead to whatever runs here.
            Answer::Members(list)
                if learned_for.is_some_and(|id| id != list.header.unwrap_or_default().member_id) =>
            {
                (Health::Foreign, "another member answers")
            }
            Answer::Members(_) => (Health::Serving, ""),
            _ if old == Health::Foreign && (learned_for.is_some() || told_id.is_none()) => return false,
            Answer::Denied => (Health::Serving, ""),
            Answer::Unfit(reason) if matches!(old, Health::Faltering | Health::Unfit) => {
                (Health::Unfit, &reason[..])
            }
            Answer::Unfit(reason) => (Health::Faltering, &reason[..]),
            Answer::Unclear(reason) => (Health::Alive, &reason[..]),
            Answer::Silent(reason) => (Health::Down, &reason[..]),
        };
        match health {
            _ if health == old => {}
            Health::Serving => info!(endpoint = %url, "a member is serving"),
            _ => warn!(endpoint = %url, state = health.name(), reason, "a member is not known to be serving"),
        }
        let promoted = standing.filter(|it| it.role() != Role::Standby && health != Health::Foreign);
        if let Some(promoted) = promoted.filter(|promoted| promoted.epoch > self.epoch) {
            info!(endpoint = %url, epoch = promoted.epoch, "moving to a cluster that has been promoted");
            self.epoch = promoted.epoch;
        }
        if let Some(old) = promoted
            .filter(|it| it.epoch < self.epoch && it.role() == Role::Primary && standing != old_standing)
        {
            let remedy = "if it was restored from a backup, restart the gateway";
            warn!(endpoint = %url, epoch = old.epoch, remedy, "a cluster from before a promotion answers, and is not used");
        }
        let standing = standing.or(old_standing);
        if let Some(route) = self.all.get_mut(url) {
            (route.health, route.standing) = (health, standing);
            route.round_trip = took.min(route.round_trip.saturating_add(route.round_trip / 8));
        }
        // One list at a time, or a member that lags would have routes come and go.
        let has_lost_routes = match &answer {
            Answer::Members(list) if self.ranked().first() == Some(url) => self.learn(url, &list.members),
            _ => false,
        };
        health != old || standing != old_standing || has_lost_routes
    }

    /// Returns whether it dropped any.
    fn learn(&mut self, source: &Endpoint, members: &[Member]) -> bool {
        let voters = members.iter().filter(|member| !member.is_learner);
        let urls = voters.flat_map(|member| member.client_ur_ls.iter().map(|url| (url, member.id)));
        let urls = urls.filter_map(|(url, member)| Some((url.parse::<Endpoint>().ok()?, member)));
        // What clients send must suit every route, and a socket file is only of use on its own machine.
        let urls = urls.filter(|(url, _)| url.is_tls() == source.is_tls() && !url.is_unix());
        let advertised: Vec<(Endpoint, u64)> = urls.take(MOST_LEARNED_ROUTES).collect();
        let is_gone = |url: &Endpoint, route: &mut Route| {
            route.learned_for.is_some_and(|member| !advertised.contains(&(url.clone(), member)))
        };
        let dropped = self.all.extract_if(.., is_gone).count();
        for (url, member) in advertised {
            self.all.entry(url).or_insert(Route::new(Health::Foreign, Some(member)));
        }
        dropped > 0
    }
}

#[cfg(test)]
mod tests {
    use quorate_proto::etcdserverpb::{MemberListResponse, ResponseHeader};

    use super::*;

    fn url(member: u64) -> Endpoint {
        format!("http://m{member}:2379").parse().unwrap()
    }

    fn list(cluster_id: u64, member_id: u64, members: &[u64]) -> Answer {
        let member = |&id: &u64| Member { id, client_ur_ls: vec![url(id).to_string()], ..Member::default() };
        let header = Some(ResponseHeader { cluster_id, member_id, ..ResponseHeader::default() });
        Answer::Members(MemberListResponse { header, members: members.iter().map(member).collect() })
    }

    fn hear(routes: &mut Routes, member: u64, milliseconds: u64, answer: Answer) {
        let standing = match &answer {
            Answer::Members(list) => Some(list.header.unwrap().cluster_id),
            Answer::Silent(_) => None,
            _ => Some(0),
        };
        let standing =
            standing.map(|cluster_id| StandingResponse { cluster_id, ..StandingResponse::default() });
        routes.record(&url(member), Report { answer, standing, took: Duration::from_millis(milliseconds) });
    }

    fn hear_standing(routes: &mut Routes, member: u64, role: Role, cluster_id: u64, epoch: u64) {
        let standing = Some(StandingResponse { role: role.into(), cluster_id, epoch, ..Default::default() });
        routes.record(&url(member), Report { answer: Answer::Denied, standing, took: Duration::ZERO });
    }

    #[test]
    fn a_standby_is_used_once_it_is_promoted_and_its_source_never_again() {
        let mut routes = Routes::new(&[1, 2, 3].map(url));
        hear_standing(&mut routes, 2, Role::Standby, 9, 0);
        hear_standing(&mut routes, 1, Role::Primary, 7, 0);
        hear(&mut routes, 3, 1, Answer::Silent(String::new()));
        assert_eq!(routes.ranked(), [url(1)]);
        hear_standing(&mut routes, 1, Role::Fenced, 7, 0);
        assert_eq!((routes.ranked(), routes.should_leave(&url(1))), (vec![], false));
        hear_standing(&mut routes, 3, Role::Primary, 8, 5);
        hear_standing(&mut routes, 2, Role::Primary, 7, 1);
        assert_eq!((routes.ranked(), routes.should_leave(&url(1))), (vec![url(2)], true));
        hear(&mut routes, 2, 1, Answer::Silent(String::new()));
        hear_standing(&mut routes, 1, Role::Primary, 7, 0);
        assert_eq!(routes.ranked(), [url(2)]);
        hear_standing(&mut routes, 1, Role::Primary, 7, 2);
        assert_eq!(routes.ranked(), [url(1)]);
    }

    #[test]
    fn the_nearest_healthy_member_comes_first_and_an_election_moves_nobody() {
        let mut routes = Routes::new(&[1, 2, 3].map(url));
        for (member, milliseconds) in [(1, 9), (2, 1), (3, 5), (2, 400)] {
            hear(&mut routes, member, milliseconds, Answer::Denied);
        }
        assert_eq!(routes.ranked(), [2, 3, 1].map(url));
        hear(&mut routes, 2, 1, Answer::Unfit(String::new()));
        assert_eq!((routes.ranked(), routes.should_leave(&url(2))), ([3, 1, 2].map(url).into(), false));
        hear(&mut routes, 2, 1, Answer::Unfit(String::new()));
        assert!(routes.should_leave(&url(2)));
        for member in [1, 2, 3] {
            hear(&mut routes, member, 1500, Answer::Silent(String::new()));
        }
        assert!(!routes.should_leave(&url(2)), "there is nowhere to go");
    }

    #[test]
    fn an_advertised_address_is_used_once_its_member_answers_there() {
        let mut routes = Routes::new(&[url(1)]);
        hear(&mut routes, 1, 1, list(7, 1, &[1, 2, 3, 4, 5]));
        hear(&mut routes, 2, 2, list(7, 2, &[1, 2]));
        hear(&mut routes, 3, 2, list(8, 3, &[3]));
        hear(&mut routes, 4, 2, list(7, 1, &[1]));
        hear(&mut routes, 5, 2, Answer::Denied);
        assert_eq!((routes.ranked(), routes.urls().len()), ([1, 2].map(url).into(), 5));
        hear(&mut routes, 1, 1, list(7, 1, &[3]));
        assert_eq!((routes.urls(), routes.should_leave(&url(2))), ([1, 3].map(url).into(), true));
    }

    #[test]
    fn another_cluster_is_not_used_even_once_the_first_is_gone() {
        let mut routes = Routes::new(&[1, 2].map(url));
        hear(&mut routes, 1, 5, list(7, 1, &[1]));
        hear(&mut routes, 2, 1, list(8, 2, &[2]));
        assert_eq!(routes.ranked(), [url(1)]);
        hear(&mut routes, 1, 5, Answer::Silent(String::new()));
        hear(&mut routes, 2, 1, list(8, 2, &[2]));
        assert_eq!(routes.ranked(), [url(1)]);
        hear(&mut routes, 1, 5, list(8, 1, &[1]));
        assert_eq!((routes.ranked(), routes.should_leave(&url(1))), (vec![], true));
    }
}
