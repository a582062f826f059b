//! A client that reads and writes keys.

use std::{iter, time::Duration};

use quorate_harness::Client;
use tokio::{
    task::JoinSet,
    time::{Instant, sleep, timeout},
};

use super::Caller;
use crate::{
    history::{Get, Outcome, Request, Step, Txn},
    keys::Span,
};

/// Beyond this many bursts that hang, a client waits.
const MOST_BURSTS: usize = 4;

struct User {
    caller: Caller,
    elsewhere: Client,
    /// Of the last write in a race.
    write_time: Duration,
}

/// A burst that hangs goes on in the background. Otherwise one member in trouble would soon hold every client,
/// and nothing would happen on the others for it to miss.
pub(super) async fn run(mut caller: Caller) {
    let (mut bursts, mut idle) = (JoinSet::new(), None);
    loop {
        let length = if caller.one_in(6) { caller.rng.u32(2..10) } else { 1 };
        let pause = caller.options.pause.mul_f64(2.0 * caller.rng.f64()) * length;
        if !caller.journal.rest(pause).await {
            break;
        }
        bursts.spawn(idle.take().unwrap_or_else(|| User::new(caller.fork())).burst(length));
        let done = match bursts.len() < MOST_BURSTS {
            true => timeout(caller.millis(50..300), bursts.join_next()).await.ok().flatten(),
            false => bursts.join_next().await,
        };
        for user in done.into_iter().chain(iter::from_fn(|| bursts.try_join_next())) {
            idle = Some(user.expect("a burst that does not panic"));
        }
    }
    bursts.join_all().await;
}

impl User {
    fn new(mut caller: Caller) -> Self {
        Self { elsewhere: caller.reconnect(), caller, write_time: Duration::ZERO }
    }

    async fn burst(mut self, length: u32) -> Self {
        let Self { caller, elsewhere, write_time } = &mut self;
        for _ in 0..length {
            if caller.one_in(8) {
                if !race(caller, elsewhere, write_time).await || caller.one_in(10) {
                    caller.reconnect();
                    *elsewhere = caller.reconnect();
                    break;
                }
            } else {
                let txn = draw(caller);
                if let Outcome::Unknown(_) = caller.call(Request::Keys(txn)).await {
                    break;
                }
            }
        }
        self
    }
}

/// Reads on another connection the instant a write is acknowledged, while an earlier read may still be under way
/// there. A member that lets the two share a confirmation answers the second from the past.
///
/// Returns whether that last read was answered.
async fn race(caller: &mut Caller, elsewhere: &Client, write_time: &mut Duration) -> bool {
    let key = caller.key();
    let (put, limit) = (Request::Keys(Txn::of([caller.put(key, None)])), caller.millis(200..1000));
    let head_start = write_time.mul_f64(caller.rng.f64());
    let read =
        || caller.call_on(elsewhere, Request::Keys(Txn::of([Step::Get(Get::of(Span::One(key)))])), limit);
    let write_then_read = async {
        let start = Instant::now();
        if let Outcome::Answered { .. } = caller.call_on(&caller.connection, put, limit).await {
            *write_time = start.elapsed();
        }
        read().await
    };
    let early_read = async {
        sleep(head_start).await;
        read().await
    };
    matches!(tokio::join!(write_then_read, early_read), (Outcome::Answered { .. }, _))
}

fn draw(caller: &mut Caller) -> Txn {
    let (key, previous) = (caller.key(), caller.rng.bool());
    let step = match caller.rng.u8(..100) {
        0..20 => caller.put(key, None),
        20..26 => Step::Delete { span: Span::One(key), previous },
        26..28 => Step::Delete { span: Span::Around(key), previous },
        28..50 => Step::Get(get(caller)),
        50..60 => Step::Get(past_get(caller)),
        60..67 => Step::Get(Get { serializable: true, ..get(caller) }),
        67..70 => Step::Get(Get { serializable: true, ..past_get(caller) }),
        70..73 => return Txn::of([Step::Get(get(caller)), Step::Get(past_get(caller))]),
        73..88 => return guarded(caller),
        _ => return several_keys(caller),
    };
    Txn::of([step])
}

fn get(caller: &mut Caller) -> Get {
    Get { limit: caller.one_in(3).then(|| caller.rng.usize(1..5)), ..Get::of(caller.span()) }
}

fn past_get(caller: &mut Caller) -> Get {
    let ahead = if caller.one_in(12) { caller.rng.i64(1..20) } else { 0 };
    Get { revision: Some(caller.past_revision() + ahead), ..get(caller) }
}

/// Kubernetes' create, update and delete.
fn guarded(caller: &mut Caller) -> Txn {
    let key = caller.key();
    let modified = caller.journal.known().modified.get(&key).copied().unwrap_or(0);
    let change = match modified != 0 && caller.one_in(4) {
        true => Step::Delete { span: Span::One(key), previous: false },
        false => caller.put(key, None),
    };
    Txn {
        guard: Some((key, modified)),
        then: vec![change],
        otherwise: vec![Step::Get(Get::of(Span::One(key)))],
    }
}

fn several_keys(caller: &mut Caller) -> Txn {
    // A txn may not write a key twice.
    let mut keys: Vec<_> = (0..caller.rng.u8(2..5)).map(|_| caller.key()).collect();
    keys.sort();
    keys.dedup();
    let write = |key| match caller.one_in(4) {
        true => Step::Delete { span: Span::One(key), previous: true },
        false => caller.put(key, None),
    };
    let mut steps: Vec<_> = keys.into_iter().map(write).collect();
    match caller.rng.u8(..4) {
        0 => steps.push(Step::Get(get(caller))),
        1 | 2 => steps.push(Step::Get(past_get(caller))),
        _ => {}
    }
    caller.rng.shuffle(&mut steps);
    Txn::of(steps)
}
