//! What a reader is told of a block: its title, and the lines of its tooltip.

use super::block::{Block, Subject};
use crate::analysis::ops::module_path;
use crate::link::Collective;
use crate::names::{frame_in_words, operation};
use crate::run::View;
use crate::trace::WorkId;
use crate::units::bytes;

/// A module is named by this many components from the end of its path.
const MODULE_COMPONENTS: usize = 3;

impl Block<'_> {
    /// The name for users to read, such as `matmul 8×64×32` or `all_reduce 25.0 MB`.
    pub fn title(&self) -> String {
        match self.subject {
            Subject::Work(view, id) => {
                let price = view
                    .work(id)
                    .call
                    .map(|call| view.price(view.call(call).price));
                match price {
                    Some(price) if !price.is_kernel => price.label(&view.trace),
                    _ => self.name.to_owned(),
                }
            }
            Subject::Collective(_, _, collective) => collective_title(collective),
            Subject::Nothing => operation(self.name),
        }
    }

    /// The block's kernel, its module, and what launched it, as far as the trace tells.
    pub fn details(&self) -> [Option<String>; 3] {
        let (Subject::Work(view, id) | Subject::Collective(view, id, _)) = self.subject else {
            return [None, None, None];
        };
        let kernel = view
            .kernel_of_work(id)
            .map(|kernel| format!("kernel {}", view.kernel_title(kernel)));
        let module = view.module_of_work(id).map(|module| {
            let path = module_path(view, Some(module));
            format!(
                "in {}",
                path[path.len().saturating_sub(MODULE_COMPONENTS)..].join("/")
            )
        });
        [kernel, module, launcher(view, id)]
    }
}

fn collective_title(collective: &Collective) -> String {
    let description = &collective.description;
    match description.bytes() {
        Some(size) if size > 0 => format!("{} {}", description.kind.name(), bytes(size)),
        _ => description.kind.name().to_owned(),
    }
}

/// The operator and the user's function or, without an operator, the API call.
fn launcher(view: &View, id: WorkId) -> Option<String> {
    let trace = &view.trace;
    let verb = if view.on_gpu() { "launched" } else { "run" };
    let Some(op) = view.operator_of_work(id) else {
        if !view.on_gpu() {
            return None;
        }
        let launch = trace.events.launches.get(view.links.gpu.get(id).launch?);
        return Some(format!("{verb} by {}", trace.name(launch.name)));
    };
    let source = view.links.stacks.source(op);
    match source.and_then(|frame| frame_in_words(trace.name(frame), None)) {
        Some(function) => Some(format!("{verb} by {} in {function}", trace.op_name(op))),
        None => Some(format!("{verb} by {}", trace.op_name(op))),
    }
}
