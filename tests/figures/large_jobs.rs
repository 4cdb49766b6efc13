//! Jobs with many ranks, with a rank missing, or merged into one file.

use crate::common::*;
use serde_json::{Value, json};

const STEPS: usize = 3;
const STEP_US: f64 = 3300.0;
const PAUSE_US: f64 = 3000.0;

/// Each step is two matmuls and an all-reduce. In step `n`, the host of rank `first_late + n` pauses
/// between the matmuls, and the other ranks wait for it in the all-reduce.
fn rank_trace(rank: usize, ranks: usize, first_late: usize) -> Synthetic {
    let all_reduce = json!({"Collective name": "allreduce", "dtype": "BFloat16",
        "In msg nelems": 1 << 20, "Out msg nelems": 1 << 20, "Group size": ranks,
        "Process Group Name": "0"});
    let mut trace = Synthetic::new();
    trace.root["distributedInfo"] = json!({"rank": rank, "world_size": ranks});
    for step in 0..STEPS {
        let start = 1e6 + STEP_US * step as f64;
        let pause = if rank == first_late + step {
            PAUSE_US
        } else {
            0.0
        };
        let second = start + 40.0 + pause;
        let end = start + STEP_US - 10.0;
        trace
            .range(&format!("ProfilerStep#{step}"), [start, STEP_US])
            .mm(start + 1.0, [start + 8.0, 30.0])
            .mm(second, [second + 8.0, 30.0])
            .run(
                "record_param_comms",
                second + 40.0,
                all_reduce.clone(),
                "ncclDevKernel_AllReduce_Sum_bf16_RING_LL",
                [second + 48.0, end - second - 48.0],
            )
            .event(
                "cuda_runtime",
                "cudaDeviceSynchronize",
                [second + 50.0, end + 3.0 - second - 50.0],
                json!({}),
            );
    }
    trace
}

fn save_job(scratch: &Scratch, folder: &str, ranks: usize, first_late: usize) -> String {
    for rank in 0..ranks {
        rank_trace(rank, ranks, first_late).save(scratch, &format!("{folder}/rank{rank:03}.json"));
    }
    scratch.path(folder)
}

#[test]
fn every_rank_counts_wherever_the_late_ones_are() {
    let scratch = Scratch::new();
    for first_late in [10, 110] {
        let job = save_job(&scratch, &format!("late{first_late}"), 128, first_late);
        for shown_rank in [&[][..], &["--rank", "127"]] {
            let summary = ask(&[&["summary", &job], shown_rank].concat());
            assert_eq!(summary["verdict"]["limit"], "host", "{first_late}");
        }
        // Without the pauses, a step is little more than its 200 µs of transfer and its matmuls.
        let prediction = ask(&["whatif", &job, "--scale", "host=0"]);
        let predicted_step_us = prediction["predicted_step_us"].as_f64().unwrap();
        assert!(
            predicted_step_us < STEP_US - 0.95 * PAUSE_US,
            "{prediction}"
        );
    }
}

#[test]
fn a_missing_rank_may_be_the_slow_one() {
    let scratch = Scratch::new();
    let job = save_job(&scratch, "job", 8, 5);
    for late_rank in 5..8 {
        std::fs::remove_file(format!("{job}/rank{late_rank:03}.json")).unwrap();
    }
    for command in ["summary", "comms"] {
        let screen = stdout(&[command, &job]).replace('\n', " ");
        assert!(screen.contains("missing rank"), "{screen}");
        assert!(!screen.contains("The network is slow"), "{screen}");
    }
}

/// The second rank's correlation ids all occur in the first rank too.
#[test]
fn a_gpu_in_sglangs_merged_file_belongs_to_the_rank_in_its_label() {
    for labels in [["[TP00]", "[TP01]"], ["[TP00-PP00]", "[TP00-PP01]"]] {
        let mut events: Vec<Value> = Vec::new();
        for (gpu, launches, kernel_us) in [(0, 6, 10.0), (1, 3, 50.0)] {
            let mut rank = Synthetic::new();
            rank.device = gpu;
            for launch in 0..launches {
                let at = 100.0 * f64::from(launch);
                rank.mm(at, [at + 10.0, kernel_us]);
            }
            for event in rank.root["traceEvents"].as_array_mut().unwrap() {
                event["pid"] = json!(format!("{} {}", labels[gpu as usize], event["pid"]));
                events.push(event.take());
            }
        }
        let scratch = Scratch::new();
        let merged = scratch.write("merged.json", json!({"traceEvents": events}).to_string());
        for (rank, gpu_time_us) in [("0", 60.0), ("1", 150.0)] {
            let matmuls = rows(&["ops", &merged, "--rank", rank]).remove(0);
            assert_near(&matmuls["time_us"], gpu_time_us);
        }
    }
}
