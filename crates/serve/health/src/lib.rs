//! What is wrong with a cluster, and what to do.
//!
//! A member gathers the facts of all members into an overview, and [`judge`] makes one verdict of them. `quorate status`,
//! `quorate doctor`, the status page, the metrics and the operator all show that verdict.
//!
//! **To add a check**, put the fact that it needs in `Vitals`, and the finding in `checks.rs`.

mod checks;
mod findings;
mod symptoms;
mod upgrade;
mod verdict;

pub use checks::revisions_behind;
pub use findings::{advice, explain_expiry, explain_flaw, explain_leaderless_login, problem};
pub use symptoms::{Symptom, explain_silence};
pub use upgrade::Upgrade;
pub use verdict::judge;
