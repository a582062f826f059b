//! Users, roles and the auth switch cross with a snapshot.

use std::process::Command;

use quorate_harness::{Finished, Member, Process};

use super::{plan, restored};
use crate::programs;

async fn etcdctl(member: &Member, arguments: &str) -> Finished {
    let mut command = Command::new(programs::etcdctl());
    command.args(["--endpoints", &member.endpoint.url(), "--dial-timeout=30s", "--command-timeout=30s"]);
    Process::spawn(command.args(arguments.split(' ')), &member.data_dir.with_extension("etcdctl"))
        .finish()
        .await
}

#[tokio::test]
async fn permissions_hold_after_a_restore_in_either_direction() {
    for (from, to) in [(programs::quorate(), programs::etcd()), (programs::etcd(), programs::quorate())] {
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
            let finished = etcdctl(&source[0], step).await;
            assert!(finished.status.success(), "{step}: {finished:?}");
        }

        let mut target = restored(to, 1, &file, &[]).await;
        target.start_all().await;
        assert_eq!(etcdctl(&target[0], "--user=ann:hers get /app/key").await.stdout, "/app/key\nvalue\n");
        for (refused, reason) in [
            ("--user=ann:hers put /app/key other", "permission denied"),
            ("--user=ann:wrong get /app/key", "authentication failed"),
            ("get /app/key", "user name is empty"),
        ] {
            assert!(etcdctl(&target[0], refused).await.stderr.contains(reason), "{refused}");
        }
    }
}
