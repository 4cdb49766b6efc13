//! What calls on two ranks must have in common to be sides of one collective.

use super::rank::{Rank, RankCall};
use crate::names::CollectiveKind;
use crate::trace::Dtype;
use std::sync::Arc;

/// Calls with equal keys are *alike*. Only their times and sequence numbers tell them apart.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct CallKey {
    /// A receive has the kind `Send`, so that it matches its send.
    kind: CollectiveKind,
    group_name: Option<Arc<str>>,
    /// It is `None` for a send or a receive, which has a route instead.
    group_size: Option<u64>,
    /// Two groups can share a name, but not both a name and their first rank.
    first_rank: Option<u64>,
    dtype: Option<Dtype>,
    /// It is `None` for an all-to-all, whose sizes can differ from rank to rank.
    bytes: Option<u64>,
    route: Option<Route>,
    on_gpu: bool,
    is_one_sided: bool,
}

/// The numbers of the two ranks of a send or a receive, where they are known.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Route {
    sender: Option<u64>,
    receiver: Option<u64>,
}

impl CallKey {
    pub fn new(rank: &Rank, call: &RankCall) -> Self {
        let description = &call.description;
        let mut key = Self {
            kind: description.kind,
            group_name: description.group_name.clone(),
            group_size: description.group_size,
            first_rank: description
                .group_ranks
                .as_ref()
                .and_then(|ranks| ranks.get(0)),
            dtype: description.dtype,
            bytes: description.bytes(),
            route: None,
            on_gpu: description.on_gpu,
            is_one_sided: description.is_one_sided,
        };
        match description.kind {
            CollectiveKind::Send => key.set_route(rank.number, description.peer),
            CollectiveKind::Recv => key.set_route(description.peer, rank.number),
            CollectiveKind::AllToAll => key.bytes = None,
            _ => {}
        }
        key
    }

    fn set_route(&mut self, sender: Option<u64>, receiver: Option<u64>) {
        self.kind = CollectiveKind::Send;
        self.group_size = None;
        self.route = Some(Route { sender, receiver });
    }
}
