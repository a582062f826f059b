//! Members that start on etcd's folders agree on the one whose state the cluster goes on from.
//!
//! It is Raft's vote, held on etcd's logs: a member backs only one whose log ends no lower than its own, so
//! whoever a majority backs has every committed entry. A backer stays until that candidacy has been given up, and
//! none is given up once it has founded. So at most one member founds, however crashes and delays fall.

use std::collections::BTreeMap;

use futures_util::future::join_all;
use quorate_consensus::answers_http;
use quorate_disk::{Dir, Fault};
use quorate_folder::{Identity, InitialState, layout::TAKEOVER, takeover_vote};
use quorate_machine::{Member, MemberId};
use quorate_protocol::{Candidacy, Hello, Nonce, Position, TakeoverVote};
use quorate_runtime::{blocking, random_id};
use tokio::time::{Instant, sleep};
use tracing::info;

use super::{
    census::Census,
    identities::{first_disk, founder_on, later_disk},
    starting::Starting,
};
use crate::{error::Error, settings::Settings, waiting::COMPLAINT_INTERVAL};

/// What the others have answered. `None` is a member without etcd's files.
type Reports = BTreeMap<MemberId, Option<TakeoverVote>>;

#[derive(Debug, PartialEq)]
enum Step<'a> {
    Wait,
    /// Back oneself, with a new attempt.
    Stand,
    Back(Candidacy),
    Found,
    Join(&'a Hello),
    /// This member has taken over without a majority, and may lack writes.
    Distrust(&'a Hello),
}

fn decide<'a>(vote: &TakeoverVote, census: &'a Census, others: &[Member], voters: &[MemberId]) -> Step<'a> {
    if let Some(founder) = census.newest() {
        // Only its backers have vouched that it holds all of their writes. etcd may have been put back meanwhile,
        // and a member that has run it since backs nobody yet.
        let is_trusted = founder.founded || vote.is_spent || Some(vote.backs.member) == founder.member;
        return if is_trusted { Step::Join(founder) } else { Step::Distrust(founder) };
    }
    let may_exist =
        census.any_silent || census.all().chain(&census.claims).any(|it| it.founded || it.member.is_some());
    if vote.is_spent || may_exist { Step::Wait } else { next_vote(vote, &reports(census, others), voters) }
}

/// The `reports` were all asked for after this member's last step.
fn next_vote(vote: &TakeoverVote, reports: &Reports, voters: &[MemberId]) -> Step<'static> {
    let stands = |vote: &TakeoverVote| vote.backs.member == vote.member;
    if !stands(vote) {
        let is_over = |report: &Option<TakeoverVote>| report.is_none_or(|theirs| theirs.backs != vote.backs);
        return if reports.get(&vote.backs.member).is_some_and(is_over) { Step::Stand } else { Step::Wait };
    }
    let all = || reports.values().flatten().chain([vote]);
    let backers = all().filter(|theirs| theirs.backs == vote.backs && voters.contains(&theirs.member));
    if vote.is_voter && 2 * backers.count() > voters.len() {
        return Step::Found;
    }
    let rank = |vote: &TakeoverVote| (vote.log_end, vote.is_voter, vote.member);
    match all().filter(|theirs| theirs.is_voter && stands(theirs)).max_by_key(|theirs| rank(theirs)) {
        Some(best) if rank(best) > rank(vote) => Step::Back(best.backs),
        _ => Step::Wait,
    }
}

/// It takes answers only, since what a caller said may be from before this member's last step.
fn reports(census: &Census, others: &[Member]) -> Reports {
    let report = |theirs: &Hello| {
        let by_address =
            || others.iter().find(|it| it.peer_urls == theirs.peer_urls).map(|it| MemberId(it.id));
        Some((theirs.takeover_vote.map(|vote| vote.member).or_else(by_address)?, theirs.takeover_vote))
    };
    // A member on etcd's files that is only just starting has not read its vote yet.
    let has_spoken = |theirs: &&Hello| theirs.takeover_vote.is_some() || theirs.founded_on.is_none();
    census.answers.iter().filter(has_spoken).filter_map(report).collect()
}

fn stand(vote: TakeoverVote) -> TakeoverVote {
    TakeoverVote { backs: Candidacy { member: vote.member, attempt: Nonce(random_id()) }, ..vote }
}

/// Returns a founder's identity to the member that is chosen, and an empty disk's to the others. It waits for as
/// long as it takes.
pub(super) async fn take_over(
    settings: &Settings,
    starting: &Starting,
    initial: &InitialState,
    log_end: Position,
) -> Result<Identity, Error> {
    let (dir, (as_founder, me)) = (&settings.places.member, founder_on(initial, settings)?);
    let mut vote = resume(dir, &me, log_end).await?;
    let mut others: Vec<Member> =
        initial.members.iter().filter(|member| member.id != me.id).cloned().collect();
    let voters: Vec<_> =
        initial.members.iter().filter(|it| !it.is_learner).map(|it| MemberId(it.id)).collect();
    if settings.force_new_cluster || others.is_empty() {
        return if vote.is_spent { Err(Error::new(stale_files(dir))) } else { Ok(as_founder) };
    }
    let started = Instant::now();
    let mut next_complaint = started + settings.timing.listening_time();
    loop {
        starting.show_vote((!vote.is_spent).then_some(vote), &initial.members);
        let census = Census::take(settings, starting, Some(initial.cluster_id), &others).await;
        learn_of_callers(&mut others, &census, vote.member);
        let mut obstacles = census.obstacles.clone();
        match decide(&vote, &census, &others, &voters) {
            Step::Join(founder) => {
                let me = founder.listed(vote.member).ok_or_else(Error::removed)?;
                info!("joining the member that has taken over from etcd");
                return Ok(if vote.is_spent { later_disk } else { first_disk }(founder, me, &as_founder));
            }
            Step::Distrust(founder) => {
                obstacles = vec![format!(
                    "the member at {} has taken over without this one's backing, and has no majority; start those that \
                     backed it, or, if etcd has run since, stop it and move its \"member\" folder aside",
                    founder.address()
                )];
            }
            _ if vote.is_spent => obstacles.push(stale_files(dir)),
            step => match (running_etcd(settings, &others, &census).await, step) {
                (Some(url), _) => {
                    obstacles = vec![format!("etcd still runs at {url}; stop it on every member")]
                }
                (None, Step::Found) => {
                    info!(
                        term = log_end.term.0,
                        index = log_end.index.0,
                        "taking over from this member's etcd log"
                    );
                    return Ok(as_founder);
                }
                (None, Step::Stand) => vote = save(dir, stand(vote)).await?,
                (None, Step::Back(backs)) => vote = save(dir, TakeoverVote { backs, ..vote }).await?,
                (None, _) => {}
            },
        }
        if Instant::now() >= next_complaint {
            let favourite = vote.backs.member;
            let reason = format!(
                "waiting for a majority of etcd's members to start as quorate; its favourite is {favourite}"
            );
            settings.waiting.report(&reason, &obstacles);
            next_complaint = Instant::now() + COMPLAINT_INTERVAL;
        }
        sleep(settings.timing.retry_interval().max(started.elapsed().min(COMPLAINT_INTERVAL) / 20)).await;
    }
}

/// The vote that this member had cast, unless etcd has run on the folder since.
async fn resume(dir: &Dir, me: &Member, log_end: Position) -> Result<TakeoverVote, Fault> {
    let new = TakeoverVote {
        member: MemberId(me.id),
        log_end,
        is_voter: !me.is_learner,
        ..TakeoverVote::default()
    };
    match takeover_vote::load(dir) {
        Ok(Some(old)) if (old.member, old.log_end) == (new.member, log_end) => Ok(old),
        Ok(_) => save(dir, stand(new)).await,
        Err(Fault::Damaged { .. }) => Ok(TakeoverVote { is_spent: true, ..new }),
        Err(fault) => Err(fault),
    }
}

async fn save(dir: &Dir, vote: TakeoverVote) -> Result<TakeoverVote, Fault> {
    let dir = dir.clone();
    blocking(move || takeover_vote::save(&dir, vote).map(|()| vote)).await
}

fn stale_files(dir: &Dir) -> String {
    format!(
        "quorate has taken over from etcd's files before, and this member's own data is gone; if no other member has \
         it, restore a backup, or remove {:?} on every member to start again from etcd's files without the later writes",
        dir.path().join(TAKEOVER)
    )
}

/// A member whose log is behind may not know of the very one that it has to back.
fn learn_of_callers(others: &mut Vec<Member>, census: &Census, me: MemberId) {
    for theirs in census.all() {
        let Some(TakeoverVote { member, .. }) = theirs.takeover_vote else { continue };
        if member != me && others.iter().all(|known| known.id != member.0) {
            others.push(Member { id: member.0, peer_urls: theirs.peer_urls.clone(), ..Member::default() });
        }
    }
}

async fn running_etcd(settings: &Settings, others: &[Member], census: &Census) -> Option<String> {
    let ask = async |url: &String| answers_http(&settings.dialer, url).await.then(|| url.clone());
    // A running quorate of another cluster answers HTTP there too, and is no etcd.
    let urls = others.iter().flat_map(|member| &member.peer_urls);
    let asked: Vec<_> = urls
        .filter(|url| census.foreign.iter().all(|theirs| !theirs.peer_urls.contains(url)))
        .map(ask)
        .collect();
    join_all(asked).await.into_iter().flatten().next()
}

#[cfg(test)]
mod tests {
    use quorate_protocol::StateDigest;

    use super::*;
    use crate::samples::{empty, member, running};

    const VOTERS: [MemberId; 3] = [MemberId(1), MemberId(2), MemberId(3)];

    fn candidate(id: u64, log_end: Position) -> TakeoverVote {
        stand(TakeoverVote { member: MemberId(id), log_end, is_voter: true, ..TakeoverVote::default() })
    }

    fn hears(vote: TakeoverVote) -> Census {
        let hello = Hello {
            takeover_vote: Some(vote),
            founded_on: Some(StateDigest::TAKEOVER),
            ..empty(vote.member.0)
        };
        Census { answers: vec![hello], ..Census::default() }
    }

    #[test]
    fn the_longer_log_is_backed_and_founds_and_the_others_join() {
        let (list, one, two) =
            ([1, 2, 3].map(member), candidate(1, Position::new(1, 9)), candidate(2, Position::new(1, 5)));
        // m1 and m2 start, and each stands. m1 has the longer log, and waits for a backer.
        assert_eq!(decide(&one, &hears(two), &list, &VOTERS), Step::Wait);
        assert_eq!(decide(&two, &hears(one), &list, &VOTERS), Step::Back(one.backs));
        // Two of three back m1.
        let two = TakeoverVote { backs: one.backs, ..two };
        assert_eq!(decide(&one, &hears(two), &list, &VOTERS), Step::Found);
        // m1 runs, and has no leader yet. Its backer joins. m3 has not backed it, and waits for an election.
        let unled =
            Census { answers: vec![Hello { founded: false, ..running(1, &[1, 2, 3]) }], ..Census::default() };
        let three = candidate(3, Position::new(1, 20));
        assert_eq!(decide(&two, &unled, &list, &VOTERS), Step::Join(&unled.answers[0]));
        assert_eq!(decide(&three, &unled, &list, &VOTERS), Step::Distrust(&unled.answers[0]));
        // Once m1 has been elected, a majority has vouched for it, so m3's further entries were never committed.
        let led = Census { answers: vec![running(1, &[1, 2, 3])], ..Census::default() };
        assert_eq!(decide(&three, &led, &list, &VOTERS), Step::Join(&led.answers[0]));
    }

    /// Each member reads the others at different moments, and any may be away for a while.
    fn vote_at_random(seed: u64) -> (Vec<TakeoverVote>, Vec<usize>) {
        let mut random = fastrand::Rng::with_seed(seed);
        let voters: Vec<MemberId> = (1..=random.u64(2..=5)).map(MemberId).collect();
        let new = |member: &MemberId| candidate(member.0, Position::new(random.u64(1..3), random.u64(1..4)));
        let mut votes: Vec<TakeoverVote> = voters.iter().map(new).collect();
        let (mut heard, mut founders) = (vec![BTreeMap::new(); votes.len()], Vec::new());
        for _ in 0..2000 {
            let (at, other) = (random.usize(..votes.len()), random.usize(..votes.len()));
            if founders.contains(&at) {
                continue;
            } else if at != other {
                heard[at].insert(voters[other], Some(votes[other]));
                continue;
            }
            match next_vote(&votes[at], &std::mem::take(&mut heard[at]), &voters) {
                Step::Stand => votes[at] = stand(votes[at]),
                Step::Back(backs) => votes[at].backs = backs,
                Step::Found => founders.push(at),
                _ => {}
            }
        }
        (votes, founders)
    }

    #[test]
    fn one_member_founds_and_its_log_ends_no_lower_than_a_majoritys() {
        for seed in 0..500 {
            let (votes, founders) = vote_at_random(seed);
            let [founder] = founders[..] else { panic!("seed {seed}: {founders:?} of {votes:?}") };
            let covered = votes.iter().filter(|vote| vote.log_end <= votes[founder].log_end).count();
            assert!(2 * covered > votes.len(), "seed {seed}: {founder} of {votes:?}");
        }
    }

    #[test]
    fn a_learner_is_neither_backed_nor_counted() {
        let voter = candidate(1, Position::new(1, 5));
        let ahead = TakeoverVote { is_voter: false, ..candidate(4, Position::new(1, 9)) };
        for learner in [ahead, TakeoverVote { backs: voter.backs, ..ahead }] {
            assert_eq!(next_vote(&voter, &[(learner.member, Some(learner))].into(), &VOTERS), Step::Wait);
        }
    }

    #[test]
    fn a_backer_waits_for_an_absent_candidate_but_not_for_a_wiped_one() {
        let backer = TakeoverVote {
            backs: candidate(2, Position::new(1, 9)).backs,
            ..candidate(1, Position::new(1, 5))
        };
        assert_eq!(next_vote(&backer, &Reports::new(), &VOTERS), Step::Wait);
        assert_eq!(next_vote(&backer, &[(MemberId(2), None)].into(), &VOTERS), Step::Stand);
    }
}
