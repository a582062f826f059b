//! A limited amount of memory, calls or connections, from which clients claim parts.

use std::{
    pin::pin,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use bytes::Bytes;
use tokio::{sync::Notify, time::Instant};

use crate::status::Status;

const WARNING_INTERVAL: Duration = Duration::from_secs(10);

pub(crate) struct Budget {
    name: &'static str,
    remedy: &'static str,
    limit: usize,
    used: AtomicUsize,
    no_longer_full: Notify,
    warned_at: Mutex<Option<Instant>>,
}

/// A part of a limited resource, which returns when this is dropped.
pub(crate) struct Claim {
    budget: Arc<Budget>,
    amount: usize,
}

/// The use of one limit, for the metrics.
pub(crate) struct Usage {
    pub(crate) name: &'static str,
    pub(crate) used: usize,
    pub(crate) limit: usize,
}

impl Budget {
    pub(super) fn new(name: &'static str, remedy: &'static str, limit: usize) -> Arc<Self> {
        let (used, no_longer_full, warned_at) = Default::default();
        Arc::new(Self { name, remedy, limit, used, no_longer_full, warned_at })
    }

    /// A separate budget whose limit is this one's divided by `parts`.
    pub(super) fn share(&self, parts: usize) -> Arc<Self> {
        Self::new(self.name, self.remedy, self.limit.div_ceil(parts))
    }

    pub(crate) fn claim(self: &Arc<Self>, amount: usize) -> Result<Claim, Status> {
        let mut claim = Claim { budget: self.clone(), amount: 0 };
        claim.grow(amount).map(|()| claim)
    }

    /// Claims memory that is already allocated, and so cannot be refused. It may exceed the limit.
    pub(super) fn overdraw(self: &Arc<Self>, amount: usize) -> Claim {
        self.used.fetch_add(amount, SeqCst);
        Claim { budget: self.clone(), amount }
    }

    pub(super) fn used(&self) -> usize {
        self.used.load(SeqCst)
    }

    pub(super) fn is_full(&self) -> bool {
        self.used() >= self.limit
    }

    pub(super) fn is_half_full(&self) -> bool {
        self.used() >= self.limit.div_ceil(2)
    }

    pub(super) async fn has_room(&self) {
        loop {
            let freed = pin!(self.no_longer_full.notified());
            if !self.is_full() {
                return;
            }
            freed.await;
        }
    }

    /// Clients know "too many requests" by its exact text, so only the log can say which limit was hit.
    pub(super) fn refuse(&self) -> Status {
        if let Ok(mut warned_at) = self.warned_at.try_lock()
            && warned_at.is_none_or(|at| at.elapsed() >= WARNING_INTERVAL)
        {
            *warned_at = Some(Instant::now());
            tracing::warn!(limit = self.name, value = self.limit, remedy = self.remedy, "too many requests");
        }
        Status::TOO_MANY_REQUESTS
    }

    pub(super) fn usage(&self) -> Usage {
        Usage { name: self.name, used: self.used(), limit: self.limit }
    }
}

impl Claim {
    /// A claim that is alone on its budget may grow past the limit, so that one large request can always be served. A
    /// request that makes two claims, as a txn does, has no such promise.
    pub(crate) fn grow(&mut self, amount: usize) -> Result<(), Status> {
        let Budget { used, limit, .. } = &*self.budget;
        let add = |used: usize| used.checked_add(amount).filter(|sum| sum <= limit || used == self.amount);
        used.try_update(SeqCst, SeqCst, add).map_err(|_| self.budget.refuse())?;
        self.amount += amount;
        Ok(())
    }

    pub(crate) fn amount(&self) -> usize {
        self.amount
    }

    /// Makes the claim last as long as any slice of `bytes`.
    pub(crate) fn attach(self, bytes: impl Into<Bytes>) -> Bytes {
        Bytes::from_owner(Attached(bytes.into(), self))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let before = self.budget.used.fetch_sub(self.amount, SeqCst);
        if before >= self.budget.limit && before - self.amount < self.budget.limit {
            self.budget.no_longer_full.notify_waiters();
        }
    }
}

/// Bytes, and something that must live as long as they do.
pub(super) struct Attached<T>(pub(super) Bytes, pub(super) T);

impl<T> AsRef<[u8]> for Attached<T> {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn claims_fit_up_to_the_limit_or_alone() {
        let budget = Budget::new("test", "", 10);
        let (mut first, second) = (budget.claim(4).unwrap(), budget.claim(6).unwrap());
        assert!(budget.claim(1).is_err() && first.grow(1).is_err());
        drop(second);
        first.grow(100).unwrap();
        let slice = first.attach("bytes").slice(1..2);
        assert_eq!(budget.used(), 104);
        drop(slice);
        assert_eq!(budget.used(), 0);
    }

    #[test]
    fn room_comes_when_enough_has_returned() {
        let budget = Budget::new("test", "", 10);
        let (large, small) = (budget.overdraw(10), budget.overdraw(1));
        let mut room = pin!(budget.has_room());
        assert!(room.as_mut().now_or_never().is_none());
        drop(small);
        assert!(room.as_mut().now_or_never().is_none());
        drop(large);
        assert!(room.now_or_never().is_some());
    }
}
