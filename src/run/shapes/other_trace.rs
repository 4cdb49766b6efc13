//! Gives a trace without shapes those of another, where the same kernels ran in the same order with the same grids.

use super::capture::{CapturedGraph, CapturedOp};
use super::inferred::{Borrowed, CaseId, CostSource, imported};
use crate::cost::{Context, CostModel, Event, Needs};
use crate::link::{CapturedLaunch, Links, eager_launches};
use crate::run::ledger::ownership::Ownership;
use crate::run::ledger::pricing::batch_annotation;
use crate::trace::{Lookup, OpId, Trace, WorkId};
use rayon::prelude::*;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::hash::BuildHasher;

/// How many kernels before and after one must agree, strictest first. A kernel alone proves nothing: many
/// keep one grid for every size.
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

/// A kernel's operator, and whether it is that operator's first.
#[derive(Clone, Copy)]
struct Loan {
    op: usize,
    is_first: bool,
}

/// Operators with shapes, by the kernels around their own.
#[derive(Default)]
pub(crate) struct OtherTrace {
    /// Each with a digest of its shapes and cost.
    ops: Vec<(CapturedOp, u64)>,
    /// `None` where operators that differ have the same surroundings.
    loans: FxHashMap<u64, Option<Loan>>,
}

/// Running digests of a series of kernels, from which that of any stretch follows.
struct Series(Vec<u64>);

impl Series {
    const BASE: u64 = 0x9e37_79b9_7f4a_7c15;

    fn new(trace: &Trace, launches: &[CapturedLaunch]) -> Self {
        let names = trace.by_name(|name| FxBuildHasher.hash_one(name));
        let running =
            launches
                .iter()
                .filter_map(|launch| launch.event)
                .scan(0, |sum: &mut u64, id| {
                    let kernel = trace.events.gpu.get(id);
                    let sizes = kernel
                        .geometry
                        .map(|id| trace.symbols.geometries[id])
                        .map(|sizes| (sizes.grid, sizes.block));
                    *sum = sum
                        .wrapping_mul(Self::BASE)
                        .wrapping_add(FxBuildHasher.hash_one((names[kernel.name], sizes)));
                    Some(*sum)
                });
        Self([0].into_iter().chain(running).collect())
    }

    fn surroundings(&self, place: usize) -> impl Iterator<Item = u64> {
        SURROUNDINGS.into_iter().filter_map(move |(before, after)| {
            let start = self.0.get(place.checked_sub(before)?)?;
            let end = self.0.get(place + after + 1)?;
            let stretch = end.wrapping_sub(
                start.wrapping_mul(Self::BASE.wrapping_pow((before + after + 1) as u32)),
            );
            Some(FxBuildHasher.hash_one((stretch, before, after)))
        })
    }
}

impl OtherTrace {
    pub fn add(&mut self, trace: &Trace, links: &Links, ownership: &Ownership, costs: &CostModel) {
        if !trace.has_shapes() {
            return;
        }
        let launches = eager_launches(trace, links);
        let series = Series::new(trace, &launches);
        let graph = CapturedGraph::new(trace, links, ownership, &launches);
        let first = self.ops.len();
        self.ops
            .extend(graph.ops.iter().map(|op| (op.clone(), digest(op, costs))));
        for (place, &(_, op)) in graph.nodes.iter().enumerate() {
            let is_first = place == 0 || graph.nodes[place - 1].1 != op;
            let loan = op.map(|op| Loan {
                op: first + op,
                is_first,
            });
            let work = |loan: Option<Loan>| loan.map(|loan| (self.ops[loan.op].1, loan.is_first));
            for key in series.surroundings(place) {
                let known = self.loans.entry(key).or_insert(loan);
                *known = known.filter(|_| work(*known) == work(loan));
            }
        }
    }
}

fn digest(op: &CapturedOp, costs: &CostModel) -> u64 {
    let events: Vec<Event> = [&op.event]
        .into_iter()
        .chain(&op.related)
        .map(|(name, signature)| Event { name, signature })
        .collect();
    let cost = costs.evaluate(
        events[0],
        Context {
            related: &events[1..],
            kernel_dtype: None,
        },
    );
    FxBuildHasher.hash_one((&op.event.0, op.event.1.shapes(), cost))
}

impl Borrowed {
    /// The trace gains the lender's names and signatures.
    pub(crate) fn borrow_shapes(
        &mut self,
        trace: &mut Trace,
        links: &Links,
        ownership: &Ownership,
        lender: &OtherTrace,
    ) {
        if trace.has_shapes() || lender.loans.is_empty() {
            return;
        }
        let launches = eager_launches(trace, links);
        let series = Series::new(trace, &launches);
        let loan = |place| {
            series
                .surroundings(place)
                .find_map(|key| *lender.loans.get(&key)?)
        };
        let loans: Vec<Option<Loan>> = (0..launches.len()).into_par_iter().map(loan).collect();

        let (mut of_op, mut of_event): (Vec<(OpId, CaseId)>, _) =
            (Vec::new(), self.of_event.entries().to_vec());
        let mut cases = FxHashMap::default();
        let mut lent = 0;
        // Of the call that the previous kernel was in, if no operator was recorded.
        let mut open: Option<(WorkId, CaseId)> = None;
        for (launch, loan) in launches.iter().zip(loans) {
            let previous = open.take();
            let (Some(loan), Some(event), Some(kernel)) = (loan, launch.event, launch.kernel)
            else {
                continue;
            };
            let theirs = &lender.ops[loan.op].0;
            let own = launch.op.map(|op| ownership.owner.get(op).unwrap_or(op));
            if own.is_some_and(|own| trace.op_name(own) != &*theirs.event.0) {
                continue;
            }
            let range = own
                .filter(|_| theirs.needs == Needs::Batch)
                .and_then(|op| links.tree.annotation(op));
            let batch = batch_annotation(trace, links, range)
                .map(|op| (trace.op(op).name, trace.op(op).signature));
            let case = *cases
                .entry((loan.op, kernel, batch))
                .or_insert_with(|| self.cases.intern(imported(trace, theirs, kernel, batch)));
            match own {
                Some(own) => of_op.push((own, case)),
                None => {
                    open = if loan.is_first {
                        Some((event, case))
                    } else {
                        previous
                    };
                    let Some((first_kernel, case)) = open else {
                        continue;
                    };
                    of_event.push((event, CostSource::Call { first_kernel, case }));
                }
            }
            lent += 1;
        }
        // Ids of cases follow the order of the kernels, so an operator's first case is the same in every run.
        (self.lent, self.of_event) = (Lookup::new(of_op), Lookup::new(of_event));
        self.counts.lending = Some((lent, launches.len() - lent)).filter(|_| !launches.is_empty());
    }
}
