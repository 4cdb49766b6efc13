//! Work and calls of a trace with GPU events.

use super::ownership::Ownership;
use super::pricing::{Basis, Case, Pricer};
use super::replay::{Replayed, Replays};
use super::{Bucket, Call, CallId, Model, Processor, ProcessorId, Work};
use crate::analysis::Options;
use crate::cost::{Nesting, Unmodeled};
use crate::device::identify;
use crate::link::Links;
use crate::trace::{GpuEvent, GpuKind, Id, IdVec, OpId, SignatureId, Trace};
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;

/// A copy that leaves its device.
fn is_transfer(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    ["htod", "dtoh", "htoh", "ptop", "htoa", "atoh", "hosttodevice", "devicetohost"]
        .iter()
        .any(|direction| name.contains(direction))
}

/// What a GPU event is counted under.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Payer {
    Op(OpId),
    /// One of the calls that replays were matched to.
    Replayed(usize),
    Itself(usize),
}

impl Model {
    pub(super) fn add_gpu_work(&mut self, trace: &Trace, links: &Links, is_communication: &[bool], options: &Options) {
        let numbers: Vec<i32> = trace
            .events
            .gpu
            .iter()
            .fold(BTreeSet::new(), |mut all, event| {
                all.insert(event.device);
                all
            })
            .into_iter()
            .collect();
        let device = |gpu| options.device.clone().map_or_else(|| identify(&trace.metadata.devices, gpu), Ok);
        self.processors = numbers.iter().map(|&gpu| Processor::new(Some(gpu), device(gpu))).collect();
        let transfers = trace.by_name(is_transfer);
        let work = |(index, event): (usize, &GpuEvent)| {
            let link = links.gpu[index];
            let launch = link.launch.map(|launch| trace.events.launches[launch.index()].span.start);
            let launched = launch.or(link.op.map(|op| trace.op(op).span.start)).unwrap_or(event.span.start);
            let bucket = match event.kind {
                _ if link.before_recording => Bucket::BeforeRecording,
                _ if is_communication[index] => Bucket::Communication,
                GpuKind::Copy if transfers[event.name] => Bucket::Transfer,
                _ => Bucket::Unmodeled,
            };
            let step = links.steps.at(launched).filter(|_| !link.before_recording);
            let processor = ProcessorId::from_index(numbers.partition_point(|&gpu| gpu < event.device));
            Work { span: event.span, launched, call: None, step, processor, bucket }
        };
        self.work = trace.events.gpu.par_iter().with_min_len(4096).enumerate().map(work).collect();
    }

    pub(super) fn add_gpu_calls(
        &mut self,
        trace: &Trace,
        links: &Links,
        ownership: &Ownership,
        replays: &Replays,
        pricer: &mut Pricer,
    ) {
        let events = &trace.events.gpu;
        let mut order: Vec<u32> =
            (0..events.len() as u32).filter(|&index| self.work[index as usize].bucket == Bucket::Unmodeled).collect();
        order.par_sort_by_key(|&index| {
            (self.work[index as usize].launched, events[index as usize].span, events[index as usize].correlation)
        });
        let has_shapes = trace.has_shapes();
        let own_size = |event: &GpuEvent| event.bytes.filter(|_| event.kind != GpuKind::Kernel && has_shapes);

        // Each call's payer, and its main event.
        let mut payers: IdVec<CallId, (Payer, usize)> = IdVec::default();
        let mut of_op: IdVec<OpId, Option<CallId>> = IdVec::filled(None, trace.events.ops.len());
        let mut of_replay: FxHashMap<usize, CallId> = FxHashMap::default();
        for index in order.into_iter().map(|index| index as usize) {
            let (event, op) = (&events[index], links.gpu[index].op);
            let payer = match (replays.of_event.get(&index), op.and_then(|op| pricer.owner(op)), op) {
                (Some(Replayed::Call(call)), ..) => Payer::Replayed(*call),
                (None, Some(owner), _) => Payer::Op(owner),
                (None, None, Some(op)) if own_size(event).is_none() => Payer::Op(op),
                _ => Payer::Itself(index),
            };
            let mut new_call = || {
                let work = &self.work[index];
                let op = if let Payer::Op(owner) = payer { Some(owner) } else { op };
                let is_replayed = replays.of_event.contains_key(&index);
                payers.push((payer, index));
                self.calls.push(Call { is_replayed, ..Call::new(Id::from_index(0), op, work.step, work.processor) })
            };
            let call = match payer {
                Payer::Op(op) => *of_op[op].get_or_insert_with(new_call),
                Payer::Replayed(call) => *of_replay.entry(call).or_insert_with(new_call),
                Payer::Itself(_) => new_call(),
            };
            self.work[index].call = Some(call);
            self.calls[call].time += event.span.length();
            self.calls[call].events += 1;
            let rank = |event: &GpuEvent| (event.kind == GpuKind::Kernel, event.span.length());
            if rank(event) > rank(&events[payers[call].1]) {
                payers[call].1 = index;
            }
        }
        for (call, &(payer, main)) in self.calls.iter_mut().zip(payers.iter()) {
            let event = &events[main];
            call.kernel = Some(event.name);
            call.price = match payer {
                Payer::Op(op) => pricer.of_op(op, call.kernel),
                Payer::Replayed(index) => pricer.of_case(replays.cases[index].clone()),
                Payer::Itself(_) => {
                    let reason = if call.is_replayed { Unmodeled::GraphReplay } else { Unmodeled::NoOperator };
                    let basis = own_size(event).map_or(Basis::Unknown(reason), |count| Basis::Bytes {
                        count: count.get(),
                        is_copy: event.kind == GpuKind::Copy,
                    });
                    pricer.of_case(Case { name: event.name, signature: SignatureId::EMPTY, basis })
                }
            };
        }
        // The profiler's convention counts an operator whether or not it launched anything.
        let counts_always = |op: OpId| {
            ownership.rules[trace.op(op).name].is_some_and(|rule| rule.nesting == Nesting::Always)
                && ownership.owner[op] == Some(op)
        };
        for &op in links.order.iter().filter(|&&op| of_op[op].is_none() && counts_always(op)) {
            let (step, processor) = (links.steps.at(trace.op(op).span.start), ProcessorId::from_index(0));
            self.calls.push(Call::new(pricer.of_op(op, None), Some(op), step, processor));
        }
    }
}
