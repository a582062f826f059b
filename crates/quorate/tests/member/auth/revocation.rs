//! What is open ends with the right that it rests on.

use quorate_harness::{Watch, request::*};
use quorate_proto::{etcdserverpb::*, v3electionpb::CampaignRequest};

use super::*;

fn revoke_shown() -> AuthRoleRevokePermissionRequest {
    let RangeRequest { key, range_end, .. } = get_prefix("shown/");
    AuthRoleRevokePermissionRequest { role: "ann".into(), key, range_end }
}

async fn assert_is_denied_next(watch: &mut Watch, id: i64) {
    let response = watch.next().await;
    assert!(response.canceled && response.events.is_empty(), "{response:?}");
    assert!(response.watch_id == id && response.cancel_reason.contains("permission denied"), "{response:?}");
}

#[tokio::test]
async fn a_watch_ends_with_its_permission_and_with_its_user() {
    let cluster = quick_plan(3).start().await;
    let root = set_up(&cluster[0].client()).await;
    let mut watch = cluster[1].client().log_in("ann").await.watch(watch_prefix("shown/")).await;
    watch.send(create_watch(watch_prefix("own/")));
    assert!(watch.next().await.created);

    root.add_user("bob").await;
    root.put("shown/before", "").await;
    watch.events(1).await;
    root.call(revoke_shown()).await;
    root.put("shown/secret", "").await;
    assert_is_denied_next(&mut watch, 0).await;
    root.put("own/key", "").await;
    assert_eq!(watch.events(1).await[0].kv.as_ref().unwrap().key, "own/key");

    root.call(AuthUserDeleteRequest { name: "ann".into() }).await;
    root.put("own/secret", "").await;
    assert_is_denied_next(&mut watch, 1).await;
}

#[tokio::test]
async fn a_watch_must_log_in_again_once_auth_is_on_or_its_password_has_changed() {
    let cluster = quick_plan(1).start().await;
    let mut anonymous = cluster[0].client().watch(watch_prefix("own/")).await;
    let root = set_up(&cluster[0].client()).await;
    let mut anns = root.log_in("ann").await.watch(watch_prefix("own/")).await;
    root.call(AuthUserChangePasswordRequest {
        name: "ann".into(),
        password: "new".into(),
        ..Default::default()
    })
    .await;
    root.put("own/secret", "").await;
    for watch in [&mut anonymous, &mut anns] {
        assert_eq!(watch.try_next().await.unwrap_err().code(), Code::Unavailable);
    }
}

#[tokio::test]
async fn an_observer_ends_with_its_permission() {
    let cluster = quick_plan(1).start().await;
    let root = set_up(&cluster[0].client()).await;
    let mut observer = root.log_in("ann").await.observe("shown/vote").await;
    root.call(revoke_shown()).await;
    root.call(CampaignRequest { name: "shown/vote".into(), value: "secret".into(), lease: 0 }).await;
    assert_denied(observer.try_next().await);
}

#[tokio::test]
async fn a_v2_stream_ends_with_its_permission() {
    let cluster = plan(1).flag("enable-v2", true).start().await;
    let (http, root) = (&cluster[0].endpoint, Some("root:secret"));
    http.v2("PUT", "auth/users/root", r#"{"user":"root","password":"secret"}"#).await;
    http.v2("PUT", "auth/enable", "").await;
    let mut guest = http.stream("GET", "/v2/keys/key?wait=true&stream=true", "").await.unwrap();
    http.v2_as(root, "PUT", "keys/key", "value=open").await;
    assert_eq!(guest.next().await.unwrap()["node"]["value"], "open");
    assert_eq!(http.v2_as(root, "DELETE", "auth/roles/guest", "").await.status, 200);
    http.v2_as(root, "PUT", "keys/key", "value=secret").await;
    assert_eq!(guest.next().await, None);
}
