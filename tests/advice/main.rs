//! What the command advises.

#[path = "../common/mod.rs"]
mod common;

mod examples;
mod findings;
mod snapshots;
