//! Hashing the history in the background, and comparing it between members.

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use quorate_machine::{MemberId, Operation};
use quorate_proto::etcdserverpb::{AlarmMember, AlarmType};
use quorate_runtime::blocking;
use tracing::error;

use crate::{
    Client, Error,
    node::Core,
    peer::wire::{HashQuery, Hashed},
};

/// Stands for the member at fault where no majority agrees, as in etcd.
pub(crate) const UNKNOWN: MemberId = MemberId(0);
pub(crate) const LONGEST_HASHING: Duration = Duration::from_secs(600);

/// Compacted history is kept for about this long anyway, and looking now and then costs writes nothing.
const INTERVAL: Duration = Duration::from_millis(500);

/// Hashes what each compaction removes, so that the store can let go of it.
pub(crate) async fn hash_compactions(core: Arc<Core>) {
    loop {
        tokio::time::sleep(INTERVAL).await;
        let keys = core.replica.published().state.keys.clone();
        if keys.has_unhashed_compactions()
            && let Err(fault) = blocking(move || keys.hash_compactions()).await
        {
            return core.halt.report(fault);
        }
    }
}

/// Refuses to start where peers hold another history, unless a majority holds this member's.
pub(crate) async fn check_at_start(core: &Core) -> Result<(), Error> {
    let revision = core.replica.published().state.keys.revision().0;
    // A member with no changes yet has nothing to compare, and should not wait for anybody.
    if revision == 1 {
        return Ok(());
    }
    let query = HashQuery { revision, of_compaction: false };
    let suspects = find_suspects(core, query, core.settings.request_timeout()).await;
    if suspects.contains(&core.identity.member()) || suspects.contains(&UNKNOWN) {
        return Err(Error::new(format!(
            "member {} found data inconsistency with peers at revision {revision}; move the folder {:?} aside \
             and start again to take their data",
            core.identity.member(),
            core.settings.data_dir.path()
        )));
    }
    Ok(())
}

/// While this member leads, compares the members' hashes of the present or of the last compaction.
pub(crate) async fn check_regularly(
    core: Arc<Core>,
    client: Client,
    interval: Duration,
    of_compaction: bool,
) {
    loop {
        tokio::time::sleep(interval).await;
        let state = core.replica.published().state.clone();
        let revision = if of_compaction { state.keys.compacted() } else { state.keys.revision() }.0;
        let raised = state.alarms.raised.clone();
        drop(state);
        if !core.raft.is_leader() || revision <= 1 {
            continue;
        }
        for suspect in find_suspects(&core, HashQuery { revision, of_compaction }, LONGEST_HASHING).await {
            let alarm = AlarmMember { member_id: suspect.0, alarm: AlarmType::Corrupt.into() };
            if !raised.contains(&alarm) {
                // The next check tries again.
                client.write(Operation::RaiseAlarm(alarm)).await.ok();
            }
        }
    }
}

pub(crate) async fn find_suspects(core: &Core, query: HashQuery, patience: Duration) -> Vec<MemberId> {
    let members = core.replica.published().state.members.clone();
    let ids = members.list.iter().map(|member| MemberId(member.id));
    let ask = async |id: MemberId| match id == core.identity.member() {
        true => Some((id, query.answer(core).await?)),
        false => Some((id, query.ask(&core.links.to(id), patience).await?)),
    };
    if members.list.len() < 2 {
        return Vec::new();
    }
    let asked: Vec<_> = ids.map(ask).collect();
    let answers: Vec<_> = join_all(asked).await.into_iter().flatten().collect();
    let suspects = suspects(&answers, members.list.len());
    if !suspects.is_empty() {
        let hashes: Vec<_> = answers.iter().map(|(id, hashed)| format!("{id}: {hashed:?}")).collect();
        error!(revision = query.revision, ?hashes, "the members' histories differ");
    }
    suspects
}

/// Hashes that were made under different compactions say nothing about each other.
pub(crate) fn suspects(answers: &[(MemberId, Hashed)], members: usize) -> Vec<MemberId> {
    let differ = |one: &Hashed, other: &Hashed| one.compacted == other.compacted && one.hash != other.hash;
    let hashes = || answers.iter().map(|(_, hashed)| hashed);
    match hashes().find(|one| hashes().filter(|other| other == one).count() > members / 2) {
        Some(right) => {
            answers.iter().filter(|(_, hashed)| differ(hashed, right)).map(|(id, _)| *id).collect()
        }
        None if hashes().any(|one| hashes().any(|other| differ(one, other))) => vec![UNKNOWN],
        None => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_majority_can_say_who_is_wrong() {
        let blamed = |hashes: &[(u32, i64)], members| {
            let answers =
                (1..).zip(hashes).map(|(id, &(hash, compacted))| (MemberId(id), Hashed { hash, compacted }));
            suspects(&answers.collect::<Vec<_>>(), members).iter().map(|id| id.0).collect::<Vec<_>>()
        };
        assert_eq!(blamed(&[(7, 0), (8, 0), (8, 0)], 3), [1]);
        assert_eq!(blamed(&[(7, 0), (8, 0), (8, 0)], 5), [0]);
        assert_eq!(blamed(&[(7, 0), (8, 0), (9, 0)], 3), [0]);
        assert!(blamed(&[(7, 5), (8, 0), (8, 0)], 3).is_empty());
        assert!(blamed(&[(7, 0), (7, 0)], 5).is_empty());
    }
}
