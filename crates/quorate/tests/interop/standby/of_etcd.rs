use std::fs;

use quorate_harness::{Code, auth::password_of, eventually, request::*};
use quorate_proto::etcdserverpb::{
    AlarmRequest, AlarmType, AuthUserChangePasswordRequest, AuthenticateRequest, HashKvRequest, RangeRequest,
    alarm_request::AlarmAction,
};

use super::*;
use crate::{programs::Release, snapshots::make_history};

#[tokio::test]
async fn it_has_etcds_history_and_takes_over_with_its_ids() {
    for release in Release::ALL {
        println!("{release:?}");
        let mut etcd = plan(release.etcd(), 3).start().await;
        let [leader, follower, _] = etcd.roles().await;
        let client = etcd[follower].client();
        make_history(&client, 1, 100).await;
        client.call(compact(30)).await;
        client.call(grant(900)).await;
        let mut standby = standby_of(&etcd, 1).start().await;
        let copy = standby[0].client();
        make_history(&client, 2, 100).await;
        // One revision that takes several responses.
        for number in 0..2 {
            client.call(txn((0..60).map(|key| put(&format!("many-{number}-{key:020000}"), "").op()))).await;
        }
        client.call(delete_prefix("many-")).await;
        etcd[leader].kill();
        etcd.leader().await;
        let compacted = client.put("k", "last").await - 20;
        client.call(compact(compacted)).await;
        let held = copy.wait_to_hold_as(&client).await;
        let too_old = RangeRequest { revision: compacted - 1, ..get("k") };
        eventually("the compaction", async || copy.try_call(too_old.clone()).await.err().ok_or(())).await;
        if release >= Release::V3_5 {
            let hashes =
                [copy.call(HashKvRequest::default()).await, client.call(HashKvRequest::default()).await];
            assert_eq!((hashes[0].hash, hashes[0].compact_revision), (hashes[1].hash, compacted));
        }
        assert_eq!(standby[0].process().stderr().matches("taking a snapshot").count(), 1);

        let term = etcd[follower].status().await.raft_term;
        programs::tool().on(&standby).succeed(&["promote"]).await;
        assert_eq!(client.try_call(put("k", "")).await.unwrap_err().code(), Code::DataLoss);
        assert_eq!(copy.holdings().await, held);
        let status = standby[0].status().await;
        assert!(status.raft_term > term && status.errors.is_empty(), "{status:?}");
        assert_eq!(copy.put("k", "next").await, held.revision + 1);
    }
}

#[tokio::test]
async fn it_has_etcds_users_with_their_latest_passwords() {
    for release in Release::ALL {
        println!("{release:?}");
        let etcd = plan(release.etcd(), 1).flag("bcrypt-cost", 4).start().await;
        let password = etcd.folder().join("password");
        fs::write(&password, password_of("root")).unwrap();
        let standby = standby_of(&etcd, 1).flag("standby-password-file", password.display()).start().await;
        standby[0].client().wait_to_hold_as(&etcd[0].client()).await;
        let (root, copy) = (etcd[0].client().enable_auth().await, standby[0].client());
        root.add_user("app").await;
        root.call(put_leased("key", root.call(grant(600)).await.id)).await;
        eventually("the user", async || copy.try_call(quorate_harness::auth::login("app")).await).await;

        root.call(AuthUserChangePasswordRequest {
            name: "app".into(),
            password: "new".into(),
            ..Default::default()
        })
        .await;
        let held = etcd[0].client().log_in("root").await.holdings().await;
        programs::tool().on(&standby).succeed(&["promote", "--user=root:password-of-root"]).await;
        copy.call(AuthenticateRequest { name: "app".into(), password: "new".into() }).await;
        assert_eq!(copy.log_in("root").await.holdings().await, held);
    }
}

#[tokio::test]
async fn what_would_be_lost_is_refused_and_etcd_goes_on() {
    let etcd = plan(programs::etcd(), 1).flag("enable-v2", true).start().await;
    let (client, standby) = (etcd[0].client(), standby_of(&etcd, 1).start().await);
    let tool = programs::tool().on(&standby);
    programs::tool().on(&etcd).fail(&["promote"], "is etcd").await;
    etcd[0].endpoint.v2("PUT", "keys/old", "value=api").await;
    tool.fail(&["promote"], "v2 keys such as \"/old\"").await;
    etcd[0].endpoint.v2("DELETE", "keys/old", "").await;

    let alarm = |action: AlarmAction| AlarmRequest {
        action: action.into(),
        member_id: 7,
        alarm: AlarmType::Corrupt.into(),
    };
    client.call(alarm(AlarmAction::Activate)).await;
    tool.fail(&["promote"], "a CORRUPT alarm for member 7").await;
    client.call(alarm(AlarmAction::Deactivate)).await;
    eventually("the fence to be lifted", async || client.try_call(put("key", "value")).await).await;
    tool.succeed(&["promote"]).await;
    assert!(standby[0].client().value("key").await.is_some());
}

#[tokio::test]
async fn an_etcd_that_comes_back_after_a_forced_promotion_is_fenced() {
    let mut etcd = plan(programs::etcd(), 1).start().await;
    let standby = standby_of(&etcd, 1).start().await;
    standby[0].client().wait_to_hold_as(&etcd[0].client()).await;
    etcd[0].kill();
    programs::tool().on(&standby).succeed(&["promote", "--force"]).await;
    etcd[0].start().await;
    eventually("the fence", async || etcd[0].client().try_call(put("key", "")).await.err().ok_or(())).await;
}
