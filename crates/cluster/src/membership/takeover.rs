//! Members that start on etcd's folders agree on the one whose state the cluster goes on from.
//!
//! It is Raft's vote, held on etcd's logs: a member backs only one whose log ends no lower than its own, so
//! whoever a majority backs has every committed entry. A backer stays until that candidacy has been given up, and
//! none is given up once it has founded. So at most one member founds, however crashes and delays fall.

use std::{collections::BTreeMap, sync::Arc};

use futures_util::future::join_all;
use prost::Message;
use quorate_disk::{Dir, Fault, Format};
use quorate_machine::{Member, MemberId};
use quorate_runtime::{blocking, random_id};
use tokio::time::{Instant, sleep};
use tracing::info;

use super::{COMPLAINT_INTERVAL, Census};
use crate::{
    Error, Seed, Settings,
    identity::Identity,
    peer::{Host, answers_http, wire::Hello},
    raft::Position,
    small_file,
};

const NAME: &str = "takeover";
const FORMAT: Format = Format { magic: *b"QRT-TKO\n", version: 1 };

/// A member's part in the vote. It is on disk before any peer is told.
#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct Heir {
    #[prost(fixed64, tag = 1)]
    pub(crate) member_id: u64,
    #[prost(message, required, tag = 2)]
    pub(crate) log_end: Position,
    #[prost(bool, tag = 3)]
    is_voter: bool,
    #[prost(message, required, tag = 4)]
    backs: Candidacy,
    /// The member has had data of its own, so etcd's files are stale.
    #[prost(bool, tag = 5)]
    is_spent: bool,
}

#[derive(Clone, Copy, PartialEq, Message)]
struct Candidacy {
    #[prost(fixed64, tag = 1)]
    member_id: u64,
    /// Drawn anew each time the member stands, so that a backer who may be leaving is not counted.
    #[prost(fixed64, tag = 2)]
    ticket: u64,
}

#[derive(Debug, PartialEq)]
enum Step {
    Wait,
    Become(Heir),
    Found,
}

impl Heir {
    pub(crate) fn load(dir: &Dir) -> Result<Option<Self>, Fault> {
        small_file::load(dir, NAME, FORMAT)
    }

    async fn save(self, settings: &Arc<Settings>) -> Result<Self, Fault> {
        let settings = settings.clone();
        blocking(move || settings.data_dir.save(NAME, FORMAT, &self.encode_to_vec()).map(|()| self)).await
    }

    /// Notes that this member has data of its own, if it began on etcd's.
    pub(crate) async fn spend(settings: &Arc<Settings>) -> Result<(), Fault> {
        match Self::load(&settings.data_dir) {
            Ok(Some(heir)) if !heir.is_spent => {
                Self { is_spent: true, ..heir }.save(settings).await.map(drop)
            }
            // A damaged one counts as spent.
            Ok(_) | Err(Fault::Damaged { .. }) => Ok(()),
            Err(fault) => Err(fault),
        }
    }

    /// Where it left off, unless etcd has run on the folder since.
    async fn resume(settings: &Arc<Settings>, me: &Member, log_end: Position) -> Result<Self, Fault> {
        let new = Self { member_id: me.id, log_end, is_voter: !me.is_learner, ..Self::default() };
        match Self::load(&settings.data_dir) {
            Ok(Some(old)) if (old.member_id, old.log_end) == (me.id, log_end) => Ok(old),
            Ok(_) => new.standing().save(settings).await,
            Err(Fault::Damaged { .. }) => Ok(Self { is_spent: true, ..new }),
            Err(fault) => Err(fault),
        }
    }

    fn standing(self) -> Self {
        Self { backs: Candidacy { member_id: self.member_id, ticket: random_id() }, ..self }
    }

    fn stands(&self) -> bool {
        self.backs.member_id == self.member_id
    }

    fn rank(&self) -> (Position, bool, u64) {
        (self.log_end, self.is_voter, self.member_id)
    }

    /// `reports` were all asked for after this member's last step. `None` is a member without etcd's files.
    fn step(&self, reports: &BTreeMap<u64, Option<Self>>, voters: &[u64]) -> Step {
        if !self.stands() {
            let is_over = |report: &Option<Self>| report.is_none_or(|theirs| theirs.backs != self.backs);
            let is_released = reports.get(&self.backs.member_id).is_some_and(is_over);
            return if is_released { Step::Become(self.standing()) } else { Step::Wait };
        }
        let heirs = || reports.values().flatten().chain([self]);
        let backers = heirs().filter(|heir| heir.backs == self.backs && voters.contains(&heir.member_id));
        if self.is_voter && 2 * backers.count() > voters.len() {
            return Step::Found;
        }
        match heirs().filter(|heir| heir.is_voter && heir.stands()).max_by_key(|heir| heir.rank()) {
            Some(best) if best.rank() > self.rank() => Step::Become(Self { backs: best.backs, ..*self }),
            _ => Step::Wait,
        }
    }
}

/// Returns a founder's identity to the member that is chosen, and an empty disk's to the others. It waits for as
/// long as it takes.
pub(super) async fn take_over(
    settings: &Arc<Settings>,
    host: &Host,
    seed: &Seed,
    log_end: Position,
) -> Result<Identity, Error> {
    let (as_founder, me) = seed.founder(settings)?;
    let mut heir = Heir::resume(settings, &me, log_end).await?;
    let mut others: Vec<Member> = seed.members.iter().filter(|member| member.id != me.id).cloned().collect();
    let voters: Vec<u64> = seed.members.iter().filter(|one| !one.is_learner).map(|one| one.id).collect();
    match (heir.is_spent, settings.force_new_cluster || others.is_empty()) {
        (true, true) => return Err(Error::new(stale_files(settings))),
        (false, true) => return Ok(as_founder),
        _ => {}
    }
    let started = Instant::now();
    let mut next_complaint = started + settings.listening_time();
    loop {
        host.announce((!heir.is_spent).then_some(heir), &seed.members);
        let census = Census::take(settings, host, seed.cluster_id, &others).await;
        learn_of_callers(&mut others, &census, me.id);
        let mut obstacles = census.obstacles.clone();
        if let Some(founder) = census.newest() {
            // Only its backers have vouched that it holds all of their writes. etcd may have been put back meanwhile,
            // and a member that has run it since backs nobody yet.
            if founder.founded || heir.is_spent || heir.backs.member_id == founder.member_id {
                return join(founder, &heir, &as_founder);
            }
            obstacles = vec![format!(
                "the member at {:?} has taken over without this one's backing, and has no majority; start those that \
                 backed it, or, if etcd has run since, stop it and move its \"member\" folder aside",
                founder.peer_urls
            )];
        } else if heir.is_spent {
            obstacles.push(stale_files(settings));
        } else if let Some(url) = running_etcd(settings, &others, &census).await {
            obstacles = vec![format!("etcd still runs at {url}; stop it on every member")];
        } else if !census.any_silent
            && !census.all().chain(&census.claims).any(|theirs| theirs.founded || theirs.member_id != 0)
        {
            match heir.step(&reports(&census, &others), &voters) {
                Step::Found => {
                    info!(
                        term = log_end.term,
                        index = log_end.index,
                        "taking over from this member's etcd log"
                    );
                    return Ok(as_founder);
                }
                Step::Become(next) => heir = next.save(settings).await?,
                Step::Wait => {}
            }
        }
        if Instant::now() >= next_complaint {
            let favourite = MemberId(heir.backs.member_id);
            let reason = format!(
                "waiting for a majority of etcd's members to start as quorate; its favourite is {favourite}"
            );
            settings.waiting.report(&reason, &obstacles);
            next_complaint = Instant::now() + COMPLAINT_INTERVAL;
        }
        sleep(settings.retry_interval().max(started.elapsed().min(COMPLAINT_INTERVAL) / 20)).await;
    }
}

fn stale_files(settings: &Settings) -> String {
    format!(
        "quorate has taken over from etcd's files before, and this member's own data is gone; if no other member has \
         it, restore a backup, or remove {:?} on every member to start again from etcd's files without the later writes",
        settings.data_dir.path().join(NAME)
    )
}

/// A member whose log is behind may not know of the very one that it has to back.
fn learn_of_callers(others: &mut Vec<Member>, census: &Census, me: u64) {
    for theirs in census.all() {
        let Some(Heir { member_id: id, .. }) = theirs.heir else { continue };
        if id != me && others.iter().all(|known| known.id != id) {
            others.push(Member { id, peer_urls: theirs.peer_urls.clone(), ..Member::default() });
        }
    }
}

/// Answers only: what a caller said may be from before this member's last step.
fn reports(census: &Census, others: &[Member]) -> BTreeMap<u64, Option<Heir>> {
    let report = |theirs: &Hello| {
        let by_address =
            || others.iter().find(|member| member.peer_urls == theirs.peer_urls).map(|one| one.id);
        Some((theirs.heir.map(|heir| heir.member_id).or_else(by_address)?, theirs.heir))
    };
    // One that is only just starting has not read its part yet.
    let has_spoken = |theirs: &&Hello| theirs.heir.is_some() || theirs.restored_from == 0;
    census.answers.iter().filter(has_spoken).filter_map(report).collect()
}

async fn running_etcd(settings: &Settings, others: &[Member], census: &Census) -> Option<String> {
    let ask = async |url: &String| answers_http(&settings.dialer, url).await.then(|| url.clone());
    // A running quorate answers HTTP there too.
    let urls = others
        .iter()
        .flat_map(|member| &member.peer_urls)
        .filter(|url| census.strangers.iter().all(|theirs| !theirs.peer_urls.contains(url)));
    let asked: Vec<_> = urls.map(ask).collect();
    join_all(asked).await.into_iter().flatten().next()
}

fn join(founder: &Hello, heir: &Heir, flags: &Identity) -> Result<Identity, Error> {
    let me = founder.members.iter().find(|member| member.id == heir.member_id).ok_or_else(Error::removed)?;
    info!("joining the member that has taken over from etcd");
    Ok(if heir.is_spent { founder.admit(me.id, flags) } else { founder.seat(me, flags) })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each member reads the others at different moments, and any may be away for a while.
    fn vote(seed: u64) -> (Vec<Heir>, Vec<usize>) {
        let mut random = fastrand::Rng::with_seed(seed);
        let voters: Vec<u64> = (1..=random.u64(2..=5)).collect();
        let new = |&member_id: &u64| {
            let log_end = Position { term: random.u64(1..3), index: random.u64(1..4) };
            Heir { member_id, log_end, is_voter: true, ..Heir::default() }.standing()
        };
        let mut heirs: Vec<Heir> = voters.iter().map(new).collect();
        let (mut heard, mut founders) = (vec![BTreeMap::new(); heirs.len()], Vec::new());
        for _ in 0..2000 {
            let (at, other) = (random.usize(..heirs.len()), random.usize(..heirs.len()));
            if founders.contains(&at) {
                continue;
            } else if at != other {
                heard[at].insert(voters[other], Some(heirs[other]));
                continue;
            }
            match heirs[at].step(&std::mem::take(&mut heard[at]), &voters) {
                Step::Wait => {}
                Step::Become(next) => heirs[at] = next,
                Step::Found => founders.push(at),
            }
        }
        (heirs, founders)
    }

    #[test]
    fn one_member_founds_and_its_log_ends_no_lower_than_a_majoritys() {
        for seed in 0..500 {
            let (heirs, founders) = vote(seed);
            let [founder] = founders[..] else { panic!("seed {seed}: {founders:?} of {heirs:?}") };
            let covered = heirs.iter().filter(|heir| heir.log_end <= heirs[founder].log_end).count();
            assert!(2 * covered > heirs.len(), "seed {seed}: {founder} of {heirs:?}");
        }
    }

    #[test]
    fn a_learner_is_neither_backed_nor_counted() {
        let heir = |member_id, index, is_voter| {
            Heir { member_id, log_end: Position { term: 1, index }, is_voter, ..Heir::default() }.standing()
        };
        let (voter, ahead) = (heir(1, 5, true), heir(4, 9, false));
        let backing = Heir { backs: voter.backs, ..heir(4, 5, false) };
        for learner in [ahead, backing] {
            assert_eq!(voter.step(&[(4, Some(learner))].into(), &[1, 2, 3]), Step::Wait);
        }
    }

    #[test]
    fn a_backer_waits_for_an_absent_candidate_but_not_for_a_wiped_one() {
        let backer = Heir { member_id: 1, backs: Candidacy { member_id: 2, ticket: 7 }, ..Heir::default() };
        assert_eq!(backer.step(&BTreeMap::new(), &[1, 2, 3]), Step::Wait);
        assert!(matches!(backer.step(&[(2, None)].into(), &[1, 2, 3]), Step::Become(next) if next.stands()));
    }
}
