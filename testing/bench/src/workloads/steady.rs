//! Loads at a steady, moderate rate, as real clusters have them. No batching hides the cost of a round here.

use quorate_harness::{Client, Cluster};

use super::kubernetes::{Mix, start_with_mutual_tls};
use crate::{
    load::{self, Timings, connections, drive_steadily},
    run::{Figure, Run},
    usage::Meter,
};

const SECONDS_AT_EACH_RATE: usize = 10;

pub async fn put(run: Run) {
    let cluster = run.plan(3).start().await;
    let clients = connections(&cluster, 12).await;
    let put = async |client: &Client, number| drop(client.call(load::put(number, 4096)).await);
    at_each_rate(run, cluster, &[100, 300, 1000, 2000], async |calls, rate| {
        drive_steadily(&clients, rate, calls, put).await
    })
    .await;
}

pub async fn kubernetes(run: Run) {
    let (cluster, _, _authority) = start_with_mutual_tls(&run).await;
    mix(run, cluster, &[100, 300, 1000]).await;
}

/// At rates that kine can hold.
pub async fn kubernetes_alone(run: Run) {
    let cluster = run.start_alone().await;
    mix(run, cluster, &[100, 300]).await;
}

async fn mix(run: Run, cluster: Cluster, rates: &[usize]) {
    let mut mix = Mix::start(&run, &cluster).await;
    at_each_rate(run, cluster, rates, async |calls, rate| mix.round(calls, Some(rate)).await).await;
}

async fn at_each_rate(
    mut run: Run,
    mut cluster: Cluster,
    rates: &[usize],
    mut round: impl AsyncFnMut(usize, usize) -> Timings,
) {
    for &rate in rates {
        let (meter, calls) = (Meter::start(&mut cluster), run.scaled(SECONDS_AT_EACH_RATE) * rate);
        let timings = round(calls, rate).await;
        let cpu = meter.per(&mut cluster, "CPU a call", calls).await;
        let figures = [timings.percentile("99th percentile", 99), cpu, timings.percentile("median", 50)];
        run.report(figures.map(|figure| Figure { rate: Some(rate), ..figure })).await;
    }
}
