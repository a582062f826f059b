//! Changing keys. Everything that can be refused is, before the first change.

use bytes::Bytes;
use quorate_disk::Fault;
use quorate_proto::etcdserverpb::{DeleteRangeRequest, PutRequest, RangeRequest, TxnRequest};
use quorate_store::{KeyRange, LeaseId, Store};

use super::{
    OpReply, Read,
    branch::{Branch, Step},
    range::check_revision,
    work::Work,
};
use crate::{Leases, Level, Refusal};

pub(crate) struct Writer<'a> {
    pub(crate) store: &'a mut Store,
    pub(crate) leases: &'a mut Leases,
}

impl Writer<'_> {
    pub(crate) fn put(&mut self, put: PutRequest) -> Result<Result<OpReply, Refusal>, Fault> {
        match self.check_lease(&put).and_then(|()| self.check_existing(&put, &[])) {
            Ok(()) => self.run_put(put).map(Ok),
            Err(refusal) => Ok(Err(refusal)),
        }
    }

    pub(crate) fn txn(&mut self, txn: TxnRequest, level: Level) -> Result<Result<OpReply, Refusal>, Fault> {
        let chosen =
            Branch::choose(self.store.view(), txn, &mut Work::at(level, self.store.folder().pulse()))?;
        match chosen.and_then(|branch| self.check_branch(&branch).map(|()| branch)) {
            Ok(branch) => self.run_branch(branch).map(Ok),
            Err(refusal) => Ok(Err(refusal)),
        }
    }

    pub(crate) fn delete(&mut self, delete: DeleteRangeRequest) -> Result<OpReply, Fault> {
        let DeleteRangeRequest { key, range_end, prev_kv } = delete;
        let (view, mut doomed) = (self.store.view(), Vec::new());
        view.for_each(&KeyRange::from_wire(&key, &range_end), view.revision(), |key, version| {
            self.store.folder().pulse().beat();
            doomed.push((Bytes::copy_from_slice(key), version.lease));
        });
        let previous = prev_kv.then(|| self.read(RangeRequest { key, range_end, ..RangeRequest::default() }));
        let deleted = doomed.len() as u64;
        doomed.into_iter().try_for_each(|(key, lease)| self.delete_key(key, lease))?;
        Ok(OpReply::Delete { revision: self.store.view().revision(), deleted, previous })
    }

    pub(crate) fn delete_key(&mut self, key: Bytes, lease: Option<LeaseId>) -> Result<(), Fault> {
        self.leases.move_key(&key, lease, None);
        self.store.delete(key)
    }

    /// The order of the checks decides which of several errors a client gets, and is etcd 3.5's.
    fn check_branch(&self, branch: &Branch) -> Result<(), Refusal> {
        let mut open_ended_deletes = Vec::new();
        branch.check(&mut |step| match step {
            Step::Put(put) => {
                self.check_existing(put, &open_ended_deletes).and_then(|()| self.check_lease(put))
            }
            // The only kind that may overlap a put.
            Step::Delete(delete) if delete.range_end[..] == [0] => {
                open_ended_deletes.push(&delete.key);
                Ok(())
            }
            _ => Ok(()),
        })?;
        branch.check(&mut |step| match step {
            Step::Range(range) => check_revision(self.store.view(), range),
            _ => Ok(()),
        })
    }

    fn check_lease(&self, put: &PutRequest) -> Result<(), Refusal> {
        if put.lease == 0 { Ok(()) } else { self.leases.find(put.lease).map(drop) }
    }

    /// A put that keeps the old value or lease needs the key to exist when its turn comes.
    fn check_existing(&self, put: &PutRequest, deleted_from: &[&Bytes]) -> Result<(), Refusal> {
        let view = self.store.view();
        let missing = || {
            view.get(&put.key, view.revision()).is_none() || deleted_from.iter().any(|from| put.key >= *from)
        };
        if (put.ignore_value || put.ignore_lease) && missing() { Err(Refusal::KeyNotFound) } else { Ok(()) }
    }

    fn run_branch(&mut self, branch: Branch) -> Result<OpReply, Fault> {
        let replies = branch.steps.into_iter().map(|step| {
            self.store.folder().pulse().beat();
            match step {
                Step::Range(range) => Ok(OpReply::Range(self.read(range))),
                Step::Put(put) => self.run_put(put),
                Step::Delete(delete) => self.delete(delete),
                Step::Txn(nested) => self.run_branch(nested),
            }
        });
        Ok(OpReply::Txn { succeeded: branch.succeeded, replies: replies.collect::<Result<_, _>>()? })
    }

    fn run_put(&mut self, put: PutRequest) -> Result<OpReply, Fault> {
        let view = self.store.view();
        let current = view.get(&put.key, view.revision());
        let value = match current.filter(|_| put.ignore_value) {
            Some(current) => view.key_value(current.location)?.value,
            None => put.value,
        };
        let previous = (put.prev_kv && current.is_some())
            .then(|| self.read(RangeRequest { key: put.key.clone(), ..RangeRequest::default() }));
        let old_lease = current.and_then(|current| current.lease);
        let lease = if put.ignore_lease { old_lease } else { LeaseId::from_wire(put.lease) };
        self.leases.move_key(&put.key, old_lease, lease);
        self.store.put(put.key, value, lease, current.as_ref())?;
        Ok(OpReply::Put { revision: self.store.view().revision(), previous })
    }

    fn read(&self, request: RangeRequest) -> Box<Read> {
        Box::new(Read { view: self.store.view().clone(), request })
    }
}
