//! Marks the collectives that are slow only because their process group is starting.
//!
//! A group's first calls may also set up connections, or wait for a rank that is still loading.
//! Their time says nothing about the network. No event shows this, so the first calls are compared
//! with the later ones, over the whole recording and not only the selected steps:
//!
//! ```text
//! step 1   all-reduce 900 ms   all-gather 400 ms   all-reduce 5 ms
//! step 2   all-reduce   5 ms   all-gather   4 ms   all-reduce 6 ms
//! ```
//!
//! If the calls are of one size, the first two are start-up calls: each takes over three times as
//! long as the slowest of the rest.

use super::{Collective, Pace};
use crate::link::{StepId, Steps};
use crate::trace::FastIndexMap;
use std::cmp::Reverse;

/// A first call that takes over this many times as long as any later call is not part of the steady
/// state.
const MIN_SLOWDOWN: f64 = 3.0;

/// Up to this many of a group's first calls can be marked. A library connects anew for each kind of
/// collective, so more than the very first call can be slow.
const MAX_FIRST_CALLS: usize = 4;

/// Sets the [`Pace`] of each group's slow first calls. `calls` must be in order of time.
pub(super) fn mark_slow_first_calls(calls: &mut [Collective], steps: &Steps) {
    let Some(last_call) = calls.last() else {
        return;
    };
    let first_step = steps.at(calls[0].launched);
    let has_later_steps = steps.at(last_call.launched) != first_step;

    for index in slow_first_calls(calls, steps, first_step) {
        let call = &mut calls[index];
        call.pace = if has_later_steps && steps.at(call.launched) == first_step {
            Pace::StartUp
        } else {
            Pace::SlowFirst
        };
    }
}

/// The indices of the slow first calls of all process groups.
fn slow_first_calls(calls: &[Collective], steps: &Steps, first_step: Option<StepId>) -> Vec<usize> {
    let mut calls_by_group: FastIndexMap<_, Vec<usize>> = FastIndexMap::default();
    for (index, call) in calls.iter().enumerate() {
        let group = calls_by_group
            .entry(&call.description.group_name)
            .or_default();
        group.push(index);
    }
    let mut extreme_calls = top_calls(calls, |call| Some(call.span.length() as u64));
    extreme_calls.extend(top_calls(calls, |call| call.description.bytes()));

    let mut slow_calls = Vec::new();
    for group in calls_by_group.values() {
        let calls_in_first_step = group
            .iter()
            .take(MAX_FIRST_CALLS)
            .take_while(|&&index| steps.at(calls[index].launched) == first_step)
            .count();
        // A group that is first used in a later step can still have one slow first call.
        let candidates = calls_in_first_step.max(1);
        slow_calls.extend(slow_in_group(calls, group, candidates, &extreme_calls));
    }
    slow_calls
}

/// The slow calls among the first `candidates` of one group. All lists hold indices into `calls`.
///
/// One slow call would hide another if it counted among the later calls. So the search begins with
/// all candidates as first calls, and takes fewer and fewer until the last of them is slow.
fn slow_in_group(
    calls: &[Collective],
    group: &[usize],
    candidates: usize,
    extreme_calls: &[usize],
) -> Vec<usize> {
    for count in (1..=candidates).rev() {
        let (first_calls, later_calls) = group.split_at(count);
        let baseline = if later_calls.is_empty() {
            // A group with no later calls is compared with the calls of all other groups.
            let other_calls = extreme_calls
                .iter()
                .filter(|index| !first_calls.contains(index));
            Baseline::of(other_calls.map(|&index| &calls[index]))
        } else {
            Baseline::of(later_calls.iter().map(|&index| &calls[index]))
        };
        let Some(baseline) = baseline else {
            continue;
        };
        let is_slow = |&index: &usize| baseline.is_far_exceeded_by(&calls[index]);
        if is_slow(&first_calls[count - 1]) {
            return first_calls.iter().copied().filter(is_slow).collect();
        }
    }
    Vec::new()
}

/// The indices of the calls with the largest `measure`. There is one more of them than a group can
/// have first calls. So whichever first calls are left out, the largest of the rest is among these.
fn top_calls(calls: &[Collective], measure: fn(&Collective) -> Option<u64>) -> Vec<usize> {
    let mut indices = Vec::from_iter(0..calls.len());
    if indices.len() > MAX_FIRST_CALLS {
        indices
            .select_nth_unstable_by_key(MAX_FIRST_CALLS, |&index| Reverse(measure(&calls[index])));
    }
    indices.into_iter().take(MAX_FIRST_CALLS + 1).collect()
}

/// The longest time and the largest size among the calls that a first call is compared with.
struct Baseline {
    time: i64,
    bytes: Option<u64>,
}

impl Baseline {
    /// The result is `None` if there are no calls.
    fn of<'a>(mut calls: impl Iterator<Item = &'a Collective>) -> Option<Self> {
        let first = calls.next()?;
        let mut time = first.span.length();
        let mut bytes = first.description.bytes();
        for call in calls {
            time = time.max(call.span.length());
            bytes = bytes.max(call.description.bytes());
        }
        Some(Self { time, bytes })
    }

    /// Whether a call is far slower than the baseline. A larger call may take longer in proportion.
    fn is_far_exceeded_by(&self, call: &Collective) -> bool {
        let mut size_ratio = 1.0;
        if let Some(call_bytes) = call.description.bytes()
            && let Some(baseline_bytes) = self.bytes
        {
            size_ratio = (call_bytes as f64 / baseline_bytes.max(1) as f64).max(1.0);
        }
        call.span.length() as f64 > MIN_SLOWDOWN * self.time as f64 * size_ratio
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::link::steps::StepEvidence;
    use crate::trace::Span;
    use Pace::{SlowFirst, StartUp, Steady};

    /// The paces of one group's calls, each given by its start and its length. The second step
    /// begins at 2000.
    fn paces(times: &[(i64, i64)]) -> Vec<Pace> {
        let mut calls = Vec::new();
        for &(start, length) in times {
            calls.push(Collective {
                description: Default::default(),
                splits: None,
                sequence: None,
                span: Span {
                    start,
                    end: start + length,
                },
                launched: start,
                pace: Steady,
                events: Box::default(),
            });
        }
        let steps = Steps::from_edges(&[0, 2000, 4000], StepEvidence::Iterations);
        mark_slow_first_calls(&mut calls, &steps);
        calls.iter().map(|call| call.pace).collect()
    }

    #[test]
    fn several_first_calls_can_be_start_up() {
        let times = [(0, 900), (1000, 400), (1500, 5), (2000, 5), (2100, 6)];
        assert_eq!(paces(&times), [StartUp, StartUp, Steady, Steady, Steady]);
    }

    #[test]
    fn a_slow_call_that_recurs_is_steady() {
        let times = [(0, 900), (1000, 5), (2000, 300), (3000, 5)];
        assert_eq!(paces(&times), [Steady; 4]);
    }

    #[test]
    fn one_step_cannot_show_that_a_slow_call_does_not_recur() {
        assert_eq!(paces(&[(0, 900), (1000, 5)]), [SlowFirst, Steady]);
    }
}
