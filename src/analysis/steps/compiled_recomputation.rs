//! Finds the recomputation inside compiled backward graphs, which MFU must leave out.
//!
//! `torch.compile` runs recomputed operators with gradients off, so they look like any other
//! backward work. Two things still show them:
//!
//! - A recomputed call has exactly the inputs of a forward call, down to the strides. So only such
//!   *lookalikes* can be recomputation.
//! - A forward matmul has at most two gradients, each with as many FLOPs as itself. Any further
//!   matmul of that size must be recomputation. Attention and convolutions have backward operators
//!   of their own, so all of their lookalikes are.
//!
//! ```text
//! matmuls of one size   forward   backward   lookalikes   recomputed
//! no checkpointing         12        24           0       none
//! checkpointing            12        36          12       36 - 2 · 12 = 12
//! frozen weights too       12        24          12       from 0 to 12, so MFU is an upper bound
//! ```

use crate::link::{AutogradPass, StepId};
use crate::names::{Family, Tag};
use crate::parallel::Merge;
use crate::run::{Call, CallId, Phase, PriceId, ProcessorId, View};
use crate::trace::FastIndexMap;

/// A forward matmul has one gradient for each of its two operands.
const MAX_GRADIENTS_PER_MATMUL: u64 = 2;

/// What the compiled backward graphs of one step recompute.
#[derive(Clone, Copy, Default)]
pub(super) struct Recomputation {
    /// The nanoseconds of the calls that are certainly recomputed.
    pub time: i64,
    pub matmul_flops: u64,
    /// The nanoseconds that those FLOPs need at their peaks.
    pub time_at_peak: f64,
    /// The FLOPs of further calls that may or may not be recomputed.
    pub doubtful_matmul_flops: u64,
}

/// The calls with one price in one step.
#[derive(Default)]
struct Calls {
    forward: u64,
    backward: u64,
    /// The part of `backward` that is inside a compiled graph, and its time in nanoseconds.
    in_compiled_backward: u64,
    time_in_compiled_backward: i64,
    example: Option<CallId>,
}

impl Merge for Calls {
    fn merge(&mut self, later: Self) {
        self.forward += later.forward;
        self.backward += later.backward;
        self.in_compiled_backward += later.in_compiled_backward;
        self.time_in_compiled_backward += later.time_in_compiled_backward;
        self.example = self.example.or(later.example);
    }
}

/// The matmuls of one size in one step. Gradients have their forward matmul's FLOPs.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct SizeInStep {
    processor: ProcessorId,
    step: Option<StepId>,
    family: Family,
    matmul_flops: u64,
}

type CallsByPrice = FastIndexMap<PriceId, Calls>;

/// The recomputation in each step of each processor. A step without any has no entry.
pub(super) fn by_step(view: &View) -> FastIndexMap<(ProcessorId, Option<StepId>), Recomputation> {
    let mut found: FastIndexMap<_, Recomputation> = FastIndexMap::default();
    for (size, by_price) in count_calls(view) {
        let forward = forward_matmuls(&by_price);
        let backward: u64 = by_price.values().map(|calls| calls.backward).sum();
        let mut unexplained = if size.family == Family::Matmul {
            backward.saturating_sub(MAX_GRADIENTS_PER_MATMUL * forward)
        } else {
            u64::MAX
        };
        for calls in by_price.values() {
            let lookalikes = calls.in_compiled_backward.min(calls.forward);
            if lookalikes > 0
                && let Some(example) = calls.example
            {
                let certain = lookalikes.min(unexplained);
                unexplained -= certain;
                let step = found.entry((size.processor, size.step)).or_default();
                step.add_certain(view, &view.call(example), calls, certain, size.matmul_flops);
                let doubtful = size.matmul_flops.saturating_mul(lookalikes - certain);
                step.doubtful_matmul_flops = step.doubtful_matmul_flops.saturating_add(doubtful);
            }
        }
    }
    found
}

/// How many forward matmuls of one size there were. Some may have run in hand-written kernels, which
/// have no cost. Those still show, since each gives one gradient of each shape.
fn forward_matmuls(by_price: &CallsByPrice) -> u64 {
    let seen = by_price.values().map(|calls| calls.forward).sum();
    let gradients = by_price.values().filter(|calls| calls.forward == 0);
    gradients.map(|calls| calls.backward).fold(seen, u64::max)
}

impl Recomputation {
    /// Adds `count` of the `calls`, each of which is like `example` and has `flops`.
    fn add_certain(&mut self, view: &View, example: &Call, calls: &Calls, count: u64, flops: u64) {
        let share = count as f64 / calls.in_compiled_backward as f64;
        self.time += (calls.time_in_compiled_backward as f64 * share).round() as i64;
        self.matmul_flops = self
            .matmul_flops
            .saturating_add(flops.saturating_mul(count));
        if let Some(roof) = view.roof_of(example, flops, 0) {
            self.time_at_peak += roof.compute * count as f64;
        }
    }
}

fn count_calls(view: &View) -> FastIndexMap<SizeInStep, CallsByPrice> {
    let trace = &view.trace;
    let compiled_backward = trace.time_in(&Tag::CompiledBackward.among(trace));
    if compiled_backward.hull().is_none() {
        return FastIndexMap::default();
    }
    view.fold_calls(
        |sizes: &mut FastIndexMap<SizeInStep, CallsByPrice>, id, call| {
            let matmul_flops = view.cost(call).map_or(0, |cost| cost.matmul_flop_count());
            // What eager checkpointing runs again is known already.
            if matmul_flops == 0 || view.autograd_pass(call) == AutogradPass::Recompute {
                return;
            }
            let size = SizeInStep {
                processor: call.processor,
                step: call.step,
                family: view.price(call.price).family,
                matmul_flops,
            };
            let calls = sizes
                .entry(size)
                .or_default()
                .entry(call.price)
                .or_default();
            calls.example.get_or_insert(id);
            if call.phase == Phase::Forward {
                calls.forward += 1;
            } else if call.phase == Phase::Backward {
                calls.backward += 1;
                if call
                    .op
                    .is_some_and(|op| compiled_backward.has(trace.op(op).span.start))
                {
                    calls.in_compiled_backward += 1;
                    calls.time_in_compiled_backward += call.time;
                }
            }
        },
    )
}
