//! Follows memory through the run, divided by what it holds.
//!
//! A run has too many allocations to show each, so its time is cut into equal bins, and each bin
//! gives its fullest moment. The peak is therefore always among the samples.
//!
//! Weights and optimizer state are usually allocated before recording begins, and only a GPU
//! allocator's total tells of them. That older memory is divided by inference. If 7 GB were there
//! from the start, the parameters take 2 GB and the optimizer is Adam, then 2 GB are weights, 4 GB
//! are Adam's two states for each weight, and 1 GB is of no known kind.

use super::allocations::{BEFORE_RECORDING, Change, NEVER};
use super::kinds::{KindClassifier, MemoryKind};
use super::recorded::{events_on, recorded_device};
use super::usage::Usage;
use crate::names::{Tag, optimizer_states};
use crate::run::View;
use crate::table::table_row;
use crate::units::micros;
use rayon::slice::ParallelSliceMut;
use serde::Serialize;

/// The run's time is cut into this many bins. Each gives at most two samples.
const TIME_BINS: i64 = 400;
/// The allocator's total is capped here, so that a damaged trace cannot overflow a sum.
const MAX_ALLOCATED_BYTES: u64 = 1 << 60;
/// The size of the parameters is capped here, so that a few times as much cannot overflow.
const MAX_PARAMETER_BYTES: u64 = 1 << 56;

table_row! {
    /// What the device's memory holds at one moment.
    #[derive(Clone, Serialize)]
    pub(crate) struct MemorySample {
        /// The time since the first allocation or release, in microseconds.
        pub at_us: f64,
        /// The number of the step that the host is in.
        pub step: Option<u64>,
        /// The phase that the host is in.
        pub phase: &'static str,
        pub parameter_bytes: u64,
        pub gradient_bytes: u64,
        pub optimizer_state_bytes: u64,
        pub activation_bytes: u64,
        pub communication_bytes: u64,
        /// Temporaries, and memory from before the recording that is of no known kind.
        pub other_bytes: u64,
        /// The sum of the six kinds above.
        pub allocated_bytes: u64,
        /// What the caching allocator has taken from the device, whether or not tensors use it.
        pub reserved_bytes: Option<u64>,
    }
}

impl MemorySample {
    /// What users read for each kind of memory, in the order of [`Self::by_kind`].
    pub const KINDS: [&str; 6] = [
        "weights",
        "gradients",
        "optimizer state",
        "activations",
        "communication buffers",
        "other",
    ];

    /// The bytes of each kind of memory, in the order of [`Self::KINDS`].
    pub fn by_kind(&self) -> [u64; 6] {
        [
            self.parameter_bytes,
            self.gradient_bytes,
            self.optimizer_state_bytes,
            self.activation_bytes,
            self.communication_bytes,
            self.other_bytes,
        ]
    }
}

/// Memory over the time of a run.
#[derive(Default)]
pub(super) struct History {
    pub samples: Vec<MemorySample>,
    /// Whether the weights were inferred, as a part of the memory from before the recording.
    pub has_inferred_weights: bool,
}

/// The bytes that each kind of memory holds.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Holdings([i64; MemorySample::KINDS.len()]);

impl Holdings {
    fn add(&mut self, kind: MemoryKind, bytes: i64) {
        self.0[kind as usize] += bytes;
    }

    fn bytes(&self, kind: MemoryKind) -> u64 {
        self.0[kind as usize].max(0) as u64
    }

    fn total(&self) -> i64 {
        self.0.iter().sum()
    }
}

/// A change to one kind of memory. These sort as their changes do.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct KindChange {
    change: Change,
    kind: MemoryKind,
}

/// What is held just after a change.
#[derive(Clone, Copy, PartialEq)]
struct Moment {
    time: i64,
    holdings: Holdings,
}

/// The allocator's reserved total from one time on.
struct Reservation {
    time: i64,
    bytes: u64,
}

/// Samples the recorded memory of `view`, at the times that `shown` selects. An estimate has no history.
pub(super) fn history(
    view: &View,
    shown: &View,
    usage: &Usage,
    classifier: &KindClassifier,
    parameter_bytes: Option<u64>,
) -> History {
    let Some(device) = recorded_device(view) else {
        return History::default();
    };
    let all_changes = sorted_changes(usage, classifier);
    let older_count = all_changes.partition_point(|next| next.change.time == BEFORE_RECORDING);
    let (older_allocations, changes) = all_changes.split_at(older_count);
    let Some(first) = changes.first() else {
        return History::default();
    };

    // Some older memory is released during the recording, and so cannot be weights or optimizer
    // state. The rest stays throughout.
    let released_bytes: i64 = older_allocations
        .iter()
        .map(|older| older.change.bytes)
        .sum();
    let lasting_bytes = match allocated_at_start(view, device) {
        Some(bytes) if usage.includes_earlier => (bytes - released_bytes).max(0),
        _ => 0,
    };
    let mut holdings =
        divide_lasting_memory(lasting_bytes, parameter_bytes, states_per_weight(view));
    holdings.add(MemoryKind::Other, released_bytes);

    let reservations = reservations(view, device);
    History {
        has_inferred_weights: holdings.bytes(MemoryKind::Weights) > 0,
        samples: moments_to_show(changes, holdings, |time| {
            shown.part().is_none() || shown.is_selected_on_host(time)
        })
        .iter()
        .map(|moment| sample(view, moment, first.change.time, &reservations))
        .collect(),
    }
}

/// Every allocation, and every release that the recording saw, in order of time.
fn sorted_changes(usage: &Usage, classifier: &KindClassifier) -> Vec<KindChange> {
    let mut changes = Vec::new();
    for allocation in &usage.allocations {
        let kind = classifier.kind_of(allocation);
        for change in allocation.changes() {
            if change.time != NEVER {
                changes.push(KindChange { change, kind });
            }
        }
    }
    changes.par_sort_unstable();
    changes
}

/// The allocator's total just before its first recorded event.
fn allocated_at_start(view: &View, device: i32) -> Option<i64> {
    let first_event = events_on(view, device).next()?;
    let total_after = first_event.total_allocated?.get().min(MAX_ALLOCATED_BYTES);
    Some(total_after as i64 - first_event.bytes)
}

/// How many tensors of a weight's size the optimizer keeps for each weight, judging by its name. Of
/// several optimizers, the one that keeps the fewest decides.
fn states_per_weight(view: &View) -> i64 {
    let names = view.trace.symbols.names.values();
    names
        .filter(|name| Tag::OptimizerStep.fits(name))
        .map(|name| optimizer_states(name) as i64)
        .min()
        .unwrap_or(0)
}

/// Divides the bytes that were there before the recording and stay. The weights, and then the
/// optimizer's state, are counted only if they fit whole. What is left is of no known kind.
fn divide_lasting_memory(
    lasting_bytes: i64,
    parameter_bytes: Option<u64>,
    states_per_weight: i64,
) -> Holdings {
    let mut holdings = Holdings::default();
    let weight_bytes = parameter_bytes.unwrap_or(0).min(MAX_PARAMETER_BYTES) as i64;
    if weight_bytes <= lasting_bytes {
        holdings.add(MemoryKind::Weights, weight_bytes);
    }
    let state_bytes = states_per_weight * weight_bytes;
    if weight_bytes + state_bytes <= lasting_bytes {
        holdings.add(MemoryKind::OptimizerState, state_bytes);
    }
    holdings.add(MemoryKind::Other, lasting_bytes - holdings.total());
    holdings
}

/// Applies the sorted changes to what is held at first, and picks the moments that become samples.
fn moments_to_show(
    changes: &[KindChange],
    mut holdings: Holdings,
    is_shown: impl Fn(i64) -> bool,
) -> Vec<Moment> {
    let (Some(first), Some(last)) = (changes.first(), changes.last()) else {
        return Vec::new();
    };
    let start = first.change.time;
    let bin_length = (last.change.time - start) / TIME_BINS + 1;
    let mut bins = changes
        .chunk_by(|a, b| {
            (a.change.time - start) / bin_length == (b.change.time - start) / bin_length
        })
        .peekable();

    let mut moments = Vec::new();
    while let Some(bin) = bins.next() {
        // Of equally full moments, the last one is taken.
        let mut fullest: Option<Moment> = None;
        for &KindChange { change, kind } in bin {
            holdings.add(kind, change.bytes);
            let is_fuller =
                fullest.is_none_or(|fullest| holdings.total() >= fullest.holdings.total());
            if is_fuller && is_shown(change.time) {
                let time = change.time;
                fullest = Some(Moment { time, holdings });
            }
        }
        let Some(fullest) = fullest else {
            continue;
        };
        moments.push(fullest);

        // A sample stands until the next one. If a pause follows, the bin's last moment is needed
        // too, or memory would seem to stay at its fullest all through the pause.
        let time = bin[bin.len() - 1].change.time;
        let closing = Moment { time, holdings };
        let pause_follows = match bins.peek() {
            Some(next_bin) => next_bin[0].change.time - time > bin_length,
            None => true,
        };
        if pause_follows && closing != fullest && is_shown(time) {
            moments.push(closing);
        }
    }
    moments
}

/// The device's reserved totals, in order of time.
fn reservations(view: &View, device: i32) -> Vec<Reservation> {
    let mut reservations = Vec::new();
    for event in events_on(view, device) {
        if let Some(reserved) = event.total_reserved {
            reservations.push(Reservation {
                time: event.time,
                bytes: reserved.get(),
            });
        }
    }
    reservations
}

/// `start` is the time of the first allocation or release.
fn sample(view: &View, moment: &Moment, start: i64, reservations: &[Reservation]) -> MemorySample {
    let Moment { time, holdings } = *moment;
    let count_so_far = reservations.partition_point(|reservation| reservation.time <= time);
    let latest_reservation = reservations[..count_so_far].last();
    MemorySample {
        at_us: micros(time - start),
        step: view.links.steps.number_at(time),
        phase: view.phases.at(time).name(),
        parameter_bytes: holdings.bytes(MemoryKind::Weights),
        gradient_bytes: holdings.bytes(MemoryKind::Gradients),
        optimizer_state_bytes: holdings.bytes(MemoryKind::OptimizerState),
        activation_bytes: holdings.bytes(MemoryKind::Activations),
        communication_bytes: holdings.bytes(MemoryKind::Communication),
        other_bytes: holdings.bytes(MemoryKind::Other),
        allocated_bytes: holdings.total().max(0) as u64,
        reserved_bytes: latest_reservation.map(|reservation| reservation.bytes),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn activation_change(time: i64, bytes: i64) -> KindChange {
        KindChange {
            change: Change {
                time,
                order: 0,
                bytes,
            },
            kind: MemoryKind::Activations,
        }
    }

    #[test]
    fn older_memory_holds_weights_and_optimizer_state_only_if_they_fit() {
        let with_adam = |lasting_bytes| divide_lasting_memory(lasting_bytes, Some(2), 2);
        assert_eq!(with_adam(7), Holdings([2, 0, 4, 0, 0, 1]));
        assert_eq!(with_adam(5), Holdings([2, 0, 0, 0, 0, 3]));
        assert_eq!(with_adam(1), Holdings([0, 0, 0, 0, 0, 1]));
    }

    #[test]
    fn a_spike_is_sampled_and_so_is_the_pause_after_it() {
        // A bin is 4000 / 400 + 1 = 11 ns long, so the first three changes share one.
        let changes = [
            activation_change(0, 10),
            activation_change(1, 90),
            activation_change(2, -90),
            activation_change(4000, -10),
        ];
        let totals: Vec<(i64, i64)> = moments_to_show(&changes, Holdings::default(), |_| true)
            .iter()
            .map(|moment| (moment.time, moment.holdings.total()))
            .collect();
        assert_eq!(totals, [(1, 100), (2, 10), (4000, 0)]);
    }
}
