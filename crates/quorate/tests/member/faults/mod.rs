use std::{sync::Arc, time::Duration};

use quorate_harness::Client;
use quorate_history::{Options, Workload};

use crate::support::plan;

#[tokio::test]
async fn a_history_across_the_leaders_death_is_sound() {
    let mut cluster = plan(3).start().await;
    let endpoints: Vec<_> = cluster.members.iter().map(|member| member.endpoint.clone()).collect();
    let options = Options { seed: 1, clients: 5, pause: Duration::from_millis(30), largest_value: 4096 };
    let workload = Workload::start(options, Arc::new(move |rng| Client::new(&endpoints[rng.usize(..3)])));
    tokio::time::sleep(Duration::from_secs(4)).await;
    let leader = cluster.leader().await;
    cluster[leader].kill();
    tokio::time::sleep(Duration::from_secs(4)).await;
    cluster[leader].start().await;
    let history = workload.finish(&cluster.clients()).await;
    let start = std::time::Instant::now();
    let summary = history.check().unwrap_or_else(|violation| panic!("{violation}"));
    println!("{summary:?} {:?}", start.elapsed());
    assert!(summary.acknowledged_writes > 0);
}
