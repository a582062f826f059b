//! What is wrong with a cluster that answers.

use std::collections::BTreeSet;

use indicatif::HumanBytes;
use quorate_proto::{
    etcdserverpb::AlarmType,
    quoratepb::{Duties, Finding, MemberOverview, OverviewResponse, Progress, Role, Vitals},
};

use crate::{
    findings::{WITHOUT_QUORUM, advice, explain_expiry, explain_flaw, problem},
    symptoms::{Symptom, explain_silence},
    upgrade::Upgrade,
};

/// Of the median. Every write waits for it.
const SLOW_SYNC_US: u64 = 50_000;
const SLOW_PEER_US: u64 = 100_000;
const LARGEST_SKEW_MS: u64 = 1000;
const LARGEST_LAG_REVISIONS: i64 = 5000;
/// kube-apiserver compacts every five minutes, and few clusters write this much in two such rounds.
const MOST_KEPT_REVISIONS: i64 = 1_000_000;
const MOST_REVISIONS_BEFORE_COMPACTION: i64 = 10_000;
const LONGEST_COPY_LAG_SECONDS: f64 = 60.0;
const MOST_ELECTIONS_AN_HOUR: usize = 5;

pub(crate) fn examine(overview: &OverviewResponse, now_ms: u64) -> Vec<Finding> {
    let mut findings = Vec::from_iter(check_quorum(overview).into_iter().chain(check_role(overview)));
    let upgrade = Upgrade::of(overview);
    findings.extend(upgrade.refused.iter().map(|name| {
        let cause = format!("{name} is refused: its release is too old for cluster level {}", upgrade.level);
        problem("too-old", cause, "run the other members' release on it; the level never falls")
    }));
    for member in &overview.members {
        match &member.vitals {
            Some(vitals) => findings.extend(check_member(overview, member, vitals, now_ms)),
            None if upgrade.refused.contains(&&member.name[..]) => {}
            None if member.client_urls.is_empty() && !member.is_seated_voter => findings.push(problem(
                "unstarted-member",
                format!("{} has been added at {}, and has not started", member.name, member.peer_urls.join(",")),
                "start it, or use `quorate member remove`; until then it has no vote, and costs the quorum nothing",
            )),
            None => {
                let (symptom, failure) = failure_to_reach(overview, member);
                findings.push(explain_silence(&member.name, symptom, failure));
            }
        }
    }
    findings.extend(overview.alarms.iter().enumerate().map(|(index, alarm)| {
        let kind = alarm.split(' ').next().and_then(AlarmType::from_str_name);
        let is_for_memory = overview.alarm_is_for_memory.get(index) == Some(&true);
        let remedy = match kind == Some(AlarmType::Nospace) {
            true if is_for_memory => "delete keys, compact and defragment, or give that member more memory; the alarm then clears itself",
            true => "compact, or free some of the disk or raise the quota; then run `etcdctl alarm disarm`",
            false => "if the other members are sound, move that member's data folder aside and start it again; then run `etcdctl alarm disarm`",
        };
        problem("alarm", format!("the alarm {alarm} stops writes"), remedy)
    }));
    findings.extend(
        [check_compaction(overview), check_elections(overview, now_ms), check_versions(overview, &upgrade)]
            .into_iter()
            .flatten(),
    );
    findings.extend(check_copies(overview, now_ms));
    findings
}

/// Measured from the member that is furthest along.
pub fn revisions_behind(overview: &OverviewResponse, vitals: &Vitals) -> i64 {
    all_vitals(overview).map(|other| other.revision - vitals.revision).max().unwrap_or(0)
}

fn millis(micros: u64) -> String {
    format!("{:.1} ms", micros as f64 / 1000.0)
}

fn all_vitals(overview: &OverviewResponse) -> impl Iterator<Item = &Vitals> {
    overview.members.iter().flat_map(|member| &member.vitals)
}

fn failure_to_reach<'a>(overview: &'a OverviewResponse, member: &MemberOverview) -> (Symptom, &'a str) {
    let mut links = all_vitals(overview).flat_map(|vitals| &vitals.peers);
    links
        .find(|peer| peer.member == member.id && !peer.problem.is_empty())
        .map_or((Symptom::Unknown, "it does not answer"), |peer| {
            (Symptom::of_report(peer.failure()), &peer.problem)
        })
}

fn check_quorum(overview: &OverviewResponse) -> Option<Finding> {
    let voters = overview.members.iter().filter(|member| member.is_seated_voter).count();
    if overview.report.as_ref().is_some_and(|report| report.duties.is_none()) {
        let (cause, remedy) = match overview.tolerated_failures {
            ..0 => (
                format!(
                    "{} reaches no majority of the members, so its writes have stopped; unless it is only cut off, the quorum is lost",
                    overview.asked
                ),
                WITHOUT_QUORUM,
            ),
            _ => (
                format!("{} has no leader, though a majority answers", overview.asked),
                "wait a few seconds for the election; if it lasts, see that all members can reach each other",
            ),
        };
        return Some(problem("no-leader", cause, remedy));
    }
    let cause = format!("{voters} members outlast no more failures than {} would", voters.saturating_sub(1));
    (voters > 0 && voters % 2 == 0)
        .then(|| advice("even-size", cause, "add one with --join, or use `quorate member remove`"))
}

fn check_role(overview: &OverviewResponse) -> Option<Finding> {
    match overview.report.as_ref()?.standing?.role() {
        Role::Fenced => Some(problem(
            "fenced",
            "the cluster takes no writes, since its standby is being promoted".into(),
            "if that lasts, run `quorate promote` on the standby again",
        )),
        Role::Superseded => Some(problem(
            "superseded",
            "the cluster takes no writes, since its standby has taken over".into(),
            "point clients at that cluster; to keep this one as its standby, start it with --standby-of",
        )),
        Role::Primary | Role::Standby => None,
    }
}

fn check_member(
    overview: &OverviewResponse,
    member: &MemberOverview,
    vitals: &Vitals,
    now_ms: u64,
) -> Vec<Finding> {
    let (name, mut findings) = (&member.name, Vec::new());
    if vitals.is_stalled || vitals.median_sync_us > SLOW_SYNC_US {
        let sync = if vitals.is_stalled { "seconds".into() } else { millis(vitals.median_sync_us) };
        let remedy = "give it an SSD that nothing else writes to, at least for --wal-dir";
        findings.push(problem("slow-disk", format!("the disk of {name} takes {sync} to sync"), remedy));
    }
    let skew_ms = member.skew_ms - median_skew(overview);
    if skew_ms.unsigned_abs() > LARGEST_SKEW_MS {
        let (seconds, side) = (skew_ms.abs() as f64 / 1e3, if skew_ms > 0 { "ahead of" } else { "behind" });
        let remedy = "run NTP on every machine; tokens, certificates and the times in backups depend on it";
        findings.push(problem(
            "clock-skew",
            format!("the clock of {name} is {seconds:.1} s {side} the others"),
            remedy,
        ));
    }
    if vitals.stored_bytes > vitals.capacity_bytes / 10 * 8 {
        let cause = format!(
            "{name} holds {} of at most {}",
            HumanBytes(vitals.stored_bytes),
            HumanBytes(vitals.capacity_bytes)
        );
        findings.push(problem(
            "space",
            cause,
            "compact, or give it more room; `quorate top` shows what takes it",
        ));
    }
    let behind = revisions_behind(overview, vitals);
    if behind > LARGEST_LAG_REVISIONS {
        let remedy = "wait if it has just started; otherwise look at its disk and its network";
        findings.push(advice("lag", format!("{name} is {behind} revisions behind"), remedy));
    }
    for peer in &vitals.peers {
        let Some(other) = overview.members.iter().find(|it| it.id == peer.member && it.vitals.is_some())
        else {
            continue;
        };
        if !peer.problem.is_empty() {
            let symptom = Symptom::of_report(peer.failure());
            findings.push(explain_silence(&format!("from {name}, {}", other.name), symptom, &peer.problem));
        } else if peer.member == vitals.leader && peer.round_trip_us > SLOW_PEER_US {
            let cause = format!("{name} needs {} to reach the leader and back", millis(peer.round_trip_us));
            findings.push(advice(
                "slow-peer",
                cause,
                "move it closer, or make --election-timeout ten times that",
            ));
        }
    }
    if !vitals.rival.is_empty() {
        findings.push(problem(
            "two-clusters",
            format!("{name} is a cluster by itself, and so is the member at {}, though its flags name both", vitals.rival),
            "if they are meant to be apart, name only itself in --initial-cluster; otherwise save a snapshot of each, keep \
             one, and start the other with --join and a new --data-dir",
        ));
    }
    let expiries = vitals.certificates.iter();
    findings.extend(
        expiries.filter_map(|it| explain_expiry(name, &it.flag, it.unix_seconds - (now_ms / 1000) as i64)),
    );
    findings.extend(vitals.certificate_flaws.iter().map(|flaw| explain_flaw(name, flaw)));
    findings
}

/// So that a member whose own clock is wrong does not blame the others.
fn median_skew(overview: &OverviewResponse) -> i64 {
    let mut skews =
        Vec::from_iter(overview.members.iter().filter(|it| it.vitals.is_some()).map(|it| it.skew_ms));
    skews.sort();
    skews.get(skews.len() / 2).copied().unwrap_or(0)
}

fn check_compaction(overview: &OverviewResponse) -> Option<Finding> {
    let kept = overview.report.as_ref()?.revision - overview.compacted_revision;
    let most =
        if overview.compacted_revision == 0 { MOST_REVISIONS_BEFORE_COMPACTION } else { MOST_KEPT_REVISIONS };
    let cause = format!("nothing has compacted the last {kept} revisions, so the store only grows");
    let remedy =
        "set --auto-compaction-retention=1h on all members, unless kube-apiserver is about to compact it";
    (kept > most && !all_vitals(overview).any(|it| it.compacts_by_itself))
        .then(|| advice("no-compaction", cause, remedy))
}

fn check_elections(overview: &OverviewResponse, now_ms: u64) -> Option<Finding> {
    let since_ms = now_ms.saturating_sub(60 * 60 * 1000);
    let recent = all_vitals(overview).flat_map(|it| &it.elections).filter(|it| it.unix_ms > since_ms);
    let count = BTreeSet::from_iter(recent.map(|election| election.term)).len();
    let remedy = "unless members were restarted, look for slow disks, lost packets or starved CPUs";
    (count > MOST_ELECTIONS_AN_HOUR)
        .then(|| advice("elections", format!("there were {count} elections in the last hour"), remedy))
}

fn check_versions(overview: &OverviewResponse, upgrade: &Upgrade) -> Option<Finding> {
    if let Some(remedy) = upgrade.remedy() {
        let cause = format!("the cluster stays at level {} until all members know the next", upgrade.level);
        return Some(advice("level", cause, remedy));
    }
    let versions =
        Vec::from_iter(BTreeSet::from_iter(all_vitals(overview).map(|vitals| &vitals.version[..])));
    (versions.len() > 1)
        .then(|| advice("versions", format!("members run {}", versions.join(" and ")), "finish the upgrade"))
}

fn check_copies(overview: &OverviewResponse, now_ms: u64) -> Vec<Finding> {
    let Some(report) = &overview.report else { return Vec::new() };
    let Some(Duties { standby, backup }) = &report.duties else { return Vec::new() };
    let check = |check, what: &str, progress: &Progress| {
        let age = (progress.in_step_unix_ms != 0)
            .then(|| now_ms.saturating_sub(progress.in_step_unix_ms) as f64 / 1e3);
        let since = age
            .map_or("has yet to be in step".into(), |seconds| format!("was last in step {seconds:.0} s ago"));
        let why = if progress.problem.is_empty() { "it is still copying" } else { &progress.problem };
        let is_late =
            !progress.problem.is_empty() || age.is_none_or(|seconds| seconds > LONGEST_COPY_LAG_SECONDS);
        let remedy = "mend that; it then catches up by itself, as `quorate status` shows";
        is_late.then(|| problem(check, format!("the {what} {since}: {why}"), remedy))
    };
    let is_unprotected = backup.is_none() && report.standing.is_some_and(|it| it.role() == Role::Primary);
    let remedy = "give all members --backup-to, unless something else saves snapshots";
    let findings = [
        standby.as_ref().and_then(|progress| check("stale-standby", "standby", progress)),
        backup.as_ref().and_then(|progress| check("stale-backup", "backup", progress)),
        is_unprotected.then(|| advice("no-backup", "the cluster keeps no backup".into(), remedy)),
    ];
    findings.into_iter().flatten().collect()
}
