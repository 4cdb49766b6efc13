//! What a run waited for: its critical path by cause, operator, phase and rank.

use crate::analysis::Limit;
use crate::diagnostic::{Code, Diagnostic};
use crate::link::Pace;
use crate::names::operation;
use crate::run::dependencies::{Activity, Graph, Scenario, Segment, Simulation};
use crate::run::{Phase, View};
use crate::table::table_row;
use crate::trace::{FastIndexMap, Id, NameId, WorkId};
use crate::units::{counted, micros, ratio};
use crate::vocabulary::vocabulary;
use serde::Serialize;

vocabulary! {
    pub(crate) enum Cause {
        Compute = "compute",
        Communication = "communication",
        Transfer = "transfer",
        DataLoading = "data_loading",
        Host = "host",
        Launch = "launch",
    }
}

/// They add up to the span.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub(crate) struct Causes {
    pub compute_us: f64,
    pub communication_us: f64,
    pub transfer_us: f64,
    pub data_loading_us: f64,
    pub host_us: f64,
    /// The latency of launches, and gaps between queued kernels.
    pub launch_us: f64,
    /// A part of the host's.
    #[serde(skip)]
    pub cold_us: f64,
    /// Another: ranks waited for one that had not begun to record. It says nothing about a step.
    #[serde(skip)]
    pub unrecorded_us: f64,
    /// The part of communication that is start-up calls.
    #[serde(skip)]
    pub start_up_us: f64,
}

table_row! {
    #[derive(Serialize)]
    pub(crate) struct PathRow {
        /// `operator`, `phase` or `rank`. The rows of each add up to the span.
        pub by: &'static str,
        pub name: String,
        pub cause: &'static str,
        pub time_us: f64,
        pub time_fraction: Option<f64>,
    }
}

#[derive(Serialize)]
pub(crate) struct CriticalPath {
    pub span_us: f64,
    pub limit: Option<&'static str>,
    pub causes: Causes,
    pub rows: Vec<PathRow>,
    pub diagnostics: Vec<Diagnostic>,
}

impl Cause {
    pub(crate) fn of(activity: Activity) -> Self {
        match activity {
            Activity::Compute => Self::Compute,
            Activity::Transfer => Self::Transfer,
            Activity::Communication | Activity::Junction => Self::Communication,
            Activity::DataLoading => Self::DataLoading,
            Activity::Host
            | Activity::Sync
            | Activity::ColdStart
            | Activity::Profiler
            | Activity::Allocation => Self::Host,
        }
    }
}

impl Causes {
    pub fn of(replay: &Simulation<impl Scenario>) -> Self {
        let mut times = [0.0; Cause::ALL.len()];
        let mut cold = 0.0;
        let mut start_up = 0.0;
        let of_gaps = replay.graph().cause_of_gaps() as usize;
        let mut ranks = None;
        for Segment {
            rank,
            node,
            own,
            gap,
        } in replay.path()
        {
            times[Cause::of(node.activity) as usize] += own;
            times[of_gaps] += gap;
            cold += if node.activity == Activity::ColdStart {
                own
            } else {
                0.0
            };
            let pace = node
                .collective
                .map(|id| replay.graph().ranks[rank].view.collectives()[id.index()].pace);
            start_up += if pace == Some(Pace::StartUp) {
                own
            } else {
                0.0
            };
            ranks = Some((ranks.map_or(rank, |(last, _)| last), rank));
        }
        let rest = (replay.span() - times.iter().sum::<f64>()).max(0.0).floor();
        let unrecorded = if ranks.is_some_and(|(last, first)| last != first) {
            rest
        } else {
            0.0
        };
        times[Cause::Host as usize] += unrecorded;
        times[of_gaps] += rest - unrecorded;
        let [
            compute_us,
            communication_us,
            transfer_us,
            data_loading_us,
            host_us,
            launch_us,
        ] = times.map(|time| time.round() / 1e3);
        let [cold_us, unrecorded_us, start_up_us] =
            [cold, unrecorded, start_up].map(|time| time / 1e3);
        Self {
            compute_us,
            communication_us,
            transfer_us,
            data_loading_us,
            host_us,
            launch_us,
            cold_us,
            unrecorded_us,
            start_up_us,
        }
    }

    pub fn each(&self) -> impl Iterator<Item = (Cause, f64)> {
        let Self {
            compute_us,
            communication_us,
            transfer_us,
            data_loading_us,
            host_us,
            launch_us,
            ..
        } = *self;
        Cause::ALL.into_iter().zip([
            compute_us,
            communication_us,
            transfer_us,
            data_loading_us,
            host_us,
            launch_us,
        ])
    }

    pub fn span_us(&self) -> f64 {
        self.each().map(|(_, time)| time).sum()
    }

    /// With its time. On a CPU, the host does the computing too.
    pub fn limit(&self, on_gpu: bool) -> Option<(Limit, f64)> {
        let on_device = self.compute_us + self.launch_us;
        let on_host = self.host_us - self.cold_us - self.unrecorded_us;
        let parts = [
            (Limit::WarmUp, self.cold_us + self.start_up_us),
            (Limit::Transfer, self.transfer_us),
            (
                Limit::Communication,
                self.communication_us - self.start_up_us,
            ),
            (Limit::DataLoading, self.data_loading_us),
            (
                Limit::Host,
                if on_gpu { on_host } else { on_host + on_device },
            ),
            (Limit::Gpu, if on_gpu { on_device } else { 0.0 }),
        ];
        parts
            .into_iter()
            .max_by(|a, b| a.1.total_cmp(&b.1))
            .filter(|&(_, time)| time > 0.0)
    }
}

impl Graph {
    fn cause_of_gaps(&self) -> Cause {
        if self.is_on_gpu() {
            Cause::Launch
        } else {
            Cause::Host
        }
    }

    pub(crate) fn is_on_gpu(&self) -> bool {
        self.ranks.iter().any(|rank| rank.view.on_gpu())
    }
}

/// What a stretch of the path is spent in, or on the host leads up to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Subject {
    Operator(NameId),
    Kernel(NameId),
    Fixed(&'static str),
}

fn subject(view: &View, activity: Activity, work: Option<WorkId>) -> Subject {
    let call = work
        .and_then(|work| view.work(work).call)
        .map(|call| view.call(call));
    let price = call
        .map(|call| view.price(call.price))
        .filter(|price| !price.is_kernel);
    match (activity, price, work.filter(|_| view.on_gpu())) {
        (Activity::DataLoading, ..) => Subject::Fixed("the data loader"),
        (Activity::ColdStart, ..) => Subject::Fixed("cold start"),
        (Activity::Profiler, ..) => Subject::Fixed("the profiler"),
        (Activity::Allocation, ..) => Subject::Fixed("the driver's allocations"),
        (_, Some(price), _) => Subject::Operator(price.name),
        (_, _, Some(event)) => Subject::Kernel(view.trace.events.gpu.get(event).name),
        (Activity::Communication | Activity::Junction, ..) => Subject::Fixed("collectives"),
        _ => Subject::Fixed("waits of the host"),
    }
}

/// `diagnostics` are those about the input.
pub(crate) fn critical_path(graph: &Graph, mut diagnostics: Vec<Diagnostic>) -> CriticalPath {
    let replay = graph.as_recorded();
    let span_us = micros(graph.span());
    let mut times: FastIndexMap<(usize, Subject, &str, Cause), f64> = FastIndexMap::default();
    // What has no work of its own goes with the phase that follows it.
    let mut phase = Phase::Forward.name();
    for Segment {
        rank,
        node,
        own,
        gap,
    } in replay.path()
    {
        phase = node
            .work
            .map_or(phase, |work| graph.ranks[rank].view.stage_of(work).name());
        let subject = subject(&graph.ranks[rank].view, node.activity, node.work);
        let own_phase = if node.activity == Activity::DataLoading {
            Phase::Data.name()
        } else {
            phase
        };
        *times
            .entry((rank, subject, own_phase, Cause::of(node.activity)))
            .or_default() += own;
        *times
            .entry((rank, subject, phase, graph.cause_of_gaps()))
            .or_default() += gap;
    }
    let mut sums: FastIndexMap<(&'static str, String, Cause), f64> = FastIndexMap::default();
    for ((rank, subject, phase, cause), time) in times.into_iter().filter(|&(_, time)| time > 0.0) {
        let view = &graph.ranks[rank].view;
        let name = match subject {
            Subject::Operator(name) => operation(view.trace.name(name)),
            Subject::Kernel(name) => view.kernel_title(name).to_owned(),
            Subject::Fixed(name) => name.to_owned(),
        };
        let number = view.trace.metadata.rank.filter(|_| graph.ranks.len() > 1);
        let keys = [("operator", name), ("phase", phase.to_owned())].into_iter();
        for (by, name) in keys.chain(number.map(|number| ("rank", number.to_string()))) {
            *sums.entry((by, name, cause)).or_default() += time;
        }
    }
    let causes = Causes::of(&replay);
    for by in ["operator", "phase", "rank"]
        .into_iter()
        .filter(|_| causes.unrecorded_us > 0.0)
    {
        sums.insert(
            (by, "a rank not yet recording".to_owned(), Cause::Host),
            causes.unrecorded_us * 1e3,
        );
    }
    let row = |((by, name, cause), time): ((_, _, Cause), f64)| {
        let time_us = time.round() / 1e3;
        PathRow {
            by,
            name,
            cause: cause.name(),
            time_us,
            time_fraction: ratio(time_us, span_us),
        }
    };
    let mut rows: Vec<PathRow> = sums.into_iter().map(row).collect();
    rows.sort_by(|a, b| {
        a.by.cmp(b.by)
            .then(b.time_us.total_cmp(&a.time_us))
            .then_with(|| a.name.cmp(&b.name))
    });
    diagnostics.extend(assumptions(graph));
    let limit = causes
        .limit(graph.is_on_gpu())
        .map(|(limit, _)| limit.name());
    CriticalPath {
        span_us,
        limit,
        causes,
        rows,
        diagnostics,
    }
}

/// What a path or a prediction rests on.
pub(crate) fn assumptions(graph: &Graph) -> impl Iterator<Item = Diagnostic> {
    let metadata = || graph.ranks.iter().map(|rank| &rank.view.trace.metadata);
    let world = metadata()
        .filter_map(|metadata| metadata.world_size)
        .max()
        .unwrap_or(0);
    let waits = format!(
        "the order of calls and timing stand in for {} between streams; enable_cuda_sync_events records them",
        counted(graph.inferred_waits, "wait")
    );
    let lone = format!(
        "{} could not be compared with another rank's ({} of {} are here), so waiting in them counts as transfer",
        counted(graph.lone_collectives, "collective"),
        counted(graph.ranks.len(), "rank"),
        world.max(graph.ranks.len() as u64)
    );
    let has_stacks = metadata().any(|metadata| metadata.has_python_stacks);
    let host = match has_stacks {
        true => "host times include the profiler's own, which recording Python stacks makes large",
        false => "host times include the profiler's own, a few microseconds for each operator",
    };
    let notes = [
        Diagnostic::note(Code::WaitsInferred, graph.inferred_waits, waits),
        Diagnostic::note(Code::WaitingUnknown, graph.lone_collectives, lone),
        Diagnostic::note(Code::HostProfiled, graph.ranks.len(), host),
    ];
    notes.into_iter().filter(|note| note.count > 0)
}
