//! Collectives, on synthetic jobs and a recorded one.

use crate::common::*;
use serde_json::{Value, json};

const CALLS: usize = 24;
const TRANSFER_US: f64 = 200.0;

#[derive(Clone, Copy, Default)]
struct Rank {
    number: u64,
    /// How much later than the others it reaches each collective.
    late_us: f64,
    clock_us: f64,
    first_call: usize,
    lost_call: Option<usize>,
}

/// Six steps of four all-reduces of 1 to 2 million floats, among four ranks that leave together.
fn save(scratch: &Scratch, name: &str, rank: Rank) -> String {
    let mut trace = Synthetic::new();
    trace.root["distributedInfo"] = json!({"rank": rank.number, "world_size": 4});
    trace.root["baseTimeNanoseconds"] = json!(1_735_632_360_000_000_000_u64);
    for call in rank.first_call..CALLS {
        let end = 1e6 + 5000.0 * call as f64 + (call * call * 37 % 400) as f64 + rank.clock_us;
        let jitter = ((call as u64 * 7 + rank.number * 3) % 4) as f64 * 5.0;
        let start = end - TRANSFER_US - 1000.0 + rank.late_us - jitter;
        if call % 4 == 0 {
            trace.range(
                &format!("ProfilerStep#{}", call / 4),
                [start - 20.0, 19_000.0],
            );
        }
        let elements = 1_000_000 * (1 + call % 2);
        let args = json!({"Collective name": "allreduce", "In msg size": elements, "Out msg size": elements, "dtype": "Float", "Group size": 4, "Process Group Name": "0", "Process Group Ranks": "[0, 1, ...]"});
        trace.op("record_param_comms", [start - 10.0, 5.0], args);
        if rank.lost_call != Some(call) {
            trace.launch(
                start - 9.0,
                "ncclKernel_Broadcast_int8_t",
                [start, end - start],
            );
        }
    }
    trace.save(scratch, name)
}

fn job(change: impl Fn(&mut Rank)) -> Value {
    let scratch = Scratch::new();
    for number in 0..4 {
        let mut rank = Rank {
            number,
            late_us: if number == 2 { 1000.0 } else { 0.0 },
            ..Rank::default()
        };
        change(&mut rank);
        // The names sort against the ranks.
        save(&scratch, &format!("job/{}.json", 9 - number), rank);
    }
    ask(&["comms", &scratch.path("job")])
}

fn seen(job: &Value) -> Vec<u64> {
    job["rows"]
        .as_array()
        .unwrap()
        .iter()
        .map(|row| row["ranks_seen"].as_u64().unwrap())
        .collect()
}

#[test]
fn the_late_rank_is_named_and_transfer_is_told_from_waiting() {
    let job = job(|_| {});
    assert_eq!((&job["straggler"], seen(&job)), (&json!(2), vec![4; CALLS]));
    let first = &job["rows"][0];
    assert_eq!(
        (&first["kind"], &first["bytes"], &first["transfer_us"]),
        (
            &json!("all_reduce"),
            &json!(4_000_000),
            &json!(TRANSFER_US + 10.0)
        )
    );
    assert_near(&first["bus_gb_s"], 4e6 / 210e3 * 1.5);
}

#[test]
fn a_clock_5_ms_off_changes_neither_the_matches_nor_the_straggler() {
    for (shifted, by) in [(0, 5000.0), (1, 5000.0), (2, -5000.0), (3, 10_000.0)] {
        let job = job(|rank| rank.clock_us = if rank.number == shifted { by } else { 0.0 });
        assert_eq!(
            (&job["straggler"], seen(&job)),
            (&json!(2), vec![4; CALLS]),
            "rank {shifted}"
        );
        assert_near(
            &job["ranks"][shifted.max(1) as usize]["clock_offset_us"],
            if shifted == 0 { -by } else { by },
        );
    }
}

#[test]
fn an_even_job_names_no_straggler() {
    assert_eq!(job(|rank| rank.late_us = 1000.0)["straggler"], Value::Null);
    assert_eq!(
        job(|rank| (rank.late_us, rank.clock_us) =
            (1000.0, if rank.number == 1 { 5000.0 } else { 0.0 }))["straggler"],
        Value::Null
    );
}

#[test]
fn a_late_start_and_a_lost_kernel_cost_only_their_own_calls() {
    let job = job(|rank| match rank.number {
        0 => rank.first_call = 4,
        3 => rank.lost_call = Some(9),
        _ => {}
    });
    assert_eq!(
        seen(&job),
        (0..CALLS)
            .map(|call| if call < 4 || call == 9 { 3 } else { 4 })
            .collect::<Vec<_>>()
    );
    assert_eq!(
        (&job["straggler"], codes(&job)),
        (&json!(2), vec!["partly_matched"])
    );
}

#[test]
fn duplicate_missing_and_foreign_ranks_are_named() {
    let scratch = Scratch::new();
    for (name, number, clock_us) in [
        ("a", 0, 0.0),
        ("b", 1, 0.0),
        ("b-copy", 1, 0.0),
        ("yesterday", 3, 86_400e6),
    ] {
        save(
            &scratch,
            &format!("job/{name}.json"),
            Rank {
                number,
                clock_us,
                ..Rank::default()
            },
        );
    }
    let job = ask(&["comms", &scratch.path("job")]);
    assert_eq!(
        (codes(&job), seen(&job)),
        (
            vec!["other_job", "duplicate_rank", "missing_ranks"],
            vec![2; CALLS]
        )
    );
}

#[test]
fn gloo_calls_take_their_kind_from_c10d() {
    let want = read_json("testdata/oracle/gloo-4-ranks.expected.json");
    let found = rows(&["comms", "testdata/oracle/gloo-4-ranks/rank-1.json.gz"]);
    let per_step = want["traces"]["rank-1.json.gz"]["collectives_per_step"]
        .as_array()
        .unwrap();
    assert_eq!(found.len(), 3 * per_step.len());
    for (row, call) in found.iter().zip(per_step.iter().cycle()) {
        assert_eq!(
            (&row["kind"], &row["in_elements"]),
            (&call["kind"], &call["elements"])
        );
    }
    let job = ask(&["comms", "testdata/oracle/gloo-4-ranks"]);
    assert_eq!(job["straggler"], want["slow_rank"]);
    let subgroup: Vec<Value> = job["rows"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|row| row["dtype"] == "fp64")
        .cloned()
        .collect();
    assert_eq!(column(&subgroup, "group_size"), json!([2, 2, 2]));
}

#[test]
fn collectives_that_bypass_nccl_are_communication_and_annotated() {
    let scratch = Scratch::new();
    let mut trace = Synthetic::new();
    trace.root["distributedInfo"] = json!({"rank": 0, "world_size": 8});
    trace.run(
        "symm_mem::multimem_all_reduce_",
        1.0,
        tensors(BF16, &[&[1_000_000]]),
        "kernel",
        [10.0, 10.0],
    );
    trace
        .launch(
            10.0,
            "void vllm::cross_device_reduce_1stage<half, 8>",
            [20.0, 10.0],
        )
        .launch(12.0, "deep_ep::intranode::dispatch<8>", [30.0, 10.0]);
    trace.run(
        "triton_poi_fused_all_reduce_mul_0",
        14.0,
        tensors(BF16, &[&[4]]),
        "triton_poi_fused_all_reduce_mul_0",
        [40.0, 1.0],
    );
    let path = trace.save(&scratch, "t.json");
    assert_eq!(
        column(&rows(&["comms", &path]), "kind"),
        json!(["all_reduce", "all_reduce", "all_to_all"])
    );
    assert!(stdout(&["comms", &path]).contains("include waiting"));
    let written: Value = serde_json::from_str(&stdout(&["annotate", &path, "-o", "-"])).unwrap();
    for event in [0, 1] {
        let fields = &written["traceEvents"][event]["args"]["rooftrace"];
        assert_eq!(
            (
                &fields["algorithm_gb_s"],
                &fields["bus_gb_s"],
                &fields["group_size_assumed"]
            ),
            (&json!(200.0), &json!(350.0), &json!(true))
        );
    }
}

#[test]
fn ranks_that_recorded_different_steps_are_not_matched() {
    let scratch = Scratch::new();
    let first = save(
        &scratch,
        "0.json",
        Rank {
            first_call: 20,
            ..Rank::default()
        },
    );
    let later = std::fs::read_to_string(save(
        &scratch,
        "1.json",
        Rank {
            number: 1,
            first_call: 20,
            clock_us: 20_000.0,
            ..Rank::default()
        },
    ))
    .unwrap();
    let job = ask(&[
        "comms",
        &first,
        &scratch.write("1.json", later.replace("Step#5", "Step#6")),
    ]);
    assert!(
        seen(&job) == [1; 8] && codes(&job).contains(&"unmatched_rank"),
        "{job}"
    );
    assert!(
        codes(&self::job(
            |rank| rank.clock_us = if rank.number == 1 { 20e6 } else { 0.0 }
        ))
        .contains(&"clock_offset")
    );
}

/// A collective of 16 kB that lasts 100 µs.
fn add_call(trace: &mut Synthetic, at: f64, mut args: Value) {
    for (key, value) in [
        ("dtype", json!("Float")),
        ("In msg nelems", json!(4096)),
        ("Out msg nelems", json!(4096)),
    ] {
        args[key] = value;
    }
    trace.run(
        "record_param_comms",
        at,
        args,
        "ncclDevKernel_Generic",
        [at + 10.0, 100.0],
    );
}

#[test]
fn a_few_all_reduces_among_many_sends_still_give_the_clock_offset() {
    let scratch = Scratch::new();
    for rank in 0..2_u32 {
        let mut trace = Synthetic::new();
        let mut time = 1e6 + 3e5 * f64::from(rank);
        trace.root["distributedInfo"] = json!({"rank": rank, "world_size": 2});
        for call in 1..=702_u32 {
            time += f64::from(300 + call * call * 37 % 601);
            let mut args = match (call % 234, rank) {
                (0, _) => json!({"Collective name": "allreduce"}),
                (_, 0) => json!({"Collective name": "send", "Dst Rank": 1}),
                _ => json!({"Collective name": "recv", "Src Rank": 0}),
            };
            args["Group size"] = json!(2);
            add_call(&mut trace, time, args);
        }
        trace.save(&scratch, &format!("job/{rank}.json"));
    }
    assert_eq!(seen(&ask(&["comms", &scratch.path("job")])), [2; 702]);
}

#[test]
fn a_peer_within_a_group_is_found_through_the_listed_groups() {
    let scratch = Scratch::new();
    let mut trace = Synthetic::new();
    let group = json!({"pg_name": "3", "pg_size": 2, "ranks": [2, 6]});
    trace.root["distributedInfo"] = json!({"rank": 2, "world_size": 8, "pg_config": [group]});
    add_call(
        &mut trace,
        100.0,
        json!({"Collective name": "send", "Process Group Name": "3", "Rank": 1}),
    );
    assert_eq!(
        rows(&["comms", &trace.save(&scratch, "t.json")])[0]["peer"],
        6
    );
}

#[test]
fn broadcasts_that_lag_are_no_clock_offset() {
    let scratch = Scratch::new();
    for rank in 0..2_u32 {
        let mut trace = Synthetic::new();
        trace.root["distributedInfo"] = json!({"rank": rank, "world_size": 2});
        add_call(
            &mut trace,
            1000.0,
            json!({"Collective name": "allreduce", "Group size": 2}),
        );
        for call in 1..=40 {
            let time = f64::from(20_000 * call + call * call * 37 % 601 + 3000 * rank);
            add_call(
                &mut trace,
                time,
                json!({"Collective name": "broadcast", "Group size": 2}),
            );
        }
        trace.save(&scratch, &format!("job/{rank}.json"));
    }
    let job = ask(&["comms", &scratch.path("job")]);
    assert_eq!(
        (seen(&job), &job["ranks"][1]["clock_offset_us"]),
        (vec![2; 41], &json!(0.0))
    );
}
