//! The forward passes of a run, as series of what each piece of work does; and their layers.

mod layers;

pub(crate) use layers::Layer;

use crate::link::{AutogradPass, Links, StepId};
use crate::names::{Family, KernelFacts, Role, Tag};
use crate::run::{Bucket, Iterations, Ledger, ProcessorId};
use crate::trace::{IdVec, NameId, Trace, WorkId};
use rayon::prelude::*;
use std::ops::Range;

/// What a unit does in a transformer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Piece {
    Product,
    Experts,
    Attention,
    Softmax,
    Routing,
    Norm,
    Rotary,
    CacheWrite,
    Activation,
    Collective,
    /// It finishes the unit before it.
    Helper(Family),
    /// Such as an embedding or a loss, which no layer holds.
    Outside,
    Other,
}

/// A kernel with its helpers, or all kernels of one product.
#[derive(Clone)]
pub(crate) struct Unit {
    pub piece: Piece,
    /// Its longest kernel or, on a CPU, its operator.
    pub name: NameId,
    work: Range<usize>,
}

#[derive(Default)]
pub(crate) struct Pass {
    work: Vec<WorkId>,
    pub units: Vec<Unit>,
    pub layers: Vec<Layer>,
}

impl Pass {
    pub fn work_of(&self, unit: usize) -> &[WorkId] {
        &self.work[self.units[unit].work.clone()]
    }

    pub fn work_in(&self, units: Range<usize>) -> impl Iterator<Item = WorkId> + Clone {
        units.flat_map(|unit| self.work_of(unit)).copied()
    }

    pub fn find(
        &self,
        piece: Piece,
        units: Range<usize>,
    ) -> impl DoubleEndedIterator<Item = usize> + Clone {
        units.filter(move |&unit| self.units[unit].piece == piece)
    }
}

pub(crate) struct PassFinder<'a> {
    trace: &'a Trace,
    links: &'a Links,
    ledger: &'a Ledger,
    /// `None` for a kernel of a backward pass.
    pieces: IdVec<NameId, Option<Piece>>,
    /// When iterations begin and tokens are looked up, in order.
    starts: Vec<i64>,
}

impl<'a> PassFinder<'a> {
    pub fn new(
        trace: &'a Trace,
        links: &'a Links,
        ledger: &'a Ledger,
        iterations: &Iterations,
    ) -> Self {
        let of_name = |name: NameId| match (
            ledger.on_gpu.then(|| ledger.kernels.facts(name)).flatten(),
            trace.name(name),
        ) {
            (Some(facts), name) => (!Tag::BackwardKernel.fits(name)).then(|| piece_of(facts, name)),
            (None, name) => Some(if Tag::Softmax.fits(name) {
                Piece::Softmax
            } else {
                Piece::Other
            }),
        };
        let lookups = trace.time_in(&Tag::TokenLookup.among(trace));
        let mut starts: Vec<i64> = lookups.iter().map(|span| span.start).collect();
        starts.extend(iterations.all.iter().map(|iteration| iteration.start));
        starts.sort_unstable();
        Self {
            trace,
            links,
            ledger,
            pieces: trace.symbols.names.ids().iter().map(of_name).collect(),
            starts,
        }
    }

    /// Those of one processor in the wanted steps, in order.
    pub fn passes(
        &self,
        processor: ProcessorId,
        is_wanted: impl Fn(Option<StepId>) -> bool + Sync,
    ) -> Vec<Pass> {
        let ledger = self.ledger;
        let mut series = ledger.work.ids().select(|id| {
            let work = ledger.work.get(id);
            let is_own = work.processor == processor
                && work.bucket.is_timed()
                && work.bucket != Bucket::Transfer;
            (is_own && is_wanted(work.step)).then(|| {
                let node = if ledger.on_gpu {
                    self.trace.events.gpu.get(id).graph_node
                } else {
                    0
                };
                (work.launched, node, work.span.start, id)
            })
        });
        series.par_sort_unstable();
        let mut passes = Vec::new();
        let mut open = Pass::default();
        let mut place = None;
        for (launched, .., id) in series {
            let own_place = Some((
                ledger.work.get(id).step,
                self.starts.partition_point(|&start| start <= launched),
            ));
            let unit = self.unit_of(id);
            if own_place != place || unit.is_none_or(|(piece, _)| piece == Piece::Outside) {
                passes.extend(Some(std::mem::take(&mut open)).filter(|pass| pass.units.len() > 2));
            }
            place = own_place;
            unit.inspect(|&(piece, name)| self.add(&mut open, id, piece, name));
        }
        passes.push(open);
        passes.par_iter_mut().for_each(Pass::find_layers);
        passes.retain(|pass| !pass.layers.is_empty());
        passes
    }

    /// `None` in a backward pass.
    fn unit_of(&self, id: WorkId) -> Option<(Piece, NameId)> {
        let ledger = self.ledger;
        let work = self.ledger.work.get(id);
        let call = work.call.map(|call| ledger.calls.get(call));
        let op = ledger.op_of(self.links, id);
        op.is_none_or(|op| self.links.autograd.phase(op) == AutogradPass::Forward)
            .then_some(())?;
        let price = call.map(|call| &ledger.prices[call.price]);
        let name = if ledger.on_gpu {
            self.trace.events.gpu.get(id).name
        } else {
            price?.name
        };
        let piece = match price
            .filter(|price| price.is_aten)
            .map(|price| price.family)
        {
            _ if work.bucket == Bucket::Communication => Piece::Collective,
            Some(Family::Matmul)
                if call?
                    .kernel
                    .is_none_or(|main| self.pieces[main] != Some(Piece::Experts)) =>
            {
                return Some((Piece::Product, call?.kernel.unwrap_or(name)));
            }
            Some(Family::Attention) => Piece::Attention,
            Some(Family::Norm) => Piece::Norm,
            _ => self.pieces[name]?,
        };
        Some((piece, name))
    }

    fn add(&self, pass: &mut Pass, id: WorkId, piece: Piece, name: NameId) {
        let call = |id| self.ledger.work.get(id).call;
        let is_same_call = pass
            .work
            .last()
            .is_some_and(|&last| call(last).is_some() && call(last) == call(id));
        let is_one_product = || {
            call(id)
                .is_some_and(|call| self.ledger.prices[self.ledger.calls.get(call).price].is_aten)
        };
        pass.work.push(id);
        match (pass.units.last_mut(), piece) {
            (
                Some(
                    last @ Unit {
                        piece: Piece::Product,
                        ..
                    },
                ),
                Piece::Helper(Family::Matmul),
            )
            | (
                Some(
                    last @ Unit {
                        piece: Piece::Attention,
                        ..
                    },
                ),
                Piece::Helper(Family::Attention),
            ) => last.work.end += 1,
            (Some(last), _) if last.piece == piece && is_same_call && is_one_product() => {
                last.work.end += 1
            }
            _ => pass.units.push(Unit {
                piece,
                name,
                work: pass.work.len() - 1..pass.work.len(),
            }),
        }
    }
}

fn piece_of(facts: KernelFacts, name: &str) -> Piece {
    match (facts.family, facts.role) {
        (_, Some(Role::Experts)) => Piece::Experts,
        (family, Some(Role::Helper)) => Piece::Helper(family),
        (Family::Matmul, None) => Piece::Product,
        (Family::Attention, None) => Piece::Attention,
        (_, Some(Role::Routing)) => Piece::Routing,
        (_, Some(Role::Softmax)) => Piece::Softmax,
        (_, Some(Role::Rotary)) => Piece::Rotary,
        (_, Some(Role::Embedding | Role::Sampling | Role::Loss)) => Piece::Outside,
        (family, _) if family == Family::Norm || Tag::GeneratedNorm.fits(name) => Piece::Norm,
        _ if Tag::CacheWriteKernel.fits(name) => Piece::CacheWrite,
        _ if Tag::ActivationKernel.fits(name) => Piece::Activation,
        _ => Piece::Other,
    }
}
