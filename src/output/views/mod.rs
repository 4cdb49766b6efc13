//! Each command's rows as a [`Document`](super::document::Document), for people.

pub(crate) mod comms;
pub(crate) mod devices;
pub(crate) mod diff;
pub(crate) mod explain;
pub(crate) mod job;
pub(crate) mod kernels;
pub(crate) mod memory;
pub(crate) mod ops;
pub(crate) mod path;
pub(crate) mod serving;
pub(crate) mod steps;
pub(crate) mod summary;

/// MFU and HFU, to a decimal.
pub(crate) fn utilisation(fraction: f64, is_lower_bound: bool) -> String {
    let percent = if fraction < 0.001 {
        crate::units::figure(fraction * 100.0)
    } else {
        format!("{:.1}", fraction * 100.0)
    };
    format!("{}{percent}%", if is_lower_bound { "≥" } else { "" })
}
