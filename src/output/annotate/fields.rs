//! What `args.rooftrace` holds. Unknown values are left out.

use crate::analysis::{LaunchGeometry, Tally, why_above_roof};
use crate::link::Collective;
use crate::run::dependencies::{Activity, Node};
use crate::run::{Bucket, Call, CallId, PriceId, View};
use crate::trace::{Dtype, Id, IdVec, Ids, Marks, OpId, Packed, Subject, WorkId, ids};
use crate::units::{micros, ratio};
use rayon::prelude::*;
use serde::ser::{Serialize, SerializeMap, Serializer};

/// Every event of a collective repeats its group's ranks, so a longer list would make most of the file.
const MAX_LISTED_RANKS: u64 = 4096;

ids!(CollectiveId);

pub(super) struct Fields<'a> {
    view: &'a View,
    call_of_op: Packed<OpId, Option<CallId>>,
    shapes: IdVec<PriceId, String>,
    collective_of_op: Packed<OpId, Option<CollectiveId>>,
    collective_of_event: Packed<WorkId, Option<CollectiveId>>,
    /// The GPU events on the rank's critical path, and the calls whose time on the host is on it.
    events_on_path: Marks<WorkId>,
    calls_on_path: Marks<CallId>,
}

pub(super) struct Annotation<'a> {
    content: Content<'a>,
    is_on_path: bool,
}

enum Content<'a> {
    /// A call, or one of its GPU events.
    Cost(&'a Fields<'a>, Call, Option<WorkId>),
    Collective(&'a Collective),
    Uncosted {
        bucket: Bucket,
        bytes: Option<u64>,
        time: i64,
    },
}

impl<'a> Fields<'a> {
    /// `path` has the view's own nodes of the critical path.
    pub fn new(view: &'a View, path: impl Iterator<Item = Node>) -> Self {
        let trace = &view.trace;
        let own_op = |id: CallId| {
            let call = Some(view.call(id)).filter(|call| !call.is_replayed)?;
            // A copy costed by its own size is not the cost of the operator around it.
            call.op
                .filter(|&op| trace.op(op).name == view.price(call.price).name)
                .zip(Some(id))
        };
        let members = Ids::below(view.collectives().len())
            .par_iter()
            .flat_map_iter(|id: CollectiveId| {
                view.collectives()[id.index()]
                    .events
                    .iter()
                    .map(move |&event| (event, id))
            });
        let ops = members
            .clone()
            .filter_map(|(event, id)| event.op().zip(Some(id)));
        let kernels = members.filter_map(|(event, id)| event.gpu().zip(Some(id)));
        let events_on_path = Marks::new(view.work_ids().len());
        let calls_on_path = Marks::new(view.call_count());
        for node in path {
            node.work
                .filter(|_| node.activity.is_work())
                .inspect(|&work| events_on_path.set(work));
            let is_on_host = node.activity == Activity::Host || !view.on_gpu();
            node.work
                .filter(|_| is_on_host)
                .and_then(|work| view.work(work).call)
                .inspect(|&call| calls_on_path.set(call));
        }
        Self {
            view,
            events_on_path,
            calls_on_path,
            call_of_op: Packed::scattered(
                trace.events.ops.len(),
                view.call_ids().par_iter().filter_map(own_op),
                |id| id,
            ),
            shapes: view
                .prices()
                .iter()
                .map(|price| trace.symbols.signatures[price.signature].shapes())
                .collect(),
            collective_of_op: Packed::scattered(trace.events.ops.len(), ops, |id| id),
            collective_of_event: Packed::scattered(trace.events.gpu.len(), kernels, |id| id),
        }
    }

    pub fn of(&self, subject: Subject) -> Option<Annotation<'_>> {
        let is_on_path = match subject {
            Subject::Op(op) => self
                .call_of_op
                .get(op)
                .is_some_and(|call| self.calls_on_path.has(call)),
            Subject::Gpu(event) => self.events_on_path.has(event),
        };
        Some(Annotation {
            content: self.content(subject)?,
            is_on_path,
        })
    }

    fn content(&self, subject: Subject) -> Option<Content<'_>> {
        let view = self.view;
        let collective = |id: CollectiveId| Content::Collective(&view.collectives()[id.index()]);
        let cost = |call: CallId| Content::Cost(self, view.call(call), subject.gpu());
        match subject {
            Subject::Op(op) => self
                .collective_of_op
                .get(op)
                .map(collective)
                .or_else(|| self.call_of_op.get(op).map(cost)),
            Subject::Gpu(event) => {
                self.collective_of_event
                    .get(event)
                    .map(collective)
                    .or_else(|| {
                        let work = Some(view.work(event))
                            .filter(|work| work.bucket != Bucket::Excluded)?;
                        let bytes = self.view.trace.events.gpu.get(event).bytes.map(u64::from);
                        Some(work.call.map_or(
                            Content::Uncosted {
                                bucket: work.bucket,
                                bytes,
                                time: work.span.length(),
                            },
                            cost,
                        ))
                    })
            }
        }
    }
}

/// Four significant digits are plenty for a rate, and keep the file small.
pub(super) fn rounded(value: f64) -> f64 {
    let scale = [1e9, 1e6, 1e4, 1e3, 1e2, 1e1]
        [[1e-3, 0.1, 1.0, 10.0, 100.0].partition_point(|&limit| limit <= value)];
    (value * scale).round() / scale
}

fn put<M: SerializeMap>(
    map: &mut M,
    key: &str,
    value: Option<impl Serialize>,
) -> Result<(), M::Error> {
    value.map_or(Ok(()), |value| map.serialize_entry(key, &value))
}

fn put_cost<M: SerializeMap>(
    map: &mut M,
    fields: &Fields,
    call: &Call,
    event: Option<WorkId>,
) -> Result<(), M::Error> {
    let view = fields.view;
    let price = view.price(call.price);
    let mut tally = Tally::default();
    match event {
        Some(event) => tally.add_part(
            view,
            Some(call),
            view.work(event).span.length(),
            view.share(call, event),
        ),
        None => tally.add(view, call),
    }
    let rate = |rate: Option<f64>| rate.filter(|_| view.times_are_work()).map(rounded);
    let is_own_name = event.is_none_or(|event| view.trace.events.gpu.get(event).name == price.name);
    put(
        map,
        "op",
        (!is_own_name).then(|| view.trace.name(price.name)),
    )?;
    put(
        map,
        "shapes",
        Some(&fields.shapes[call.price]).filter(|shapes| !shapes.is_empty()),
    )?;
    put(map, "dtype", view.cost(call).map(|cost| cost.dtype.name()))?;
    put(map, "flops", tally.flops())?;
    put(map, "bytes", tally.bytes())?;
    put(map, "flop_per_byte", tally.flop_per_byte().map(rounded))?;
    put(map, "time_us", event.is_none().then(|| micros(call.time)))?;
    put(map, "tflop_s", rate(tally.tflop_s()))?;
    put(map, "gb_s", rate(tally.gb_s()))?;
    put(
        map,
        "bound",
        tally.bound().filter(|_| tally.bytes() > Some(0)),
    )?;
    put(map, "roof_fraction", rate(tally.roof_fraction()))?;
    put(map, "above_roof", why_above_roof(view, &tally, call))?;
    put(map, "least_bytes", tally.least_bytes())?;
    put(
        map,
        "inferred",
        (tally.is_inferred || tally.least_bytes().is_some()).then_some(true),
    )?;
    if let Some(kernel) = event.map(|event| view.trace.events.gpu.get(event)) {
        let geometry = LaunchGeometry::of(view, call.processor, kernel.geometry);
        put(
            map,
            "family",
            price
                .cost
                .is_err()
                .then(|| view.family_in(call, Some(kernel.name))),
        )?;
        put(
            map,
            "role",
            view.facts_of_kernel(kernel.name)
                .and_then(|facts| facts.role),
        )?;
        put(map, "waves", geometry.waves.map(rounded))?;
        put(map, "cannot_fill", geometry.shortfall())?;
    }
    put(
        map,
        "reason",
        price.cost.as_ref().err().map(ToString::to_string),
    )
}

fn put_collective<M: SerializeMap>(map: &mut M, call: &Collective) -> Result<(), M::Error> {
    let what = &call.what;
    let splits = call.splits.as_ref();
    let algorithm = what
        .bytes()
        .and_then(|bytes| ratio(bytes as f64, call.span.length() as f64));
    map.serialize_entry("kind", what.kind.name())?;
    put(map, "dtype", what.dtype.map(Dtype::name))?;
    put(map, "bytes", what.bytes())?;
    put(map, "in_elements", what.in_elements)?;
    put(map, "out_elements", what.out_elements)?;
    put(
        map,
        "in_splits",
        splits.and_then(|splits| splits.inputs.as_ref()),
    )?;
    put(
        map,
        "out_splits",
        splits.and_then(|splits| splits.outputs.as_ref()),
    )?;
    put(map, "group", what.group_name.as_deref())?;
    put(map, "group_size", what.group_size)?;
    put(
        map,
        "group_size_assumed",
        what.group_size_assumed.then_some(true),
    )?;
    let listed_ranks = what
        .group_ranks
        .as_ref()
        .filter(|ranks| ranks.size() <= MAX_LISTED_RANKS);
    put(map, "group_ranks", listed_ranks)?;
    put(map, "peer", what.peer)?;
    put(map, "algorithm_gb_s", algorithm.map(rounded))?;
    put(
        map,
        "bus_gb_s",
        algorithm
            .zip(what.kind.bus_factor(what.group_size))
            .map(|(rate, factor)| rounded(rate * factor)),
    )
}

impl Serialize for Annotation<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        match self.content {
            Content::Cost(fields, call, event) => put_cost(&mut map, fields, &call, event)?,
            Content::Collective(call) => put_collective(&mut map, call)?,
            Content::Uncosted {
                bucket,
                bytes,
                time,
            } => {
                map.serialize_entry("bucket", bucket.name())?;
                put(&mut map, "bytes", bytes)?;
                put(
                    &mut map,
                    "gb_s",
                    bytes
                        .and_then(|bytes| ratio(bytes as f64, time as f64))
                        .map(rounded),
                )?;
            }
        }
        put(&mut map, "on_path", self.is_on_path.then_some(true))?;
        map.end()
    }
}
