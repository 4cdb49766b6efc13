//! Results belong to the inputs that were read: shards, caches, pipes and archives.

#![cfg(unix)]

use crate::common::*;
use std::fs::{self, File};
use std::io::Write;
use std::process::Command;

const ATTENTION: &str = "testdata/cases/sdpa_gqa.json";

fn copies(scratch: &Scratch, folder: &str, count: usize) -> String {
    for index in 0..count {
        scratch.write(&format!("{folder}/{index}.json"), fs::read(CLEAN).unwrap());
    }
    scratch.path(folder)
}

/// Runs a line in which `rooftrace` is the binary under test.
fn shell(line: &str) -> String {
    let done = Command::new("bash")
        .args(["-c", &line.replace("rooftrace", BINARY)])
        .output()
        .unwrap();
    assert!(
        done.status.success(),
        "{line}: {}",
        String::from_utf8_lossy(&done.stderr)
    );
    String::from_utf8(done.stdout).unwrap()
}

#[test]
fn shards_of_unlike_inputs_do_not_merge() {
    let scratch = Scratch::new();
    let first = copies(&scratch, "first", 6);
    let second = copies(&scratch, "second", 6);
    for (index, other) in [second, scratch.path("second/../first")].iter().enumerate() {
        let output = scratch.path(&format!("out{index}"));
        run(&["batch", &first, "-o", &output, "--shard", "0/2"], 0);
        run(&["batch", other, "-o", &output, "--shard", "1/2"], 0);
        let said = stderr(&["merge", &output], 1);
        assert!(
            said.contains(&format!("was given {first}")) && said.contains(other),
            "{said}"
        );
    }
}

#[test]
fn a_pipe_is_cached_by_what_came_through_it() {
    let scratch = Scratch::new();
    let output = scratch.path("out");
    for trace in [CLEAN, ATTENTION] {
        shell(&format!("cat {trace} | rooftrace batch - -o {output}"));
        assert_eq!(
            listed(&output, "matmul_flops"),
            [ask(&["summary", trace])["totals"]["matmul_flops"].to_string()]
        );
    }
    for id in ["ours", "theirs"] {
        shell(&format!(
            "rooftrace batch {CLEAN} -o {output} --device <(echo 'base=\"b200\"'; echo 'id=\"{id}\"')"
        ));
        assert_eq!(listed(&output, "device"), [id]);
    }
}

#[test]
fn a_file_is_read_again_though_its_size_and_time_were_kept() {
    let scratch = Scratch::new();
    let trace = scratch.path("t.json");
    let output = scratch.path("out");
    for (rows, flops) in [(1000, "2000000000"), (2000, "4000000000")] {
        let inputs = tensors(BF16, &[&[rows, 1000], &[1000, 1000]]);
        Synthetic::new()
            .run("aten::mm", 0.0, inputs, "gemm", [10.0, 50.0])
            .save(&scratch, "t.json");
        File::options()
            .write(true)
            .open(&trace)
            .unwrap()
            .set_modified(std::time::UNIX_EPOCH)
            .unwrap();
        run(&["batch", &trace, "-o", &output], 0);
        assert_eq!(listed(&output, "matmul_flops"), [flops]);
    }
}

#[test]
fn pipes_serve_where_a_trace_is_read_twice() {
    let scratch = Scratch::new();
    let rank = |number: u32| format!("<(cat testdata/oracle/gloo-4-ranks/rank-{number}.json.gz)");
    shell(&format!(
        "rooftrace report {} {} -o {}",
        rank(0),
        rank(1),
        scratch.path("job")
    ));
    assert_eq!(
        read_json(scratch.path("job/comms.json"))["ranks"]
            .as_array()
            .unwrap()
            .len(),
        2
    );
    shell(&format!(
        "rooftrace batch <(cat {CLEAN}) --annotate -o {}",
        scratch.path("out")
    ));
    assert_eq!(listed(&scratch.path("out"), "status"), ["ok"]);
    assert!(stderr(&["diff", "-", "-"], 2).contains("only once"));
}

#[test]
fn traces_beside_a_batchs_results_are_found() {
    let scratch = Scratch::new();
    let folder = copies(&scratch, "in", 3);
    for output in [&folder, &folder, &scratch.path("elsewhere")] {
        run(&["batch", &folder, "-o", output, "--report"], 0);
        assert_eq!(listed(output, "status"), ["ok"; 3]);
    }
}

#[test]
fn no_archive_or_member_is_dropped_in_silence() {
    let scratch = Scratch::new();
    assert!(
        stderr(
            &[
                "batch",
                &scratch.write("empty.tar", ""),
                "-o",
                &scratch.path("a")
            ],
            1
        )
        .contains("empty")
    );

    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, trace) in [("one.json", CLEAN), ("two.json", ATTENTION)] {
        zip.start_file(name, zip::write::SimpleFileOptions::default())
            .unwrap();
        zip.write_all(&fs::read(trace).unwrap()).unwrap();
    }
    // The writer itself would refuse a repeated name.
    let mut bytes = zip.finish().unwrap().into_inner();
    for at in memchr::memmem::find_iter(&bytes, b"two.json").collect::<Vec<_>>() {
        bytes[at..at + 3].copy_from_slice(b"one");
    }
    run(
        &[
            "batch",
            &scratch.write("twice.zip", bytes),
            "-o",
            &scratch.path("b"),
        ],
        0,
    );
    let flops = listed(&scratch.path("b"), "matmul_flops");
    assert!(flops.len() == 2 && flops[0] != flops[1], "{flops:?}");
}

#[test]
fn a_folder_takes_one_batch_or_several_shards_at_a_time() {
    let scratch = Scratch::new();
    let output = scratch.path("out");
    run(&["batch", CLEAN, "-o", &output], 0);
    let lock = File::open(scratch.path("out/.rooftrace.locks/folder")).unwrap();
    lock.lock_shared().unwrap();
    assert!(stderr(&["batch", CLEAN, "-o", &output], 1).contains("another batch is running"));
    run(&["batch", CLEAN, "-o", &output, "--shard", "0/2"], 0);
    lock.lock().unwrap();
    assert!(
        stderr(&["batch", CLEAN, "-o", &output, "--shard", "1/2"], 1)
            .contains("another batch is running")
    );
}

#[test]
fn an_input_that_changes_between_the_passes_is_refused() {
    let scratch = Scratch::new();
    let text = fs::read_to_string(CLEAN).unwrap();
    let trace = scratch.write("t.json", &text);
    let analysis = rooftrace::Analysis::open(&trace, &rooftrace::Options::default()).unwrap();
    scratch.write("t.json", text.replace("aten::mm", "aten::mv"));
    let error = analysis.annotate(scratch.path("out.json")).unwrap_err();
    assert!(error.to_string().contains("changed"), "{error}");
    assert_eq!(scratch.list(""), ["t.json"]);
}

#[test]
fn a_batch_that_can_read_nothing_keeps_the_results_before_it() {
    let scratch = Scratch::new();
    let output = scratch.path("tables");
    run(&["batch", CLEAN, "-o", &output], 0);
    let list = scratch.write("list.txt", CLEAN);
    assert!(stderr(&["batch", &list, "-o", &output], 1).contains("its results were kept"));
    assert_eq!(listed(&output, "path"), [CLEAN]);
    run(&["merge", &output], 0);
    assert_eq!(listed(&output, "path"), [CLEAN]);
}
