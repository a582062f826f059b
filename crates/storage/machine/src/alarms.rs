//! Alarms, which refuse some writes on every member until they are disarmed.

use prost::Message;
use quorate_proto::etcdserverpb::{
    AlarmMember, AlarmType, PutRequest, RequestOp, TxnRequest, request_op::Request,
};

use crate::{DiskReport, Operation, Refusal};

/// What etcd charges against its quota, beyond a put's key and value.
const PUT_OVERHEAD_BYTES: u64 = 256;
const LEASE_BYTES: u64 = 64;

#[derive(Clone, PartialEq, Message)]
pub struct Alarms {
    /// In the order they were raised.
    #[prost(message, repeated, tag = 1)]
    pub raised: Vec<AlarmMember>,
    /// The members whose NOSPACE alarm only their own report has raised, of a full disk or memory.
    #[prost(fixed64, repeated, tag = 2)]
    pub full_disks: Vec<u64>,
    /// Those of them whose cause is their memory. Empty below level 2.
    #[prost(fixed64, repeated, tag = 3)]
    pub full_memories: Vec<u64>,
}

impl Alarms {
    pub fn has(&self, kind: AlarmType) -> bool {
        self.raised.iter().any(|alarm| alarm.alarm() == kind)
    }

    /// It then stays until it is disarmed, even if a full disk had raised it first.
    pub(crate) fn raise(&mut self, alarm: AlarmMember) {
        self.forget_cause(alarm);
        if !self.raised.contains(&alarm) {
            self.raised.push(alarm);
        }
    }

    /// Returns whether it was raised.
    pub(crate) fn disarm(&mut self, alarm: AlarmMember) -> bool {
        self.forget_cause(alarm);
        self.raised.extract_if(.., |raised| *raised == alarm).count() > 0
    }

    fn forget_cause(&mut self, alarm: AlarmMember) {
        for members in [&mut self.full_disks, &mut self.full_memories] {
            members.retain(|member| no_space(*member) != alarm);
        }
    }

    /// Whether a member has raised `alarm` because its memory is full.
    pub fn is_for_memory(&self, alarm: &AlarmMember) -> bool {
        self.full_memories.iter().any(|member| no_space(*member) == *alarm)
    }

    /// Whether logging `report` would change anything.
    pub fn is_news(&self, DiskReport { member, is_full, is_memory }: DiskReport) -> bool {
        match (self.full_disks.contains(&member), is_full) {
            (true, true) => self.full_memories.contains(&member) != is_memory,
            (true, false) => true,
            (false, _) => is_full && !self.raised.contains(&no_space(member)),
        }
    }

    pub(crate) fn report_disk(&mut self, report: DiskReport) {
        if !self.is_news(report) {
            return;
        }
        self.disarm(no_space(report.member));
        if report.is_full {
            self.raise(no_space(report.member));
            self.full_disks.push(report.member);
            self.full_memories.extend(report.is_memory.then_some(report.member));
        }
    }

    pub(crate) fn admit(&self, operation: &Operation) -> Result<(), Refusal> {
        use Operation::{Compact, Delete, GrantLease, Put, RevokeLease, Txn};
        if self.has(AlarmType::Corrupt)
            && matches!(operation, Put(_) | Delete(_) | Txn(_) | Compact(_) | GrantLease(_) | RevokeLease(_))
        {
            return Err(Refusal::Corrupt);
        }
        if self.has(AlarmType::Nospace) && operation.growth_bytes() > 0 {
            return Err(Refusal::NoSpace);
        }
        Ok(())
    }
}

fn no_space(member_id: u64) -> AlarmMember {
    AlarmMember { member_id, alarm: AlarmType::Nospace.into() }
}

impl Operation {
    /// About the most that this can add to the store. Deleting counts as nothing, as it is the way out.
    pub fn growth_bytes(&self) -> u64 {
        match self {
            Self::Put(put) => put_growth(put),
            Self::Txn(txn) => txn_growth(txn),
            Self::GrantLease(_) => LEASE_BYTES,
            _ => 0,
        }
    }
}

fn put_growth(put: &PutRequest) -> u64 {
    PUT_OVERHEAD_BYTES + (put.key.len() + put.value.len()) as u64
}

fn txn_growth(txn: &TxnRequest) -> u64 {
    let growth = |operation: &RequestOp| match &operation.request {
        Some(Request::RequestPut(put)) => put_growth(put),
        Some(Request::RequestTxn(nested)) => txn_growth(nested),
        _ => 0,
    };
    txn.success.iter().map(growth).sum::<u64>().max(txn.failure.iter().map(growth).sum())
}
