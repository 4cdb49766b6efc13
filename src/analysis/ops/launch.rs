//! How a kernel was launched, and how well that fills its device.

use crate::run::{ProcessorId, View};
use crate::table::{no_column, table_row};
use crate::trace::{DeviceProperties, Geometry, GeometryId};
use crate::units::{counted, figure, joined};
use serde::Serialize;

table_row! {
    /// `None` where the trace does not record it.
    #[derive(Clone, Copy, Debug, Default, Serialize)]
    #[non_exhaustive]
    pub struct LaunchGeometry {
        /// Blocks along each axis.
        pub grid: Option<[u32; 3]>,
        /// Threads of one block along each axis.
        pub block: Option<[u32; 3]>,
        /// In the whole grid.
        pub blocks: Option<u64>,
        /// In one block.
        pub threads_per_block: Option<u64>,
        /// As compiled.
        pub registers_per_thread: Option<u64>,
        /// The blocks, over those that the device can hold at once.
        pub waves: Option<f64>,
        /// The share of the device's SMs that can have a block.
        pub sm_fraction: Option<f64>,
        #[serde(skip)]
        pub(crate) sm_count: Option<u64>,
    }
}
no_column!([u32; 3]);

/// In a block, on every GPU.
const MOST_THREADS: u64 = 1024;
/// Kernels that keep one block on each SM often leave a few free.
const FILLS_DEVICE: f64 = 0.8;

impl LaunchGeometry {
    pub(crate) fn of(view: &View, processor: ProcessorId, geometry: Option<GeometryId>) -> Self {
        let Some(geometry) = geometry.map(|id| view.trace.symbols.geometries[id]) else {
            return Self::default();
        };
        Self::on(
            view.processor(processor)
                .gpu
                .and_then(|gpu| view.trace.metadata.properties_of(gpu)),
            geometry,
        )
    }

    fn on(device: Option<&DeviceProperties>, geometry: Geometry) -> Self {
        let product = |sizes: [u32; 3]| {
            sizes
                .into_iter()
                .try_fold(1, |all: u64, size| all.checked_mul(size.into()))
        };
        let count = |sizes: Option<[u32; 3]>| {
            sizes
                .and_then(product)
                .filter(|count| (1..1 << 62).contains(count))
        };
        let blocks = count(geometry.grid);
        let threads = count(geometry.block);
        // Some ROCm versions write the launch's threads as its block, and the block as its grid.
        if threads > Some(MOST_THREADS) {
            return Self::default();
        }
        let sm_count = device
            .and_then(|device| device.sm_count)
            .filter(|&count| count > 0);
        let per_sm = blocks
            .zip(sm_count)
            .map(|(blocks, sms)| blocks as f64 / sms as f64);
        let resident = device
            .zip(threads)
            .and_then(|(device, threads)| resident_blocks(device, geometry, threads));
        Self {
            grid: geometry.grid,
            block: geometry.block,
            blocks,
            threads_per_block: threads,
            registers_per_thread: geometry.registers_per_thread.map(u64::from),
            waves: per_sm
                .zip(resident)
                .map(|(per_sm, resident)| per_sm / resident as f64),
            sm_fraction: per_sm.map(|per_sm| per_sm.min(1.0)),
            sm_count,
        }
    }

    /// `None` unless the kernel cannot fill its device.
    pub(crate) fn shortfall(&self) -> Option<String> {
        self.sm_fraction.filter(|&share| share < FILLS_DEVICE)?;
        Some(format!(
            "{} on {} SMs",
            counted(self.blocks? as usize, "block"),
            self.sm_count?
        ))
    }

    pub(crate) fn in_words(&self) -> Option<String> {
        let parts = [
            Some(format!("grid {}", Self::sizes(self.grid?))),
            self.block
                .map(|block| format!("block {}", Self::sizes(block))),
            self.registers_per_thread
                .map(|count| counted(count as usize, "register")),
            self.waves.map(|waves| format!("{} waves", figure(waves))),
            self.shortfall()
                .map(|shortfall| format!("{shortfall} cannot fill the device")),
        ];
        Some(joined(parts.into_iter().flatten(), " · "))
    }

    /// Without the trailing axes of length 1.
    pub(crate) fn sizes(sizes: [u32; 3]) -> String {
        joined(
            &sizes[..=sizes.iter().rposition(|&size| size != 1).unwrap_or(0)],
            "×",
        )
    }
}

/// As `cuda_occupancy.h` has it, but for its finer roundings. AMD's traces do not say enough.
fn resident_blocks(device: &DeviceProperties, geometry: Geometry, threads: u64) -> Option<u64> {
    const WARP: u64 = 32;
    const REGISTER_GRANULE: u64 = 8;
    device.warp_size.filter(|&size| size == WARP)?;
    let most = match device.version? {
        (7, 5) | (8, 6..=8) => 16,
        (8, 9) | (10, 1) | (11, 0) | (12, _) => 24,
        _ => 32,
    };
    let threads = threads.next_multiple_of(WARP);
    let registers = u64::from(geometry.registers_per_thread?)
        .next_multiple_of(REGISTER_GRANULE)
        .checked_mul(threads)?;
    let limits = [
        Some(most),
        Some(device.sm_threads? / threads),
        device.sm_registers?.checked_div(registers),
        device
            .sm_shared_memory_bytes?
            .checked_div(geometry.shared_memory_bytes?.into()),
    ];
    limits
        .into_iter()
        .flatten()
        .min()
        .filter(|&blocks| blocks > 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_scarcest_resource_sets_a_wave() {
        let device = DeviceProperties {
            version: Some((9, 0)),
            sm_count: Some(100),
            warp_size: Some(32),
            sm_threads: Some(2048),
            sm_registers: Some(65536),
            sm_shared_memory_bytes: Some(200_000),
            ..DeviceProperties::default()
        };
        let launch = |blocks, registers, shared| {
            let geometry = Geometry {
                grid: Some([blocks, 1, 1]),
                block: Some([256, 1, 1]),
                registers_per_thread: Some(registers),
                shared_memory_bytes: Some(shared),
            };
            LaunchGeometry::on(Some(&device), geometry)
        };
        let waves = [
            launch(800, 32, 0),
            launch(800, 128, 0),
            launch(800, 32, 150_000),
        ]
        .map(|launch| launch.waves);
        assert_eq!(waves, [Some(1.0), Some(4.0), Some(8.0)]);
        assert_eq!(
            launch(32, 32, 0).shortfall().unwrap(),
            "32 blocks on 100 SMs"
        );
        assert_eq!(launch(96, 32, 0).shortfall(), None);
    }
}
