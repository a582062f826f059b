//! Listing, reading, writing and removing a backup's objects. No wait is without a limit.

use std::{fs::DirBuilder, os::unix::fs::DirBuilderExt, time::Duration};

use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::{ListResult, ObjectMeta, ObjectStoreExt, path::Path};
use prost::Message;
use quorate_buckets::{Download, Upload};
use quorate_etcd_files::Blobs;
use quorate_runtime::blocking;
use tokio::time::timeout;

use crate::{
    Error, History, Key, Object,
    envelope::{Opener, Sealer},
    location::Location,
    object::{CHANGES, Changes, SNAPSHOTS},
};

const ANSWER_LIMIT: Duration = Duration::from_secs(15);
const REMOVALS_AT_ONCE: usize = 100;
pub(crate) const READS_AT_ONCE: usize = 8;

#[derive(Clone)]
pub struct Vault {
    location: Location,
    key: Option<Key>,
}

async fn within<T, E: std::error::Error>(work: impl Future<Output = Result<T, E>>) -> Result<T, Error> {
    let late = |_| Error::Store(format!("no answer within {}s", ANSWER_LIMIT.as_secs()));
    timeout(ANSWER_LIMIT, work).await.map_err(late)?.map_err(Error::store)
}

impl Vault {
    pub fn open(url: &str, key: Option<Key>) -> Result<Self, Error> {
        Ok(Self { location: Location::open(url)?, key })
    }

    /// The URL without any secrets, for messages.
    pub fn url(&self) -> &str {
        &self.location.url
    }

    /// Of a `file://` URL.
    pub fn folder(&self) -> Option<&std::path::Path> {
        self.location.folder.as_deref()
    }

    /// Why a transfer that has not been given up makes no progress.
    pub(crate) fn setback(&self) -> Option<Error> {
        self.location.store.setback().map(Error::store)
    }

    pub(crate) fn key_id(&self) -> u64 {
        self.key.as_ref().map_or(0, |key| key.id)
    }

    /// Every history with all of its objects. It fails if there is none.
    pub async fn histories(&self) -> Result<Vec<History>, Error> {
        let mut histories = Vec::new();
        for id in self.history_ids().await? {
            histories.push(self.history(id).await?);
        }
        histories.retain(|history| history.newest().is_some());
        histories.sort_by(|one, other| one.newest().cmp(&other.newest()));
        if histories.is_empty() { Err(self.holds_nothing()) } else { Ok(histories) }
    }

    pub(crate) fn holds_nothing(&self) -> Error {
        Error::Other(format!("there is no backup at {}; give the URL that --backup-to had", self.url()))
    }

    pub(crate) async fn history_ids(&self) -> Result<Vec<u64>, Error> {
        let listed = self.list_folder(&self.location.prefix).await?;
        let names = listed.common_prefixes.iter().filter_map(Path::filename).filter(|name| name.len() == 16);
        Ok(names.filter_map(|name| u64::from_str_radix(name, 16).ok()).collect())
    }

    async fn list_folder(&self, folder: &Path) -> Result<ListResult, Error> {
        let store = &self.location.store;
        Ok(store.ask(|| store.objects.list_with_delimiter(Some(folder))).await?)
    }

    pub(crate) async fn history(&self, id: u64) -> Result<History, Error> {
        let snapshots = self.list(id, SNAPSHOTS, 0).await?;
        Ok(History { id, snapshots, changes: self.list(id, CHANGES, 0).await? })
    }

    /// The history with all its snapshots, but only the changes from the last snapshot on, which are few.
    pub(crate) async fn recent_history(&self, id: u64) -> Result<History, Error> {
        let snapshots = self.list(id, SNAPSHOTS, 0).await?;
        let changes = self.list(id, CHANGES, snapshots.last().map_or(0, |last| last.end.revision)).await?;
        Ok(History { id, snapshots, changes })
    }

    /// The objects of one kind that end at `revision` or later, in order.
    pub(crate) async fn list(&self, history: u64, kind: &str, revision: i64) -> Result<Vec<Object>, Error> {
        let folder = format!("{history:016x}/{kind}");
        let (prefix, offset) = (self.path(&folder), self.path(&format!("{folder}/{revision:020}")));
        let mut objects = Vec::new();
        let take = |found: &ObjectMeta| {
            let object = found.location.filename().and_then(|name| Object::parse(history, name, found.size));
            objects.extend(object.filter(|object| self.path(&object.name()) == found.location));
        };
        self.location.store.list_after(&prefix, &offset, take).await?;
        objects.sort();
        objects.dedup();
        Ok(objects)
    }

    pub(crate) async fn holds(&self, object: &Object) -> Result<bool, Error> {
        let (store, path) = (&self.location.store, self.path(&object.name()));
        match store.ask(|| store.objects.head(&path)).await {
            Err(error) if error.is_not_found() => Ok(false),
            found => Ok(found.map(|_| true)?),
        }
    }

    pub(crate) async fn file_names(&self, folder: &str) -> Result<Vec<String>, Error> {
        let listed = self.list_folder(&self.path(folder)).await?;
        Ok(listed.objects.iter().filter_map(|it| it.location.filename()).map(Into::into).collect())
    }

    /// Hands on the content in pieces, each of them checked.
    pub(crate) async fn read(
        &self,
        object: &Object,
        take: impl FnMut(&[u8]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.read_named(&object.name(), object.key_id, take).await
    }

    async fn read_named(
        &self,
        name: &str,
        key_id: u64,
        mut take: impl FnMut(&[u8]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        if key_id != self.key_id() {
            return Err(Error::Other(match (key_id, &self.key) {
                (0, _) => format!(
                    "the object {name} is not encrypted; if that is as it should be, leave out --backup-key-file"
                ),
                (_, None) => format!("the object {name} is encrypted; give its key with --backup-key-file"),
                _ => format!(
                    "the object {name} is encrypted with another key; give that one with --backup-key-file"
                ),
            }));
        }
        let mut download = Download::begin(&self.location.store, &self.path(name)).await?;
        let mut opener = Opener::new(name, self.key.as_ref());
        while let Some(piece) = download.next().await? {
            opener.open(&piece, &mut take)?;
        }
        opener.finish()
    }

    pub(crate) async fn read_whole(&self, name: &str, key_id: u64) -> Result<Vec<u8>, Error> {
        let mut content = Vec::new();
        let gather = |piece: &[u8]| {
            content.extend_from_slice(piece);
            Ok(())
        };
        self.read_named(name, key_id, gather).await.map(|()| content)
    }

    pub(crate) async fn read_changes(&self, object: &Object) -> Result<Changes, Error> {
        let content = self.read_whole(&object.name(), object.key_id).await?;
        Changes::decode(bytes::Bytes::from(content)).map_err(|error| Error::damaged(&object.name(), error))
    }

    /// Returns the bytes written.
    pub(crate) async fn write_changes(&self, object: &Object, changes: Changes) -> Result<u64, Error> {
        self.write_whole(&object.name(), &changes.encode_to_vec()).await
    }

    pub(crate) async fn write_whole(&self, name: &str, content: &[u8]) -> Result<u64, Error> {
        self.make_folder(name).await?;
        let bytes = Sealer::new(name, self.key.as_ref())?.seal(content, true);
        let mut upload = Upload::new(&self.location.store, self.path(name), bytes.len() as u64);
        let written = upload.write(&bytes).await.map_err(Into::into);
        upload.conclude(written).await
    }

    /// The object appears only once it is whole. Returns the bytes written.
    pub(crate) async fn write_snapshot(&self, object: &Object, mut blobs: Blobs) -> Result<u64, Error> {
        let name = object.name();
        self.make_folder(&name).await?;
        let mut sealer = Sealer::new(&name, self.key.as_ref())?;
        let mut upload = Upload::new(&self.location.store, self.path(&name), blobs.remaining_bytes());
        let send = async {
            loop {
                let batch;
                (batch, blobs) = blocking(move || (blobs.next_batch(), blobs)).await;
                let content = Vec::from_iter(batch?.into_iter().map(|blob| blob.bytes)).concat();
                upload.write(&sealer.seal(&content, content.is_empty())).await?;
                if content.is_empty() {
                    return Ok(());
                }
            }
        };
        let written = send.await;
        upload.conclude(written).await
    }

    /// Removes objects in the order given, a few at a time.
    pub(crate) async fn remove(&self, objects: &[&Object]) -> Result<(), Error> {
        let kinds = objects.chunk_by(|one, next| one.after.is_some() == next.after.is_some());
        for objects in kinds.flat_map(|alike| alike.chunks(REMOVALS_AT_ONCE)) {
            let paths: Vec<_> = objects.iter().map(|object| Ok(self.path(&object.name()))).collect();
            let mut removed = self.location.store.objects.delete_stream(stream::iter(paths).boxed());
            while within(removed.try_next()).await?.is_some() {}
        }
        Ok(())
    }

    /// Creates a `file://` object's topmost folder for its owner alone. object_store would make it readable by all.
    async fn make_folder(&self, name: &str) -> Result<(), Error> {
        let Some(folder) = self.location.folder.clone() else { return Ok(()) };
        let folder = folder.join(name.split('/').next().unwrap_or_default());
        within(blocking(move || DirBuilder::new().recursive(true).mode(0o700).create(folder))).await
    }

    fn path(&self, name: &str) -> Path {
        self.location.prefix.parts().chain(name.split('/').map(Into::into)).collect()
    }
}
