use std::path::Path;

use serde_json::{Value, json};

use super::{mirror::Condition, *};

const QUORATE: &str = "registry.example.com:5000/quorate/etcd:3.7.0-0.2.0";
const ETCD: &str = "registry.k8s.io/etcd:3.6.5-0";

const MANIFEST: &str = "\
# Ask Kim before you change this.
apiVersion: v1
kind: Pod
metadata:
  name: etcd
  namespace: kube-system
  labels: {component: etcd}
spec:
  containers:
  - name: etcd
    image: registry.k8s.io/etcd:3.6.5-0
    command:
    - etcd
    - --data-dir=/var/lib/etcd
    - --feature-gates=InitialCorruptCheck=true
    - --watch-progress-notify-interval=5s
    - --listen-peer-urls=http://[fd00::1]:2380
    env:
    - {name: ETCD_LISTEN_METRICS_URLS, value: 'http://127.0.0.1:2381'}
    - {name: ANSWER, value: 'no'}
    - {name: NUMBER, value: '0123'}
    ports: [{containerPort: 2381, name: probe-port}]
    volumeMounts:
    - {mountPath: /var/lib, name: other}
    - {mountPath: /var/lib/etcd, name: data}
  volumes:
  - {name: other, hostPath: {path: /other}}
  - {name: data, hostPath: {path: /mnt/fast disk/etcd}}
";

fn image(text: &str) -> Image {
    text.parse().unwrap()
}

fn configuration(local: &str) -> Configuration {
    let cluster =
        format!("imageRepository: registry.k8s.io\nkubernetesVersion: v1.34.3\netcd:\n  local: {local}\n");
    Configuration::parse(json!({"metadata": {}, "data": {"ClusterConfiguration": cluster}})).unwrap()
}

fn facts(running: &str, size: u64) -> Facts {
    let url = |id| format!("https://10.0.0.{id}:2379");
    let member = |id| Member {
        id,
        name: format!("n{id}"),
        peer_urls: Vec::new(),
        client_url: url(id),
        is_learner: false,
    };
    Facts {
        manifest: Manifest::parse(&MANIFEST.replace(ETCD, running)).unwrap(),
        runs_etcd: running == ETCD,
        own_id: 1,
        members: (1..=size).map(member).collect(),
        pods: (1..=size).map(|id| (format!("m{id}"), url(id))).collect(),
        configuration: configuration("{}"),
    }
}

fn plan(goal: Goal, to: &str, facts: &Facts) -> Result<Plan> {
    Plan::new(goal, image(to), (&image(to)).into(), facts, "/backups".into())
}

fn refusal<T>(outcome: Result<T>) -> String {
    outcome.err().expect("it is refused").to_string()
}

#[test]
fn an_image_is_one_that_kubeadm_can_name_and_compare() {
    for (text, version) in
        [(QUORATE, (3, 7)), ("a/etcd:v3.5.24", (3, 5)), ("a/etcd/etcd:3.6.5-0_own.1", (3, 6))]
    {
        assert_eq!((image(text).to_string().as_str(), image(text).etcd_version()), (text, Some(version)));
    }
    for text in [
        "quorate:0.2.0",
        "etcd:3.7.0",
        "a/quorate:3.7.0",
        "a/etcd",
        "a/etcd:3.7.0@sha256:00",
        "a b/etcd:3.7.0",
    ] {
        assert!(text.parse::<Image>().unwrap_err().contains("REPOSITORY/etcd:TAG"), "{text}");
    }
    for tag in ["latest", "3.7", "3.7.0-", "3.07.0", "3.7.0-0.02", ""] {
        assert!(format!("a/etcd:{tag}").parse::<Image>().unwrap_err().contains("semantic version"), "{tag}");
    }
}

#[test]
fn adopting_changes_only_the_image_however_the_manifest_was_saved() {
    let windows = format!("\u{feff}{}", MANIFEST.replace('\n', "\r\n"));
    let quoted = format!("---\n{}", MANIFEST.replace(ETCD, &format!("\"{ETCD}\"  # pinned")));
    let as_json = yaml::parse(MANIFEST).unwrap().to_string();
    for text in [MANIFEST, &windows, &quoted, &as_json] {
        let adopted = Manifest::parse(text).unwrap().with_image(&image(QUORATE)).unwrap();
        assert_eq!(adopted.text, text.replace(ETCD, QUORATE));
    }
}

#[test]
fn a_sidecar_of_the_same_image_keeps_it() {
    let text = MANIFEST.replace("  volumes:", &format!("  - {{name: cron, image: '{ETCD}'}}\n  volumes:"));
    let adopted = Manifest::parse(&text).unwrap().with_image(&image(QUORATE)).unwrap();
    assert_eq!((adopted.image(), &adopted.pod["spec"]["containers"][1]["image"]), (QUORATE, &json!(ETCD)));
    // The kubelet reads YAML 1.1, in which these would be a boolean and an octal number.
    assert!(adopted.text.contains("\"no\"") && adopted.text.contains("\"0123\""), "{}", adopted.text);
}

#[test]
fn a_manifest_that_cannot_be_swapped_is_refused_with_the_reason() {
    for (from, to, reason) in [
        ("kind: Pod", "kind: [", "etcd.yaml cannot be used"),
        ("    - etcd\n", "    - sh\n", "whose first container runs etcd"),
        ("--data-dir", "--data-folder", "data-folder"),
        ("  labels:", "  uid: fixed\n  labels:", "metadata.uid"),
    ] {
        let refusal = refusal(Manifest::parse(&MANIFEST.replace(from, to)));
        assert!(refusal.contains(reason), "{refusal}");
    }
}

#[test]
fn paths_are_found_through_the_innermost_volume() {
    let manifest = Manifest::parse(MANIFEST).unwrap();
    let on_host = |path| manifest.on_host(Path::new(path));
    assert_eq!(on_host("/var/lib/etcd/member").unwrap(), Path::new("/mnt/fast disk/etcd/member"));
    assert_eq!(on_host("/var/lib/etcd2").unwrap(), Path::new("/other/etcd2"));
    assert!(refusal(on_host("/tmp")).contains("no hostPath volume"));
    assert_eq!(manifest.peer_address().unwrap(), "[fd00::1]:2380");
}

#[test]
fn etcd_gets_the_flags_of_its_version_and_none_of_quorates() {
    let mut facts = facts(QUORATE, 1);
    let args = "    args: [--backup-to, 'file:///b', -max-watchers=9, --snapshot-count=5]\n    env:";
    facts.manifest = Manifest::parse(&facts.manifest.text.replace("    env:", args)).unwrap();
    let old = plan(Goal::Revert, "registry.k8s.io/etcd:3.5.24-0", &facts).unwrap();
    assert!(old.describe(None).contains("etcd lacks --backup-to, --max-watchers"));
    let old = Manifest::parse(&old.new_manifest).unwrap();
    let rest = "--listen-peer-urls=http://[fd00::1]:2380 --snapshot-count=5";
    let early = "--experimental-initial-corrupt-check=true --experimental-watch-progress-notify-interval=5s";
    assert_eq!(old.words().join(" "), format!("etcd --data-dir=/var/lib/etcd {early} {rest}"));
    let late = "--feature-gates=InitialCorruptCheck=true --watch-progress-notify-interval=5s";
    let new = old.for_etcd(&image(ETCD)).unwrap();
    assert_eq!(new.words().join(" "), format!("etcd --data-dir=/var/lib/etcd {late} {rest}"));
}

#[test]
fn etcds_trial_touches_neither_the_members_folder_nor_its_ports() {
    let manifest = Manifest::parse(MANIFEST).unwrap();
    let pod = pods::etcd_proof(&manifest, Path::new("/scratch"), "https://c", "https://p").to_string();
    for unwanted in ["--data-dir=/var/lib/etcd", "2380", "2381", "component"] {
        assert!(!pod.contains(unwanted), "{pod}");
    }
    assert!(pod.contains("--data-dir=/scratch") && pod.contains("ANSWER"), "{pod}");
}

#[test]
fn the_plan_says_what_to_run_where() {
    let command = format!("\n  quorate kubeadm adopt --image={QUORATE} --apply\n");
    let described = |from, size| plan(Goal::Adopt, QUORATE, &facts(from, size)).unwrap().describe(None);
    assert!(!described(ETCD, 1).contains(&command));
    assert!(
        described(ETCD, 3)
            .ends_with(&format!("m1, m2, m3, side by side. Each waits for the others:{command}"))
    );
    assert!(described("quorate:0.1.0", 3).ends_with(&format!("m1, m2, m3, one after the other:{command}")));
}

#[test]
fn a_member_that_no_master_can_swap_is_refused() {
    let mut facts = facts(ETCD, 3);
    facts.pods.pop();
    assert!(refusal(plan(Goal::Adopt, QUORATE, &facts)).contains("no etcd pod for the member n3"));
    facts.members[1].is_learner = true;
    assert!(refusal(plan(Goal::Adopt, QUORATE, &facts)).contains("n2 is a learner"));
}

#[test]
fn the_configuration_remembers_etcds_settings_through_upgrades_of_quorate() {
    let record = |before: &Configuration, plan: &Plan| {
        let after = Configuration::parse(before.recording(plan).unwrap().unwrap()).unwrap();
        assert!(after.recording(plan).unwrap().is_none());
        after
    };
    let newer = "a/etcd:3.7.0-0.3.0";
    for (local, first) in
        [("{}", ETCD), ("{imageRepository: mirror}", ETCD), ("{imageTag: 3.6.1}", "quorate:0.1.0")]
    {
        let original = configuration(local);
        let adopted = record(&original, &plan(Goal::Adopt, QUORATE, &facts(first, 1)).unwrap());
        assert_eq!(adopted.image(&adopted.settings(), ""), image(QUORATE));
        let upgraded = record(&adopted, &plan(Goal::Adopt, newer, &facts(QUORATE, 1)).unwrap());
        let settings = upgraded.etcd_settings(newer);
        let revert = Plan { settings, ..plan(Goal::Revert, ETCD, &facts(newer, 1)).unwrap() };
        assert_eq!(record(&upgraded, &revert).settings(), original.settings());
    }
}

#[test]
fn a_cluster_that_began_on_quorate_reverts_to_kubeadms_choice_without_quorates_flags() {
    let arguments = "[{name: backup-to, value: 's3://b'}, {name: snapshot-count, value: '5'}]";
    let before =
        configuration(&format!("{{imageRepository: a, imageTag: 3.7.0-0.2.0, extraArgs: {arguments}}}"));
    let settings = before.etcd_settings("a/etcd:3.7.0-0.2.0");
    assert_eq!(before.image(&settings, "3.6.5-0"), image(ETCD));
    let after = before.recording(&Plan { settings, ..plan(Goal::Revert, ETCD, &facts(QUORATE, 1)).unwrap() });
    let after = yaml::parse(yaml::text(&after.unwrap().unwrap()["data"]["ClusterConfiguration"])).unwrap();
    assert_eq!(after["etcd"], json!({"local": {"extraArgs": [{"name": "snapshot-count", "value": "5"}]}}));
}

#[test]
fn a_later_command_goes_on_or_starts_over_only_where_that_is_safe() {
    use {Goal::*, Sequel::*, Step::*};
    let waiting =
        Findings { is_agreed: false, manifest_is_unchanged: true, has_etcd_files: true, now_unix: 0 };
    let agreed = Findings { is_agreed: true, now_unix: 9_999, ..waiting };
    let taken_over = Findings { has_etcd_files: false, ..agreed };
    for (begun, step, asked, found, expected) in [
        (Adopt, Agree, Adopt, waiting, Some(GoOn)),
        (Adopt, Agree, Adopt, Findings { now_unix: 9_999, ..waiting }, Some(StartOver)),
        (Adopt, Agree, Adopt, Findings { manifest_is_unchanged: false, ..agreed }, Some(StartOver)),
        (Adopt, Agree, Revert, waiting, Some(StartOver)),
        (Adopt, Agree, Adopt, agreed, Some(GoOn)),
        (Adopt, Stop, Revert, agreed, Some(PutBack)),
        (Adopt, Stop, Revert, taken_over, None),
        (Revert, Agree, Revert, Findings { manifest_is_unchanged: false, ..taken_over }, Some(GoOn)),
        (Revert, Agree, Adopt, taken_over, None),
        (Revert, HandOver, Adopt, agreed, None),
    ] {
        let (from, to) = if begun == Adopt { (ETCD, QUORATE) } else { (QUORATE, ETCD) };
        let plan = plan(begun, to, &facts(from, 3)).unwrap();
        let journal = Journal { plan, step, proved_at_unix: 0, proved_at_revision: 0, handovers: 0 };
        let wanted = (asked == Adopt).then(|| image(QUORATE));
        assert_eq!(
            journal.sequel(asked, wanted.as_ref(), found).ok(),
            expected,
            "{begun:?} {step:?} {asked:?}"
        );
    }
}

#[test]
fn a_mirror_gives_the_reason_for_a_failure() {
    let of = |state: Value| mirror::condition(&json!({"status": {"containerStatuses": [{"state": state}]}}));
    let failed = |reason: &str| Condition::Failed(reason.into());
    assert_eq!(
        of(json!({"waiting": {"reason": "ContainerCreating"}})),
        Condition::Starting("ContainerCreating".into())
    );
    assert_eq!(
        of(json!({"waiting": {"reason": "ErrImagePull", "message": "no"}})),
        failed("ErrImagePull: no")
    );
    assert_eq!(
        of(json!({"terminated": {"exitCode": 1, "message": "starting\nbad key\n"}})),
        failed("bad key")
    );
    let usage = json!({"exitCode": 2, "message": "flag provided but not defined: -x\nUsage:\n  etcd"});
    assert_eq!(of(json!({"terminated": usage})), failed("flag provided but not defined: -x"));
}

#[test]
fn an_upgrade_of_quorate_that_does_not_serve_can_be_taken_back() {
    let plan =
        plan(Goal::Adopt, "registry.example.com/quorate/etcd:3.7.0-9.0.0", &facts(QUORATE, 1)).unwrap();
    let found =
        Findings { is_agreed: true, manifest_is_unchanged: false, has_etcd_files: false, now_unix: 0 };
    for (step, expected) in [(Step::Stop, Some(Sequel::PutBack)), (Step::HandOver, None)] {
        let journal =
            Journal { plan: plan.clone(), step, proved_at_unix: 0, proved_at_revision: 0, handovers: 0 };
        assert_eq!(journal.sequel(Goal::Adopt, Some(&image(QUORATE)), found).ok(), expected);
    }
}

#[test]
fn a_leftover_flag_that_would_drop_the_other_members_is_refused() {
    let mut facts = facts(ETCD, 3);
    facts.manifest.config.force_new_cluster = true;
    assert!(refusal(plan(Goal::Adopt, QUORATE, &facts)).contains("--force-new-cluster"));
}
