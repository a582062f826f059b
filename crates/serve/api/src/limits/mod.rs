//! What clients may take of a member.
//!
//! A member has [`Budgets`], each connection an [`Account`], and each call a [`Ticket`]. A call may hold [`FREE_BYTES`]
//! unclaimed, so the limit on calls bounds that memory. All beyond it is claimed from a budget. `docs/reference/limits.md` has
//! the figures.

mod account;
mod budget;
mod budgets;
mod helpers;
mod slots;
mod ticket;

pub(crate) use account::{Account, Charge};
pub(crate) use budget::{Claim, Usage};
pub use budgets::Limits;
pub(crate) use budgets::{Budgets, FREE_BYTES, WatcherClaim};
pub(crate) use helpers::Helpers;
pub(crate) use slots::Slots;
pub use slots::{EXTRA_CONNECTIONS, Slot};
pub(crate) use ticket::{Piece, PieceSource, Pieces, Ticket};
