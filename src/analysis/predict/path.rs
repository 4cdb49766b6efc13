//! `rooftrace path`: what a run waited for, as its critical path by operator, phase and rank.
//!
//! The host's time counts towards the operator whose work it leads up to. Suppose that the path
//! holds 30 µs of Python before the launch of `aten::mm`, a gap of 4 µs, and 50 µs in the kernel.
//! Then `aten::mm` has three rows: 30 µs of `host`, 4 µs of `launch` and 50 µs of `compute`. The
//! same time appears again in the rows of its phase and, in a job, of its rank.

pub(crate) use super::causes::{Cause, Causes};

use super::assumptions::assumptions;
use super::causes::rounded_micros;
use crate::diagnostic::Diagnostic;
use crate::run::Phase;
use crate::run::dependencies::{Activity, Graph, Node, OperatorId, RankGraph};
use crate::table::table_row;
use crate::trace::FastIndexMap;
use crate::units::{micros, ratio};
use serde::Serialize;

table_row! {
    /// The time that one operator, phase or rank has on the critical path, for one cause.
    #[derive(Serialize)]
    pub(crate) struct PathRow {
        /// `operator`, `phase` or `rank`. The rows of each of these add up to the span.
        pub by: &'static str,
        pub name: String,
        pub cause: &'static str,
        pub time_us: f64,
        /// The time as a share of the span.
        pub time_fraction: Option<f64>,
    }
}

/// The critical path of a run as it was recorded.
#[derive(Serialize)]
pub(crate) struct CriticalPath {
    /// The length of the path or, for a selected part, of what lies of the path in that part.
    pub span_us: f64,
    /// What holds most of the path.
    pub limit: Option<&'static str>,
    pub causes: Causes,
    pub rows: Vec<PathRow>,
    pub diagnostics: Vec<Diagnostic>,
    #[serde(skip)]
    pub is_of_part: bool,
}

/// Lists the graph's critical path. `diagnostics` are those about the input, and are passed on.
pub(crate) fn critical_path(graph: &Graph, mut diagnostics: Vec<Diagnostic>) -> CriticalPath {
    let causes = Causes::of_selection(graph);
    let mut row_times = time_by_row(graph);
    let is_of_part = graph.share_of_part().is_some();
    let mut span_us = causes.span_us();
    if !is_of_part {
        span_us = micros(graph.span());
        add_time_outside_nodes(&mut row_times, graph, &causes);
    }
    let mut rows: Vec<PathRow> = row_times
        .into_iter()
        .map(|(key, time)| key.into_row(rounded_micros(time), span_us))
        .collect();
    rows.sort_by(|a, b| {
        a.by.cmp(b.by)
            .then(b.time_us.total_cmp(&a.time_us))
            .then_with(|| a.name.cmp(&b.name))
    });

    diagnostics.extend(assumptions(graph, false));
    CriticalPath {
        span_us,
        limit: causes.limit_name(graph),
        causes,
        rows,
        diagnostics,
        is_of_part,
    }
}

/// Adds rows for the time on the path that no node holds, so that the rows of each grouping add up
/// to the span.
fn add_time_outside_nodes(
    row_times: &mut FastIndexMap<RowKey, f64>,
    graph: &Graph,
    causes: &Causes,
) {
    let operator_rows = row_times
        .iter()
        .filter(|(key, _)| key.by == Grouping::Operator);
    let in_nodes: f64 = operator_rows.map(|(_, time)| time).sum();
    let shortfall = graph.span() as f64 - in_nodes;
    if shortfall < 1.0 {
        return;
    }
    let (name, cause) = if causes.unrecorded_us > 0.0 {
        ("a rank not yet recording", Cause::Host)
    } else if causes.before_first_work_us > 0.0 {
        ("another rank, before its first work", Cause::Host)
    } else if causes.between_ranks_us > 0.0 {
        ("from one rank to the next", Cause::Communication)
    } else {
        ("before the first work", Cause::of_gaps(graph))
    };
    let mut groupings = vec![Grouping::Operator, Grouping::Phase];
    if graph.ranks.len() > 1 {
        groupings.push(Grouping::Rank);
    }
    for by in groupings {
        let name = name.to_owned();
        row_times.insert(RowKey { by, name, cause }, shortfall);
    }
}

/// The three ways in which the path is divided into rows.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Grouping {
    Operator,
    Phase,
    Rank,
}

impl Grouping {
    fn name(self) -> &'static str {
        match self {
            Self::Operator => "operator",
            Self::Phase => "phase",
            Self::Rank => "rank",
        }
    }
}

/// What tells one row from another.
#[derive(PartialEq, Eq, Hash)]
struct RowKey {
    by: Grouping,
    name: String,
    cause: Cause,
}

impl RowKey {
    fn into_row(self, time_us: f64, span_us: f64) -> PathRow {
        PathRow {
            by: self.by.name(),
            name: self.name,
            cause: self.cause.name(),
            time_us,
            time_fraction: ratio(time_us, span_us),
        }
    }
}

/// The time of each row, in nanoseconds.
fn time_by_row(graph: &Graph) -> FastIndexMap<RowKey, f64> {
    let mut row_times = FastIndexMap::default();
    for (part, time) in time_by_part(graph) {
        if time <= 0.0 {
            continue;
        }
        let rank = &graph.ranks[part.rank];
        let mut names = vec![
            (Grouping::Operator, part.subject.name(rank)),
            (Grouping::Phase, part.phase.name().to_owned()),
        ];
        if graph.ranks.len() > 1
            && let Some(number) = rank.number
        {
            names.push((Grouping::Rank, number.to_string()));
        }
        for (by, name) in names {
            *row_times
                .entry(RowKey {
                    by,
                    name,
                    cause: part.cause,
                })
                .or_default() += time;
        }
    }
    row_times
}

/// The pieces of the path that go into the same rows. A path can have millions of segments, so they
/// are first added up by this key, which holds no text.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct PathPart {
    /// An index into [`Graph::ranks`].
    rank: usize,
    subject: Subject,
    phase: Phase,
    cause: Cause,
}

/// The time of each part of the recorded path, in nanoseconds.
fn time_by_part(graph: &Graph) -> FastIndexMap<PathPart, f64> {
    let gap_cause = Cause::of_gaps(graph);
    let mut times = FastIndexMap::default();
    // The path runs backwards, so a node without work keeps the phase of the work that follows it.
    let mut phase = Phase::Forward;
    for segment in graph.as_recorded().selected_path() {
        let node = segment.node;
        let rank = &graph.ranks[segment.rank];
        if let Some(work) = node.work {
            phase = rank.labels.of(work).phase;
        }
        let gap_part = PathPart {
            rank: segment.rank,
            subject: Subject::of(rank, &node),
            phase,
            cause: gap_cause,
        };
        let mut own_part = PathPart {
            cause: Cause::of(node.activity),
            ..gap_part
        };
        if node.activity == Activity::DataLoading {
            own_part.phase = Phase::Data;
        }
        *times.entry(own_part).or_default() += segment.own_time;
        *times.entry(gap_part).or_default() += segment.gap;
    }
    times
}

/// What a node is listed under among the operators: its work or, on the host, the work that it
/// leads up to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Subject {
    /// An operator, or a GPU event that has none.
    Operator(OperatorId),
    /// Time that belongs to no operator or kernel, by its label.
    Other(&'static str),
}

impl Subject {
    fn of(rank: &RankGraph, node: &Node) -> Self {
        match node.activity {
            Activity::DataLoading => return Self::Other("the data loader"),
            Activity::ColdStart => return Self::Other("cold start"),
            Activity::Recompilation => return Self::Other("recompilation"),
            Activity::GarbageCollection => return Self::Other("garbage collection"),
            Activity::Profiler => return Self::Other("the profiler"),
            Activity::Allocation => return Self::Other("the driver's allocations"),
            _ => {}
        }
        if let Some(work) = node.work
            && let Some(operator) = rank.labels.of(work).operator
        {
            return Self::Operator(operator);
        }
        match node.activity {
            Activity::Communication | Activity::Junction => Self::Other("collectives"),
            _ => Self::Other("CPU time that leads to no launch"),
        }
    }

    fn name(self, rank: &RankGraph) -> String {
        match self {
            Self::Operator(operator) => rank.labels.operators()[operator].title(),
            Self::Other(label) => label.to_owned(),
        }
    }
}
