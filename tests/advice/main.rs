//! What the command advises.

#[path = "../common/mod.rs"]
mod common;

mod findings;
