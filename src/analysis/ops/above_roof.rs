//! Why work can seem faster than the hardware allows.

use crate::analysis::Tally;
use crate::cost::Family;
use crate::names::Tag;
use crate::run::{Call, View};
use crate::vocabulary::vocabulary;

vocabulary! {
    pub(crate) enum AboveRoof {
        Unexplained = "unexplained",
        Assumption = "assumption",
        Algorithm = "algorithm",
        Cache = "cache",
    }
}

/// `call` is the longest of those in the tally. `None` for work at or below its roof.
pub(crate) fn why_above_roof(view: &View, tally: &Tally, call: &Call) -> Option<AboveRoof> {
    tally.roof_fraction().filter(|&fraction| fraction > 1.0)?;
    let device = view.processor(call.processor).device.as_ref().ok()?;
    let price = view.price(call.price);
    let beats_compute_peak = tally.compute_floor > tally.roofed_time as f64;
    let has_fast_algorithm = price.family == Family::Convolution
        && call
            .kernel
            .is_some_and(|kernel| Tag::FastConvolutionKernel.fits(view.trace.name(kernel)));
    // An input that the previous kernel wrote may still be in the cache, wholly or in part.
    let cached_time = device.cache_bytes.map_or(0.0, |cache| {
        cache as f64 * tally.calls as f64 / device.memory_gb_s
    });
    let cache_suffices =
        !beats_compute_peak && tally.floor? - cached_time <= tally.roofed_time as f64;
    Some(if beats_compute_peak && has_fast_algorithm {
        AboveRoof::Algorithm
    } else if cache_suffices && !price.varies_by_kernel {
        AboveRoof::Cache
    } else if tally.is_inferred || price.varies_by_kernel {
        AboveRoof::Assumption
    } else {
        AboveRoof::Unexplained
    })
}
