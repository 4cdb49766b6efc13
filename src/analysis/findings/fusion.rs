//! Runs of memory-bound operators, which one fused kernel could do by reading their inputs and
//! writing their outputs once.

use super::Finding;
use crate::analysis::Analysis;
use crate::analysis::labels::operation;
use crate::analysis::model::{Bucket, Call, CallId};
use crate::cost::Family;
use crate::link::{Phase, StepId, module_class};
use crate::trace::{FastIndexMap, FrameId, Id, IdVec, NameId, Tensor};
use crate::units::{counted, joined, micros};

/// Sizes are remembered for this many operators back, which keeps long runs linear.
const MEMORY: usize = 64;

#[derive(Clone, PartialEq, Eq, Hash)]
enum Place<'a> {
    /// A module or function all of whose operators are fusable.
    Whole(&'a str),
    /// A run of operators, inside a module if one is known.
    Run(Vec<NameId>, Option<&'a str>),
}

/// Neighbouring calls are in one chain when all of this is equal.
#[derive(Clone, Copy, PartialEq)]
struct Link {
    unit: Option<FrameId>,
    phase: Phase,
    step: Option<StepId>,
    barriers_before: usize,
    in_module: bool,
    is_optimizer: bool,
}

#[derive(Default)]
struct Chains {
    count: u64,
    kernels: u64,
    time: i64,
    floor: f64,
    is_optimizer: bool,
}

impl Analysis {
    /// Also gives the calls of the busiest device that are in no chain.
    pub(super) fn fusion_findings(&self) -> (Vec<Finding>, Vec<CallId>) {
        let processor = self.main_processor();
        let calls: Vec<CallId> =
            self.model.calls.entries().filter(|(_, call)| call.processor == processor).map(|(id, _)| id).collect();
        let Ok(device) = &self.model.processors[processor].device else { return (Vec::new(), calls) };
        let units = self.fusable_frames();
        let unit = |call: &Call| call.op.and_then(|op| units[self.links.stacks.frame[op]?]);
        // A collective or a copy to the host needs its input whole, so no chain crosses one.
        let mut barriers: Vec<i64> = self
            .model
            .work
            .iter()
            .filter(|work| matches!(work.bucket, Bucket::Communication | Bucket::Transfer))
            .map(|work| work.launched)
            .collect();
        barriers.sort_unstable();
        let link = |call: &Call| Link {
            unit: unit(call),
            phase: self.phase(call),
            step: call.step,
            barriers_before: call
                .op
                .map_or(0, |op| barriers.partition_point(|&time| time < self.trace.op(op).span.start)),
            in_module: self.module_of(call).is_some(),
            is_optimizer: self.model.prices[call.price].family == Family::Optimizer,
        };
        let keys: Vec<_> = calls
            .iter()
            .map(|&id| (id, Some(&self.model.calls[id]).filter(|call| self.is_fusable(call)).map(link)))
            .collect();

        let mut found: FastIndexMap<(Place, bool), Chains> = FastIndexMap::default();
        let mut unchained = Vec::new();
        for run in keys.chunk_by(|a, b| a.1.is_some() && a.1 == b.1) {
            // Fusing mere copies saves nothing; they are better avoided.
            let computes =
                |&(id, _): &(CallId, _)| self.model.prices[self.model.calls[id].price].family != Family::DataMovement;
            let Some(Link { unit, phase, is_optimizer, .. }) =
                run[0].1.filter(|_| run.len() > 1 && run.iter().any(computes))
            else {
                unchained.extend(run.iter().map(|&(id, _)| id));
                continue;
            };
            let chain: Vec<&Call> = run.iter().map(|&(id, _)| &self.model.calls[id]).collect();
            let names: Vec<NameId> = chain.iter().map(|call| self.model.prices[call.price].name).collect();
            // The same steps applied to several tensors in turn have an input and an output each.
            let period = (2..=names.len().min(MEMORY))
                .find(|&period| names.len().is_multiple_of(period) && names[period..] == names[..names.len() - period])
                .unwrap_or(names.len());
            let place = match unit {
                Some(frame) => Place::Whole(frame_title(self.trace.name(self.trace.events.frames[frame.index()].name))),
                None => Place::Run(names[..period.min(8)].to_vec(), self.common_class(&chain)),
            };

            let time: i64 = chain.iter().map(|call| call.time).sum();
            let bytes: f64 = chain.chunks(period).map(|part| self.fused_bytes(part)).sum();
            let chains = found.entry((place, phase == Phase::Backward)).or_default();
            chains.count += 1;
            chains.kernels += chain.iter().map(|call| u64::from(call.events.max(1))).sum::<u64>();
            chains.time += time;
            chains.floor += (bytes / device.memory_gb_s).min(time as f64);
            chains.is_optimizer = is_optimizer;
        }
        (
            found
                .iter()
                .map(|((place, is_backward), chains)| self.chain_finding(place, *is_backward, chains))
                .collect(),
            unchained,
        )
    }

    /// Generated kernels and other libraries' fused ones are fused already.
    fn is_fusable(&self, call: &Call) -> bool {
        let price = &self.model.prices[call.price];
        let is_plain = !price.family.is_product() && !matches!(price.family, Family::Compiled | Family::Other);
        is_plain && price.is_aten && self.model.roof(call).is_some_and(|roof| !roof.is_compute_bound())
    }

    /// For each frame, the outermost one around it that runs several operators, all fusable.
    fn fusable_frames(&self) -> IdVec<FrameId, Option<FrameId>> {
        let (stacks, count) = (&self.links.stacks, self.trace.events.frames.len());
        // Saturating counts of fusable calls; `None` once any other is seen.
        let mut inside: IdVec<FrameId, Option<u8>> = IdVec::filled(Some(0), count);
        let innermost = |call: &Call| stacks.frame[call.op?];
        for call in self.model.calls.iter().filter(|call| self.phase(call) != Phase::Backward) {
            let is_fusable = self.is_fusable(call);
            for frame in std::iter::successors(innermost(call), |&frame| stacks.frame_parent[frame]) {
                let updated = inside[frame].filter(|_| is_fusable).map(|calls| (calls + 1).min(2));
                if std::mem::replace(&mut inside[frame], updated) == updated {
                    break;
                }
            }
        }
        let mut units = IdVec::filled(None, count);
        let is_plumbing = self.trace.by_name(|name| name.starts_with("torch/") || name.contains("/torch/"));
        for frame in self.model.calls.iter().filter_map(innermost) {
            let outward = std::iter::successors(Some(frame), |&frame| stacks.frame_parent[frame])
                .take(MEMORY)
                .take_while(|&frame| inside[frame].is_some());
            units[frame] = outward
                .filter(|&frame| inside[frame] == Some(2) && !is_plumbing[self.trace.events.frames[frame.index()].name])
                .last();
        }
        units
    }

    fn common_class(&self, chain: &[&Call]) -> Option<&str> {
        let stacks = &self.links.stacks;
        let last: Vec<_> = stacks.lineage(self.module_of(chain.last()?)).collect();
        let shared = stacks.lineage(self.module_of(chain.first()?)).find(|module| last.contains(module))?;
        Some(module_class(stacks.last_name(&self.trace, shared)))
    }

    /// A trace names no tensors, so sizes stand in: an input the size of an earlier input or
    /// output is taken to be that tensor. This can only lower the floor.
    fn fused_bytes(&self, chain: &[&Call]) -> f64 {
        let mut known: Vec<u64> = Vec::new();
        let (mut total, mut last_written) = (0.0, 0);
        for (position, call) in chain.iter().enumerate() {
            let Some(cost) = self.model.cost(call) else { continue };
            let (read, written) = (cost.read.get().unwrap_or(0), cost.written.get().unwrap_or(0));
            let mut fresh: u64 = 0;
            for tensor in self.trace.symbols.signatures[self.model.prices[call.price].signature].tensors() {
                let bytes = tensor.byte_count().unwrap_or(0);
                let is_known =
                    known.iter().rev().take(MEMORY).any(|&size| size == bytes || (size > bytes && is_slice(tensor)));
                if !is_known && (cost.allocates || bytes != written) {
                    fresh = fresh.saturating_add(bytes);
                }
                known.push(bytes);
            }
            total += (if position == 0 { read } else { fresh.min(read) }) as f64;
            known.push(written);
            last_written = written;
        }
        total + last_written as f64
    }

    fn chain_finding(&self, place: &Place, is_backward: bool, chains: &Chains) -> Finding {
        let name = match place {
            Place::Whole(name) => (*name).to_owned(),
            Place::Run(names, class) => {
                let mut steps: Vec<String> = names.iter().map(|&name| operation(self.trace.name(name))).collect();
                steps.dedup();
                let more = if steps.len() > 3 { "+…" } else { "" };
                format!(
                    "{}{more}{}",
                    joined(steps.iter().take(3), "+"),
                    class.map_or(String::new(), |class| format!(" in {class}"))
                )
            }
        };
        let each = counted(
            (chains.kernels as f64 / chains.count as f64).round() as usize,
            if self.model.on_gpu { "kernel" } else { "operator" },
        );
        let place =
            format!("{name}{}, {each} each", if is_backward && !name.contains("backward") { " backward" } else { "" });
        let advice = match chains.is_optimizer {
            true => "Pass fused=True to the optimizer.",
            false => "Compile this part with torch.compile, or call a fused kernel for it.",
        };
        Finding::new("fusion", place, chains.count, micros(chains.time), chains.floor / 1e3)
            .advising("if fused", advice)
    }
}

/// A module's class, or a function's name.
fn frame_title(frame: &str) -> &str {
    match frame.rsplit_once("): ") {
        Some((_, "forward" | "<module>" | "<lambda>" | "<listcomp>" | "__call__")) => {
            frame.rsplit('/').next().unwrap_or(frame)
        }
        Some((_, function)) => function,
        None => module_class(frame),
    }
}

/// Whether a view skips elements of its storage.
fn is_slice(tensor: &Tensor) -> bool {
    let extent = tensor
        .dims
        .iter()
        .zip(&tensor.strides)
        .map(|(&dim, &stride)| dim.saturating_sub(1) as f64 * stride as f64)
        .sum::<f64>()
        + 1.0;
    extent > tensor.dims.iter().map(|&dim| dim as f64).product()
}
