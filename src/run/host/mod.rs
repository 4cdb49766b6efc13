//! What the host did when.

pub(crate) mod stalls;
