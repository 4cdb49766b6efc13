//! What `args.rooftrace` holds. Unknown values are left out.

use crate::analysis::model::{Bucket, Call, CallId, PriceId, Share};
use crate::analysis::{Analysis, Tally};
use crate::link::Collective;
use crate::trace::{Dtype, Id, IdVec, OpId};
use crate::units::{micros, ratio};
use rustc_hash::FxHashMap;
use serde::ser::{Serialize, SerializeMap, Serializer};

/// An index into the trace's operators or GPU events.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Subject {
    Op(usize),
    Gpu(usize),
}

pub(super) struct Fields<'a> {
    analysis: &'a Analysis,
    shares: Vec<Share>,
    call_of_op: IdVec<OpId, Option<CallId>>,
    shapes: IdVec<PriceId, String>,
    collectives: FxHashMap<Subject, &'a Collective>,
}

pub(super) enum Annotation<'a> {
    /// A call, or with an index one of its GPU events.
    Cost(&'a Fields<'a>, &'a Call, Option<usize>),
    Collective(&'a Collective),
    Uncosted {
        bucket: Bucket,
        bytes: Option<u64>,
        time: i64,
    },
}

impl<'a> Fields<'a> {
    pub fn new(analysis: &'a Analysis) -> Self {
        let (trace, model) = (&analysis.trace, &analysis.model);
        let mut call_of_op = IdVec::filled(None, trace.events.ops.len());
        for (id, call) in model.calls.entries().filter(|(_, call)| !call.is_replayed) {
            // A copy costed by its own size is not the cost of the operator around it.
            if let Some(op) = call.op.filter(|&op| trace.op(op).name == model.prices[call.price].name) {
                call_of_op[op] = Some(id);
            }
        }
        let subjects = |call: &'a Collective| {
            let ops = call.ops.iter().map(|op| Subject::Op(op.index()));
            ops.chain(call.kernels.iter().map(|&event| Subject::Gpu(event))).map(move |subject| (subject, call))
        };
        Self {
            analysis,
            shares: model.shares(trace),
            call_of_op,
            shapes: model.prices.iter().map(|price| trace.symbols.signatures[price.signature].shapes()).collect(),
            collectives: model.collectives.iter().flat_map(subjects).collect(),
        }
    }

    pub fn of(&self, subject: Subject) -> Option<Annotation<'_>> {
        let model = &self.analysis.model;
        if let Some(collective) = self.collectives.get(&subject) {
            return Some(Annotation::Collective(collective));
        }
        Some(match subject {
            Subject::Op(index) => Annotation::Cost(self, &model.calls[self.call_of_op[OpId::from_index(index)]?], None),
            Subject::Gpu(index) => match &model.work[index] {
                work if work.bucket == Bucket::Excluded => return None,
                work => work.call.map_or_else(
                    || Annotation::Uncosted {
                        bucket: work.bucket,
                        bytes: self.analysis.trace.events.gpu[index].bytes.map(u64::from),
                        time: work.span.length(),
                    },
                    |call| Annotation::Cost(self, &model.calls[call], Some(index)),
                ),
            },
        })
    }
}

/// Four significant digits are plenty for a rate, and keep the file small.
pub(super) fn rounded(value: f64) -> f64 {
    let scale = [1e9, 1e6, 1e4, 1e3, 1e2, 1e1][[1e-3, 0.1, 1.0, 10.0, 100.0].partition_point(|&limit| limit <= value)];
    (value * scale).round() / scale
}

fn put<M: SerializeMap>(map: &mut M, key: &str, value: Option<impl Serialize>) -> Result<(), M::Error> {
    value.map_or(Ok(()), |value| map.serialize_entry(key, &value))
}

fn put_cost<M: SerializeMap>(map: &mut M, fields: &Fields, call: &Call, event: Option<usize>) -> Result<(), M::Error> {
    let (analysis, model) = (fields.analysis, &fields.analysis.model);
    let price = &model.prices[call.price];
    let mut tally = Tally::default();
    match event {
        Some(event) => tally.add_part(model, Some(call), model.work[event].span.length(), fields.shares[event]),
        None => tally.add(model, call),
    }
    let rate = |rate: Option<f64>| rate.filter(|_| model.times_are_work).map(rounded);
    let is_own_name = event.is_none_or(|event| analysis.trace.events.gpu[event].name == price.name);
    put(map, "op", (!is_own_name).then(|| analysis.trace.name(price.name)))?;
    put(map, "shapes", Some(&fields.shapes[call.price]).filter(|shapes| !shapes.is_empty()))?;
    put(map, "dtype", model.cost(call).map(|cost| cost.dtype.name()))?;
    put(map, "flops", tally.flops())?;
    put(map, "bytes", tally.bytes())?;
    put(map, "flop_per_byte", tally.flop_per_byte().map(rounded))?;
    put(map, "time_us", event.is_none().then(|| micros(call.time)))?;
    put(map, "tflop_s", rate(tally.tflop_s()))?;
    put(map, "gb_s", rate(tally.gb_s()))?;
    put(map, "bound", tally.bound().filter(|_| tally.bytes() > Some(0)))?;
    put(map, "roof_fraction", rate(tally.roof_fraction()))?;
    put(map, "above_roof", analysis.why_above_roof(&tally, call))?;
    put(map, "inferred", tally.is_inferred.then_some(true))?;
    put(map, "reason", price.cost.as_ref().err().map(ToString::to_string))
}

fn put_collective<M: SerializeMap>(map: &mut M, call: &Collective) -> Result<(), M::Error> {
    let algorithm = call.bytes().and_then(|bytes| ratio(bytes as f64, call.span.length() as f64));
    map.serialize_entry("kind", call.kind.name())?;
    put(map, "dtype", call.dtype.map(Dtype::name))?;
    put(map, "bytes", call.bytes())?;
    put(map, "in_elements", call.in_elements)?;
    put(map, "out_elements", call.out_elements)?;
    put(map, "in_splits", call.in_splits.as_ref())?;
    put(map, "out_splits", call.out_splits.as_ref())?;
    put(map, "group", call.group_name.as_deref())?;
    put(map, "group_size", call.group_size)?;
    put(map, "group_size_assumed", call.group_size_assumed.then_some(true))?;
    put(map, "group_ranks", call.group_ranks.as_deref())?;
    put(map, "peer", call.peer)?;
    put(map, "algorithm_gb_s", algorithm.map(rounded))?;
    put(
        map,
        "bus_gb_s",
        algorithm.zip(call.kind.bus_factor(call.group_size)).map(|(rate, factor)| rounded(rate * factor)),
    )
}

impl Serialize for Annotation<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        match *self {
            Self::Cost(fields, call, event) => put_cost(&mut map, fields, call, event)?,
            Self::Collective(call) => put_collective(&mut map, call)?,
            Self::Uncosted { bucket, bytes, time } => {
                map.serialize_entry("bucket", bucket.name())?;
                put(&mut map, "bytes", bytes)?;
                put(&mut map, "gb_s", bytes.and_then(|bytes| ratio(bytes as f64, time as f64)).map(rounded))?;
            }
        }
        map.end()
    }
}
