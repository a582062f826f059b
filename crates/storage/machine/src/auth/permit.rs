//! Whether a caller may do something. While auth is off, every check passes.

use std::collections::BTreeSet;

use quorate_proto::etcdserverpb::{DeleteRangeRequest, PutRequest, TxnRequest, request_op::Request};
use quorate_store::LeaseId;

use super::{
    Auth, AuthRefusal,
    AuthRefusal::*,
    Caller,
    grants::{Grants, KeySet},
};
use crate::{Leases, Operation, refusal::require};

type Verdict = Result<(), AuthRefusal>;

impl Auth {
    /// Refuses a token from before a change of password, its user's deletion, or auth being disabled.
    /// The other checks include this one.
    fn check_token(&self, caller: &Caller) -> Verdict {
        let Some(issued) = caller.token_revision else { return Ok(()) };
        let since = self.account(&caller.user).map_or(self.revision, |account| account.tokens_since);
        require(issued >= since, if caller.is_jwt { OldRevision } else { InvalidToken })
    }

    /// As in etcd, a certificate passes even if its name is no user's.
    pub fn check_user(&self, caller: &Caller) -> Verdict {
        if !self.enabled {
            return Ok(());
        }
        self.check_token(caller)?;
        require(!caller.user.is_empty(), UserEmpty)
    }

    pub fn check_root(&self, caller: &Caller) -> Verdict {
        self.check_user(caller)?;
        require(!self.enabled || self.account(&caller.user)?.is_root, PermissionDenied)
    }

    /// Users may look at themselves.
    pub fn check_user_lookup(&self, caller: &Caller, name: &str) -> Verdict {
        if caller.user == name { self.check_user(caller) } else { self.check_root(caller) }
    }

    /// Users may look at their own roles.
    pub fn check_role_lookup(&self, caller: &Caller, role: &str) -> Verdict {
        if self.holds(&caller.user, role) { self.check_user(caller) } else { self.check_root(caller) }
    }

    pub fn check_read(&self, caller: &Caller, key: &[u8], range_end: &[u8]) -> Verdict {
        self.check_grants(caller, |grants| grants.read.covers(key, range_end))
    }

    /// Checks every branch, since which one runs would itself tell something.
    ///
    /// Without `leases`, here and below, it leaves out the keys of leases, for a check that the applier repeats.
    pub fn check_txn(&self, caller: &Caller, txn: &TxnRequest, leases: Option<&Leases>) -> Verdict {
        self.check_grants(caller, |grants| Scope::new(grants, leases).allows_txn(txn))
    }

    /// An operation that is not named here is for root alone.
    pub fn check_operation(
        &self,
        caller: &Caller,
        operation: &Operation,
        leases: Option<&Leases>,
    ) -> Verdict {
        match operation {
            Operation::Put(put) => {
                self.check_grants(caller, |grants| Scope::new(grants, leases).allows_put(put))
            }
            Operation::Delete(delete) => {
                self.check_grants(caller, |grants| Scope::new(grants, leases).allows_delete(delete))
            }
            Operation::Txn(txn) => self.check_txn(caller, txn, leases),
            Operation::GrantLease(_) => self.check_user(caller),
            Operation::RevokeLease(id) | Operation::RenewLease(id) => {
                match leases.zip(LeaseId::from_wire(*id)) {
                    Some((leases, id)) => self.check_leases(caller, leases, [id], |grants| &grants.write),
                    None => self.check_user(caller),
                }
            }
            _ => self.check_root(caller),
        }
    }

    /// Whether the caller may read every key of these leases.
    pub fn check_lease_reads(
        &self,
        caller: &Caller,
        leases: &Leases,
        ids: impl IntoIterator<Item = LeaseId>,
    ) -> Verdict {
        self.check_leases(caller, leases, ids, |grants| &grants.read)
    }

    fn check_leases(
        &self,
        caller: &Caller,
        leases: &Leases,
        ids: impl IntoIterator<Item = LeaseId>,
        needed: impl Fn(&Grants) -> &KeySet,
    ) -> Verdict {
        if self.check_root(caller).is_ok() {
            return Ok(());
        }
        let mut with_keys =
            ids.into_iter().filter(|id| leases.keys_from(*id, &[]).next().is_some()).peekable();
        match with_keys.peek() {
            None => self.check_user(caller),
            Some(_) => self
                .check_grants(caller, |grants| with_keys.all(|id| needed(grants).covers_lease(leases, id))),
        }
    }

    fn check_grants(&self, caller: &Caller, suffice: impl FnOnce(&Grants) -> bool) -> Verdict {
        if !self.enabled {
            return Ok(());
        }
        self.check_user(caller)?;
        require(!caller.is_jwt || caller.token_revision >= Some(self.revision), OldRevision)?;
        let account = self.account(&caller.user).map_err(|_| PermissionDenied)?;
        require(account.is_root || suffice(&account.grants), PermissionDenied)
    }
}

struct Scope<'a> {
    grants: &'a Grants,
    leases: Option<&'a Leases>,
    /// A txn may name one lease in thousands of puts.
    checked: BTreeSet<LeaseId>,
}

impl<'a> Scope<'a> {
    fn new(grants: &'a Grants, leases: Option<&'a Leases>) -> Self {
        Self { grants, leases, checked: BTreeSet::new() }
    }

    /// Adding a key to a lease takes the right to revoke it, or the key could keep its owner from doing so.
    fn allows_put(&mut self, put: &PutRequest) -> bool {
        let Grants { read, write } = self.grants;
        let lease = self.leases.zip(LeaseId::from_wire(put.lease));
        write.covers(&put.key, &[])
            && (!put.prev_kv || read.covers(&put.key, &[]))
            && lease.is_none_or(|(leases, id)| !self.checked.insert(id) || write.covers_lease(leases, id))
    }

    fn allows_delete(&self, DeleteRangeRequest { key, range_end, prev_kv }: &DeleteRangeRequest) -> bool {
        self.grants.write.covers(key, range_end) && (!prev_kv || self.grants.read.covers(key, range_end))
    }

    fn allows_txn(&mut self, txn: &TxnRequest) -> bool {
        let read = &self.grants.read;
        txn.compare.iter().all(|compare| read.covers(&compare.key, &compare.range_end))
            && txn.success.iter().chain(&txn.failure).all(|operation| match &operation.request {
                Some(Request::RequestRange(range)) => read.covers(&range.key, &range.range_end),
                Some(Request::RequestPut(put)) => self.allows_put(put),
                Some(Request::RequestDeleteRange(delete)) => self.allows_delete(delete),
                Some(Request::RequestTxn(nested)) => self.allows_txn(nested),
                None => true,
            })
    }
}
