//! The peer port: who is calling, whether to believe them, and the calls that are not about consensus.

mod admission;
mod answers;
mod gate;
mod port;

pub(crate) use admission::Admission;
pub(crate) use answers::Answers;
pub(crate) use gate::Gate;
pub use gate::Visitor;
pub(crate) use port::{PeerPort, serve};
