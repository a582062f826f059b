//! How requests enter the cluster. Each thread that serves clients has its own [`Client`], and batches there.

mod handle;
mod linger;
mod reads;
mod writes;

pub use handle::{Client, Clients, Queues};
