//! Which row of the table a trace's `deviceProperties` describe. There is no default device.

use super::Device;
use super::table::{Entry, TABLE};
use crate::trace::DeviceProperties;
use crate::units::joined;

/// The error says why the device is not known.
pub(crate) fn identify(listed: &[DeviceProperties], gpu: i32) -> Result<Device, String> {
    let own = listed.iter().find(|properties| properties.id == u64::try_from(gpu).ok());
    // AMD's kernels carry numbers that are no index into the list.
    let all_alike = || {
        listed
            .first()
            .filter(|first| listed.iter().all(|other| (&other.name, other.sm_count) == (&first.name, first.sm_count)))
    };
    let properties = own.or_else(all_alike).ok_or("the trace does not describe its GPU")?;
    let name = &properties.name;
    let is_generic = ["", "AMD Radeon Graphics", "NVIDIA Graphics Device", "Graphics Device"].contains(&name.as_str());
    let candidates: Vec<&Entry> = if is_generic {
        TABLE.iter().filter(|entry| fits_numbers(entry, properties)).collect()
    } else {
        let named: Vec<&Entry> =
            TABLE.iter().filter(|entry| entry.names.iter().any(|known| known.eq_ignore_ascii_case(name))).collect();
        let whole: Vec<&Entry> = named.iter().copied().filter(|entry| is_whole(entry, properties)).collect();
        if whole.is_empty() && !named.is_empty() {
            return Err(format!(
                "'{name}' does not have the units or memory of the whole device, so it may be a partition"
            ));
        }
        whole
    };
    let Some(last) = candidates.last() else {
        return Err(if is_generic {
            "the GPU has no name, and its sizes fit no known device".to_owned()
        } else {
            format!("'{name}' is not in the table of devices")
        });
    };
    let ceilings = |entry: &'_ Entry| (entry.device.tflop_s.clone(), entry.device.memory_gb_s);
    if candidates.iter().any(|entry| ceilings(entry) != ceilings(last)) {
        return Err(format!(
            "the GPU could be any of {}",
            joined(candidates.iter().map(|entry| &entry.device.id), ", ")
        ));
    }
    let same_links = candidates.iter().all(|entry| entry.device.link_gb_s == last.device.link_gb_s);
    // Of twins, the table lists the original first; of AMD's, the module usually goes unnamed.
    let chosen = if last.is_amd { last } else { &candidates[0] };
    Ok(Device { link_gb_s: chosen.device.link_gb_s.filter(|_| same_links), ..chosen.device.clone() })
}

/// Reported memory moves with the driver and ECC, and nominal sizes are in GB or GiB.
fn fits_memory(entry: &Entry, properties: &DeviceProperties) -> Option<bool> {
    let (nominal, bytes) = (entry.memory_gb?, properties.memory_bytes? as f64);
    Some([1e9, f64::from(1 << 30)].iter().any(|unit| (bytes / unit / nominal - 1.0).abs() <= 0.1))
}

fn is_whole(entry: &Entry, properties: &DeviceProperties) -> bool {
    let same_units = entry.sm_count.zip(properties.sm_count).is_none_or(|(known, seen)| known == seen);
    // A smaller RTX 3060 has the same name and less bandwidth.
    let memory_matters = entry.device.id.starts_with("rtx-3060");
    same_units && (!memory_matters || fits_memory(entry, properties) != Some(false))
}

fn fits_numbers(entry: &Entry, properties: &DeviceProperties) -> bool {
    properties.warp_size.is_none_or(|warp| (warp == 64) == entry.is_amd)
        && entry.version == properties.version
        && entry.sm_count.is_some()
        && entry.sm_count == properties.sm_count
        && fits_memory(entry, properties) != Some(false)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(name: &str, warp: u64, version: (u64, u64), sms: u64, gib: u64) -> Result<String, String> {
        let properties = DeviceProperties {
            id: Some(0),
            name: name.into(),
            memory_bytes: Some(gib << 30),
            version: Some(version),
            sm_count: Some(sms),
            warp_size: Some(warp),
        };
        identify(&[properties], 2).map(|device| device.id)
    }

    #[test]
    fn nameless_devices_are_told_by_their_sizes() {
        assert_eq!(id("", 64, (9, 4), 304, 192).unwrap(), "mi300x");
        assert_eq!(id("", 64, (9, 4), 304, 256).unwrap(), "mi325x");
        assert_eq!(id("AMD Radeon Graphics", 64, (9, 0), 104, 64).unwrap(), "mi250-gcd");
        assert_eq!(id("AMD Instinct MI250X/MI250", 64, (9, 0), 110, 64).unwrap(), "mi250x-gcd");
    }

    #[test]
    fn doubt_is_never_settled_by_a_default() {
        assert!(id("", 64, (9, 5), 256, 288).unwrap_err().contains("mi350x, mi355x"));
        assert!(id("NVIDIA H100", 32, (9, 0), 132, 80).unwrap_err().contains("not in the table"));
        assert!(id("NVIDIA A100-SXM4-80GB", 32, (8, 0), 42, 40).unwrap_err().contains("partition"));
        assert!(id("NVIDIA GeForce RTX 3060", 32, (8, 6), 28, 8).is_err());
    }
}
