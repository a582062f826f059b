//! How a member finds that its cluster has been recovered without it, and gives way.

use futures_util::{StreamExt, stream::FuturesUnordered};
use prost::Message;
use quorate_machine::State;
use tokio::time::timeout;

use super::hello_while_starting;
use crate::{
    Error,
    error::Kind,
    node::{Core, Local},
    peer::{greet, wire::Hello},
};

#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct Recovery {
    #[prost(fixed64, tag = 1)]
    pub(crate) former_birth: u64,
    #[prost(uint64, tag = 2)]
    pub(crate) unix_ms: u64,
}

/// Members that have taken writes since the recovery were not lost after all, and nobody meant to give those up.
fn outlived_by(theirs: &Hello, birth: u64, state: &State) -> Option<Error> {
    let recovery = theirs.recoveries.iter().find(|recovery| recovery.former_birth == birth && birth != 0)?;
    (state.written_unix_ms <= recovery.unix_ms).then(|| {
        let problem =
            format!("the cluster has been recovered without this member's data, at {:?}", theirs.peer_urls);
        Error::of_kind(Kind::Outlived(Box::new(theirs.clone())), problem)
    })
}

/// Not while it has a leader, which may have acknowledged writes that this member has yet to apply.
pub(crate) fn yield_to_recovered(core: &Core, theirs: &Hello) {
    if core.leadership.borrow().leader.is_none()
        && let Some(error) = outlived_by(theirs, core.birth(), &core.replica.published().state)
    {
        core.halt.report(error);
    }
}

/// Before Raft runs, or a lost majority that returns together would have a leader again before it heard the news.
pub(crate) async fn check_not_outlived(local: &Local, state: &State) -> Result<(), Error> {
    let (settings, birth, mut verdict) = (&local.settings, local.birth(), Ok(()));
    if birth == 0 {
        return Ok(());
    }
    let ours = hello_while_starting(settings, Some(&local.identity));
    let ask_all = async {
        let others = state.members.list.iter().filter(|member| member.id != local.identity.member_id);
        let mut urls: Vec<String> = others.flat_map(|member| member.peer_urls.clone()).collect();
        if let Some(discovery) = &settings.discovery {
            urls.extend((discovery.lookup)().await.unwrap_or_default());
        }
        let mut answers: FuturesUnordered<_> =
            urls.iter().map(|url| greet(&settings.dialer, url, ours.clone())).collect();
        while let Some(answer) = answers.next().await {
            let Ok((_, theirs)) = answer else { continue };
            if theirs.is_serving && theirs.birth == birth {
                verdict = Ok(());
                break;
            }
            if let Some(error) = outlived_by(&theirs, birth, state) {
                verdict = Err(error);
            }
        }
    };
    timeout(settings.listening_time() / 2, ask_all).await.ok();
    verdict
}
