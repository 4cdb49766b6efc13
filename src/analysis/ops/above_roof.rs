//! Explains why work can seem faster than the hardware allows.
//!
//! A row is above the roof when its measured time is shorter than its time at the roof, which is
//! `max(FLOPs / peak, bytes / bandwidth)`. Such a row is never clamped. It gets a cause instead, so
//! that the user can tell a harmless effect from a wrong device or formula.
//!
//! For example, a call moves 60 MB in 20 µs on a GPU with 2,000 GB/s and a 50 MB cache:
//!
//! ```text
//! time at the roof         60 MB / 2,000 GB/s = 30 µs   more than the measured 20 µs
//! the cache could supply   50 MB / 2,000 GB/s = 25 µs
//! left for memory                                5 µs   fits in 20 µs, so the cause is `cache`
//! ```

use crate::analysis::Tally;
use crate::cost::Family;
use crate::device::Device;
use crate::names::Tag;
use crate::run::{Call, View};
use crate::vocabulary::vocabulary;

vocabulary! {
    /// Why work took less time than its roof allows.
    pub(crate) enum AboveRoof {
        /// No known cause applies, so the device or the formula does not fit.
        Unexplained = "unexplained",
        /// The cost rests on an assumption, which overstates the work.
        Assumption = "assumption",
        /// A Winograd or FFT convolution does less arithmetic than the nominal count.
        Algorithm = "algorithm",
        /// The last-level cache can supply the bytes that memory could not.
        Cache = "cache",
    }
}

/// Returns `None` for work at or below its roof. `call` is the longest call in the tally, and
/// stands for all of them.
pub(crate) fn why_above_roof(view: &View, tally: &Tally, call: &Call) -> Option<AboveRoof> {
    let is_above_roof = tally.roof_fraction()? > 1.0;
    if !is_above_roof {
        return None;
    }
    // Work has a roof only on a known device.
    let device = view.processor(call.processor).device.as_ref().ok()?;
    let price = view.price(call.price);

    let beats_compute_peak = tally.compute_floor > tally.time_with_roof as f64;
    if beats_compute_peak && is_fast_convolution(view, call) {
        return Some(AboveRoof::Algorithm);
    }
    // A cache speeds up traffic, but not arithmetic. And where calls with equal inputs do different
    // work, the cost itself is the likelier cause.
    if !beats_compute_peak && !price.varies_by_kernel && cache_could_explain(device, tally) {
        return Some(AboveRoof::Cache);
    }
    // An inferred cost rests on an assumption, which may be wrong.
    if tally.is_inferred || price.varies_by_kernel {
        return Some(AboveRoof::Assumption);
    }
    Some(AboveRoof::Unexplained)
}

fn is_fast_convolution(view: &View, call: &Call) -> bool {
    let Some(kernel) = call.kernel else {
        return false;
    };
    view.price(call.price).family == Family::Convolution
        && Tag::FastConvolutionKernel.fits(view.trace.name(kernel))
}

/// Whether the calls would be under their roof if each found a cacheful of its bytes for free. An
/// input that the previous kernel wrote may still be in the cache, wholly or in part.
fn cache_could_explain(device: &Device, tally: &Tally) -> bool {
    let Some(floor) = tally.floor else {
        return false;
    };
    // One GB/s is one byte per nanosecond.
    let time_saved = match device.cache_bytes {
        Some(cache_bytes) => cache_bytes as f64 * tally.calls as f64 / device.memory_gb_s,
        None => 0.0,
    };
    floor - time_saved <= tally.time_with_roof as f64
}
