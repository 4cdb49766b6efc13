//! Sums the host's time by call stack, for flame graphs. A stack ends with its cause:
//!
//! ```text
//! train.py(9): step;model.py(7): forward;aten::linear;dispatch  14000
//! ```

use super::table::idle_spans;
use crate::names::{Tag, module_title};
use crate::run::View;
use crate::run::host::{HostCause, HostSweep};
use crate::trace::{FastIndexMap, FrameId, NameId};
use std::collections::BTreeMap;

/// Deeper stacks lose their outer frames, so that the time grows only with the trace.
const MAX_DEPTH: usize = 512;

/// A moment's stack as ids, which are cheaper to hash than its names.
#[derive(PartialEq, Eq, Hash)]
struct StackKey {
    frame: Option<FrameId>,
    /// The innermost range, which stands in for the frames where there are none.
    range: Option<NameId>,
    operator: Option<NameId>,
    cause: HostCause,
}

/// Each distinct stack with its nanoseconds: all that are not waiting or, with `only_idle`, those for
/// which the GPU waited.
pub(crate) fn host_stacks(
    view: &View,
    only_idle: bool,
    modules_only: bool,
) -> BTreeMap<Vec<&str>, u128> {
    let idle = idle_spans(view);
    let sums = HostSweep::new(view).fold(
        view.host_window(),
        &idle,
        |sums: &mut FastIndexMap<StackKey, u128>, slice| {
            let doing = slice.doing;
            if doing.cause == HostCause::Waiting || (only_idle && slice.watched.is_none()) {
                return;
            }
            let key = StackKey {
                frame: doing.frame,
                range: doing.range.filter(|_| doing.frame.is_none()),
                operator: doing.outermost_operator,
                cause: doing.cause,
            };
            *sums.entry(key).or_default() += slice.span.length() as u128;
        },
    );

    let trace = &view.trace;
    let is_module = Tag::ModuleFrame.among(trace);
    let mut stacks = BTreeMap::new();
    for (key, time) in sums {
        let mut names = Vec::new();
        for frame in view
            .links
            .stacks
            .frame_and_callers(key.frame)
            .take(MAX_DEPTH)
        {
            let name = trace.events.frames.get(frame).name;
            if is_module[name] {
                names.push(module_title(trace.name(name)));
            } else if !modules_only {
                names.push(trace.name(name));
            }
        }
        names.reverse();
        names.extend(
            [key.range, key.operator]
                .into_iter()
                .flatten()
                .map(|name| trace.name(name)),
        );
        names.push(key.cause.name());
        *stacks.entry(names).or_default() += time;
    }
    stacks
}
