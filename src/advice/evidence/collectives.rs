//! Divides exposed communication among its causes.
//!
//! Communication is exposed while no compute runs beside it. Each collective has one cause, which
//! says what would remove it, and the causes take their exposed time from the timeline's total in
//! the order of [`CollectiveCause`]. The last cause gets what is left, so the parts add up even
//! where collectives overlap.
//!
//! ```text
//! µs          0        200      500          900
//! compute     |########|
//! all-gather  |=================|                  in FSDP's range: 300 µs exposed, 40% hidden
//! all-reduce                    |============|     no special cause: the other 400 µs
//! ```

use crate::run::View;
use crate::run::job::{CollectiveCause, causes_of_collectives};
use crate::trace::{FastIndexMap, Intervals, Span};
use crate::units::{micros, ratio};

/// The busiest device's collectives with one cause.
pub(crate) struct ExposedCollectives {
    pub count: u64,
    /// Their time with no compute beside them.
    pub exposed_us: f64,
    /// The share of their time that has compute beside it.
    pub hidden_share: f64,
}

/// Divides `total_exposed_us`, which is the timeline's exposed communication, among all causes.
pub(super) fn exposed_by_cause(
    view: &View,
    total_exposed_us: f64,
) -> FastIndexMap<CollectiveCause, ExposedCollectives> {
    let processor = view.processor(view.main_processor());
    let window = processor.window.unwrap_or_default();
    let causes = causes_of_collectives(view);

    let mut by_cause = FastIndexMap::default();
    let mut left_us = total_exposed_us;
    for cause in CollectiveCause::ALL {
        let spans = spans_with_cause(view, &causes, cause);
        let count = spans.len() as u64;
        let running = Intervals::union(spans);
        let time = running.within(window);
        let hidden: i64 = running
            .parts_in(window)
            .map(|span| processor.compute.within(span))
            .sum();
        let exposed_us = if cause == CollectiveCause::Other {
            left_us
        } else {
            micros(time - hidden).min(left_us)
        };
        left_us -= exposed_us;
        let exposed = ExposedCollectives {
            count,
            exposed_us,
            hidden_share: ratio(hidden as f64, time as f64).unwrap_or(0.0),
        };
        by_cause.insert(cause, exposed);
    }
    by_cause
}

/// When the busiest device's collectives with the `wanted` cause ran.
fn spans_with_cause(view: &View, causes: &[CollectiveCause], wanted: CollectiveCause) -> Vec<Span> {
    let processor = view.main_processor();
    let mut spans = Vec::new();
    for (call, &cause) in view.collectives().iter().zip(causes) {
        if cause != wanted {
            continue;
        }
        // A collective without a kernel, such as Gloo's, runs on no other device either.
        let kernel = call.first_kernel();
        if kernel.is_none_or(|id| view.work(id).processor == processor) {
            spans.push(call.span);
        }
    }
    spans
}
