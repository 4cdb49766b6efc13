//! Archives: discovery, bad files, resuming and shards.

use crate::common::*;
use parquet::file::reader::{FileReader, SerializedFileReader};
use std::io::Write;
use std::process::Stdio;

const TABLES: [&str; 6] = [
    "traces.csv",
    "traces.parquet",
    "steps.parquet",
    "ops.parquet",
    "collectives.parquet",
    "index.html",
];

fn tables(folder: &str) -> [Vec<u8>; 6] {
    TABLES.map(|name| std::fs::read(format!("{folder}/{name}")).unwrap())
}

fn tar_of(name: &str, bytes: &[u8]) -> Vec<u8> {
    let mut header = tar::Header::new_gnu();
    let mut builder = tar::Builder::new(Vec::new());
    // The builder itself would refuse a name that climbs out.
    header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
    header.set_size(bytes.len() as u64);
    header.set_cksum();
    builder.append(&header, bytes).unwrap();
    builder.into_inner().unwrap()
}

fn archive(scratch: &Scratch) -> String {
    let case = |name: &str| std::fs::read(format!("testdata/cases/{name}")).unwrap();
    let clean = case("clean.json");
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    zip.start_file("/abs/t.json", zip::write::SimpleFileOptions::default())
        .unwrap();
    zip.write_all(&clean).unwrap();
    for (name, bytes) in [
        ("a/t.json", clean.clone()),
        ("b/t.json", case("quotes_in_name.json")),
        ("c.tar.gz", gzip(&tar_of("../../../escape.json", &clean))),
        (
            "d.tar.zst",
            zstd::encode_all(&tar_of("t.json.gz", &case("cut_mid_event.json.gz"))[..], 1).unwrap(),
        ),
        ("e.zip", zip.finish().unwrap().into_inner()),
        ("f.json", b"{\"learning_rate\": 1}".to_vec()),
        ("g.json.gz", case("empty_export.json.gz")),
        ("h.zip", b"PK, but no archive".to_vec()),
        ("notes.txt", b"not looked at".to_vec()),
    ] {
        scratch.write(&format!("in/{name}"), bytes);
    }
    #[cfg(unix)]
    std::os::unix::fs::symlink("..", scratch.path("in/a/loop")).unwrap();
    scratch.path("in")
}

#[test]
fn every_file_becomes_a_row_and_nothing_leaves_the_folder() {
    let scratch = Scratch::new();
    let input = archive(&scratch);
    let output = scratch.path("in/out");
    for done_before in [0, 6] {
        let said = stderr(
            &["batch", &input, "-o", &output, "--report", "--annotate"],
            1,
        );
        assert_eq!(
            listed(&output, "status"),
            [
                "ok",
                "repaired",
                "ok",
                "truncated",
                "ok",
                "skipped",
                "failed",
                "failed"
            ]
        );
        assert_eq!(said.contains("6 done before"), done_before > 0, "{said}");
    }
    assert_eq!(
        (scratch.list(""), scratch.list("in/out/traces").len()),
        (vec!["in".to_owned()], 5)
    );
    let index = std::fs::read_to_string(format!("{output}/index.html"))
        .unwrap()
        .replace("&#x2f;", "/");
    assert!(
        listed(&output, "report")
            .iter()
            .all(|link| index.contains(link) && std::path::Path::new(&output).join(link).exists())
    );

    let ops =
        SerializedFileReader::new(std::fs::File::open(format!("{output}/ops.parquet")).unwrap())
            .unwrap();
    let first = ops
        .get_row_iter(None)
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .to_string();
    assert!(
        first.contains("name: \"aten::addmm\"")
            && first.contains("flops: 16000000000,")
            && first.contains("device: \"h100-sxm\""),
        "{first}"
    );
    assert_eq!(ops.metadata().file_metadata().num_rows(), 4 * 3 + 2);
}

#[test]
fn a_rerun_redoes_what_changed() {
    let scratch = Scratch::new();
    let trace = scratch.write("in/t.json", std::fs::read(CLEAN).unwrap());
    let output = scratch.path("out");
    let list = scratch.write(
        "list.txt",
        format!("\u{feff}{}\r\n\r\n", scratch.path("in/*.json")),
    );
    run(&["batch", "--list", &list, "-o", &output], 0);
    run(&["batch", &trace, "-o", &output, "--device", "b200"], 0);
    assert_eq!(listed(&output, "device"), ["b200"]);
    scratch.write(
        "in/t.json",
        std::fs::read("testdata/cases/cut_mid_event.json").unwrap(),
    );
    run(&["batch", &trace, "-o", &output, "--device", "b200"], 0);
    assert_eq!(
        (listed(&output, "status"), scratch.list("out/parts").len()),
        (vec!["truncated".to_owned()], 1)
    );
    scratch.write("out/rooftrace-batch.json", r#"{"format_version": 2}"#);
    assert!(stderr(&["merge", &output], 1).contains("upgrade"));
}

#[test]
fn shards_and_job_counts_give_the_same_tables() {
    let scratch = Scratch::new();
    let input = archive(&scratch);
    let whole = scratch.path("whole");
    let sharded = scratch.path("sharded");
    let job = "testdata/oracle/gloo-4-ranks";
    run(&["batch", &input, job, "-o", &whole, "--jobs", "1"], 1);
    let shard = |name: &str| {
        command(&[
            "batch", &input, job, "-o", &sharded, "--jobs", "5", "--memory", "20MB", "--shard",
            name,
        ])
        .output()
        .unwrap()
    };
    shard("0/3");
    shard("2/3");
    assert!(stderr(&["merge", &sharded], 1).contains("missing shards of 3: 1;"));
    shard("1/3");
    run(&["merge", &sharded], 1);
    assert!(tables(&whole) == tables(&sharded));
    assert_eq!(
        listed(&whole, "job")[8..],
        vec![format!("{job}/rank-0.json.gz"); 4]
    );
}

#[test]
fn killing_a_run_at_any_moment_changes_nothing_in_the_end() {
    let scratch = Scratch::new();
    let input = "testdata/oracle/conventions";
    let started = std::time::Instant::now();
    run(&["batch", input, "-o", &scratch.path("calm")], 0);
    let undisturbed = started.elapsed();
    for tenth in 1..=10 {
        let output = scratch.path(&format!("killed{tenth}"));
        let mut child = command(&["batch", input, "-o", &output])
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        std::thread::sleep(undisturbed * tenth / 10);
        child.kill().and_then(|()| child.wait()).unwrap();
        run(&["batch", input, "-o", &output], 0);
        assert!(
            tables(&output) == tables(&scratch.path("calm")),
            "killed at {tenth} tenths"
        );
    }
}

#[test]
fn a_folder_of_format_1_still_merges() {
    let scratch = Scratch::new();
    scratch.copy_folder("testdata/stored/batch-1", "batch-1");
    run(&["merge", &scratch.path("batch-1")], 0);
    assert_eq!(
        listed(&scratch.path("batch-1"), "matmul_flops"),
        ["16400000000", "18400000000"]
    );
}

#[test]
fn a_stored_folder_with_a_job_still_merges() {
    let scratch = Scratch::new();
    scratch.copy_folder("testdata/stored/batch-1-jobs", "out");
    run(&["merge", &scratch.path("out")], 0);
    assert_eq!(listed(&scratch.path("out"), "rank"), ["0", "1"]);
    let jobs = std::fs::read_to_string(scratch.path("out/jobs.csv")).unwrap();
    assert!(
        jobs.contains("job/rank0.json.gz,2,2,") && jobs.contains("Fuse the optimizer"),
        "{jobs}"
    );
}

#[test]
fn another_rank_of_a_merged_trace_is_worked_out_afresh() {
    let scratch = Scratch::new();
    let merged = scratch.path("merged.json");
    let out = scratch.path("out");
    run(&["annotate", "testdata/jobs/ddp-host", "-o", &merged], 0);
    for rank in ["0", "1"] {
        run(&["batch", &merged, "-o", &out, "--rank", rank], 0);
        assert_eq!(listed(&out, "rank"), [rank]);
    }
}
