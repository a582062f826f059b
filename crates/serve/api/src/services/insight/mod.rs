//! The Insight service. The member that is called asks the others over its links, since their client ports may be
//! on loopback, and then takes out all that its caller may not read.

mod answer;
mod groups;
pub(crate) mod history;
mod inquiry;
pub(crate) mod moment;
pub(crate) mod overview;
pub(crate) mod trace;
pub(crate) mod usage;
mod viewer;

pub(crate) use answer::answer;
