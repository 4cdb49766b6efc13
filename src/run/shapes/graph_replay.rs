//! Gives the kernels of a replayed graph the operators that were captured. A graph that does not
//! match, kernel for kernel, stays without shapes.

use super::capture::CapturedGraph;
use super::inferred::{BatchNote, Borrowed, CaseId, CostSource, imported};
use crate::link::{CapturedLaunch, Links, captures, eager_launches, replays};
use crate::names::{Batch, Tag};
use crate::run::Settings;
use crate::run::ledger::ownership::Ownership;
use crate::run::ledger::pricing::{Case, batch_annotation};
use crate::trace::*;
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use std::cell::LazyCell;
use std::rc::Rc;

/// For each kernel of a replay: the position of its operator's first kernel, and its case.
type Plan = Vec<Option<(usize, CaseId)>>;

pub(crate) fn match_replays(
    trace: &mut Trace,
    links: &Links,
    ownership: &Ownership,
    settings: &Settings,
) -> Borrowed {
    let mut result = Borrowed::default();
    let launches = replays(trace, links);
    if launches.is_empty() {
        return result;
    }
    let kernel_names = |(_, events): &(LaunchId, Vec<WorkId>)| {
        let events = events.iter().map(|&id| trace.events.gpu.get(id));
        events
            .filter(|event| event.kind == GpuKind::Kernel)
            .map(|event| event.name)
            .collect()
    };
    let kernels: Vec<Vec<NameId>> = launches.par_iter().map(kernel_names).collect();
    let (candidates, has_capture) = candidates(trace, links, ownership, settings, &kernels);

    let mut plans: FastIndexMap<(&[NameId], BatchNote), Option<Plan>> = FastIndexMap::default();
    let mut plan_of_launch = Vec::new();
    for (&(launch, _), kernels) in launches.iter().zip(&kernels) {
        let range = batch_annotation(trace, links, links.launches.get(launch).annotation);
        let batch = range.map(|range| (trace.op(range).name, trace.op(range).signature));
        let found = &candidates[&kernels[..]];
        let entry = plans.entry((kernels, batch));
        plan_of_launch.push(entry.index());
        let plan = entry.or_insert_with(|| {
            let tokens = batch.and_then(|(name, _)| Batch::parse(trace.name(name))?.tokens());
            let graph = choose(found, tokens).filter(|_| !kernels.is_empty())?;
            Some(plan(trace, graph, kernels, batch, &mut result.cases))
        });
        *match plan {
            Some(_) => &mut result.counts.matched,
            None if !found.is_empty() => &mut result.counts.ambiguous,
            None if has_capture => &mut result.counts.mismatched,
            None => &mut result.counts.without_capture,
        } += 1;
    }
    let mut of_event: Vec<(WorkId, CostSource)> = Vec::new();
    for ((_, events), plan) in launches.iter().zip(plan_of_launch) {
        let call = |position: usize| *plans[plan].as_ref()?.get(position)?;
        let replayed = |(first, case): (usize, CaseId)| CostSource::Call {
            first_kernel: events[first],
            case,
        };
        of_event.extend(
            events
                .iter()
                .enumerate()
                .map(|(at, &id)| (id, call(at).map_or(CostSource::Unmatched, replayed))),
        );
    }
    Borrowed {
        of_event: Lookup::new(of_event),
        ..result
    }
}

/// For each distinct series of kernels, the graphs that it could be. Also tells if any was captured.
fn candidates<'k>(
    trace: &Trace,
    links: &Links,
    ownership: &Ownership,
    settings: &Settings,
    kernels: &'k [Vec<NameId>],
) -> (FxHashMap<&'k [NameId], Rc<[CapturedGraph]>>, bool) {
    let own =
        |launches: &Vec<CapturedLaunch>| CapturedGraph::new(trace, links, ownership, launches);
    let own_captures: Vec<CapturedGraph> = captures(trace, links).iter().map(own).collect();
    let warm_up = LazyCell::new(|| own(&eager_launches(trace, links)));
    // A server captures one graph for each batch size. They match alike, and their replays share the candidates.
    let mut alike: FastIndexMap<_, Vec<&CapturedGraph>> = FastIndexMap::default();
    settings
        .captures
        .graphs
        .iter()
        .chain(&own_captures)
        .for_each(|graph| alike.entry(graph.outline()).or_default().push(graph));
    let mut shared: FxHashMap<_, Rc<[CapturedGraph]>> = FxHashMap::default();
    let mut candidates = FxHashMap::default();
    for kernels in kernels {
        candidates.entry(&kernels[..]).or_insert_with(|| {
            let names: Vec<&str> = kernels.iter().map(|&name| trace.name(name)).collect();
            let starts =
                |graph: &CapturedGraph| graph.matches(&names, &settings.costs).collect::<Vec<_>>();
            let of_outlines = alike.values().map(|graphs| starts(graphs[0])).enumerate();
            let found: Vec<_> = of_outlines
                .filter(|(_, starts)| !starts.is_empty())
                .collect();
            if found.is_empty() {
                return distinct_parts([(&*warm_up, &starts(&warm_up))], names.len());
            }
            let parts = shared
                .entry((found, names.len()))
                .or_insert_with_key(|(found, length)| {
                    let each = found.iter().flat_map(|(outline, starts)| {
                        alike[*outline].iter().map(move |&graph| (graph, starts))
                    });
                    distinct_parts(each, *length)
                });
            Rc::clone(parts)
        });
    }
    // Launches whose kernels were lost look like captured ones too.
    let recorded_capture = trace
        .symbols
        .names
        .values()
        .any(|name| Tag::CaptureBegin.fits(name));
    (
        candidates,
        !settings.captures.graphs.is_empty() || (recorded_capture && !own_captures.is_empty()),
    )
}

fn distinct_parts<'a>(
    starts: impl IntoIterator<Item = (&'a CapturedGraph, &'a Vec<usize>)>,
    length: usize,
) -> Rc<[CapturedGraph]> {
    let parts = starts
        .into_iter()
        .flat_map(|(graph, starts)| starts.iter().map(move |&start| graph.part(start, length)));
    let mut parts: Vec<CapturedGraph> = parts.filter(|part| !part.ops.is_empty()).collect();
    parts.dedup_by(|a, b| {
        a.nodes == b.nodes
            && a.ops
                .iter()
                .map(|op| &op.event)
                .eq(b.ops.iter().map(|op| &op.event))
    });
    parts.into()
}

fn plan(
    trace: &mut Trace,
    graph: &CapturedGraph,
    kernels: &[NameId],
    batch: BatchNote,
    cases: &mut Interner<CaseId, Case>,
) -> Plan {
    let mut case = |op, kernel| cases.intern(imported(trace, op, kernel, batch));
    let mut of_op = vec![None; graph.ops.len()];
    let call = |(position, &(_, op)): (usize, &(_, Option<usize>))| {
        op.map(|op| {
            *of_op[op].get_or_insert_with(|| (position, case(&graph.ops[op], kernels[position])))
        })
    };
    graph.nodes.iter().enumerate().map(call).collect()
}

/// Servers capture one graph for each batch size, and pad a batch up to the next.
fn choose(found: &[CapturedGraph], tokens: Option<u64>) -> Option<&CapturedGraph> {
    if let [only] = found {
        return Some(only);
    }
    let tokens = tokens?;
    let size = found
        .iter()
        .filter_map(|graph| graph.tokens)
        .filter(|&size| size >= tokens)
        .min()?;
    let mut fitting = found.iter().filter(|graph| graph.tokens == Some(size));
    fitting.next().filter(|_| fitting.next().is_none())
}
