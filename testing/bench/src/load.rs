//! Clients that call as fast as they are answered, or at a steady rate. Any unexpected error ends the benchmark.

use std::{
    cell::{Cell, RefCell},
    ops::Range,
    time::Duration,
};

use futures_util::{StreamExt, stream::FuturesUnordered};
use quorate_harness::{Client, Cluster, request};
use quorate_proto::etcdserverpb::{PutRequest, RangeRequest};
use tokio::{sync::mpsc, time::Instant};

use crate::run::{Figure, PER_SECOND, Run, figure};

pub const PREFIX: &str = "/registry/objects/";

/// Keys written one after another lie far apart, as real ones do. Keys in order would flatter the index and lists.
pub fn key(number: usize) -> String {
    const COPRIME_TO_TEN: u128 = 61_803_398_874_989;
    format!("{PREFIX}{:014}", number as u128 * COPRIME_TO_TEN % 10_u128.pow(14))
}

/// No two are alike, and none compresses.
pub fn noise(bytes: usize) -> Vec<u8> {
    let mut value = vec![0; bytes];
    fastrand::fill(&mut value);
    value
}

pub fn put(number: usize, bytes: usize) -> PutRequest {
    PutRequest { value: noise(bytes).into(), ..request::put(&key(number), "") }
}

/// Spread over the members, and open already.
pub async fn connections(cluster: &Cluster, count: usize) -> Vec<Client> {
    let clients: Vec<Client> =
        cluster.members.iter().cycle().take(count).map(|member| member.client()).collect();
    for client in &clients {
        client.revision().await;
    }
    clients
}

pub async fn count_keys(client: &Client) -> usize {
    client.call(RangeRequest { count_only: true, ..request::get_prefix(PREFIX) }).await.count as usize
}

pub struct Timings {
    sorted: Vec<Duration>,
    total: Duration,
}

impl Timings {
    pub fn rate(&self, name: &'static str) -> Figure {
        figure(name, self.sorted.len() as f64 / self.total.as_secs_f64(), PER_SECOND)
    }

    pub fn percentile(&self, name: &'static str, percent: usize) -> Figure {
        milliseconds(name, self.sorted[(self.sorted.len() - 1) * percent / 100])
    }
}

pub fn milliseconds(name: &'static str, span: Duration) -> Figure {
    figure(name, span.as_secs_f64() * 1e3, "ms")
}

/// Makes `call` for each of `numbers`, from so many callers at once.
pub async fn drive<C>(
    clients: &[C],
    callers: usize,
    numbers: impl Iterator<Item = usize>,
    call: impl AsyncFn(&C, usize),
) -> Timings {
    let (numbers, started) = (RefCell::new(numbers), Instant::now());
    let next = || numbers.borrow_mut().next();
    let caller = async |client| {
        let mut times = Vec::new();
        while let Some(number) = next() {
            let sent = Instant::now();
            call(client, number).await;
            times.push(sent.elapsed());
        }
        times
    };
    let mut sorted =
        clients.iter().cycle().take(callers).map(caller).collect::<FuturesUnordered<_>>().concat().await;
    let total = started.elapsed();
    sorted.sort();
    Timings { sorted, total }
}

/// Makes `count` calls that fall due at random, `rate` times a second, whether or not earlier ones have been answered.
/// Each is timed from when it was due, so a stall counts against all the calls that it delays.
pub async fn drive_steadily<C>(
    clients: &[C],
    rate: usize,
    count: usize,
    call: impl AsyncFn(&C, usize),
) -> Timings {
    let (started, (fall_due, mut due)) = (Instant::now(), mpsc::unbounded_channel());
    // A thread, since tokio's timers have only milliseconds.
    std::thread::spawn(move || {
        let (mut random, mut at) = (fastrand::Rng::with_seed(1), started);
        for number in 0..count {
            at += Duration::from_secs_f64(-(1.0 - random.f64()).ln() / rate as f64);
            std::thread::sleep(at.saturating_duration_since(Instant::now()));
            fall_due.send((number, at)).ok();
        }
    });
    let timed = async |(number, at): (usize, Instant)| {
        call(&clients[number % clients.len()], number).await;
        at.elapsed()
    };
    let calls = futures_util::stream::poll_fn(|context| due.poll_recv(context));
    let mut sorted: Vec<_> = calls.map(timed).buffer_unordered(count).collect().await;
    sorted.sort();
    Timings { sorted, total: started.elapsed() }
}

/// Times small puts of a few other keys, from one client, for as long as `work` takes.
pub async fn writes_during(client: &Client, work: impl Future<Output = ()>) -> Timings {
    let is_over = Cell::new(false);
    let numbers = (0..).take_while(|number| *number == 0 || !is_over.get());
    let writes = drive(std::slice::from_ref(client), 1, numbers, async |client, number| {
        let put = request::put(&format!("/bystander/{}", number % 16), noise(256));
        // A defragmentation can outlast etcd's own deadline. That wait is what is measured.
        if let Err(status) = client.try_call(put.clone()).await {
            assert_eq!(status.message(), "etcdserver: request timed out");
            client.call_slow(put).await;
        }
    });
    let work = async {
        work.await;
        is_over.set(true);
    };
    tokio::join!(writes, work).0
}

/// Stores these keys, quickly, in txns.
pub async fn fill(run: &Run, client: &Client, keys: Range<usize>, value_bytes: usize) {
    const PUTS_IN_A_TXN: usize = 64;
    const REPORT_EVERY: usize = 8192 * PUTS_IN_A_TXN;
    let store = async |client: &Client, first: usize| {
        let puts = (first..keys.end.min(first + PUTS_IN_A_TXN))
            .map(|number| request::Operation::op(put(number, value_bytes)));
        client.call(request::txn(puts)).await;
        if first > keys.start && (first - keys.start).is_multiple_of(REPORT_EVERY) {
            run.say(format!("stored {first} of {} keys", keys.end));
        }
    };
    drive(std::slice::from_ref(client), 8, keys.clone().step_by(PUTS_IN_A_TXN), store).await;
}
