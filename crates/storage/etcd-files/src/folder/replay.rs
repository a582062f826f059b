//! Applying, as etcd would have, the entries of its log that its database does not hold yet.

use bytes::Bytes;
use prost::{Message, Oneof};
use quorate_credentials::{decode_hash, hash_password};
use quorate_machine::{
    AuthChange, AuthCommand, AuthRefusal, Caller, Grant, Machine, NewPassword, NewUser, Operation, Refusal,
    Reply,
};
use quorate_proto::etcdserverpb::{alarm_request::AlarmAction, request_op::Request as Step, *};
use quorate_store::LeaseId;

use super::log::Entry;
use crate::Error;

/// etcd's default. Only 3.4 logs passwords that it has not hashed.
const BCRYPT_COST: u32 = 10;

#[derive(Clone, PartialEq, Message)]
pub(super) struct Logged {
    #[prost(message, required, tag = 100)]
    pub(super) sender: Sender,
    #[prost(
        oneof = "Request",
        tags = "3, 4, 5, 6, 7, 8, 9, 10, 11, 1000, 1011, 1012, 1013, 1100, 1101, 1102, 1103, 1104, 1105, 1106, 1107, 1200, 1201, 1202, 1203, 1204, 1300, 1302"
    )]
    pub(super) request: Option<Request>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Sender {
    #[prost(string, tag = 2)]
    pub(super) user: String,
    #[prost(uint64, tag = 3)]
    pub(super) auth_revision: u64,
}

/// Those without a body change nothing that is carried over.
#[derive(Clone, PartialEq, Oneof)]
pub(super) enum Request {
    #[prost(message, tag = 3)]
    Range(()),
    #[prost(message, tag = 4)]
    Put(PutRequest),
    #[prost(message, tag = 5)]
    Delete(DeleteRangeRequest),
    #[prost(message, tag = 6)]
    Txn(TxnRequest),
    #[prost(message, tag = 7)]
    Compact(CompactionRequest),
    #[prost(message, tag = 8)]
    GrantLease(LeaseGrantRequest),
    #[prost(message, tag = 9)]
    RevokeLease(LeaseRevokeRequest),
    #[prost(message, tag = 10)]
    Alarm(AlarmRequest),
    #[prost(message, tag = 11)]
    CheckpointLeases(()),
    #[prost(message, tag = 1000)]
    EnableAuth(AuthEnableRequest),
    #[prost(message, tag = 1011)]
    DisableAuth(AuthDisableRequest),
    #[prost(message, tag = 1012)]
    LogIn(()),
    #[prost(message, tag = 1013)]
    GetAuthStatus(()),
    #[prost(message, tag = 1100)]
    AddUser(AuthUserAddRequest),
    #[prost(message, tag = 1101)]
    DeleteUser(AuthUserDeleteRequest),
    #[prost(message, tag = 1102)]
    GetUser(()),
    #[prost(message, tag = 1103)]
    SetPassword(AuthUserChangePasswordRequest),
    #[prost(message, tag = 1104)]
    GrantRole(AuthUserGrantRoleRequest),
    #[prost(message, tag = 1105)]
    RevokeRole(AuthUserRevokeRoleRequest),
    #[prost(message, tag = 1106)]
    ListUsers(()),
    #[prost(message, tag = 1107)]
    ListRoles(()),
    #[prost(message, tag = 1200)]
    AddRole(AuthRoleAddRequest),
    #[prost(message, tag = 1201)]
    DeleteRole(AuthRoleDeleteRequest),
    #[prost(message, tag = 1202)]
    GetRole(()),
    #[prost(message, tag = 1203)]
    GrantPermission(AuthRoleGrantPermissionRequest),
    #[prost(message, tag = 1204)]
    RevokePermission(AuthRoleRevokePermissionRequest),
    #[prost(message, tag = 1300)]
    SetClusterVersion(()),
    #[prost(message, tag = 1302)]
    SetDowngrade(()),
}

/// `entry` must not concern the v2 store.
pub(super) fn replay(machine: &mut Machine, entry: &Entry, shortest_lease_seconds: i64) -> Result<(), Error> {
    if entry.data.is_empty() {
        return Ok(());
    }
    let uncertain = || Error::Uncertain(entry.index);
    let Logged { sender, request } = Logged::decode(entry.data.clone()).map_err(|_| uncertain())?;
    let Some(operation) = request.ok_or_else(uncertain)?.into_operation(shortest_lease_seconds) else {
        return Ok(());
    };
    if operation.check(usize::MAX).is_err() {
        return Err(uncertain());
    }
    if sender.may(&operation, machine) {
        let is_in_doubt = doubt_about(&operation);
        if is_in_doubt(&machine.apply(operation)?.result) {
            return Err(uncertain());
        }
    } else if sender.may_have_slipped_through(operation, machine) {
        return Err(uncertain());
    }
    Ok(())
}

/// Tells the results that some release of etcd would not have had. Any other refusal was one in etcd too.
fn doubt_about(operation: &Operation) -> fn(&Result<Reply, Refusal>) -> bool {
    let puts = |step: &RequestOp| matches!(step.request, Some(Step::RequestPut(_)));
    match operation {
        // etcd refuses most negative revisions in a txn as compacted, and then makes none of its writes.
        Operation::Txn(txn) if reads_a_negative_revision(txn) => {
            |result| matches!(result, Ok(_) | Err(Refusal::NoSpace))
        }
        // Older ones do not look into nested txns for what takes space.
        Operation::Txn(txn) if !txn.success.iter().chain(&txn.failure).any(puts) => {
            |result| matches!(result, Err(Refusal::NoSpace))
        }
        // They also grant ranges that are empty.
        Operation::Auth(AuthCommand { change: Some(AuthChange::GrantPermission(_)), .. }) => {
            |result| matches!(result, Err(Refusal::Auth(AuthRefusal::InvalidManagement)))
        }
        // The database may be ahead of its own index here, and then the entries before this one met the alarm.
        Operation::DisarmAlarm(_) => |result| !matches!(result, Ok(Reply::Disarmed)),
        _ => |_| false,
    }
}

fn reads_a_negative_revision(txn: &TxnRequest) -> bool {
    txn.success.iter().chain(&txn.failure).any(|step| match &step.request {
        Some(Step::RequestRange(range)) => range.revision < 0,
        Some(Step::RequestTxn(nested)) => reads_a_negative_revision(nested),
        _ => false,
    })
}

impl Sender {
    /// etcd judges at this point, so its log holds the requests that it denied too.
    fn may(&self, operation: &Operation, machine: &Machine) -> bool {
        let (auth, leases) = (machine.state().auth, machine.leases());
        let caller = Caller { user: self.user.clone(), ..Caller::default() };
        let is_allowed = || auth.check_operation(&caller, operation, Some(leases)).is_ok();
        let reaches_keys = || (!auth.is_enabled() || self.auth_revision >= auth.revision()) && is_allowed();
        match operation {
            Operation::Put(_) | Operation::Delete(_) | Operation::Txn(_) => reaches_keys(),
            Operation::RevokeLease(id) => {
                let is_bare = LeaseId::from_wire(*id).is_none_or(|id| leases.keys(id).is_empty());
                is_bare || auth.check_root(&caller).is_ok() || reaches_keys()
            }
            Operation::Auth(_) => is_allowed(),
            _ => true,
        }
    }

    /// Some releases check nothing under an alarm, and in a txn neither nested txns nor a put's options.
    fn may_have_slipped_through(&self, operation: Operation, machine: &Machine) -> bool {
        if !machine.state().alarms.raised.is_empty() {
            return true;
        }
        let Operation::Txn(mut txn) = operation else { return false };
        for step in txn.success.iter_mut().chain(&mut txn.failure) {
            match &mut step.request {
                Some(Step::RequestPut(put)) => (put.prev_kv, put.lease) = (false, 0),
                Some(Step::RequestTxn(_)) => step.request = None,
                _ => {}
            }
        }
        self.may(&Operation::Txn(txn), machine)
    }
}

impl Request {
    /// `None` where it changes nothing.
    fn into_operation(self, shortest_lease_seconds: i64) -> Option<Operation> {
        Some(match self {
            Self::Put(put) => Operation::Put(put),
            Self::Delete(delete) => Operation::Delete(delete),
            Self::Txn(txn) => Operation::Txn(txn),
            Self::Compact(compaction) => Operation::Compact(compaction.revision),
            Self::GrantLease(LeaseGrantRequest { id, ttl }) => {
                Operation::GrantLease(Grant { id, ttl_seconds: ttl.max(shortest_lease_seconds) })
            }
            Self::RevokeLease(lease) => Operation::RevokeLease(lease.id),
            Self::Alarm(request) if request.alarm() != AlarmType::None => {
                let alarm = AlarmMember { member_id: request.member_id, alarm: request.alarm };
                match request.action() {
                    AlarmAction::Activate => Operation::RaiseAlarm(alarm),
                    AlarmAction::Deactivate => Operation::DisarmAlarm(alarm),
                    AlarmAction::Get => return None,
                }
            }
            other => other.into_auth_change()?.into(),
        })
    }

    fn into_auth_change(self) -> Option<AuthChange> {
        Some(match self {
            Self::EnableAuth(_) => AuthChange::Enable(()),
            Self::DisableAuth(_) => AuthChange::Disable(()),
            Self::AddUser(user) if user.options.is_some_and(|options| options.no_password) => {
                AuthChange::AddUser(NewUser { name: user.name, hash: None })
            }
            Self::AddUser(user) => {
                let hash = Some(hash_of(&user.password, &user.hashed_password)?);
                AuthChange::AddUser(NewUser { name: user.name, hash })
            }
            Self::SetPassword(user) => {
                let hash = hash_of(&user.password, &user.hashed_password)?;
                AuthChange::SetPassword(NewPassword { name: user.name, hash })
            }
            Self::DeleteUser(user) => AuthChange::DeleteUser(user.name),
            Self::GrantRole(grant) => AuthChange::GrantRole(grant),
            Self::RevokeRole(revoke) => AuthChange::RevokeRole(revoke),
            Self::AddRole(role) => AuthChange::AddRole(role.name),
            Self::DeleteRole(role) => AuthChange::DeleteRole(role.role),
            Self::GrantPermission(grant) => AuthChange::GrantPermission(grant),
            Self::RevokePermission(revoke) => AuthChange::RevokePermission(revoke),
            _ => return None,
        })
    }
}

/// `None` where etcd refused the request.
fn hash_of(password: &str, hashed: &str) -> Option<Bytes> {
    let needs_hashing = hashed.is_empty() && !password.is_empty();
    if needs_hashing { hash_password(password, BCRYPT_COST).ok() } else { decode_hash(hashed) }
        .map(Bytes::from)
}
