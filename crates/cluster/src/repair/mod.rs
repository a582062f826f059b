//! What a member does once its own data cannot be trusted.
//!
//! It leaves a [`Notice`] in its folder and starts afresh, which is the one sure way to serve none of that
//! data again. The new process waits for a cluster that can do without it, sets the files aside, and joins as
//! a wiped member would. A member that is alone has nobody to ask, and stops.

mod notice;
mod recovery;
mod scrub;

use std::sync::Arc;

pub(crate) use notice::{ASIDE, NAME as NOTICE, Notice};
use quorate_disk::Dir;
use quorate_machine::State;
use quorate_runtime::blocking;
pub(crate) use recovery::recover;
pub(crate) use scrub::scrub;
use tracing::warn;

use crate::{
    Error, Settings, error::Kind, identity::Identity, membership::YOUTH, node::Core, peer::wire::Hello,
    settings::to_strings,
};

/// Records a reason to stop that concerns the data, and returns it with what happens next.
pub(crate) async fn conclude(
    settings: &Arc<Settings>,
    mut identity: Identity,
    state: Option<State>,
    error: Error,
) -> Error {
    let mut notice = Notice { problem: error.to_string(), ..Notice::default() };
    if let Some(state) = state.as_ref().filter(|state| !state.members.list.is_empty()) {
        identity.latest_members.clone_from(&state.members.list);
    }
    match error.kind {
        Kind::Damage => notice.may_pass = true,
        Kind::Difference => {}
        Kind::Twin(elder) => {
            identity.member_id = place_in(&elder, &identity, settings).unwrap_or(identity.member_id);
            (identity.birth, identity.latest_members) = (elder.birth, elder.members);
            identity.restored_from = elder.restored_from;
            notice.needs_operator = state.is_some_and(|state| state.has_taken_writes());
        }
        Kind::Outlived(heir) => {
            (identity.birth, identity.restored_from) = (heir.birth, heir.restored_from);
            if !heir.members.is_empty() {
                identity.latest_members = heir.members;
            }
            notice.is_outlived = true;
        }
        Kind::Stillborn => notice.seeks_anew = true,
        Kind::Removal if settings.discovery.is_some() => {
            notice.problem = "this replica is no longer a member".into();
            (notice.seeks_anew, notice.is_outlived) = (true, true);
        }
        Kind::Final | Kind::Removal | Kind::Restart => return error,
    }
    notice.identity = Some(identity);
    let (verdict, settings) = (notice.verdict(settings), settings.clone());
    let problem = notice.problem.clone();
    match blocking(move || notice.save(&settings)).await {
        Err(fault) if verdict.wants_restart() => Error::new(format!(
            "{problem}, and the repair cannot begin: {fault}; start this member with an empty data folder"
        )),
        _ => verdict,
    }
}

/// A wiped member whose flags name only itself founds a twin of its cluster, unless that calls in time.
pub(crate) fn halt_if_twin(core: &Core, theirs: Hello, is_certified: bool) {
    let is_lone = core.identity.founded_alone && core.replica.published().state.members.list.len() == 1;
    if is_lone && place_in(&theirs, &core.identity, &core.settings).is_some() {
        let problem = format!(
            "this member founded a new cluster on an empty folder, but belongs to an older one that still runs at {:?}",
            theirs.peer_urls
        );
        if is_certified || (!core.identity.has_served && core.started.elapsed() < YOUTH) {
            return core.halt.report(Error::of_kind(Kind::Twin(Box::new(theirs)), problem));
        }
        // Anybody could say so. It leaves no mark, and a true caller stops the next start too.
        core.halt.report(Error::new(format!(
            "{problem}, by that caller's word; if it is true, move the folder {:?} aside to rejoin, or keep its data by \
             starting once with --force-new-cluster, and otherwise close the peer port to that caller",
            core.settings.data_dir.path()
        )));
    }
}

/// The id under which they list this member. `quorate member replace` gives it a new one.
fn place_in(theirs: &Hello, identity: &Identity, settings: &Settings) -> Option<u64> {
    let (peer_urls, members) = (to_strings(&settings.peer_urls), || theirs.members.iter());
    let by_id = members().find(|member| member.id == identity.member_id);
    by_id.or_else(|| members().find(|member| member.peer_urls == peer_urls)).map(|member| member.id)
}

/// For a member that has caught up and lacks space. Returns whether an earlier repair had left any files.
pub(crate) async fn discard_old_files(settings: &Settings) -> bool {
    let dirs = [settings.data_dir.clone(), settings.wal_dir.clone()];
    let discard = |dir: Dir| {
        let is_there = dir.list().is_ok_and(|names| names.iter().any(|name| name == ASIDE));
        is_there && dir.remove_child(ASIDE).is_ok()
    };
    let discarded = blocking(move || dirs.map(discard)).await.contains(&true);
    if discarded {
        warn!("removed the files that the last repair had set aside, since the disk is full");
    }
    discarded
}
