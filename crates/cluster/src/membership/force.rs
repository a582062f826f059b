//! `--force-new-cluster` and `quorate recover`: carrying on alone with whatever this member's disk holds.

use prost::Message;
use quorate_disk::{Fault, Format};
use quorate_machine::{Command, Found, Member, Move, Operation};
use quorate_runtime::{random_id, unix_ms};
use quorate_wal::{Entry, Position, Record, Vote, Wal};
use tracing::warn;

use super::Recovery;
use crate::{
    Settings,
    identity::Identity,
    raft::{Payload, sole_seating},
    sequencer::{Batch, Round},
    settings::to_strings,
};

const NAME: &str = "forced";
const FORMAT: Format = Format { magic: *b"QRT-FRC\n", version: 1 };

/// The file that says that the last start had `--force-new-cluster`. Left in a unit file, that flag would split the
/// cluster that has grown since.
pub(crate) struct ForceMark;

impl ForceMark {
    /// Whether the flag is given, and has not acted yet.
    pub(crate) fn is_due(settings: &Settings) -> Result<bool, Fault> {
        let dir = &settings.data_dir;
        match (settings.force_new_cluster, dir.kind(NAME)?) {
            (is_given, None) => return Ok(is_given),
            (true, Some(_)) => warn!(
                "ignoring --force-new-cluster, which the last start had too; to force again, first remove {:?}",
                dir.path().join(NAME)
            ),
            (false, Some(_)) => {
                dir.remove(NAME)?;
                dir.sync()?;
            }
        }
        Ok(false)
    }

    pub(crate) fn set(settings: &Settings) -> Result<(), Fault> {
        settings.data_dir.save(NAME, FORMAT, &[])
    }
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
        id: identity.member_id,
        name: settings.name.clone(),
        peer_urls: to_strings(&settings.peer_urls),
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
    (identity.birth, identity.members) = (random_id(), members.clone());
    (identity.latest_members, identity.founded_alone) = (Vec::new(), false);
    identity.save(settings)?;

    let log = wal.reader();
    let last = log.last();
    let term = 1 + log.vote().map_or(0, |vote| vote.term).max(last.map_or(0, |last| last.term));
    let seated = Position { term, index: last.map_or(0, |last| last.index + 1) };
    let listed = Position { term, index: seated.index + 1 };

    let refound = Operation::Refound(Found { birth: identity.birth, members });
    let operations = [refound].into_iter().chain(is_recovery.then(|| Move::Recover(()).into()));
    let commands = operations.map(|operation| Command::from(operation).encode_to_vec().into()).collect();
    let batch = Batch { session: 0, number: 1, member: me.id, commands };
    let batches = vec![batch.encode_to_vec().into()];
    let round = Round { leader: me.id, batches, unix_ms, ..Round::default() };
    let records = [
        Record::Vote(Vote { term, candidate: identity.raft_id, elected: true }),
        Record::Entry(Entry { position: seated, payload: sole_seating(identity.raft_id, &me) }),
        Record::Entry(Entry { position: listed, payload: Payload::encode(&round).0 }),
    ];
    wal.write(&records)?;
    Ok(listed)
}
