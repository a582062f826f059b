//! All of the state apart from keys and members: out of a machine and into one, out of buckets and into them.

use std::collections::BTreeMap;

use bytes::Bytes;
use prost::Message;
use quorate_disk::Fault;
use quorate_machine::{Grant, LONGEST_TTL_SECONDS, Machine, Operation};
use quorate_proto::etcdserverpb::AlarmMember;
use quorate_store::LeaseId;

use crate::{
    bbolt::{Reader, Source},
    error::{Problem, damage},
};

const AUTH_ENABLED: &[u8] = b"authEnabled";
const AUTH_REVISION: &[u8] = b"authRevision";

pub(crate) type Bucket = BTreeMap<Bytes, Bytes>;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Tables {
    pub(crate) leases: Vec<Lease>,
    pub(crate) alarms: Vec<AlarmMember>,
    pub(crate) auth: Auth,
}

/// Without the time that remains: the holder may have renewed it since, so a restored lease starts afresh.
#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct Lease {
    #[prost(int64, tag = 1)]
    pub(crate) id: i64,
    #[prost(int64, tag = 2)]
    pub(crate) ttl_seconds: i64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Auth {
    pub(crate) enabled: bool,
    pub(crate) revision: u64,
    /// Names, each with its encoded `authpb.User`.
    pub(crate) users: Vec<(Bytes, Bytes)>,
    /// Names, each with its encoded `authpb.Role`.
    pub(crate) roles: Vec<(Bytes, Bytes)>,
}

impl Auth {
    pub(crate) fn decode(&self) -> Result<quorate_machine::Auth, Problem> {
        let Self { enabled, revision, users, roles } = self.clone();
        quorate_machine::Auth::import((enabled, revision, users, roles))
            .map_err(|error| damage(error.to_string()))
    }
}

impl Tables {
    /// The one place where tables leave a machine.
    pub(crate) fn of(machine: &Machine) -> Self {
        let (enabled, revision, users, roles) = machine.state().auth.export();
        let leases = machine.leases();
        let lease = |id| Some(Lease { id: LeaseId::to_wire(id), ttl_seconds: leases.info(id)?.ttl_seconds });
        Self {
            leases: leases.ids().filter_map(lease).collect(),
            alarms: machine.state().alarms.raised.clone(),
            auth: Auth { enabled, revision, users, roles },
        }
    }

    /// The one place where tables enter a machine, which must be new.
    pub(crate) fn install(self, machine: &mut Machine) -> Result<(), Problem> {
        for Lease { id, ttl_seconds } in self.leases {
            apply(machine, Operation::GrantLease(Grant { id, ttl_seconds }))??;
        }
        machine.set_auth(self.auth.decode()?);
        // Last, since an alarm refuses grants.
        self.alarms.into_iter().try_for_each(|alarm| apply(machine, Operation::RaiseAlarm(alarm))?)
    }

    pub(crate) fn to_buckets(&self) -> [(&'static str, Bucket); 5] {
        let Auth { enabled, revision, users, roles } = &self.auth;
        let lease = |lease: &Lease| (number(lease.id as u64), lease.encode_to_vec().into());
        let alarm = |alarm: &AlarmMember| (alarm.encode_to_vec().into(), Bytes::new());
        let mut auth = Bucket::from([(AUTH_ENABLED.into(), vec![u8::from(*enabled)].into())]);
        auth.extend((*revision != 0).then(|| (AUTH_REVISION.into(), number(*revision))));
        [
            ("lease", self.leases.iter().map(lease).collect()),
            ("alarm", self.alarms.iter().map(alarm).collect()),
            ("auth", auth),
            ("authUsers", users.iter().cloned().collect()),
            ("authRoles", roles.iter().cloned().collect()),
        ]
    }

    pub(crate) fn read(file: &Reader<impl Source>) -> Result<Self, Problem> {
        let lease = |(key, value): (Bytes, Bytes)| {
            let is_valid = |lease: &Lease| {
                lease.id != 0 && key == number(lease.id as u64) && lease.ttl_seconds <= LONGEST_TTL_SECONDS
            };
            Lease::decode(value).ok().filter(is_valid).ok_or_else(|| damage("a lease is not valid"))
        };
        let alarm = |key: Bytes| {
            // A blank one would have an empty key in our own snapshots, which bbolt does not allow.
            let alarm = AlarmMember::decode(key).ok().filter(|alarm| *alarm != AlarmMember::default());
            alarm.ok_or_else(|| damage("an alarm is not valid"))
        };
        let mut auth = read_bucket(file, "auth")?;
        let enabled = match auth.remove(AUTH_ENABLED).as_deref() {
            None | Some([0]) => false,
            Some([1]) => true,
            Some(_) => return Err(damage("it does not say whether auth is on")),
        };
        let revision = read_number(&auth, AUTH_REVISION)?;
        auth.remove(AUTH_REVISION);
        // A damaged name must not turn auth off.
        if !auth.is_empty() {
            return Err(damage("its auth settings are not valid"));
        }
        let tables = Self {
            leases: read_bucket(file, "lease")?.into_iter().map(lease).collect::<Result<_, _>>()?,
            alarms: read_bucket(file, "alarm")?.into_keys().map(alarm).collect::<Result<_, _>>()?,
            auth: Auth {
                enabled,
                revision,
                users: read_bucket(file, "authUsers")?.into_iter().collect(),
                roles: read_bucket(file, "authRoles")?.into_iter().collect(),
            },
        };
        // Now, so that a bad user or role is refused before anything is written.
        tables.auth.decode().map(|_| tables)
    }
}

fn apply(machine: &mut Machine, operation: Operation) -> Result<Result<(), Problem>, Fault> {
    Ok(machine.apply(operation)?.result.map(drop).map_err(damage))
}

pub(crate) fn number(number: u64) -> Bytes {
    number.to_be_bytes().to_vec().into()
}

/// 0 where there is none.
pub(crate) fn read_number(bucket: &Bucket, key: &[u8]) -> Result<u64, Problem> {
    let bytes = bucket.get(key).map_or(Ok([0; 8]), |value| value[..].try_into());
    bytes.map(u64::from_be_bytes).map_err(|_| damage(format!("its {} is not valid", key.escape_ascii())))
}

/// Empty where there is none.
pub(crate) fn read_bucket(file: &Reader<impl Source>, name: &str) -> Result<Bucket, Problem> {
    let mut bucket = Bucket::new();
    file.for_each(name, |key, value| {
        bucket.insert(key, value);
        Ok(())
    })?;
    Ok(bucket)
}
