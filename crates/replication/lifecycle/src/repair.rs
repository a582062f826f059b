//! What a member does once its own data cannot be trusted.
//!
//! It leaves a [`Notice`] in its folder and starts afresh, which is the one sure way to serve none of that
//! data again. The new process waits for a cluster that can do without it, sets the files aside, and joins as
//! a wiped member would. A member that is alone has nobody to ask, and stops.

use std::sync::Arc;

use quorate_folder::{Identity, Notice};
use quorate_machine::State;
use quorate_runtime::blocking;

use crate::{
    error::{Error, Kind},
    giving_way::place_in,
    settings::Settings,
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
        Kind::FoundedTwice(elder) => {
            identity.member = place_in(&elder, identity.member, &settings.advertised_peer_urls())
                .unwrap_or(identity.member);
            (identity.birth, identity.latest_members) = (elder.birth, elder.members);
            identity.founded_on = elder.founded_on;
            notice.needs_operator = state.is_some_and(|state| state.has_taken_writes());
        }
        Kind::LeftBehind(successor) => {
            (identity.birth, identity.founded_on) = (successor.birth, successor.founded_on);
            if !successor.members.is_empty() {
                identity.latest_members = successor.members;
            }
            notice.is_left_behind = true;
        }
        Kind::FailedFounding => notice.seeks_anew = true,
        Kind::Removal if settings.discovery.is_some() => {
            notice.problem = "this replica is no longer a member".into();
            (notice.seeks_anew, notice.is_left_behind) = (true, true);
        }
        Kind::Final | Kind::Removal | Kind::Restart => return error,
    }
    notice.identity = Some(identity);
    let (verdict, settings) = (verdict(&notice, settings), settings.clone());
    let problem = notice.problem.clone();
    match blocking(move || notice.save(&settings.places.member)).await {
        Err(fault) if verdict.wants_restart() => Error::new(format!(
            "{problem}, and the repair cannot begin: {fault}; mend that, or keep the folder and give another --data-dir to get a copy from the others"
        )),
        _ => verdict,
    }
}

/// What happens next to a member with this notice.
pub(crate) fn verdict(notice: &Notice, settings: &Settings) -> Error {
    let (problem, folder) = (&notice.problem, settings.places.member.path());
    if notice.needs_operator {
        return Error::new(format!(
            "{problem}, and has taken writes since; to give those up and rejoin, move the folder {folder:?} \
             aside, and to keep them instead, start once with --force-new-cluster"
        ));
    }
    match notice.is_alone() {
        true => without_peers(notice, settings),
        // A fresh start would force a new cluster on this very data.
        false if settings.force_new_cluster => Error::new(format!(
            "{problem}; take off --force-new-cluster to have this member repaired, and use it on a sound one if need be"
        )),
        false => Error::of_kind(
            Kind::Restart,
            format!("{problem}; starting afresh, to take a new copy from the other members"),
        ),
    }
}

pub(crate) fn without_peers(notice: &Notice, settings: &Settings) -> Error {
    let others = match notice.identity {
        Some(_) => "no other member has a copy;",
        None => "no other member has called; if there are any, start them first, and otherwise",
    };
    Error::new(format!(
        "{}, and {others} move the folder {:?} aside and restore a backup in its place with `quorate restore`",
        notice.problem,
        settings.places.member.path()
    ))
}
