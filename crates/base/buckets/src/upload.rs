//! Writing one object in parts, each of which is sent until it has arrived.

use std::time::Duration;

use bytes::{Bytes, BytesMut};
use object_store::{
    MultipartId, MultipartUpload, ObjectStoreExt, PutPayload,
    multipart::{MultipartStore, PartId},
    path::Path,
};

use crate::store::{Error, PATIENCE, Store, within};

/// The least that S3 takes. Small parts lose least when a link drops.
const LEAST_PART_BYTES: u64 = 5 << 20;
/// S3 takes 10,000. The rest is room for an object that is larger than expected.
const PLANNED_PARTS: u64 = 9000;

/// The object appears, or takes the place of its namesake, only at [`Upload::conclude`].
pub struct Upload {
    store: Store,
    path: Path,
    /// The same for all but the last, as some stores demand.
    part_bytes: usize,
    unsent: BytesMut,
    sent_bytes: u64,
    /// `None` until there is a whole part.
    begun: Option<Begun>,
}

enum Begun {
    Cloud(std::sync::Arc<dyn MultipartStore>, MultipartId, Vec<PartId>),
    Folder(Box<dyn MultipartUpload>),
}

pub(crate) fn part_bytes(expected_bytes: u64) -> usize {
    expected_bytes.div_ceil(PLANNED_PARTS).max(LEAST_PART_BYTES) as usize
}

impl Upload {
    pub fn new(store: &Store, path: Path, expected_bytes: u64) -> Self {
        let (store, part_bytes) = (store.clone(), part_bytes(expected_bytes));
        Self { store, path, part_bytes, unsent: BytesMut::new(), sent_bytes: 0, begun: None }
    }

    pub async fn write(&mut self, bytes: &[u8]) -> Result<(), Error> {
        for piece in bytes.chunks(self.part_bytes) {
            self.unsent.extend_from_slice(piece);
            if self.unsent.len() > self.part_bytes {
                let part = self.unsent.split_to(self.part_bytes).freeze();
                self.send(part).await?;
            }
        }
        Ok(())
    }

    /// Makes the object if all of it has been `written`, and returns its size. Otherwise it frees the parts, which a cloud
    /// would keep and charge for.
    pub async fn conclude<E: From<Error>>(mut self, written: Result<(), E>) -> Result<u64, E> {
        let finished = match written {
            Ok(()) => self.finish().await.map_err(E::from),
            Err(error) => Err(error),
        };
        self.abandon().await;
        finished
    }

    async fn finish(&mut self) -> Result<u64, Error> {
        let rest = self.unsent.split().freeze();
        if self.begun.is_none() {
            let put = || self.store.objects.put(&self.path, rest.clone().into());
            return self.store.persist(Duration::ZERO, rest.len(), put).await.map(|_| rest.len() as u64);
        }
        self.send(rest).await?;
        let Self { store, path, sent_bytes, .. } = self;
        // Joining the parts, or syncing them, can take the store a while.
        let bytes = (*sent_bytes / 1000) as usize;
        match &mut self.begun {
            Some(Begun::Cloud(cloud, id, parts)) => {
                let replaced = store.persist(PATIENCE, 0, || version(store, path)).await?;
                let complete = || async {
                    let Err(error) = cloud.complete_multipart(path, id, parts.clone()).await else {
                        return Ok(());
                    };
                    // A store refuses to complete twice, though it may have been only its first answer that was lost.
                    let found = version(store, path).await?;
                    if found != replaced && found.is_some_and(|it| it.size == *sent_bytes) {
                        Ok(())
                    } else {
                        Err(error)
                    }
                };
                store.persist(PATIENCE, bytes, complete).await?;
            }
            Some(Begun::Folder(upload)) => drop(within(*sent_bytes as usize / 100, upload.complete()).await?),
            None => {}
        }
        self.begun = None;
        Ok(self.sent_bytes)
    }

    async fn abandon(mut self) {
        match &mut self.begun {
            Some(Begun::Cloud(cloud, id, _)) => within(0, cloud.abort_multipart(&self.path, id)).await.ok(),
            Some(Begun::Folder(upload)) => within(0, upload.abort()).await.ok(),
            None => None,
        };
    }

    async fn send(&mut self, part: Bytes) -> Result<(), Error> {
        let (Self { store, path, begun, .. }, bytes, part) = (&mut *self, part.len(), PutPayload::from(part));
        let begun = match (begun, store.parts.clone()) {
            (Some(begun), _) => begun,
            (vacant, Some(cloud)) => {
                let id = store.ask(|| cloud.create_multipart(path)).await?;
                vacant.insert(Begun::Cloud(cloud, id, Vec::new()))
            }
            (vacant, None) => {
                vacant.insert(Begun::Folder(within(0, store.objects.put_multipart(path)).await?))
            }
        };
        match begun {
            Begun::Cloud(cloud, id, parts) => {
                let number = parts.len();
                parts.push(
                    store.persist(PATIENCE, bytes, || cloud.put_part(path, id, number, part.clone())).await?,
                );
            }
            Begun::Folder(upload) => within(bytes, upload.put_part(part)).await?,
        }
        self.sent_bytes += bytes as u64;
        Ok(())
    }
}

async fn version(store: &Store, path: &Path) -> object_store::Result<Option<object_store::ObjectMeta>> {
    match store.objects.head(path).await {
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        found => found.map(Some),
    }
}
