//! A lease lasts for its TTL from each acknowledged renewal, and once ended stays so.

use std::{collections::BTreeMap, time::Duration};

use super::{Log, Sightings};
use crate::{
    History, Violation,
    history::{Answer, Call, Moment, Outcome, Refusal, Request, Step},
    keys::{Key, LeaseId},
};

/// Returns how many leases expired.
pub(super) fn check(history: &History, log: &Log, sightings: &Sightings) -> Result<u64, Violation> {
    let mut ends = BTreeMap::new();
    for revision in 2..=log.last() {
        for change in log.changes(revision) {
            if let Some(end) = change.lease.and_then(|lease| ends.get(&lease)) {
                return Err(violation!(LeaseOutlived, "{change:?} has a lease that ended at revision {end}"));
            }
        }
        ends.extend(log.lease_ended_at(revision).map(|lease| (lease, revision)));
    }
    let mut calls: BTreeMap<LeaseId, Vec<&Call>> = BTreeMap::new();
    for call in &history.calls {
        if let Some(lease) = lease_of(call) {
            calls.entry(lease).or_default().push(call);
        }
    }
    let mut expiries = 0;
    for (lease, calls) in calls {
        let deleted = ends.get(&lease).map(|revision| sightings.first(*revision));
        let told = calls.iter().filter(|call| shows_end(call)).map(|call| call.ended);
        let Some(ended) = told.chain(deleted).min() else { continue };
        expiries += u64::from(check_life(lease, &calls, ended)?);
        for call in calls.iter().filter(|call| matches!(call.request, Request::Revoke(_))) {
            let left = call.reply().and_then(|reply| log.store(reply.revision)?.get(Key::anchor(lease)));
            ensure!(left.is_none(), LeaseOutlived, "{left:?} was still there after\n{call}");
        }
    }
    Ok(expiries)
}

/// `ended` is when the lease was first known to be gone. Returns whether that can only have been an expiry.
fn check_life(lease: LeaseId, calls: &[&Call], ended: Moment) -> Result<bool, Violation> {
    let revokes =
        |call: &&Call| matches!(call.request, Request::Revoke(_)) && !call.is_refused() && call.sent < ended;
    let has_expired = !calls.iter().any(revokes);
    for call in calls {
        let Some(reply) = call.reply() else { continue };
        if let [Answer::Lives { seconds }] = reply.answers[..] {
            let promised = call.sent.elapsed + Duration::from_secs(seconds.max(0) as u64);
            let is_early = has_expired && ended.elapsed < promised;
            ensure!(
                call.sent < ended,
                LeaseOutlived,
                "lease {lease} was gone at {ended}, and then came\n{call}"
            );
            ensure!(!is_early, LeaseEndedEarly, "lease {lease} was gone at {ended}, in spite of\n{call}");
        }
    }
    Ok(has_expired)
}

fn lease_of(call: &Call) -> Option<LeaseId> {
    match &call.request {
        Request::Grant { lease, .. } | Request::Renew(lease) | Request::Revoke(lease) => Some(*lease),
        Request::Keys(txn) => {
            txn.steps().find_map(|step| if let Step::Put { lease, .. } = step { *lease } else { None })
        }
        Request::Compact(_) => None,
    }
}

fn shows_end(call: &Call) -> bool {
    matches!(
        (&call.request, &call.outcome),
        (_, Outcome::Refused(Refusal::LeaseNotFound)) | (Request::Revoke(_), Outcome::Answered { .. })
    )
}
