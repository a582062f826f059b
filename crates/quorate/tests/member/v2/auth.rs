use quorate_harness::{Authority, Endpoint};

use super::{ok, plan};

const ROOT: Option<&str> = Some("root:r00t-secret");

#[tokio::test]
async fn a_new_user_works_on_every_member_at_once_and_no_password_is_kept() {
    let mut cluster = plan(3).flag("log-level", "debug").start().await;
    ok(&cluster[0], "PUT", "auth/users/root", r#"{"user":"root","password":"r00t-secret"}"#).await;
    ok(
        &cluster[1],
        "PUT",
        "auth/roles/guest",
        r#"{"role":"guest","permissions":{"kv":{"write":["/open"]}}}"#,
    )
    .await;
    ok(&cluster[2], "PUT", "auth/enable", "").await;
    let endpoint = &cluster[2].endpoint;
    let role = r#"{"role":"app","permissions":{"kv":{"write":["/app/*"]}}}"#;
    assert_eq!(endpoint.v2("PUT", "auth/roles/app", role).await.status, 401);
    assert_eq!(endpoint.v2_as(ROOT, "PUT", "auth/roles/app", role).await.status, 201);
    let user = r#"{"user":"ann","password":"ann-secret","roles":["app"]}"#;
    assert_eq!(endpoint.v2_as(ROOT, "PUT", "auth/users/ann", user).await.status, 200);

    for member in &cluster.members {
        assert_eq!(ok(member, "GET", "auth/enable", "").await["enabled"], true);
        for (login, method, path, allowed) in [
            (Some("ann:ann-secret"), "PUT", "keys/app/k", true),
            (Some("ann:ann-secret"), "PUT", "keys/app/../other", false),
            (Some("ann:wrong"), "PUT", "keys/app/k", false),
            (None, "PUT", "keys/open", true),
            (None, "DELETE", "keys/open?recursive=true", false),
            (None, "DELETE", "members/1", false),
        ] {
            let reply = member.endpoint.v2_as(login, method, path, "").await;
            assert!(
                if allowed { reply.status < 300 } else { reply.status == 401 },
                "{login:?} {path}: {reply:?}"
            );
        }
    }
    for member in &mut cluster.members {
        assert!(!member.process().terminate().await.stderr.contains("-secret"));
        for file in std::fs::read_dir(member.path("wal")).unwrap() {
            let bytes = std::fs::read(file.unwrap().path()).unwrap();
            assert!(!String::from_utf8_lossy(&bytes).contains("-secret"));
        }
    }
}

#[tokio::test]
async fn a_certificate_names_a_user() {
    let authority = Authority::new("ca");
    let mut cluster = plan(1).https(&authority.issue("root")).lay_out();
    cluster[0].set_credentials(&authority.issue("server"));
    cluster.start_all().await;
    let root = &cluster[0];
    ok(root, "PUT", "auth/users/root", r#"{"user":"root","password":"unused"}"#).await;
    ok(root, "PUT", "auth/enable", "").await;
    ok(root, "DELETE", "auth/roles/guest", "").await;
    ok(root, "PUT", "keys/k", "value=1").await;

    let stranger = Endpoint::mutual_tls(root.endpoint.port, &authority.issue("stranger"));
    assert_eq!(stranger.v2("GET", "keys/k", "").await.body["errorCode"], 110);
    assert_eq!(stranger.v2("GET", "auth/users", "").await.status, 401);
    assert_eq!(root.endpoint.v2_as(Some("root:wrong"), "GET", "keys/k", "").await.status, 401);
}
