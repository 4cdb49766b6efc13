//! Kineto's Chrome JSON.

pub(crate) mod anchor;
pub(crate) mod assemble;
pub(crate) mod chunks;
pub(crate) mod decode;
pub(crate) mod edges;
pub(crate) mod envelope;
pub(crate) mod json;
pub(crate) mod layout;
pub(crate) mod lost_time;
pub(crate) mod parser;
pub(crate) mod records;
pub(crate) mod repair;
pub(crate) mod rewrite;
pub(crate) mod strip;
#[cfg(test)]
mod tests;
