//! A store, and how long to persist with one request to it.

use std::{
    path::Path,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use object_store::{ObjectStore, local::LocalFileSystem, multipart::MultipartStore};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};

const SILENCE_LIMIT: Duration = Duration::from_secs(15);
/// A request's body cannot be watched as it leaves. TCP ends a connection that takes nothing for 30 s, so this only
/// bounds the wait for a server that has taken all and does not answer.
const SLOWEST_BYTES_PER_SECOND: usize = 8 << 10;
/// How long a transfer that is under way goes on trying after a failure. One that has not begun fails at once.
pub(crate) const PATIENCE: Duration = Duration::from_secs(120);
const LEAST_TRIES: u32 = 3;
/// A request that has kept failing for this long has met more than a dropped connection.
const SETBACK_TIME: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the option {0:?} is unknown")]
    UnknownOption(String),
    #[error("the endpoint begins with http://, which {0} or the option allow_http forbids; use https://")]
    HttpForbidden(&'static str),
    #[error("no answer within {}s", .0.as_secs())]
    Silent(Duration),
    #[error(transparent)]
    Store(#[from] object_store::Error),
}

impl Error {
    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Store(object_store::Error::NotFound { .. }))
    }
}

#[derive(Clone)]
pub struct Store {
    pub objects: Arc<dyn ObjectStore>,
    /// The same store, as one that takes a part again. A folder has no need of that.
    pub(crate) parts: Option<Arc<dyn MultipartStore>>,
    /// After that, silence is more likely a dead connection than a wrong address.
    has_answered: Arc<AtomicBool>,
    /// The request's [`Retries`] owns the error, so it is gone as soon as that request succeeds or is given up.
    setback: Arc<Mutex<Weak<Error>>>,
}

impl Store {
    pub fn of_cloud(client: impl ObjectStore + MultipartStore) -> Self {
        let client = Arc::new(client);
        Self {
            objects: client.clone(),
            parts: Some(client),
            has_answered: Arc::default(),
            setback: Arc::default(),
        }
    }

    /// Its objects are the files below `root`, which must exist. Each write is synced.
    pub fn of_folder(root: &Path) -> Result<Self, Error> {
        Ok(Self {
            objects: Arc::new(LocalFileSystem::new_with_prefix(root)?.with_fsync(true)),
            parts: None,
            has_answered: Arc::default(),
            setback: Arc::default(),
        })
    }

    /// The latest error of a request that keeps failing and is still being tried, which its caller may not learn for minutes.
    pub fn setback(&self) -> Option<Arc<Error>> {
        self.setback.lock().upgrade()
    }

    /// Makes a small request that can be repeated, a few times if its link drops.
    pub async fn ask<T, F: Future<Output = object_store::Result<T>>>(
        &self,
        request: impl FnMut() -> F,
    ) -> Result<T, Error> {
        self.persist(Duration::ZERO, 0, request).await
    }

    /// Repeats a request that sends `bytes`, for `patience` after its first failure.
    pub(crate) async fn persist<T, F: Future<Output = object_store::Result<T>>>(
        &self,
        patience: Duration,
        bytes: usize,
        mut request: impl FnMut() -> F,
    ) -> Result<T, Error> {
        let mut retries = Retries::new(self, patience);
        loop {
            match within(bytes, request()).await {
                Ok(answer) => {
                    self.has_answered.store(true, Relaxed);
                    return Ok(answer);
                }
                Err(error) => retries.pause_after(error).await?,
            }
        }
    }
}

pub(crate) async fn within<T>(
    bytes: usize,
    request: impl Future<Output = object_store::Result<T>>,
) -> Result<T, Error> {
    let limit = SILENCE_LIMIT + Duration::from_secs((bytes / SLOWEST_BYTES_PER_SECOND) as u64);
    Ok(timeout(limit, request).await.map_err(|_| Error::Silent(limit))??)
}

/// The failures since the last progress.
pub(crate) struct Retries {
    /// `None` for a folder, whose failures do not pass.
    patience: Option<Duration>,
    outlasts_silence: bool,
    failures: u32,
    since: Option<Instant>,
    setback: Option<Arc<Error>>,
    published: Arc<Mutex<Weak<Error>>>,
}

impl Retries {
    pub(crate) fn new(store: &Store, patience: Duration) -> Self {
        Self {
            patience: store.parts.as_ref().map(|_| patience),
            outlasts_silence: store.has_answered.load(Relaxed),
            failures: 0,
            since: None,
            setback: None,
            published: store.setback.clone(),
        }
    }

    /// Returns the error if there is to be no further try.
    pub(crate) async fn pause_after(&mut self, error: Error) -> Result<(), Error> {
        self.failures += 1;
        let waited = self.since.get_or_insert_with(Instant::now).elapsed();
        let may_retry = self.patience.is_some_and(|patience| match error {
            // The library has kinds of its own for a store's refusals.
            Error::Store(object_store::Error::Generic { .. }) => {
                waited < patience || self.failures < LEAST_TRIES
            }
            Error::Silent(_) => self.outlasts_silence && waited < PATIENCE,
            _ => false,
        });
        if !may_retry {
            return Err(error);
        }
        tracing::debug!(%error, "trying a request to a bucket again");
        if waited >= SETBACK_TIME || matches!(error, Error::Silent(_)) {
            *self.published.lock() = Arc::downgrade(self.setback.insert(Arc::new(error)));
        }
        sleep((waited / 4).clamp(Duration::from_millis(50), LONGEST_PAUSE)).await;
        Ok(())
    }
}
