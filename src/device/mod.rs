//! Peak rates: the built-in table, telling which device a trace ran on, and device files.

mod attainable;
mod file;
mod identify;
mod mismatch;
mod table;

use crate::control::Control;
use crate::table::{ColumnSchema, Columns};
use crate::vocabulary::vocabulary;
use attainable::Attainable;
pub(crate) use identify::identify;
pub(crate) use table::built_in;

use crate::error::{Error, Result};
use serde::Serialize;
use std::collections::BTreeMap;
use std::path::Path;

vocabulary! {
    /// A kind of arithmetic unit at one precision.
    pub(crate) enum Unit {
        Fp64Vector = "fp64_vector",
        Fp64Matrix = "fp64_matrix",
        Fp32Vector = "fp32_vector",
        Fp32Matrix = "fp32_matrix",
        Tf32 = "tf32",
        Fp16 = "fp16",
        Bf16 = "bf16",
        Fp8 = "fp8",
        Fp4 = "fp4",
        Int8 = "int8",
    }
}

impl Unit {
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
    /// The name to show to people.
    pub name: String,
    /// Where the peaks come from, such as `dense datasheet` or `measured`.
    pub basis: String,
    /// Memory bandwidth.
    pub memory_gb_s: f64,
    /// The last-level cache.
    pub cache_bytes: Option<u64>,
    /// The bandwidth to other devices in one direction, summed over the device's links.
    pub link_gb_s: Option<f64>,
    pub(crate) tflop_s: BTreeMap<Unit, f64>,
    /// In a mesh each peer has its own link, so a small group gets only part of the total.
    #[serde(skip)]
    pub(crate) mesh_links: Option<u64>,
    #[serde(skip)]
    pub(crate) attainable: Attainable,
}

impl Columns for Device {
    fn add_columns(_: &str, columns: &mut Vec<ColumnSchema>) {
        for field in ["id", "name", "basis"] {
            String::add_columns(field, columns);
        }
        f64::add_columns("memory_gb_s", columns);
        u64::add_columns("cache_bytes", columns);
        f64::add_columns("link_gb_s", columns);
        for unit in Unit::ALL {
            f64::add_columns(&format!("tflop_s.{}", unit.name()), columns);
        }
    }
}

impl Device {
    /// Finds the device that a user chose, by an id of the table or the path of a device file.
    pub(crate) fn named(choice: &str) -> Result<Self> {
        let path = Path::new(choice);
        match table::with_id(choice) {
            Some(device) => Ok(device.clone()),
            None if path.exists() || crate::disk::ending(path) == "toml" => file::read(path),
            None => Err(Error::usage(format!(
                "no device is called '{choice}'; see {}, or give a device file",
                Control::Devices
            ))),
        }
    }

    /// The unit that stands in for `unit` here: not every device has Matrix Cores for fp32 or fp64.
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

    /// The bandwidth that a group of this many ranks can use.
    pub(crate) fn link_peak_gb_s(&self, group_size: Option<u64>) -> Option<f64> {
        let usable = match (self.mesh_links, group_size) {
            (Some(links), Some(size @ 2..)) => (size - 1).min(links) as f64 / links as f64,
            _ => 1.0,
        };
        self.link_gb_s.map(|total| total * usable)
    }

    /// Where the figures behind attainable times come from; `None` where they were fitted to this
    /// device.
    pub(crate) fn attainable_caveat(&self) -> Option<String> {
        self.attainable.caveat.map(str::to_owned)
    }
}

fn cache_bytes(mebibytes: f64) -> u64 {
    (mebibytes * f64::from(1 << 20)) as u64
}
