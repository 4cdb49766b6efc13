//! Everything about a GPU event that does not depend on its call: its GPU, its step, its bucket
//! and its place in the order of launches.

use crate::cost::UserFormulas;
use crate::link::Links;
use crate::names::{Tag, least_traffic};
use crate::parallel::Memo;
use crate::run::{Bucket, ProcessorId, Work};
use crate::trace::{
    FastIndexMap, Geometry, GeometryId, GpuEvent, GpuKind, Id, IdVec, NameId, OpId, Trace, WorkId,
};
use rustc_hash::FxHashSet;
use std::num::NonZeroU64;

/// Answers questions about single GPU events. Many threads share it.
pub(super) struct GpuEvents<'a> {
    pub trace: &'a Trace,
    pub links: &'a Links,
    /// The numbers of the GPUs that have events, in ascending order. A `ProcessorId` is an index
    /// into this list.
    pub gpu_numbers: Vec<i32>,
    is_transfer: IdVec<NameId, bool>,
    is_compiled_graph: IdVec<NameId, bool>,
    /// The kernels that one of the user's formulas names.
    kernels_with_user_formula: FxHashSet<NameId>,
    known_least_bytes: Memo<(NameId, Option<GeometryId>), u64>,
}

impl<'a> GpuEvents<'a> {
    pub fn new(trace: &'a Trace, links: &'a Links, user_formulas: &UserFormulas) -> Self {
        Self {
            trace,
            links,
            gpu_numbers: gpu_numbers(trace),
            is_transfer: Tag::Transfer.among(trace),
            is_compiled_graph: Tag::CompiledGraph.among(trace),
            kernels_with_user_formula: kernels_named_by(user_formulas, trace),
            known_least_bytes: Memo::new(),
        }
    }

    #[inline]
    pub fn get(&self, id: WorkId) -> GpuEvent {
        self.trace.events.gpu.get(id)
    }

    /// When the host launched the event.
    #[inline]
    pub fn launched(&self, id: WorkId) -> i64 {
        self.links.launched(self.trace, id)
    }

    /// The innermost operator around the event's launch.
    #[inline]
    pub fn launching_op(&self, id: WorkId) -> Option<OpId> {
        self.links.gpu.get(id).op
    }

    /// Whether the operator runs a whole graph that `torch.compile` made.
    pub fn runs_compiled_graph(&self, op: OpId) -> bool {
        self.is_compiled_graph[self.trace.op(op).name]
    }

    /// Whether one of the user's formulas names the event's kernel.
    #[inline]
    pub fn has_user_formula(&self, id: WorkId) -> bool {
        let kernels = &self.kernels_with_user_formula;
        !kernels.is_empty() && kernels.contains(&self.get(id).name)
    }

    /// Whether the event is computing work of this recording, which a call must account for.
    pub fn needs_call(&self, id: WorkId) -> bool {
        self.bucket_without_cost(id) == Bucket::Unmodeled
    }

    /// The event's bucket before any call has been priced. It is never `Modeled`.
    fn bucket_without_cost(&self, id: WorkId) -> Bucket {
        let event = self.get(id);
        let link = self.links.gpu.get(id);
        if link.before_recording {
            Bucket::BeforeRecording
        } else if link.is_communication {
            Bucket::Communication
        } else if event.kind == GpuKind::Copy && self.is_transfer[event.name] {
            Bucket::Transfer
        } else {
            Bucket::Unmodeled
        }
    }

    /// The event as a piece of work that has no call, and so no cost, yet.
    #[inline]
    pub fn work_without_call(&self, id: WorkId) -> Work {
        let event = self.get(id);
        let launched = self.launched(id);
        let bucket = self.bucket_without_cost(id);
        let step = match bucket {
            Bucket::BeforeRecording => None,
            _ => self.links.steps.at(launched),
        };
        let gpu_index = self.gpu_numbers.partition_point(|&gpu| gpu < event.device);
        Work {
            span: event.span,
            launched,
            call: None,
            step,
            processor: ProcessorId::from_index(gpu_index),
            bucket,
        }
    }

    /// A key that sorts events by their launch. It breaks every tie, such as that between the
    /// kernels of one CUDA graph.
    pub fn launch_order(&self, id: WorkId) -> impl Ord + use<> {
        let event = self.get(id);
        (self.launched(id), event.span, event.correlation, id)
    }

    /// The recorded size of a copy or memset, by which it is costed when no formula covers it.
    /// A trace without shapes gets no such costs.
    pub fn copied_bytes(&self, event: GpuEvent) -> Option<NonZeroU64> {
        if event.kind == GpuKind::Kernel || !self.trace.has_shapes() {
            return None;
        }
        event.bytes
    }

    /// A lower bound of the bytes that a kernel moves, from its name and its grid. It is 0 if they
    /// do not tell.
    pub fn least_bytes(&self, event: GpuEvent) -> u64 {
        let key = (event.name, event.geometry);
        self.known_least_bytes.get(key, |&(name, geometry)| {
            let geometry = match geometry {
                Some(id) => self.trace.symbols.geometries[id],
                None => Geometry::default(),
            };
            least_traffic(self.trace.name(name), geometry.grid, geometry.block).unwrap_or(0)
        })
    }
}

fn kernels_named_by(user_formulas: &UserFormulas, trace: &Trace) -> FxHashSet<NameId> {
    if user_formulas.is_empty() {
        return FxHashSet::default();
    }
    let events = trace.events.gpu.iter();
    let kernels = events.filter(|event| event.kind == GpuKind::Kernel);
    let mut names: FxHashSet<NameId> = kernels.map(|kernel| kernel.name).collect();
    names.retain(|&name| user_formulas.family_of_kernel(trace.name(name)).is_some());
    names
}

/// The numbers of the GPUs that have events, in ascending order.
fn gpu_numbers(trace: &Trace) -> Vec<i32> {
    let events = &trace.events.gpu;
    let counts: FastIndexMap<i32, usize> =
        events.ids().fold(|counts: &mut FastIndexMap<_, _>, id| {
            *counts.entry(events.get(id).device).or_default() += 1;
        });
    let mut numbers: Vec<i32> = counts.into_keys().collect();
    numbers.sort_unstable();
    numbers
}
