//! A bound on the bytes in a queue.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Clones share it.
#[derive(Clone)]
pub(crate) struct Budget {
    free: Arc<Semaphore>,
    pub(crate) capacity_bytes: usize,
}

/// It is given back when it is dropped.
pub(crate) type Share = OwnedSemaphorePermit;

impl Budget {
    pub(crate) fn new(capacity_bytes: usize) -> Self {
        Self { free: Arc::new(Semaphore::new(capacity_bytes)), capacity_bytes }
    }

    /// An empty queue takes any size.
    pub(crate) fn take(&self, bytes: usize) -> Option<Share> {
        let weight = u32::try_from(bytes.min(self.capacity_bytes)).unwrap_or(u32::MAX);
        self.free.clone().try_acquire_many_owned(weight).ok()
    }

    pub(crate) fn taken_bytes(&self) -> usize {
        self.capacity_bytes - self.free.available_permits()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_refuses_what_does_not_fit_unless_it_is_empty() {
        let budget = Budget::new(100);
        let first = budget.take(60).unwrap();
        assert!(budget.take(41).is_none() && budget.take(1000).is_none());
        assert!(budget.take(40).is_some());
        assert_eq!(budget.taken_bytes(), 60);
        drop(first);
        let whole = budget.take(1000);
        assert!(whole.is_some() && budget.take(1).is_none());
    }
}
