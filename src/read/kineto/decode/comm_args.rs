//! Reads what an event's `args` say about its collective, in each spelling that PyTorch has used.

use crate::read::kineto::json::Value;
use crate::trace::{CommArgs, Dtype, Label, RankList};

/// The largest group whose ranks are rebuilt from a start and a stride.
const MAX_GROUP_SIZE: u64 = 1 << 20;

/// Returns the collective's description, and its sequence number. The number differs for each call,
/// so it is kept out of the description, which is interned.
pub(super) fn decode(args: Value) -> (CommArgs, Option<Label>) {
    let mut comm = CommArgs::default();
    let mut first_rank = None;
    let mut rank_stride = None;
    let mut sequence = None;
    for (key, value) in args.members() {
        match key {
            "Collective name" => comm.name = name(value),
            "dtype" => comm.dtype = value.text().and_then(Dtype::from_name),
            "In msg nelems" | "In msg size" => comm.in_elements = value.unsigned(),
            "Out msg nelems" | "Out msg size" => comm.out_elements = value.unsigned(),
            "Message bytes" => comm.message_bytes = value.unsigned(),
            "In split size" => comm.in_splits = numbers(value),
            "Out split size" => comm.out_splits = numbers(value),
            "Process Group Name" | "Process Group ID" => {
                comm.group_name = name(value).map(Into::into)
            }
            "Group size" => comm.group_size = value.unsigned().filter(|&size| size > 0),
            "Process Group Ranks" => comm.group_ranks = numbers(value).and_then(RankList::of),
            "Global rank start" => first_rank = value.unsigned(),
            "Global rank stride" => rank_stride = value.unsigned().filter(|&stride| stride > 0),
            "Rank" => comm.peer_in_group = value.unsigned(),
            "Dst Rank" | "Src Rank" => comm.peer = value.unsigned().or(comm.peer),
            "Seq" => sequence = value.unsigned().map(|number| Label::number(number as i64)),
            _ => {}
        }
    }
    // The list of ranks may be missing or shortened, but evenly spaced ranks can be rebuilt.
    if comm.group_ranks.is_none()
        && let Some(first) = first_rank
        && let Some(stride) = rank_stride
        && let Some(size) = comm.group_size
        && size <= MAX_GROUP_SIZE
    {
        comm.group_ranks = RankList::even(first, stride, size);
    }
    (comm, sequence)
}

/// A name, which may be written as a number.
fn name(value: Value) -> Option<String> {
    match value.text() {
        Some(text) => Some(text.to_owned()),
        None => value.integer().map(|id| id.to_string()),
    }
}

/// A list of numbers, which may be written inside a string. An empty list gives `None`.
fn numbers(value: Value) -> Option<Vec<u64>> {
    let numbers: Option<Vec<u64>> = match value.text() {
        Some(text) => whole_list(text),
        None => value.items().map(Value::unsigned).collect(),
    };
    numbers.filter(|numbers| !numbers.is_empty())
}

/// Parses a list inside a string. A list that the writer shortened with `...` gives `None`.
pub(crate) fn whole_list(text: &str) -> Option<Vec<u64>> {
    serde_json::from_str(text).ok()
}
