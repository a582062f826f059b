//! What quorate's committed commands mean.
//!
//! A [`Machine`] has no clock, socket or randomness: members that apply the same commands hold the same
//! state. A [`Refusal`] is an answer to the client; a `Fault` is this member's own trouble.
//!
//! A [`Command`] holds one [`Operation`], on keys, leases, members, alarms, users, the v2 tree or the lineage. After
//! applying, the machine gives out a [`State`], whose parts share their nodes with its own and so cost little to take.
//!
//! **To add a command:**
//!
//! 1. Give [`Operation`] a variant with a new tag, and add that tag to the list on [`Command`]'s field.
//! 2. Give it a level in `command_level.rs`, and a rule in `machine.rs`.
//! 3. Name it in `Operation::changes_data` if a fence must stop it, and in `Operation::check` and `is_understood` if
//!    it can be malformed. If only a leader may make it, forbid it in `proposal.rs` of `quorate-protocol`.

mod alarms;
mod auth;
mod command;
mod command_level;
mod copying;
mod effects;
#[cfg(feature = "fuzzing")]
pub mod fuzz;
mod kv;
mod leases;
mod level;
mod lineage;
mod machine;
mod members;
mod origin;
mod refusal;
mod step;
mod succession;
#[cfg(test)]
mod tests;
pub mod v2;

pub use alarms::Alarms;
pub use auth::{
    Auth, AuthChange, AuthCommand, AuthExport, AuthImportError, AuthRefusal, Caller, NewPassword, NewUser,
};
pub use command::{Command, DiskReport, Operation, Outcome, Reply};
pub use copying::TablesMark;
pub use effects::{CopiedChange, Effects, HIGHEST_COUNT, Tables};
pub use kv::{
    OpReply, Read, Selection, check_delete, check_put, check_range, check_txn, is_read_only, read_txn,
};
pub use leases::{Grant, LONGEST_TTL_SECONDS, LeaseInfo, Leases, STEPS_IN_FLIGHT};
pub use level::Level;
pub use lineage::{Abandoned, Attempt, Lineage, Promoted, Role, revision_after_loss};
pub use machine::{Machine, State};
pub use members::{Admission, Enlistment, Found, Member, MemberChange, MemberId, Members, Publish};
pub use origin::Origin;
pub use refusal::Refusal;
pub use step::{Ancestor, Move, Promotion, Step, Turn};
