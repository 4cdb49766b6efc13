//! Catches the configuration of a smaller model than the one that ran, in a trace without shapes.
//!
//! Such a configuration makes every matmul look slow. But kernels can really be slow, so slowness
//! alone proves little. There are three outcomes:
//!
//! | Evidence | Outcome |
//! |---|---|
//! | A matmul is slow, and its grid has many more tiles than its result needs. | Refused |
//! | Even the best of the large matmuls is far slower than libraries are. | Doubted: the MFU is a lower bound |
//! | Neither | Accepted |

use super::Fitter;
use crate::control::Control;
use crate::cost::{Cost, Matrix, Part};
use crate::names::tile_grid_of;
use crate::run::ProcessorId;
use crate::trace::WorkId;
use crate::units::grouped;
use std::collections::BTreeMap;

/// A grid has too many tiles from this many times the number that the configuration needs.
const MIN_EXCESS_OF_TILES: f64 = 1.5;
/// A library splits the inner dimension among blocks only if the result has fewer tiles than this.
const MAX_TILES_OF_SPLIT_MATMUL: u64 = 256;
/// A matmul is slow if it reaches less than this share of the speed that libraries attain.
const MAX_SPEED_OF_SLOW_MATMUL: f64 = 0.6;
/// The configuration is doubted if no large matmul reaches this share of that speed. A model of half
/// the width has a quarter of the weights.
const MAX_SPEED_OF_DOUBTED_MODEL: f64 = 0.45;
/// The time of a matmul whose time at the roof is below this says little about its size.
const MIN_TELLING_TIME_AT_ROOF_NS: f64 = 1000.0;

/// How long one part's matmuls took, and how long libraries take, in nanoseconds.
#[derive(Default)]
struct Times {
    measured: f64,
    attainable: f64,
}

/// The times of the matmuls in all fitted passes.
#[derive(Default)]
pub(super) struct MatmulSpeeds {
    by_part: BTreeMap<Part, Times>,
}

impl Times {
    fn speed(&self) -> f64 {
        self.attainable / self.measured
    }
}

impl MatmulSpeeds {
    /// The share of the attainable speed that the fastest part reaches, if it is so low that the
    /// model may be larger than configured.
    pub fn doubtful_speed(&self) -> Option<f64> {
        // Uneven routing makes experts look fast, so they count only if no dense matmul does.
        let best_speed = self.best_speed(false).or(self.best_speed(true))?;
        (best_speed < MAX_SPEED_OF_DOUBTED_MODEL).then_some(best_speed)
    }

    fn best_speed(&self, of_experts: bool) -> Option<f64> {
        let parts = self.by_part.iter();
        parts
            .filter(|(part, _)| part.is_experts() == of_experts)
            .map(|(_, times)| times.speed())
            .max_by(f64::total_cmp)
    }
}

/// One matmul, as the configuration describes it.
pub(super) struct ConfiguredMatmul<'a> {
    pub part: Part,
    pub rows: u64,
    /// The weights of a dense matmul; `None` for experts.
    pub matrix: Option<Matrix>,
    pub cost: &'a Cost,
    pub kernels: &'a [WorkId],
}

impl Fitter<'_> {
    /// Adds the matmul's time to `speeds`, and checks its grid if it is slow.
    pub(super) fn check_large_enough(
        &self,
        processor: ProcessorId,
        matmul: &ConfiguredMatmul,
        speeds: &mut MatmulSpeeds,
    ) -> Result<(), String> {
        let Ok(device) = &self.ledger.processors[processor].device else {
            return Ok(());
        };
        let cost = matmul.cost;
        let compute = super::checks::least_compute_time(device, cost);
        let memory = cost.byte_count() as f64 / device.memory_gb_s;
        let measured = self.time_of(matmul.kernels) as f64;
        if compute.max(memory) < MIN_TELLING_TIME_AT_ROOF_NS || measured <= 0.0 {
            return Ok(());
        }
        let attainable = device.attainable.matmul(compute, memory, cost.depth);
        let times = speeds.by_part.entry(matmul.part).or_default();
        times.measured += measured;
        times.attainable += attainable;
        if attainable / measured < MAX_SPEED_OF_SLOW_MATMUL {
            self.check_grid(matmul)?;
        }
        Ok(())
    }

    fn check_grid(&self, matmul: &ConfiguredMatmul) -> Result<(), String> {
        let Some(columns) = matmul.matrix.and_then(|matrix| matrix.columns_if_single()) else {
            return Ok(());
        };
        for &kernel in matmul.kernels {
            let Some(geometry) = self.trace.events.gpu.get(kernel).geometry else {
                continue;
            };
            let geometry = self.trace.symbols.geometries[geometry];
            let Some(grid) = tile_grid_of(self.kernel_name(kernel), geometry.grid, geometry.block)
            else {
                continue;
            };
            let needed_tiles = grid.tiles_for(matmul.rows, columns);
            if grid.may_count_splits && needed_tiles < MAX_TILES_OF_SPLIT_MATMUL {
                continue;
            }
            if grid.tiles as f64 >= MIN_EXCESS_OF_TILES * needed_tiles as f64 {
                return Err(format!(
                    "its {} needs {} tiles for {} tokens, but the kernel's grid has {}; is the \
                     model larger, or split less ({})?",
                    matmul.part.name(),
                    grouped(needed_tiles as f64),
                    grouped(matmul.rows as f64),
                    grouped(grid.tiles as f64),
                    Control::TensorParallel
                ));
            }
        }
        Ok(())
    }
}
