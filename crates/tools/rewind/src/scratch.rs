//! Sorted maps in a temporary file, so that memory does not grow with the number of keys.

use std::ops::Bound;

use prost::Message;
use redb::{Database, ReadableTable, Table, TableDefinition, WriteTransaction, backends::FileBackend};

use crate::error::{Error, Result};

const CACHE_BYTES: usize = 16 << 20;
/// A transaction remembers each page that it has written.
const TRANSACTION_BYTES: usize = 64 << 20;

/// Its file has no name, since it may hold Secrets and no crash must leave it behind.
pub(crate) struct Scratch {
    /// `None` only after a failure.
    transaction: Option<WriteTransaction>,
    written_bytes: usize,
    database: Database,
}

impl Scratch {
    pub(crate) fn new() -> Result<Self> {
        let file = tempfile::tempfile().map_err(Error::scratch)?;
        let database = Database::builder()
            .set_cache_size(CACHE_BYTES)
            .create_with_backend(FileBackend::new(file))
            .map_err(Error::scratch)?;
        Ok(Self {
            transaction: Some(database.begin_write().map_err(Error::scratch)?),
            written_bytes: 0,
            database,
        })
    }

    pub(crate) fn insert(&mut self, map: &str, key: &[u8], value: &impl Message) -> Result<()> {
        let value = value.encode_to_vec();
        self.open(map)?.insert(key, &value[..]).map_err(Error::scratch)?;
        self.written_bytes += key.len() + value.len();
        if let Some(full) = self.transaction.take_if(|_| self.written_bytes > TRANSACTION_BYTES) {
            full.commit().map_err(Error::scratch)?;
            (self.transaction, self.written_bytes) =
                (Some(self.database.begin_write().map_err(Error::scratch)?), 0);
        }
        Ok(())
    }

    pub(crate) fn take<M: Message + Default>(&mut self, map: &str, key: &[u8]) -> Result<Option<M>> {
        let mut table = self.open(map)?;
        let found = table.remove(key).map_err(Error::scratch)?;
        found.map(|value| M::decode(value.value()).map_err(Error::scratch)).transpose()
    }

    pub(crate) fn get<M: Message + Default>(&self, map: &str, key: &[u8]) -> Result<Option<M>> {
        let table = self.open(map)?;
        let found = table.get(key).map_err(Error::scratch)?;
        found.map(|value| M::decode(value.value()).map_err(Error::scratch)).transpose()
    }

    /// The first entry at `start` or after it.
    pub(crate) fn first<M: Message + Default>(
        &self,
        map: &str,
        start: &[u8],
    ) -> Result<Option<(Vec<u8>, M)>> {
        let table = self.open(map)?;
        let mut entries = table.range((Bound::Included(start), Bound::Unbounded)).map_err(Error::scratch)?;
        let Some((key, value)) = entries.next().transpose().map_err(Error::scratch)? else { return Ok(None) };
        Ok(Some((key.value().into(), M::decode(value.value()).map_err(Error::scratch)?)))
    }

    fn open(&self, map: &str) -> Result<Table<'_, &'static [u8], &'static [u8]>> {
        let transaction = self.transaction.as_ref().ok_or_else(|| Error::scratch("it has failed before"))?;
        transaction.open_table(TableDefinition::new(map)).map_err(Error::scratch)
    }
}
