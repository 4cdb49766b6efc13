//! Makes the ledger of any choice of work, which may cut some calls in two.
//!
//! A time window can end between two kernels of one call, and a call can use several streams. Each
//! kept piece of such a call becomes a call of its own, with its share of the cost. Otherwise half of
//! a call's time would be credited with all of its FLOPs.

use super::View;
use crate::cost::{Assumption, Count};
use crate::run::{Bucket, Call, CallId, Ledger, Price, PriceId, Share};
use crate::trace::{Id, IdVec, Marks, Packed, WorkId};
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// A call of the new ledger: a whole call of the old one, or one piece of work of such a call.
type Origin = (CallId, Option<WorkId>);

/// A ledger with only the `kept` work of the view. It has no collectives or timelines yet.
pub(super) fn ledger_of_work(view: &View, kept: &Marks<WorkId>) -> Ledger {
    let has_kept = Marks::new(view.call_count());
    let has_other = Marks::new(view.call_count());
    view.work_ids().for_each(|id| {
        match view.work(id).call {
            Some(call) if kept.has(id) => has_kept.set(call),
            Some(call) => has_other.set(call),
            None => {}
        };
    });
    let origin_of = |id: WorkId| -> Option<Origin> {
        let call = view.work(id).call?;
        if !kept.has(id) {
            None
        } else if has_other.has(call) {
            Some((call, Some(id)))
        } else {
            Some((call, None))
        }
    };
    let mut origins = view.work_ids().select(origin_of);
    origins.par_sort_unstable();
    origins.dedup();

    let mut pieces = Pieces::new(view);
    let mut calls_of_pieces = FxHashMap::default();
    for &(call, piece) in &origins {
        if let Some(piece) = piece {
            calls_of_pieces.insert(piece, pieces.call_of(view.call(call), piece));
        }
    }
    let calls = Packed::from_fn(origins.len(), |id: CallId| match origins[id.index()] {
        (call, None) => view.call(call),
        (_, Some(piece)) => calls_of_pieces[&piece],
    });
    let work = Packed::from_fn(view.work_ids().len(), |id| {
        let mut work = view.work(id);
        let position = origin_of(id).and_then(|origin| origins.binary_search(&origin).ok());
        work.call = position.map(CallId::from_index);
        if !kept.has(id) {
            work.bucket = Bucket::Excluded;
        }
        work
    });
    Ledger {
        calls,
        work,
        prices: pieces.prices,
        ..view.ledger.without_work()
    }
}

/// Turns pieces of calls into calls, and adds the prices that they need.
struct Pieces<'a> {
    view: &'a View,
    prices: Arc<IdVec<PriceId, Price>>,
    added: FxHashMap<(PriceId, Share), PriceId>,
}

impl<'a> Pieces<'a> {
    fn new(view: &'a View) -> Self {
        Self {
            view,
            prices: Arc::clone(&view.ledger.prices),
            added: FxHashMap::default(),
        }
    }

    fn call_of(&mut self, whole: Call, piece: WorkId) -> Call {
        let view = self.view;
        let mut call = whole.without_division();
        call.time = view.work(piece).span.length();
        call.least_bytes = 0;
        if view.on_gpu() {
            let event = view.trace.events.gpu.get(piece);
            call.events = 1;
            call.kernel = Some(event.name);
            call.geometry = event.geometry;
        }
        if let Some(cost) = view.cost(&whole) {
            let share = if view.on_gpu() {
                view.share(&whole, piece)
            } else {
                Share::whole(cost).part(call.time, whole.time)
            };
            call.price = self.price_of(whole.price, share);
        }
        call
    }

    fn price_of(&mut self, whole: PriceId, share: Share) -> PriceId {
        if let Some(&known) = self.added.get(&(whole, share)) {
            return known;
        }
        let mut price = self.prices[whole].clone();
        price.same_as = PriceId::from_index(self.prices.len());
        if let Ok(cost) = &mut price.cost {
            cost.flops = cost.flops.map(|_| Count::from(share.flops));
            cost.matmul_flops = Count::from(share.matmul_flops);
            cost.read = Count::from(share.bytes);
            cost.written = Count::ZERO;
            cost.assumptions.push(Assumption::PartOfCall);
        }
        let id = Arc::make_mut(&mut self.prices).push(price);
        self.added.insert((whole, share), id);
        id
    }
}
