//! Serializable reads, and reads at a revision, show the store as it was.

use super::Log;
use crate::{History, Violation};

pub(super) fn check(history: &History, log: &Log) -> Result<(), Violation> {
    for call in &history.calls {
        let (Some(txn), Some(reply)) = (call.txn(), call.reply()) else { continue };
        if txn.is_serializable() || txn.steps().any(|step| step.revision_read().is_some()) {
            let store = log.store(reply.revision - i64::from(reply.made_revision()));
            let store = store
                .ok_or_else(|| violation!(RevisionWentBack, "the log ends at {}\n{call}", log.last()))?;
            let due = store.run(txn, &log.stores).map(|effect| effect.reply);
            ensure!(due.as_ref() == Ok(reply), WrongRead, "{call}\nshould have got {due:?}");
        }
    }
    Ok(())
}
