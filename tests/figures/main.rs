//! The figures that the command gives, held against arithmetic or an independent tool.

#[path = "../common/mod.rs"]
mod common;

mod collectives;
mod costs;
mod diff;
mod flop_counts;
mod jobs;
mod linking;
mod lost_records;
mod many_threads;
mod memory;
mod names;
mod prediction;
mod recordings;
mod roofs;
mod serving;
mod shapes;
mod steps;
mod stragglers;
