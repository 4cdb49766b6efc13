//! Device files: peaks that a user measured or looked up.
//!
//! A file may name a built-in device as its `base`, which supplies whatever the file leaves out.

use super::attainable::{Attainable, Figure};
use super::{Device, Unit, cache_bytes, table};
use crate::control::Control;
use crate::error::Result;
use crate::settings_file::{MAX_TOML_BYTES, SettingsFile};
use crate::units::figure;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::path::Path;
use toml::Spanned;

type Rate = Spanned<f64>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct DeviceFile {
    #[serde(rename = "version")]
    _version: Option<u32>,
    /// A built-in device that supplies whatever the file leaves out.
    base: Option<Spanned<String>>,
    id: Option<String>,
    name: Option<String>,
    basis: Option<String>,
    memory_gb_s: Option<Rate>,
    cache_mib: Option<Rate>,
    link_gb_s: Option<Rate>,
    #[serde(default)]
    tflop_s: BTreeMap<Unit, Rate>,
    #[serde(default)]
    attainable: BTreeMap<Figure, Spanned<f64>>,
}

/// A value below this is as good as zero, and dividing by it would give absurd times.
const MIN_RATE: f64 = 1e-9;

/// The unit of a key.
struct Scale {
    unit: &'static str,
    /// The bytes or FLOPs in one unit.
    size: f64,
    /// A value from here on must have been meant in plain bytes or FLOPs.
    absurd: f64,
}

const GB_S: Scale = Scale {
    unit: "GB/s",
    size: 1e9,
    absurd: 1e10,
};
const TFLOP_S: Scale = Scale {
    unit: "TFLOP/s",
    size: 1e12,
    absurd: 1e10,
};
const MIB: Scale = Scale {
    unit: "MiB",
    size: 1_048_576.0,
    absurd: 1e6,
};

impl Scale {
    fn check(&self, rate: &Rate, source: &SettingsFile) -> Result<()> {
        let value = *rate.get_ref();
        let unit = self.unit;
        let problem = if !value.is_finite() || value < MIN_RATE {
            "a rate or size must be a number above 0; leave it out if it is unknown".to_owned()
        } else if value >= self.absurd {
            format!(
                "the unit looks wrong: this key is in {unit}, so {value:e} would be {}",
                figure(value / self.size)
            )
        } else {
            return Ok(());
        };
        Err(source.error_at(rate.span().start, &problem))
    }
}

impl DeviceFile {
    fn attainable(&self, base: Option<&Device>, source: &SettingsFile) -> Result<Attainable> {
        let is_measured = self
            .basis
            .as_ref()
            .is_some_and(|basis| basis.trim().eq_ignore_ascii_case("measured"));
        let mut attainable = match base {
            Some(base) => base.attainable.clone(),
            None if is_measured => Attainable::at_peaks(),
            None => Attainable::generic(),
        };
        // A measured peak already holds the loss that the base's efficiency stands for.
        let replaced = [
            (Figure::MatmulCompute, !self.tflop_s.is_empty()),
            (Figure::MatmulMemory, self.memory_gb_s.is_some()),
            (Figure::Memory, self.memory_gb_s.is_some()),
            (Figure::Link, self.link_gb_s.is_some()),
        ];
        for (figure, is_given) in replaced {
            if is_measured && is_given {
                attainable.set(figure, 1.0);
                attainable.caveat = Attainable::at_peaks().caveat;
            }
        }
        for (&figure, value) in &self.attainable {
            let (allowed, problem) = if figure.is_efficiency() {
                (
                    1e-6..=1.0,
                    "an efficiency is a share of the peak: above 0, and at most 1",
                )
            } else {
                (0.0..=1e6, "a time must be from 0 to a million microseconds")
            };
            if !allowed.contains(value.get_ref()) {
                return Err(source.error_at(value.span().start, problem));
            }
            attainable.set(figure, *value.get_ref());
            attainable.caveat = Some("taken from the device file");
        }
        Ok(attainable)
    }

    fn check_rates(&self, source: &SettingsFile) -> Result<()> {
        for (rate, scale) in [
            (&self.memory_gb_s, GB_S),
            (&self.link_gb_s, GB_S),
            (&self.cache_mib, MIB),
        ] {
            if let Some(rate) = rate {
                scale.check(rate, source)?;
            }
        }
        for rate in self.tflop_s.values() {
            TFLOP_S.check(rate, source)?;
        }
        Ok(())
    }

    fn base(&self, source: &SettingsFile) -> Result<Option<&'static Device>> {
        let Some(id) = &self.base else {
            return Ok(None);
        };
        match table::with_id(id.get_ref()) {
            Some(device) => Ok(Some(device)),
            None => {
                let problem = format!("`base` names no device; see {}", Control::Devices);
                Err(source.error_at(id.span().start, &problem))
            }
        }
    }
}

pub(super) fn read(path: &Path) -> Result<Device> {
    let source = SettingsFile::open(path, MAX_TOML_BYTES)?;
    let file: DeviceFile = source.parse()?;
    file.check_rates(&source)?;
    let base = file.base(&source)?;
    let attainable = file.attainable(base, &source)?;

    let mut tflop_s = base.map(|base| base.tflop_s.clone()).unwrap_or_default();
    for (unit, rate) in file.tflop_s {
        tflop_s.insert(unit, rate.into_inner());
    }
    let memory_gb_s = match (file.memory_gb_s, base) {
        (Some(rate), _) if !tflop_s.is_empty() => rate.into_inner(),
        (None, Some(base)) => base.memory_gb_s,
        _ => {
            let problem = "a device needs `memory_gb_s` and a `[tflop_s]` table with at least one \
                rate, or a `base`";
            return Err(source.error_at(0, problem));
        }
    };

    let file_stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let id = file.id.unwrap_or_else(|| file_stem.into_owned());
    let default_name = base.map_or(&id, |base| &base.name).clone();
    let mut device = Device {
        id,
        name: file.name.unwrap_or(default_name),
        basis: file.basis.unwrap_or_else(|| "user-supplied".to_owned()),
        memory_gb_s,
        cache_bytes: base.and_then(|base| base.cache_bytes),
        link_gb_s: base.and_then(|base| base.link_gb_s),
        mesh_links: base.and_then(|base| base.mesh_links),
        tflop_s,
        attainable,
    };
    if let Some(size) = file.cache_mib {
        device.cache_bytes = Some(cache_bytes(size.into_inner()));
    }
    if let Some(rate) = file.link_gb_s {
        // The file's figure holds for a group of any size.
        device.link_gb_s = Some(rate.into_inner());
        device.mesh_links = None;
    }
    Ok(device)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn attainable(text: &str, base: Option<&str>) -> Result<Attainable> {
        let source = SettingsFile::from_text("mine.toml".to_owned(), text);
        source
            .parse::<DeviceFile>()?
            .attainable(base.map(Device::named).transpose()?.as_ref(), &source)
    }

    #[test]
    fn attainable_figures_come_from_the_file_its_basis_or_its_base() {
        let times = |text, base| {
            attainable(text, base).map(|it| [1.0, 9000.0].map(|memory| it.streaming(0.0, memory)))
        };
        let measured = "basis = 'measured'\nmemory_gb_s = 100";
        assert_eq!(times(measured, None).unwrap(), [1.0, 9000.0]);
        assert_eq!(times(measured, Some("b200")).unwrap(), [1800.0, 9000.0]);
        assert_eq!(times("", Some("b200")).unwrap(), [1800.0, 9000.0 / 0.9]);
        assert_eq!(
            times("[attainable]\nleast_us = 3\nmemory_efficiency = 0.5", None).unwrap(),
            [3000.0, 18_000.0]
        );
    }

    #[test]
    fn impossible_figures_are_refused() {
        for line in [
            "memory_efficiency = 85",
            "link_efficiency = 0",
            "least_us = -1",
            "least_us = nan",
            "least = 1",
        ] {
            assert!(
                attainable(&format!("[attainable]\n{line}"), None).is_err(),
                "{line}"
            );
        }
    }
}
