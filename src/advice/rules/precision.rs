//! Matmuls and convolutions run in fp32, and so do not use the Tensor Cores.
//!
//! An H100 does 66.9 TFLOP/s in fp32, and 494.7 TFLOP/s in TF32. A compute-bound fp32 matmul of
//! 137 GFLOP needs 2 ms at the first rate, and has a floor of 0.28 ms at the second.
//!
//! Calls with a roof are judged by their FLOPs. For calls without one, the kernel's name can still
//! show fp32 arithmetic, and those get a second finding, whose floor is an estimate.

use crate::advice::change::Change;
use crate::advice::evidence::{Evidence, Framework, InUse, NEAR_ROOF, RooflessKernels};
use crate::advice::rule::{Effect, Highlight, Manual, Rule, Shown};
use crate::advice::waste::{Remedy, Waste, remaining_share};
use crate::device::Unit;
use crate::names::{Family, KernelFacts, Role};
use crate::run::{Call, CallId, View};
use crate::trace::Dtype;
use crate::units::micros;

/// A unit is worth moving to if its peak is over this many times that of fp32. On GeForce cards,
/// TF32 is no faster than fp32.
const MIN_SPEEDUP: f64 = 1.5;

pub(super) const RULE: Rule = Rule {
    find,
    shown: Shown::IfNotable,
    effects: &[Effect::SpeedsUpCalls],
    highlight: Highlight::Calls,
    manual: Manual {
        title: "fp32 matmuls do not use Tensor Cores",
        looks_for: "Compute-bound fp32 matmuls and convolutions that run without TF32. Those \
                    without shapes are recognised by the names of their kernels, and get a \
                    finding of their own.",
        floor: "Their time at the TF32 peak or, where that is no faster, at the half-precision \
                peak. Without shapes, a matmul is taken to keep its share of the peak on the \
                faster unit, and the finding says that it is estimated.",
        change: "Allow TF32 with `torch.set_float32_matmul_precision(\"high\")`, or use \
                 `torch.autocast`.",
    },
};

/// The unit that fp32 matmuls could move to.
#[derive(Clone, Copy)]
struct FastUnit {
    unit: Unit,
    peak_tflop_s: f64,
    /// The peak of the unit that they use now, if it is known.
    fp32_peak_tflop_s: Option<f64>,
}

fn find(evidence: &Evidence) -> Vec<Waste> {
    let Some(fast) = fast_unit(evidence.view) else {
        return Vec::new();
    };
    let mut found = vec![calls_with_roof(evidence, fast)];
    if let Some(fp32_peak_tflop_s) = fast.fp32_peak_tflop_s {
        let speedup = fast.peak_tflop_s / fp32_peak_tflop_s;
        found.push(kernels_without_roof(evidence, fast.unit, speedup));
    }
    found
}

/// The most precise unit of the GPU that is clearly faster than fp32.
fn fast_unit(view: &View) -> Option<FastUnit> {
    if !view.on_gpu() {
        return None;
    }
    let device = view.device()?;
    let fp32_peak_tflop_s = device.peak_tflop_s(device.available(Unit::Fp32Matrix));
    for unit in [Unit::Tf32, Unit::Bf16, Unit::Fp16] {
        if let Some(peak_tflop_s) = device.peak_tflop_s(unit)
            && fp32_peak_tflop_s.is_none_or(|fp32| peak_tflop_s / MIN_SPEEDUP > fp32)
        {
            return Some(FastUnit {
                unit,
                peak_tflop_s,
                fp32_peak_tflop_s,
            });
        }
    }
    None
}

/// Claims the compute-bound fp32 matmuls of the busiest device.
fn calls_with_roof(evidence: &Evidence, fast: FastUnit) -> Waste {
    let view = evidence.view;
    let processor = view.main_processor();
    let is_wanted = |id: CallId, call: &Call| {
        call.processor == processor && !evidence.claimed.has(id) && is_limited_by_fp32(view, call)
    };
    let (time, floor): (i64, f64) = view.call_ids().sum(|id| {
        let call = view.call(id);
        if !is_wanted(id, &call) {
            return None;
        }
        Some((call.time, floor_on_fast_unit(view, &call, fast)?))
    });
    let calls = view
        .call_ids()
        .select(|id| is_wanted(id, &view.call(id)).then_some(id));
    let calls = evidence.claim(calls);

    let in_convolutions: i64 = calls
        .iter()
        .map(|&id| view.call(id))
        .filter(|call| view.family(call) == Family::Convolution)
        .map(|call| call.time)
        .sum();
    let what = if 2 * in_convolutions > time {
        "convolutions"
    } else {
        "matmuls"
    };

    let now_us = micros(time);
    let floor_us = floor / 1e3;
    let on_device = remaining_share(now_us, floor_us, floor_us / NEAR_ROOF);
    Waste {
        place: format!("fp32 {what} that do not use Tensor Cores"),
        count: calls.len() as u64,
        now_us,
        floor_us,
        note: format!("with {}", fast.unit.label()),
        change: change(fast.unit, evidence.in_use),
        location: None,
        remedy: Remedy::new(calls, on_device, 1.0),
    }
}

fn is_limited_by_fp32(view: &View, call: &Call) -> bool {
    let Some(cost) = view.cost(call) else {
        return false;
    };
    cost.dtype == Dtype::Fp32
        && cost.matmul_flop_count() > 0
        && call.unit != Unit::Tf32
        && view.roof(call).is_some_and(|roof| roof.is_compute_bound())
}

/// The call's time at the roof of the fast unit, in nanoseconds, and at most its present time.
fn floor_on_fast_unit(view: &View, call: &Call, fast: FastUnit) -> Option<f64> {
    // TF32 keeps its operands in four bytes. Half precision also halves the traffic.
    let share_of_traffic = if fast.unit == Unit::Tf32 { 1.0 } else { 0.5 };
    let compute = view.cost(call)?.matmul_flop_count() as f64 / (fast.peak_tflop_s * 1e3);
    let memory = view.roof(call)?.memory * share_of_traffic;
    Some(compute.max(memory).min(call.time as f64))
}

/// The FLOPs of these kernels are unknown, so they are taken to reach the same share of the peak on
/// the fast unit, whose peak is `speedup` times as high.
fn kernels_without_roof(evidence: &Evidence, fast_unit: Unit, speedup: f64) -> Waste {
    let view = evidence.view;
    let kernels = RooflessKernels::find(evidence, is_plain_fp32_matmul);
    let floor_us = kernels.time_us / speedup;
    Waste {
        place: "fp32 kernels that do not use Tensor Cores".to_owned(),
        count: kernels.count,
        now_us: kernels.time_us,
        floor_us,
        note: format!("with {}; estimated", fast_unit.label()),
        change: change(fast_unit, evidence.in_use),
        location: None,
        remedy: Remedy::saving(view, kernels.calls, kernels.time_us - floor_us),
    }
}

fn is_plain_fp32_matmul(kernel: KernelFacts) -> bool {
    kernel.family.is_matmul_like()
        && kernel.role != Some(Role::Layout)
        && kernel.dtype == Some(Dtype::Fp32)
        && kernel.uses_matrix_units == Some(false)
}

fn change(fast_unit: Unit, in_use: InUse) -> Change {
    if fast_unit == Unit::Tf32 {
        return Change::new(
            "Allow TF32",
            "Call torch.set_float32_matmul_precision(\"high\"). Autocast to bf16 goes \
             further.",
        )
        .with_code(&["torch.set_float32_matmul_precision(\"high\")"])
        .or_set(in_use, Framework::Trainer, "tf32=True");
    }
    let (dtype, short_name, in_lightning) = match fast_unit {
        Unit::Bf16 => ("bfloat16", "bf16", "bf16-mixed"),
        _ => ("float16", "fp16", "16-mixed"),
    };
    Change::new(
        "Use mixed precision",
        format!("Run the forward pass under torch.autocast with {short_name}."),
    )
    .with_code(&[
        &format!("with torch.autocast(\"cuda\", dtype=torch.{dtype}):"),
        "    loss = model(batch)",
    ])
    .or_set(in_use, Framework::Trainer, &format!("{short_name}=True"))
    .or_set(
        in_use,
        Framework::Lightning,
        &format!("precision=\"{in_lightning}\""),
    )
    .or_set(
        in_use,
        Framework::DeepSpeed,
        &format!("{short_name}.enabled to true"),
    )
}
