//! How a question reads the ledger: always through its view.
//!
//! The ledger's tables are private to `run/`. These methods answer for what is selected,
//! so a question is right for every kind of selection without knowing that selections exist.

use super::View;
use crate::cost::Cost;
use crate::device::Device;
use crate::link::{Collective, PathId};
use crate::names::{Family, KernelFacts, Role, Tag};
use crate::run::{
    Bucket, Call, CallId, PassFinder, Price, PriceId, Processor, ProcessorId, Roof,
    ShapeSearchCounts, Share, Work,
};
use crate::trace::{IdVec, Ids, Intervals, NameId, OpId, WorkId};

// Calls. A view has only the selected calls, and its `CallId`s mean nothing in another view.
impl View {
    #[inline]
    pub fn call(&self, id: CallId) -> Call {
        self.ledger.calls.get(id)
    }

    /// The selected calls, in the order of their launch.
    pub fn calls(&self) -> impl DoubleEndedIterator<Item = Call> + Clone {
        self.ledger.calls.iter()
    }

    pub fn call_ids(&self) -> Ids<CallId> {
        self.ledger.calls.ids()
    }

    pub fn call_count(&self) -> usize {
        self.ledger.calls.len()
    }

    /// Whether any selected call passes the test. The search runs on all threads.
    pub fn has_call(&self, is_wanted: impl Fn(Call) -> bool + Sync) -> bool {
        self.ledger.calls.any(is_wanted)
    }

    /// The time of all selected calls, in nanoseconds. Collectives and transfers are not calls.
    pub fn call_time(&self) -> i64 {
        self.ledger.call_time()
    }

    /// The selected collectives. A `CollectiveId` is an index into this slice.
    pub fn collectives(&self) -> &[Collective] {
        &self.ledger.collectives
    }
}

// Work. A `WorkId` means the same in every view of a run. Work outside the selection still keeps
// its device busy, so it stays in the table, in `Bucket::Excluded` and without a call.
impl View {
    #[inline]
    pub fn work(&self, id: WorkId) -> Work {
        self.ledger.work.get(id)
    }

    /// The ids of all work, excluded work too.
    pub fn work_ids(&self) -> Ids<WorkId> {
        self.ledger.work.ids()
    }

    /// The positions of the selected work, one processor after another and each in order of time.
    /// [`Processor::work`] is the part that belongs to one processor.
    pub fn timeline_positions(&self) -> Ids<u32> {
        self.ledger.work_in_time.ids()
    }

    /// The work at one of the [`Self::timeline_positions`].
    #[inline]
    pub fn work_at(&self, position: u32) -> WorkId {
        self.ledger.work_in_time.get(position)
    }

    /// The name of the work's GPU event. Work on a CPU has none.
    #[inline]
    pub fn kernel_of_work(&self, id: WorkId) -> Option<NameId> {
        if !self.on_gpu() {
            return None;
        }
        Some(self.trace.events.gpu.get(id).name)
    }

    /// It is `None` on a CPU, and if the trace names the stream with text or a negative number.
    pub fn stream_of_work(&self, id: WorkId) -> Option<u64> {
        if !self.on_gpu() {
            return None;
        }
        let stream = self.trace.events.gpu.get(id).stream?;
        stream.as_number()?.try_into().ok()
    }

    /// The operator of the work's call or, without one, the operator that launched the work.
    pub fn operator_of_work(&self, id: WorkId) -> Option<OpId> {
        let call = self.work(id).call;
        let of_call = call.and_then(|call| self.call(call).op);
        of_call.or_else(|| self.ledger.op_of(&self.links, id))
    }

    /// The path of the innermost module that launched the work.
    pub fn module_of_work(&self, id: WorkId) -> Option<PathId> {
        let marked = self.links.graph_marks.of(id).module;
        marked.or_else(|| self.links.stacks.module(self.operator_of_work(id)?))
    }

    /// When the host was in a serving engine's sampler.
    pub fn time_in_sampler(&self) -> Intervals {
        let is_sampler = Tag::SamplerFrame.among(&self.trace);
        self.trace.time_in_frames(&is_sampler)
    }

    /// What the work does within its family. Whatever is launched `in_sampler` is sampling. A helper
    /// kernel is no kind of work in itself, and has no role here.
    pub fn role_of_work(&self, id: WorkId, in_sampler: &Intervals) -> Option<Role> {
        if in_sampler.has(self.work(id).launched) {
            return Some(Role::Sampling);
        }
        let facts = self.facts_of_kernel(self.kernel_of_work(id)?)?;
        facts.role.filter(|&role| role != Role::Helper)
    }

    /// How many pieces of work are in the bucket.
    pub fn count_in(&self, bucket: Bucket) -> usize {
        self.ledger.count_in(bucket)
    }

    /// The time of the work in the bucket, in nanoseconds.
    pub fn time_in(&self, bucket: Bucket) -> i64 {
        self.ledger.time_in(bucket)
    }

    /// Whether the trace has GPU events. If so, each piece of work is the GPU event of the same id.
    #[inline]
    pub fn on_gpu(&self) -> bool {
        self.ledger.on_gpu
    }

    /// False when the operators only launch work that the trace did not record. Their times then
    /// say nothing about how fast that work ran.
    #[inline]
    pub fn times_measure_real_work(&self) -> bool {
        self.ledger.times_measure_real_work
    }

    /// How many CUDA graph replays the whole run has, and where their shapes came from.
    pub fn shape_search(&self) -> &ShapeSearchCounts {
        &self.ledger.shape_search
    }

    /// Finds the passes through a model among the work.
    pub fn pass_finder(&self) -> PassFinder<'_> {
        PassFinder::new(&self.trace, &self.links, &self.ledger, &self.iterations)
    }
}

// What calls cost, and what their kernels' names say.
impl View {
    #[inline]
    pub fn price(&self, id: PriceId) -> &Price {
        &self.ledger.prices[id]
    }

    /// The prices of the whole run. Some may have no selected call.
    pub fn prices(&self) -> &IdVec<PriceId, Price> {
        &self.ledger.prices
    }

    /// The call's FLOPs and bytes, if a formula gives them.
    #[inline]
    pub fn cost(&self, call: &Call) -> Option<&Cost> {
        self.ledger.cost(call)
    }

    /// The least time in which the device could do the call's FLOPs and move its bytes.
    #[inline]
    pub fn roof(&self, call: &Call) -> Option<Roof> {
        self.ledger.roof(call)
    }

    /// The roof for a part of the call's work.
    #[inline]
    pub fn roof_of(&self, call: &Call, flops: u64, bytes: u64) -> Option<Roof> {
        self.ledger.roof_of(call, flops, bytes)
    }

    /// What a good library kernel would take for the call, in nanoseconds.
    #[inline]
    pub fn attainable(&self, call: &Call) -> Option<f64> {
        self.ledger.attainable(call)
    }

    /// The part of the call's cost that falls to `event`, which is one of its GPU events.
    #[inline]
    pub fn share(&self, call: &Call, event: WorkId) -> Share {
        self.ledger.share(&self.trace, call, event)
    }

    /// The family of the call's operator or, if no formula knows it, of its longest kernel.
    #[inline]
    pub fn family(&self, call: &Call) -> Family {
        self.ledger.family(call)
    }

    /// The family of the part of the call that runs in `kernel`.
    #[inline]
    pub fn family_in(&self, call: &Call, kernel: Option<NameId>) -> Family {
        self.ledger.family_in(call, kernel)
    }

    /// Whether no formula knows the call's operator, so that only its kernels say what it does.
    #[inline]
    pub fn is_opaque(&self, call: &Call) -> bool {
        self.ledger.is_opaque(call)
    }

    /// What the name of the call's longest kernel says about it.
    #[inline]
    pub fn kernel_facts(&self, call: &Call) -> Option<KernelFacts> {
        self.ledger.kernel_facts(call)
    }

    /// What a kernel's name says about it. `None` if no GPU event has this name.
    #[inline]
    pub fn facts_of_kernel(&self, kernel: NameId) -> Option<KernelFacts> {
        self.ledger.kernels.facts(kernel)
    }

    /// A short name for the kernel that differs from those of the trace's other kernels.
    pub fn kernel_title(&self, kernel: NameId) -> &str {
        self.ledger.kernels.title(&self.trace, kernel)
    }
}

// The GPUs, or the CPU of a trace that has none.
impl View {
    #[inline]
    pub fn processor(&self, id: ProcessorId) -> &Processor {
        &self.ledger.processors[id]
    }

    /// Every processor of the run. One without selected work has no window.
    pub fn processors(&self) -> &IdVec<ProcessorId, Processor> {
        &self.ledger.processors
    }

    /// The processor that is busy for longest, or `None` if the trace has no work at all.
    pub fn busiest(&self) -> Option<ProcessorId> {
        self.ledger.busiest()
    }

    /// The device of the busiest processor, if it is known.
    pub fn device(&self) -> Option<&Device> {
        self.ledger.device()
    }
}
