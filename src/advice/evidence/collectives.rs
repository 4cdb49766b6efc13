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

use crate::advice::location::Location;
use crate::link::Collective;
use crate::run::View;
use crate::run::job::{CollectiveCause, causes_of_collectives};
use crate::trace::{FastIndexMap, Intervals};
use crate::units::{micros, ratio};

/// The busiest device's collectives with one cause.
pub(crate) struct ExposedCollectives {
    pub count: u64,
    /// Their time with no compute beside them.
    pub exposed_us: f64,
    /// The share of their time that has compute beside it.
    pub hidden_share: f64,
    /// Where the longest of them was launched.
    pub longest: Option<Location>,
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
        let calls = with_cause(view, &causes, cause);
        let count = calls.len() as u64;
        let longest = calls.iter().max_by_key(|call| call.span.length());
        let running = Intervals::union(calls.iter().map(|call| call.span).collect());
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
            longest: longest.map(|call| location_of(view, call)),
            hidden_share: ratio(hidden as f64, time as f64).unwrap_or(0.0),
        };
        by_cause.insert(cause, exposed);
    }
    by_cause
}

fn location_of(view: &View, call: &Collective) -> Location {
    let launch = call
        .first_kernel()
        .and_then(|kernel| view.links.gpu.get(kernel).launch);
    let op = launch.and_then(|launch| view.links.launches.get(launch).op);
    Location::at(view, op, call.span.start)
}

/// The busiest device's collectives with the `wanted` cause.
fn with_cause<'a>(
    view: &'a View,
    causes: &[CollectiveCause],
    wanted: CollectiveCause,
) -> Vec<&'a Collective> {
    let processor = view.main_processor();
    let mut calls = Vec::new();
    for (call, &cause) in view.collectives().iter().zip(causes) {
        if cause != wanted {
            continue;
        }
        // A collective without a kernel, such as Gloo's, runs on no other device either.
        let kernel = call.first_kernel();
        if kernel.is_none_or(|id| view.work(id).processor == processor) {
            calls.push(call);
        }
    }
    calls
}
