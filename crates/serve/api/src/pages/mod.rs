//! The plain HTTP routes: health, metrics, versions and the status page.

mod health;
mod metrics;
mod peer;
mod routes;
pub(crate) mod status_page;
mod variables;
mod version;
mod waiting;

pub use peer::serve_peer_pages;
pub(crate) use routes::{page, probe};
pub(crate) use waiting::serve_while_waiting;
