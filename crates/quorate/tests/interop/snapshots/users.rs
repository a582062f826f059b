//! Users, roles and the auth switch cross with a snapshot.

use std::process::Command;

use quorate_harness::{Finished, Member, Process};

use super::{plan, restored_with};
use crate::programs::{self, Release};

async fn etcdctl(release: Release, member: &Member, arguments: &str) -> Finished {
    let mut command = Command::new(release.etcdctl());
    command.args(["--endpoints", &member.endpoint.url(), "--dial-timeout=30s", "--command-timeout=30s"]);
    Process::spawn(command.args(arguments.split(' ')), &member.data_dir.with_extension("etcdctl"))
        .finish()
        .await
}

#[tokio::test]
async fn permissions_hold_after_a_restore_in_either_direction() {
    let directions = |release: Release| {
        [(release, programs::quorate(), release.etcd()), (release, release.etcd(), programs::quorate())]
    };
    for (release, from, to) in Release::SINCE_3_5.into_iter().flat_map(directions) {
        println!("from {from:?} to {to:?}");
        let source = plan(from, 1).flag("bcrypt-cost", 4).start().await;
        let file = source[0].data_dir.with_extension("db");
        for step in [
            "put /app/key value",
            "user add root:secret",
            "user grant-role root root",
            "user add ann:hers",
            "role add reader",
            "role grant-permission reader read /app/ --prefix",
            "user grant-role ann reader",
            "auth enable",
            &format!("--user=root:secret snapshot save {}", file.display()),
        ] {
            let finished = etcdctl(release, &source[0], step).await;
            assert!(finished.status.success(), "{step}: {finished:?}");
        }

        let mut target = restored_with(release, to, 1, &file, &[]).await;
        target.start_all().await;
        assert_eq!(
            etcdctl(release, &target[0], "--user=ann:hers get /app/key").await.stdout,
            "/app/key\nvalue\n"
        );
        for (refused, reason) in [
            ("--user=ann:hers put /app/key other", "permission denied"),
            ("--user=ann:wrong get /app/key", "authentication failed"),
            ("get /app/key", "user name is empty"),
        ] {
            assert!(etcdctl(release, &target[0], refused).await.stderr.contains(reason), "{refused}");
        }
    }
}
