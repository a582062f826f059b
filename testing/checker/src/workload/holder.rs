//! A client that takes leases, keeps each for a while, and then revokes or abandons it.

use std::time::Duration;

use super::Caller;
use crate::{
    history::{Outcome, Request, Txn},
    keys::{Key, LeaseId},
};

pub(super) async fn run(mut caller: Caller) {
    loop {
        let pause = caller.millis(10..600);
        if !caller.journal.rest(pause).await {
            return;
        }
        hold(&mut caller).await;
    }
}

async fn hold(caller: &mut Caller) {
    let (lease, seconds) = (LeaseId::from(caller.journal.unique_id()), caller.rng.i64(1..=2));
    // Without its anchor, a lease's end could not be told from a client's delete.
    let Outcome::Answered { .. } = caller.call(Request::Grant { lease, seconds }).await else { return };
    let Outcome::Answered { .. } = attach(caller, Key::anchor(lease), lease).await else { return };
    for _ in 0..caller.rng.u8(..5) {
        if caller.rng.bool() {
            let key = caller.key();
            attach(caller, key, lease).await;
        }
        // Some renewals race the expiry.
        let share = if caller.one_in(5) { 0.9 + caller.rng.f64() / 2.0 } else { caller.rng.f64() / 2.0 };
        if !caller.journal.rest(Duration::from_secs_f64(seconds as f64 * share)).await {
            return;
        }
        if let Outcome::Refused(_) = caller.call(Request::Renew(lease)).await {
            break;
        }
    }
    if caller.one_in(3) {
        caller.call(Request::Revoke(lease)).await;
        let key = caller.key();
        attach(caller, key, lease).await;
    }
}

async fn attach(caller: &mut Caller, key: Key, lease: LeaseId) -> Outcome {
    let put = caller.put(key, Some(lease));
    caller.call(Request::Keys(Txn::of([put]))).await
}
