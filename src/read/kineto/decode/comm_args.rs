//! A collective's metadata, in each of its spellings.

use crate::read::kineto::json::tape::Value;
use crate::trace::{CommArgs, Dtype, Label, RankList};

/// The largest group whose ranks are rebuilt from a start and a stride.
const MAX_GROUP_SIZE: u64 = 1 << 20;

/// Also gives the call's number.
pub(crate) fn decode(args: Value) -> (CommArgs, Option<Label>) {
    let mut comm = CommArgs::default();
    let mut first_rank = None;
    let mut rank_stride = None;
    let mut sequence = None;
    let text = |value: Value| {
        value
            .text()
            .map(str::to_owned)
            .or_else(|| value.integer().map(|id| id.to_string()))
    };
    let list = |value: Value| match value.text() {
        Some(text) => whole_list(text),
        None => value.items().map(Value::unsigned).collect(),
    };
    for (key, value) in args.members() {
        let list = || list(value).filter(|items: &Vec<u64>| !items.is_empty());
        match key {
            "Collective name" => comm.name = text(value),
            "dtype" => comm.dtype = value.text().and_then(Dtype::from_name),
            "In msg nelems" | "In msg size" => comm.in_elements = value.unsigned(),
            "Out msg nelems" | "Out msg size" => comm.out_elements = value.unsigned(),
            "In split size" => comm.in_splits = list(),
            "Out split size" => comm.out_splits = list(),
            "Process Group Name" | "Process Group ID" => {
                comm.group_name = text(value).map(Into::into)
            }
            "Group size" => comm.group_size = value.unsigned().filter(|&size| size > 0),
            "Process Group Ranks" => comm.group_ranks = list().and_then(RankList::of),
            "Global rank start" => first_rank = value.unsigned(),
            "Global rank stride" => rank_stride = value.unsigned().filter(|&stride| stride > 0),
            "Rank" => comm.rank = value.unsigned(),
            "Dst Rank" | "Src Rank" => comm.peer = value.unsigned().or(comm.peer),
            "Seq" => sequence = value.unsigned().map(|number| Label::number(number as i64)),
            _ => {}
        }
    }
    if let (None, Some(first), Some(stride), Some(size @ ..=MAX_GROUP_SIZE)) =
        (&comm.group_ranks, first_rank, rank_stride, comm.group_size)
    {
        comm.group_ranks = RankList::even(first, stride, size);
    }
    (comm, sequence)
}

/// A list inside a string. One that the writer shortened with `...` gives `None`.
pub(crate) fn whole_list(text: &str) -> Option<Vec<u64>> {
    serde_json::from_str(text).ok()
}
