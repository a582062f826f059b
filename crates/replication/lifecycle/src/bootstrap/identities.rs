//! The identity of a new disk: as a founder, or in a cluster that another member tells of.

use quorate_folder::{Identity, InitialState, Restoration};
use quorate_machine::{Member, MemberId};
use quorate_planted::planted;
use quorate_protocol::{ClusterId, Hello, Nonce, RaftId, Term};
use quorate_runtime::random_id;

use crate::{error::Error, settings::Settings};

/// Who this member is if it founds the cluster, and its own record.
pub(super) fn founder(settings: &Settings) -> Result<(Identity, Member), Error> {
    match &settings.initial_state {
        Some(initial) => founder_on(initial, settings),
        None => founder_by_flags(settings),
    }
}

fn founder_by_flags(settings: &Settings) -> Result<(Identity, Member), Error> {
    let flags = settings.initial_cluster.as_ref().map_err(|problem| Error::new(problem.clone()))?;
    let founders = flags.founders();
    let missing = || {
        Error::new(format!("couldn't find local name {:?} in --initial-cluster; add it there", settings.name))
    };
    let me = founders.iter().find(|member| member.name == settings.name).ok_or_else(missing)?.clone();
    let identity = Identity {
        cluster_id: ClusterId(flags.cluster_id()),
        founded_alone: founders.len() == 1,
        members: founders,
        ..founders_disk(&me, settings)
    };
    Ok((identity, me))
}

pub(super) fn founder_on(initial: &InitialState, settings: &Settings) -> Result<(Identity, Member), Error> {
    let me = initial.members.iter().find(|member| member.id == initial.member.0);
    let me = me.ok_or_else(|| Error::new("the restored cluster does not list this member".into()))?;
    let identity = Identity {
        cluster_id: initial.cluster_id,
        members: initial.members.clone(),
        founded_on: Some(initial.digest),
        ..founders_disk(me, settings)
    };
    Ok((identity, me.clone()))
}

fn founders_disk(me: &Member, settings: &Settings) -> Identity {
    let flags = settings.initial_cluster.as_ref().ok();
    Identity {
        member: MemberId(me.id),
        raft_id: RaftId::of_founder(MemberId(me.id)),
        disk_id: Nonce(random_id()),
        flags_cluster_id: flags.map(|flags| ClusterId(flags.cluster_id())),
        token: flags.map(|flags| flags.token.clone()).unwrap_or_default(),
        ..Identity::default()
    }
}

/// A new disk for a member that `theirs` lists, which may have had a disk before. Of `former`, it keeps only what the
/// flags said.
pub(super) fn later_disk(theirs: &Hello, member: &Member, former: &Identity) -> Identity {
    Identity {
        cluster_id: theirs.cluster_id.unwrap_or_default(),
        member: MemberId(member.id),
        raft_id: RaftId(if planted!("vote-again-after-wipe") { member.id } else { random_id() }),
        disk_id: Nonce(random_id()),
        birth: theirs.birth,
        members: theirs.members.clone(),
        founded_on: theirs.founded_on,
        flags_cluster_id: former.flags_cluster_id,
        token: former.token.clone(),
        recoveries: theirs.recoveries.clone(),
        ..Identity::default()
    }
}

/// Like [`later_disk`], for a member that has never had a disk in this cluster.
pub(super) fn first_disk(theirs: &Hello, member: &Member, former: &Identity) -> Identity {
    let identity = later_disk(theirs, member, former);
    // Until there has been a leader nobody can give out seats, so it takes the one that the founder has laid out.
    let takes_founders_seat = !theirs.founded && !member.is_learner;
    Identity {
        raft_id: if takes_founders_seat { RaftId::of_founder(identity.member) } else { identity.raft_id },
        ..identity
    }
}

/// What to found a cluster on, if the data folder holds a restore that no member has started on.
pub fn restored_state(settings: &Settings) -> Result<Option<InitialState>, Error> {
    let Some(digest) = Restoration::unstarted(&settings.places.member)? else { return Ok(None) };
    let (Identity { cluster_id, member, members, .. }, _) = founder_by_flags(settings)?;
    Ok(Some(InitialState {
        cluster_id,
        member,
        members,
        digest,
        // The term that clients are shown is raised by the restored state itself.
        term: Term(0),
        import: Box::new(|store| Restoration::open(store).map_err(|error| error.to_string())),
        etcd_log: None,
        is_sole: true,
    }))
}
