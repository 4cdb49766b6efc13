//! Files, charts and tables: whole or absent, and text stays text.

use crate::common::*;
use serde_json::{Value, json};
use std::process::Stdio;

#[test]
fn an_input_is_never_overwritten() {
    let scratch = Scratch::new();
    let original = std::fs::read(CLEAN).unwrap();
    let path = scratch.write("out/annotated.json.gz", &original);
    assert!(
        stderr(
            &[
                "annotate",
                &path,
                "-o",
                &scratch.path("out/../out/annotated.json.gz")
            ],
            1
        )
        .contains("also an input")
    );
    run(&["report", &path, "-o", &scratch.path("out")], 1);
    assert_eq!(
        (std::fs::read(&path).unwrap(), scratch.list("out").len()),
        (original, 1)
    );
}

#[test]
fn a_failure_leaves_the_earlier_output_and_nothing_else() {
    let scratch = Scratch::new();
    let earlier = scratch.write("out/t.json", "earlier");
    run(
        &[
            "annotate",
            "testdata/cases/execution_trace.json",
            "-o",
            &earlier,
        ],
        1,
    );
    run(
        &[
            "annotate",
            CLEAN,
            "-o",
            &format!("{earlier}/below-a-file.json"),
        ],
        1,
    );
    assert_eq!(
        (
            std::fs::read_to_string(&earlier).unwrap(),
            scratch.list("out")
        ),
        ("earlier".to_owned(), vec!["t.json".to_owned()])
    );
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_is_an_error() {
    assert!(stderr(&["annotate", CLEAN, "-o", "/dev/full"], 1).contains("No space left"));
}

#[cfg(unix)]
#[test]
fn an_interrupt_leaves_no_partial_file() {
    let scratch = Scratch::new();
    let earlier = scratch.write("out/t.json", "earlier");
    let mut child = hearing_signals(command(&["annotate", "-", "-o", &earlier]))
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    let _open_until_the_end = child.stdin.take();
    while scratch.list("out").len() < 2 {
        std::thread::yield_now();
    }
    std::process::Command::new("sh")
        .args(["-c", &format!("kill -INT {}", child.id())])
        .status()
        .unwrap();
    assert_eq!(
        (child.wait().unwrap().code(), scratch.list("out").len()),
        (Some(130), 1)
    );
}

#[test]
fn a_closed_pipe_is_quiet() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = command(&["annotate", SAMPLE, "-o", "-"])
        .stdout(writer)
        .output()
        .unwrap();
    assert_eq!((output.status.code(), output.stderr.len()), (Some(0), 0));
}

#[test]
fn counter_tracks_follow_the_kernels() {
    let written: Value = serde_json::from_str(&stdout(&["annotate", CLEAN, "-o", "-"])).unwrap();
    let track = written["traceEvents"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|event| event["name"] == "TFLOP/s");
    // 16 GFLOP in 40 µs, 2 in 20 and 0.4 in 10.
    assert_eq!(
        track
            .map(|event| event["args"]["achieved"].as_f64().unwrap())
            .collect::<Vec<_>>(),
        [400.0, 0.0, 100.0, 0.0, 40.0, 0.0]
    );
}

#[test]
fn names_from_a_trace_stay_text() {
    let name = "=1+1</script><b id=leak>\u{1b}[31m\u{9b}|[x](http://y)\n# z";
    let scratch = Scratch::new();
    let mut trace = Synthetic::new();
    trace.event(
        "python_function",
        &format!("nn.Module: {name}"),
        [0.5, 20.0],
        json!({}),
    );
    let path = trace
        .run(name, 1.0, tensors(BF16, &[&[4]]), name, [10.0, 50.0])
        .mm(6.0, [60.0, 9.0])
        .save(&scratch, "t.json");
    let formulas = scratch.write("f.toml", "[[operator]]\nname = '=1*'\nflops = 4\nbytes = 8");
    run(
        &[
            "report",
            &path,
            "--formulas",
            &formulas,
            "--title",
            name,
            "-o",
            &scratch.path("out"),
        ],
        0,
    );
    let mut texts: Vec<String> = scratch
        .list("out")
        .iter()
        .filter(|file| {
            [".html", ".svg", ".md"]
                .iter()
                .any(|end| file.ends_with(end))
        })
        .map(|file| std::fs::read_to_string(scratch.path(&format!("out/{file}"))).unwrap())
        .collect();
    assert!(
        texts.len() >= 5
            && texts
                .iter()
                .all(|text| !text.contains("<b id") && !text.contains("\n# z"))
    );
    assert!(
        !std::fs::read_to_string(scratch.path("out/report.md"))
            .unwrap()
            .contains("[x](")
    );
    for format in ["table", "json", "csv", "md"] {
        texts.extend([
            stdout(&[&path, "--format", format]),
            stdout(&["ops", &path, "--format", format]),
            stdout(&["explain", &path, "1", "--format", format]),
        ]);
    }
    texts.push(stdout(&["stacks", &path]));
    assert!(
        texts
            .iter()
            .all(|text| !text.contains(['\u{1b}', '\u{9b}']))
    );
    assert!(
        stdout(&["ops", &path, "--format", "csv"])
            .lines()
            .nth(1)
            .unwrap()
            .starts_with("'=1+1")
    );
}

/// The left, right and middle height of each operator's name, at no less than its true width.
fn name_boxes(svg: &str) -> Vec<[f64; 3]> {
    let pattern = regex_lite::Regex::new(
        r#"(?s)<g class="name"[^>]*><polyline[^>]*>\s*<text x="(\d+)" y="(\d+)"[^>]*>\s*([^<\n]*)"#,
    )
    .unwrap();
    let number = |text: &str| text.parse::<f64>().unwrap() / 4.0;
    pattern
        .captures_iter(svg)
        .map(|found| {
            [
                number(&found[1]),
                number(&found[1]) + 6.5 * found[3].chars().count() as f64,
                number(&found[2]),
            ]
        })
        .collect()
}

#[test]
fn names_do_not_collide_with_one_point_or_thousands() {
    let scratch = Scratch::new();
    for count in [1, 5000] {
        let mut trace = Synthetic::new();
        for index in 0..count {
            let at = 10.0 * index as f64 + 1.0;
            let rows = 64 + index;
            trace.run(
                "aten::mm",
                at,
                tensors(BF16, &[&[rows, 512], &[512, 8 + index % 977]]),
                "gemm",
                [at, 3.0 + (index * 31 % 17) as f64 / 3.0],
            );
        }
        let svg = stdout(&["plot", &trace.save(&scratch, "t.json"), "-o", "-"]);
        let boxes = name_boxes(&svg);
        assert!((count.min(3)..=8).contains(&(boxes.len() as u64)));
        for (index, a) in boxes.iter().enumerate() {
            assert!(
                boxes[..index]
                    .iter()
                    .all(|b| a[1] < b[0] || b[1] < a[0] || (a[2] - b[2]).abs() >= 14.0)
            );
        }
        assert!(svg.contains("@font-face") && svg.contains("bf16 989 TFLOP/s"));
    }
}

#[test]
fn every_chart_comes_in_every_format() {
    let scratch = Scratch::new();
    let job = "testdata/oracle/gloo-4-ranks";
    for (chart, input) in [
        ("roofline", CLEAN),
        ("roofline", "testdata/oracle/bert_no_shapes.json.gz"),
        ("steps", CLEAN),
        ("operators", CLEAN),
        ("bandwidth", job),
        ("waiting", job),
        ("waiting", CLEAN),
    ] {
        for (ending, magic) in [("svg", &b"<svg"[..]), ("png", b"\x89PNG"), ("pdf", b"%PDF")] {
            let output = scratch.path(&format!("chart.{ending}"));
            run(
                &[
                    "plot", input, "--chart", chart, "--theme", "dark", "--size", "400x300", "-o",
                    &output,
                ],
                0,
            );
            assert!(
                std::fs::read(output).unwrap().starts_with(magic),
                "{chart} {ending}"
            );
        }
    }
    assert_eq!(
        std::fs::read(scratch.path("chart.png")).unwrap()[16..24],
        [800_u32.to_be_bytes(), 600_u32.to_be_bytes()].concat()
    );
    run(&["plot", CLEAN, "-o", &scratch.path("chart.jpg")], 2);
}

#[test]
fn ops_sorts_filters_and_limits() {
    let names = |extra: &[&str]| column(&rows(&[&["ops", CLEAN], extra].concat()), "name");
    assert_eq!(
        names(&["--sort", "name", "--top", "2"]),
        json!(["aten::addmm", "aten::bmm"])
    );
    assert_eq!(names(&["--filter", "BMM"]), json!(["aten::bmm"]));
    assert_eq!(
        column(&rows(&["ops", CLEAN, "--by", "family"]), "flops"),
        json!([18_400_000_000_u64])
    );
    assert_eq!(
        column(&rows(&["ops", CLEAN, "--by", "kernel"]), "macs"),
        json!([8_000_000_000_u64, 1_000_000_000, 200_000_000])
    );
}
