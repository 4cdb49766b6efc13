//! How near a device's libraries come to its peaks.
//!
//! No kernel reaches the datasheet's figures, so the time at the roof overstates what tuning can
//! gain. The *attainable* time is what a good library takes for the same work. For example, with a
//! latency of 2 µs and an efficiency of 0.8, a matmul that takes 40 µs at the peak can attain
//! 52 µs.
//!
//! `scripts/fit_attainable.py` fits these models to measurements, and writes `attainable.csv`.
//! Times are in nanoseconds.

use crate::vocabulary::vocabulary;
use std::collections::HashMap;
use std::sync::LazyLock;

vocabulary! {
    /// A column of the table, and a key of a device file's `[attainable]`.
    pub(crate) enum Figure {
        /// The time of the shortest possible kernel.
        Least = "least_us",
        Memory = "memory_efficiency",
        MatmulLatency = "matmul_latency_us",
        MatmulCompute = "matmul_compute_efficiency",
        MatmulMemory = "matmul_memory_efficiency",
        /// The serial part of a matmul, which grows with the square root of its inner dimension.
        MatmulDepth = "matmul_depth_us",
        AttentionLatency = "attention_latency_us",
        AttentionCompute = "attention_compute_efficiency",
        AttentionMemory = "attention_memory_efficiency",
        CollectiveLatency = "collective_latency_us",
        CollectiveStep = "collective_step_us",
        CollectiveRamp = "collective_ramp_us",
        Link = "link_efficiency",
    }
}

impl Figure {
    /// Whether it is a share of a peak. The other figures are times.
    pub(super) fn is_efficiency(self) -> bool {
        self.name().ends_with("efficiency")
    }
}

type Figures = [f64; Figure::ALL.len()];

/// The figures of the devices that were measured, by id. A test checks that every row loads.
static FITTED: LazyLock<HashMap<String, Figures>> = LazyLock::new(|| {
    let mut rows = csv::Reader::from_reader(include_str!("attainable.csv").as_bytes());
    rows.deserialize()
        .filter_map(|row| fitted_device(&row.ok()?))
        .collect()
});

fn fitted_device(row: &HashMap<String, String>) -> Option<(String, Figures)> {
    let mut figures = Figures::default();
    for figure in Figure::ALL {
        figures[figure as usize] = row.get(figure.name())?.parse().ok()?;
    }
    Some((row.get("id")?.clone(), figures))
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Attainable {
    figures: Figures,
    /// Where the figures come from. It is `None` where they were fitted to this device.
    pub(super) caveat: Option<&'static str>,
}

impl Attainable {
    /// For peaks that are themselves what libraries achieve.
    pub(super) fn at_peaks() -> Self {
        let figures = Figure::ALL.map(|figure| if figure.is_efficiency() { 1.0 } else { 0.0 });
        Self {
            figures,
            caveat: Some("taken from the measured peaks"),
        }
    }

    /// The figures that were fitted to another device.
    fn like(id: &str, caveat: &'static str) -> Self {
        match FITTED.get(id) {
            Some(&figures) => Self {
                figures,
                caveat: Some(caveat),
            },
            None => Self::at_peaks(),
        }
    }

    pub(super) fn generic() -> Self {
        Self::like(
            "generic",
            "taken from the median of the measured NVIDIA GPUs",
        )
    }

    /// For a row of the table of devices. A device that was not measured gets the figures of a
    /// measured one of its generation.
    pub(super) fn of(id: &str, arch: &str) -> Self {
        if let Some(&figures) = FITTED.get(id) {
            return Self {
                figures,
                caveat: None,
            };
        }
        let digits = arch.strip_prefix("sm_");
        let compute_capability = digits.and_then(|digits| digits.parse::<u32>().ok());
        match compute_capability {
            Some(..89) => Self::like("a100-sxm4-80gb", "taken from the A100 SXM4 80GB"),
            Some(89) => Self::like("l40s", "taken from the L40S"),
            Some(90..100) => Self::like("h100-sxm", "taken from the H100 SXM"),
            Some(103) => Self::like("b300", "taken from the B300"),
            Some(_) => Self::like("b200", "taken from the B200"),
            None => Self::generic(),
        }
    }

    pub(super) fn set(&mut self, figure: Figure, value: f64) {
        self.figures[figure as usize] = value;
    }

    fn time(&self, figure: Figure) -> f64 {
        self.figures[figure as usize] * 1e3
    }

    fn slowed(&self, at_peak: f64, efficiency: Figure) -> f64 {
        at_peak / self.figures[efficiency as usize]
    }

    /// `compute` and `memory` are the times at the peaks, and `depth` is the inner dimension.
    pub fn matmul(&self, compute: f64, memory: f64, depth: Option<u64>) -> f64 {
        /// The deepest matmul that was measured. Libraries split deeper ones.
        const MAX_DEPTH: u64 = 65_536;
        let work = overlapped(
            self.slowed(compute, Figure::MatmulCompute),
            self.slowed(memory, Figure::MatmulMemory),
        );
        let serial =
            self.time(Figure::MatmulDepth) * (depth.unwrap_or(0).min(MAX_DEPTH) as f64).sqrt();
        (self.time(Figure::MatmulLatency) + work + serial).max(self.time(Figure::Least))
    }

    pub fn attention(&self, compute: f64, memory: f64) -> f64 {
        let work = overlapped(
            self.slowed(compute, Figure::AttentionCompute),
            self.slowed(memory, Figure::AttentionMemory),
        );
        (self.time(Figure::AttentionLatency) + work).max(self.time(Figure::Least))
    }

    /// The attainable time of any kernel without matmuls.
    pub fn streaming(&self, compute: f64, memory: f64) -> f64 {
        self.slowed(memory, Figure::Memory)
            .max(compute)
            .max(self.time(Figure::Least))
    }

    /// `transfer` is the time of the bus bytes at the link's peak, and `steps` the hops that follow
    /// each other.
    pub fn collective(&self, transfer: f64, steps: f64) -> f64 {
        let latency =
            self.time(Figure::CollectiveLatency) + self.time(Figure::CollectiveStep) * steps;
        // Messages of a few megabytes do not fill the pipeline.
        let ramp = self.time(Figure::CollectiveRamp) * (transfer / 1e3).sqrt();
        (latency + ramp + self.slowed(transfer, Figure::Link)).max(self.time(Figure::Least))
    }
}

/// Arithmetic and traffic hide each other only in part. `hypot` is slower, and these squares cannot
/// overflow.
fn overlapped(compute: f64, memory: f64) -> f64 {
    (compute * compute + memory * memory).sqrt()
}

#[cfg(test)]
mod tests {
    use super::Figure::*;
    use super::*;
    use crate::device::Device;

    fn with(figures: &[(Figure, f64)]) -> Attainable {
        let mut attainable = Attainable::at_peaks();
        for &(figure, value) in figures {
            attainable.set(figure, value);
        }
        attainable
    }

    #[test]
    fn models_match_arithmetic() {
        let matmul = with(&[
            (MatmulLatency, 2.0),
            (MatmulCompute, 0.5),
            (MatmulMemory, 0.25),
            (MatmulDepth, 0.125),
        ]);
        assert_eq!(
            matmul.matmul(1500.0, 1000.0, Some(64)),
            2000.0 + 5000.0 + 1000.0
        );
        assert_eq!(matmul.matmul(1500.0, 1000.0, None), 2000.0 + 5000.0);
        assert_eq!(
            matmul.matmul(0.0, 0.0, Some(1 << 30)),
            2000.0 + 125.0 * 256.0
        );
        let attention = with(&[
            (AttentionLatency, 10.0),
            (AttentionCompute, 0.5),
            (AttentionMemory, 0.25),
        ]);
        assert_eq!(attention.attention(1500.0, 1000.0), 10_000.0 + 5000.0);
        let links = with(&[
            (CollectiveLatency, 5.0),
            (CollectiveStep, 0.5),
            (CollectiveRamp, 2.0),
            (Link, 0.5),
        ]);
        assert_eq!(
            links.collective(9000.0, 14.0),
            5000.0 + 7000.0 + 6000.0 + 18_000.0
        );
    }

    #[test]
    fn nothing_is_shorter_than_a_kernel_or_its_floor() {
        let device = with(&[(Least, 2.0), (Memory, 0.5)]);
        assert_eq!(
            [
                device.streaming(1.0, 1.0),
                device.matmul(1.0, 1.0, None),
                device.attention(1.0, 1.0)
            ],
            [2e3; 3]
        );
        assert_eq!(
            [
                device.streaming(0.0, 4000.0),
                device.streaming(9000.0, 4000.0)
            ],
            [8000.0, 9000.0]
        );
    }

    #[test]
    fn every_row_loads_and_stays_within_the_peaks() {
        assert_eq!(
            FITTED.len(),
            include_str!("attainable.csv").lines().count() - 1
        );
        for (figure, &value) in FITTED
            .values()
            .flat_map(|figures| Figure::ALL.into_iter().zip(figures))
        {
            assert!(if figure.is_efficiency() {
                value > 0.0 && value <= 1.0
            } else {
                value >= 0.0
            });
        }
    }

    #[test]
    fn a_device_without_measurements_names_the_one_that_stands_in() {
        let caveat = |id| Device::named(id).unwrap().attainable_caveat();
        assert_eq!(caveat("h200-sxm"), None);
        for (id, stand_in) in [
            ("h100-pcie", "H100 SXM"),
            ("t4", "A100"),
            ("gb300", "B300"),
            ("mi300x", "median"),
        ] {
            assert!(caveat(id).unwrap().contains(stand_in), "{id}");
        }
    }
}
