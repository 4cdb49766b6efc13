//! Synthetic jobs whose ranks leave each collective together: who is late, what is start-up, and
//! which advice fits.

use crate::common::*;
use serde_json::{Value, json};

const GRADIENTS: u64 = 50_000_000;

/// The hosts run far ahead of the GPUs, and wait for them at the end of each step.
struct Job {
    ranks: Vec<Synthetic>,
    host: f64,
    /// When each GPU is free.
    gpus: Vec<f64>,
}

impl Job {
    /// Of four steps, which `step` gets the number of.
    fn record(size: usize, step: impl Fn(&mut Self, u32)) -> (Scratch, String) {
        let ranks = (0..size).map(|_| Synthetic::new()).collect();
        let scratch = Scratch::new();
        let mut job = Self {
            ranks,
            host: 1000.0,
            gpus: vec![0.0; size],
        };
        for number in 1..=4 {
            job.gpus.fill(job.host + 20.0);
            job.within(
                "user_annotation",
                &format!("ProfilerStep#{number}"),
                |job| {
                    step(job, number);
                    let wait = [
                        job.host,
                        job.gpus.iter().copied().fold(0.0, f64::max) + 1.0 - job.host,
                    ];
                    for trace in &mut job.ranks {
                        trace.event("cuda_runtime", "cudaDeviceSynchronize", wait, json!({}));
                    }
                    job.host += wait[1];
                },
            );
        }
        for (rank, trace) in job.ranks.iter_mut().enumerate() {
            trace.root["distributedInfo"] = json!({"rank": rank, "world_size": size});
            trace.save(&scratch, &format!("job/{rank}.json"));
        }
        let path = scratch.path("job");
        (scratch, path)
    }

    fn within(&mut self, category: &str, name: &str, inside: impl FnOnce(&mut Self)) -> &mut Self {
        let start = self.host;
        self.host += 1.0;
        inside(self);
        self.ranks.iter_mut().for_each(|trace| {
            _ = trace.event(category, name, [start, self.host - start], json!({}))
        });
        self.host += 1.0;
        self
    }

    fn compute(&mut self, time_of_rank: impl Fn(usize) -> f64) -> &mut Self {
        for (rank, (trace, free)) in self.ranks.iter_mut().zip(&mut self.gpus).enumerate() {
            trace.mm(self.host, [*free, time_of_rank(rank)]);
            *free += time_of_rank(rank);
        }
        self.host += 5.0;
        self
    }

    fn collective(&mut self, kind: &str, elements: u64, time: f64) -> &mut Self {
        let end = self.gpus.iter().copied().fold(0.0, f64::max) + time;
        let args = json!({"Collective name": kind, "In msg nelems": elements, "Out msg nelems": elements, "dtype": "BFloat16", "Group size": self.ranks.len(), "Process Group Name": "0"});
        for (trace, &free) in self.ranks.iter_mut().zip(&self.gpus) {
            trace.run(
                "record_param_comms",
                self.host,
                args.clone(),
                "ncclDevKernel_Generic",
                [free, end - free],
            );
        }
        self.gpus.fill(end);
        self.host += 5.0;
        self
    }

    /// A forward and a backward product of 1 ms each, and then `sums`.
    fn passes(&mut self, sums: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        self.uneven_passes(|_| 1000.0, sums)
    }

    fn uneven_passes(
        &mut self,
        time: impl Fn(usize) -> f64,
        sums: impl FnOnce(&mut Self) -> &mut Self,
    ) -> &mut Self {
        let engine = "autograd::engine::evaluate_function: MmBackward0";
        self.compute(&time)
            .within("cpu_op", engine, |job| _ = sums(job.compute(&time)))
    }

    fn sum_gradients(&mut self) -> &mut Self {
        self.collective("allreduce", GRADIENTS, 600.0)
    }

    fn update(&mut self) -> &mut Self {
        self.within("user_annotation", "Optimizer.step#SGD.step", |job| {
            _ = job.compute(|_| 100.0)
        })
    }
}

fn time_of(summary: &Value, kind: &str) -> Option<f64> {
    summary["findings"]
        .as_array()
        .unwrap()
        .iter()
        .find(|finding| finding["kind"] == kind)?["now_us"]
        .as_f64()
}

#[test]
fn slow_first_collectives_are_a_cold_start() {
    for times in [&[200_000.0][..], &[200_000.0, 100_000.0]] {
        let (_scratch, job) = Job::record(4, |job, step| {
            times
                .iter()
                .filter(|_| step == 1)
                .for_each(|&time| _ = job.collective("broadcast", 1000, time));
            job.passes(Job::sum_gradients).update();
        });
        let summary = ask(&[&job]);
        assert_eq!(time_of(&summary, "cold_start"), Some(times.iter().sum()));
        assert_eq!(
            time_of(&summary, "exposed_communication"),
            Some(4.0 * 600.0)
        );
        assert_eq!(
            json!([
                summary["verdict"]["limit"],
                summary["network"]["transfer_us"]
            ]),
            json!(["warm_up", 600.0])
        );
        assert!(codes(&summary).contains(&"cold_start"));
    }
}

#[test]
fn ranks_that_are_late_together_are_named() {
    let with_slow = |slow: std::ops::Range<usize>| {
        let time = |rank| if slow.contains(&rank) { 2000.0 } else { 1000.0 };
        Job::record(8, |job, _| {
            _ = job.uneven_passes(time, Job::sum_gradients).update()
        })
    };
    let [(_a, even), (_b, two), (_c, most)] = [0..0, 2..4, 1..8].map(with_slow);
    let late = &ask(&[&two])["straggler"];
    assert_eq!(
        json!([late["rank"], late["cause"], late["extra_us"]]),
        json!([2, "slower_kernels", 1000.0])
    );
    assert!(
        late["message"].to_string().contains("Rank 3 is slow too"),
        "{late}"
    );
    assert!(ask(&[&even])["straggler"].is_null());
    // Rules see the slowest rank, also where none stands out.
    for job in [&two, &most] {
        for (rule, status) in [
            ("op:mm>+95%", 3),
            ("op:mm>+96%", 0),
            ("phase:backward>+99%", 3),
        ] {
            run(&["diff", &even, job, "--fail-if", rule], status);
        }
    }
}

#[test]
fn advice_for_ddp_and_fsdp_needs_their_ranges() {
    for (range, collective, sum, kind) in [
        (
            "DistributedDataParallel.forward",
            "broadcast",
            "allreduce",
            "buffer_broadcast",
        ),
        (
            "FSDP::all_gather",
            "_allgather_base",
            "_reduce_scatter_base",
            "exposed_all_gather",
        ),
    ] {
        for (range, want) in [(range, Some(4.0 * 500.0)), ("my own", None)] {
            let (_scratch, job) = Job::record(2, |job, _| {
                job.within("user_annotation", range, |job| {
                    _ = job.collective(collective, GRADIENTS, 500.0)
                });
                job.passes(|job| job.collective(sum, GRADIENTS, 600.0))
                    .update();
            });
            assert_eq!(time_of(&ask(&[&job]), kind), want, "{range}, {kind}");
        }
    }
}

#[test]
fn a_norms_statistics_are_no_repeated_gradients() {
    for (first_pass, want) in [(4096, None), (GRADIENTS, Some(4.0 * 300.0))] {
        let (_scratch, job) = Job::record(2, |job, _| {
            job.passes(|job| job.collective("allreduce", first_pass, 300.0));
            job.passes(|job| job.collective("allreduce", 4096, 300.0).sum_gradients())
                .update();
        });
        assert_eq!(time_of(&ask(&[&job]), "repeated_reduction"), want);
    }
}
