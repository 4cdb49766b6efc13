//! A region is a module, a range, a phase or a stream: its work, and the host's time in it.
//!
//! Work belongs to a module, a range or a phase by its launch, however much later it runs. A
//! selection is the intersection of regions, and `naming.rs` finds the region that a name stands for.

use super::View;
use crate::link::{AutogradPass, PathId};
use crate::names::{NamePattern, spellings_of_frame, without_engine};
use crate::run::Phase;
use crate::trace::{Id, IdVec, Intervals, Marks, NameId, OpId, Span, ThreadId, WorkId};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

/// Some of a run's work, whatever steps are selected.
pub(crate) struct Region {
    pub work: Marks<WorkId>,
    /// When the host was in the region, waiting included.
    pub host_time: Intervals,
}

impl Region {
    pub(super) fn new(
        view: &View,
        host_time: Intervals,
        has_work: impl Fn(WorkId) -> bool + Sync,
    ) -> Self {
        let work = Marks::new(view.work_ids().len());
        view.work_ids().for_each(|id| {
            if has_work(id) {
                work.set(id);
            }
        });
        Self { work, host_time }
    }

    /// The region's work that the view selects.
    pub fn selected_work(&self, view: &View) -> Vec<WorkId> {
        view.work_ids().select(|id| {
            let is_wanted = self.work.has(id) && view.work(id).bucket.is_timed();
            is_wanted.then_some(id)
        })
    }

    /// The modules that the pattern names, with those inside them. It is `None` if there are none.
    pub fn of_modules(view: &View, pattern: &NamePattern) -> Option<Self> {
        Self::of_modules_where(view, |module| names_module(view, pattern, module))
    }

    pub fn of_modules_where(view: &View, is_wanted: impl Fn(PathId) -> bool) -> Option<Self> {
        // For each module in the region, the outermost wanted module around it. An outer path
        // always comes before those inside it.
        let paths = &view.links.stacks.paths;
        let mut outermost: FxHashMap<PathId, PathId> = FxHashMap::default();
        for module in paths.modules() {
            let outer = paths.lineage(Some(module)).nth(1);
            if let Some(&around) = outer.and_then(|outer| outermost.get(&outer)) {
                outermost.insert(module, around);
            } else if is_wanted(module) {
                outermost.insert(module, module);
            }
        }
        if outermost.is_empty() {
            return None;
        }

        let module_around = |op| outermost.get(&view.links.stacks.module(op)?).copied();
        let spans = view.trace.events.operators.select(|op| {
            let module = module_around(op)?;
            if view.links.tree.parent(op).and_then(module_around).is_some() {
                return None;
            }
            Some(span_of_visit(view, op, paths.innermost(module)))
        });
        let mut region = Self::new(view, Intervals::union(spans), |id| {
            let module = view.module_of_work(id);
            module.is_some_and(|module| outermost.contains_key(&module))
        });
        region.add_collectives_on_cpu(view);
        Some(region)
    }

    /// A collective on a CPU has no operator, so only its time tells where it was called.
    fn add_collectives_on_cpu(&mut self, view: &View) {
        if view.on_gpu() || view.collectives().is_empty() {
            return;
        }
        for id in view.work_ids().iter() {
            let work = view.work(id);
            if view.operator_of_work(id).is_none() && self.host_time.has(work.launched) {
                self.work.set(id);
            }
        }
    }

    /// The ranges that the pattern names or, without any, such operators or Python functions. It is
    /// `None` if there are none of those either.
    ///
    /// A range holds what its own thread launches, and what autograd's threads launch meanwhile.
    pub fn of_ranges(view: &View, pattern: &NamePattern) -> Option<Self> {
        let mut spans_by_thread: FxHashMap<ThreadId, Vec<Span>> = FxHashMap::default();
        let mut of_driving_threads = Vec::new();
        let ranges = ranges_named(view, pattern);
        if ranges.is_empty() {
            return None;
        }
        for &(thread, span) in &ranges {
            spans_by_thread.entry(thread).or_default().push(span);
            if view.host.is_driven_by(thread) {
                of_driving_threads.push(span);
            }
        }
        let time_by_thread: FxHashMap<ThreadId, Intervals> = spans_by_thread
            .into_iter()
            .map(|(thread, spans)| (thread, Intervals::union(spans)))
            .collect();
        let host_time = Intervals::union(of_driving_threads);
        let autograds_threads = autograds_threads(view);

        let region = Self::new(view, Intervals::default(), |id| {
            let launched = view.work(id).launched;
            let Some(thread) = launching_thread(view, id) else {
                return !view.on_gpu() && host_time.has(launched);
            };
            let on_own_thread = time_by_thread.get(&thread);
            on_own_thread.is_some_and(|time| time.has(launched))
                || (autograds_threads.has(thread) && host_time.has(launched))
        });
        Some(Self {
            host_time,
            ..region
        })
    }

    pub fn of_phase(view: &View, phase: Phase) -> Self {
        let spans = match view.phases.time_in(phase) {
            Some(time) => time.iter().collect(),
            // The forward phase is what the others leave.
            None => {
                let others = Phase::ALL.map(|other| view.phases.time_in(other));
                let others = others.into_iter().flatten().flat_map(Intervals::iter);
                let whole_run = view.whole_run().host_window();
                Intervals::union(others.collect())
                    .gaps_in(whole_run)
                    .collect()
            }
        };
        Self::new(view, Intervals::union(spans), |id| {
            view.phase_of_work(id) == phase
        })
    }

    /// The work on one stream. The host's time is that which leads up to each of its launches.
    pub fn of_stream(view: &View, stream: u64) -> Self {
        let is_on_stream = |id| view.stream_of_work(id) == Some(stream);
        let mut launches = view.work_ids().select(|id| {
            let queued = view.links.queued(&view.trace, id);
            Some((queued.unwrap_or(view.work(id).launched), is_on_stream(id)))
        });
        launches.par_sort_unstable();

        let mut spans = Vec::new();
        let mut previous = view.whole_run().host_window().start;
        // A graph's launch starts work on several streams at once.
        for together in launches.chunk_by(|a, b| a.0 == b.0) {
            let (queued, is_wanted) = together[together.len() - 1];
            if is_wanted && previous < queued {
                spans.push(Span {
                    start: previous,
                    end: queued,
                });
            }
            previous = queued;
        }
        Self::new(view, Intervals::union(spans), is_on_stream)
    }
}

/// Whether the pattern matches whole components of the module's path. A component is known by its
/// name and by its class, and a name such as `layers.3.mlp` has components of its own.
fn names_module(view: &View, pattern: &NamePattern, module: PathId) -> bool {
    let paths = &view.links.stacks.paths;
    let names = paths.names(&view.trace, Some(module));
    let text = pattern.text().trim_matches('/');
    let in_path =
        |text: &str, path: &str| NamePattern::new(&format!("*/{text}/*")).is(&format!("/{path}/"));
    let path = names.join("/");
    if in_path(text, &path) {
        return true;
    }
    // The dots of a file's name divide nothing.
    if !path.contains('(') && in_path(&text.replace('.', "/"), &path.replace('.', "/")) {
        return true;
    }

    let mut lineage = paths.lineage(Some(module));
    text.rsplit('/').map(NamePattern::new).all(|component| {
        lineage.next().is_some_and(|outer| {
            component.is(view.class_of(outer)) || component.is(paths.last_name(&view.trace, outer))
        })
    })
}

/// The span of the call of `module` in which the operator ran. A backward operator runs outside that
/// call, and so has only its own span.
fn span_of_visit(view: &View, op: OpId, module: NameId) -> Span {
    let trace = &view.trace;
    let span = trace.op(op).span;
    let frames = view.links.stacks.frames(Some(op));
    let in_frames = frames.map(|id| trace.events.frames.get(id));
    let ranges = view.links.tree.lineage(view.links.tree.annotation(op));
    let in_ranges = ranges.map(|id| trace.op(id));
    in_frames
        .map(|frame| (frame.name, frame.span))
        .chain(in_ranges.map(|range| (range.name, range.span)))
        .find(|&(name, around)| name == module && around.contains(Span::at(span.start)))
        .map_or(span, |(_, around)| around.hull(span))
}

/// The thread and the span of each range, or else operator, or else function that the pattern names.
fn ranges_named(view: &View, pattern: &NamePattern) -> Vec<(ThreadId, Span)> {
    let events = &view.trace.events;
    let pattern = pattern.without_class();
    let is_named: IdVec<NameId, bool> = view.trace.by_name(|name| {
        pattern.is(name)
            || pattern.is(without_engine(name))
            || spellings_of_frame(name).iter().any(|name| pattern.is(name))
    });
    if !is_named.contains(&true) {
        return Vec::new();
    }
    for ids in [events.annotations, events.operators] {
        let found = ids.select(|id| {
            let op = events.ops.get(id);
            is_named[op.name].then_some((op.thread, op.span))
        });
        if !found.is_empty() {
            return found;
        }
    }
    events.frames.ids().select(|id| {
        let frame = events.frames.get(id);
        is_named[frame.name].then_some((frame.thread, frame.span))
    })
}

fn autograds_threads(view: &View) -> Marks<ThreadId> {
    let threads = Marks::new(view.trace.symbols.threads.len());
    // Without operators, any thread that launches much of the work may be autograd's.
    if view.trace.events.operators.len() == 0 {
        for thread in view.trace.symbols.threads.ids().iter() {
            if view.host.is_driven_by(thread) {
                threads.set(thread);
            }
        }
    }
    view.trace.events.operators.for_each(|op| {
        if view.links.autograd.pass(op) != AutogradPass::Forward {
            threads.set(view.trace.op(op).thread);
        }
    });
    threads
}

fn launching_thread(view: &View, work: WorkId) -> Option<ThreadId> {
    // An operator's thread is the more reliable, since some runtimes number their threads anew.
    if let Some(op) = view.operator_of_work(work) {
        return Some(view.trace.op(op).thread);
    }
    if work.index() >= view.trace.events.gpu.len() {
        return None;
    }
    let launch = view.links.gpu.get(work).launch?;
    Some(view.trace.events.launches.get(launch).thread)
}
