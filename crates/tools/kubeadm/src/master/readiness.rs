//! Whether a switch would work now, and whether the backup is current.

use chrono::Utc;
use quorate_backup::format_time;
use quorate_proto::quoratepb::{Progress, ReportRequest, ReportResponse, Role};

use super::{
    checks::{self, Obstacle, describe, obstacle},
    control_plane::{API_SERVER, ControlPlane, KUBERNETES},
    helpers::{self, BACKUP_POD, BACKUP_URL, KEEPER},
    kit::Kit,
    record::{BACKUP, Record, SUCCESSOR, Upkeep, kit_path},
};
use crate::{
    error::{Context, Result, refuse},
    host::{
        files,
        manifests::{self, POD_LOGS},
        programs,
        progress::say,
        store::Store,
    },
    plan::{Manifest, pods::ETCD},
    task::is_in_use,
};

const LONGEST_LAG_SECONDS: i64 = 60;

/// Each part is `None` where this machine has no such thing, or this user may not look.
#[derive(Default)]
pub struct Readiness {
    pub switch: Option<Vec<Obstacle>>,
    pub backup: Option<Vec<Obstacle>>,
}

pub async fn readiness() -> Readiness {
    let or_failure =
        |found: Result<Vec<Obstacle>>, remedy: &str| found.unwrap_or_else(|it| vec![obstacle(it.0, remedy)]);
    let mut readiness = Readiness::default();
    if let Some(record) = Record::load().ok().flatten() {
        let found = async { of_switch(&record, &Kit::load(&kit_path())?).await };
        readiness.switch = Some(or_failure(found.await, "run `quorate kubeadm standby --apply` again"));
    }
    if std::fs::File::open(manifests::path_of(BACKUP_POD)).is_ok() {
        readiness.backup = Some(or_failure(of_backup().await, "run `quorate kubeadm backup --apply` again"));
    }
    readiness
}

/// Names all of them, so that they can be mended in one go.
pub(super) fn refuse_any(obstacles: &[Obstacle]) -> Result<()> {
    match obstacles {
        [] => Ok(()),
        _ => {
            say(describe("problem", obstacles));
            refuse("mend what is named above, and run this again")
        }
    }
}

pub(super) async fn of_switch(record: &Record, kit: &Kit) -> Result<Vec<Obstacle>> {
    let own = kit.control_plane.on(&record.machine, &record.image, None);
    let unfinished = |what: &str| {
        Ok(vec![obstacle(
            format!("a {what} has begun and is not finished"),
            format!("run `quorate kubeadm {what}` again"),
        )])
    };
    if !record.is_standby {
        return unfinished("restore");
    }
    let report = report(&Store::trusting(&own.store_authority())?, &own.store_url()).await;
    if manifests::path_of(API_SERVER).exists() || report.as_ref().is_ok_and(is_promoted) {
        return unfinished("switch");
    }
    let mut obstacles = Vec::from_iter(match report {
        Ok(report) => of_copy("the store's copy", report.duties.and_then(|it| it.standby)),
        Err(error) => Some(obstacle(error.0, look_at(ETCD))),
    });
    obstacles.extend(of_upkeep(SUCCESSOR, KEEPER)?);
    if !programs::run("systemctl", &["is-active", "kubelet"]).is_ok_and(|it| it.trim() == "active") {
        obstacles
            .push(obstacle("the kubelet does not run here", "start it, and read its log if it ends again"));
    }
    if !kit.other_stores.is_empty() {
        obstacles.push(obstacle(
            "the cluster has gained another master",
            "remove that again, or give this standby up",
        ));
    }
    if is_in_use(&own.api_address().to_string()) {
        obstacles.push(obstacle(
            format!("another program listens at {}", own.api_address()),
            "move it, since the API server will",
        ));
    }
    let (pod, _) = helpers::images(&own);
    let has_run = |program: &&str| !manifests::logs(&pod, &record.machine.node, program).is_empty();
    if !KUBERNETES.iter().all(has_run) {
        let cause = format!("the images of Kubernetes {} have not been pulled", own.version());
        obstacles.push(obstacle(cause, "the kubelet's log says why"));
    }
    Ok(obstacles.into_iter().chain(of_programs(&own)).chain(of_paths(kit)).collect())
}

pub(super) fn is_promoted(report: &ReportResponse) -> bool {
    report.standing.is_some_and(|it| it.role() == Role::Primary)
}

pub(super) async fn report(store: &Store, url: &str) -> Result<ReportResponse> {
    store.greet(url).await?.0.call(ReportRequest {}).await.cannot(&format!("call the member at {url}"))
}

pub(super) fn of_programs(master: &ControlPlane) -> Vec<Obstacle> {
    checks::of_versions(
        master,
        programs::run("kubeadm", &["version", "-o", "short"]),
        programs::run("kubelet", &["--version"]),
    )
}

/// What the control plane needs of this machine, and no kit can bring.
pub(super) fn of_paths(kit: &Kit) -> Vec<Obstacle> {
    let is_made = |path: &std::path::Path| {
        path.starts_with("/etc/kubernetes") || kit.files.keys().any(|it| it.starts_with(path))
    };
    let mounted = kit.control_plane.required_paths().filter(|path| !is_made(path)).map(|path| (path, false));
    let folder = kit.backup.as_ref().and_then(|it| it.folder());
    let needed = kit
        .sockets
        .iter()
        .map(|path| (&**path, true))
        .chain(mounted)
        .chain(folder.as_deref().map(|it| (it, false)));
    needed
        .filter(|(path, _)| !path.exists())
        .map(|(path, is_socket)| checks::of_missing_path(path, is_socket))
        .collect()
}

pub(super) async fn of_backup() -> Result<Vec<Obstacle>> {
    let Some(text) = files::read(&manifests::path_of(ETCD))? else {
        return refuse("this machine runs no store");
    };
    let duties = match report(&Store::new(&Manifest::parse(&text)?)?, BACKUP_URL).await {
        Ok(report) => report.duties.unwrap_or_default(),
        Err(error) => return Ok(vec![obstacle(error.0, look_at(BACKUP_POD))]),
    };
    let copy = of_copy("the backup's copy of the store", duties.standby).map(|it| Obstacle {
        remedy: "mend that; after a restore, run `quorate kubeadm backup --apply` again".into(),
        ..it
    });
    Ok([copy.or(of_copy("the backup", duties.backup)), of_upkeep(BACKUP, BACKUP_POD)?]
        .into_iter()
        .flatten()
        .collect())
}

fn of_copy(what: &str, progress: Option<Progress>) -> Option<Obstacle> {
    let Progress { in_step_unix_ms, problem, .. } = progress.unwrap_or_default();
    let cause = lateness(what, (in_step_unix_ms / 1000) as i64, Some(problem).filter(|it| !it.is_empty()))?;
    Some(obstacle(cause, "mend that; it then catches up by itself"))
}

fn of_upkeep(folder: &str, pod: &str) -> Result<Option<Obstacle>> {
    let Upkeep { current_unix, problem } = Upkeep::load(folder)?;
    Ok(lateness("the copy of the keys and configuration", current_unix, problem)
        .map(|cause| obstacle(cause, look_at(pod))))
}

fn lateness(what: &str, current_unix: i64, problem: Option<String>) -> Option<String> {
    let since = match current_unix {
        0 => "has yet to be made".into(),
        time => format!("was last current at {}", format_time(time as u64 * 1000)),
    };
    let is_late = problem.is_some() || Utc::now().timestamp() - current_unix > LONGEST_LAG_SECONDS;
    is_late.then(|| format!("{what} {since}{}", problem.map(|it| format!(": {it}")).unwrap_or_default()))
}

fn look_at(pod: &str) -> String {
    format!("see that the kubelet runs, and read {POD_LOGS}/kube-system_{pod}-*")
}

/// For a wait, which ends when there is none.
pub(super) fn first(obstacles: Vec<Obstacle>) -> Result<()> {
    obstacles.first().map_or(Ok(()), |it| refuse(format!("{}; {}", it.cause, it.remedy)))
}
