//! The user's own files come to no harm, whatever is written beside them.

#![cfg(unix)]

use crate::common::*;
use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::{Command, Stdio};

const WITH_COLLECTIVES: &str = "testdata/cases/allgather_subgroup.json";

fn text(path: &str) -> String {
    fs::read_to_string(path).unwrap()
}

#[test]
fn a_batch_keeps_what_it_did_not_write() {
    let scratch = Scratch::new();
    let like_a_part = format!("out/parts/{}.json", "a".repeat(32));
    let mine = [
        "out/parts/model.safetensors",
        "out/shards/0-of-9.json",
        &like_a_part,
    ]
    .map(|name| scratch.write(name, "mine"));
    let page = scratch.write("out/index.html", "mine");
    assert!(
        stderr(&["batch", CLEAN, "-o", &scratch.path("out")], 1)
            .contains("would replace index.html")
    );
    assert_eq!(
        (text(&page), scratch.list("out").len()),
        ("mine".to_owned(), 3)
    );

    fs::remove_file(&page).unwrap();
    run(&["batch", CLEAN, "-o", &scratch.path("out")], 0);
    run(&["merge", &scratch.path("out")], 0);
    assert!(mine.iter().all(|path| text(path) == "mine"));

    fs::write(&page, text(&page) + "my notes").unwrap();
    assert!(stderr(&["merge", &scratch.path("out")], 1).contains("changed since"));
}

#[test]
fn a_mistyped_input_changes_nothing() {
    let scratch = Scratch::new();
    let output = scratch.path("out");
    run(&["batch", CLEAN, WITH_COLLECTIVES, "-o", &output], 0);
    let state = || {
        (
            text(&scratch.path("out/traces.csv")),
            scratch.list("out/parts"),
            scratch.list("out/shards"),
        )
    };
    let before = state();
    for inputs in [&["typo"][..], &[CLEAN, "typo.json"], &["typo/*.json"]] {
        assert!(
            stderr(&[&["batch", "-o", &output], inputs].concat(), 1)
                .contains("nothing was changed")
        );
        assert_eq!(state(), before);
    }
}

#[test]
fn a_report_replaces_the_whole_of_the_last_and_nothing_else() {
    let scratch = Scratch::new();
    let output = scratch.path("out");
    run(&["report", WITH_COLLECTIVES, "-o", &output], 0);
    assert!(scratch.list("out").contains(&"comms.json".to_owned()));
    let notes = scratch.write("out/waiting.svg", "mine");
    run(&["report", CLEAN, "-o", &output], 0);
    assert!(
        !scratch
            .list("out")
            .iter()
            .any(|name| name == "comms.json" || name == "bandwidth.svg")
    );
    assert_eq!(text(&notes), "mine");

    let summary = scratch.write("other/summary.json", "mine");
    assert!(
        stderr(&["report", CLEAN, "-o", &scratch.path("other")], 1)
            .contains("would replace summary.json")
    );
    assert_eq!(
        (text(&summary), scratch.list("other").len()),
        ("mine".to_owned(), 1)
    );
}

#[test]
fn a_report_without_its_record_is_someone_elses() {
    let scratch = Scratch::new();
    let output = scratch.path("out");
    run(&["report", CLEAN, "-o", &output], 0);
    fs::remove_file(scratch.path("out/.rooftrace.report.json")).unwrap();
    let edited = text(&scratch.path("out/report.md")) + "mine";
    let file = scratch.write("out/report.md", &edited);
    assert!(
        stderr(&["report", CLEAN, "-o", &output], 1)
            .contains("would replace report.html, report.md")
    );
    assert_eq!(text(&file), edited);
}

#[test]
fn a_batch_folder_without_records_opens_and_keeps_edited_files() {
    for is_merge in [true, false] {
        let scratch = Scratch::new();
        let output = scratch.path("out");
        let batch = ["batch", CLEAN, "-o", &output, "--report"];
        run(&batch, 0);
        let report = format!("out/traces/{}", scratch.list("out/traces")[0]);
        fs::remove_file(scratch.path("out/.rooftrace.tables.json")).unwrap();
        fs::remove_file(scratch.path(&format!("{report}/.rooftrace.report.json"))).unwrap();
        let table = text(&scratch.path("out/traces.csv"));
        scratch.write("out/traces.csv", format!("{table}mine"));
        scratch.write("out/traces.csv.old", "older");
        scratch.write(&format!("{report}/report.md"), "my notes");

        let merge = ["merge", &output];
        assert!(
            stderr(if is_merge { &merge } else { &batch }, 0)
                .contains("kept as traces.csv.old.old;")
        );
        assert_eq!(text(&scratch.path("out/traces.csv")), table);
        assert_eq!(text(&scratch.path("out/traces.csv.old")), "older");
        assert_eq!(
            text(&scratch.path("out/traces.csv.old.old")),
            format!("{table}mine")
        );
        let notes = if is_merge {
            "report.md"
        } else {
            "report.md.old"
        };
        assert_eq!(
            text(&scratch.path(&format!("{report}/{notes}"))),
            "my notes"
        );

        // There is a record again, so a later edit is refused as usual.
        scratch.write("out/traces.csv", "mine again");
        assert!(stderr(&merge, 1).contains("would replace traces.csv"));
    }
}

#[test]
fn a_report_beside_its_ranks_is_not_taken_for_one() {
    let scratch = Scratch::new();
    scratch.copy_folder("testdata/oracle/gloo-4-ranks", "job");
    let job = scratch.path("job");
    let before = ask(&["comms", &job]);
    for _ in 0..2 {
        run(&["report", &job, "-o", &job], 0);
        assert_eq!(ask(&["comms", &job]), before);
    }
}

#[test]
fn overwriting_respects_modes_and_links() {
    let scratch = Scratch::new();
    let mode = |path: &str| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    let private = scratch.write("private.json", "old");
    fs::set_permissions(&private, Permissions::from_mode(0o600)).unwrap();
    run(&["annotate", CLEAN, "-o", &private], 0);
    assert_eq!(mode(&private), 0o600);

    let locked = scratch.write("locked.svg", "mine");
    fs::set_permissions(&locked, Permissions::from_mode(0o444)).unwrap();
    assert!(stderr(&["plot", CLEAN, "-o", &locked], 1).contains("read-only"));
    assert_eq!(text(&locked), "mine");

    symlink("target.json", scratch.path("link.json")).unwrap();
    run(&["annotate", CLEAN, "-o", &scratch.path("link.json")], 0);
    assert!(
        fs::symlink_metadata(scratch.path("link.json"))
            .unwrap()
            .is_symlink()
    );
    assert_eq!(text(&scratch.path("target.json")), text(&private));
}

#[test]
fn standard_output_is_added_to() {
    let scratch = Scratch::new();
    let log = scratch.write("log", "earlier\n");
    let appending = File::options().append(true).open(&log).unwrap();
    assert!(
        command(&["annotate", CLEAN, "-o", "/dev/stdout"])
            .stdout(appending)
            .status()
            .unwrap()
            .success()
    );
    assert_eq!(
        text(&log),
        format!("earlier\n{}", stdout(&["annotate", CLEAN, "-o", "-"]))
    );
}

#[test]
fn a_hang_up_ends_a_run_unless_it_is_ignored() {
    for (launcher, status) in [("nohup", 0), ("env", 130)] {
        let scratch = Scratch::new();
        let mut child = hearing_signals(Command::new(launcher))
            .args([BINARY, "annotate", "-", "-o", &scratch.path("out.json")])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        // The temporary file appears once the signals are set up.
        while scratch.list("").is_empty() {
            std::thread::yield_now();
        }
        Command::new("sh")
            .args(["-c", &format!("kill -HUP {}", child.id())])
            .status()
            .unwrap();
        let mut input = child.stdin.take().unwrap();
        if status == 0 {
            input.write_all(&fs::read(CLEAN).unwrap()).unwrap();
            drop(input);
        }
        assert_eq!(child.wait().unwrap().code(), Some(status));
        assert_eq!(scratch.list("").len(), usize::from(status == 0));
    }
}
