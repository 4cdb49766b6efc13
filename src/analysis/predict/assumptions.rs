//! The notes that say what a critical path or a prediction rests on.

use crate::diagnostic::{Code, Diagnostic};
use crate::run::dependencies::Graph;
use crate::units::counted;

/// A note for each way in which the graph is less than a full record of the run.
/// `is_unprofiled` says whether the result leaves the profiler's measured time out.
pub(super) fn assumptions(graph: &Graph, is_unprofiled: bool) -> Vec<Diagnostic> {
    let mut notes = Vec::new();
    let inferred_waits = graph.ranks.iter().map(|rank| rank.inferred_waits).sum();
    if inferred_waits > 0 {
        notes.push(inferred_waits_note(inferred_waits));
    }
    let incomplete_collectives = graph.incomplete_collectives();
    if incomplete_collectives > 0 {
        notes.push(incomplete_collectives_note(graph, incomplete_collectives));
    }
    if !graph.ranks.is_empty() {
        notes.push(profiler_overhead_note(graph, is_unprofiled));
    }
    notes
}

fn inferred_waits_note(count: usize) -> Diagnostic {
    let message = format!(
        "{} between streams had to be inferred from the order and timing of calls; \
         in PyTorch's profiler, enable_cuda_sync_events records them",
        counted(count, "wait")
    );
    Diagnostic::note(Code::WaitsInferred, count, message)
}

fn incomplete_collectives_note(graph: &Graph, count: usize) -> Diagnostic {
    let world_size = graph
        .ranks
        .iter()
        .filter_map(|rank| rank.world_size)
        .fold(graph.ranks.len() as u64, u64::max);
    let message = format!(
        "{} could not be compared with all other ranks (the input has {} of {world_size}), so a \
         wait for a missing rank counts as transfer",
        counted(count, "collective"),
        counted(graph.ranks.len(), "rank"),
    );
    Diagnostic::note(Code::WaitingUnknown, count, message)
}

fn profiler_overhead_note(graph: &Graph, is_unprofiled: bool) -> Diagnostic {
    let has_stacks = graph.ranks.iter().any(|rank| rank.has_python_stacks);
    let message = if is_unprofiled {
        "both times are without the profiler's own, which the recorder measured in the warm-up"
    } else if has_stacks {
        "host times include the profiler's own, which recording Python stacks makes large"
    } else {
        "host times include the profiler's own, a few microseconds for each operator"
    };
    Diagnostic::note(Code::HostProfiled, graph.ranks.len(), message)
}
