//! From the findings to a few words.

use quorate_proto::quoratepb::{Finding, Health, OverviewResponse, Verdict};

use crate::checks::examine;

pub fn judge(overview: &OverviewResponse, now_ms: u64) -> Verdict {
    let mut findings = examine(overview, now_ms);
    let stops_writes = |it: &Finding| ["no-leader", "alarm", "fenced", "superseded"].contains(&&it.check[..]);
    findings.sort_by_key(|it| (!stops_writes(it), !it.is_problem));
    let (health, headline) = match findings.first() {
        Some(first) if stops_writes(first) => (Health::Stopped, "Writes have stopped"),
        Some(first) if first.is_problem => (Health::Troubled, "Needs attention"),
        _ => (Health::Healthy, "Healthy"),
    };
    let margin = match overview.tolerated_failures {
        ..0 => "too few members answer for a quorum".into(),
        0 => "writes stop if a member fails".into(),
        count => format!("{count} more can fail"),
    };
    Verdict { health: health.into(), headline: headline.into(), margin, findings }
}

#[cfg(test)]
mod tests {
    use quorate_proto::quoratepb::{Duties, MemberOverview, ReportResponse, Role, Vitals};

    use super::*;

    #[test]
    fn what_stops_writes_comes_first_and_advice_leaves_a_cluster_healthy() {
        let vitals = Some(Vitals { capacity_bytes: 100, ..Vitals::default() });
        let member = MemberOverview { vitals, is_seated_voter: true, ..MemberOverview::default() };
        let report = Some(ReportResponse { duties: Some(Duties::default()), ..ReportResponse::default() });
        let mut overview =
            OverviewResponse { report, level: 1, members: vec![member; 2], ..OverviewResponse::default() };
        let mut judged = |change: fn(&mut OverviewResponse)| {
            change(&mut overview);
            let verdict = judge(&overview, 0);
            (verdict.health(), Vec::from_iter(verdict.findings.into_iter().map(|it| it.check)).join(" "))
        };
        assert_eq!(judged(|_| {}), (Health::Healthy, "even-size".into()));
        let fill = |it: &mut OverviewResponse| it.members[0].vitals.as_mut().unwrap().stored_bytes = 94;
        assert_eq!(judged(fill), (Health::Troubled, "space even-size".into()));
        assert_eq!(
            judged(|it| it.alarms.push("NOSPACE on a".into())),
            (Health::Stopped, "alarm space even-size".into())
        );
        let fence = |it: &mut OverviewResponse| {
            it.alarms.clear();
            it.report.as_mut().unwrap().standing.get_or_insert_default().set_role(Role::Fenced);
        };
        assert_eq!(judged(fence), (Health::Stopped, "fenced space even-size".into()));
    }
}
