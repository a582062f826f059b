//! `--stop-in-turn`.

use crate::support::plan;

const WAITING: &str = "not stopping until the other members are up";

#[tokio::test]
async fn a_member_that_is_told_to_stop_serves_until_the_one_that_is_down_is_back() {
    let mut cluster = plan(3).flag("stop-in-turn", true).start().await;
    cluster[0].kill();
    cluster.leader().await;
    cluster[2].process().send_terminate();
    cluster[2].process().wait_for(WAITING).await;
    cluster[1].client().put("needs", "both").await;
    assert!(cluster[2].is_running());
    cluster[0].start().await;
    assert!(cluster[2].process().finish().await.status.success());
}

#[tokio::test]
async fn members_that_are_all_told_to_stop_do_so_whatever_is_down() {
    let mut cluster = plan(3).flag("stop-in-turn", true).start().await;
    cluster[0].kill();
    cluster.leader().await;
    cluster[2].process().send_terminate();
    cluster[2].process().wait_for(WAITING).await;
    assert!(cluster[1].process().terminate().await.status.success());
    assert!(cluster[2].process().finish().await.status.success());
}
