//! Reading JSON text.

pub(crate) mod boundary;
pub(crate) mod number;
pub(crate) mod tape;
