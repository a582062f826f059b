//! Hashing and checking v2's passwords.

use std::sync::Arc;

use http::StatusCode;
use quorate_runtime::blocking;
use tokio::sync::Semaphore;

use super::error::Error;

/// etcd's, which `--bcrypt-cost` does not change for v2.
const BCRYPT_COST: u32 = 10;

/// Keeps bcrypt to half of the cores, so that a flood of passwords leaves room for all else.
pub(super) struct Passwords(Arc<Semaphore>);

impl Passwords {
    pub(super) fn new() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self(Arc::new(Semaphore::new(cores.div_ceil(2))))
    }

    pub(super) async fn hash(&self, password: String) -> Result<String, Error> {
        let hashed = self.with_permit(move || bcrypt::hash(password, BCRYPT_COST)).await;
        hashed.map_err(|error| {
            Error::Message(StatusCode::INTERNAL_SERVER_ERROR, format!("cannot hash the password: {error}"))
        })
    }

    pub(super) async fn matches(&self, password: Vec<u8>, hash: String) -> bool {
        self.with_permit(move || bcrypt::verify(password, &hash).unwrap_or(false)).await
    }

    async fn with_permit<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        // Hashing goes on if the client hangs up, so the permit moves into the closure.
        let permit = self.0.clone().acquire_owned().await;
        blocking(move || (work(), permit).0).await
    }
}
