//! Work and calls of a trace with GPU events.

use super::kernels::Kernels;
use super::pricing::{Basis, Case, Pricer};
use crate::cost::{Nesting, Unmodeled};
use crate::device::identify;
use crate::link::Links;
use crate::names::{Tag, least_traffic};
use crate::parallel::Memo;
use crate::run::shapes::inferred::{Borrowed, CostSource};
use crate::run::{Bucket, Call, CallId, Ledger, Price, Processor, ProcessorId, Settings, Work};
use crate::trace::*;
use rayon::prelude::*;
use std::cmp::Reverse;
use std::num::NonZeroU64;
use std::sync::Arc;

/// What a GPU event is counted under.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Payer {
    Op(OpId),
    /// A replayed operator or a part of the model, by its first kernel.
    Borrowed(WorkId),
    Itself(WorkId),
}

/// Everything about a GPU event that does not depend on its call.
struct Placer<'a> {
    trace: &'a Trace,
    links: &'a Links,
    /// Of the GPUs, in order.
    numbers: Vec<i32>,
    transfers: IdVec<NameId, bool>,
    compiled_graphs: IdVec<NameId, bool>,
    least_traffic: Memo<(NameId, Option<GeometryId>), u64>,
}

impl<'a> Placer<'a> {
    fn new(trace: &'a Trace, links: &'a Links) -> Self {
        let gpu = &trace.events.gpu;
        let counts = gpu.ids().fold(|counts: &mut FastIndexMap<i32, usize>, id| {
            *counts.entry(gpu.get(id).device).or_default() += 1;
        });
        let mut numbers: Vec<i32> = counts.into_keys().collect();
        numbers.sort_unstable();
        let [transfers, compiled_graphs] =
            [Tag::Transfer, Tag::CompiledGraph].map(|tag| tag.among(trace));
        Self {
            trace,
            links,
            numbers,
            transfers,
            compiled_graphs,
            least_traffic: Memo::new(),
        }
    }

    /// By its name and its grid; 0 if they do not tell.
    fn least_traffic(&self, event: GpuEvent) -> u64 {
        self.least_traffic
            .get((event.name, event.geometry), |&(name, geometry)| {
                let Geometry { grid, block, .. } = geometry
                    .map(|id| self.trace.symbols.geometries[id])
                    .unwrap_or_default();
                least_traffic(self.trace.name(name), grid, block).unwrap_or(0)
            })
    }

    fn bucket(&self, id: WorkId) -> Bucket {
        let event = self.trace.events.gpu.get(id);
        let link = self.links.gpu.get(id);
        match event.kind {
            _ if link.before_recording => Bucket::BeforeRecording,
            _ if link.is_communication => Bucket::Communication,
            GpuKind::Copy if self.transfers[event.name] => Bucket::Transfer,
            _ => Bucket::Unmodeled,
        }
    }

    #[inline]
    fn work(&self, id: WorkId) -> Work {
        let event = self.trace.events.gpu.get(id);
        let launched = self.links.launched(self.trace, id);
        let bucket = self.bucket(id);
        let step = self
            .links
            .steps
            .at(launched)
            .filter(|_| bucket != Bucket::BeforeRecording);
        let processor =
            ProcessorId::from_index(self.numbers.partition_point(|&gpu| gpu < event.device));
        Work {
            span: event.span,
            launched,
            call: None,
            step,
            processor,
            bucket,
        }
    }

    fn launch_order(&self, id: WorkId) -> impl Ord + use<> {
        let event = self.trace.events.gpu.get(id);
        (
            self.links.launched(self.trace, id),
            event.span,
            event.correlation,
            id,
        )
    }

    /// `events` are those of one payer, and not empty.
    fn first_launched(&self, events: &[(Payer, WorkId)]) -> WorkId {
        best_of(events, |id| self.launch_order(id))
    }
}

fn best_of<Key: Ord>(events: &[(Payer, WorkId)], key: impl Fn(WorkId) -> Key) -> WorkId {
    let among_several =
        (events.len() > 1).then(|| events.iter().map(|&(_, id)| id).min_by_key(|&id| key(id)));
    among_several.flatten().unwrap_or(events[0].1)
}

/// The size by which a copy or memset is costed when no formula covers it.
fn own_size(trace: &Trace, event: GpuEvent) -> Option<NonZeroU64> {
    event
        .bytes
        .filter(|_| event.kind != GpuKind::Kernel && trace.has_shapes())
}

fn payer(id: WorkId, placer: &Placer, pricer: &Pricer, borrowed: &Borrowed) -> Payer {
    let trace = pricer.trace;
    let op = pricer.links.gpu.get(id).op;
    match (borrowed.of(id), op.and_then(|op| pricer.owner(op)), op) {
        (
            Some(
                CostSource::Call { first_kernel, .. } | CostSource::Configured { first_kernel, .. },
            ),
            ..,
        ) => Payer::Borrowed(first_kernel),
        (None, Some(owner), _) => Payer::Op(owner),
        // A whole graph says less about a kernel than the kernel's own name.
        (None, None, Some(op)) if placer.compiled_graphs[trace.op(op).name] => Payer::Itself(id),
        (None, None, Some(op)) if own_size(trace, trace.events.gpu.get(id)).is_none() => {
            Payer::Op(op)
        }
        _ => Payer::Itself(id),
    }
}

/// `launched_by` is the operator around its launch, which does not pay for it.
fn case_without_op(
    trace: &Trace,
    event: GpuEvent,
    launched_by: Option<OpId>,
    source: Option<CostSource>,
    borrowed: &Borrowed,
) -> Case {
    let reason = match source {
        Some(CostSource::Call { case, .. } | CostSource::Configured { case, .. }) => {
            return borrowed.cases[case].clone();
        }
        Some(CostSource::Unmatched) => Unmodeled::GraphReplay,
        None if launched_by.is_some() => Unmodeled::CompiledGraph,
        None => Unmodeled::NoOperator,
    };
    let by_size = |count: NonZeroU64| Basis::Bytes {
        count: count.get(),
        is_copy: event.kind == GpuKind::Copy,
    };
    let basis = own_size(trace, event).map_or(Basis::Unknown(reason), by_size);
    Case {
        name: event.name,
        signature: SignatureId::EMPTY,
        basis,
    }
}

/// The profiler's convention counts an operator whether or not it launched anything.
fn counted_without_work(pricer: &Pricer, paid: &Lookup<Payer, WorkId>) -> Vec<OpId> {
    let Pricer {
        trace, ownership, ..
    } = *pricer;
    ownership.counted(
        trace,
        |rule| rule.nesting == Nesting::Always,
        |op| paid.first(Payer::Op(op)).is_none(),
    )
}

impl Ledger {
    pub(crate) fn add_gpu_work(
        &mut self,
        pricer: Pricer,
        borrowed: Borrowed,
        settings: &Settings,
        has_model: bool,
    ) {
        let trace = pricer.trace;
        let placer = Placer::new(pricer.trace, pricer.links);
        let device = |gpu| {
            settings
                .device
                .clone()
                .map_or_else(|| identify(&trace.metadata.devices, gpu), Ok)
        };
        self.processors = placer
            .numbers
            .iter()
            .map(|&gpu| Processor::new(Some(gpu), device(gpu)))
            .collect();
        self.is_layout_kernel = Tag::LayoutKernel.among(trace).into();
        self.kernels = Arc::new(Kernels::new(trace));
        let call_of_event = self.add_gpu_calls(&placer, &pricer, borrowed);
        let mut prices = pricer.finish();
        // These reasons ask for what was given.
        let asks_for_model = |price: &&mut Price| {
            matches!(
                price.cost,
                Err(Unmodeled::NoExpertWeights | Unmodeled::GraphReplay)
            )
        };
        prices
            .iter_mut()
            .filter(|_| has_model)
            .filter(asks_for_model)
            .for_each(|price| price.cost = Err(Unmodeled::NotInModel));
        self.prices = prices.into();
        self.correct_units();
        self.work = Packed::from_fn(trace.events.gpu.len(), |id| {
            let work = placer.work(id);
            let call = call_of_event.get(id);
            let has_cost =
                call.is_some_and(|call| self.prices[self.calls.get(call).price].cost.is_ok());
            Work {
                call,
                bucket: if has_cost {
                    Bucket::Modeled
                } else {
                    work.bucket
                },
                ..work
            }
        });
    }

    /// Gives each event's call.
    fn add_gpu_calls(
        &mut self,
        placer: &Placer,
        pricer: &Pricer,
        borrowed: Borrowed,
    ) -> Packed<WorkId, Option<CallId>> {
        let Placer { trace, links, .. } = *placer;
        let with_payer = |id| {
            (placer.bucket(id) == Bucket::Unmodeled)
                .then(|| (payer(id, placer, pricer, &borrowed), id))
        };
        let paid = Lookup::new(trace.events.gpu.ids().select(with_payer));
        let entries = paid.entries();
        // A call is known by the place where its events begin, until the calls are put in order.
        let events_at = |place: u32| {
            let rest = &entries[place.index()..];
            &rest[..rest
                .iter()
                .take_while(|(payer, _)| *payer == rest[0].0)
                .count()]
        };
        let first_launched = |place: u32| placer.first_launched(events_at(place));
        let launched = |place: u32| {
            let starts_call =
                place == 0 || entries[place.index() - 1].0 != entries[place.index()].0;
            starts_call.then(|| (0, links.launched(trace, first_launched(place))))
        };
        let places: Packed<CallId, u32> = in_order(Ids::below(entries.len()), launched, |tied| {
            tied.sort_by_cached_key(|start| placer.launch_order(first_launched(start.id)))
        });

        self.events_of_calls =
            Packed::from_fn(entries.len(), |place: u32| entries[place.index()].1).into();
        let idle = counted_without_work(pricer, &paid);
        let launching = |id: CallId| {
            self.gpu_call(
                placer,
                pricer,
                &borrowed,
                places.get(id),
                events_at(places.get(id)),
            )
        };
        // An operator that launched nothing goes with the GPU of the last launch before it.
        let without_work = |op: OpId| {
            let start = trace.op(op).span.start;
            let (earlier, _) = places
                .ids()
                .partition(|id| links.launched(trace, first_launched(places.get(id))) <= start);
            let last = earlier.iter().next_back().or(places.ids().iter().next());
            let processor = last.map_or(ProcessorId::from_index(0), |id| launching(id).processor);
            self.new_call(
                pricer.of_op(op, None),
                Some(op),
                links.steps.at(start),
                processor,
            )
        };
        self.calls = Packed::from_fn(places.len() + idle.len(), |id: CallId| {
            id.index()
                .checked_sub(places.len())
                .map_or_else(|| launching(id), |index| without_work(idle[index]))
        });
        let members = |call| {
            events_at(places.get(call))
                .iter()
                .map(move |&(_, event)| (event, call))
        };
        Packed::scattered(
            trace.events.gpu.len(),
            places.ids().par_iter().flat_map_iter(members),
            |call| call,
        )
    }

    fn gpu_call(
        &self,
        placer: &Placer,
        pricer: &Pricer,
        borrowed: &Borrowed,
        place: u32,
        events: &[(Payer, WorkId)],
    ) -> Call {
        let trace = placer.trace;
        let gpu = &placer.trace.events.gpu;
        let rank = |id| {
            Reverse((
                gpu.get(id).kind == GpuKind::Kernel,
                gpu.get(id).span.length(),
            ))
        };
        let main = gpu.get(best_of(events, |id| (rank(id), placer.launch_order(id))));
        let first = placer.first_launched(events);
        let source = borrowed.of(first);
        let launched_by = placer.links.gpu.get(first).op;
        let (quote, op) = match events[0].0 {
            Payer::Op(op) => match borrowed.lent_to(op) {
                Some(case) => (pricer.of_case(case, Some(main.name)), Some(op)),
                None => (pricer.of_op(op, Some(main.name)), Some(op)),
            },
            _ => (
                pricer.of_case(
                    case_without_op(trace, main, launched_by, source, borrowed),
                    Some(main.name),
                ),
                launched_by,
            ),
        };
        let Work {
            step, processor, ..
        } = placer.work(first);
        let time = events
            .iter()
            .map(|&(_, id)| gpu.get(id).span.length())
            .sum();
        let is_possible = |&bytes: &u64| self.processors[processor].could_move(bytes, time);
        let least_bytes = quote.unit.is_none().then(|| {
            quote
                .input_bytes
                .or_else(|| Some(placer.least_traffic(main)))
                .filter(is_possible)
        });
        Call {
            time,
            geometry: main.geometry,
            least_bytes: least_bytes.flatten().unwrap_or(0),
            kernel: Some(main.name),
            events: events.len() as u32,
            is_replayed: source.is_some_and(|how| {
                !matches!(
                    how,
                    CostSource::Configured {
                        is_replayed: false,
                        ..
                    }
                )
            }),
            division: self.division(trace, place, events.len(), quote.is_product),
            ..self.new_call(quote, op, step, processor)
        }
    }
}
