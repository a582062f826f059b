//! A replica without data under `--discover`: it waits to be enlisted, or agrees with others on a founding.
//!
//! Each seeker that finds only seekers *backs* the lowest in rank. One that has enough backers founds a cluster with
//! seats for them, under the ids that they showed. A seeker draws a new id when it turns to another, and takes only the
//! seat of its present one. So it sits in one founding at most, and one that its backers have left can elect nobody.

use std::collections::BTreeSet;

use quorate_folder::{Identity, InitialState};
use quorate_machine::{Level, Machine, Member, MemberId};
use quorate_planted::planted;
use quorate_protocol::{ClusterId, Hello, Nonce, Outdated, Passes, Seeker, StateDigest, Term};
use quorate_runtime::random_id;
use tokio::time::{Instant, sleep};
use tracing::info;

use super::{
    identities::{first_disk, founder_on},
    starting::Starting,
};
use crate::{
    error::Error,
    giving_way::comes_after,
    settings::{Discovery, Route, Settings},
    survey::Survey,
    waiting::COMPLAINT_INTERVAL,
};

/// What a seeker has heard in one round, itself left out.
#[derive(Default)]
struct Heard {
    survey: Survey,
    /// Callers with a certificate.
    callers: Vec<Hello>,
    /// Callers without one that say they have data. They are not believed, but if one speaks the truth, founding
    /// would make a second cluster.
    claims: Vec<Hello>,
}

impl Heard {
    fn believed(&self) -> impl Iterator<Item = &Hello> {
        self.survey.greetings().chain(&self.callers)
    }
}

fn is_newcomer(theirs: &Hello) -> bool {
    theirs.seeker.as_ref().is_some_and(|seeker| !seeker.has_seen_cluster)
}

/// What a seeker keeps from one round to the next.
struct Search {
    me: Seeker,
    peer_urls: Vec<String>,
    size: usize,
    /// The last seeker that it has backed, even if it backs nobody just now.
    backed: Option<Nonce>,
    /// Those who backed it in the last round, if they were enough.
    backers: Option<Vec<Member>>,
}

impl Search {
    /// The record that has been made for this seeker, in the greeting with the newest list that has one.
    fn place<'a>(&self, heard: &'a Heard) -> Option<(&'a Hello, &'a Member)> {
        let places = heard
            .believed()
            .filter_map(|theirs| Some((theirs, theirs.members.iter().rfind(|it| self.me.is(it))?)));
        places.max_by_key(|(theirs, _)| theirs.applied)
    }

    /// Whether all replicas have answered, and none of them has ever known of a cluster. It remembers any that it hears of.
    fn finds_no_cluster(&mut self, heard: &Heard) -> bool {
        let all = || heard.believed().chain(&heard.claims);
        self.me.has_seen_cluster |= all().any(Hello::has_been_led);
        let is_all_heard = heard.survey.obstacles.is_empty() || planted!("found-despite-silence");
        is_all_heard && !self.me.has_seen_cluster && all().all(is_newcomer)
    }

    /// Backs the lowest rank, or nobody unless it `may_found`. Returns the founders if the same have backed this seeker
    /// in two rounds running, since only then was there an instant at which they all did.
    fn back(&mut self, heard: &Heard, may_found: bool, new_id: MemberId) -> Option<Vec<Member>> {
        let ranks = heard.believed().filter_map(|theirs| theirs.seeker.as_ref()).map(|seeker| seeker.rank);
        self.me.backs = may_found.then(|| ranks.fold(self.me.rank, Nonce::min));
        if self.me.backs.is_some() && std::mem::replace(&mut self.backed, self.me.backs) != self.me.backs {
            self.me.id = new_id;
        }
        let now = self.founders(&heard.survey);
        std::mem::replace(&mut self.backers, now).filter(|before| Some(before) == self.backers.as_ref())
    }

    /// Sorted by id, if it has enough backers. All that answer must back it: one that the lookup hides it from does
    /// not believe its calls, and may be about to found with others.
    fn founders(&self, survey: &Survey) -> Option<Vec<Member>> {
        let others =
            survey.greetings().filter_map(|theirs| Some((theirs.seeker.as_ref()?, &theirs.peer_urls)));
        let mut founders: Vec<Member> = Vec::new();
        for (seeker, peer_urls) in [(&self.me, &self.peer_urls)].into_iter().chain(others) {
            if seeker.backs != Some(self.me.rank) {
                return None;
            }
            if founders.iter().all(|other| other.name != seeker.name) {
                let (name, peer_urls) = (seeker.name.clone(), peer_urls.clone());
                founders.push(Member { id: seeker.id.0, name, peer_urls, ..Member::default() });
            }
        }
        founders.truncate(self.size);
        founders.sort_by_key(|member| member.id);
        (founders.len() == self.size).then_some(founders)
    }

    fn reason_to_wait(&self, heard: &Heard) -> String {
        let seekers =
            || heard.survey.greetings().filter_map(|theirs| theirs.seeker.as_ref()).chain([&self.me]);
        let found: BTreeSet<&str> = seekers().map(|seeker| &seeker.name[..]).collect();
        if self.me.has_seen_cluster || !heard.believed().all(is_newcomer) {
            "waiting for a place in the cluster, whose members must find this replica by --discover; if it has lost a \
             majority for good, run `quorate recover`"
                .into()
        } else if found.len() >= self.size && heard.survey.obstacles.is_empty() {
            let hesitant =
                Vec::from_iter(seekers().filter(|it| it.backs.is_none()).map(|it| &it.name[..])).join(", ");
            format!("waiting for the replicas to agree; those that hesitate log why: {hesitant}")
        } else {
            let (size, found) = (self.size, Vec::from_iter(found).join(", "));
            format!(
                "waiting for more replicas, each with a name of its own; it wants {size} and has found {found}"
            )
        }
    }
}

/// Waits for as long as it takes. A founder also gets the state to make its disk from.
pub(super) async fn seek(
    settings: &Settings,
    discovery: &Discovery,
    starting: &Starting,
    has_seen_cluster: bool,
) -> Result<(Identity, Option<InitialState>), Error> {
    let (rank, id, name) = (Nonce(random_id()), MemberId(random_id()), settings.name.clone());
    let me = Seeker { rank, id, name, backs: None, has_seen_cluster };
    let mut search = Search {
        me,
        peer_urls: settings.advertised_peer_urls(),
        size: discovery.size,
        backed: None,
        backers: None,
    };
    let (timing, mut hearsay, mut is_spare) = (settings.timing, BTreeSet::new(), false);
    let (started, mut next_complaint) = (Instant::now(), Instant::now() + COMPLAINT_INTERVAL);
    loop {
        let heard = listen(settings, discovery, starting, &search.me, hearsay).await?;
        if let Some((theirs, listed)) = search.place(&heard) {
            info!("taking a place in the cluster");
            return Ok((first_disk(theirs, listed, &Identity::default()), None));
        }
        let named = heard.believed().flat_map(|theirs| &theirs.members).map(|member| &member.peer_urls);
        hearsay =
            heard.callers.iter().map(|theirs| &theirs.peer_urls).chain(named).flatten().cloned().collect();
        is_spare = publish_routes(discovery, &heard.survey, &starting.passes, is_spare);

        let finds_no_cluster = search.finds_no_cluster(&heard);
        let objection = match finds_no_cluster {
            true => objection(settings, discovery, starting, &heard.survey).await,
            false => None,
        };
        let founders = search.back(&heard, finds_no_cluster && objection.is_none(), MemberId(random_id()));
        // Members that its lookup leaves out must have had time to call.
        if let Some(founders) = founders.filter(|_| started.elapsed() > timing.listening_time()) {
            info!(members = founders.len(), "founding a new cluster");
            let initial = empty_state(search.me.id, founders);
            return Ok((founder_on(&initial, settings)?.0, Some(initial)));
        }

        let is_served = !discovery.serving.borrow().is_empty();
        if Instant::now() >= next_complaint && !is_served {
            match &objection {
                Some(problem) => {
                    settings.waiting.report("not founding a cluster", std::slice::from_ref(problem))
                }
                None => settings.waiting.report(&search.reason_to_wait(&heard), &heard.survey.obstacles),
            }
            next_complaint = Instant::now() + COMPLAINT_INTERVAL;
        }
        sleep(timing.election_timeout / if is_served || objection.is_some() { 2 } else { 10 }).await;
    }
}

async fn listen(
    settings: &Settings,
    discovery: &Discovery,
    starting: &Starting,
    me: &Seeker,
    hearsay: BTreeSet<String>,
) -> Result<Heard, Error> {
    let ours = starting.seek_as(me.clone(), settings);
    let is_other = |theirs: &Hello| theirs.seeker.as_ref().is_none_or(|seeker| seeker.rank != me.rank);
    let mut survey = Survey::take(settings, discovery, &ours, hearsay).await;
    survey.answers.retain(|(_, theirs)| is_other(theirs));
    survey.greetings().try_for_each(|theirs| Outdated::check(&ours, theirs))?;
    let [mut callers, mut claims] =
        [&starting.callers, &starting.claims].map(|it| it.within(2 * settings.timing.election_timeout));
    callers.retain(|theirs| theirs.replica_set == ours.replica_set && is_other(theirs));
    claims.retain(|theirs| theirs.replica_set == ours.replica_set && theirs.seeker.is_none());
    Ok(Heard { survey, callers, claims })
}

/// What speaks against a founding apart from the other replicas: this one's backup, or the founding record.
async fn objection(
    settings: &Settings,
    discovery: &Discovery,
    starting: &Starting,
    survey: &Survey,
) -> Option<String> {
    let recorded = match &discovery.record {
        Some(record) if survey.answers.len() + 1 >= discovery.size => match record.ask(settings.timing, None).await {
            Ok(id) => id.map(|id| {
                format!(
                    "{} says that the cluster {id} has been founded; if all its data is gone, start one replica from \
                     a backup, or delete that record to begin empty",
                    record.name
                )
            }),
            Err(problem) => Some(problem),
        },
        _ => None,
    };
    starting.objection().or(recorded)
}

/// Returns whether this replica is a spare, which it becomes only once the cluster has all its members. One that the
/// cluster still needs must not look ready, or a rollout would stop the next member.
fn publish_routes(discovery: &Discovery, survey: &Survey, passes: &Passes, was_spare: bool) -> bool {
    let serving = || survey.answers.iter().filter(|(_, theirs)| theirs.is_serving);
    let is_full = serving().map(|(_, theirs)| theirs.member).collect::<BTreeSet<_>>().len() >= discovery.size;
    if is_full && !was_spare {
        info!("the cluster has all its members, so this replica forwards its clients to them");
    }
    let route = |(url, theirs): &(String, Hello)| Route {
        peer_url: url.clone(),
        pass: theirs
            .member
            .filter(|_| theirs.highest_level > Level::ONE)
            .map(|member| passes.pass_for(member)),
    };
    let routes: Vec<_> = serving().map(route).filter(|_| is_full || was_spare).collect();
    discovery.serving.send_if_modified(|old| std::mem::replace(old, routes.clone()) != routes);
    is_full || was_spare
}

/// The founder alone starts on this state, so its log is ahead and only it can become the first leader.
fn empty_state(member: MemberId, members: Vec<Member>) -> InitialState {
    InitialState {
        cluster_id: ClusterId(random_id()),
        member,
        members,
        digest: StateDigest(random_id()),
        term: Term(0),
        import: Box::new(|folder| Machine::empty(folder).map_err(|fault| fault.to_string())),
        etcd_log: None,
        is_sole: true,
    }
}

/// For a restored replica: whether another has been restored from the same data, and founds in its place.
pub(super) async fn finds_an_earlier_restore(
    settings: &Settings,
    discovery: &Discovery,
    starting: &Starting,
) -> bool {
    let (ours, timing, started) = (starting.hello(), settings.timing, Instant::now());
    loop {
        let survey = Survey::take(settings, discovery, &ours, BTreeSet::new()).await;
        // A restored replica that has founded counts as serving, since it needs no other's vote.
        let as_serving = |theirs: &Hello| Hello {
            is_serving: theirs.founded || theirs.member.is_some(),
            ..theirs.clone()
        };
        if survey.greetings().any(|theirs| comes_after(&ours, &as_serving(theirs))) {
            return true;
        }
        let patience =
            if survey.obstacles.is_empty() { timing.listening_time() } else { timing.request_timeout() };
        if started.elapsed() > patience {
            return false;
        }
        sleep(timing.election_timeout / 10).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::{running, urls};

    /// Replica N has rank N, and wants a cluster of three.
    fn replica(number: u64) -> Search {
        let me = Seeker { rank: Nonce(number), name: format!("m{number}"), ..Seeker::default() };
        Search { me, peer_urls: urls(number), size: 3, backed: None, backers: None }
    }

    fn greeting(search: &Search) -> Hello {
        Hello { seeker: Some(search.me.clone()), peer_urls: search.peer_urls.clone(), ..Hello::default() }
    }

    fn answers(greetings: impl IntoIterator<Item = Hello>) -> Heard {
        let answers = greetings.into_iter().map(|theirs| (theirs.peer_urls[0].clone(), theirs)).collect();
        Heard { survey: Survey { answers, ..Survey::default() }, ..Heard::default() }
    }

    /// Returns the founders, if it founds.
    fn round(search: &mut Search, heard: &Heard) -> Option<Vec<Member>> {
        let may_found = search.finds_no_cluster(heard);
        search.back(heard, may_found, MemberId(random_id()))
    }

    #[test]
    fn the_lowest_rank_founds_once_all_have_backed_it_twice() {
        let [mut one, mut two, mut three] = [1, 2, 3].map(replica);
        // m1 hears that the others back nobody yet.
        assert_eq!(round(&mut one, &answers([&two, &three].map(greeting))), None);
        // Each of them hears of m1, and backs it.
        assert_eq!(round(&mut two, &answers([&one, &three].map(greeting))), None);
        assert_eq!(round(&mut three, &answers([&one, &two].map(greeting))), None);
        assert_eq!([two.me.backs, three.me.backs], [Some(Nonce(1)); 2]);
        // m1 hears that once, and then again.
        let backed = answers([&two, &three].map(greeting));
        assert_eq!(round(&mut one, &backed), None);
        let members = round(&mut one, &backed).unwrap();
        // It runs and greets with that list, in which m2 finds its place.
        let founder = answers([Hello { members, ..running(1, &[]) }]);
        assert_eq!(two.place(&founder).unwrap().1.name, "m2");
    }

    #[test]
    fn a_backer_that_turns_to_another_no_longer_answers_to_its_old_seat() {
        let [one, two, mut three] = [1, 2, 3].map(replica);
        round(&mut three, &answers([greeting(&two)]));
        let seat = Member { id: three.me.id.0, ..Member::default() };
        let founder = answers([Hello { members: vec![seat], ..running(2, &[]) }]);
        assert!(three.place(&founder).is_some());
        // Before it hears that m2 has founded, it hears of m1.
        round(&mut three, &answers([&one, &two].map(greeting)));
        assert!(three.place(&founder).is_none());
    }

    #[test]
    fn it_backs_nobody_while_one_is_silent_and_never_after_it_has_heard_of_a_cluster() {
        let [mut one, two] = [1, 2].map(replica);
        let mut heard = answers([greeting(&two)]);
        heard.survey.obstacles.push("m3 does not answer".into());
        assert!(!one.finds_no_cluster(&heard));
        heard.survey.obstacles.clear();
        assert!(one.finds_no_cluster(&heard));
        // A member that its lookup leaves out calls once, and dies.
        heard.claims.push(running(9, &[9]));
        assert!(!one.finds_no_cluster(&heard));
        heard.claims.clear();
        assert!(!one.finds_no_cluster(&heard));
    }
}
