//! A batch on its way to the leader, and what the leader checks before it logs one.
//!
//! One command that members cannot apply would stop them all, at every start.

use bytes::Bytes;
use prost::Message;
use quorate_machine::{Command, Level, MemberId, Operation, Refusal};

use crate::{entry::Batch, ids::Term, message};

message! {
    pub struct Proposal {
        /// The only term in which the batch may enter the log.
        1 => term: Term,
        /// An encoded [`Batch`].
        2 => batch: Bytes,
    }
}

/// Why a proposal is not logged.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Flaw {
    #[error("it cannot be decoded")]
    Undecodable,
    #[error("it is in another member's name")]
    Misattributed,
    #[error("it holds a command that is unknown, or that only a leader makes")]
    Forbidden,
    #[error("it holds a command above the cluster level")]
    AboveLevel,
    #[error("it holds a request that is not valid: {0}")]
    Invalid(Refusal),
}

impl Proposal {
    pub fn new(term: Term, batch: &Batch) -> Self {
        Self { term, batch: batch.encode_to_vec().into() }
    }

    pub fn check(&self, proposer: MemberId, level: Level) -> Result<(), Flaw> {
        let batch = Batch::decode(self.batch.clone()).map_err(|_| Flaw::Undecodable)?;
        if batch.member != proposer {
            return Err(Flaw::Misattributed);
        }
        batch.commands.into_iter().try_for_each(|encoded| {
            let command = Command::decode(encoded).map_err(|_| Flaw::Undecodable)?;
            match &command.operation {
                None | Some(Operation::RaiseLevel(_) | Operation::SetClusterKey(_)) => Err(Flaw::Forbidden),
                Some(operation) if !operation.is_understood() => Err(Flaw::Forbidden),
                Some(_) if command.level() > level => Err(Flaw::AboveLevel),
                // The limit on a txn's width is each member's own.
                Some(operation) => operation.check(usize::MAX).map_err(Flaw::Invalid),
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use quorate_machine::{AuthCommand, CopiedChange, DiskReport, Effects, Move};
    use quorate_proto::etcdserverpb::PutRequest;

    use super::*;

    fn verdict(member: u64, command: Vec<u8>) -> Result<(), Flaw> {
        let commands = vec![encoded(Operation::Compact(1)).into(), command.into()];
        let batch = Batch { number: 1, member: MemberId(member), commands, ..Batch::default() };
        Proposal::new(Term(1), &batch).check(MemberId(7), Level::ONE)
    }

    fn encoded(operation: impl Into<Operation>) -> Vec<u8> {
        Command::from(operation.into()).encode_to_vec()
    }

    #[test]
    fn only_what_every_member_can_apply_is_logged() {
        let put = |key: &'static str| Operation::Put(PutRequest { key: key.into(), ..PutRequest::default() });
        assert_eq!(verdict(7, encoded(put("a"))), Ok(()));
        assert_eq!(verdict(8, encoded(put("a"))), Err(Flaw::Misattributed));
        assert_eq!(verdict(7, encoded(put(""))), Err(Flaw::Invalid(Refusal::EmptyKey)));
        assert_eq!(verdict(7, vec![0xff]), Err(Flaw::Undecodable));
        let of_memory = DiskReport { member: 7, is_full: true, is_memory: true };
        assert_eq!(verdict(7, encoded(Operation::ReportDisk(of_memory))), Err(Flaw::AboveLevel));

        let changes = vec![CopiedChange::default()];
        assert_eq!(verdict(7, encoded(Move::Copy(Effects { changes, ..Effects::default() }))), Ok(()));
        for forbidden in [
            Vec::new(),
            encoded(Operation::RaiseLevel(3)),
            encoded(Operation::SetClusterKey("key".into())),
            encoded(Operation::Auth(AuthCommand { change: None })),
            encoded(Operation::V2(Box::default())),
            encoded(Operation::Succession(Box::default())),
        ] {
            assert_eq!(verdict(7, forbidden), Err(Flaw::Forbidden));
        }
    }
}
