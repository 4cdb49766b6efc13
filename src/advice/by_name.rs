//! What kernels' names alone show to be wasteful, in calls that have no roof.

use super::kernels::{fast_unit, precision_finding};
use super::likely::Remedy;
use super::{Finding, FindingKind};
use crate::device::Unit;
use crate::names::{KernelFacts, Role};
use crate::run::{CallId, View};
use crate::trace::Dtype;
use crate::units::micros;

pub(super) fn findings_by_name(view: &View) -> Vec<Finding> {
    let layouts = Kernels::of(view, |facts| {
        facts.family.is_product() && facts.role == Some(Role::Layout)
    });
    let advice = "Keep the model and its inputs in channels_last, the layout that the convolution kernels want.";
    let layout = Finding::new(
        FindingKind::Layout,
        "layout conversions around convolutions",
        layouts.count,
        layouts.time_us,
        0.0,
    );
    [
        Some(layouts.fixed_by(view, layout.advising("if avoided", advice))),
        slow_products(view),
    ]
    .into_iter()
    .flatten()
    .collect()
}

/// Without their FLOPs, they are taken to reach the same share of the faster unit's peak.
fn slow_products(view: &View) -> Option<Finding> {
    let (device, (unit, peak)) = view.device().zip(fast_unit(view))?;
    let speedup = peak / device.peak_tflop_s(device.available(Unit::Fp32Matrix))?;
    let slow = Kernels::of(view, |facts| {
        facts.family.is_product()
            && facts.role != Some(Role::Layout)
            && (facts.dtype, facts.uses_matrix_units) == (Some(Dtype::Fp32), Some(false))
    });
    let finding = precision_finding(unit, slow.count, slow.time_us, slow.time_us / speedup);
    Some(slow.fixed_by(
        view,
        Finding {
            note: format!("{}; estimated", finding.note),
            ..finding
        },
    ))
}

/// Some kernels of the busiest device.
struct Kernels {
    count: u64,
    time_us: f64,
    calls: Vec<CallId>,
}

impl Kernels {
    fn of(view: &View, is_wanted: impl Fn(KernelFacts) -> bool + Sync) -> Self {
        let gpu = &view.trace.events.gpu;
        let processor = view.main_processor();
        let found = gpu.ids().select(|event| {
            view.facts_of_kernel(gpu.get(event).name)
                .filter(|&facts| is_wanted(facts))?;
            let id = view.work(event).call?;
            let call = view.call(id);
            let is_open = call.processor == processor
                && view.roof(&call).is_none()
                && view.family(&call).is_product();
            is_open.then(|| (id, gpu.get(event).span.length()))
        });
        let mut calls: Vec<CallId> = found.iter().map(|&(call, _)| call).collect();
        calls.sort_unstable();
        calls.dedup();
        Self {
            count: found.len() as u64,
            time_us: micros(found.iter().map(|&(_, time)| time).sum()),
            calls,
        }
    }

    fn fixed_by(self, view: &View, finding: Finding) -> Finding {
        Finding {
            remedy: Remedy::of_parts(view, self.calls, finding.saves_us),
            ..finding
        }
    }
}
