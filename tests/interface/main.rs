//! What scripts and people rely on: flags, fields, exit codes, screens and the Rust API.

#[path = "../common/mod.rs"]
mod common;

mod answers;
mod arguments;
mod compared_figures;
mod gate;
mod job_warnings;
mod library;
mod pinned_names;
mod released_api;
mod screens;
