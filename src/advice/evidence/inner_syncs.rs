//! Finds the syncs that lie inside a step's computing, and so would end a CUDA graph's capture.
//!
//! A sync before a step's first kernel or after its last does no harm: the graph fits between them.

use super::whereabouts::location_of_sync;
use crate::advice::location::Location;
use crate::analysis::host::gaps::largest;
use crate::run::View;
use crate::run::host::{HostSweep, SyncCall};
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
    // A blocking copy and the sync after it are one operator's.
    inside.dedup_by(|later, first| later.op.is_some() && later.op == first.op);

    let path_of = |sync: &SyncCall| {
        let stacks = &view.links.stacks;
        sync.op.map(|op| (stacks.source(op), stacks.module(op)))
    };
    let commonest = largest(inside.iter().map(|sync| (path_of(sync), 1)))?;
    let example = inside.iter().find(|sync| path_of(sync) == commonest)?;
    Some((inside.len(), location_of_sync(view, sweep, *example)))
}
