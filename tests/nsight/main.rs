//! Exports of Nsight Systems. All of them are synthetic, and written by `export.rs`.

#![cfg(feature = "nsight")]

#[path = "../common/mod.rs"]
mod common;

mod export;
mod figures;
mod files;
mod ranks;
