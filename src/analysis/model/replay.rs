//! Gives the kernels of a replayed graph the operators that were captured. A graph that does not
//! match, kernel for kernel, stays without shapes.

use super::ownership::Ownership;
use super::pricing::{Basis, Case, batch_annotation, kernel_dtype, related};
use crate::analysis::Options;
use crate::cost::{Batch, CostModel, Needs};
use crate::error::{Error, Result};
use crate::link::{CapturedLaunch, Links, captures, replays};
use crate::read::{self, Source, trace_files};
use crate::trace::{GpuKind, Id, NameId, OpId, Signature, Trace};
use rustc_hash::FxHashMap;
use std::path::Path;
use std::sync::Arc;

type Event = (Arc<str>, Arc<Signature>);

/// An operator, free of the trace that it came from.
#[derive(Clone, PartialEq)]
struct CapturedOp {
    event: Event,
    needs: Needs,
    related: Vec<Event>,
}

#[derive(Default, PartialEq)]
struct Graph {
    /// For each kernel: its name, if recorded, and an index into `ops`.
    nodes: Vec<(Option<Arc<str>>, Option<usize>)>,
    ops: Vec<CapturedOp>,
}

/// The graphs of the traces given with `--capture`.
#[derive(Default)]
pub(crate) struct Captures(Vec<Graph>);

impl Captures {
    pub fn open(path: &Path, options: &Options) -> Result<Self> {
        let mut graphs = Vec::new();
        for file in trace_files(path)? {
            let (mut trace, _) = match read::read(&Source::from_path(&file), &options.read) {
                Err(error) if path.is_dir() && error.kind() == crate::ErrorKind::NotATrace => continue,
                other => other?,
            };
            let links = Links::new(&mut trace);
            let ownership = Ownership::with_launches(&trace, &links, &options.costs, true);
            let mut found = captures(&trace, &links);
            if found.is_empty() {
                // An eager run of the same code serves as well.
                found.push(eager_launches(&trace, &links));
            }
            graphs.extend(found.iter().map(|launches| Graph::new(&trace, &links, &ownership, launches)));
        }
        graphs.retain(|graph| !graph.ops.is_empty());
        if graphs.is_empty() {
            return Err(Error::input(
                path.display(),
                "it holds no captured operators; profile the capture itself, with record_shapes=True",
            ));
        }
        Ok(Self(graphs))
    }
}

/// The kernels that ran outside any graph, in the order of their launch.
fn eager_launches(trace: &Trace, links: &Links) -> Vec<CapturedLaunch> {
    let in_graph = trace.by_name(|name| name.contains("GraphLaunch"));
    let launched = trace.events.gpu.iter().zip(&links.gpu).filter_map(|(event, link)| {
        let launch = &trace.events.launches[link.launch?.index()];
        (event.kind == GpuKind::Kernel && !in_graph[launch.name])
            .then_some((launch.span.start, CapturedLaunch { kernel: Some(event.name), op: link.op }))
    });
    let mut launched: Vec<_> = launched.collect();
    launched.sort_by_key(|&(time, _)| time);
    launched.into_iter().map(|(_, launch)| launch).collect()
}

impl Graph {
    fn new(trace: &Trace, links: &Links, ownership: &Ownership, launches: &[CapturedLaunch]) -> Self {
        let event = |op: OpId| {
            (
                Arc::clone(&trace.symbols.names[trace.op(op).name]),
                Arc::clone(&trace.symbols.signatures[trace.op(op).signature]),
            )
        };
        let (mut graph, mut known) = (Self::default(), FxHashMap::default());
        for launch in launches {
            let index = launch.op.map(|op| ownership.owner[op].unwrap_or(op)).map(|op| {
                *known.entry(op).or_insert_with(|| {
                    let needs = ownership.rules[trace.op(op).name].map_or(Needs::Nothing, |rule| rule.needs);
                    graph.ops.push(CapturedOp {
                        event: event(op),
                        needs,
                        related: related(trace, links, op, needs).into_iter().map(event).collect(),
                    });
                    graph.ops.len() - 1
                })
            });
            graph.nodes.push((launch.kernel.map(|name| Arc::clone(&trace.symbols.names[name])), index));
        }
        graph
    }

    /// Each stretch of this graph that the kernels could be a replay of.
    fn matches<'a>(&'a self, kernels: &'a [&str], costs: &'a CostModel) -> impl Iterator<Item = Graph> + 'a {
        let is_named = self.nodes.iter().all(|(name, _)| name.is_some());
        let fits = move |window: &&[(Option<Arc<str>>, Option<usize>)]| {
            window.iter().zip(kernels).all(|((name, op), kernel)| match name {
                Some(name) => **name == **kernel,
                None => op.is_none_or(|op| could_launch(&self.ops[op].event.0, kernel, costs)),
            })
        };
        // Without names, only the whole of a capture is evidence enough.
        let windows =
            self.nodes.windows(kernels.len().max(1)).filter(move |_| is_named || self.nodes.len() == kernels.len());
        windows.filter(fits).take(64).map(|window| {
            let (mut part, mut known) = (Self::default(), FxHashMap::default());
            for (_, op) in window {
                let index = op.map(|op| {
                    *known.entry(op).or_insert_with(|| {
                        part.ops.push(self.ops[op].clone());
                        part.ops.len() - 1
                    })
                });
                part.nodes.push((None, index));
            }
            part
        })
    }

    /// The batch size that it was captured for: its operators' commonest leading dim.
    fn tokens(&self) -> Option<u64> {
        let mut leading: Vec<u64> = self
            .ops
            .iter()
            .filter_map(|op| op.event.1.tensors().find(|tensor| tensor.dims.len() > 1))
            .map(|tensor| tensor.dims[0])
            .collect();
        leading.sort_unstable();
        leading.chunk_by(|a, b| a == b).max_by_key(|run| run.len()).map(|run| run[0])
    }
}

/// NVIDIA's launch calls do not name their kernel, so a match can only be checked for sense.
fn could_launch(op: &str, kernel: &str, costs: &CostModel) -> bool {
    let lower = kernel.to_ascii_lowercase();
    let is_product_kernel =
        ["gemm", "nvjet", "cijk_", "fmha", "flash_fwd", "flash_bwd"].iter().any(|mark| lower.contains(mark));
    match costs.rule(op).map(|rule| rule.family.is_product()) {
        _ if op.starts_with("triton_") || kernel.starts_with("triton_") => {
            op.starts_with(kernel) || kernel.starts_with(op)
        }
        Some(true) => !lower.contains("elementwise_kernel"),
        Some(false) => !is_product_kernel,
        None => true,
    }
}

#[derive(Clone, Copy)]
pub(super) enum Replayed {
    /// An index into [`Replays::cases`].
    Call(usize),
    Unmatched,
}

/// Numbers of graph launches.
#[derive(Clone, Default)]
pub(crate) struct ReplayCounts {
    pub matched: usize,
    pub ambiguous: usize,
    pub mismatched: usize,
    pub without_capture: usize,
}

#[derive(Default)]
pub(super) struct Replays {
    pub of_event: FxHashMap<usize, Replayed>,
    pub cases: Vec<Case>,
    pub counts: ReplayCounts,
}

pub(super) fn match_replays(trace: &mut Trace, links: &Links, ownership: &Ownership, options: &Options) -> Replays {
    let mut result = Replays::default();
    let launches = replays(trace, links);
    if launches.is_empty() {
        return result;
    }
    let own = |launches: &Vec<CapturedLaunch>| Graph::new(trace, links, ownership, launches);
    let own_captures: Vec<Graph> = captures(trace, links).iter().map(own).collect();
    let warm_up = own(&eager_launches(trace, links));
    let has_capture = !options.captures.0.is_empty() || own_captures.iter().any(|graph| graph.nodes.len() > 1);
    let mut candidates: FxHashMap<Vec<NameId>, Vec<Graph>> = FxHashMap::default();
    for (launch, events) in launches {
        let kernels: Vec<NameId> = events
            .iter()
            .map(|&index| &trace.events.gpu[index])
            .filter(|event| event.kind == GpuKind::Kernel)
            .map(|event| event.name)
            .collect();
        let found = candidates.entry(kernels.clone()).or_insert_with(|| {
            let names: Vec<&str> = kernels.iter().map(|&name| trace.name(name)).collect();
            let mut found: Vec<Graph> = options
                .captures
                .0
                .iter()
                .chain(&own_captures)
                .flat_map(|graph| graph.matches(&names, &options.costs))
                .collect();
            if found.is_empty() {
                found.extend(warm_up.matches(&names, &options.costs));
            }
            found.dedup_by(|a, b| {
                a.nodes == b.nodes && a.ops.iter().map(|op| &op.event).eq(b.ops.iter().map(|op| &op.event))
            });
            found
        });
        let batch = batch_annotation(trace, links, links.launch_annotation[launch])
            .map(|range| (trace.op(range).name, trace.op(range).signature));
        let graph = choose(found, batch.and_then(|(name, _)| Batch::parse(trace.name(name))?.queries.get()))
            .filter(|_| !kernels.is_empty());
        *match graph {
            Some(_) => &mut result.counts.matched,
            None if !found.is_empty() => &mut result.counts.ambiguous,
            None if has_capture => &mut result.counts.mismatched,
            None => &mut result.counts.without_capture,
        } += 1;
        let first_case = result.cases.len();
        for (position, &index) in events.iter().enumerate() {
            let op = graph.and_then(|graph| graph.nodes.get(position)?.1);
            result.of_event.insert(index, op.map_or(Replayed::Unmatched, |op| Replayed::Call(first_case + op)));
            // Operators are numbered in the order of their first kernels.
            if let Some(op) =
                graph.zip(op).filter(|&(_, op)| first_case + op == result.cases.len()).map(|(graph, op)| &graph.ops[op])
            {
                let kernel_dtype = kernel_dtype(trace.name(kernels[position]))
                    .filter(|_| matches!(op.needs, Needs::Neighbours | Needs::Gradients));
                let mut import = |(name, signature): &Event| {
                    (
                        trace.symbols.names.intern(Arc::clone(name)),
                        trace.symbols.signatures.intern(Arc::clone(signature)),
                    )
                };
                let (name, signature) = import(&op.event);
                let related = if op.needs == Needs::Batch {
                    batch.into_iter().collect()
                } else {
                    op.related.iter().map(import).collect()
                };
                result.cases.push(Case {
                    name,
                    signature,
                    basis: Basis::Formula { related, kernel_dtype, is_replayed: true },
                });
            }
        }
    }
    result
}

/// Servers capture one graph for each batch size, and pad a batch up to the next.
fn choose(found: &[Graph], tokens: Option<u64>) -> Option<&Graph> {
    if let [only] = found {
        return Some(only);
    }
    let size =
        found.iter().filter_map(Graph::tokens).filter(|&size| tokens.is_some_and(|tokens| size >= tokens)).min()?;
    let mut fitting = found.iter().filter(|graph| graph.tokens() == Some(size));
    fitting.next().filter(|_| fitting.next().is_none())
}
