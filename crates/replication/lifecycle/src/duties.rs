//! Reports on the work that only the leader does, such as following a source or shipping a backup.

use parking_lot::Mutex;
use quorate_proto::quoratepb::Duties;
use quorate_replica::Replica;

pub(crate) struct DutyReports {
    replica: Replica,
    latest: Mutex<Duties>,
}

impl DutyReports {
    pub(crate) fn new(replica: Replica) -> Self {
        Self { replica, latest: Mutex::default() }
    }

    pub(crate) fn edit(&self, edit: impl FnOnce(&mut Duties)) {
        edit(&mut self.latest.lock());
    }

    pub(crate) fn read(&self) -> Duties {
        let mut duties = self.latest.lock().clone();
        // This is filled in here, since a backup that is waiting for its store reports nothing.
        if let Some(backup) = &mut duties.backup {
            backup.wanted_revision = self.replica.published().state.keys.revision().0;
        }
        duties
    }
}
