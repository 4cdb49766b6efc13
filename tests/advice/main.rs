//! What the command advises.

#[path = "../common/mod.rs"]
mod common;

mod causes;
mod examples;
mod examples_of_causes;
mod findings;
mod snapshots;
