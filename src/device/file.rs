//! Device files: peaks that a user measured or looked up.

use super::attainable::{Attainable, Figure};
use super::{Device, Unit, built_in, cache_bytes};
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

/// A key's unit, and the figure from which a value must have been meant in plain bytes or FLOPs.
struct Scale {
    unit: &'static str,
    size: f64,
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
        let problem = if !value.is_finite() || value < 1e-9 {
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
        for (figure, _) in replaced
            .into_iter()
            .filter(|&(_, is_given)| is_measured && is_given)
        {
            attainable.set(figure, 1.0);
            attainable.caveat = Attainable::at_peaks().caveat;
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
}

pub(super) fn read(path: &Path) -> Result<Device> {
    let source = SettingsFile::open(path, MAX_TOML_BYTES)?;
    let file: DeviceFile = source.parse()?;
    for (rate, scale) in [
        (&file.memory_gb_s, GB_S),
        (&file.link_gb_s, GB_S),
        (&file.cache_mib, MIB),
    ] {
        rate.iter()
            .try_for_each(|rate| scale.check(rate, &source))?;
    }
    file.tflop_s
        .values()
        .try_for_each(|rate| TFLOP_S.check(rate, &source))?;
    let base = file.base.as_ref().map(|id| {
        let found = built_in().find(|device| device.id.eq_ignore_ascii_case(id.get_ref().trim()));
        found.ok_or_else(|| {
            source.error_at(
                id.span().start,
                &format!("`base` names no device; see {}", Control::Devices),
            )
        })
    });
    let base = base.transpose()?;
    let attainable = file.attainable(base, &source)?;
    let memory_gb_s = file
        .memory_gb_s
        .map(Spanned::into_inner)
        .or(base.map(|base| base.memory_gb_s));
    let mut tflop_s = base.map(|base| base.tflop_s.clone()).unwrap_or_default();
    tflop_s.extend(
        file.tflop_s
            .into_iter()
            .map(|(unit, rate)| (unit, rate.into_inner())),
    );
    let Some(memory_gb_s) = memory_gb_s.filter(|_| !tflop_s.is_empty()) else {
        return Err(source
            .error_at(0, "a device needs `memory_gb_s` and a `[tflop_s]` table with at least one rate, or a `base`"));
    };
    let id = file.id.unwrap_or_else(|| {
        path.file_stem()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    });
    Ok(Device {
        name: file
            .name
            .or(base.map(|base| base.name.clone()))
            .unwrap_or_else(|| id.clone()),
        id,
        basis: file.basis.unwrap_or_else(|| "user-supplied".to_owned()),
        memory_gb_s,
        cache_bytes: file
            .cache_mib
            .map(|size| cache_bytes(size.into_inner()))
            .or(base.and_then(|base| base.cache_bytes)),
        mesh_links: base
            .and_then(|base| base.mesh_links)
            .filter(|_| file.link_gb_s.is_none()),
        link_gb_s: file
            .link_gb_s
            .map(Spanned::into_inner)
            .or(base.and_then(|base| base.link_gb_s)),
        tflop_s,
        attainable,
    })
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
