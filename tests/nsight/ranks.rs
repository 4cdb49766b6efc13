//! Several processes, in one export or in a folder of them.

use crate::common::*;
use crate::export::{Export, NCCL_KERNEL};
use serde_json::{Value, json};

/// Its id is above 2⁶³.
const COMMUNICATOR: u64 = 13_000_000_000_000_000_001;

/// A matmul and then an all-reduce of 1 MB, which ends at 500 µs. Rank 1 arrives 100 µs late.
fn add_rank(export: &mut Export, rank: i64, has_payloads: bool) {
    let payload = |fields: Value| has_payloads.then(|| fields.to_string());
    let creation =
        payload(json!({"NCCL communicator ID": COMMUNICATOR, "No. of ranks": 2, "Rank": rank}));
    let message =
        payload(json!({"NCCL communicator ID": COMMUNICATOR, "Message size [bytes]": 1_000_000}));
    let arrival = 200 + 100 * rank;
    export.nccl_range("ncclCommInitRankConfig", [0, 5], creation.as_deref());
    export.mm(10, [20, arrival - 20]);
    export.nccl_range("ncclAllReduce", [30, 10], message.as_deref());
    export.launch(35, NCCL_KERNEL, [arrival, 500 - arrival]);
}

#[test]
fn each_process_is_the_rank_that_nccl_gives_it() {
    let scratch = Scratch::new();
    let mut export = Export::new(&scratch, "job.sqlite");
    add_rank(export.process(100, 0), 1, true);
    add_rank(export.process(101, 1), 0, true);

    let collectives = rows(&["comms", &export.path]);
    assert_eq!(column(&collectives, "kind"), json!(["all_reduce"]));
    assert_eq!(column(&collectives, "bytes"), json!([1_000_000]));
    assert_eq!(column(&collectives, "ranks_seen"), json!([2]));
    let of_rank_1 = rows(&["ops", &export.path, "--rank", "1"]);
    assert_near(&of_rank_1[0]["time_us"], 280.0);

    let annotated = scratch.path("annotated.json");
    run(&["annotate", &export.path, "-o", &annotated], 0);
    assert_eq!(rows(&["comms", &annotated]), collectives);
}

#[test]
fn without_payloads_a_folder_is_numbered_by_its_names_and_the_sizes_are_unknown() {
    let scratch = Scratch::new();
    add_rank(&mut Export::new(&scratch, "job/node9.sqlite"), 0, false);
    add_rank(&mut Export::new(&scratch, "job/node10.sqlite"), 1, false);

    let folder = scratch.path("job");
    let comms = ask(&["comms", &folder]);
    assert_eq!(comms["rows"][0]["ranks_seen"], 2);
    assert_eq!(comms["rows"][0]["bytes"], Value::Null);
    assert_near(&rows(&["ops", &folder, "--rank", "1"])[0]["time_us"], 280.0);
    let summary = ask(&["summary", &folder]);
    assert!(codes(&summary).contains(&"no_payloads") && codes(&summary).contains(&"rank_assumed"));
}

#[test]
fn a_broadcast_is_matched_although_its_root_ends_long_before() {
    let scratch = Scratch::new();
    let mut export = Export::new(&scratch, "job.sqlite");
    let message =
        json!({"NCCL communicator ID": COMMUNICATOR, "Message size [bytes]": 64}).to_string();
    for rank in 0..2 {
        add_rank(export.process(100 + rank, rank), rank, true);
        for index in 0..6 {
            let at = 1000 + 100_000 * rank + 20 * index;
            export.nccl_range("ncclBroadcast", [at, 5], Some(&message));
            export.launch(at + 1, "ncclDevKernel_Broadcast_RING_LL", [at + 5, 10]);
        }
    }
    assert_eq!(
        column(&rows(&["comms", &export.path]), "ranks_seen"),
        json!(vec![2; 7])
    );
}
