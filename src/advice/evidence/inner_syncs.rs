//! Finds the syncs that lie inside a step's computing, and so would end a CUDA graph's capture.
//!
//! A sync before a step's first kernel or after its last does no harm: the graph fits between them.

use super::whereabouts::location_of_sync;
use crate::advice::location::Location;
use crate::analysis::host::gaps::largest;
use crate::link::PathId;
use crate::names::Tag;
use crate::run::host::{HostSweep, SyncCall};
use crate::run::{SyncOrigin, View};
use crate::trace::{Id, NameId, Span};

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
    let mut inside: Vec<SyncCall> = Vec::new();
    let mut previous: Option<&SyncCall> = None;
    for sync in &view.host.syncs {
        let is_inside = sync.span.start > computing.start && sync.span.end < computing.end;
        if !is_inside || !sync.origin.is_own_finding() {
            continue;
        }
        if !previous.is_some_and(|previous| are_one_sync(view, previous, sync)) {
            inside.push(*sync);
        }
        previous = Some(sync);
    }

    let commonest = largest(inside.iter().map(|sync| (place_of(view, sync), 1)))?;
    let example = inside
        .iter()
        .find(|sync| place_of(view, sync) == commonest)?;
    Some((inside.len(), location_of_sync(view, sweep, *example)))
}

/// What tells syncs that are made in different places apart.
#[derive(PartialEq, Eq, Hash)]
enum Place {
    /// The function and the module around the sync's operator.
    InOperator(Option<NameId>, Option<PathId>),
    OutsideOperators(SyncOrigin),
}

fn place_of(view: &View, sync: &SyncCall) -> Place {
    let stacks = &view.links.stacks;
    match sync.op {
        Some(op) => Place::InOperator(stacks.source(op), stacks.module(op)),
        None => Place::OutsideOperators(sync.origin),
    }
}

/// Whether two blocking calls are one sync in the user's code, such as the copy and the wait of a
/// `tensor.to("cuda")`.
fn are_one_sync(view: &View, first: &SyncCall, later: &SyncCall) -> bool {
    if first.op.is_some() || later.op.is_some() {
        return first.op == later.op;
    }
    // Without operators, a wait belongs to the copy that was the very last call before it.
    let is_wait = |call: &SyncCall| Tag::SyncCall.fits(view.trace.name(call.name));
    later.id.index() == first.id.index() + 1 && !is_wait(first) && is_wait(later)
}
