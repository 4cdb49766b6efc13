//! A process group's first calls may also connect, or wait for a rank to start. Only the whole recording shows that.

use super::{Collective, Steps};
use crate::trace::FastIndexMap;
use std::cmp::Reverse;

/// A first call that takes this much longer than any later one is not part of the steady state.
const SLOWER: f64 = 3.0;
/// A library connects anew for each kind of collective, so more than the very first call can be slow.
const MOST_CALLS: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Pace {
    Steady,
    /// One of its group's first calls, and far slower than the rest.
    SlowFirst,
    /// That, in the first step; and later steps show that it does not recur.
    StartUp,
}

/// `calls` are in order of time.
pub(super) fn mark_slow_first_calls(calls: &mut [Collective], steps: &Steps) {
    let step = |call: &Collective| steps.at(call.launched);
    let Some((first_step, last_step)) = calls.first().map(step).zip(calls.last().map(step)) else {
        return;
    };
    let mut groups: FastIndexMap<_, Vec<usize>> = FastIndexMap::default();
    calls
        .iter()
        .enumerate()
        .for_each(|(place, call)| groups.entry(&call.what.group_name).or_default().push(place));
    // For a group with no later calls. The most among all other calls is among these.
    let leading = [
        leading(calls, |call| Some(call.span.length() as u64)),
        leading(calls, |call| call.what.bytes()),
    ]
    .concat();
    let slow_in = |group: &Vec<usize>| {
        let early = group
            .iter()
            .take(MOST_CALLS)
            .take_while(|&&place| step(&calls[place]) == first_step)
            .count();
        (1..=early.max(1)).rev().find_map(|count| {
            let (first, rest) = group.split_at(count);
            let usual = Usual::of(rest.iter().map(|&place| &calls[place])).or_else(|| {
                Usual::of(
                    leading
                        .iter()
                        .filter(|place| !first.contains(place))
                        .map(|&place| &calls[place]),
                )
            })?;
            let is_slow = |place: &usize| usual.is_far_below(&calls[*place]);
            is_slow(&first[count - 1])
                .then(|| first.iter().copied().filter(is_slow).collect::<Vec<_>>())
        })
    };
    for place in groups
        .values()
        .filter_map(slow_in)
        .flatten()
        .collect::<Vec<_>>()
    {
        let is_start_up = first_step != last_step && step(&calls[place]) == first_step;
        calls[place].pace = if is_start_up {
            Pace::StartUp
        } else {
            Pace::SlowFirst
        };
    }
}

/// The places of the calls with the largest `measure`: one more than can be a group's first.
fn leading(calls: &[Collective], measure: fn(&Collective) -> Option<u64>) -> Vec<usize> {
    let mut places = Vec::from_iter(0..calls.len());
    if places.len() > MOST_CALLS {
        places.select_nth_unstable_by_key(MOST_CALLS, |&place| Reverse(measure(&calls[place])));
    }
    places.into_iter().take(MOST_CALLS + 1).collect()
}

/// The longest time and the largest size among some calls.
struct Usual {
    time: i64,
    bytes: Option<u64>,
}

impl Usual {
    fn of<'a>(calls: impl Iterator<Item = &'a Collective>) -> Option<Self> {
        let own = calls.map(|call| Self {
            time: call.span.length(),
            bytes: call.what.bytes(),
        });
        own.reduce(|a, b| Self {
            time: a.time.max(b.time),
            bytes: a.bytes.max(b.bytes),
        })
    }

    /// A larger call may take longer in proportion.
    fn is_far_below(&self, call: &Collective) -> bool {
        let larger = call
            .what
            .bytes()
            .zip(self.bytes)
            .map_or(1.0, |(own, usual)| own as f64 / usual.max(1) as f64);
        call.span.length() as f64 > SLOWER * self.time as f64 * larger.max(1.0)
    }
}
