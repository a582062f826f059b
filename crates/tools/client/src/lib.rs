//! Calls to one member of a quorate or etcd cluster, for quorate's own programs.
//!
//! A [`Member`] is one connection and never makes another, so all of its answers come from one process.

mod error;
mod etcd_error;
mod member;
mod rpc;
mod standing;
mod stream;
mod survivors;

pub use error::{Code, Error};
pub use etcd_error::EtcdError;
pub use member::{Access, Login, Member};
pub use rpc::Rpc;
pub use stream::Stream;
pub use survivors::{Hindrance, most_advanced};
