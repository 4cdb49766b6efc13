//! Questions that the dependency graph answers: what the run waited for, and how long it would
//! take after a change.
//!
//! `path.rs` lists the critical path, and `whatif.rs` predicts the span. Both divide the path by
//! cause with `causes.rs`, and state what they rest on with `assumptions.rs`. `scale.rs` parses a
//! change that the user asks about, and `factors.rs` turns it into a scenario to simulate.

mod assumptions;
pub(crate) mod causes;
mod factors;
pub(crate) mod path;
mod scale;
pub(crate) mod whatif;
