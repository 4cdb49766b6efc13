//! What the host did when. `stalls.rs` finds the time that went into a cold start or into the
//! profiler itself.

pub(crate) mod stalls;
