//! Names what was going on around a gap, so that a finding about idle time can give an example:
//! "idle after a sync, such as aten::item".

use crate::names::{Tag, without_engine, without_folder};
use crate::run::View;
use crate::trace::{LaunchId, Marks, NameId, Span, ThreadId, WorkId};
use crate::units::shortened;
use rayon::prelude::*;

/// The first screen shows this many characters of a finding's place.
const PLACE_WIDTH: usize = 66;

/// Joins a place, some linking words such as "as in", and a name, which is shortened to fit.
pub(crate) fn with_example(place: &str, link: &str, name: &str) -> String {
    let opening = format!("{place}, {link} ");
    let name = shortened(without_engine(name), PLACE_WIDTH - opening.len());
    format!("{opening}{name}")
}

/// The name of the outermost ATen operator around an API call, or else of the call itself.
pub(crate) fn caller_of(view: &View, call: LaunchId) -> &str {
    let trace = &view.trace;
    let operators_around = view.links.tree.lineage(view.links.launches.get(call).op);
    let outermost = operators_around
        .map(|op| trace.op_name(op))
        .filter(|name| Tag::Aten.fits(name))
        .last();
    outermost.unwrap_or(trace.name(trace.events.launches.get(call).name))
}

/// The name of the operator that launched a GPU event, or else the title of its kernel.
pub(crate) fn name_of_work(view: &View, work: WorkId) -> &str {
    if let Some(call) = view.work(work).call {
        let price = view.price(view.call(call).price);
        if !price.is_kernel {
            return view.trace.name(price.name);
        }
    }
    view.kernel_title(view.trace.events.gpu.get(work).name)
}

/// Something that the host was inside of for most of a gap. The least of these names the gap best,
/// so the order of the fields matters.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Candidate<'a> {
    is_library_frame: bool,
    length: i64,
    name: &'a str,
}

/// What the host did during a gap: the shortest operator, range or frame of the user's code that
/// covers over half of it, or else the shortest other frame that does.
pub(crate) fn host_activity(view: &View, gap: Span) -> Option<&str> {
    let trace = &view.trace;
    let events = &trace.events;
    // Only a thread that calls the GPU's API can hold the GPU up.
    let launching_threads = Marks::new(trace.symbols.threads.len());
    events
        .launches
        .ids()
        .par_iter()
        .for_each(|id| launching_threads.set(events.launches.get(id).thread));
    let explains_gap = |span: Span, name: NameId, thread: ThreadId| {
        span.overlap(gap) > gap.length() / 2
            && launching_threads.has(thread)
            && !Tag::StepMarker.fits(trace.name(name))
    };

    let operators = events.ops.ids().par_iter().map(|id| trace.op(id));
    let operators = operators
        .filter(|op| explains_gap(op.span, op.name, op.thread))
        .map(|op| Candidate {
            is_library_frame: false,
            length: op.span.length(),
            name: trace.name(op.name),
        });
    let frames = events.frames.ids().par_iter();
    let frames = frames
        .map(|id| events.frames.get(id))
        .filter(|frame| explains_gap(frame.span, frame.name, frame.thread))
        .map(|frame| Candidate {
            is_library_frame: !Tag::UserFrame.fits(trace.name(frame.name)),
            length: frame.span.length(),
            name: without_folder(trace.name(frame.name)),
        });
    Some(operators.chain(frames).min()?.name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_example_is_cut_to_the_width_of_the_screen() {
        assert_eq!(with_example("idle", "as in", "load"), "idle, as in load");
        let long = with_example("idle", "as in", &"x".repeat(200));
        assert_eq!(long.chars().count(), PLACE_WIDTH);
    }
}
