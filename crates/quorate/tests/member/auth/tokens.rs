//! How long tokens live, and where they work.

use std::{path::Path, process::Command, time::Duration};

use quorate_harness::{
    Authority, Code,
    auth::{login, password_of},
    eventually, request,
};
use quorate_proto::{etcdserverpb::*, health::HealthCheckRequest};

use super::{assert_denied, assert_invalid_token, quick_plan, set_up};
use crate::support::assert_refused;

fn stale_read(key: &str) -> RangeRequest {
    RangeRequest { serializable: true, ..request::get(key) }
}

#[tokio::test]
async fn a_simple_token_works_on_every_member_until_its_ground_is_gone() {
    let cluster = quick_plan(3).start().await;
    let members = cluster.clients();
    let root = set_up(&members[0]).await;
    let assert_dead = async |token: &str| {
        for member in &members {
            assert_invalid_token(member.with_token(token).try_call(request::put("own/a", "")).await);
            assert_invalid_token(member.with_token(token).try_call(request::get("own/a")).await);
        }
    };
    for invented in ["", "x", "abcdefghijklmnop.999999999"] {
        assert_dead(invented).await;
    }

    let token = members[1].token_of("ann").await;
    root.add_user("bob").await;
    for member in &members {
        member.with_token(&token).put("own/a", "").await;
    }
    let (name, password) = ("ann".to_owned(), password_of("ann"));
    root.call(AuthUserChangePasswordRequest { name, password, ..Default::default() }).await;
    assert_dead(&token).await;

    let token = members[2].with_token(&token).token_of("ann").await;
    root.call(AuthUserDeleteRequest { name: "ann".into() }).await;
    assert_dead(&token).await;
    root.call(AuthRoleDeleteRequest { role: "ann".into() }).await;
    root.add_user("ann").await;
    assert_dead(&token).await;

    let token = members[0].token_of("root").await;
    root.call(AuthDisableRequest {}).await;
    members[1].with_token(&token).put("open", "").await;
    members[2].call(AuthEnableRequest {}).await;
    members[0].token_of("root").await;
    assert_dead(&token).await;
}

#[tokio::test]
async fn a_fresh_token_works_on_a_member_that_lags() {
    let mut cluster = quick_plan(3).peer_proxies().start().await;
    let [leader, laggard, _] = cluster.roles().await;
    let (ahead, behind) = (cluster[leader].client(), cluster[laggard].client());
    let use_before_it_catches_up = async |token: String| {
        let client = behind.with_token(&token);
        tokio::join!(
            client.put("own/a", ""),
            client.call(request::get("own/a")),
            client.call(stale_read("own/a")),
            client.watch(request::watch_prefix("own/")),
            async {
                // Sent behind the others on one connection.
                client.call(HealthCheckRequest::default()).await;
                cluster[laggard].peer_proxy().restore();
            }
        );
    };

    // It does not even know that auth is on.
    cluster[laggard].peer_proxy().cut();
    let root = set_up(&ahead).await;
    use_before_it_catches_up(ahead.token_of("ann").await).await;

    // It knows neither the user nor the key that signed the token.
    cluster[laggard].peer_proxy().cut();
    root.call(AuthDisableRequest {}).await;
    ahead.add_user("bob").await;
    ahead.call(AuthUserGrantRoleRequest { user: "bob".into(), role: "ann".into() }).await;
    ahead.call(AuthEnableRequest {}).await;
    use_before_it_catches_up(ahead.token_of("bob").await).await;
}

#[tokio::test]
async fn an_idle_simple_token_expires() {
    let cluster = quick_plan(1).flag("auth-token-ttl", 1).start().await;
    let root = cluster[0].client().enable_auth().await;
    // Asking would keep it alive.
    tokio::time::sleep(Duration::from_millis(1100)).await;
    assert_invalid_token(root.try_call(request::get("key")).await);
}

#[tokio::test]
async fn users_outlive_restarts_and_reach_a_new_disk_but_passwords_are_stored_nowhere() {
    let plan = quick_plan(3).flag("snapshot-count", 20).flag("snapshot-catchup-entries", 5);
    let mut cluster = plan.flag("log-level", "debug").start().await;
    let [leader, wiped, _] = cluster.roles().await;
    let root = set_up(&cluster[leader].client()).await;
    let (token, root_token) = (root.token_of("ann").await, root.token_of("root").await);
    let mistyped = AuthenticateRequest { name: password_of("ann"), ..login("ann") };
    let failed = "etcdserver: authentication failed, invalid user ID or password";
    assert_refused(root.try_call(mistyped).await, Code::InvalidArgument, failed);
    for member in &mut cluster.members {
        let log = member.process().stderr();
        assert!(!log.contains(&password_of("")) && !log.contains(&token));
        assert!(!holds(&member.data_dir, &password_of("")));
    }
    assert!(holds(&cluster[leader].data_dir, "$2a$04$"));

    let revision = root.call(AuthStatusRequest {}).await.auth_revision;
    cluster[wiped].kill();
    cluster[wiped].wipe();
    for _ in 0..150 {
        root.put("filler", "").await;
    }
    cluster[wiped].start().await;
    cluster[wiped].process().wait_for("installed a snapshot").await;
    cluster.kill_all();
    cluster.start_all().await;
    for member in cluster.clients() {
        assert_eq!(member.with_token(&root_token).call(AuthStatusRequest {}).await.auth_revision, revision);
        member.with_token(&token).put("own/a", "").await;
        assert_denied(member.log_in("ann").await.try_call(request::put("other", "")).await);
    }
}

fn holds(folder: &Path, text: &str) -> bool {
    Command::new("grep").args(["-rqsF", text]).arg(folder).status().unwrap().success()
}

#[tokio::test]
async fn a_jwt_ends_with_the_auth_revision_or_its_time() {
    let authority = Authority::new("tokens");
    let signer = authority.issue("signer");
    let signing = format!("jwt,sign-method=ES384,priv-key={}", signer.key.display());
    let mut cluster = quick_plan(3).flag("auth-token", &signing).lay_out();
    let verifying = format!("jwt,sign-method=ES384,pub-key={}", signer.certificate.display());
    cluster[1].set_flag("auth-token", verifying);
    cluster[2].set_flag("auth-token", format!("{signing},ttl=1s"));
    cluster.start_all().await;
    let members = cluster.clients();
    let root = set_up(&members[0]).await;

    let token = members[0].token_of("ann").await;
    let ann = members[1].with_token(&token);
    ann.put("own/a", "").await;
    let verify_only = "auth: token signing attempted with verify-only key";
    assert_refused(members[1].try_call(login("ann")).await, Code::Unknown, verify_only);

    let root_token = members[0].token_of("root").await;
    let (root_claims, signature) =
        (root_token.rsplit_once('.').unwrap().0, token.rsplit_once('.').unwrap().1);
    for altered in [format!("{root_claims}.{signature}"), format!("{root_claims}.")] {
        assert_invalid_token(members[1].with_token(&altered).try_call(request::get("own/a")).await);
    }

    root.add_user("bob").await;
    let old = "etcdserver: revision of auth store is old";
    assert_refused(ann.try_call(request::get("own/a")).await, Code::InvalidArgument, old);
    assert_refused(ann.try_call(request::put("own/a", "")).await, Code::InvalidArgument, old);

    let brief = members[2].log_in("ann").await;
    let end =
        eventually("expiry", async || brief.try_call(request::get("own/a")).await.err().ok_or(())).await;
    assert_invalid_token::<()>(Err(end));
}

#[tokio::test]
async fn unusable_jwt_keys_stop_the_start() {
    let authority = Authority::new("tokens");
    let (key, other) = (authority.issue("one").key, authority.issue("other").certificate);
    let (key, other) = (key.display(), other.display());
    let mut cluster = quick_plan(1).lay_out();
    for (options, phrase) in [
        (format!("sign-method=none,priv-key={key}"), "invalid auth signature method"),
        ("sign-method=HS256".into(), "missing key data"),
        (format!("sign-method=RS256,priv-key={key}"), "must hold an RSA key"),
        (format!("sign-method=ES384,priv-key={key}.gone"), "cannot read the key file"),
        (format!("sign-method=ES384,priv-key={key},pub-key={other}"), "keys don't match"),
    ] {
        cluster[0].set_flag("auth-token", format!("jwt,{options}"));
        let finished = cluster[0].spawn().finish().await;
        assert!(!finished.status.success() && finished.stderr.contains(phrase), "{}", finished.stderr);
    }
}
