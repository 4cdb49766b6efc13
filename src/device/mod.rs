//! Peak rates: the built-in table, telling which device a trace ran on, and device files.

mod file;
mod identify;
mod table;

pub(crate) use identify::identify;
pub(crate) use table::built_in;

use crate::error::{Error, Result};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::Path;

/// A kind of arithmetic unit at one precision.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Unit {
    Fp64Vector,
    Fp64Matrix,
    Fp32Vector,
    Fp32Matrix,
    Tf32,
    Fp16,
    Bf16,
    Fp8,
    Fp4,
    Int8,
}

impl Unit {
    pub const ALL: [Self; 10] = [
        Self::Fp64Vector,
        Self::Fp64Matrix,
        Self::Fp32Vector,
        Self::Fp32Matrix,
        Self::Tf32,
        Self::Fp16,
        Self::Bf16,
        Self::Fp8,
        Self::Fp4,
        Self::Int8,
    ];

    /// As in the table of devices, device files and JSON.
    pub fn name(self) -> &'static str {
        ["fp64_vector", "fp64_matrix", "fp32_vector", "fp32_matrix", "tf32", "fp16", "bf16", "fp8", "fp4", "int8"]
            [self as usize]
    }

    pub fn label(self) -> String {
        self.name().replace('_', " ")
    }
}

/// An accelerator or CPU, and its ceilings.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Device {
    /// As `rooftrace devices` lists it; for a device file, its own id or its file's stem.
    pub id: String,
    /// For people.
    pub name: String,
    /// Where the peaks come from, such as `dense datasheet` or `measured`.
    pub basis: String,
    /// Memory bandwidth.
    pub memory_gb_s: f64,
    /// The last-level cache.
    pub cache_bytes: Option<u64>,
    /// Per direction, summed over the device's links.
    pub link_gb_s: Option<f64>,
    pub(crate) tflop_s: BTreeMap<Unit, f64>,
    /// In a mesh each peer has its own link, so a small group gets only part of the total.
    #[serde(skip)]
    pub(crate) mesh_links: Option<u64>,
}

impl Device {
    /// From an id of the table or the path of a device file.
    pub(crate) fn named(choice: &str) -> Result<Self> {
        let listed = built_in().find(|device| device.id.eq_ignore_ascii_case(choice.trim()));
        let path = Path::new(choice);
        match listed {
            Some(device) => Ok(device.clone()),
            None if path.exists() || path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("toml")) => {
                file::read(path)
            }
            None => Err(Error::usage(format!(
                "no device is called '{choice}'; see `rooftrace devices`, or give a device file"
            ))),
        }
    }

    /// The unit that stands in for `unit` here: not every device has fp32 or fp64 matrix units.
    pub(crate) fn available(&self, unit: Unit) -> Unit {
        match unit {
            _ if self.tflop_s.contains_key(&unit) => unit,
            Unit::Fp64Matrix => Unit::Fp64Vector,
            Unit::Fp32Matrix => Unit::Fp32Vector,
            _ => unit,
        }
    }

    pub(crate) fn peak_tflop_s(&self, unit: Unit) -> Option<f64> {
        self.tflop_s.get(&unit).copied()
    }

    pub(crate) fn link_peak_gb_s(&self, group_size: Option<u64>) -> Option<f64> {
        let usable = match (self.mesh_links, group_size) {
            (Some(links), Some(size @ 2..)) => (size - 1).min(links) as f64 / links as f64,
            _ => 1.0,
        };
        self.link_gb_s.map(|total| total * usable)
    }
}

fn cache_bytes(mebibytes: f64) -> u64 {
    (mebibytes * f64::from(1 << 20)) as u64
}
