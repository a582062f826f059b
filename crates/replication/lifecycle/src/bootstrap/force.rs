//! `--force-new-cluster` and `quorate recover`: carrying on alone with whatever this member's disk holds.

use prost::Message;
use quorate_disk::Fault;
use quorate_folder::{Identity, Marker};
use quorate_machine::{Found, Member, Move, Operation};
use quorate_protocol::{
    Batch, Birth, Configuration, Entry, Nonce, Payload, Position, Recovery, Round, Term, Vote,
};
use quorate_runtime::{random_id, unix_ms};
use quorate_wal::{Record, Wal};
use tracing::warn;

use crate::settings::Settings;

/// Whether the flag is given, and the last start did not have it. Left in a unit file, it would otherwise split the
/// cluster that has grown since.
pub(crate) fn force_is_due(settings: &Settings) -> Result<bool, Fault> {
    let dir = &settings.places.member;
    match (settings.force_new_cluster, Marker::FORCED.exists(dir)?) {
        (is_given, false) => return Ok(is_given),
        (true, true) => warn!(
            "ignoring --force-new-cluster, which the last start had too; to force again, first remove {:?}",
            Marker::FORCED.path(dir)
        ),
        (false, true) => Marker::FORCED.clear(dir)?,
    }
    Ok(false)
}

/// Appends, in a term of its own, the entries that drop all other members. Returns the last of them.
///
/// Entries that were not known to be committed are kept: others may have acknowledged them. The cluster gets
/// a new birth id, so that the old members, should they return, cannot overwrite this one's log.
///
/// A recovery also moves the revision on, and keeps the others enlisted, so that they can come back by themselves.
pub(crate) fn force_new_cluster(
    settings: &Settings,
    identity: &mut Identity,
    wal: &mut Wal,
    is_recovery: bool,
) -> Result<Position, Fault> {
    let me = Member {
        id: identity.member.0,
        name: settings.name.clone(),
        peer_urls: settings.advertised_peer_urls(),
        ..Member::default()
    };
    let (mut members, unix_ms) = (vec![me.clone()], unix_ms());
    if is_recovery {
        warn!(
            "recovering the cluster from this member's data; the others lose their votes until they have caught up"
        );
        let others =
            identity.known_members().iter().filter(|other| other.id != me.id && other.name != me.name);
        members.extend(others.map(|other| Member {
            is_learner: true,
            is_enlisted: other.is_enlisted || !other.is_learner,
            replaces: 0,
            ..other.clone()
        }));
        let kept = wal.reader().last().map(Into::into);
        identity.recoveries.push(Recovery { former_birth: identity.birth, unix_ms, kept });
    } else {
        warn!("--force-new-cluster: dropping all other members");
    }
    let birth = random_id();
    (identity.birth, identity.members) = (Birth::known(birth), members.clone());
    (identity.latest_members, identity.founded_alone) = (Vec::new(), false);
    identity.save(&settings.places.member)?;

    let log = wal.reader();
    let last = log.last();
    let term = 1 + log.vote().map_or(0, |vote| vote.term).max(last.map_or(0, |last| last.term));
    let next = last.map_or(0, |last| last.index + 1);
    let (configured, listed) = (Position::new(term, next), Position::new(term, next + 1));

    let refound = Operation::Refound(Found { birth, members });
    let operations = [refound].into_iter().chain(is_recovery.then(|| Move::Recover(()).into()));
    let batches = vec![Batch::of_operations(Nonce(0), identity.member, operations).encode_to_vec().into()];
    let round = Round { leader: identity.member, batches, unix_ms, ..Round::default() };
    let entry = |position, payload| Record::Entry(Entry { position, payload }.into_stored());
    wal.write(&[
        Record::Vote(Vote { term: Term(term), candidate: identity.raft_id, elected: true }.into()),
        entry(configured, Payload::Configuration(Configuration::of_one(identity.raft_id, &me))),
        entry(listed, Payload::Round(round.encoded())),
    ])?;
    Ok(listed)
}
