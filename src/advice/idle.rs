//! What to do about each cause of idle time.

use super::done::Done;
use super::gaps::{GapCause, Gaps, fold_gaps, gaps_by_cause};
use super::whereabouts::{caller_of, host_activity, name_of_work};
use super::{Finding, FindingKind};
use crate::analysis::Timeline;
use crate::names::{Tag, without_engine};
use crate::run::View;
use crate::trace::Span;
use crate::units::{duration, micros, shortened};

/// As many characters as the first screen shows.
const PLACE_WIDTH: usize = 66;

impl GapCause {
    fn kind_and_place(self) -> (FindingKind, &'static str) {
        match self {
            Self::ColdStart => (
                FindingKind::ColdStart,
                "cold start: loading, compiling and setting up",
            ),
            Self::Profiler => (
                FindingKind::ProfilerOverhead,
                "idle, stalled by the profiler",
            ),
            Self::DataLoading => (
                FindingKind::DataLoading,
                "idle, waiting for the data loader",
            ),
            Self::Allocation => (
                FindingKind::Allocation,
                "idle, while the driver allocates or loads code",
            ),
            Self::Sync => (FindingKind::Synchronisation, "idle after a sync"),
            Self::HostWork => (FindingKind::HostWork, "idle, host busy"),
            Self::Launching => (
                FindingKind::LaunchOverhead,
                "idle, waiting for the next launch",
            ),
            Self::Blocked => (FindingKind::StreamWait, "idle while queued work waits"),
            Self::Queued => (
                FindingKind::KernelGaps,
                "idle between kernels already queued",
            ),
        }
    }

    fn advice(self, done: Done) -> &'static str {
        match self {
            Self::ColdStart => {
                "Warm up: run a few steps before recording, as with schedule(wait=1, warmup=2, active=3)."
            }
            Self::Profiler => "Nothing to fix: a run without the profiler does not have this.",
            Self::DataLoading if done.loads_in_workers => {
                "The loader's processes fall behind: make each sample cheaper to read and decode, or move that to the GPU."
            }
            Self::DataLoading => {
                "Load in worker processes (num_workers, prefetch_factor, pin_memory), or make decoding cheaper."
            }
            Self::Allocation => {
                "Warm up before profiling. If it recurs, keep shapes steady, avoid empty_cache(), or try \
                 expandable_segments."
            }
            Self::Sync => {
                "Take .item(), .cpu() and tests of tensor values out of the step, so that the host can run ahead."
            }
            Self::HostWork => {
                "Speed that work up, move it out of the step, or overlap it with the GPU's."
            }
            Self::Launching if done.replays_graphs => {
                "Graphs are replayed already, so shorten the host's work between them, or raise the batch size."
            }
            Self::Launching if done.compiles => {
                "Launch less often: CUDA graphs (mode=\"reduce-overhead\"), or a larger batch."
            }
            Self::Launching => {
                "Launch less often: CUDA graphs (torch.compile with mode=\"reduce-overhead\"), fusion, or a larger batch."
            }
            Self::Blocked => {
                "It waits for another stream's event or another process; check what else uses this GPU."
            }
            Self::Queued => "Run fewer, larger kernels: fuse them, or raise the batch size.",
        }
    }
}

pub(super) fn idle_findings(view: &View, timeline: Timeline, done: Done) -> Vec<Finding> {
    let mut causes = gaps_by_cause(view);
    causes.retain(|&cause, _| view.on_gpu() || cause <= GapCause::DataLoading);
    let mut findings: Vec<Finding> = causes
        .iter()
        .map(|(&cause, gaps)| gap_finding(view, cause, gaps, done))
        .collect();
    if let Some(cold) = findings
        .iter_mut()
        .find(|finding| finding.kind == FindingKind::ColdStart)
        .filter(|it| recompiles(view, it))
    {
        let advice = "TORCH_LOGS=recompiles names the guard that failed; mark changing sizes with torch._dynamo.mark_dynamic, or pad them.";
        *cold = Finding::new(
            FindingKind::Recompilation,
            "idle, compiling again",
            cold.calls,
            cold.now_us,
            0.0,
        )
        .advising(&cold.note, advice);
    }
    if !view.on_gpu() && view.call_count() > 0 {
        let rest = timeline.idle_us - findings.iter().map(|finding| finding.now_us).sum::<f64>();
        let place = "Python and dispatch between operators";
        let calls = view.call_count() as u64;
        let (note, advice) = match done.compiles {
            true => (
                "outside the graphs",
                "Raise the batch size, or remove graph breaks (TORCH_LOGS=graph_breaks).",
            ),
            false => (
                "if compiled",
                "Run fewer, larger operators: raise the batch size, or use torch.compile.",
            ),
        };
        findings.push(
            Finding::new(FindingKind::HostWork, place, calls, rest, 0.0).advising(note, advice),
        );
    }
    findings
}

/// The gaps of the busiest device that touch `window`, each with the kind of finding that counts it.
pub(crate) fn idle_stretches(view: &View, window: Span) -> Vec<(FindingKind, Span)> {
    fold_gaps(view, |found: &mut Vec<_>, cause, gap| {
        let is_dispatch = !view.on_gpu() && cause > GapCause::DataLoading;
        let kind = if is_dispatch {
            FindingKind::HostWork
        } else {
            cause.kind_and_place().0
        };
        let span = Span {
            start: gap.start,
            end: gap.start + gap.time,
        };
        found.extend((span.overlap(window) > 0).then_some((kind, span)));
    })
}

/// Whether much of the cold time is compilation in steps after one that ran a compiled graph.
fn recompiles(view: &View, cold: &Finding) -> bool {
    let trace = &view.trace;
    let processor = view.processor(view.main_processor());
    let later = || {
        let first_run = trace
            .time_in(&Tag::CompiledGraph.among(trace))
            .hull()?
            .start;
        let start = view.links.steps.all[view.links.steps.at(first_run)?]
            .span
            .end;
        let window = Span {
            start,
            ..processor.window?
        }
        .clipped(processor.window?);
        Some(processor.idle_in(&trace.time_in(&Tag::Compilation.among(trace)), window))
    };
    later().is_some_and(|time| micros(time) > cold.now_us / 4.0)
}

fn gap_finding(view: &View, cause: GapCause, gaps: &Gaps, done: Done) -> Finding {
    const UNNAMED: &str = "No operator or range covers that time; record with with_stack=True to get the source line.";
    let ((kind, place), mut advice) = (cause.kind_and_place(), cause.advice(done));
    let next = || gaps.next.map(|work| name_of_work(view, work));
    let example = match cause {
        GapCause::Sync => Some((
            "such as",
            gaps.sync.map_or("a copy", |call| caller_of(view, call)),
        )),
        GapCause::Blocked => Some("as does").zip(next()),
        GapCause::HostWork => Some("as in")
            .zip(host_activity(view, gaps.longest))
            .or_else(|| {
                advice = UNNAMED;
                Some("as before").zip(next())
            }),
        _ => None,
    };
    let example = example
        .map(|(link, name)| {
            format!(
                ", {link} {}",
                shortened(
                    without_engine(name),
                    PLACE_WIDTH - place.len() - link.len() - 3
                )
            )
        })
        .unwrap_or_default();
    Finding::new(
        kind,
        format!("{place}{example}"),
        gaps.count,
        micros(gaps.time),
        0.0,
    )
    .advising(
        format!("{} a gap", duration(micros(gaps.time) / gaps.count as f64)),
        advice,
    )
}
