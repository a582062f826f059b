//! Keeping the routes current, by probing each of them.

use std::{collections::BTreeMap, convert::Infallible, time::Duration};

use quorate_net::{Dialer, Endpoint};
use quorate_proto::quoratepb::Role;
use tokio::{
    sync::{mpsc, watch},
    task::{AbortHandle, JoinSet},
    time::{Instant, sleep_until},
};

use crate::{
    probe::{self, Prober, Report},
    routes::Routes,
};

const PROBE_INTERVAL: Duration = Duration::from_secs(1);
/// Writers wait from the fence until the promotion is noticed.
const STANDBY_PROBE_INTERVAL: Duration = Duration::from_millis(50);
const _: () = assert!(
    PROBE_INTERVAL.as_millis() + probe::TIME_LIMIT.as_millis() <= 2500,
    "the manual says that a frozen member is left within 2.5 s"
);

/// Keeps one probe going for each route. Without a dialer, probes make no TLS.
pub(crate) async fn follow(routes: watch::Sender<Routes>, dialer: Option<Dialer>) -> Infallible {
    let (sender, mut reports) = mpsc::channel(64);
    let (mut tasks, mut probes) = (JoinSet::new(), BTreeMap::<Endpoint, AbortHandle>::new());
    loop {
        let urls = routes.borrow().urls();
        probes.extract_if(.., |url, _| !urls.contains(url)).for_each(|(_, probe)| probe.abort());
        while tasks.try_join_next().is_some() {}
        for url in urls {
            let start =
                |url: &Endpoint| tasks.spawn(keep_probing(url.clone(), dialer.clone(), sender.clone()));
            probes.entry(url).or_insert_with_key(start);
        }
        if let Some((url, report)) = reports.recv().await {
            routes.send_if_modified(|routes| routes.record(&url, report));
        }
    }
}

async fn keep_probing(url: Endpoint, dialer: Option<Dialer>, reports: mpsc::Sender<(Endpoint, Report)>) {
    let mut prober = Prober::new(&url, dialer);
    while !reports.is_closed() {
        let (began, report) = (Instant::now(), prober.probe().await);
        let may_take_over =
            report.standing.is_some_and(|it| matches!(it.role(), Role::Standby | Role::Fenced));
        reports.send((url.clone(), report)).await.ok();
        sleep_until(began + if may_take_over { STANDBY_PROBE_INTERVAL } else { PROBE_INTERVAL }).await;
    }
}
