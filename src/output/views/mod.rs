//! Each command's rows as a [`Document`](super::document::Document), for people.

pub(crate) mod comms;
pub(crate) mod devices;
pub(crate) mod diff;
pub(crate) mod explain;
pub(crate) mod memory;
pub(crate) mod ops;
pub(crate) mod steps;
pub(crate) mod summary;

/// MFU and HFU, to a decimal.
fn utilisation(fraction: f64, is_lower_bound: bool) -> String {
    let decimals = if fraction > 0.0 && fraction < 0.001 { 3 } else { 1 };
    format!("{}{:.decimals$}%", if is_lower_bound { "≥" } else { "" }, fraction * 100.0)
}
