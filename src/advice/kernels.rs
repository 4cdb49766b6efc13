//! Operators that run far below what the hardware allows.

use super::done::Done;
use super::{Finding, FindingKind};
use crate::analysis::ops::{rows_by_shape, shape_key};
use crate::analysis::{Bound, OpRow};
use crate::control::Control;
use crate::cost::{Assumption, Family};
use crate::device::Unit;
use crate::names::Tag;
use crate::run::{Call, CallId, View};
use crate::trace::{Dtype, FastIndexMap, Marks};
use crate::units::{joined, micros, percent};

/// The best kernels reach about this much of a datasheet peak, so nothing is to be had above it.
const NEAR_ROOF: f64 = 0.7;
/// Below this, a kernel's time is mostly the fixed cost of starting one.
const SHORT_KERNEL_US: f64 = 12.0;
/// Of all time: it would take fifty smaller rows with one label to make a finding that is shown.
const LEAST_SHARE: f64 = 5e-5;
/// Matrix units load rows in pieces of this many bytes.
const ALIGNMENT: u64 = 16;

/// The unit that fp32 products could move to, and its peak. On GeForce cards TF32 is no faster than fp32.
pub(super) fn fast_unit(view: &View) -> Option<(Unit, f64)> {
    let device = view.device().filter(|_| view.on_gpu())?;
    [Unit::Tf32, Unit::Bf16, Unit::Fp16]
        .into_iter()
        .filter_map(|unit| Some((unit, device.peak_tflop_s(unit)?)))
        .find(|&(_, peak)| {
            Some(peak / 1.5) > device.peak_tflop_s(device.available(Unit::Fp32Matrix))
        })
}

/// For the calls of the busiest device that have a roof, and are in no chain.
pub(super) fn kernel_findings(view: &View, chained: &Marks<CallId>, done: Done) -> Vec<Finding> {
    if view.device().is_none() {
        return Vec::new();
    }
    let fast_unit = fast_unit(view);
    let processor = view.main_processor();
    let is_open = |id: CallId, call: &Call| call.processor == processor && !chained.has(id);
    let is_on_slow_units = |call: &Call| {
        let is_fp32_product = view
            .cost(call)
            .is_some_and(|cost| cost.dtype == Dtype::Fp32 && cost.matmul_flop_count() > 0);
        fast_unit.is_some()
            && is_fp32_product
            && call.unit != Unit::Tf32
            && view.roof(call).is_some_and(|roof| roof.is_compute_bound())
    };
    let mut findings: Vec<Finding> = Vec::new();
    // Rows that differ only in strides or operand order are one thing to fix.
    let mut by_place = rustc_hash::FxHashMap::default();
    let is_in_row = |id: CallId, call: &Call| is_open(id, call) && !is_on_slow_units(call);
    let is_notable = |row: &OpRow| row.time_fraction > Some(LEAST_SHARE);
    let mut calls = view.fold_calls(|calls: &mut FastIndexMap<_, Vec<CallId>>, id, call| {
        if is_in_row(id, call) {
            calls.entry(shape_key(view, call)).or_default().push(id);
        }
    });
    let with_calls = |row: OpRow| {
        let finding = row_finding(view, &row, done)?;
        Some(finding.fixing(
            calls.swap_remove(&shape_key(view, &row.group.longest(view)?))?,
            row.attainable_us?,
            1.0,
        ))
    };
    for finding in rows_by_shape(view, is_in_row)
        .take_while(is_notable)
        .filter_map(with_calls)
    {
        let index = *by_place
            .entry((finding.kind, finding.place.clone()))
            .or_insert(findings.len());
        match findings.get_mut(index) {
            Some(same) => same.absorb(finding),
            None => findings.push(finding),
        }
    }
    findings.iter_mut().for_each(|finding| {
        finding.note = format!("{} of roof", percent(finding.floor_us / finding.now_us))
    });
    let is_slow = |id: CallId, call: &Call| is_open(id, call) && is_on_slow_units(call);
    findings.extend(fast_unit.map(|(unit, peak)| slow_products(view, is_slow, unit, peak)));
    findings
}

fn slow_products(
    view: &View,
    is_slow: impl Fn(CallId, &Call) -> bool + Sync,
    unit: Unit,
    peak_tflop_s: f64,
) -> Finding {
    // Half precision also halves the bytes.
    let traffic = if unit == Unit::Tf32 { 1.0 } else { 0.5 };
    let (calls, (time, floor)) = view.call_ids().sum(|id| {
        let call = &Some(view.call(id)).filter(|call| is_slow(id, call))?;
        let compute = view.cost(call)?.matmul_flop_count() as f64 / (peak_tflop_s * 1e3);
        let floor = compute
            .max(view.roof(call)?.memory * traffic)
            .min(call.time as f64);
        Some((1, (call.time, floor)))
    });
    let ids = view
        .call_ids()
        .select(|id| is_slow(id, &view.call(id)).then_some(id));
    precision_finding(unit, calls, micros(time), floor / 1e3).fixing(
        ids,
        floor / 1e3 / NEAR_ROOF,
        1.0,
    )
}

pub(super) fn precision_finding(unit: Unit, calls: u64, now_us: f64, floor_us: f64) -> Finding {
    let advice = match unit {
        Unit::Tf32 => {
            "Allow TF32 with torch.set_float32_matmul_precision(\"high\"); autocast to bf16 goes further."
        }
        _ => "Use torch.autocast, with channels_last for any convolutions.",
    };
    Finding::new(
        FindingKind::Precision,
        "fp32 products off the fast matrix units",
        calls,
        now_us,
        floor_us,
    )
    .advising(format!("with {}", unit.label()), advice)
}

fn row_finding(view: &View, row: &OpRow, done: Done) -> Option<Finding> {
    let floor_us = row.floor_us.filter(|_| {
        row.roof_fraction
            .is_some_and(|fraction| fraction < NEAR_ROOF)
    })?;
    let call = &row.group.longest(view)?;
    let cost = view.cost(call)?;
    let finding = |kind, advice: &str| {
        Some(Finding::new(kind, row.title(), row.calls, row.time_us, floor_us).advising("", advice))
    };
    let multiple = ALIGNMENT / cost.dtype.size()?.min(ALIGNMENT);
    let mut misaligned: Vec<u64> = cost
        .leading_dims
        .iter()
        .copied()
        .filter(|&dim| dim > multiple && !dim.is_multiple_of(multiple))
        .collect();
    misaligned.sort_unstable();
    misaligned.dedup();
    let on_matrix_units =
        view.on_gpu() && !matches!(call.unit, Unit::Fp32Vector | Unit::Fp64Vector);
    let input = view.trace.symbols.signatures[view.price(call.price).signature].tensor(0);
    let is_channels_last =
        input.is_some_and(|x| x.dims.len() > 3 && x.dims[1] > 1 && x.strides.get(1) == Some(&1));
    let advice = match row.group.family() {
        _ if on_matrix_units && !misaligned.is_empty() => {
            return finding(
                FindingKind::Alignment,
                &format!(
                    "Pad {} to a multiple of {multiple}, or better of 64, so that the fastest kernels apply.",
                    joined(misaligned, " and ")
                ),
            );
        }
        _ if view.on_gpu() && row.time_us < SHORT_KERNEL_US * row.calls as f64 => {
            "Each call is too small to fill the device: raise the batch size, or merge calls."
        }
        Family::Attention if cost.dtype == Dtype::Fp32 && view.on_gpu() => {
            "Run attention in bf16 or fp16, which the flash kernels need."
        }
        Family::Attention if cost.assumptions.iter().any(Assumption::is_about_lengths) => &format!(
            "Its lengths are assumed, so the real gap may be smaller; check with {}, then try \
 another attention back end.",
            Control::Explain
        ),
        Family::Attention if !view.on_gpu() => {
            "Try another back end with torch.nn.attention.sdpa_kernel, or bf16 if this CPU has it."
        }
        Family::Attention => {
            "Try another back end with torch.nn.attention.sdpa_kernel, or a newer FlashAttention."
        }
        Family::Convolution if is_channels_last => {
            "Let the library search for a kernel (torch.backends.cudnn.benchmark = True), and keep channels a multiple of 8."
        }
        Family::Convolution if !view.on_gpu() => "Try channels_last.",
        Family::Convolution => "Try channels_last, and torch.backends.cudnn.benchmark = True.",
        Family::Matmul if row.bound == Some(Bound::Memory.name()) => {
            "Bandwidth limits this product: batch more rows, shrink the weights, or tune its kernel."
        }
        Family::Matmul if !view.on_gpu() && done.compiles => {
            "Check the thread count and the BLAS library."
        }
        Family::Matmul if !view.on_gpu() => {
            "Check the thread count and the BLAS library, or let torch.compile choose a kernel."
        }
        Family::Matmul => {
            "Search for a faster kernel (max-autotune in torch.compile, or TunableOp); the best reach only 50 \
             to 85% of a datasheet peak."
        }
        Family::DataMovement if view.price(call.price).is_aten => {
            "Avoid the copy: keep one layout and dtype, so that contiguous(), to() and cat() have nothing to do."
        }
        Family::Compiled => "Tune the generated kernel, with mode=\"max-autotune\".",
        _ if done.compiles || !view.price(call.price).is_aten => {
            "Check for strided or broadcast inputs, or look for a faster kernel."
        }
        Family::Norm if Tag::BatchNorm.fits(&row.name) && !is_channels_last => {
            "Try channels_last, or let torch.compile fuse it with its neighbours."
        }
        _ => {
            "Check for strided or broadcast inputs, or let torch.compile fuse it with its neighbours."
        }
    };
    finding(FindingKind::BelowRoof, advice)
}
