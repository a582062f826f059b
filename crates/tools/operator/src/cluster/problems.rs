//! Passing the members' own verdict on, so that `kubectl` says what `quorate doctor` does.

use std::time::{Duration, Instant};

use quorate_proto::quoratepb::{Finding, Verdict};

use super::{clocks::Clocks, context::Cluster};
use crate::resources::Problem;

/// A cause may hold a figure that is new at every pass, and each write of the status starts another pass.
const REWORDING_INTERVAL: Duration = Duration::from_secs(10);
/// The operator mends these itself, so its own words take the place of a remedy by hand.
const ABOUT_ABSENCE: [&str; 4] = ["no-leader", "unstarted-member", "unreachable-port", "silent-member"];

impl Cluster {
    /// The verdict's problems, in their `stored` words while those are recent.
    pub(super) fn problems(
        &self,
        verdict: Option<&Verdict>,
        stored: Vec<Problem>,
        clocks: &Clocks,
    ) -> Vec<Problem> {
        let findings =
            verdict.iter().flat_map(|verdict| &verdict.findings).filter(|it| it.is_problem).cloned();
        let found = Vec::from_iter(findings.map(|Finding { check, cause, remedy, .. }| Problem {
            check,
            cause,
            remedy,
        }));
        let is_due =
            clocks.is_due(&format!("{}/problems", self.owner.uid()), REWORDING_INTERVAL, Instant::now());
        let are_the_same = found.iter().map(|it| &it.check).eq(stored.iter().map(|it| &it.check));
        if are_the_same && !is_due { stored } else { found }
    }

    /// The cause and the remedy, unless the operator sees to it. While the cluster `is_whole`, only a link can be down.
    pub(super) fn for_the_user(
        &self,
        Problem { check, cause, remedy }: &Problem,
        is_whole: bool,
    ) -> Option<String> {
        let is_renewed = check == "certificate-expiry" && self.spec.tls.issued.is_some();
        (!is_renewed && (is_whole || !ABOUT_ABSENCE.contains(&&check[..])))
            .then(|| format!("{cause}; {remedy}"))
    }
}
