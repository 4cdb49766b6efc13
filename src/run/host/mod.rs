//! The account of the host's time. This is the only place that decides what the host was doing.
//!
//! Every moment has one [`HostCause`] and one place in the program:
//!
//! ```text
//! frames    [ train.py: step                                                    ]
//!                [ model.py: forward           ]  [ Python GC ]
//! operators         [ aten::mm      ]                           [ aten::item    ]
//! API calls               [ launch ]                               [ sync      ]
//!
//! cause     | python | dispatch | launch | python | garbage     |  | waiting    |
//! place     |step|        forward              |              step              |
//! ```
//!
//! The account has two levels, because a trace has millions of such slices.
//!
//! - The *special* causes, such as waiting or a cold start, take few spans. [`HostAccount`] finds
//!   them once and keeps them. The phases, the gaps and the dependency graph need nothing else.
//! - The ordinary causes and the places follow from the events that are open at a moment. They are
//!   not stored: [`HostSweep`] works them out for whoever asks.
//!
//! | File | Its job |
//! |---|---|
//! | `threads.rs` | Finds the threads that drive the program |
//! | `waits.rs`, `full_queue.rs` | When they were blocked on the GPU or on another rank |
//! | `cold_start.rs`, `first_calls.rs` | What was slow only the first time |
//! | `profiler.rs` | The profiler's own time, recorded and estimated |
//! | `cpu_compute.rs`, `other_threads.rs` | When operators computed, and when another thread held the GIL |
//! | `chores.rs`, `syncs.rs` | The work that one change would remove, and why each sync was made |
//! | `sweep.rs`, `open_events.rs` | The cause and the place of every moment |
//! | `step_ends.rs` | When the host's work of each step ended |

mod chores;
mod cold_start;
mod cpu_compute;
mod first_calls;
mod full_queue;
mod open_events;
mod other_threads;
mod profiler;
mod step_ends;
mod sweep;
mod syncs;
mod threads;
mod waits;

pub(crate) use chores::Chore;
pub(crate) use open_events::Doing;
pub(crate) use profiler::ProfilerShare;
pub(crate) use step_ends::ends_of_steps;
pub(crate) use sweep::{HostSweep, Slice};
pub(crate) use syncs::{SyncCall, SyncOrigin};

use super::dependencies::Activity;
use super::{Ledger, Phases};
use crate::link::Links;
use crate::names::Tag;
use crate::trace::{Intervals, Launch, LaunchId, Lookup, NameId, Span, ThreadId, Trace};
use crate::vocabulary::vocabulary;
use chores::ChoreFinder;
use std::sync::Arc;
use threads::HostThreads;

vocabulary! {
    /// What the host is doing. The special causes come first, and where two of them meet, the
    /// earlier one has the time.
    pub(crate) enum HostCause {
        /// It is blocked on the GPU or on another rank.
        Waiting = "waiting",
        /// It is in the profiler's own records, start or stop.
        Profiler = "profiler",
        GarbageCollection = "garbage_collection",
        /// It compiles or loads code although the program is past its start.
        Recompilation = "recompilation",
        /// It does something for the first time, far more slowly than later.
        ColdStart = "cold_start",
        DataLoading = "data_loading",
        /// It is in the driver's allocator.
        Allocation = "allocation",

        /// It is in a call that launches a kernel, a copy or a graph.
        Launch = "launch",
        /// It is inside an operator, on its way to a launch.
        Dispatch = "dispatch",
        /// It is inside an operator that computes on the CPU.
        CpuCompute = "cpu_compute",
        /// It is in autograd's engine, between backward operators.
        Autograd = "autograd",
        /// It is in the guards or wrappers of compiled code.
        CompileRuntime = "compile_runtime",
        /// It waits for the GIL, while another thread runs Python.
        OtherThread = "other_thread",
        /// It is in Python, whether or not frames were recorded.
        Python = "python",
        /// A program that does not use PyTorch is in its own code, in whatever language.
        OwnCode = "own_code",
    }
}

/// The causes that the account stores, in their order of precedence.
pub(crate) const SPECIAL_CAUSES: [HostCause; 7] = [
    HostCause::Waiting,
    HostCause::Profiler,
    HostCause::GarbageCollection,
    HostCause::Recompilation,
    HostCause::ColdStart,
    HostCause::DataLoading,
    HostCause::Allocation,
];

impl HostCause {
    /// The cause as a sentence names it.
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Profiler => "the profiler",
            Self::GarbageCollection => "garbage collection",
            Self::Recompilation => "recompilation",
            Self::ColdStart => "cold start",
            Self::DataLoading => "data loading",
            Self::Allocation => "allocation",
            Self::Launch => "launches",
            Self::Dispatch => "dispatch",
            Self::CpuCompute => "CPU operators",
            Self::Autograd => "autograd",
            Self::CompileRuntime => "compiled code's wrappers",
            Self::OtherThread => "another thread",
            Self::Python => "Python",
            Self::OwnCode => "the program's own code",
        }
    }
}

/// When the host was in each special cause. No two of them overlap.
pub(crate) struct HostAccount {
    by_cause: Vec<Intervals>,
    /// The host's work that has a name, by its activity in the dependency graph. No two entries
    /// overlap, and none is empty.
    pub named_work: Vec<(Activity, Intervals)>,
    /// All the time of each of the [`Chore`]s, with any waiting inside it.
    chores: Vec<Intervals>,
    /// The driving threads' calls that can block, in the order in which they returned.
    pub syncs: Vec<SyncCall>,
    /// When operators computed on the CPU, although there is a GPU.
    cpu_compute: Arc<Intervals>,
    /// When the driving threads paused while another thread ran Python.
    other_threads: Intervals,
    threads: HostThreads,
    /// For each launch call that met a full queue, the part of it that waited for room.
    waits_for_room: Lookup<LaunchId, Span>,
    /// Each loop that asks again and again whether the GPU is done, as one call.
    pub polling_loops: Vec<Launch>,
    /// False if the GPU's work was recorded, but none of the calls that launched it.
    pub has_launch_calls: bool,
}

impl HostAccount {
    pub(crate) fn new(trace: &Trace, links: &Links, phases: &Phases, ledger: &Ledger) -> Self {
        let threads = HostThreads::new(trace);
        let waits_for_room = full_queue::waits_for_room(trace, links, ledger);
        let polling_loops = waits::polling_loops(trace, &threads);
        let blocking_calls = waits::blocking_calls(trace, links, &threads);
        let mut waiting = waits::blocked_time(trace, ledger, &blocking_calls, &polling_loops);
        waiting.extend(waits_for_room.entries().iter().map(|&(_, span)| span));
        let waiting = Intervals::union(waiting);

        let mut profiler = profiler::recorded_time(trace);
        let mut signs = cold_start::Signs::new(trace, links, &profiler);
        profiler.extend(signs.first_buffer);
        for stall in first_calls::slow_first_calls(trace, links, ledger, &threads, &waiting) {
            // A slow first batch is the loader's, since only the loader can make it quicker.
            signs.cold.extend(phases.data.gaps_in(stall));
        }

        let mut by_cause = vec![waiting];
        for spans in [
            profiler,
            trace
                .time_in_frames(&Tag::GarbageCollection.among(trace))
                .iter()
                .collect(),
            signs.recompilation,
            signs.cold,
            phases.data.iter().collect(),
            trace
                .time_in_calls(&Tag::DriverAllocation.among(trace), 0)
                .iter()
                .collect(),
        ] {
            let unclaimed = outside_all(spans, &by_cause);
            by_cause.push(Intervals::union(unclaimed));
        }

        let has_launch_calls = !ledger.on_gpu || links.gpu.any(|link| link.launch.is_some());
        // Without the calls, an operator that launches a kernel cannot be told from one that computes.
        let mut cpu_compute = Intervals::default();
        if has_launch_calls && (ledger.on_gpu || !ledger.times_measure_real_work) {
            cpu_compute = cpu_compute::beside_gpu(trace, &threads);
        }
        let other_threads = other_threads::pauses_for_other_threads(trace, &threads);
        let finder = ChoreFinder {
            trace,
            links,
            on_gpu: ledger.on_gpu,
            cpu_compute: &cpu_compute,
            other_threads: &other_threads,
        };
        let chores = Vec::from(Chore::ALL.map(|chore| Intervals::union(finder.spans_of(chore))));
        let waiting_chores = [Chore::Tuning, Chore::AnomalyDetection];
        let in_waiting_chores = waiting_chores
            .iter()
            .flat_map(|&chore| chores[chore as usize].iter());
        let in_waiting_chores = Intervals::union(in_waiting_chores.collect());

        Self {
            named_work: named_work(&by_cause, &chores),
            syncs: syncs::with_origins(trace, links, blocking_calls, &in_waiting_chores),
            by_cause,
            chores,
            cpu_compute: Arc::new(cpu_compute),
            other_threads,
            threads,
            waits_for_room,
            polling_loops,
            has_launch_calls,
        }
    }

    /// Whether the thread is one of those that drive the program.
    pub fn is_driven_by(&self, thread: ThreadId) -> bool {
        self.threads.drives(thread)
    }

    /// The thread that runs the program's loop, unless the host recorded nothing.
    pub fn main_thread(&self) -> Option<ThreadId> {
        self.threads.main()
    }

    /// When the host was in a chore, with any waiting and any cold start inside it.
    pub fn time_of_chore(&self, chore: Chore) -> &Intervals {
        &self.chores[chore as usize]
    }

    /// Why the host made the blocking call that returned at `time`, if one did.
    pub fn origin_of_sync_ending_at(&self, time: i64) -> Option<SyncOrigin> {
        let index = self
            .syncs
            .binary_search_by_key(&time, |sync| sync.span.end)
            .ok()?;
        Some(self.syncs[index].origin)
    }

    /// Why the host made the first blocking call that returned after `time`.
    pub fn origin_of_next_sync(&self, time: i64) -> Option<SyncOrigin> {
        let earlier = self.syncs.partition_point(|sync| sync.span.end <= time);
        Some(self.syncs.get(earlier)?.origin)
    }

    /// The name of the function that a side thread runs for most of `span`.
    pub fn function_of_other_thread(&self, trace: &Trace, span: Span) -> Option<NameId> {
        other_threads::running_function(trace, &self.threads, span)
    }

    /// When the host was in one of the [`SPECIAL_CAUSES`].
    pub fn time_in(&self, cause: HostCause) -> &Intervals {
        &self.by_cause[cause as usize]
    }

    /// How much of `span` the host spent on work of its own, and not on waiting.
    pub fn working_time(&self, span: Span) -> i64 {
        span.length() - self.time_in(HostCause::Waiting).within(span)
    }

    /// The part of a launch call in which the host waited for room in the GPU's queue.
    pub fn wait_for_room(&self, call: LaunchId) -> Option<Span> {
        self.waits_for_room.first(call)
    }
}

/// Gives each moment of the special causes and the chores to one of them.
fn named_work(by_cause: &[Intervals], chores: &[Intervals]) -> Vec<(Activity, Intervals)> {
    let of_cause = |cause: HostCause, activity| (activity, &by_cause[cause as usize]);
    let of_chore = |chore: Chore| (Activity::Chore(chore), &chores[chore as usize]);

    let mut in_order = vec![
        of_cause(HostCause::ColdStart, Activity::ColdStart),
        of_cause(HostCause::Recompilation, Activity::Recompilation),
        of_cause(HostCause::Profiler, Activity::Profiler),
        of_cause(HostCause::GarbageCollection, Activity::GarbageCollection),
        of_chore(Chore::WorkerRestart),
        of_cause(HostCause::DataLoading, Activity::DataLoading),
        of_chore(Chore::Tuning),
        of_chore(Chore::PinnedAllocation),
        of_cause(HostCause::Allocation, Activity::Allocation),
    ];
    // The chores above take their time from the loader or the allocator. The others come after both.
    for chore in Chore::ALL {
        if !in_order
            .iter()
            .any(|&(activity, _)| activity == Activity::Chore(chore))
        {
            in_order.push(of_chore(chore));
        }
    }

    let waiting = &by_cause[HostCause::Waiting as usize];
    let mut named: Vec<(Activity, Intervals)> = Vec::new();
    for (activity, time) in in_order {
        let earlier = named.iter().map(|(_, time)| time).chain([waiting]);
        let spans = outside_all(time.iter().collect(), earlier);
        if !spans.is_empty() {
            named.push((activity, Intervals::union(spans)));
        }
    }
    named
}

/// The parts of `spans` that none of the `others` covers.
fn outside_all<'a>(
    mut spans: Vec<Span>,
    others: impl IntoIterator<Item = &'a Intervals>,
) -> Vec<Span> {
    for other in others {
        spans = spans
            .into_iter()
            .flat_map(|span| other.gaps_in(span))
            .collect();
    }
    spans
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_special_causes_are_the_first_ones() {
        assert_eq!(SPECIAL_CAUSES, HostCause::ALL[..SPECIAL_CAUSES.len()]);
    }
}
