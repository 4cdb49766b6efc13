//! Exports as files: compressed, damaged, converted, and in archives.

use crate::common::*;
use crate::export::{Export, SECRET};
use std::fs;
use std::io::Read;

fn small_export(scratch: &Scratch, name: &str) -> Export {
    let mut export = Export::new(scratch, name);
    export
        .range("my block", [0, 50])
        .mm(10, [20, 5])
        .replay(30, [40, 20]);
    export
}

#[test]
fn a_compressed_or_annotated_export_gives_the_same_figures() {
    let scratch = Scratch::new();
    let export = small_export(&scratch, "a name with ? and #.sqlite");
    let stored = fs::read(&export.path).unwrap();
    let compressed = scratch.write("run.sqlite.gz", gzip(&stored));
    let annotated = scratch.path("annotated.json");
    run(&["annotate", &export.path, "-o", &annotated], 0);

    let original = ask(&["summary", &export.path]);
    for copy in [compressed, annotated] {
        let summary = ask(&["summary", &copy]);
        for part in ["totals", "timeline", "verdict", "findings"] {
            assert_eq!(summary[part], original[part], "{part} of {copy}");
        }
    }
    assert_eq!(fs::read(&export.path).unwrap(), stored);
    assert_eq!(scratch.list("").len(), 3);
}

#[test]
fn the_recorded_environment_reaches_no_output() {
    let scratch = Scratch::new();
    let export = small_export(&scratch, "run.sqlite");
    run(&["report", &export.path, "-o", &scratch.path("out")], 0);
    let names = scratch.list("out");
    assert!(names.iter().any(|name| name.ends_with(".json.gz")));
    for name in names {
        let mut bytes = fs::read(scratch.path(&format!("out/{name}"))).unwrap();
        if name.ends_with(".gz") {
            let compressed = std::mem::take(&mut bytes);
            flate2::read::MultiGzDecoder::new(&compressed[..])
                .read_to_end(&mut bytes)
                .unwrap();
        }
        assert!(!String::from_utf8_lossy(&bytes).contains(SECRET), "{name}");
    }
}

#[test]
fn a_batch_reads_exports_and_passes_over_the_reports_that_they_came_from() {
    let scratch = Scratch::new();
    small_export(&scratch, "archive/run.sqlite");
    scratch.write("archive/run.nsys-rep", "NVIDIA Tegra Profiler Report 2025");
    let out = scratch.path("out");
    run(&["batch", &scratch.path("archive"), "-o", &out], 0);
    assert_eq!(listed(&out, "status"), ["ok"]);
}

#[test]
fn a_damaged_or_foreign_database_gets_a_clear_error() {
    let scratch = Scratch::new();
    let cases = [
        ("DROP TABLE StringIds", "no export of Nsight Systems"),
        ("CREATE TABLE rocpd_op (id)", "rocprof"),
        ("ALTER TABLE NVTX_EVENTS DROP COLUMN start", "NVTX_EVENTS has no column start"),
        (
            "DROP TABLE NVTX_EVENTS; DROP TABLE CUPTI_ACTIVITY_KIND_KERNEL; DROP TABLE CUPTI_ACTIVITY_KIND_RUNTIME;
             DROP TABLE CUPTI_ACTIVITY_KIND_GRAPH_TRACE",
            "has no kernels",
        ),
    ];
    for (index, (damage, expected)) in cases.into_iter().enumerate() {
        let export = small_export(&scratch, &format!("{index}.sqlite"));
        export.database.execute_batch(damage).unwrap();
        let message = stderr(&["summary", &export.path], 1);
        assert!(
            message.contains(expected) && message.contains(&export.path),
            "{message}"
        );
    }

    let whole = fs::read(small_export(&scratch, "whole.sqlite").path).unwrap();
    let cut_off = scratch.write("cut.sqlite", &whole[..whole.len() - 100]);
    assert!(stderr(&["summary", &cut_off], 1).contains("damaged or incomplete"));
}

#[test]
fn a_view_in_place_of_a_table_is_never_run() {
    let scratch = Scratch::new();
    let export = small_export(&scratch, "run.sqlite");
    let endless = "DROP TABLE NVTX_EVENTS; CREATE VIEW NVTX_EVENTS AS
        WITH RECURSIVE endless(start) AS (SELECT 1 UNION ALL SELECT start + 1 FROM endless) SELECT * FROM endless";
    export.database.execute_batch(endless).unwrap();
    assert_eq!(ask(&["summary", &export.path])["totals"]["kernels"], 1);
}

#[test]
fn a_report_without_nsys_gets_the_command_that_exports_it() {
    let scratch = Scratch::new();
    let report = scratch.write("run.nsys-rep", "NVIDIA Tegra Profiler Report 2025");
    let output = command(&["summary", &report])
        .env("PATH", "")
        .output()
        .unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    let expected = format!("nsys export --type sqlite --include-json true '{report}'");
    assert!(message.contains(&expected), "{message}");
}

#[cfg(unix)]
#[test]
fn a_report_is_exported_into_a_temporary_file() {
    use std::os::unix::fs::PermissionsExt;

    let scratch = Scratch::new();
    let export = small_export(&scratch, "run.sqlite");
    let report = scratch.write("reports/run.nsys-rep", "NVIDIA Tegra Profiler Report 2025");
    // The seventh argument follows `--output`.
    let stand_in = scratch.write(
        "bin/nsys",
        format!("#!/bin/sh\n/bin/cp '{}' \"$7\"\n", export.path),
    );
    fs::set_permissions(stand_in, fs::Permissions::from_mode(0o755)).unwrap();
    fs::create_dir(scratch.path("tmp")).unwrap();

    let mut summary = command(&["summary", &report, "--format", "json"]);
    let output = summary
        .env("PATH", scratch.path("bin"))
        .env("TMPDIR", scratch.path("tmp"))
        .output()
        .unwrap();
    let summary = serde_json::from_slice(&output.stdout).unwrap();
    assert!(codes(&summary).contains(&"exported"));
    assert_eq!(scratch.list("reports"), ["run.nsys-rep"]);
    assert!(scratch.list("tmp").is_empty());
}

#[test]
fn an_export_past_a_limit_is_refused() {
    let scratch = Scratch::new();
    let mut crowded = Export::new(&scratch, "crowded.sqlite");
    for process in 0..1025 {
        crowded.process(process, 0).call("cuInit", [0, 1]);
    }
    assert!(stderr(&["summary", &crowded.path], 1).contains("over 1,024 processes"));

    // 100 calls of a year each add up to more than 73 years.
    let mut long = Export::new(&scratch, "long.sqlite");
    for _ in 0..100 {
        long.call("cuInit", [0, 365 * 86_400 * 1_000_000]);
    }
    assert!(stderr(&["summary", &long.path], 1).contains("too long to add up"));
}
