//! Reading each member's final state.

use std::time::Duration;

use quorate_harness::{Client, PATIENCE, Rpc};
use quorate_proto::etcdserverpb::{HashKvRequest, LeaseLeasesRequest};
use tokio::time::{Instant, sleep, timeout};

use super::Caller;
use crate::{
    history::{Answer, Ending, Get, Outcome, Request, Step, Txn},
    keys::Span,
};

const TIME_LIMIT: Duration = Duration::from_secs(10);
const BETWEEN_TRIES: Duration = Duration::from_millis(250);

/// Tries until no lease is left and the members were all read at one revision, or until patience ends.
pub(super) async fn read(caller: &mut Caller, members: &[Client]) {
    let deadline = Instant::now() + PATIENCE;
    loop {
        let endings = read_all(caller, members).await;
        match endings {
            Ok(endings) if is_settled(&endings) || Instant::now() > deadline => {
                return caller.journal.set_endings(endings);
            }
            Err(trouble) if Instant::now() > deadline => return caller.journal.give_up(trouble),
            _ => sleep(BETWEEN_TRIES).await,
        }
    }
}

fn is_settled(endings: &[Ending]) -> bool {
    let place = |ending: &Ending| (ending.revision, ending.compacted);
    endings.iter().all(|ending| !ending.is_leased() && place(ending) == place(&endings[0]))
}

async fn read_all(caller: &mut Caller, members: &[Client]) -> Result<Vec<Ending>, String> {
    let mut endings = Vec::new();
    // Each must take a write. That also moves the revision past the last compaction, as HashKV requires.
    for (index, member) in members.iter().enumerate() {
        let key = caller.key();
        let put = Request::Keys(Txn::of([caller.put(key, None)]));
        let outcome = caller.call_on(member, put, TIME_LIMIT).await;
        if !matches!(outcome, Outcome::Answered { .. }) {
            return Err(format!("member {index} takes no write: {outcome:?}"));
        }
    }
    for (index, member) in members.iter().enumerate() {
        let ending = read_one(caller, member).await;
        endings.push(ending.map_err(|trouble| format!("member {index} gives no final state: {trouble}"))?);
    }
    Ok(endings)
}

async fn read_one(caller: &Caller, member: &Client) -> Result<Ending, String> {
    let everything = Request::Keys(Txn::of([Step::Get(Get::of(Span::All))]));
    let outcome = caller.call_on(member, everything, TIME_LIMIT).await;
    let Outcome::Answered { reply, .. } = &outcome else { return Err(format!("{outcome:?}")) };
    let [Answer::Found { entries, .. }] = &reply.answers[..] else { return Err(format!("{outcome:?}")) };
    let hashed = ask(member, HashKvRequest { revision: reply.revision }).await?;
    let leases = ask(member, LeaseLeasesRequest {}).await?.leases;
    Ok(Ending {
        revision: reply.revision,
        compacted: hashed.compact_revision,
        hash: hashed.hash,
        entries: entries.clone(),
        leases: leases.iter().map(|lease| lease.id).collect(),
    })
}

async fn ask<R: Rpc>(member: &Client, request: R) -> Result<R::Response, String> {
    let answer = timeout(TIME_LIMIT, member.try_call(request)).await;
    answer
        .map_err(|_| format!("{} hangs", R::PATH))?
        .map_err(|status| format!("{}: {}", R::PATH, status.message()))
}
