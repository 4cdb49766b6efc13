//! Finds the captured graphs that a replay's kernels could have come from.
//!
//! The captures of other traces and of this trace are searched first. If none fits, this trace's
//! eager kernels are tried, since a program warms up by running the same code without a graph. A
//! replay may match only a section of a capture, because graphs that were captured one right after
//! the other look like one.

use crate::cost::CostModel;
use crate::link::{Links, captures, eager_launches};
use crate::names::Tag;
use crate::run::Settings;
use crate::run::ledger::ownership::Ownership;
use crate::run::shapes::captured_graph::{CapturedGraph, ReplayedKernel};
use crate::trace::{FastIndexMap, NameId, Trace};
use rustc_hash::FxHashMap;
use std::cell::LazyCell;
use std::rc::Rc;

/// What a kernel of a replay is matched by.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct KernelKey {
    pub name: NameId,
    pub grid: Option<[u32; 3]>,
}

impl KernelKey {
    fn spelt_out(self, trace: &Trace) -> ReplayedKernel<'_> {
        ReplayedKernel {
            name: trace.name(self.name),
            grid: self.grid,
        }
    }
}

/// For each distinct series of replayed kernels, the graphs that it could be a replay of.
pub(super) struct Candidates<'k> {
    by_kernels: FxHashMap<&'k [KernelKey], Rc<[CapturedGraph]>>,
    /// Whether there was any capture to compare with, whether or not it matched.
    pub has_capture: bool,
}

impl<'k> Candidates<'k> {
    /// `kernels_of_replays` has the kernels of each graph launch, in order.
    pub fn find(
        trace: &Trace,
        links: &Links,
        ownership: &Ownership,
        settings: &Settings,
        kernels_of_replays: &'k [Vec<KernelKey>],
    ) -> Self {
        let given_captures = &settings.captures.graphs;
        let captures_in_trace: Vec<CapturedGraph> = captures(trace, links)
            .iter()
            .map(|launches| CapturedGraph::new(trace, links, ownership, launches))
            .collect();
        let mut search = CaptureSearch::new(given_captures.iter().chain(&captures_in_trace));
        // The eager kernels can be very many, so they are gathered only when they are needed.
        let eager_run = LazyCell::new(|| {
            CapturedGraph::new(trace, links, ownership, &eager_launches(trace, links))
        });

        let mut by_kernels = FxHashMap::default();
        for kernels in kernels_of_replays {
            by_kernels.entry(kernels.as_slice()).or_insert_with(|| {
                let replayed: Vec<ReplayedKernel> =
                    kernels.iter().map(|key| key.spelt_out(trace)).collect();
                search
                    .matching_sections(&replayed, &settings.costs)
                    .unwrap_or_else(|| {
                        sections_of_eager_run(&eager_run, &replayed, &settings.costs)
                    })
            });
        }

        // Launches whose kernels were lost look like captured ones too. Only the call that begins
        // a capture proves that this trace has one.
        let mut names = trace.symbols.names.values();
        let begins_capture = names.any(|name| Tag::CaptureBegin.fits(name));
        let has_capture =
            !given_captures.is_empty() || (begins_capture && !captures_in_trace.is_empty());
        Self {
            by_kernels,
            has_capture,
        }
    }

    /// The candidates for one of the series that were passed to [`Self::find`]. Each candidate is
    /// cut to the length of the series.
    pub fn for_kernels(&self, kernels: &'k [KernelKey]) -> &[CapturedGraph] {
        &self.by_kernels[kernels]
    }
}

/// Where a series of kernels matches the captures that have one outline.
#[derive(PartialEq, Eq, Hash)]
struct OutlineMatch {
    /// An index into [`CaptureSearch::graphs_by_outline`].
    outline: usize,
    /// The nodes at which the series could begin.
    starts: Vec<usize>,
}

/// Searches many captures at once.
///
/// A serving engine captures one graph for each batch size. These graphs differ only in shapes, so
/// one of them is matched for all, and their replays share one list of candidates.
struct CaptureSearch<'a> {
    graphs_by_outline: Vec<Vec<&'a CapturedGraph>>,
    /// The sections that were cut so far, by their matches and their length.
    known_sections: FxHashMap<(Vec<OutlineMatch>, usize), Rc<[CapturedGraph]>>,
}

impl<'a> CaptureSearch<'a> {
    fn new(graphs: impl Iterator<Item = &'a CapturedGraph>) -> Self {
        let mut by_outline: FastIndexMap<_, Vec<&CapturedGraph>> = FastIndexMap::default();
        for graph in graphs {
            by_outline.entry(graph.outline()).or_default().push(graph);
        }
        Self {
            graphs_by_outline: by_outline.into_values().collect(),
            known_sections: FxHashMap::default(),
        }
    }

    /// The sections of captures that could have run the kernels. `None` if no capture matches.
    fn matching_sections(
        &mut self,
        kernels: &[ReplayedKernel],
        costs: &CostModel,
    ) -> Option<Rc<[CapturedGraph]>> {
        let mut matches = Vec::new();
        for (outline, graphs) in self.graphs_by_outline.iter().enumerate() {
            let starts = graphs[0].match_starts(kernels, costs);
            if !starts.is_empty() {
                matches.push(OutlineMatch { outline, starts });
            }
        }
        if matches.is_empty() {
            return None;
        }
        let known = self.known_sections.entry((matches, kernels.len()));
        let sections = known.or_insert_with_key(|(matches, length)| {
            let mut sections = Vec::new();
            for found in matches {
                for graph in &self.graphs_by_outline[found.outline] {
                    add_sections(&mut sections, graph, &found.starts, *length);
                }
            }
            sections.into()
        });
        Some(Rc::clone(sections))
    }
}

fn sections_of_eager_run(
    eager_run: &CapturedGraph,
    kernels: &[ReplayedKernel],
    costs: &CostModel,
) -> Rc<[CapturedGraph]> {
    let starts = eager_run.match_starts(kernels, costs);
    let mut sections = Vec::new();
    add_sections(&mut sections, eager_run, &starts, kernels.len());
    sections.into()
}

/// Cuts a section of `length` nodes out of `graph` at each of the `starts`.
///
/// A section that repeats the one before it is left out. A program may warm up several times, and
/// equal candidates would make the match seem ambiguous.
fn add_sections(
    sections: &mut Vec<CapturedGraph>,
    graph: &CapturedGraph,
    starts: &[usize],
    length: usize,
) {
    for &start in starts {
        let section = graph.section(start, length);
        let is_repeat = sections
            .last()
            .is_some_and(|previous| section.does_same_work(previous));
        if !section.ops.is_empty() && !is_repeat {
            sections.push(section);
        }
    }
}
