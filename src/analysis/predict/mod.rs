//! Questions that the dependency graph answers: what the run waited for, and how long it would
//! take after a change.

pub(crate) mod path;
pub(crate) mod whatif;
