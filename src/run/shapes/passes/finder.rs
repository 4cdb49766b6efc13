//! Cuts a processor's work into forward passes, and each pass into units.
//!
//! The work is read in the order of its launch. A new pass begins with each step, each iteration of
//! a serving engine and each lookup of tokens. A kernel that no layer holds begins one too, and the
//! work of a backward pass ends one:
//!
//! ```text
//! embedding  layer  layer  layer  head  |  loss  |  backward ...  |  embedding  layer ...
//! └───────────── pass ───────────────┘    no layers   left out       └───── pass ──────
//! ```

use super::{Pass, PassUnit, Piece};
use crate::link::{AutogradPass, Links, MarkedPhase, StepId};
use crate::names::{Family, KernelFacts, Role, Tag};
use crate::run::{Bucket, Iterations, Ledger, ProcessorId};
use crate::trace::{IdVec, NameId, Trace, WorkId};
use rayon::prelude::*;

/// A series of fewer units than this cannot hold layers, and is dropped at once.
const MIN_UNITS_PER_PASS: usize = 3;

/// Finds the forward passes in a ledger.
pub(crate) struct PassFinder<'a> {
    trace: &'a Trace,
    links: &'a Links,
    ledger: &'a Ledger,
    /// What each name says that its work does. `None` for a kernel of a backward pass.
    piece_by_name: IdVec<NameId, Option<Piece>>,
    /// The times at which an iteration begins or tokens are looked up, in order.
    pass_starts: Vec<i64>,
}

/// A piece of work, as a key that sorts by the order in which the program asked for the work.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct LaunchedWork {
    launched: i64,
    /// All kernels of a CUDA graph have one launch, and are ordered by their nodes where recorded.
    graph_node: u32,
    start: i64,
    id: WorkId,
}

/// A period that no pass reaches beyond.
#[derive(Clone, Copy, PartialEq)]
struct Period {
    step: Option<StepId>,
    /// How many of the [`PassFinder::pass_starts`] have gone by.
    starts_passed: usize,
}

/// What a piece of work does, and the name that its unit will have.
#[derive(Clone, Copy)]
struct NamedPiece {
    piece: Piece,
    name: NameId,
}

impl<'a> PassFinder<'a> {
    pub fn new(
        trace: &'a Trace,
        links: &'a Links,
        ledger: &'a Ledger,
        iterations: &Iterations,
    ) -> Self {
        let names = trace.symbols.names.ids().iter();
        let piece_by_name = names
            .map(|name| piece_of_name(trace.name(name), ledger.kernels.facts(name)))
            .collect();

        let token_lookups = trace.time_in(&Tag::TokenLookup.among(trace));
        let mut pass_starts: Vec<i64> = token_lookups.iter().map(|span| span.start).collect();
        pass_starts.extend(iterations.all.iter().map(|iteration| iteration.start));
        pass_starts.sort_unstable();
        Self {
            trace,
            links,
            ledger,
            piece_by_name,
            pass_starts,
        }
    }

    /// The passes with layers that one processor ran in the wanted steps, in order.
    pub fn passes(
        &self,
        processor: ProcessorId,
        is_wanted_step: impl Fn(Option<StepId>) -> bool + Sync,
    ) -> Vec<Pass> {
        let work = self.work_in_launch_order(processor, is_wanted_step);
        let mut passes = self.cut_into_passes(work);
        passes.par_iter_mut().for_each(Pass::find_layers);
        passes.retain(|pass| !pass.layers.is_empty());
        passes
    }

    /// The processor's computing and communication in the wanted steps.
    fn work_in_launch_order(
        &self,
        processor: ProcessorId,
        is_wanted_step: impl Fn(Option<StepId>) -> bool + Sync,
    ) -> Vec<LaunchedWork> {
        let mut selected = self.ledger.work.ids().select(|id| {
            let work = self.ledger.work.get(id);
            let is_wanted = work.processor == processor
                && work.bucket.is_timed()
                && work.bucket != Bucket::Transfer
                && is_wanted_step(work.step);
            if !is_wanted {
                return None;
            }
            let graph_node = if self.ledger.on_gpu {
                self.trace.events.gpu.get(id).graph_node
            } else {
                0
            };
            Some(LaunchedWork {
                launched: work.launched,
                graph_node,
                start: work.span.start,
                id,
            })
        });
        selected.par_sort_unstable();
        selected
    }

    /// Groups the work into passes that have their units, but no layers yet.
    fn cut_into_passes(&self, work: Vec<LaunchedWork>) -> Vec<Pass> {
        let mut passes = Vec::new();
        let mut open_pass = Pass::default();
        let mut previous_period = None;
        for LaunchedWork { launched, id, .. } in work {
            let period = Period {
                step: self.ledger.work.get(id).step,
                starts_passed: self.pass_starts.partition_point(|&start| start <= launched),
            };
            let forward_work = self.classify(id);
            let ends_pass = previous_period != Some(period)
                || forward_work.is_none_or(|work| work.piece == Piece::Outside);
            if ends_pass {
                let finished = std::mem::take(&mut open_pass);
                if finished.units.len() >= MIN_UNITS_PER_PASS {
                    passes.push(finished);
                }
            }
            if let Some(named_piece) = forward_work {
                self.append(&mut open_pass, id, named_piece);
            }
            previous_period = Some(period);
        }
        passes.push(open_pass);
        passes
    }

    /// What a piece of work does. `None` for the work of a backward pass, and for a CPU's
    /// collectives, which have no name to go by.
    fn classify(&self, id: WorkId) -> Option<NamedPiece> {
        let ledger = self.ledger;
        if let Some(op) = ledger.op_of(self.links, id)
            && self.links.autograd.pass(op) != AutogradPass::Forward
        {
            return None;
        }
        if self.links.graph_marks.of(id).phase != MarkedPhase::OfLaunch {
            return None;
        }
        let work = ledger.work.get(id);
        let call = work.call.map(|call| ledger.calls.get(call));
        let price = call.map(|call| &ledger.prices[call.price]);
        let name = if ledger.on_gpu {
            self.trace.events.gpu.get(id).name
        } else {
            price?.name
        };
        if work.bucket == Bucket::Communication {
            let piece = Piece::Collective;
            return Some(NamedPiece { piece, name });
        }

        // One of PyTorch's own operators does one thing, so it says what all of its kernels do. A
        // custom operator may hold a whole block, and its kernels are judged by their names.
        let aten_family = match price {
            Some(price) if price.is_aten => Some(price.family),
            _ => None,
        };
        let main_kernel = call.and_then(|call| call.kernel);
        let runs_experts =
            main_kernel.is_some_and(|kernel| self.piece_by_name[kernel] == Some(Piece::Experts));
        let piece = match aten_family {
            Some(Family::Matmul) if !runs_experts => {
                // A matmul is known by its main kernel, even if it begins with a memset.
                return Some(NamedPiece {
                    piece: Piece::Matmul,
                    name: main_kernel.unwrap_or(name),
                });
            }
            Some(Family::Attention) => Piece::Attention,
            Some(Family::Norm) => Piece::Norm,
            _ => self.piece_by_name[name]?,
        };
        Some(NamedPiece { piece, name })
    }

    /// Adds work to the pass: to its last unit if the work continues that unit, or as a new unit.
    fn append(&self, pass: &mut Pass, id: WorkId, NamedPiece { piece, name }: NamedPiece) {
        let position = pass.work.len();
        pass.work.push(id);
        if let Some(last_unit) = pass.units.last_mut() {
            let previous_work = pass.work[position - 1];
            let continues_unit = is_helper_of(piece, last_unit.piece)
                || (piece == last_unit.piece && self.are_in_one_aten_call(previous_work, id));
            if continues_unit {
                last_unit.work.end += 1;
                return;
            }
        }
        pass.units.push(PassUnit {
            piece,
            name,
            work: position..position + 1,
        });
    }

    /// Whether both pieces of work belong to the same call of one of PyTorch's own operators.
    fn are_in_one_aten_call(&self, first: WorkId, second: WorkId) -> bool {
        let ledger = self.ledger;
        let Some(call) = ledger.work.get(first).call else {
            return false;
        };
        ledger.work.get(second).call == Some(call)
            && ledger.prices[ledger.calls.get(call).price].is_aten
    }
}

/// Whether `piece` only finishes the work of `previous`, as a split-K reduction does for a matmul.
fn is_helper_of(piece: Piece, previous: Piece) -> bool {
    match piece {
        Piece::Helper(Family::Matmul) => previous == Piece::Matmul,
        Piece::Helper(Family::Attention) => previous == Piece::Attention,
        _ => false,
    }
}

/// What a name alone says that its work does. `kernel_facts` is `None` for an operator's name. The
/// result is `None` for a kernel of a backward pass.
fn piece_of_name(name: &str, kernel_facts: Option<KernelFacts>) -> Option<Piece> {
    match kernel_facts {
        Some(_) if Tag::BackwardKernel.fits(name) => None,
        Some(facts) => Some(piece_of_kernel(name, facts)),
        None if Tag::Softmax.fits(name) => Some(Piece::Softmax),
        None => Some(Piece::Other),
    }
}

fn piece_of_kernel(name: &str, facts: KernelFacts) -> Piece {
    // A generated kernel or a norm may be named after the linear attention that it borders on.
    let only_borders = facts.family == Family::Norm || Tag::InductorKernel.fits(name);
    if Tag::LinearAttentionKernel.fits(name) && !only_borders {
        return Piece::LinearAttention;
    }
    match facts.role {
        Some(Role::Experts) => Piece::Experts,
        Some(Role::Helper) => Piece::Helper(facts.family),
        Some(Role::Routing) => Piece::Routing,
        Some(Role::Softmax) => Piece::Softmax,
        Some(Role::Rotary) => Piece::Rotary,
        Some(Role::Embedding | Role::Sampling | Role::Loss) => Piece::Outside,
        None if facts.family == Family::Matmul => Piece::Matmul,
        None if facts.family == Family::Attention => Piece::Attention,
        _ if facts.family == Family::Norm || Tag::GeneratedNorm.fits(name) => Piece::Norm,
        _ if Tag::CacheWriteKernel.fits(name) => Piece::CacheWrite,
        _ if Tag::ActivationKernel.fits(name) => Piece::Activation,
        _ => Piece::Other,
    }
}
