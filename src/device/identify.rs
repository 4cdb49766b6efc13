//! Finds the row of the table that a trace's `deviceProperties` describe.
//!
//! A device is found by its name. Some drivers report no useful name, and then the device is found
//! by its sizes: a nameless AMD GPU with 304 compute units and 192 GB is an MI300X. If the rows
//! that fit have different peaks, the device stays unknown. There is no default device, since a
//! wrong roof would make every figure wrong.

use super::Device;
use super::table::{Entry, TABLE};
use crate::trace::DeviceProperties;
use crate::units::joined;

/// The names that drivers report for a device that they do not know.
const GENERIC_NAMES: [&str; 4] = [
    "",
    "AMD Radeon Graphics",
    "NVIDIA Graphics Device",
    "Graphics Device",
];

/// Reported memory may differ from the nominal size by this share. It moves with the driver and
/// with ECC.
const MEMORY_TOLERANCE: f64 = 0.1;

const FIGURES_NEEDED: &str = "a device file needs only memory_gb_s and, under [tflop_s], \
    fp32_vector and the dense peak of the matmuls' dtype";

/// Identifies one GPU among those that a trace lists. The error says why it is not known.
pub(crate) fn identify(listed: &[DeviceProperties], gpu: i32) -> Result<Device, String> {
    let properties =
        DeviceProperties::among(listed, gpu).ok_or("the trace does not describe its GPU")?;
    let candidates = if GENERIC_NAMES.contains(&properties.name.as_str()) {
        by_sizes(properties)?
    } else {
        by_name(properties)?
    };
    let first = candidates[0];
    let last = candidates[candidates.len() - 1];
    if !candidates.iter().all(|entry| have_same_peaks(entry, last)) {
        let ids = joined(candidates.iter().map(|entry| &entry.device.id), ", ");
        return Err(format!("the GPU could be any of {ids}"));
    }
    // Of devices with the same peaks, the table lists the original first. For AMD it lists the
    // module last, and that is the one that usually has no name.
    let chosen = if last.is_amd { last } else { first };
    let mut device = chosen.device.clone();
    let mut links = candidates.iter().map(|entry| entry.device.link_gb_s);
    if links.any(|link_gb_s| link_gb_s != last.device.link_gb_s) {
        device.link_gb_s = None;
    }
    Ok(device)
}

fn have_same_peaks(one: &Entry, other: &Entry) -> bool {
    one.device.tflop_s == other.device.tflop_s && one.device.memory_gb_s == other.device.memory_gb_s
}

/// The rows, one or more, that have the GPU's name.
fn by_name(properties: &DeviceProperties) -> Result<Vec<&'static Entry>, String> {
    let name = &properties.name;
    let mut candidates: Vec<&Entry> = TABLE.iter().filter(|entry| is_named(entry, name)).collect();
    if candidates.is_empty() {
        return Err(format!(
            "'{name}' is not in the table of devices ({FIGURES_NEEDED})"
        ));
    }
    candidates.retain(|entry| match (entry.sm_count, properties.sm_count) {
        (Some(listed), Some(reported)) => listed == reported,
        _ => true,
    });
    if candidates.is_empty() {
        return Err(format!(
            "'{name}' does not have the units of the whole device, so it may be a partition"
        ));
    }
    // Memory only tells apart the variants that share a name. It never rules out all of them, since
    // cards are sold, and rebuilt, with other sizes.
    if candidates
        .iter()
        .any(|entry| memory_may_fit(entry, properties))
    {
        candidates.retain(|entry| memory_may_fit(entry, properties));
    }
    Ok(candidates)
}

fn is_named(entry: &Entry, name: &str) -> bool {
    let mut known_names = entry.names.iter();
    known_names.any(|known| without_maker(known).eq_ignore_ascii_case(without_maker(name)))
}

/// Drivers before 465 leave the maker out.
fn without_maker(name: &str) -> &str {
    name.trim().trim_start_matches("NVIDIA ")
}

/// The rows, one or more, that have the sizes of a nameless GPU.
fn by_sizes(properties: &DeviceProperties) -> Result<Vec<&'static Entry>, String> {
    let fitting = TABLE.iter().filter(|entry| sizes_fit(entry, properties));
    let candidates: Vec<&Entry> = fitting.collect();
    if candidates.is_empty() {
        return Err(format!(
            "the GPU has no name, and its sizes fit no known device ({FIGURES_NEEDED})"
        ));
    }
    Ok(candidates)
}

fn sizes_fit(entry: &Entry, properties: &DeviceProperties) -> bool {
    // A warp of 64 threads means AMD. But Radeons from RDNA on have NVIDIA's warp size, and some
    // have its version numbers too, so the name is asked first.
    let is_amd = if properties.name.starts_with("AMD") {
        Some(true)
    } else {
        properties.warp_size.map(|warp| warp == 64)
    };
    is_amd.is_none_or(|is_amd| is_amd == entry.is_amd)
        && entry.version == properties.version
        && entry.sm_count.is_some()
        && entry.sm_count == properties.sm_count
        && memory_may_fit(entry, properties)
}

/// Whether the reported memory is the nominal size, in GB or GiB, or either of them is unknown.
fn memory_may_fit(entry: &Entry, properties: &DeviceProperties) -> bool {
    let (Some(nominal), Some(bytes)) = (entry.memory_gb, properties.memory_bytes) else {
        return true;
    };
    [1e9, f64::from(1 << 30)]
        .iter()
        .any(|unit| (bytes as f64 / unit / nominal - 1.0).abs() <= MEMORY_TOLERANCE)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(
        name: &str,
        warp: u64,
        version: (u64, u64),
        sms: u64,
        gib: u64,
    ) -> Result<String, String> {
        let properties = DeviceProperties {
            id: Some(0),
            name: name.into(),
            memory_bytes: Some(gib << 30),
            version: Some(version),
            sm_count: Some(sms),
            warp_size: Some(warp),
            ..DeviceProperties::default()
        };
        identify(&[properties], 2).map(|device| device.id)
    }

    #[test]
    fn nameless_devices_are_told_by_their_sizes() {
        assert_eq!(id("", 64, (9, 4), 304, 192).unwrap(), "mi300x");
        assert_eq!(id("", 64, (9, 4), 304, 256).unwrap(), "mi325x");
        assert_eq!(
            id("AMD Radeon Graphics", 64, (9, 0), 104, 64).unwrap(),
            "mi250-gcd"
        );
        assert_eq!(
            id("AMD Instinct MI250X/MI250", 64, (9, 0), 110, 64).unwrap(),
            "mi250x-gcd"
        );
    }

    #[test]
    fn doubt_is_never_settled_by_a_default() {
        assert!(
            id("", 64, (9, 5), 256, 288)
                .unwrap_err()
                .contains("mi350x, mi355x")
        );
        assert!(
            id("NVIDIA H100", 32, (9, 0), 132, 80)
                .unwrap_err()
                .contains("not in the table")
        );
        assert!(
            id("NVIDIA A100-SXM4-80GB", 32, (8, 0), 42, 40)
                .unwrap_err()
                .contains("partition")
        );
        assert!(
            id("NVIDIA GeForce RTX 3060", 32, (8, 6), 28, 24)
                .unwrap_err()
                .contains("any of")
        );
        assert!(
            id("NVIDIA GeForce RTX 9090", 32, (14, 0), 200, 48)
                .unwrap_err()
                .contains("needs only memory_gb_s")
        );
    }

    #[test]
    fn variants_of_one_name_are_told_by_their_memory() {
        assert_eq!(
            id("NVIDIA GeForce RTX 3060", 32, (8, 6), 28, 8).unwrap(),
            "rtx-3060-8gb"
        );
        assert_eq!(
            id("GeForce RTX 3060", 32, (8, 6), 28, 12).unwrap(),
            "rtx-3060-12gb"
        );
        assert_eq!(
            id("NVIDIA GeForce RTX 4090", 32, (8, 9), 128, 48).unwrap(),
            "rtx-4090"
        );
        assert_eq!(
            id("AMD Radeon Graphics", 32, (11, 0), 48, 24).unwrap(),
            "rx-7900-xtx"
        );
    }
}
