//! Reading one object, over as many connections as it takes.

use bytes::Bytes;
use futures_util::{TryStreamExt, stream::BoxStream};
use object_store::{GetOptions, GetRange, ObjectMeta, ObjectStoreExt, path::Path};

use crate::store::{Error, PATIENCE, Retries, Store, within};

pub struct Download {
    store: Store,
    object: ObjectMeta,
    offset: u64,
    /// `None` after a failure.
    pieces: Option<BoxStream<'static, object_store::Result<Bytes>>>,
}

impl Download {
    pub async fn begin(store: &Store, path: &Path) -> Result<Self, Error> {
        let answer = store.ask(|| store.objects.get(path)).await?;
        Ok(Self {
            store: store.clone(),
            object: answer.meta.clone(),
            offset: 0,
            pieces: Some(answer.into_stream()),
        })
    }

    /// `None` at the end. It fails if the object is replaced meanwhile.
    pub async fn next(&mut self) -> Result<Option<Bytes>, Error> {
        let mut retries = Retries::new(&self.store, PATIENCE);
        while self.offset < self.object.size {
            match self.try_next().await {
                Ok(piece) => return Ok(piece),
                Err(error) => retries.pause_after(error).await?,
            }
        }
        Ok(None)
    }

    async fn try_next(&mut self) -> Result<Option<Bytes>, Error> {
        let mut pieces = match self.pieces.take() {
            Some(pieces) => pieces,
            None => {
                let (range, if_match) = (Some(GetRange::Offset(self.offset)), self.object.e_tag.clone());
                let rest = GetOptions { range, if_match, ..GetOptions::default() };
                within(0, self.store.objects.get_opts(&self.object.location, rest)).await?.into_stream()
            }
        };
        let piece = within(0, pieces.try_next()).await?;
        self.offset += piece.as_ref().map_or(0, |piece| piece.len() as u64);
        self.pieces = Some(pieces);
        Ok(piece)
    }
}
