//! The picture with many clients and long names, at both widths; space; and what a redraw must keep.

use std::{process::Command, time::Duration};

use hyper_util::rt::TokioIo;
use quorate_harness::{Client, Process, auth::password_of, request::compact};
use quorate_proto::authpb::permission::Type;
use serde_json::json;
use tokio::{net::TcpSocket, time::sleep};

use super::{browser::Browser, sign_in};
use crate::{
    node::isolate,
    programs::{self, plan},
};

const TOKEN: &str = "etcd-of-the-production-cluster-in-the-second-data-centre";
/// Lines that enter a box, boxes that cut their text, text that is too small, and a page that is too wide.
const FLAWS: &str = "(() => {
    const [flow, flaws] = [document.querySelector('#flow'), []];
    const [origin, boxes] = [flow.getBoundingClientRect(), [...flow.querySelectorAll('li')]];
    for (const line of flow.querySelectorAll('path')) {
        for (let step = 1; step < 50; step++) {
            const { x, y } = line.getPointAtLength((line.getTotalLength() * step) / 50);
            const holds = ({ left, right, top, bottom }) => x + origin.left > left + 1 && x + origin.left < right - 1 && y + origin.top > top && y + origin.top < bottom;
            if (x > origin.width || boxes.some((box) => holds(box.getBoundingClientRect()))) flaws.push(line.outerHTML);
        }
    }
    flaws.push(...boxes.filter((box) => box.scrollWidth > box.clientWidth).map((box) => box.textContent));
    flaws.push(...[...flow.querySelectorAll('b, small')].filter((it) => parseFloat(getComputedStyle(it).fontSize) * visualViewport.scale < 12).map((it) => it.textContent));
    return document.documentElement.scrollWidth > screen.width && screen.width < 500 ? [...flaws, 'too wide'] : flaws;
})()";

fn client_on(host: u8, port: u16) -> Client {
    Client::over(port, move || async move {
        let socket = TcpSocket::new_v4()?;
        socket.bind(([127, 0, 1, host], 0).into())?;
        socket.connect(([127, 0, 0, 1], port).into()).await.map(TokioIo::new)
    })
}

#[tokio::test]
async fn every_client_and_name_is_shown_whole_and_the_space_adds_up() {
    let Some(isolated) = isolate() else { return };
    Process::output(Command::new("ip").args(["link", "set", "lo", "up"])).await;
    let cluster = plan(programs::quorate(), 5).token(TOKEN).flag("election-timeout", 3000).start().await;
    let root = client_on(99, cluster[0].endpoint.port);
    for number in 0..40 {
        root.put("/busy/one/key", vec![0; 10_000]).await;
        root.put(&format!("/still/{}/key", number % 12), vec![0; 2000 + 1000 * usize::from(number >= 28)])
            .await;
    }
    root.call(compact(10)).await;
    let root = root.enable_auth().await;
    let (port, mut clients) = (|host: u8| cluster[usize::from(host) % 5].endpoint.port, Vec::new());
    for user in ["ann", "bob", "eve"] {
        root.add_user(user).await;
        root.grant_prefix(user, Type::Readwrite, "/live").await;
        clients.push(client_on(1, port(1)).log_in(user).await);
    }
    let token = root.token_of("ann").await;
    clients.extend((2..=12).map(|host| client_on(host, port(host)).with_token(&token)));
    let keep_busy = async {
        for client in clients.iter().cycle() {
            client.try_call(quorate_harness::request::put("/live", "")).await.ok();
            sleep(Duration::from_millis(50)).await;
        }
    };
    let look = async {
        let browser = Browser::start(&isolated, cluster.folder()).await;
        browser.open(&format!("{}/ui", cluster[0].endpoint.url())).await;
        sign_in(&browser, "root", &password_of("root")).await;
        let hosts = (1..=12).map(|host| format!("ann127.0.1.{host} "));
        for client in hosts.chain(["bob127.0.1.1 ".into(), "eve127.0.1.1 ".into()]) {
            browser.wait_for_text("#clients", &client).await;
        }
        for number in 0..5 {
            browser.wait_for_text("#servers", &format!("{TOKEN}-{number}")).await;
        }
        let clients = browser.evaluate("document.querySelector('#clients').textContent").await.to_string();
        assert!(!clients.contains("127.0.0.1"), "the page shows itself: {clients}");
        assert_eq!(browser.evaluate(FLAWS).await, json!([]));
        browser.photograph("crowded").await;

        browser.wait_for_text("#space .share", "/busy/one/").await;
        browser.wait_for_text("#space", "(the rest)").await;
        let token = root.token_of("root").await;
        let usage = cluster[0].endpoint.with_authorization(&token);
        let tool =
            programs::tool().on(&cluster).with("ETCDCTL_USER", format!("root:{}", password_of("root")));
        let (top, size) = (
            tool.json(&["top", "--rows=2", "--seconds=1"]).await,
            usage.post("/v3/maintenance/status", "{}").await.json(),
        );
        let rows = top["largest"].as_array().unwrap().iter().chain([&top["rest"]]);
        let counted: u64 = rows
            .flat_map(|row| [&row["bytes"], &row["history_bytes"]])
            .chain([&top["other_bytes"]])
            .map(|it| it.as_u64().unwrap())
            .sum();
        // Writes go on between the two calls.
        assert!(counted.abs_diff(size["dbSize"].as_str().unwrap().parse().unwrap()) < 20_000, "{top} {size}");
        assert!(top["largest"][0]["history_bytes"].as_u64().unwrap().abs_diff(35 * 10_000) < 2000, "{top}");
        browser.click("#space button").await;
        browser.wait_for_text("#space", "/busy/one/key").await;
        browser.type_into("#lookup input", "/busy/one/key\n").await;
        browser.wait_for_text("#history", "before revision 10 has been compacted").await;

        let choose = "(getSelection().selectAllChildren(document.querySelector('#members td')), document.querySelector('#requests button').focus({ focusVisible: true }), window.focused = document.activeElement, getSelection().toString())";
        let chosen = browser.evaluate(choose).await;
        browser.wait_for_text("#paused", "Paused").await;
        sleep(Duration::from_millis(2500)).await;
        assert_eq!(
            browser.evaluate("[getSelection().toString(), focused === document.activeElement]").await,
            json!([chosen, true])
        );
        assert_eq!(chosen, format!("{TOKEN}-0"));

        browser.become_a_phone().await;
        browser.evaluate("(scrollTo(0, 0), new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn))))").await;
        browser.photograph("phone").await;
        assert_eq!(browser.evaluate(FLAWS).await, json!([]));
        assert_eq!(browser.complaints().await, Vec::<serde_json::Value>::new());
    };
    tokio::select! {
        () = look => {}
        () = keep_busy => {}
    }
}
