//! Gives a trace without shapes the shapes of another trace of the same program.
//!
//! Recording shapes slows a program down, so a user may record one short trace with shapes and a
//! long one without. A kernel's name and grid do not tell its shapes, since many kernels keep one
//! grid for every size. The kernels around it do: a kernel takes the operator that ran in the other
//! trace between the same kernels, with the same grids.
//!
//! ```text
//! other trace   norm   gemm                gelu   gemm                add
//!                      aten::mm 8×64×256          aten::mm 8×256×64
//!
//! this trace    ...    gelu   gemm   add   ...
//!                             └─ lies between gelu and add, so it is aten::mm 8×256×64
//! ```
//!
//! Wide surroundings are tried before narrow ones. Surroundings that the other trace has around
//! calls that differ are of no use, and a kernel that has only such surroundings gets no shapes.

use super::captured_graph::{CapturedGraph, CapturedOp};
use super::inferred::{CaseId, CostSource, InferredCall, InferredCosts};
use crate::cost::{Context, CostModel, Event, Needs};
use crate::link::{CapturedLaunch, Links, eager_launches};
use crate::run::ledger::ownership::Ownership;
use crate::run::ledger::pricing::{Case, NamedInputs, batch_annotation};
use crate::trace::{Interner, Lookup, NameId, OpId, Trace, WorkId};
use rayon::prelude::*;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::hash::BuildHasher;

/// How many kernels before and after a kernel must agree, strictest first. The one-sided pairs
/// serve kernels near the start or the end of a trace.
const SURROUNDINGS: [(usize, usize); 8] = [
    (128, 128),
    (16, 16),
    (32, 0),
    (0, 32),
    (2, 2),
    (4, 0),
    (0, 4),
    (1, 1),
];

/// The operators of other traces that have shapes, indexed by the kernels around their own.
#[derive(Default)]
pub(crate) struct OtherTraces {
    ops: Vec<KnownOp>,
    /// The kernel at the centre of each digest of surroundings. `None` if that kernel has no
    /// operator, or if kernels that do different work have these same surroundings.
    kernels_by_surroundings: FxHashMap<u64, Option<KnownKernel>>,
}

/// An operator of another trace.
struct KnownOp {
    op: CapturedOp,
    /// A digest of the operator's name, shapes and cost. Operators with equal digests can stand in
    /// for each other.
    digest: u64,
}

/// A kernel of another trace.
#[derive(Clone, Copy)]
struct KnownKernel {
    /// The kernel's operator, as an index into [`OtherTraces::ops`].
    op: usize,
    /// Whether the kernel is the first that its operator launched.
    starts_call: bool,
}

impl OtherTraces {
    /// Indexes the kernels that `trace` ran outside graphs, if the trace has shapes.
    pub(super) fn add(
        &mut self,
        trace: &Trace,
        links: &Links,
        ownership: &Ownership,
        costs: &CostModel,
    ) {
        if !trace.has_shapes() {
            return;
        }
        let launches = eager_launches(trace, links);
        let series = KernelSeries::new(trace, &launches);
        let graph = CapturedGraph::new(trace, links, ownership, &launches);

        let first_op = self.ops.len();
        for op in graph.ops {
            let digest = digest_of_work(&op, costs);
            self.ops.push(KnownOp { op, digest });
        }
        for (position, node) in graph.nodes.iter().enumerate() {
            let starts_call = position == 0 || graph.nodes[position - 1].op != node.op;
            let kernel = node.op.map(|op| KnownKernel {
                op: first_op + op,
                starts_call,
            });
            for surroundings in series.surroundings(position) {
                self.index_kernel(surroundings, kernel);
            }
        }
    }

    /// Notes the kernel that lies in these surroundings, or that the surroundings are ambiguous.
    fn index_kernel(&mut self, surroundings: u64, kernel: Option<KnownKernel>) {
        let entry = self.kernels_by_surroundings.entry(surroundings);
        let known = entry.or_insert(kernel);
        let does_same_work = match (*known, kernel) {
            (Some(earlier), Some(kernel)) => {
                self.ops[earlier.op].digest == self.ops[kernel.op].digest
                    && earlier.starts_call == kernel.starts_call
            }
            _ => false,
        };
        if !does_same_work {
            *known = None;
        }
    }

    /// The kernel of another trace that has the surroundings of the kernel at `position`.
    fn find_kernel(&self, series: &KernelSeries, position: usize) -> Option<KnownKernel> {
        series
            .surroundings(position)
            .find_map(|surroundings| *self.kernels_by_surroundings.get(&surroundings)?)
    }

    /// If `trace` has no shapes, finds some for its kernels outside graphs, and adds them to
    /// `inferred`. The trace gains the names and signatures of the operators that are used.
    pub fn add_shapes_to(
        &self,
        inferred: &mut InferredCosts,
        trace: &mut Trace,
        links: &Links,
        ownership: &Ownership,
    ) {
        if trace.has_shapes() || self.kernels_by_surroundings.is_empty() {
            return;
        }
        let launches = eager_launches(trace, links);
        let series = KernelSeries::new(trace, &launches);
        let known_kernels: Vec<Option<KnownKernel>> = (0..launches.len())
            .into_par_iter()
            .map(|position| self.find_kernel(&series, position))
            .collect();

        let mut import = ShapeImport {
            trace,
            links,
            ownership,
            known_ops: &self.ops,
            cases: &mut inferred.cases,
            imported_cases: FxHashMap::default(),
            cases_of_ops: Vec::new(),
            sources_of_events: inferred.events.entries().to_vec(),
            open_call: None,
        };
        // This loop runs on one thread, so that the ids of cases follow the order of the kernels.
        // Of several cases for one operator, the same one then comes first in every run.
        let mut with_shapes = 0;
        for (launch, known_kernel) in launches.iter().zip(known_kernels) {
            if import.take_shapes(launch, known_kernel) {
                with_shapes += 1;
            }
        }
        inferred.ops = Lookup::new(import.cases_of_ops);
        inferred.events = Lookup::new(import.sources_of_events);
        if !launches.is_empty() {
            inferred.counts.from_other_trace = Some((with_shapes, launches.len() - with_shapes));
        }
    }
}

/// A digest of an operator's name, shapes and cost. Arguments that change none of them are ignored.
fn digest_of_work(op: &CapturedOp, costs: &CostModel) -> u64 {
    let related: Vec<Event> = op.related.iter().map(|event| event.as_event()).collect();
    let context = Context {
        related: &related,
        kernel_dtype: None,
    };
    let cost = costs.evaluate(op.event.as_event(), context);
    FxBuildHasher.hash_one((&op.event.name, op.event.signature.shapes(), cost))
}

/// All that the case of an operator from another trace depends on.
#[derive(PartialEq, Eq, Hash)]
struct CaseKey {
    known_op: usize,
    kernel: NameId,
    batch: Option<NamedInputs>,
}

/// Walks the kernels of the trace without shapes, in order, and notes the shapes that each takes.
struct ShapeImport<'a> {
    trace: &'a mut Trace,
    links: &'a Links,
    ownership: &'a Ownership,
    known_ops: &'a [KnownOp],
    cases: &'a mut Interner<CaseId, Case>,
    imported_cases: FxHashMap<CaseKey, CaseId>,
    /// The results for kernels that have an operator in this trace.
    cases_of_ops: Vec<(OpId, CaseId)>,
    /// The results for kernels that have no operator in this trace.
    sources_of_events: Vec<(WorkId, CostSource)>,
    /// The call of the previous kernel, if that kernel took shapes and has no operator.
    open_call: Option<InferredCall>,
}

impl ShapeImport<'_> {
    /// Gives a launch the shapes of the kernel that it was matched to, and returns whether it
    /// could.
    fn take_shapes(&mut self, launch: &CapturedLaunch, known: Option<KnownKernel>) -> bool {
        let previous_call = self.open_call.take();
        let Some(known) = known else {
            return false;
        };
        let (Some(event), Some(kernel)) = (launch.event, launch.kernel) else {
            return false;
        };
        if let Some(op) = launch.op {
            let payer = self.ownership.owner(op).unwrap_or(op);
            return self.take_shapes_for_op(payer, kernel, known);
        }

        // This trace has no operator here, so the other trace must also say where calls begin.
        let case = self.import_case(known.op, kernel, None);
        let call = if known.starts_call {
            InferredCall {
                first_kernel: event,
                case,
            }
        } else if let Some(call) = previous_call {
            call
        } else {
            return false;
        };
        self.open_call = Some(call);
        let source = CostSource::FromOtherTrace(call);
        self.sources_of_events.push((event, source));
        true
    }

    /// Gives `op` the shapes of the other trace's operator, if that operator has the same name.
    fn take_shapes_for_op(&mut self, op: OpId, kernel: NameId, known: KnownKernel) -> bool {
        let other_op = &self.known_ops[known.op].op;
        if self.trace.op_name(op) != &*other_op.event.name {
            return false;
        }
        let batch = if other_op.needs == Needs::RequestBatch {
            batch_annotation(self.trace, self.links, self.links.tree.annotation(op))
                .map(|annotation| NamedInputs::of(self.trace, annotation))
        } else {
            None
        };
        let case = self.import_case(known.op, kernel, batch);
        self.cases_of_ops.push((op, case));
        true
    }

    fn import_case(
        &mut self,
        known_op: usize,
        kernel: NameId,
        batch: Option<NamedInputs>,
    ) -> CaseId {
        let key = CaseKey {
            known_op,
            kernel,
            batch,
        };
        *self.imported_cases.entry(key).or_insert_with(|| {
            let op = &self.known_ops[known_op].op;
            self.cases.intern(op.import_case(self.trace, kernel, batch))
        })
    }
}

/// A rolling hash over a series of kernels, which gives the digest of any window in constant time.
struct KernelSeries {
    /// At index `n`, the digest of the first `n` kernels: a polynomial in [`Self::BASE`] that has
    /// the kernels' own digests as its coefficients.
    prefix_digests: Vec<u64>,
}

impl KernelSeries {
    /// A large odd number. It is 2⁶⁴ divided by the golden ratio.
    const BASE: u64 = 0x9e37_79b9_7f4a_7c15;

    /// The series of the launches' kernels, each known by its name, grid and block.
    fn new(trace: &Trace, launches: &[CapturedLaunch]) -> Self {
        // The ids of names differ from one trace to the next, so the text is hashed.
        let name_digests = trace.by_name(|name| FxBuildHasher.hash_one(name));
        let events = launches.iter().filter_map(|launch| launch.event);
        Self::from_digests(events.map(|event| {
            let kernel = trace.events.gpu.get(event);
            let geometry = kernel.geometry.map(|id| trace.symbols.geometries[id]);
            let sizes = geometry.map(|geometry| (geometry.grid, geometry.block));
            FxBuildHasher.hash_one((name_digests[kernel.name], sizes))
        }))
    }

    fn from_digests(kernel_digests: impl Iterator<Item = u64>) -> Self {
        let mut prefix: u64 = 0;
        let mut prefix_digests = vec![prefix];
        for digest in kernel_digests {
            prefix = prefix.wrapping_mul(Self::BASE).wrapping_add(digest);
            prefix_digests.push(prefix);
        }
        Self { prefix_digests }
    }

    /// A digest for each of the [`SURROUNDINGS`] of the kernel at `position`, strictest first.
    /// Surroundings that reach beyond the series are left out.
    fn surroundings(&self, position: usize) -> impl Iterator<Item = u64> {
        SURROUNDINGS.into_iter().filter_map(move |(before, after)| {
            let start = position.checked_sub(before)?;
            let window = self.window_digest(start, before + 1 + after)?;
            Some(FxBuildHasher.hash_one((window, before, after)))
        })
    }

    /// The digest of `length` kernels from `start` on, whatever comes before or after them.
    fn window_digest(&self, start: usize, length: usize) -> Option<u64> {
        let up_to_start = self.prefix_digests.get(start)?;
        let up_to_end = self.prefix_digests.get(start + length)?;
        // By the window's end, the earlier kernels have been multiplied by the base `length` times.
        let earlier_kernels = up_to_start.wrapping_mul(Self::BASE.wrapping_pow(length as u32));
        Some(up_to_end.wrapping_sub(earlier_kernels))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_windows_have_equal_digests_wherever_they_lie() {
        let series = KernelSeries::from_digests([7, 1, 2, 3, 9, 1, 2, 3].into_iter());
        assert_eq!(series.window_digest(1, 3), series.window_digest(5, 3));
        assert_ne!(series.window_digest(0, 4), series.window_digest(4, 4));
        assert_eq!(series.window_digest(6, 3), None);
    }

    #[test]
    fn a_kernel_has_only_the_surroundings_that_fit_in_the_series() {
        let series = KernelSeries::from_digests(1..=5);
        // The middle kernel has two on each side, and one on each side.
        assert_eq!(series.surroundings(2).count(), 2);
        // The first kernel has only the four after it.
        assert_eq!(series.surroundings(0).count(), 1);
    }
}
