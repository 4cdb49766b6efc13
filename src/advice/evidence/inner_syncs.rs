//! Finds the syncs that lie inside a step's computing, and so would end a CUDA graph's capture.
//!
//! A sync before a step's first kernel or after its last does no harm: the graph fits between them.

use super::whereabouts::location_of_sync;
use crate::advice::location::Location;
use crate::analysis::host::gaps::largest;
use crate::names::Tag;
use crate::run::host::{HostSweep, SyncCall};
use crate::run::{SyncOrigin, View};
use crate::trace::Span;

/// How many such syncs the last selected step has, and where most of them are made.
pub(super) fn in_last_step(view: &View, sweep: &HostSweep) -> Option<(usize, Location)> {
    let step = view
        .processor(view.main_processor())
        .steps
        .last()
        .map(|&(step, _)| step);
    let launches = view.work_ids().select(|id| {
        let work = view.work(id);
        (work.step == step && work.call.is_some()).then_some(work.launched)
    });
    let computing = Span {
        start: *launches.iter().min()?,
        end: *launches.iter().max()?,
    };
    let mut inside: Vec<SyncCall> = view.host.syncs.clone();
    inside.retain(|sync| {
        sync.origin.is_own_finding()
            && sync.span.start > computing.start
            && sync.span.end < computing.end
    });
    inside.dedup_by(|later, first| are_one_sync(view, first, later));

    let path_of = |sync: &SyncCall| {
        let stacks = &view.links.stacks;
        sync.op.map(|op| (stacks.source(op), stacks.module(op)))
    };
    let commonest = largest(inside.iter().map(|sync| (path_of(sync), 1)))?;
    let example = inside.iter().find(|sync| path_of(sync) == commonest)?;
    Some((inside.len(), location_of_sync(view, sweep, *example)))
}

/// Whether two calls in a row are one sync in the user's code, such as the copy and the wait of a
/// `tensor.to("cuda")`.
fn are_one_sync(view: &View, first: &SyncCall, later: &SyncCall) -> bool {
    if first.op.is_some() || later.op.is_some() {
        return first.op == later.op;
    }
    // Without operators, a wait has the origin of a copy only if it comes right after that copy.
    let is_wait = |call: &SyncCall| Tag::SyncCall.fits(view.trace.name(call.name));
    let is_about_copy = matches!(later.origin, SyncOrigin::Upload | SyncOrigin::Download);
    is_about_copy && first.origin == later.origin && !is_wait(first) && is_wait(later)
}
