//! `quorate rewind`: brings some keys back to what they were, as new writes. `docs/guides/undo.md` describes it for users.
//!
//! `plan` walks the keys of a `scope` in two `source`s side by side, the past and the present, and notes a *step* for
//! each key that differs, unless `hazards` finds that it would do harm. `order` puts Kubernetes' owners before what they own, and `apply` writes the steps in txns, each
//! guarded by the revision that its key had in the plan.
//!
//! It is a client like any other, so it obeys permissions and works on etcd too. All that grows with the number of keys is
//! kept in a `scratch` file.

mod apply;
mod error;
mod excerpt;
mod hazards;
mod kubernetes;
mod order;
mod plan;
mod scope;
mod scratch;
mod source;
mod step;

pub use apply::Outcome;
pub use error::Error;
pub use excerpt::Excerpt;
pub use hazards::Notice;
pub use plan::Plan;
pub use scope::{Scope, Span};
pub use source::Source;
pub use step::{Action, Step};
