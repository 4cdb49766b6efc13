//! Files as users really have them: damaged, odd, or something else altogether.

use crate::common::*;
use serde_json::{Value, json};

fn clean() -> String {
    std::fs::read_to_string(CLEAN).unwrap()
}

#[track_caller]
fn assert_like_clean(summary: &Value, warnings: &[&str], what: &str) {
    let totals = &summary["totals"];
    assert_eq!(
        (
            &totals["kernel_time_us"],
            &totals["matmul_flops"],
            &summary["device"]["id"]
        ),
        (&json!(70.0), &json!(18_400_000_000_u64), &json!("h100-sxm")),
        "{what}"
    );
    assert_eq!(codes(summary), warnings, "{what}");
}

#[test]
fn each_reported_fault_gives_its_worked_result() {
    for (name, want) in read_json("testdata/cases/expected.json")
        .as_object()
        .unwrap()
    {
        let path = format!("testdata/cases/{name}");
        if want["outcome"] == "refused" {
            assert!(stderr(&[&path], 1).contains(name));
            continue;
        }
        let summary = ask(&[&path]);
        for key in ["kernels", "kernel_time_us", "matmul_flops"] {
            assert_eq!(summary["totals"][key], want[key], "{name}: {key}");
        }
        assert_eq!(
            (
                codes(&summary).contains(&"repaired"),
                codes(&summary).contains(&"truncated")
            ),
            (want["outcome"] == "repaired", want["outcome"] == "partial"),
            "{name}"
        );
        run(&[&path, "--strict"], i32::from(want["outcome"] != "same"));
    }
}

#[test]
fn encodings_and_compression_are_told_by_content() {
    let scratch = Scratch::new();
    let text = clean();
    let utf16 = |bytes: fn(u16) -> [u8; 2], mark: &str| {
        format!("{mark}{text}")
            .encode_utf16()
            .flat_map(bytes)
            .collect::<Vec<u8>>()
    };
    let (first, second) = text.as_bytes().split_at(1234);
    let mut reversed: Value = serde_json::from_str(&text).unwrap();
    reversed["traceEvents"].as_array_mut().unwrap().reverse();
    reversed.sort_all_objects();
    for (name, bytes) in [
        (
            "byte order mark.json",
            format!("\u{feff}{text}").into_bytes(),
        ),
        ("след.json", utf16(u16::to_le_bytes, "\u{feff}")),
        ("big-endian.json", utf16(u16::to_be_bytes, "\u{feff}")),
        ("unmarked.json.gz", gzip(&utf16(u16::to_le_bytes, ""))),
        (
            "members.json",
            [gzip(first), gzip(second), vec![0; 9]].concat(),
        ),
        ("twice.gz", gzip(&gzip(text.as_bytes()))),
        ("zstd.txt", zstd::encode_all(text.as_bytes(), 1).unwrap()),
        ("plain.json.gz", text.replace('\n', "\r\n").into_bytes()),
        ("reversed.json", reversed.to_string().into_bytes()),
        (
            "huge ids.json",
            text.replace("\"correlation\": ", "\"correlation\": 36893488147419100")
                .replace("\"tid\": 4100", "\"tid\": \"main\"")
                .into_bytes(),
        ),
        (
            "no ids.json",
            text.replace("\"pid\": 4100, \"tid\": 4100,", "")
                .into_bytes(),
        ),
    ] {
        let path = scratch.write(name, bytes);
        assert_like_clean(&ask(&[&path]), &[], name);
        run(&["annotate", &path, "-o", &scratch.path("out.json.zst")], 0);
        assert_like_clean(
            &ask(&[&scratch.path("out.json.zst"), "--strict"]),
            &[],
            name,
        );
    }
}

#[test]
fn damage_in_the_metadata_or_between_events_is_repaired() {
    let scratch = Scratch::new();
    for (sound, damaged) in [
        ("\"trace.json\"", r#""C:\Users\me\trace.json""#),
        (
            "\"record_shapes\": 1,",
            "\"note\": \"say \"hi\"\", \"record_shapes\": ,",
        ),
        ("\"record_shapes\": 1,", "\"record_shapes\": 1"),
        ("\"numSms\": 132", "\"numSms\": 132, \"clock\": 1,98,"),
        ("\"displayTimeUnit\": \"ms\",", "\"displayTimeUnit\": ms,,"),
        ("}\n  ],\n  \"traceName\"", "},\n  ],\n  \"traceName\""),
        ("\"traceEvents\": [", "\"traceEvents\": [,"),
        ("\n  },\n  {", "\n  }\n  {"),
        ("\n  },\n  {", "\n  },,\n  {"),
        (".000", ",000"),
        ("\"Ev Idx\": 1\n    }", "\"Ev Idx\": 1\n"),
    ] {
        let path = scratch.write("t.json", clean().replace(sound, damaged));
        assert_like_clean(&ask(&[&path]), &["repaired"], damaged);
        let written: Value =
            serde_json::from_str(&stdout(&["annotate", &path, "-o", "-"])).unwrap();
        assert_eq!(
            written["baseTimeNanoseconds"], 1_735_632_360_000_000_000_u64,
            "{damaged}"
        );
    }
}

#[test]
fn standard_input_is_read_and_annotated() {
    assert_eq!(
        run_with_stdin(&["annotate", "-", "-o", "-"], &gzip(clean().as_bytes())).stdout,
        run(&["annotate", CLEAN, "-o", "-"], 0).stdout
    );
}

#[test]
fn nvtx_names_become_operators() {
    let scratch = Scratch::new();
    let mut trace = Synthetic::new();
    trace
        .event(
            "nvtx",
            "aten::relu, op_id = 40, sizes = [[4, 8]]",
            [1.0, 4.0],
            json!({}),
        )
        .launch(2.0, "k", [10.0, 1.0]);
    trace
        .event(
            "nvtx",
            "aten::mm, seq = 7, op_id = 42, sizes = [[4, 8], [8, 8]], input_op_ids = [(40,0), (0,-1)]",
            [6.0, 4.0],
            json!({}),
        )
        .launch(7.0, "gemm", [12.0, 5.0]);
    let path = trace.save(&scratch, "t.json");
    let assumed = ask(&["explain", &path, "mm"]);
    let told = ask(&["explain", &path, "mm", "--dtype", "BF16"]);
    let facts = |found: &Value| {
        ["flops", "bytes", "inferred", "producers"].map(|key| found["rows"][0][key].clone())
    };
    assert_eq!(
        (facts(&assumed), codes(&assumed)),
        (
            [json!(512), json!(512), json!(true), json!(["aten::relu"])],
            vec!["dtype_assumed"]
        )
    );
    assert_eq!(
        facts(&told),
        [json!(512), json!(256), json!(false), json!(["aten::relu"])]
    );
}

#[test]
fn other_files_are_refused_in_one_line_that_says_what_they_are() {
    let scratch = Scratch::new();
    let deep = format!(
        r#"{{"traceEvents": [{{"ph": "X", "args": {}{}}}]}}"#,
        "[".repeat(100_000),
        "]".repeat(100_000)
    );
    let mut corrupt = gzip(clean().as_bytes());
    *corrupt.iter_mut().nth_back(5).unwrap() ^= 1;
    for (bytes, words) in [
        (
            b"version https://git-lfs.github.com/spec/v1\n".to_vec(),
            "git lfs pull",
        ),
        (b"\x80\x04\x95segments".to_vec(), "memory snapshot"),
        (b"\x0a\x2a\x32\x04\x08\x01".to_vec(), "Perfetto"),
        (b"NVR\0".to_vec(), "Nsight Compute"),
        (b"\x0a\x90\x01\x08\x01\x12\x09/host:CPU".to_vec(), "JAX"),
        (b"\"Index\",\"KernelName\",\"gpu-id\"\n".to_vec(), "rocprof"),
        (
            br#"{"schema": "1.0.1", "nodes": []}"#.to_vec(),
            "execution trace",
        ),
        (br#"{"traceEvents": []}"#.to_vec(), "empty"),
        (b"[1, 2]".to_vec(), "not a profiler trace"),
        (Vec::new(), "empty"),
        (corrupt, "cannot be read past"),
        (clean().repeat(2).into_bytes(), "second trace"),
        (deep.into_bytes(), "128 deep"),
        (
            clean()
                .replace("[2000, 1000]", &format!("{:?}", [1; 65]))
                .into_bytes(),
            "64 dimensions",
        ),
        (
            [
                gzip(br#"{"traceEvents": ["#),
                gzip(&vec![b' '; 1 << 20]).repeat(5000),
            ]
            .concat(),
            "over 64 MB",
        ),
    ] {
        let message = stderr(&[&scratch.write("input", bytes)], 1);
        assert!(
            message.contains("input: ") && message.contains(words) && message.lines().count() == 1,
            "{message}"
        );
    }
    assert!(stderr(&["no-such-file.json"], 1).contains("no-such-file.json"));
}

#[test]
fn an_unknown_accelerator_keeps_its_events_and_gets_no_rates() {
    let scratch = Scratch::new();
    let mut trace = Synthetic::new();
    trace
        .op("aten::mm", [1.0, 4.0], tensors(BF16, &[&[8, 8], &[8, 8]]))
        .event("mtia_ccp_events", "pe_exe", [5.0, 9.0], json!({}));
    let path = trace.save(&scratch, "t.json");
    let summary = ask(&[&path]);
    assert!(
        codes(&summary).contains(&"unknown_accelerator")
            && summary["top_ops"][0]["tflop_s"].is_null()
    );
    assert!(stdout(&["annotate", &path, "-o", "-"]).contains("pe_exe"));
}

#[test]
fn a_hundred_thousand_nested_and_damaged_operators_are_read() {
    let event = |depth: u32| {
        format!(
            r#"{{"ph":"X","cat":"cpu_op","name":"a"b","pid":1,"tid":1,"ts":{depth},"dur":{}}}"#,
            2 * (100_000 - depth)
        )
    };
    let scratch = Scratch::new();
    let summary = ask(&[&scratch.write(
        "t.json",
        format!(
            "[{}]",
            (0..100_000).map(event).collect::<Vec<_>>().join(",")
        ),
    )]);
    assert_eq!(
        (
            &summary["diagnostics"][0]["count"],
            &summary["totals"]["flops"]
        ),
        (&json!(100_000), &Value::Null)
    );
}

#[test]
fn begin_and_end_events_pair_by_name_in_any_order_and_with_late_args() {
    let mut trace: Value = serde_json::from_str(&clean().replace(
        "5000000200.000, \"dur\": 50",
        "5000000150.000, \"dur\": 100",
    ))
    .unwrap();
    let crossing = json!({"ph": "X", "cat": "python_function", "name": "f.py(1): f", "pid": 4100, "tid": 4100, "ts": 5000000120.0, "dur": 50.0});
    let spans = trace["traceEvents"]
        .as_array()
        .unwrap()
        .iter()
        .chain([&crossing])
        .filter(|event| event["ph"] == "X");
    let edges = spans.flat_map(|span| {
        let mut begin = span.clone();
        let mut end = span.clone();
        (begin["ph"], begin["args"]) = (json!("B"), json!({}));
        (end["ph"], end["ts"]) = (
            json!("E"),
            json!(span["ts"].as_f64().unwrap() + span["dur"].as_f64().unwrap()),
        );
        [begin, end]
    });
    trace["traceEvents"] = edges.rev().collect();
    let scratch = Scratch::new();
    assert_like_clean(
        &ask(&[&scratch.write("t.json", trace.to_string())]),
        &[],
        "edges",
    );
}

#[test]
fn a_host_event_with_a_lost_timestamp_is_placed_by_its_id() {
    let scratch = Scratch::new();
    for time in [
        "5000000100.000",
        "5000000110.000",
        "5000000130.000",
        "5000000200.000",
    ] {
        assert_like_clean(
            &ask(&[&scratch.write("t.json", clean().replace(time, "0"))]),
            &["lost_timestamp"],
            time,
        );
    }
}
