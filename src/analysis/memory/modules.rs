//! The bytes of each module's parameters and activations.
//!
//! If rooftrace's recorder made the trace, it stored the parameters' sizes. Otherwise they are the
//! sizes of the weights that a module's operators take. A module that is called three times in one
//! pass, with a 4 MB weight each time, then has:
//!
//! - 4 MB, if Python frames show that all three calls are of one module object;
//! - 12 MB, if the calls only share a name, since they may be three layers with a weight each.

use super::tied_weights::tied_head;
use super::visits::Visits;
use crate::analysis::ops::module_path;
use crate::link::PathId;
use crate::names::Tag;
use crate::run::View;
use crate::table::table_row;
use crate::trace::FastIndexMap;
use serde::Serialize;

/// A size that the recorder stored is capped here, so that a damaged trace cannot overflow a sum.
const MAX_RECORDED_BYTES: u64 = 1 << 48;

table_row! {
    /// The memory of one module, including the modules inside it.
    #[derive(Serialize)]
    pub(crate) struct MemoryRow {
        /// The module's path: the entries of `modules`, joined by `/`.
        pub name: String,
        /// The size of the module's parameters, or `None` if the trace does not tell.
        pub parameter_bytes: Option<u64>,
        /// What the module's forward call allocates and leaves alive, in the call that leaves most.
        pub activation_bytes: u64,
        /// The names of the modules around it, outermost first, and then its own.
        #[serde(skip)]
        pub modules: Vec<String>,
    }
}

impl MemoryRow {
    /// The row's level in the module tree, which is 0 for an outermost module.
    pub fn depth(&self) -> usize {
        self.modules.len() - 1
    }
}

/// The memory of all modules.
pub(super) struct ModuleTable {
    /// Each module comes before the modules inside it, and siblings in the order of their calls.
    pub rows: Vec<MemoryRow>,
    /// The size of all parameters, or `None` if the trace does not tell.
    pub parameter_bytes: Option<u64>,
    /// Whether `parameter_bytes` may count one weight for both the embedding and the head.
    pub may_count_tied_weight_twice: bool,
}

/// What all visits of one module add up to.
#[derive(Default)]
struct ModuleMemory {
    /// The module's parameters, without those of the modules inside it.
    own_parameter_bytes: u64,
    /// The most that one visit left alive.
    activation_bytes: i64,
    runs_matmul: bool,
}

/// The modules, in the order of their first visits.
type Modules = FastIndexMap<PathId, ModuleMemory>;

pub(super) fn by_module(view: &View, visits: &Visits) -> ModuleTable {
    let source = ParameterSource::of(view);
    let mut modules = sum_visits(view, visits);
    let mut may_count_tied_weight_twice = false;
    if source == ParameterSource::Recorder {
        use_recorded_sizes(view, &mut modules);
    } else if let Some(head) = tied_head(view)
        && let Some(module) = modules.get_mut(&head.module)
    {
        if head.is_certain {
            // The weight stays with the embedding. A sharded head holds less than its whole size.
            module.own_parameter_bytes = module.own_parameter_bytes.saturating_sub(head.bytes);
            module.runs_matmul = false;
        } else {
            may_count_tied_weight_twice = true;
        }
    }
    ModuleTable {
        may_count_tied_weight_twice,
        rows: rows(view, &modules, source),
        parameter_bytes: total_parameter_bytes(view, &modules, source),
    }
}

/// Where the sizes of parameters come from, which decides when they can be believed.
#[derive(Clone, Copy, PartialEq)]
enum ParameterSource {
    /// The recorder stored them.
    Recorder,
    /// They are read from the shapes of operators' weight arguments.
    Shapes,
    /// They are read from shapes, but the model is at least partly compiled. Generated kernels do
    /// not say which of their arguments are weights.
    CompiledShapes,
    /// The trace has no shapes.
    Nothing,
}

impl ParameterSource {
    fn of(view: &View) -> Self {
        let trace = &view.trace;
        if !trace.metadata.recording.modules.is_empty() {
            Self::Recorder
        } else if !trace.has_shapes() {
            Self::Nothing
        } else if Tag::CompiledGraph.occurs_in(trace) || Tag::Generated.occurs_in(trace) {
            Self::CompiledShapes
        } else {
            Self::Shapes
        }
    }

    /// Returns the bytes that were found for some modules, or `None` if they say nothing. Finding
    /// no weights says nothing where weights could be hidden: in compiled code, or among the
    /// operands of a bare matmul such as `x @ self.w`.
    fn if_known(self, bytes: u64, runs_matmul: bool) -> Option<u64> {
        let is_known = match self {
            Self::Recorder => true,
            Self::Shapes => bytes > 0 || !runs_matmul,
            Self::CompiledShapes => bytes > 0,
            Self::Nothing => false,
        };
        is_known.then_some(bytes)
    }
}

/// A module's parameters are the most that it uses in any one pass.
fn sum_visits(view: &View, visits: &Visits) -> Modules {
    let paths = &view.links.stacks.paths;
    let mut modules = Modules::default();
    let mut bytes_by_pass: FastIndexMap<_, u64> = FastIndexMap::default();
    for visit in visits.all.iter() {
        let step = view.links.steps.at(visit.span.start);
        let bytes_in_pass = bytes_by_pass
            .entry((visit.module, visit.pass, step))
            .or_default();
        // Calls of one object reuse its weights. Calls that only share a name each have their own.
        if paths.is_one_object(&view.trace, visit.module) {
            *bytes_in_pass = visit.own_parameter_bytes;
        } else {
            *bytes_in_pass += visit.own_parameter_bytes;
        }

        let module = modules.entry(visit.module).or_default();
        module.own_parameter_bytes = module.own_parameter_bytes.max(*bytes_in_pass);
        module.activation_bytes = module.activation_bytes.max(visit.left_alive);
        module.runs_matmul |= visit.runs_matmul;
    }
    modules
}

fn use_recorded_sizes(view: &View, modules: &mut Modules) {
    for (&path, module) in modules {
        let name = view.links.stacks.paths.last_name(&view.trace, path);
        module.own_parameter_bytes = match view.trace.metadata.recording.modules.get(name) {
            Some(recorded) => recorded.parameter_bytes.min(MAX_RECORDED_BYTES),
            None => 0,
        };
    }
}

fn rows(view: &View, modules: &Modules, source: ParameterSource) -> Vec<MemoryRow> {
    let mut inclusive_bytes: FastIndexMap<PathId, u64> = FastIndexMap::default();
    for (&path, module) in modules {
        for outer in view.links.stacks.paths.lineage(Some(path)) {
            *inclusive_bytes.entry(outer).or_default() += module.own_parameter_bytes;
        }
    }

    let mut in_tree_order: Vec<(&PathId, &ModuleMemory)> = modules.iter().collect();
    in_tree_order.sort_by_cached_key(|&(&path, _)| position_in_tree(view, modules, path));

    let mut rows = Vec::new();
    for (&path, module) in in_tree_order {
        let names = module_path(view, Some(path));
        rows.push(MemoryRow {
            name: names.join("/"),
            parameter_bytes: source.if_known(inclusive_bytes[&path], module.runs_matmul),
            activation_bytes: module.activation_bytes as u64,
            modules: names,
        });
    }
    rows
}

/// A key that sorts modules as a tree, much as section numbers do. It lists the index in `modules`
/// of each module on the path, from the outermost in.
fn position_in_tree(view: &View, modules: &Modules, path: PathId) -> Vec<usize> {
    let innermost_first = view.links.stacks.paths.lineage(Some(path));
    let mut position: Vec<usize> = innermost_first
        .filter_map(|outer| modules.get_index_of(&outer))
        .collect();
    position.reverse();
    position
}

fn total_parameter_bytes(view: &View, modules: &Modules, source: ParameterSource) -> Option<u64> {
    if source == ParameterSource::Recorder {
        // The recorder's own list is summed, because a compiled module shows no visits of the
        // modules inside it.
        let recorded = view.trace.metadata.recording.modules.values();
        return recorded
            .map(|module| module.parameter_bytes.min(MAX_RECORDED_BYTES))
            .reduce(u64::saturating_add);
    }
    if modules.is_empty() {
        return None;
    }
    let bytes = modules
        .values()
        .map(|module| module.own_parameter_bytes)
        .sum();
    let runs_matmul = modules.values().any(|module| module.runs_matmul);
    source.if_known(bytes, runs_matmul)
}

/// Corrects the size of all parameters if the gradients show that most were missed, as when weights
/// go through `einsum`. Autograd accumulates one gradient for each parameter in a backward pass.
pub(super) fn at_least_those_with_gradients(view: &View, found_bytes: Option<u64>) -> Option<u64> {
    let Some(last_pass) = view
        .phases
        .backward
        .iter()
        .last()
        .filter(|_| view.part().is_none())
    else {
        return found_bytes;
    };
    let is_accumulation = Tag::AccumulateGrad.among(&view.trace);
    let sizes = view.trace.events.operators.select(|id| {
        let op = view.trace.op(id);
        if !is_accumulation[op.name] || !last_pass.contains(op.span) {
            return None;
        }
        view.trace.op_signature(id).tensor(0)?.byte_count()
    });
    let gradient_bytes = sizes
        .into_iter()
        .fold(0, u64::saturating_add)
        .min(MAX_RECORDED_BYTES);
    if gradient_bytes / 2 > found_bytes.unwrap_or(0) {
        return Some(gradient_bytes);
    }
    found_bytes
}
