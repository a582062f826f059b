//! `--force-new-cluster`: carrying on alone with whatever this member's disk holds.

use prost::Message;
use quorate_disk::Fault;
use quorate_machine::{Command, Found, Member, Operation};
use quorate_runtime::random_id;
use quorate_wal::{Entry, Position, Record, Vote, Wal};
use tracing::warn;

use crate::{
    Settings,
    identity::Identity,
    raft::{Payload, sole_seating},
    sequencer::{Batch, Round},
    settings::to_strings,
};

/// Appends, in a term of its own, the entries that drop all other members. Returns the last of them.
///
/// Entries that were not known to be committed are kept: others may have acknowledged them. The cluster gets
/// a new birth id, so that the old members, should they return, cannot overwrite this one's log.
pub(crate) fn force_new_cluster(
    settings: &Settings,
    identity: &mut Identity,
    wal: &mut Wal,
) -> Result<Position, Fault> {
    warn!("--force-new-cluster: dropping all other members; take the flag off before adding new ones");
    let me = Member {
        id: identity.member_id,
        name: settings.name.clone(),
        peer_urls: to_strings(&settings.peer_urls),
        ..Member::default()
    };
    (identity.birth, identity.members) = (random_id(), vec![me.clone()]);
    (identity.latest_members, identity.founded_alone) = (Vec::new(), false);
    identity.save(settings)?;

    let log = wal.reader();
    let last = log.last();
    let term = 1 + log.vote().map_or(0, |vote| vote.term).max(last.map_or(0, |last| last.term));
    let seated = Position { term, index: last.map_or(0, |last| last.index + 1) };
    let listed = Position { term, index: seated.index + 1 };

    let refound =
        Command::from(Operation::Refound(Found { birth: identity.birth, members: vec![me.clone()] }));
    let batch =
        Batch { session: 0, number: 1, member: me.id, commands: vec![refound.encode_to_vec().into()] };
    let round = Round { leader: me.id, batches: vec![batch.encode_to_vec().into()], ..Round::default() };
    let records = [
        Record::Vote(Vote { term, candidate: identity.raft_id, elected: true }),
        Record::Entry(Entry { position: seated, payload: sole_seating(identity.raft_id, &me) }),
        Record::Entry(Entry { position: listed, payload: Payload::encode(&round).0 }),
    ];
    wal.write(&records)?;
    Ok(listed)
}
