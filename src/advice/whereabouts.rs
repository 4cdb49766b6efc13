//! Names where the host was during a gap.

use crate::names::{Tag, without_folder};
use crate::run::View;
use crate::trace::{LaunchId, Marks, NameId, Span, ThreadId, WorkId};
use rayon::prelude::*;

/// The outermost of PyTorch's operators around an API call, or else the call itself.
pub(super) fn caller_of(view: &View, call: LaunchId) -> &str {
    let names = view
        .links
        .tree
        .lineage(view.links.launches.get(call).op)
        .map(|op| view.trace.op_name(op));
    let outermost = names.filter(|name| Tag::Aten.fits(name)).last();
    outermost.unwrap_or(view.trace.name(view.trace.events.launches.get(call).name))
}

/// Its operator, or else its kernel.
pub(super) fn name_of_work(view: &View, work: WorkId) -> &str {
    let call = view
        .work(work)
        .call
        .map(|call| view.price(view.call(call).price));
    match call.filter(|price| !price.is_kernel) {
        Some(price) => view.trace.name(price.name),
        None => view.kernel_title(view.trace.events.gpu.get(work).name),
    }
}

/// The shortest operator, range or frame of the user's code that covers most of a gap; or else any such frame.
pub(super) fn host_activity(view: &View, gap: Span) -> Option<&str> {
    let trace = &view.trace;
    let events = &view.trace.events;
    let launches = Marks::new(trace.symbols.threads.len());
    events
        .launches
        .ids()
        .par_iter()
        .for_each(|id| launches.set(events.launches.get(id).thread));
    let if_covering = |span: Span, name: NameId, thread: ThreadId| {
        let covers = span.overlap(gap) > gap.length() / 2 && launches.has(thread);
        covers
            .then(|| trace.name(name))
            .filter(|name| !Tag::StepMarker.fits(name))
    };
    let ops = events.ops.ids().par_iter().filter_map(|id| {
        let op = trace.op(id);
        Some((
            false,
            op.span.length(),
            if_covering(op.span, op.name, op.thread)?,
        ))
    });
    let frames = events.frames.ids().par_iter().filter_map(|id| {
        let frame = events.frames.get(id);
        let name = if_covering(frame.span, frame.name, frame.thread)?;
        Some((
            !Tag::UserFrame.fits(name),
            frame.span.length(),
            without_folder(name),
        ))
    });
    ops.chain(frames).min().map(|(.., name)| name)
}
