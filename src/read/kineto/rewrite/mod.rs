//! Writing a trace again.

pub(crate) mod outline;
pub(crate) mod reread;
