//! `/ui/` in a real browser.

mod bad_days;
mod browser;
mod picture;

use std::{process::Command, time::Duration};

use quorate_harness::{Authority, Cluster, Process, auth::password_of, eventually};
use quorate_proto::{authpb::permission::Type, etcdserverpb::AuthRoleAddRequest};
use tokio::time::sleep;

use self::browser::Browser;
use crate::{
    node::isolate,
    programs::{self, plan},
};

const MARKUP: &str = "<img src=x onerror=alert(1)>";

async fn keep_busy(cluster: &Cluster) {
    let token = cluster[0].client().token_of("root").await;
    let clients = Vec::from_iter(cluster.clients().iter().map(|client| client.with_token(&token)));
    loop {
        let (folder, bytes) = [("pods", 6000), ("leases", 400), ("secrets", 2500)][fastrand::usize(..3)];
        let (key, client) = (
            format!("/registry/{folder}/default/web-{}", fastrand::u8(..40)),
            &clients[fastrand::usize(..3)],
        );
        client.try_call(quorate_harness::request::put(&key, vec![0; bytes])).await.ok();
        client.try_call(quorate_harness::request::get(&key)).await.ok();
        sleep(Duration::from_millis(50)).await;
    }
}

async fn sign_in(browser: &Browser, user: &str, password: &str) {
    browser.wait_for_text("#login", "Sign in").await;
    browser.type_into("[name=name]", user).await;
    browser.type_into("[name=password]", &format!("{password}\n")).await;
}

#[tokio::test]
async fn it_shows_each_user_what_they_may_see_and_shows_it_as_text() {
    let Some(isolated) = isolate() else { return };
    Process::output(Command::new("ip").args(["link", "set", "lo", "up"])).await;
    let mut cluster = plan(programs::quorate(), 3)
        .flag("enable-grpc-gateway", false)
        .flag("election-timeout", 3000)
        .start()
        .await;
    let ([leader, _, follower], root) = (cluster.roles().await, cluster[0].client().enable_auth().await);
    root.add_user(MARKUP).await;
    root.grant_prefix(MARKUP, Type::Readwrite, "/<").await;
    let (browser, key) = (Browser::start(&isolated, cluster.folder()).await, format!("/{MARKUP}/key"));
    let (user, url) =
        (cluster[follower].client().log_in(MARKUP).await, format!("{}/ui", cluster[leader].endpoint.url()));
    user.put(&key, "x").await;

    let look = async {
        browser.open(&url).await;
        sign_in(&browser, MARKUP, "wrong").await;
        browser.wait_for_text("#login-error", "authentication failed").await;
        sign_in(&browser, MARKUP, &password_of(MARKUP)).await;
        browser.wait_for_text("#space", MARKUP).await;
        user.put(&key, "x").await;
        browser
            .wait_for_text(
                "#requests",
                &format!("{key}{MARKUP}{} → {}", cluster[follower].name, cluster[leader].name),
            )
            .await;
        browser.type_into("#lookup input", "/registry/secrets/default/web-1\n").await;
        browser.wait_for_text("#history", "permission denied").await;
        let page = browser.evaluate("document.querySelector('main').textContent").await.to_string();
        assert!(!page.contains("secrets") && !page.contains("/registry"), "{page}");
        assert_eq!(browser.evaluate("document.images.length").await, 0);

        browser.open(&url).await;
        sign_in(&browser, "root", &password_of("root")).await;
        browser.wait_for_text("#health", "Healthy").await;
        browser.wait_for_text("#facts", "1 more can fail").await;
        browser.wait_for_text("#facts", "Signed in asroot").await;
        browser.wait_for_text("#space", "secrets").await;
        browser.wait_for_text("#flow .leader", &cluster[leader].name).await;
        browser.wait_for_text("#elections", &cluster[leader].name).await;
        browser.type_into("#lookup input", &format!("{key}\n")).await;
        browser
            .wait_for_text("#history", &format!("{}{}", cluster[follower].name, cluster[leader].name))
            .await;
        let is_lively = "document.querySelector('#flow circle.write') && document.querySelector('polyline').points.length > 4";
        eventually("movement", async || (browser.evaluate(is_lively).await == true).then_some(()).ok_or(()))
            .await;
        browser.photograph("healthy").await;
    };
    tokio::select! {
        () = look => {}
        () = keep_busy(&cluster) => {}
    }
    cluster[follower].kill();
    browser.wait_for_text("#health", "Needs attention").await;
    browser.wait_for_text("#facts", "writes stop if a member fails").await;
    browser.assert_contrast().await;
    browser.use_dark_colours().await;
    browser.assert_contrast().await;
    browser.photograph("degraded").await;
    cluster[leader].process().pause();
    browser.wait_for_text("#notices", "its answer is late. All below is").await;
    assert_eq!(browser.evaluate("document.title").await, "No answer · quorate");
    assert_eq!(browser.evaluate("document.querySelectorAll('#notices a[href$=\"/ui/\"]').length").await, 2);
    browser.assert_contrast().await;

    // A member and its replacement, which are listed together only for a moment.
    let boxes_of_namesakes = "import('./flow.js').then(({ drawFlow }) => {
        drawFlow([{ id: '1', name: 'a', role: 'follower' }, { id: '2', name: 'a', role: 'learner' }], []);
        const boxes = document.querySelectorAll('#flow .follower, #flow .learner');
        return new Set([...boxes].map((box) => box.offsetTop)).size;
    })";
    assert_eq!(browser.evaluate(boxes_of_namesakes).await, 2);
    assert_eq!(browser.complaints().await, [(); 0].map(|()| serde_json::Value::Null));
}

#[tokio::test]
async fn a_sign_in_says_why_it_has_ended_or_cannot_work() {
    let Some(isolated) = isolate() else { return };
    Process::output(Command::new("ip").args(["link", "set", "lo", "up"])).await;
    let signer = Authority::new("signer");
    let jwt = format!("jwt,sign-method=ES384,priv-key={}", signer.issue("tokens").key.display());
    let mut cluster = plan(programs::quorate(), 2).flag("auth-token", jwt).start().await;
    let root = cluster[0].client().enable_auth().await;
    root.put("/some/key", "").await;
    let browser = Browser::start(&isolated, cluster.folder()).await;
    browser.open(&format!("{}/ui", cluster[0].endpoint.url())).await;
    sign_in(&browser, "root", &password_of("root")).await;
    browser.wait_for_text("#space", "/some/").await;
    root.call(AuthRoleAddRequest { name: "new".into() }).await;
    browser.wait_for_text("#login-reason", "users or roles have changed").await;

    sign_in(&browser, "root", &password_of("root")).await;
    browser.wait_for_text("#sign-out", "Sign out").await;
    browser.click("#sign-out").await;
    browser.wait_for_text("#login-reason", "You have signed out").await;
    assert!(!browser.evaluate("document.body.textContent").await.to_string().contains("/some/"));

    cluster[1].kill();
    browser.wait_for_text("#notices", "it can check no password").await;
    browser.wait_for_text("#health", "Writes have stopped").await;
    let login = format!("root:{}", password_of("root"));
    let tool =
        programs::tool().with("ETCDCTL_ENDPOINTS", cluster[0].endpoint.url()).with("ETCDCTL_USER", login);
    let (doctor, status) = tokio::join!(tool.run(&["doctor", "-w", "json"]), tool.run(&["status"]));
    let findings: serde_json::Value = doctor.stdout.parse().unwrap();
    for part in ["cause", "remedy"].map(|field| findings[0][field].as_str().unwrap()) {
        assert!(status.stderr.contains(part), "{status:?}");
        browser.wait_for_text("#notices", &part.replace('`', "")).await;
    }
}

#[tokio::test]
async fn neither_a_restart_nor_a_tap_nor_a_hidden_tab_leaves_it_wrong() {
    let Some(isolated) = isolate() else { return };
    Process::output(Command::new("ip").args(["link", "set", "lo", "up"])).await;
    let mut cluster = plan(programs::quorate(), 3).flag("election-timeout", 3000).start().await;
    let ([leader, follower, _], browser) =
        (cluster.roles().await, Browser::start(&isolated, cluster.folder()).await);
    let mut elections = Vec::new();
    for _ in 0..2 {
        browser.open(&format!("{}/ui", cluster[follower].endpoint.url())).await;
        browser.wait_for_text("#elections", &cluster[leader].name).await;
        elections.push(browser.evaluate("document.querySelector('#elections').textContent").await);
        // The page gives whole seconds.
        sleep(Duration::from_secs(1)).await;
        cluster[follower].kill();
        cluster[follower].start().await;
    }
    assert_eq!(elections[0], elections[1]);

    let show = async |key| {
        let put = async {
            loop {
                cluster[leader].client().put(key, "").await;
                sleep(Duration::from_millis(200)).await;
            }
        };
        tokio::select! {
            () = put => {}
            () = browser.wait_for_text("#requests", key) => {}
        }
    };
    show("/before").await;
    browser.press("touch", "#requests th").await;
    show("/after-a-tap").await;
    browser.press("mouse", "#requests th").await;
    browser.wait_for_text("#paused", "Paused under the mouse").await;

    browser.wait_for_text("#health", "Healthy").await;
    browser.hide().await;
    cluster[leader].kill();
    eventually("the title", async || {
        let title = browser.evaluate("document.title").await;
        if title == "Needs attention · quorate" { Ok(()) } else { Err(title) }
    })
    .await;
}
