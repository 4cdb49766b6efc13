//! Describes how a kernel was launched, and how well that launch fills its GPU.
//!
//! A GPU runs a kernel's blocks on its streaming multiprocessors (SMs). Each SM holds as many
//! blocks at once as its threads, registers and shared memory allow, and a wave is as many blocks
//! as all SMs hold together. Take 800 blocks of 256 threads, with 128 registers for each thread, on
//! a GPU with 100 SMs:
//!
//! ```text
//! threads     2,048 in an SM / 256 in a block           = 8 blocks
//! registers   65,536 in an SM / (256 × 128) in a block  = 2 blocks, the tighter limit
//! waves       800 blocks / (100 SMs × 2 blocks)         = 4
//! ```

use crate::run::{ProcessorId, View};
use crate::table::{no_column, table_row};
use crate::trace::{DeviceProperties, Geometry, GeometryId};
use crate::units::{bytes, counted, figure, joined, percent};
use serde::Serialize;

/// No GPU allows more threads in one block.
const MAX_THREADS_PER_BLOCK: u64 = 1024;
/// A count of blocks or threads from here on is not believed. Smaller counts fit the signed 64-bit
/// columns of the outputs.
const IMPOSSIBLE_COUNT: u64 = 1 << 62;
/// A kernel fills its GPU if it has blocks for this share of the SMs. The share is below 1 because
/// kernels that keep one block on each SM often leave a few SMs free.
const MIN_SM_FRACTION_TO_FILL: f64 = 0.8;
/// NVIDIA's GPUs schedule threads in warps of this size.
const NVIDIA_WARP_SIZE: u64 = 32;
/// A thread is given its registers in multiples of this number.
const REGISTER_GRANULE: u64 = 8;

table_row! {
    /// The grid and block of a kernel's launch, and how well they fill the GPU. A field is `None`
    /// if the trace does not record what it needs.
    #[derive(Clone, Copy, Debug, Default, Serialize)]
    #[non_exhaustive]
    pub struct LaunchGeometry {
        /// The number of blocks along each axis of the grid.
        pub grid: Option<[u32; 3]>,
        /// The number of threads along each axis of one block.
        pub block: Option<[u32; 3]>,
        /// The number of blocks in the whole grid.
        pub blocks: Option<u64>,
        /// The number of threads in one block.
        pub threads_per_block: Option<u64>,
        /// The number of registers that the compiler gave each thread.
        pub registers_per_thread: Option<u64>,
        /// The number of blocks, divided by the number that the GPU can hold at once. AMD's traces
        /// do not record enough to tell.
        pub waves: Option<f64>,
        /// The share of the GPU's streaming multiprocessors (SMs) that can get a block, from 0 to
        /// 1.
        pub sm_fraction: Option<f64>,
        /// The number of SMs that the GPU has.
        #[serde(skip)]
        pub(crate) sm_count: Option<u64>,
        #[serde(skip)]
        pub(crate) shared_memory_bytes: Option<u64>,
        #[serde(skip)]
        pub(crate) occupancy: Option<Occupancy>,
    }
}
no_column!([u32; 3]);

/// The theoretical occupancy: how many of an SM's threads a kernel's blocks can use at once.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Occupancy {
    blocks_per_sm: u64,
    pub fraction: f64,
    /// The resource that allows no more blocks. It is `None` at full occupancy.
    pub limit: Option<&'static str>,
}

impl LaunchGeometry {
    /// Describes a launch on one of the view's processors. Without a `geometry`, nothing is known.
    pub(crate) fn of(view: &View, processor: ProcessorId, geometry: Option<GeometryId>) -> Self {
        let Some(geometry) = geometry else {
            return Self::default();
        };
        let gpu = view.processor(processor).gpu;
        let device = gpu.and_then(|gpu| view.trace.metadata.properties_of(gpu));
        Self::on_device(device, view.trace.symbols.geometries[geometry])
    }

    fn on_device(device: Option<&DeviceProperties>, geometry: Geometry) -> Self {
        let blocks = geometry.grid.and_then(count_over_axes);
        let threads_per_block = geometry.block.and_then(count_over_axes);
        // Some ROCm versions write all threads of the launch as its block, and the block as its
        // grid. An impossibly large block gives that away, and then neither can be trusted.
        if threads_per_block.is_some_and(|threads| threads > MAX_THREADS_PER_BLOCK) {
            return Self::default();
        }
        let mut launch = Self {
            grid: geometry.grid,
            block: geometry.block,
            blocks,
            threads_per_block,
            registers_per_thread: geometry.registers_per_thread.map(u64::from),
            shared_memory_bytes: geometry.shared_memory_bytes.map(u64::from),
            ..Self::default()
        };

        let Some(device) = device else {
            return launch;
        };
        launch.sm_count = device.sm_count.filter(|&count| count > 0);
        if let Some(blocks) = blocks
            && let Some(sm_count) = launch.sm_count
        {
            let blocks_per_sm = blocks as f64 / sm_count as f64;
            launch.sm_fraction = Some(blocks_per_sm.min(1.0));
            launch.occupancy =
                threads_per_block.and_then(|threads| occupancy(device, geometry, threads));
            if let Some(occupancy) = launch.occupancy {
                launch.waves = Some(blocks_per_sm / occupancy.blocks_per_sm as f64);
            }
        }
        launch
    }

    /// Words such as `32 blocks on 100 SMs` for a kernel that has too few blocks to fill its GPU.
    /// Returns `None` if it has enough, or if that is unknown.
    pub(crate) fn shortfall(&self) -> Option<String> {
        if self.sm_fraction? >= MIN_SM_FRACTION_TO_FILL {
            return None;
        }
        let blocks = counted(self.blocks? as usize, "block");
        Some(format!("{blocks} on {} SMs", self.sm_count?))
    }

    /// One line with all that is known about the launch. Returns `None` without a grid.
    pub(crate) fn in_words(&self) -> Option<String> {
        let mut parts = vec![format!("grid {}", Self::sizes(self.grid?))];
        if let Some(block) = self.block {
            parts.push(format!("block {}", Self::sizes(block)));
        }
        if let Some(registers) = self.registers_per_thread {
            parts.push(counted(registers as usize, "register"));
        }
        if let Some(shared_bytes) = self.shared_memory_bytes {
            parts.push(format!("{} of shared memory", bytes(shared_bytes)));
        }
        if let Some(Occupancy {
            fraction, limit, ..
        }) = self.occupancy
        {
            let mut words = format!("occupancy at most {}", percent(fraction));
            if let Some(limit) = limit {
                words += &format!(", limited by {limit}");
            }
            parts.push(words);
        }
        if let Some(waves) = self.waves {
            parts.push(format!("{} waves", figure(waves)));
        }
        if let Some(shortfall) = self.shortfall() {
            parts.push(format!("{shortfall} cannot fill the device"));
        }
        Some(parts.join(" · "))
    }

    /// Writes a grid or block without its trailing axes of length 1, so `[8, 4, 1]` reads `8×4`.
    pub(crate) fn sizes(sizes: [u32; 3]) -> String {
        let last_axis = sizes.iter().rposition(|&size| size != 1).unwrap_or(0);
        joined(&sizes[..=last_axis], "×")
    }
}

/// Multiplies the three axes of a grid or block. Returns `None` for a count that no launch has.
fn count_over_axes([x, y, z]: [u32; 3]) -> Option<u64> {
    let count = (u64::from(x) * u64::from(y)).checked_mul(u64::from(z))?;
    if count == 0 || count >= IMPOSSIBLE_COUNT {
        return None;
    }
    Some(count)
}

/// How many of a kernel's blocks one SM can hold at once. The rules are those of CUDA's
/// `cuda_occupancy.h`, without its finer roundings. AMD's traces do not record enough for them.
fn occupancy(
    device: &DeviceProperties,
    geometry: Geometry,
    threads_per_block: u64,
) -> Option<Occupancy> {
    if device.warp_size != Some(NVIDIA_WARP_SIZE) {
        return None;
    }
    // The hardware's own limit depends on the compute capability.
    let most_blocks: u64 = match device.version? {
        (7, 5) | (8, 6..=8) => 16,
        (8, 9) | (10, 1) | (11, 0) | (12, _) => 24,
        _ => 32,
    };
    let sm_threads = device.sm_threads?;
    let threads = threads_per_block.next_multiple_of(NVIDIA_WARP_SIZE);
    let registers = u64::from(geometry.registers_per_thread?)
        .next_multiple_of(REGISTER_GRANULE)
        .checked_mul(threads)?;
    let shared_memory_bytes = u64::from(geometry.shared_memory_bytes?);

    // A division fails for a kernel that uses none of a resource, which then sets no limit.
    let limits = [
        ("the block's size", sm_threads.checked_div(threads)),
        ("registers", device.sm_registers?.checked_div(registers)),
        (
            "shared memory",
            device
                .sm_shared_memory_bytes?
                .checked_div(shared_memory_bytes),
        ),
        ("the number of blocks", Some(most_blocks)),
    ];
    let known_limits = limits
        .into_iter()
        .filter_map(|(name, blocks)| Some((name, blocks?)));
    let (limit, blocks_per_sm) = known_limits.min_by_key(|&(_, blocks)| blocks)?;
    if blocks_per_sm == 0 {
        return None;
    }
    let is_full = blocks_per_sm * threads == sm_threads;
    Some(Occupancy {
        blocks_per_sm,
        fraction: (blocks_per_sm * threads) as f64 / sm_threads as f64,
        limit: if is_full { None } else { Some(limit) },
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Launches blocks of 256 threads on a GPU with 100 SMs.
    fn launch(blocks: u32, registers_per_thread: u32, shared_memory_bytes: u32) -> LaunchGeometry {
        let device = DeviceProperties {
            version: Some((9, 0)),
            sm_count: Some(100),
            warp_size: Some(32),
            sm_threads: Some(2048),
            sm_registers: Some(65536),
            sm_shared_memory_bytes: Some(200_000),
            ..DeviceProperties::default()
        };
        let geometry = Geometry {
            grid: Some([blocks, 1, 1]),
            block: Some([256, 1, 1]),
            registers_per_thread: Some(registers_per_thread),
            shared_memory_bytes: Some(shared_memory_bytes),
        };
        LaunchGeometry::on_device(Some(&device), geometry)
    }

    #[test]
    fn the_scarcest_resource_sets_a_wave() {
        // An SM has threads for 8 blocks, registers for 2, and shared memory for 1.
        assert_eq!(launch(800, 32, 0).waves, Some(1.0));
        assert_eq!(launch(800, 128, 0).waves, Some(4.0));
        assert_eq!(launch(800, 32, 150_000).waves, Some(8.0));
    }

    #[test]
    fn a_kernel_may_leave_a_few_sms_free() {
        assert_eq!(
            launch(32, 32, 0).shortfall().unwrap(),
            "32 blocks on 100 SMs"
        );
        assert_eq!(launch(96, 32, 0).shortfall(), None);
    }

    #[test]
    fn only_trailing_axes_of_length_one_are_left_out() {
        assert_eq!(LaunchGeometry::sizes([8, 4, 1]), "8×4");
        assert_eq!(LaunchGeometry::sizes([1, 1, 4]), "1×1×4");
        assert_eq!(LaunchGeometry::sizes([1, 1, 1]), "1");
    }
}
