//! What each GPU did when: its busy time, its unrecorded time, and the phases and iterations of
//! the run.

pub(crate) mod iterations;
pub(crate) mod phases;
pub(crate) mod processor;
pub(crate) mod unrecorded;
