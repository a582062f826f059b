//! The binary stands in for `etcd` in scripts, units and manifests.

use std::{os::unix::fs::symlink, process::Command};

use quorate_harness::{Process, READY_LINE};
use quorate_proto::etcdserverpb::MemberListRequest;

use crate::support::{plan, quorate, server};

#[tokio::test]
async fn it_runs_under_the_name_etcd_and_reports_etcds_version() {
    let folder = tempfile::tempdir().unwrap();
    let etcd = folder.path().join("etcd");
    symlink(server(), &etcd).unwrap();
    let mut cluster = plan(1).lay_out();
    cluster[0].server = etcd.clone();
    cluster.start_all().await;
    assert_eq!(cluster[0].client().put("key", "value").await, 2);

    for program in [server(), etcd] {
        let version = Process::output(Command::new(program).arg("--version")).await;
        assert!(version.starts_with("etcd Version: 3.7.0\n"), "{version}");
    }
}

#[test]
fn output_that_cannot_be_written_is_a_failure() {
    for arguments in [&["--version"][..], &["operator", "manifests"], &["completions", "bash"]] {
        let full = std::fs::File::create("/dev/full").unwrap();
        let finished = Command::new(server()).args(arguments).stdout(full).output().unwrap();
        let complaint = String::from_utf8_lossy(&finished.stderr);
        assert!(finished.status.code() == Some(1) && complaint.contains("cannot write"), "{complaint}");
    }
}

#[tokio::test]
async fn variables_stand_in_for_flags() {
    let mut cluster = plan(1).lay_out();
    let member = &mut cluster[0];
    let variables = member
        .flags
        .iter()
        .map(|(flag, value)| (format!("ETCD_{}", flag.to_uppercase().replace('-', "_")), value));
    let mut command = Command::new(server());
    // Kubernetes injects variables like this one for a Service named etcd.
    command.envs(variables).env("ETCD_SERVICE_HOST", "127.0.0.1");
    member.spawn_command(&mut command).wait_for(READY_LINE).await;

    assert_eq!(member.client().call(MemberListRequest::default()).await.members[0].name, member.name);
    assert!(member.data_dir.is_dir());
}

#[tokio::test]
async fn a_flag_and_its_variable_together_are_fatal() {
    let mut cluster = plan(1).lay_out();
    let mut command = Command::new(server());
    command
        .args(cluster[0].flags.iter().map(|(flag, value)| format!("--{flag}={value}")))
        .env("ETCD_NAME", "other");
    let finished = cluster[0].spawn_command(&mut command).finish().await;
    assert!(!finished.status.success() && finished.stderr.contains("ETCD_NAME"), "{finished:?}");
}

#[tokio::test]
async fn an_unknown_flag_exits_with_status_two() {
    let mut cluster = plan(1).flag("no-such-flag", 1).lay_out();
    let finished = cluster[0].spawn().finish().await;
    assert!(finished.status.code() == Some(2) && finished.stderr.contains("no-such-flag"), "{finished:?}");
}

#[tokio::test]
async fn help_lists_the_commands_and_then_the_flags_by_task() {
    let (commands, all) = (quorate().succeed(&["help"]).await, quorate().succeed(&["--help"]).await);
    assert!(commands.contains("\nLook inside a cluster:\n  status "), "{commands}");
    let flags = all.strip_prefix(&commands).expect("the commands come first");
    assert!(flags.contains("\nStore data:\n  --data-dir PATH\n"), "{flags}");

    let rows = commands.lines().filter_map(|line| line.strip_prefix("  ")?.split_once("  "));
    let rows: Vec<_> = rows.filter(|(name, _)| !name.is_empty()).collect();
    assert!(rows.len() > 10, "{commands}");
    for (name, about) in rows {
        let own = quorate().succeed(&["help", name]).await;
        assert!(own.starts_with(about.trim()) && own.contains(&format!("Usage: quorate {name}")), "{own}");
    }
}

#[tokio::test]
async fn an_unknown_command_or_shell_is_refused() {
    quorate().fail(&["statsu"], "unrecognized subcommand 'statsu'").await;
    quorate().fail(&["completions", "csh"], "possible values: bash, zsh, fish").await;
}
