//! How far a swap has come on this master, and what a later command makes of that.

use serde::{Deserialize, Serialize};

use super::{Goal, Image, Plan};
use crate::error::{Result, refuse};

/// Proofs and a snapshot that are older than this are made again.
const FRESH_SECONDS: i64 = 10 * 60;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Journal {
    pub(crate) plan: Plan,
    /// The first step that is not known to be done.
    pub(crate) step: Step,
    pub(crate) proved_at_unix: i64,
    /// The store's revision at the proofs. An agreement from before that belongs to an earlier attempt.
    pub(crate) proved_at_revision: i64,
    /// How often the new manifest has been put beside the stand-in.
    pub(crate) handovers: u32,
}

/// In order. The journal begins when the proofs have passed.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
pub(crate) enum Step {
    /// Start the stand-in behind its gate, and wait for the other masters. The old store serves until this ends.
    Agree,
    /// Make a folder for etcd from the fenced store.
    Restore,
    /// Stop the old store, and let the stand-in serve.
    Stop,
    /// Start the real pod, and park the stand-in.
    HandOver,
    /// Wait for the real pod to serve, and tell kubeadm.
    Finish,
}

/// What a command finds beside a journal.
#[derive(Clone, Copy)]
pub(crate) struct Findings {
    /// The masters have agreed, so the others may have stopped their stores.
    pub(crate) is_agreed: bool,
    pub(crate) manifest_is_unchanged: bool,
    /// quorate has not taken etcd's files over, so etcd can start on them.
    pub(crate) has_etcd_files: bool,
    pub(crate) now_unix: i64,
}

/// What a command does about the journal of an earlier one.
#[derive(Debug, PartialEq)]
pub(crate) enum Sequel {
    GoOn,
    /// Nothing has changed yet, so the journal can be dropped.
    StartOver,
    /// The new image never came to serve, and the old one goes back on its own files.
    PutBack,
}

impl Journal {
    pub(crate) fn sequel(&self, goal: Goal, image: Option<&Image>, found: Findings) -> Result<Sequel> {
        let plan = &self.plan;
        let is_same = goal == plan.goal && image.is_none_or(|image| *image == plan.image);
        // A fenced store must be brought to serve again, whatever has become of its manifest.
        let is_bound = found.is_agreed && (found.manifest_is_unchanged || plan.goal == Goal::Revert);
        if self.step == Step::Agree && !is_bound {
            let is_fresh =
                found.manifest_is_unchanged && found.now_unix - self.proved_at_unix < FRESH_SECONDS;
            return Ok(if is_same && is_fresh { Sequel::GoOn } else { Sequel::StartOver });
        }
        match (plan.goal, goal) {
            _ if is_same => Ok(Sequel::GoOn),
            (Goal::Adopt, Goal::Revert) if plan.changes_product && found.has_etcd_files => {
                Ok(Sequel::PutBack)
            }
            (Goal::Adopt, Goal::Adopt)
                if !plan.changes_product
                    && self.step == Step::Stop
                    && image.is_some_and(|image| image.to_string() == plan.old_image) =>
            {
                Ok(Sequel::PutBack)
            }
            _ => refuse(format!("an earlier command is not finished; first run `{}`", plan.command())),
        }
    }
}
