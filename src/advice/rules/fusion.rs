//! A chain of memory-bound operators could be one fused kernel.
//!
//! Each operator of a chain writes its result to memory, and the next reads it back. Suppose that
//! `exp`, `neg` and `sqrt` each take 400 µs on a tensor of 400 MB. A fused kernel would read and
//! write the tensor once, which on an H100 takes 800 MB / 3350 GB/s = 239 µs instead of 1200 µs.
//!
//! `evidence/chains.rs` finds the chains, and `evidence/fused_traffic.rs` counts their bytes. This
//! file groups the chains that one change would fuse, and names each group.

use crate::advice::change::Change;
use crate::advice::evidence::{ChainFinder, ChainKey, Evidence, least_traffic, period_of};
use crate::advice::rule::{Effect, Highlight, Manual, Rule, Shown};
use crate::advice::waste::{Remedy, Waste, remaining_share};
use crate::advice::{common_changes, engine_advice};
use crate::link::AutogradPass;
use crate::names::{Family, Tag, frame_title, kernel_operation, operation};
use crate::parallel::{Merge, merged};
use crate::run::{Call, CallId, View};
use crate::trace::{FastIndexMap, IdVec, Ids, NameId, OpId};
use crate::units::{counted, joined, micros};

/// Chains outside a fusable function are grouped by this many of their first operators.
const MAX_COMPARED_OPERATORS: usize = 8;
/// The title of such a group names this many operators.
const MAX_NAMED_OPERATORS: usize = 3;

pub(super) const RULE: Rule = Rule {
    find,
    shown: Shown::IfNotable,
    effects: &[Effect::SpeedsUpCalls],
    highlight: Highlight::Calls,
    manual: Manual {
        title: "Memory-bound operators in a row could be one kernel",
        looks_for: "A run of memory-bound operators. It is named after the outermost module or \
                    function that holds nothing else, or else after its first operators. The \
                    inside of one library operator is not a run, and neither is a series of mere \
                    copies.",
        floor: "The time to read the run's inputs and to write its last output, once. A trace \
                does not name tensors, so an input the size of an earlier one in the run is \
                taken to be that tensor, which can only lower the floor. An optimizer's floor is \
                the traffic of its fused operator. Without shapes or a device, the floor is the \
                run's longest kernel, and the finding says that it is estimated.",
        change: "Compile that part with `torch.compile`, or call a fused kernel; give an \
                 optimizer `fused=True`. In vLLM or SGLang, turn on the engine's fusions.",
    },
};

/// What the chains of one finding have in common.
#[derive(PartialEq, Eq, Hash)]
struct Group<'a> {
    grouping: Grouping<'a>,
    is_backward: bool,
}

#[derive(PartialEq, Eq, Hash)]
enum Grouping<'a> {
    /// The title of a module or function that runs nothing but fusable operators.
    Function(&'a str),
    /// The chain's first operators, and the class of the module around the chain if one is known.
    Operators(Vec<NameId>, Option<&'a str>),
}

/// The sums over one or more chains. Times are in nanoseconds.
#[derive(Default)]
struct Chains {
    count: u64,
    kernels: u64,
    time: i64,
    floor: f64,
    attainable: f64,
    calls: Vec<CallId>,
    /// Whether the latest of the chains is in an optimizer's step.
    is_optimizer: bool,
    /// Whether some floor rests on times, because bytes or the device are unknown.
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

fn find(evidence: &Evidence) -> Vec<Waste> {
    let view = evidence.view;
    let is_library_op = Tag::LibraryOp.among(&view.trace);
    // The finder gets a copy of the claims, so that no thread sees those that another makes below.
    let finder = ChainFinder::new(view, evidence.claimed.snapshot());
    let groups = merged(&view.call_ids().pieces(), &|piece: Ids<CallId>| {
        let mut groups: FastIndexMap<Group, Chains> = FastIndexMap::default();
        finder.for_each_in(piece, |key, ids| {
            let calls: Vec<Call> = ids.iter().map(|&id| view.call(id)).collect();
            if only_copies(view, &calls) || is_inside_one_operator(view, &calls, &is_library_op) {
                return;
            }
            let chain = Chain::new(view, key, calls);
            let sums = groups.entry(chain.group()).or_default();
            sums.merge(chain.measure(ids));
            for &id in ids {
                evidence.claimed.set(id);
            }
        });
        groups
    });
    groups
        .into_iter()
        .map(|(group, chains)| waste_of(evidence, &group, chains))
        .collect()
}

/// Fusing mere copies saves nothing. They are better avoided.
fn only_copies(view: &View, calls: &[Call]) -> bool {
    calls
        .iter()
        .all(|call| view.family(call) == Family::DataMovement)
}

/// The inside of one operator is for its library to fuse, not for the user.
fn is_inside_one_operator(
    view: &View,
    calls: &[Call],
    is_library_op: &IdVec<NameId, bool>,
) -> bool {
    let around_first = outermost_operator(view, &calls[0], is_library_op);
    let around_last = outermost_operator(view, &calls[calls.len() - 1], is_library_op);
    around_first.is_some() && around_first == around_last
}

fn outermost_operator(
    view: &View,
    call: &Call,
    is_library_op: &IdVec<NameId, bool>,
) -> Option<OpId> {
    // The operator of a replayed call is merely the one around the launch of its CUDA graph.
    if call.is_replayed {
        return None;
    }
    let around = view.links.tree.lineage(call.op);
    around
        .filter(|&op| is_library_op[view.trace.op(op).name])
        .last()
}

/// One chain of two or more calls.
struct Chain<'a> {
    view: &'a View,
    key: ChainKey,
    calls: Vec<Call>,
    /// The name of each call's operator or kernel.
    names: Vec<NameId>,
    /// How many calls one fused kernel would replace.
    period: usize,
}

impl<'a> Chain<'a> {
    fn new(view: &'a View, key: ChainKey, calls: Vec<Call>) -> Self {
        let names: Vec<NameId> = calls
            .iter()
            .map(|call| view.price(call.price).name)
            .collect();
        Self {
            view,
            key,
            calls,
            period: period_of(&names),
            names,
        }
    }

    fn group(&self) -> Group<'a> {
        let trace = &self.view.trace;
        let grouping = if let Some(optimizer) = self.key.optimizer {
            Grouping::Function(trace.name(optimizer))
        } else if let Some(frame) = self.key.fusable_frame {
            let name = trace.name(trace.events.frames.get(frame).name);
            Grouping::Function(frame_title(name))
        } else {
            let first_names = &self.names[..self.period.min(MAX_COMPARED_OPERATORS)];
            Grouping::Operators(first_names.to_vec(), self.common_class())
        };
        Group {
            grouping,
            is_backward: self.key.phase == AutogradPass::Backward,
        }
    }

    /// The class of the innermost module that holds both the first and the last call.
    fn common_class(&self) -> Option<&'a str> {
        let view = self.view;
        let paths = &view.links.stacks.paths;
        let around_last: Vec<_> = paths.lineage(view.module_of(self.calls.last()?)).collect();
        let common = paths
            .lineage(view.module_of(self.calls.first()?))
            .find(|module| around_last.contains(module))?;
        // The name of one of PyTorch's containers or wrappers tells the user nothing.
        let name = view.trace.name(paths.innermost(common));
        if Tag::TorchFrame.fits(name) || Tag::ReplicatedForward.fits(name) {
            return None;
        }
        Some(view.class_of(common))
    }

    /// The chain's figures. `ids` are those of its calls.
    fn measure(&self, ids: &[CallId]) -> Chains {
        let view = self.view;
        let calls = &self.calls;
        let time: i64 = calls.iter().map(|call| call.time).sum();
        let has_bytes = calls.iter().all(|call| view.cost(call).is_some());

        let floor;
        let attainable;
        let is_estimated;
        if has_bytes && let Ok(device) = &view.processor(calls[0].processor).device {
            let fused_kernels = (calls.len() / self.period) as f64;
            let bytes = least_traffic(view, calls, self.period, self.key.optimizer);
            floor = bytes / device.memory_gb_s;
            attainable = fused_kernels * device.attainable.streaming(0.0, floor / fused_kernels);
            is_estimated = false;
        } else {
            floor = self.estimated_floor() as f64;
            attainable = floor;
            is_estimated = true;
        }

        Chains {
            count: 1,
            kernels: calls.iter().map(|call| u64::from(call.events.max(1))).sum(),
            time,
            floor: floor.min(time as f64),
            attainable,
            calls: ids.to_vec(),
            is_optimizer: self.key.optimizer.is_some(),
            is_estimated,
        }
    }

    /// A fused kernel moves about as much as the largest kernel that it replaces, and so takes
    /// about as long. In nanoseconds.
    fn estimated_floor(&self) -> i64 {
        self.calls
            .chunks(self.period)
            .filter_map(|replaced| replaced.iter().map(|call| call.time).max())
            .sum()
    }
}

fn waste_of(evidence: &Evidence, group: &Group, chains: Chains) -> Waste {
    let now_us = micros(chains.time);
    let floor_us = chains.floor / 1e3;
    let note = if chains.is_estimated {
        "if fused; estimated"
    } else {
        "if fused"
    };
    let on_device = remaining_share(now_us, floor_us, chains.attainable / 1e3);
    // The host launches one kernel for each chain, instead of all that it has now.
    let on_host = chains.count as f64 / chains.kernels as f64;
    Waste {
        place: place(evidence.view, group, &chains),
        count: chains.count,
        now_us,
        floor_us,
        note: note.to_owned(),
        change: change(evidence, &chains),
        location: None,
        remedy: Remedy::new(chains.calls, on_device, on_host),
    }
}

/// Such as "RMSNorm backward, unfused: 7 kernels".
fn place(view: &View, group: &Group, chains: &Chains) -> String {
    let mut title = match &group.grouping {
        _ if chains.is_optimizer => "the optimizer's step".to_owned(),
        Grouping::Function(title) => (*title).to_owned(),
        Grouping::Operators(names, None) => title_of_operators(view, names),
        Grouping::Operators(names, Some(class)) => {
            format!("{} in {class}", title_of_operators(view, names))
        }
    };
    if group.is_backward && !Tag::SaysBackward.fits(&title) {
        title += " backward";
    }
    let kernels_each = (chains.kernels as f64 / chains.count as f64).round() as usize;
    let noun = if view.on_gpu() { "kernel" } else { "operator" };
    format!("{title}, unfused: {}", counted(kernels_each, noun))
}

/// Such as "pow+mean+add+…".
fn title_of_operators(view: &View, names: &[NameId]) -> String {
    let mut operations: Vec<String> = Vec::new();
    for &name in names {
        let name = view.trace.name(name);
        if Tag::ElementwiseKernel.fits(name) {
            operations.push(kernel_operation(name));
        } else {
            operations.push(operation(name));
        }
    }
    operations.dedup();
    if operations.len() > MAX_NAMED_OPERATORS {
        operations.truncate(MAX_NAMED_OPERATORS);
        operations.push("…".to_owned());
    }
    joined(operations, "+")
}

fn change(evidence: &Evidence, chains: &Chains) -> Change {
    match evidence.engine {
        Some(engine) => engine_advice::fuse_kernels(engine, evidence.in_use),
        None if chains.is_optimizer => common_changes::fuse_optimizer(evidence.in_use),
        None => common_changes::compile(evidence.in_use),
    }
}
