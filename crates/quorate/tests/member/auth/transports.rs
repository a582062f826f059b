//! Credentials over JSON and in certificates.

use quorate_harness::{Authority, Client, Endpoint, auth::password_of, request};
use serde_json::json;

use super::{assert_denied, assert_invalid_token, assert_nobody, quick_plan, set_up};

#[tokio::test]
async fn the_gateway_takes_a_token_in_authorization() {
    let cluster = quick_plan(1).start().await;
    let open = &cluster[0].endpoint;
    let login = json!({"name": "ann", "password": password_of("ann")});
    let permission = json!({"permType": "READWRITE", "key": "a2V5"});
    for (route, body) in [
        ("user/add", json!({"name": "root", "options": {"no_password": true}})),
        ("user/grant", json!({"user": "root", "role": "root"})),
        ("user/add", login.clone()),
        ("role/add", json!({"name": "keeper"})),
        ("role/grant", json!({"name": "keeper", "perm": permission})),
        ("user/grant", json!({"user": "ann", "role": "keeper"})),
        ("enable", json!({})),
    ] {
        assert_eq!(open.post(&format!("/v3/auth/{route}"), body).await.status, 200, "{route}");
    }
    let answer = open.post("/v3/auth/authenticate", login).await.json();
    let token = answer["token"].as_str().unwrap();
    let ann = open.with_authorization(token);
    let role = ann.post("/v3/auth/role/get", json!({"role": "keeper"})).await.json();
    assert_eq!(role["perm"], json!([permission]));

    for (endpoint, key, status) in [
        (&ann, "a2V5", 200),
        (&open.with_authorization(&format!("Bearer {token}")), "a2V5", 200),
        (&ann, "b25l", 403),
        (&open.with_authorization("invented"), "a2V5", 401),
        (open, "a2V5", 400),
    ] {
        assert_eq!(endpoint.post("/v3/kv/put", json!({"key": key})).await.status, status);
    }
}

#[tokio::test]
async fn a_certificate_names_the_user_but_not_at_the_gateway() {
    let authority = Authority::new("ours");
    let mut cluster = quick_plan(1).https(&authority.issue("ann")).lay_out();
    cluster[0].set_credentials(&authority.issue("member"));
    cluster.start_all().await;
    let (ann, put) = (cluster[0].client(), json!({"key": "a2V5"}));
    assert_eq!(cluster[0].endpoint.post("/v3/kv/put", &put).await.status, 200);
    let root = set_up(&ann).await;

    ann.put("own/a", "").await;
    assert_denied(ann.try_call(request::put("other", "")).await);
    root.put("other", "a token comes first").await;
    assert_invalid_token(ann.with_token("invented").try_call(request::put("own/a", "")).await);
    let stranger = Endpoint::mutual_tls(cluster[0].endpoint.port, &authority.issue("stranger"));
    assert_denied(Client::new(&stranger).try_call(request::get("own/a")).await);

    let refusal = cluster[0].endpoint.post("/v3/kv/put", &put).await;
    assert_eq!(refusal.status, 400);
    assert!(refusal.body.starts_with("CommonName of client sending a request against gateway"));

    cluster[0].kill();
    cluster[0].set_flag("client-cert-auth", false);
    cluster[0].start().await;
    assert_nobody(cluster[0].client().try_call(request::get("own/a")).await);
}
