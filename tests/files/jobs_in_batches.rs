//! The tables of jobs and findings that a batch writes.

use crate::common::*;

const JOB: &str = "testdata/jobs/ddp-host";

/// One column of `jobs.csv`. No path or change in these tests holds a comma.
fn of_jobs(folder: &str, column: &str) -> Vec<String> {
    let table = std::fs::read_to_string(format!("{folder}/jobs.csv")).unwrap();
    let mut lines = table.lines().map(|line| line.split(','));
    let index = lines
        .next()
        .unwrap()
        .position(|title| title == column)
        .unwrap();
    lines
        .map(|mut cells| cells.nth(index).unwrap().to_owned())
        .collect()
}

#[test]
fn a_jobs_row_is_the_summary_of_its_folder() {
    let scratch = Scratch::new();
    let out = scratch.path("out");
    let summary = ask(&["summary", JOB]);
    let ranks = summary["ranks"].as_array().unwrap().len();
    // The second run finds the job's part again, and the first has to have kept it.
    for _ in 0..2 {
        run(&["batch", JOB, CLEAN, "-o", &out], 0);
        assert_eq!(of_jobs(&out, "ranks"), ["1".to_owned(), ranks.to_string()]);
        assert_eq!(
            of_jobs(&out, "straggler"),
            [String::new(), summary["straggler"]["rank"].to_string()]
        );
        assert_eq!(of_jobs(&out, "limit")[1], summary["verdict"]["limit"]);
        assert_eq!(scratch.list("out/parts").len(), ranks + 2);
    }
}

#[test]
fn merge_reads_jobs_only_with_the_options_of_the_shards() {
    let scratch = Scratch::new();
    let out = scratch.path("out");
    for shard in ["0/2", "1/2"] {
        run(
            &[
                "batch", JOB, "-o", &out, "--shard", shard, "--dtype", "bf16",
            ],
            0,
        );
    }
    assert!(stderr(&["merge", &out], 0).contains("options of the shards"));
    assert_eq!(of_jobs(&out, "limit"), [""]);
    run(&["merge", &out, "--dtype", "bf16"], 0);
    assert_ne!(of_jobs(&out, "straggler"), [""]);
}

#[test]
fn the_ranks_in_an_archive_are_read_together_too() {
    let scratch = Scratch::new();
    let mut archive = tar::Builder::new(Vec::new());
    archive.append_dir_all("job", JOB).unwrap();
    let path = scratch.write("old.tar", archive.into_inner().unwrap());
    run(&["batch", &path, JOB, "-o", &scratch.path("out")], 0);
    let stragglers = of_jobs(&scratch.path("out"), "straggler");
    assert!(stragglers[0] == stragglers[1] && !stragglers[0].is_empty());
}
