//! The figures that the command gives, held against arithmetic or an independent tool.

#[path = "../common/mod.rs"]
mod common;

mod attribution;
mod collectives;
mod comparisons;
mod costs;
mod diff;
mod flop_counts;
mod host;
mod jobs;
mod large_jobs;
mod linking;
mod lost_records;
mod many_threads;
mod memory;
mod names;
mod prediction;
mod recordings;
mod roofs;
mod selections;
mod serving;
mod serving_models;
mod shapes;
mod steps;
mod stragglers;
mod what_if_rules;
