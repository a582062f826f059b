//! One local address for a cluster whose members come and go. `docs/guides/local-gateway.md` describes it.
//!
//! The [`Gateway`] relays bytes and knows nothing of the requests in them. So it leaves a member by closing
//! connections, and clients make new ones. The [`Proxy`] chooses members in the same way, but passes on calls.

mod chooser;
mod following;
mod probe;
mod proxy;
mod relay;
mod routes;

pub use proxy::Proxy;
pub use relay::Gateway;
