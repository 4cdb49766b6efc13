//! The built-in table, `devices.csv`. An empty cell means absent or unconfirmed, never zero.

use super::{Attainable, Device, Unit, cache_bytes};
use std::collections::HashMap;
use std::sync::LazyLock;

/// A device, and how it shows in a trace.
pub(super) struct Entry {
    pub device: Device,
    /// The names that drivers report for it.
    pub names: Vec<String>,
    pub is_amd: bool,
    /// The compute capability, as its major and minor number.
    pub version: Option<(u64, u64)>,
    pub sm_count: Option<u64>,
    pub memory_gb: Option<f64>,
}

/// The table is part of the program, and a test checks that every row of it loads.
pub(super) static TABLE: LazyLock<Vec<Entry>> = LazyLock::new(|| {
    let mut rows = csv::Reader::from_reader(include_str!("devices.csv").as_bytes());
    rows.deserialize()
        .filter_map(|row| entry(&row.ok()?))
        .collect()
});

pub(crate) fn built_in() -> impl Iterator<Item = &'static Device> {
    TABLE.iter().map(|entry| &entry.device)
}

/// The built-in device with this id, as a user would type it.
pub(super) fn with_id(id: &str) -> Option<&'static Device> {
    built_in().find(|device| device.id.eq_ignore_ascii_case(id.trim()))
}

fn entry(row: &HashMap<String, String>) -> Option<Entry> {
    let number = |column: &str| row.get(column)?.parse::<f64>().ok();
    let whole = |column: &str| number(column).map(|value| value as u64);
    let id = row.get("id")?;
    let arch = row.get("arch")?;
    let device = Device {
        id: id.clone(),
        name: id
            .to_uppercase()
            .replace('-', " ")
            .replace("PCIE", "PCIe")
            .replace("ADA", "Ada"),
        basis: "dense datasheet".to_owned(),
        memory_gb_s: number("memory_gb_s")?,
        cache_bytes: number("cache_mib").map(cache_bytes),
        link_gb_s: number("link_gb_s"),
        tflop_s: Unit::ALL
            .into_iter()
            .filter_map(|unit| Some((unit, number(unit.name())?)))
            .collect(),
        mesh_links: mesh_links(row.get("link_kind")?, arch),
        attainable: Attainable::of(id, arch),
    };
    Some(Entry {
        device,
        names: row.get("names")?.split('|').map(str::to_owned).collect(),
        is_amd: arch.starts_with("gfx"),
        version: whole("compute_major").zip(whole("compute_minor")),
        sm_count: whole("sm_count"),
        memory_gb: number("memory_gb"),
    })
}

/// AMD's xGMI joins each GPU to each of its peers by a link of its own: three peers for the MI100,
/// and seven for later devices.
fn mesh_links(link_kind: &str, arch: &str) -> Option<u64> {
    match (link_kind, arch) {
        ("xgmi", "gfx908") => Some(3),
        ("xgmi", _) => Some(7),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_loads_with_dense_rates() {
        assert_eq!(TABLE.len(), include_str!("devices.csv").lines().count() - 1);
        // 132 SMs at 1.83 GHz, 4096 dense bf16 FLOPs each per cycle. The sparse figure is double.
        let peak = Device::named("H100-SXM")
            .unwrap()
            .peak_tflop_s(Unit::Bf16)
            .unwrap();
        assert!((peak - 132.0 * 1.83 * 4.096).abs() < 1.0);
    }

    /// A mistyped figure would otherwise be read as an unknown one.
    #[test]
    fn every_figure_is_a_number_or_empty() {
        const TEXT_COLUMNS: [&str; 5] = ["id", "names", "arch", "link_kind", "derived"];
        let mut rows = csv::Reader::from_reader(include_str!("devices.csv").as_bytes());
        for row in rows.deserialize::<HashMap<String, String>>() {
            let row = row.unwrap();
            for (column, cell) in &row {
                let is_figure = !cell.is_empty() && !TEXT_COLUMNS.contains(&column.as_str());
                assert!(
                    !is_figure || cell.parse::<f64>().is_ok(),
                    "{column} of {}",
                    row["id"]
                );
            }
        }
    }

    #[test]
    fn a_pair_in_a_mesh_has_one_link() {
        assert_eq!(
            Device::named("mi300x").unwrap().link_peak_gb_s(Some(2)),
            Some(64.0)
        );
    }
}
