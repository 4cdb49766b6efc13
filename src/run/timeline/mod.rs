//! What each GPU did when: its busy time, its unrecorded time, and the phases and iterations of
//! the run.
//!
//! `processor.rs` holds the timeline of one GPU, or of the CPU. The ledger fills it in three
//! passes, in this order: `step_spans.rs`, `busy_time.rs` and `unrecorded.rs`. `phases.rs` divides
//! a training step into its phases, and `iterations.rs` finds the iterations of a serving engine.

mod busy_time;
pub(crate) mod gaps;
pub(crate) mod gpu_clock;
pub(crate) mod iterations;
pub(crate) mod phases;
pub(crate) mod processor;
mod step_spans;
mod unrecorded;
