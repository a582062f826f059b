use std::{fs, time::Duration};

use futures_util::future::join_all;
use quorate_harness::{Authority, Code, auth::password_of, patiently};
use quorate_proto::{
    authpb::permission::Type,
    etcdserverpb::{
        AuthUserAddRequest, AuthUserChangePasswordRequest, LeaseKeepAliveRequest, LeaseRevokeRequest,
        LeaseTimeToLiveRequest, RangeRequest,
    },
};
use tokio::time::sleep;

use super::*;
use crate::support::{COMPACTED, MIB, assert_refused, describe, noise, quorate, sample, start_failure};

#[tokio::test]
async fn it_has_the_keys_history_and_leases_through_changes_of_either_leader() {
    let mut source = plan(3).flag("enable-v2", true).start().await;
    let client = source[0].client();
    let (held, keyless) = (client.call(grant(700)).await.id, client.call(grant(800)).await.id);
    let old = client.put("key", "old").await;
    let compacted = client.call(txn([put("key", "new").op(), put_leased("key-leased", held).op()])).await;
    let compacted = compacted.header.unwrap().revision;
    client.call(compact(compacted)).await;
    let mut standby = standby_of(&source, 3).flag("enable-v2", true).start().await;
    standby[0].client().wait_to_hold_as(&client).await;

    let (leader, other_leader) = (source.leader().await, standby.leader().await);
    source[leader].kill();
    let (client, copy) = (source[(leader + 1) % 3].client(), standby[(other_leader + 1) % 3].client());
    let mut watch = copy.watch(watch_prefix_from("key", compacted)).await;
    client.call(put_leased("key-later", client.call(grant(900)).await.id)).await;
    standby[other_leader].kill();
    client.call(LeaseRevokeRequest { id: held }).await;
    client.call(LeaseRevokeRequest { id: keyless }).await;
    source[(leader + 1) % 3].endpoint.v2("PUT", "keys/old", "value=api").await;
    assert_eq!(copy.wait_to_hold_as(&client).await.leases.len(), 1);
    assert_eq!(
        watch.events(4).await,
        client.watch(watch_prefix_from("key", compacted)).await.events(4).await
    );
    assert_refused(
        copy.try_call(RangeRequest { revision: old, ..get("key") }).await,
        Code::OutOfRange,
        COMPACTED,
    );

    let last = client.put("key", "last").await;
    client.call(compact(last)).await;
    eventually("the compaction", async || {
        copy.try_call(RangeRequest { revision: last - 1, ..get("key") }).await.err().ok_or(())
    })
    .await;
    assert_eq!(describe(&watch.events(1).await), [format!("PUT key@{last}")]);
    let v2 = &standby[(other_leader + 1) % 3].endpoint;
    assert_eq!(v2.v2("GET", "keys/old", "").await.body["node"]["value"], "api");
    assert_ne!(v2.v2("PUT", "keys/old", "value=refused").await.status, 200);

    let status = quorate().on(&standby).wait_for_copy("standby", last).await;
    assert_eq!((&status["role"], &status["standby"]["lag_revisions"]), (&"standby".into(), &0.into()));
    let leader = standby.leader().await;
    let page = standby[leader].probes.get("/metrics").await.body;
    assert_eq!(sample(&page, "quorate_standby_revision"), last as f64);
    assert_eq!(sample(&page, r#"quorate_role{role="standby"}"#), 1.0);
}

#[tokio::test]
async fn it_refuses_writes_and_ends_no_lease_by_itself() {
    let (mut source, standby) = pair().await;
    let (client, copy) = (source[0].client(), standby[0].client());
    let lease = client.call(grant(2)).await.id;
    let mut watch = copy.watch(watch_prefix("leased")).await;
    client.call(put_leased("leased", lease)).await;
    watch.events(1).await;
    source[0].kill();

    let refusal = "quorate: this cluster is a standby; write to its source, or run `quorate promote`";
    assert_refused(copy.try_call(put("key", "")).await, Code::FailedPrecondition, refusal);
    assert_refused(copy.try_call(txn([delete("first").op()])).await, Code::FailedPrecondition, refusal);
    assert_refused(copy.try_call(compact(2)).await, Code::FailedPrecondition, refusal);
    assert_refused(
        copy.try_call(LeaseKeepAliveRequest { id: lease }).await,
        Code::FailedPrecondition,
        refusal,
    );
    let user = AuthUserAddRequest { name: "user".into(), password: "secret".into(), ..Default::default() };
    assert_refused(copy.try_call(user).await, Code::FailedPrecondition, refusal);
    quorate().on(&standby).wait_for_problem("standby", "the source cannot be used").await;
    sleep(Duration::from_secs(3)).await;
    assert!(copy.value("leased").await.is_some());

    source[0].start().await;
    assert!(describe(&watch.events(1).await)[0].starts_with("DELETE leased"));
    assert_eq!(copy.wait_to_hold_as(&source[0].client()).await.leases, []);
}

#[tokio::test]
async fn it_is_neither_read_nor_promoted_before_it_has_a_copy() {
    let source = plan(1).lay_out();
    let standby = standby_of(&source, 1).start().await;
    let tool = quorate().on(&standby);
    tool.wait_for_problem("standby", "Connection refused").await;
    assert_eq!(standby[0].client().try_call(get("key")).await.unwrap_err().code(), Code::Unavailable);
    // It would outlast the arrival of the source's users.
    let watch =
        standby[0].endpoint.post("/v3/watch", serde_json::json!({"create_request": {"key": "YQ=="}})).await;
    assert!(watch.body.contains("has no copy"), "{}", watch.body);
    let lease = standby[0].client().try_call(LeaseTimeToLiveRequest { id: 1, keys: false }).await;
    assert_eq!(lease.unwrap_err().code(), Code::Unavailable);
    assert_eq!(standby[0].probes.get("/readyz").await.status, 503);
    tool.fail(&["promote", "--force"], "has no copy of its source yet").await;
}

#[tokio::test]
async fn it_answers_nothing_from_its_empty_store_even_in_its_first_moments() {
    let source = plan(1).lay_out();
    let start = async || {
        let mut standby = standby_of(&source, 1).lay_out();
        standby[0].spawn();
        eventually("its port", async || {
            std::net::TcpStream::connect(("127.0.0.1", standby[0].endpoint.port))
        })
        .await;
        // These wait at the port, and are the first that it answers.
        let routes =
            ["kv/range", "kv/txn", "lease/leases", "maintenance/hashkv", "auth/user/list", "auth/status"];
        let ask = async |route| standby[0].endpoint.post(&format!("/v3/{route}"), r#"{"key": "YQ=="}"#).await;
        let (answers, ready) = tokio::join!(join_all(routes.map(ask)), standby[0].endpoint.get("/readyz"));
        assert!(answers.iter().all(|answer| answer.body.contains("has no copy")), "{answers:?}");
        assert_eq!(ready.status, 503);
    };
    join_all([start(), start(), start()]).await;
}

#[tokio::test]
async fn it_takes_a_new_snapshot_after_the_source_has_compacted_and_keeps_that_through_a_kill() {
    let source = plan(1).start().await;
    let client = source[0].client();
    client.put("gone", "soon").await;
    let mut standby = standby_of(&source, 3).start().await;
    let before = standby[0].client().wait_to_hold_as(&client).await.revision;
    standby.kill_all();
    client.call(delete("gone")).await;
    for number in 0..8 {
        client.put(&format!("large-{number}"), noise(number, MIB / 2)).await;
    }
    let last = client.put("small", "").await;
    client.call(compact(last)).await;

    standby.start(0..2).await;
    standby[0].client().wait_to_hold_as(&client).await;
    assert_eq!(
        standby[0].client().watch(watch_prefix_from("gone", before + 1)).await.next().await.compact_revision,
        last
    );
    let leader = standby.leader().await;
    let saved = standby[leader].path(format!("replaced-0-{before}.db"));
    let folder = standby.folder().join("restored");
    let said = quorate()
        .succeed(&["restore", saved.to_str().unwrap(), "--data-dir", folder.to_str().unwrap()])
        .await;
    assert!(said.starts_with(&format!("Restored 1 keys, as of revision {before},")), "{said}");

    standby.kill(0..2);
    client.put("later", "").await;
    standby.start_all().await;
    for copy in standby.clients() {
        copy.wait_to_hold_as(&client).await;
    }
}

#[tokio::test]
async fn the_old_copy_outlasts_a_kill_in_the_middle_of_a_new_one() {
    let mut source = plan(1).start().await;
    source[0].client().put("old", "copy").await;
    let mut standby = standby_of(&source, 1).flag("snapshot-count", 1).start().await;
    let old = standby[0].client().wait_to_hold_as(&source[0].client()).await;
    standby[0].kill();
    for number in 0..64 {
        source[0].client().put(&format!("large-{number}"), vec![7; MIB]).await;
    }
    source[0].client().call(compact(old.revision + 64)).await;

    let files = standby[0].path("store");
    let stored_bytes = || {
        fs::read_dir(&files).unwrap().filter_map(|file| Some(file.ok()?.metadata().ok()?.len())).sum::<u64>()
    };
    standby[0].spawn();
    // Without pauses, in which it could finish.
    patiently("a part of the seed", async {
        while stored_bytes() < MIB as u64 {
            tokio::task::yield_now().await;
        }
    })
    .await;
    standby[0].kill();
    source[0].process().pause();
    standby[0].start().await;
    assert!(standby[0].client().holdings().await == old);
    eventually("the seed's files to go", async || {
        Some(()).filter(|()| stored_bytes() < MIB as u64).ok_or(())
    })
    .await;
    source[0].process().resume();
    eventually("the new copy", async || standby[0].client().value("large-63").await.map(drop).ok_or(()))
        .await;
}

#[tokio::test]
async fn it_keeps_its_data_when_the_source_comes_back_without() {
    let (mut source, mut standby) = pair().await;
    let (tool, original) = (quorate().on(&standby), standby[0].client().holdings().await);
    standby[0].kill();
    source[0].kill();
    source[0].wipe();
    source[0].start().await;
    // As far as the standby, and with as many keys.
    source[0].client().put("other", "value").await;
    standby[0].start().await;
    tool.wait_for_problem("standby", "has lost or changed").await;

    standby[0].kill();
    source[0].client().put("other", "value").await;
    source[0].client().call(compact(source[0].client().put("other", "value").await)).await;
    standby[0].start().await;
    tool.wait_for_problem("standby", "has lost or changed").await;
    tool.fail(&["promote"], "has lost or changed").await;
    assert_eq!(standby[0].client().holdings().await, original);

    tool.succeed(&["promote", "--force"]).await;
    assert_eq!(standby[0].client().holdings().await.keys, original.keys);
    wait_for_refusal(&source[0].client(), "has been promoted").await;
}

#[tokio::test]
async fn a_source_that_has_been_founded_again_out_of_sight_is_not_followed() {
    let (mut source, mut standby) = pair().await;
    standby[0].kill();
    source[0].kill();
    source[0].wipe();
    source[0].start().await;
    source[0].client().put("other", "value").await;
    source[0].client().call(compact(source[0].client().put("other", "value").await)).await;
    standby[0].start().await;
    quorate().on(&standby).wait_for_problem("standby", "has lost or changed").await;
    assert!(standby[0].client().value("first").await.is_some());
}

#[tokio::test]
async fn a_cluster_with_data_of_its_own_keeps_it() {
    let (source, mut other) = (plan(1).start().await, plan(1).token("other").start().await);
    other[0].client().put("own", "data").await;
    other[0].client().call(put_leased("leased", other[0].client().call(grant(3)).await.id)).await;
    other[0].kill();
    other[0].set_flag("standby-of", source[0].endpoint.url());
    other[0].start().await;
    quorate().on(&other).wait_for_problem("standby", "has data of its own").await;
    assert!(other[0].client().try_call(put("own", "more")).await.is_err());
    sleep(Duration::from_secs(4)).await;
    assert!(other[0].client().value("leased").await.is_some());
    other[0].kill();
    other[0].flags.remove("standby-of");
    other[0].start().await;
    other[0].client().put("and", "more").await;
    assert_eq!(other[0].client().value("own").await.as_deref(), Some("data"));
}

#[tokio::test]
async fn it_has_credentials_of_its_own_for_the_source_and_copies_its_users() {
    let authority = Authority::new("source");
    let credentials = authority.issue("nobody");
    let mut source = plan(1).https(&credentials).flag("bcrypt-cost", 4).lay_out();
    source[0].set_credentials(&authority.issue("member"));
    source.start_all().await;
    let root = source[0].client().enable_auth().await;
    root.put("app/key", "value").await;

    let password = source.folder().join("password");
    let mut standby = standby_of(&source, 1)
        .flag("standby-trusted-ca-file", credentials.authority.display())
        .flag("standby-cert-file", credentials.certificate.display())
        .flag("standby-key-file", credentials.key.display())
        .start()
        .await;
    quorate().on(&standby).wait_for_problem("standby", "give --standby-password-file").await;
    standby[0].kill();
    standby[0].set_flag("standby-password-file", password.display());
    assert!(start_failure(&mut standby[0]).await.contains("--standby-password-file"));
    fs::write(&password, password_of("root") + "\n").unwrap();
    standby[0].start().await;

    root.add_user("app").await;
    root.grant_prefix("app", Type::Read, "app/").await;
    let copy = standby[0].client();
    let app = eventually("the user's grant", async || {
        let app = copy.with_token(&copy.try_call(quorate_harness::auth::login("app")).await?.token);
        app.try_call(get("app/key")).await.map(|_| app)
    })
    .await;
    assert!(copy.try_call(get("app/key")).await.is_err() && app.try_call(get("other")).await.is_err());
    root.call(AuthUserChangePasswordRequest {
        name: "app".into(),
        password: "new".into(),
        ..Default::default()
    })
    .await;
    eventually("the token to end", async || app.try_call(get("app/key")).await.err().ok_or(())).await;

    let tool = quorate().on(&standby);
    tool.fail(&["promote"], "give --user").await;
    tool.fail(&["promote", "--user=app:new"], "permission denied").await;
    tool.succeed(&["promote", "--user=root", "--password", &password_of("root")]).await;
    copy.log_in("root").await.put("app/key", "new").await;
}
