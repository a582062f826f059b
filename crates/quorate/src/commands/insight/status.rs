//! `quorate status`.

use quorate_backup::format_time;
use quorate_kubeadm::master::{Obstacle, Readiness};
use quorate_proto::quoratepb::{
    ClientActivity, Duties, MemberOverview, OverviewResponse, ReportResponse, Verdict, Vitals,
};
use serde_json::{Value, json};

use super::{Common, Informant, copies, describe_client, describe_finding, finding_to_json, or_null};
use crate::{
    Failure,
    commands::{
        Output,
        text::{bytes, millis, printable, table},
    },
    print,
};
use quorate_health::{Upgrade, revisions_behind};

const MEMBER_HEADING: &str =
    "MEMBER\tROLE\tBEHIND\tSIZE\tFREE\tSYNC\tTO LEADER\tCALLS/S\tWATCHES\tCERTIFICATES UNTIL\tVERSION";

pub async fn run(Common { form, connection }: Common) -> Result<(), Failure> {
    let cluster = connection.prepare().await?;
    let readiness = cluster.readiness().await;
    let overview = async { Informant::find(cluster).await?.overview().await }.await;
    // These can be told where the store is etcd, or does not answer.
    if overview.is_err() && form.output == Output::Simple {
        print(&describe_readiness(&readiness))?;
    }
    let (overview, verdict) = overview?;
    let status = Status { report: overview.report.clone().unwrap_or_default(), overview, verdict, readiness };
    print(&if form.output == Output::Json { format!("{}\n", status.to_json()) } else { status.describe() })?;
    match status.leader() {
        Some(_) => Ok(()),
        None => {
            Err("the cluster has no leader; start a majority of its members, or run `quorate doctor`".into())
        }
    }
}

struct Status {
    overview: OverviewResponse,
    report: ReportResponse,
    verdict: Verdict,
    readiness: Readiness,
}

impl Status {
    fn leader(&self) -> Option<&str> {
        self.report.duties.as_ref().map(|_| &self.report.leader[..])
    }

    fn clients(&self) -> impl Iterator<Item = (&str, &ClientActivity)> {
        self.overview.members.iter().flat_map(|member| {
            member.vitals.iter().flat_map(|vitals| &vitals.clients).map(|client| (&member.name[..], client))
        })
    }

    fn to_json(&self) -> Value {
        let (overview, standing) = (&self.overview, self.report.standing.unwrap_or_default());
        let Duties { standby, backup } = self.report.duties.clone().unwrap_or_default();
        let client = |(member, it): (&str, &ClientActivity)| {
            json!({
                "member": member, "address": or_null(&it.host), "certificate": or_null(&it.certificate), "users": it.users,
                "connections": it.connections, "calls_per_second": it.calls_per_second,
            })
        };
        let upgrade = Upgrade::of(overview);
        json!({
            "level": upgrade.level, "level_held_back_by": Vec::from_iter(upgrade.holdouts.iter().map(|it| it.name)),
            "refused": upgrade.refused, "health": self.verdict.health().as_str_name().trim_start_matches("HEALTH_").to_lowercase(),
            "findings": Vec::from_iter(self.verdict.findings.iter().map(finding_to_json)),
            "role": standing.role().as_str_name().to_lowercase(), "cluster_id": format!("{:x}", standing.cluster_id),
            "epoch": standing.epoch, "revision": self.report.revision, "compacted_revision": overview.compacted_revision,
            "keys": overview.keys, "leader": self.leader(), "asked": overview.asked, "alarms": overview.alarms,
            "tolerated_failures": overview.tolerated_failures.max(0),
            "standby": standby.map(copies::to_json), "backup": backup.map(copies::to_json),
            "switch": readiness_to_json(&self.readiness.switch), "kubeadm_backup": readiness_to_json(&self.readiness.backup),
            "members": Vec::from_iter(overview.members.iter().map(|member| self.member_to_json(member))),
            "clients": Vec::from_iter(self.clients().map(client)),
        })
    }

    fn member_to_json(&self, member: &MemberOverview) -> Value {
        let name = |id| self.overview.members.iter().find(|it| it.id == id).map(|it| &it.name);
        let vitals = member.vitals.as_ref().map(|it| {
            let peers = it.peers.iter().filter(|peer| peer.problem.is_empty());
            let peers = peers.filter_map(|peer| Some((name(peer.member)?, peer.round_trip_us as f64 / 1e3)));
            json!({
                "version": it.version, "revision": it.revision, "lag_revisions": revisions_behind(&self.overview, it),
                "stored_bytes": it.stored_bytes, "in_use_bytes": it.in_use_bytes, "free_bytes": free_bytes(it),
                "sync_ms": it.median_sync_us as f64 / 1e3, "longest_sync_ms": it.longest_sync_us as f64 / 1e3,
                "peer_ms": Value::from_iter(peers), "clock_skew_ms": member.skew_ms,
                "connections": it.connections, "watchers": it.watchers, "calls_per_second": it.calls_per_second,
                "certificates_expire": Value::from_iter(it.certificates.iter().map(|it| (&it.flag, time(it.unix_seconds)))),
            })
        });
        let mut row = vitals.unwrap_or_default();
        (row["name"], row["id"]) = (json!(member.name), json!(format!("{:x}", member.id)));
        (row["role"], row["peer_urls"]) = (json!(member.role), json!(member.peer_urls));
        row["client_urls"] = json!(member.client_urls);
        row
    }

    fn describe(&self) -> String {
        let (overview, standing) = (&self.overview, self.report.standing.unwrap_or_default());
        let (id, role, epoch) =
            (standing.cluster_id, standing.role().as_str_name().to_lowercase(), standing.epoch);
        let mut text = format!("cluster  {id:x}: {role}, epoch {epoch}, revision {}\n", self.report.revision);
        text += &format!("health   {}\n", printable(&self.verdict.headline));
        text += &format!("leader   {}\n", printable(self.leader().unwrap_or("none")));
        text += &format!("margin   {}\nkeys     {}\n", printable(&self.verdict.margin), overview.keys);
        let upgrade = Upgrade::of(overview);
        let remedy = upgrade.remedy().map(|remedy| format!("; to finish the upgrade, {}", printable(remedy)));
        text += &format!("level    {}{}\n", upgrade.level, remedy.unwrap_or_default());
        let refuse = |name| {
            format!("refused  {}: its release is too old for that level; upgrade it\n", printable(name))
        };
        text.extend(upgrade.refused.iter().map(refuse));
        text.extend(overview.alarms.iter().map(|alarm| format!("alarm    {}\n", printable(alarm))));
        let Duties { standby, backup } = self.report.duties.clone().unwrap_or_default();
        text.extend(standby.map(|progress| copies::describe("source", &progress)));
        text.extend(backup.map(|progress| copies::describe("backup", &progress)));
        text += &describe_readiness(&self.readiness);

        let clients = self.clients().map(|(member, it)| {
            let users =
                Vec::from_iter(it.users.iter().filter(|user| **user != it.certificate).map(String::as_str));
            let client = describe_client(&users.join(","), &it.certificate, &it.host);
            format!("{client}\t{}\t{}\t{:.1}", printable(member), it.connections, it.calls_per_second)
        });
        let members =
            table(MEMBER_HEADING, overview.members.iter().map(|member| self.describe_member(member)));
        let findings = self
            .verdict
            .findings
            .iter()
            .filter(|it| it.check != "no-backup" || self.readiness.backup.is_none());
        let parts = [
            text,
            findings.map(describe_finding).collect(),
            members,
            table("CLIENT\tON\tCONNECTIONS\tCALLS/S", clients),
        ];
        Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join("\n")
    }

    fn describe_member(&self, member: &MemberOverview) -> String {
        let start = format!("{}\t{}", printable(&member.name), printable(&member.role));
        let Some(vitals) = &member.vitals else { return start + &"\t-".repeat(9) };
        let to_leader =
            vitals.peers.iter().find(|peer| peer.member == vitals.leader && peer.round_trip_us > 0);
        let expiry = vitals.certificates.iter().map(|it| it.unix_seconds).min();
        let cells = [
            start,
            revisions_behind(&self.overview, vitals).to_string(),
            bytes(vitals.stored_bytes),
            bytes(free_bytes(vitals)),
            millis(vitals.median_sync_us),
            to_leader.map_or("-".into(), |peer| millis(peer.round_trip_us)),
            format!("{:.1}", vitals.calls_per_second),
            vitals.watchers.to_string(),
            expiry.map_or("-".into(), |expiry| time(expiry).split('T').take(1).collect()),
            printable(&vitals.version),
        ];
        cells.join("\t")
    }
}

fn describe_readiness(Readiness { switch, backup }: &Readiness) -> String {
    let describe = |label: &str, obstacles: &[Obstacle], [good, bad]: [&str; 2]| {
        let line = |it: &Obstacle| format!("{:9}{}; {}\n", "", printable(&it.cause), printable(&it.remedy));
        format!(
            "{label:9}{}\n{}",
            if obstacles.is_empty() { good } else { bad },
            String::from_iter(obstacles.iter().map(line))
        )
    };
    let switch = switch.iter().map(|it| describe("switch", it, ["would work now", "would not work now:"]));
    switch
        .chain(
            backup
                .iter()
                .map(|it| describe("backup", it, ["of this master is current", "of this master is behind:"])),
        )
        .collect()
}

fn readiness_to_json(obstacles: &Option<Vec<Obstacle>>) -> Value {
    let row = |it: &Obstacle| json!({"cause": it.cause, "remedy": it.remedy});
    json!(
        obstacles
            .as_ref()
            .map(|all| json!({"ready": all.is_empty(), "obstacles": Vec::from_iter(all.iter().map(row))}))
    )
}

fn free_bytes(vitals: &Vitals) -> u64 {
    vitals.capacity_bytes.saturating_sub(vitals.stored_bytes)
}

fn time(unix_seconds: i64) -> String {
    format_time((unix_seconds.max(0) as u64).saturating_mul(1000))
}
