//! The process groups of an annotated trace, each with its ranks, listed once for the whole file.

use crate::api::Analysis;
use crate::link::Description;
use crate::trace::RankList;
use indexmap::IndexSet;
use serde_json::{Value, json};

/// A trace can claim any size for a group. The ranks of a larger one are not listed.
const MAX_RANKS_OF_GROUP: u64 = 1 << 17;
/// Nor are further groups, once this many ranks have been listed in all.
const MAX_RANKS_IN_ALL: u64 = 1 << 20;

/// The groups whose ranks are known, in the order of their first collectives.
pub(super) fn groups(analysis: &Analysis) -> Vec<Value> {
    let descriptions: Vec<&Description> = match &analysis.ranks {
        Some(ranks) => ranks
            .job
            .ranks
            .iter()
            .flat_map(|rank| &rank.calls)
            .map(|call| &*call.description)
            .collect(),
        None => analysis
            .view
            .collectives()
            .iter()
            .map(|call| &*call.description)
            .collect(),
    };
    let mut distinct: IndexSet<(Option<&str>, &RankList)> = IndexSet::new();
    for description in descriptions {
        if let Some(ranks) = &description.group_ranks
            && ranks.size() <= MAX_RANKS_OF_GROUP
        {
            distinct.insert((description.group_name.as_deref(), ranks));
        }
    }

    let mut groups = Vec::new();
    let mut listed_ranks = 0;
    for (name, ranks) in distinct {
        listed_ranks += ranks.size();
        if listed_ranks > MAX_RANKS_IN_ALL {
            break;
        }
        groups.push(json!({"group": name, "ranks": ranks}));
    }
    groups
}
