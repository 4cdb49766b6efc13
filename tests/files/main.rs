//! Reading and writing files: damaged and huge inputs, outputs, and archives.

#[path = "../common/mod.rs"]
mod common;

mod batch;
mod inputs;
mod jobs_in_batches;
mod limits;
mod outputs;
mod pages;
mod stale_results;
mod users_files;
