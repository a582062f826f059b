//! `--discover` for members that run: keeping the cluster at its size while its replicas come and go.
//!
//! A replica without data is a *seeker*, and greets every address that the lookup gives. Seekers found a cluster only
//! where they find nothing but each other, as `bootstrap` describes. After that the leader enlists them as places fall free, and the rest are
//! *spares*. No replica is known by its name or its address, since both change and pass on to others.

mod recognition;
mod staffing;
mod surroundings;
mod tracking;

pub(crate) use recognition::keep_recognised;
pub(crate) use staffing::Staffing;
pub(crate) use surroundings::Surroundings;
pub(crate) use tracking::Tracker;
