//! The notes that say what a critical path or a prediction rests on.

use crate::diagnostic::{Code, Diagnostic};
use crate::run::dependencies::Graph;
use crate::units::counted;

/// A note for each way in which the graph is less than a full record of the run.
pub(super) fn assumptions(graph: &Graph) -> Vec<Diagnostic> {
    let mut notes = Vec::new();
    if graph.inferred_waits > 0 {
        notes.push(inferred_waits_note(graph));
    }
    if graph.lone_collectives > 0 {
        notes.push(lone_collectives_note(graph));
    }
    if !graph.ranks.is_empty() {
        notes.push(profiler_overhead_note(graph));
    }
    notes
}

fn inferred_waits_note(graph: &Graph) -> Diagnostic {
    let message = format!(
        "the order of calls and timing stand in for {} between streams; enable_cuda_sync_events \
         records them",
        counted(graph.inferred_waits, "wait")
    );
    Diagnostic::note(Code::WaitsInferred, graph.inferred_waits, message)
}

fn lone_collectives_note(graph: &Graph) -> Diagnostic {
    let world_size = graph
        .ranks
        .iter()
        .filter_map(|rank| rank.view.trace.metadata.world_size)
        .fold(graph.ranks.len() as u64, u64::max);
    let message = format!(
        "{} could not be compared with another rank's ({} of {world_size} are here), so waiting in \
         them counts as transfer",
        counted(graph.lone_collectives, "collective"),
        counted(graph.ranks.len(), "rank"),
    );
    Diagnostic::note(Code::WaitingUnknown, graph.lone_collectives, message)
}

fn profiler_overhead_note(graph: &Graph) -> Diagnostic {
    let has_stacks = graph
        .ranks
        .iter()
        .any(|rank| rank.view.trace.metadata.has_python_stacks);
    let message = if has_stacks {
        "host times include the profiler's own, which recording Python stacks makes large"
    } else {
        "host times include the profiler's own, a few microseconds for each operator"
    };
    Diagnostic::note(Code::HostProfiled, graph.ranks.len(), message)
}
