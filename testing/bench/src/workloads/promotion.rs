//! How long a promotion keeps a real kube-apiserver from writing. It reaches the store through a gateway, over mutual TLS.

use std::{
    cell::{Cell, RefCell},
    process::Command,
    time::Duration,
};

use futures_util::future::join_all;
use quorate_harness::{ApiServer, Endpoint, Gateway, Plan, Tool, eventually};
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::{api_server::CONFIG_MAPS, kubernetes::start_with_mutual_tls};
use crate::{
    load::{fill, milliseconds},
    run::Run,
};

const WRITERS: usize = 8;
const SETTLING_TIME: Duration = Duration::from_secs(2);

/// The server under test is the source, and the standby is always quorate.
pub async fn promotion(mut run: Run) {
    for _ in 0..3 {
        let (source, credentials, authority) = start_with_mutual_tls(&run).await;
        fill(&run, &source[0].client(), 0..run.scaled(100_000), 2048).await;
        let mut standby = Plan::new(run.quorate().into(), 3)
            .token("standby")
            .https(&credentials)
            .flag("standby-of", source.urls().join(","))
            .flag("standby-trusted-ca-file", credentials.authority.display())
            .flag("standby-cert-file", credentials.certificate.display())
            .flag("standby-key-file", credentials.key.display())
            .lay_out();
        standby.certify(&authority);
        standby.start_all().await;
        let tool = Tool::new(run.quorate().into()).on(&standby).showing(&credentials);
        tool.wait_for_copy("standby", source[0].client().revision().await).await;

        let (urls, flags) = ([source.urls(), standby.urls()].concat(), Gateway::flags_for(&credentials));
        let gateway = Gateway::start(run.quorate(), &urls, &flags, source.folder()).await;
        let (mut command, logs) = (Command::new(run.kube_apiserver()), source.folder().join("api"));
        let address = [Endpoint::mutual_tls(gateway.port, &credentials).url()];
        let server = ApiServer::start(&mut command, &logs, &address, &credentials).await;
        let (acknowledged, is_over) = (RefCell::new(Vec::new()), Cell::new(false));
        let write = async |_| {
            let session = server.endpoint.session().await.expect("a connection");
            let map = json!({"metadata": {"generateName": "map-"}, "data": {"text": "x".repeat(1024)}});
            while !is_over.get() {
                match session.request("POST", CONFIG_MAPS, &map).await.expect("an answer").status {
                    201 => acknowledged.borrow_mut().push(Instant::now()),
                    _ => sleep(Duration::from_millis(10)).await,
                }
            }
        };
        let promote = async {
            sleep(SETTLING_TIME).await;
            let began = Instant::now();
            tool.succeed(&["promote"]).await;
            let ended = Instant::now();
            let has_resumed =
                || acknowledged.borrow().last().is_some_and(|last| *last > ended + SETTLING_TIME);
            eventually("writes to go on", async || has_resumed().then_some(()).ok_or(())).await;
            is_over.set(true);
            (began, ended - began)
        };
        let (_, (began, took)) = tokio::join!(join_all((0..WRITERS).map(write)), promote);
        let times = acknowledged.take();
        let pause = times.windows(2).filter(|pair| pair[1] > began).map(|pair| pair[1] - pair[0]).max();
        let pause = milliseconds("longest pause in writes", pause.expect("writes"));
        drop((server, gateway, standby, source));
        run.report([pause, milliseconds("the whole command", took)]).await;
    }
}
