//! Picks kernels by what their names say, in matmuls and convolutions that have no roof.
//!
//! A call has no roof when its shapes were not recorded. The name of its kernel can still show
//! waste: `ampere_sgemm_128x64_tn` is an fp32 matmul that does not use Tensor Cores.

use super::Evidence;
use crate::names::KernelFacts;
use crate::run::CallId;
use crate::units::micros;

/// Some kernels of the busiest device.
pub(crate) struct RooflessKernels {
    pub count: u64,
    pub time_us: f64,
    /// The calls that the kernels are part of, each once and in order.
    pub calls: Vec<CallId>,
}

impl RooflessKernels {
    pub fn find(evidence: &Evidence, is_wanted: impl Fn(KernelFacts) -> bool + Sync) -> Self {
        let view = evidence.view;
        let gpu_events = &view.trace.events.gpu;
        let processor = view.main_processor();
        let calls_and_times = gpu_events.ids().select(|id| {
            let event = gpu_events.get(id);
            if !is_wanted(view.facts_of_kernel(event.name)?) {
                return None;
            }
            let call_id = view.work(id).call?;
            let call = view.call(call_id);
            let is_roofless_matmul = call.processor == processor
                && !evidence.claimed.has(call_id)
                && view.roof(&call).is_none()
                && view.family(&call).is_matmul_like();
            is_roofless_matmul.then_some((call_id, event.span.length()))
        });

        let mut calls: Vec<CallId> = calls_and_times.iter().map(|&(call, _)| call).collect();
        calls.sort_unstable();
        calls.dedup();
        Self {
            count: calls_and_times.len() as u64,
            time_us: micros(calls_and_times.iter().map(|&(_, time)| time).sum()),
            calls,
        }
    }
}
