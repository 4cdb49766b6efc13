//! Which row of the table a trace's `deviceProperties` describe. There is no default device.

use super::Device;
use super::table::{Entry, TABLE};
use crate::trace::DeviceProperties;
use crate::units::joined;

const FIGURES_NEEDED: &str = "a device file needs only memory_gb_s and, under [tflop_s], fp32_vector and the dense peak of the products' dtype";

/// The error says why the device is not known.
pub(crate) fn identify(listed: &[DeviceProperties], gpu: i32) -> Result<Device, String> {
    let properties =
        DeviceProperties::among(listed, gpu).ok_or("the trace does not describe its GPU")?;
    let name = &properties.name;
    let is_generic = [
        "",
        "AMD Radeon Graphics",
        "NVIDIA Graphics Device",
        "Graphics Device",
    ]
    .contains(&name.as_str());
    let candidates: Vec<&Entry> = if is_generic {
        TABLE
            .iter()
            .filter(|entry| fits_numbers(entry, properties))
            .collect()
    } else {
        by_name(properties)?
    };
    let Some(last) = candidates.last() else {
        return Err(if is_generic {
            format!("the GPU has no name, and its sizes fit no known device ({FIGURES_NEEDED})")
        } else {
            format!("'{name}' is not in the table of devices ({FIGURES_NEEDED})")
        });
    };
    let ceilings = |entry: &'_ Entry| (entry.device.tflop_s.clone(), entry.device.memory_gb_s);
    if candidates
        .iter()
        .any(|entry| ceilings(entry) != ceilings(last))
    {
        return Err(format!(
            "the GPU could be any of {}",
            joined(candidates.iter().map(|entry| &entry.device.id), ", ")
        ));
    }
    let same_links = candidates
        .iter()
        .all(|entry| entry.device.link_gb_s == last.device.link_gb_s);
    // Of twins, the table lists the original first; of AMD's, the module usually goes unnamed.
    let chosen = if last.is_amd { last } else { &candidates[0] };
    Ok(Device {
        link_gb_s: chosen.device.link_gb_s.filter(|_| same_links),
        ..chosen.device.clone()
    })
}

/// Drivers before 465 leave the maker out.
fn without_maker(name: &str) -> &str {
    name.trim().trim_start_matches("NVIDIA ")
}

/// Memory only tells apart the variants that share a name: cards are sold, and rebuilt, with other sizes.
fn by_name(properties: &DeviceProperties) -> Result<Vec<&'static Entry>, String> {
    let name = &properties.name;
    let is_named = |entry: &&Entry| {
        entry
            .names
            .iter()
            .any(|known| without_maker(known).eq_ignore_ascii_case(without_maker(name)))
    };
    let has_its_units = |entry: &&Entry| {
        entry
            .sm_count
            .zip(properties.sm_count)
            .is_none_or(|(known, seen)| known == seen)
    };
    let named: Vec<&Entry> = TABLE.iter().filter(is_named).collect();
    let whole: Vec<&Entry> = named.iter().copied().filter(has_its_units).collect();
    if whole.is_empty() && !named.is_empty() {
        return Err(format!(
            "'{name}' does not have the units of the whole device, so it may be a partition"
        ));
    }
    let sized: Vec<&Entry> = whole
        .iter()
        .copied()
        .filter(|entry| fits_memory(entry, properties) != Some(false))
        .collect();
    Ok(if sized.is_empty() { whole } else { sized })
}

/// Reported memory moves with the driver and ECC, and nominal sizes are in GB or GiB.
fn fits_memory(entry: &Entry, properties: &DeviceProperties) -> Option<bool> {
    let nominal = entry.memory_gb?;
    let bytes = properties.memory_bytes? as f64;
    Some(
        [1e9, f64::from(1 << 30)]
            .iter()
            .any(|unit| (bytes / unit / nominal - 1.0).abs() <= 0.1),
    )
}

fn fits_numbers(entry: &Entry, properties: &DeviceProperties) -> bool {
    // Radeons from RDNA on have NVIDIA's warp size, and some its version numbers.
    let is_amd = properties
        .name
        .starts_with("AMD")
        .then_some(true)
        .or(properties.warp_size.map(|warp| warp == 64));
    is_amd.is_none_or(|is_amd| is_amd == entry.is_amd)
        && entry.version == properties.version
        && entry.sm_count.is_some()
        && entry.sm_count == properties.sm_count
        && fits_memory(entry, properties) != Some(false)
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
