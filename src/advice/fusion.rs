//! What one fused kernel could save on a chain, by reading its inputs and writing its outputs once.

use super::chains::{ChainFinder, Link};
use super::done::Done;
use super::{Finding, FindingKind};
use crate::cost::Family;
use crate::link::AutogradPass;
use crate::names::{Tag, frame_title, kernel_operation, operation, optimizer_passes};
use crate::parallel::{Merge, merged};
use crate::run::{Call, CallId, View};
use crate::trace::{FastIndexMap, Ids, Marks, NameId, Tensor};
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

#[derive(Default)]
struct Chains {
    count: u64,
    kernels: u64,
    time: i64,
    floor: f64,
    attainable: f64,
    calls: Vec<CallId>,
    is_optimizer: bool,
    /// Some floor rests on times, for want of bytes.
    is_estimated: bool,
}

impl Merge for Chains {
    fn merge(&mut self, later: Self) {
        self.count += later.count;
        self.kernels += later.kernels;
        self.time += later.time;
        self.floor += later.floor;
        self.attainable += later.attainable;
        self.calls.extend(later.calls);
        self.is_optimizer = later.is_optimizer;
        self.is_estimated |= later.is_estimated;
    }
}

/// Marks the calls that the findings cover.
pub(super) fn fusion_findings(view: &View, chained: &Marks<CallId>, done: Done) -> Vec<Finding> {
    let is_library_op = Tag::LibraryOp.among(&view.trace);
    let outermost_op = |call: &Call| {
        let around = view
            .links
            .tree
            .lineage(call.op.filter(|_| !call.is_replayed));
        around
            .filter(|&op| is_library_op[view.trace.op(op).name])
            .last()
    };
    let finder = ChainFinder::new(view, chained.snapshot());
    let found = merged(&view.call_ids().pieces(), &|piece: Ids<CallId>| {
        let mut found: FastIndexMap<(Place, bool), Chains> = FastIndexMap::default();
        finder.for_each_in(piece, |link, ids| {
            let chain: Vec<Call> = ids.iter().map(|&id| view.call(id)).collect();
            // Fusing mere copies saves nothing; they are better avoided.
            let computes = chain
                .iter()
                .any(|call| view.family(call) != Family::DataMovement);
            let [first, last] =
                [chain.first(), chain.last()].map(|call| call.and_then(outermost_op));
            // The inside of one operator is its library's to fuse.
            if computes && (first.is_none() || first != last) {
                let (place, chains) = measure_chain(view, link, &chain);
                found
                    .entry((place, link.phase == AutogradPass::Backward))
                    .or_default()
                    .merge(Chains {
                        calls: ids.to_vec(),
                        ..chains
                    });
                ids.iter().for_each(|&id| chained.set(id));
            }
        });
        found
    });
    found
        .iter()
        .map(|((place, is_backward), chains)| {
            chain_finding(view, place, *is_backward, chains, done)
        })
        .collect()
}

fn measure_chain<'a>(view: &'a View, link: Link, chain: &[Call]) -> (Place<'a>, Chains) {
    let names: Vec<NameId> = chain
        .iter()
        .map(|call| view.price(call.price).name)
        .collect();
    // The same steps applied to several tensors in turn have an input and an output each.
    let period = (2..=names.len().min(MEMORY))
        .find(|&period| {
            names.len().is_multiple_of(period) && names[period..] == names[..names.len() - period]
        })
        .unwrap_or(names.len());
    let place = match link.unit {
        Some(frame) => Place::Whole(frame_title(
            view.trace.name(view.trace.events.frames.get(frame).name),
        )),
        None => Place::Run(names[..period.min(8)].to_vec(), common_class(view, chain)),
    };
    let time: i64 = chain.iter().map(|call| call.time).sum();
    let kernels = chain.iter().map(|call| u64::from(call.events.max(1))).sum();
    let has_bytes = chain.iter().all(|call| view.cost(call).is_some());
    let device = view.processors()[chain[0].processor]
        .device
        .as_ref()
        .ok()
        .filter(|_| has_bytes);
    let floor = match device {
        Some(device) => least_traffic(view, link, chain, period) / device.memory_gb_s,
        // A fused kernel moves about as much as the largest of those that it replaces.
        None => chain
            .chunks(period)
            .filter_map(|part| part.iter().map(|call| call.time).max())
            .sum::<i64>() as f64,
    };
    let fused_kernels = (chain.len() / period) as f64;
    let attainable = device.map_or(floor, |device| {
        fused_kernels * device.attainable.streaming(0.0, floor / fused_kernels)
    });
    let is_optimizer = link.optimizer.is_some();
    let is_estimated = device.is_none();
    (
        place,
        Chains {
            count: 1,
            kernels,
            time,
            floor: floor.min(time as f64),
            attainable,
            calls: Vec::new(),
            is_optimizer,
            is_estimated,
        },
    )
}

fn least_traffic(view: &View, link: Link, chain: &[Call], period: usize) -> f64 {
    let bytes: f64 = chain
        .chunks(period)
        .map(|part| fused_bytes(view, part))
        .sum();
    let passes = link
        .optimizer
        .map(|range| optimizer_passes(view.trace.name(range)));
    passes.map_or(bytes, |passes| {
        bytes.max(optimizer_bytes(view, chain, passes))
    })
}

/// An optimizer's states are all one size, so sizes would take them for one tensor. Each of its operators passes
/// over the parameters at least once, so the one that writes least on its own bounds their size from above.
fn optimizer_bytes(view: &View, chain: &[Call], passes: u64) -> f64 {
    let mut written: FastIndexMap<NameId, f64> = FastIndexMap::default();
    for (call, cost) in chain
        .iter()
        .filter_map(|call| Some((call, view.cost(call)?)))
    {
        *written.entry(view.price(call.price).name).or_default() +=
            cost.written.get().unwrap_or(0) as f64;
    }
    // Step counters are written too, and are nothing beside the parameters.
    let most = written.values().copied().fold(0.0, f64::max);
    passes as f64
        * written
            .into_values()
            .filter(|&bytes| bytes > most / 8.0)
            .fold(most, f64::min)
}

fn common_class<'a>(view: &'a View, chain: &[Call]) -> Option<&'a str> {
    let paths = &view.links.stacks.paths;
    let last: Vec<_> = paths.lineage(view.module_of(chain.last()?)).collect();
    let shared = paths
        .lineage(view.module_of(chain.first()?))
        .find(|module| last.contains(module))?;
    Some(view.class_of(shared))
}

/// A trace names no tensors, so sizes stand in: an input the size of an earlier input or
/// output is taken to be that tensor. This can only lower the floor.
fn fused_bytes(view: &View, chain: &[Call]) -> f64 {
    let mut known: Vec<u64> = Vec::new();
    let mut total = 0.0;
    let mut last_written = 0;
    for (position, call) in chain.iter().enumerate() {
        let Some(cost) = view.cost(call) else {
            continue;
        };
        let read = cost.read.get().unwrap_or(0);
        let written = cost.written.get().unwrap_or(0);
        let mut fresh: u64 = 0;
        for tensor in view.trace.symbols.signatures[view.price(call.price).signature].tensors() {
            let bytes = tensor.byte_count().unwrap_or(0);
            let is_known = known
                .iter()
                .rev()
                .take(MEMORY)
                .any(|&size| size == bytes || (size > bytes && is_slice(tensor)));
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

fn chain_finding(
    view: &View,
    place: &Place,
    is_backward: bool,
    chains: &Chains,
    done: Done,
) -> Finding {
    let name = match place {
        Place::Whole(name) => (*name).to_owned(),
        Place::Run(names, class) => {
            let step = |&name: &NameId| match view.trace.name(name) {
                kernel if Tag::ElementwiseKernel.fits(kernel) => kernel_operation(kernel),
                operator => operation(operator),
            };
            let mut steps: Vec<String> = names.iter().map(step).collect();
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
        if view.on_gpu() { "kernel" } else { "operator" },
    );
    let phase = if is_backward && !Tag::SaysBackward.fits(&name) {
        " backward"
    } else {
        ""
    };
    let place = format!("{name}{phase}, {each} each");
    let advice = if chains.is_optimizer {
        "Pass fused=True to the optimizer or, if it has no such option, compile its step."
    } else if done.compiles {
        "This runs outside the compiled graphs: bring it into one (TORCH_LOGS=graph_breaks shows what ends them), or \
         call a fused kernel."
    } else {
        "Compile this part with torch.compile, or call a fused kernel for it."
    };
    Finding::new(
        FindingKind::Fusion,
        place,
        chains.count,
        micros(chains.time),
        chains.floor / 1e3,
    )
    .fixing(
        chains.calls.clone(),
        chains.attainable / 1e3,
        chains.count as f64 / chains.kernels as f64,
    )
    .advising(
        if chains.is_estimated {
            "if fused; estimated"
        } else {
            "if fused"
        },
        advice,
    )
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
