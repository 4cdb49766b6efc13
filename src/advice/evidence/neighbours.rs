//! Finds the calls around a call, as far as the nearest matmuls.
//!
//! Matmuls divide a model into segments of cheaper operators, and some rules recognise such a
//! segment by one call in it. Here a matmul is any call with a matrix product, so convolutions and
//! fused attention count too.
//!
//! ```text
//! bmm   div   masked_fill   softmax   dropout   bmm
//!       `------- between the matmuls -------'
//! ```

use crate::run::{CallId, View};
use crate::trace::{Id, Ids};

/// Two matmuls of one device, and all of its calls between them.
pub(crate) struct BetweenMatmuls {
    pub matmul_before: CallId,
    /// In the order of their launch.
    pub calls: Vec<CallId>,
    pub matmul_after: CallId,
}

/// The segment that holds the call, if a matmul is within `reach` calls on each side.
pub(crate) fn between_matmuls(view: &View, id: CallId, reach: usize) -> Option<BetweenMatmuls> {
    let Neighbours { before, from_here } = Neighbours::of(view, id, reach);
    let count_before = before.iter().position(|&call| is_matmul(view, call))?;
    let count_after = from_here.iter().position(|&call| is_matmul(view, call))?;

    let mut calls = before[..count_before].to_vec();
    calls.reverse();
    calls.extend(&from_here[..count_after]);
    Some(BetweenMatmuls {
        matmul_before: before[count_before],
        calls,
        matmul_after: from_here[count_after],
    })
}

/// The call and those on either side of it, as far as a matmul, `reach` calls or the end of the
/// recording. They are in no particular order.
pub(crate) fn up_to_matmuls(view: &View, id: CallId, reach: usize) -> Vec<CallId> {
    let Neighbours { before, from_here } = Neighbours::of(view, id, reach);
    let mut calls = Vec::new();
    for side in [before, from_here] {
        calls.extend(side.into_iter().take_while(|&call| !is_matmul(view, call)));
    }
    calls
}

fn is_matmul(view: &View, id: CallId) -> bool {
    view.family(&view.call(id)).is_matmul_like()
}

/// The calls of one device on each side of a call, nearest first.
struct Neighbours {
    before: Vec<CallId>,
    /// These begin with the call itself.
    from_here: Vec<CallId>,
}

impl Neighbours {
    /// At most `reach` calls on each side.
    fn of(view: &View, id: CallId, reach: usize) -> Self {
        let processor = view.call(id).processor;
        let is_on_same_device = |&other: &CallId| view.call(other).processor == processor;
        // The calls of other devices lie in between, so more have to be looked at.
        let max_visited = reach * view.processors().len();
        let earlier = Ids::below(id.index()).iter().rev().take(max_visited);
        let later = Ids::new(id.index()..view.call_count())
            .iter()
            .take(max_visited);
        Self {
            before: earlier.filter(is_on_same_device).take(reach).collect(),
            from_here: later.filter(is_on_same_device).take(reach).collect(),
        }
    }
}
