//! Properties of the reader, the repair step and the second pass together.

use crate::output::annotate::{Compression, to_bytes};
use crate::read::Source;
use crate::{Analysis, Options};
use proptest::prelude::*;
use serde_json::Value;
use std::io::Write;

const CLEAN: &str = include_str!("../../../testdata/cases/clean.json");

fn analyse(bytes: &[u8], chunk_bytes: usize, jobs: usize) -> crate::error::Result<Analysis> {
    let mut options = Options::default().jobs(jobs);
    options.read.chunk_bytes = chunk_bytes;
    Analysis::read(Source::from_bytes("test", bytes), &options)
}

fn annotated(analysis: &Analysis) -> Vec<u8> {
    to_bytes(analysis, Compression::None).unwrap()
}

fn files_in(folder: &str) -> Vec<Vec<u8>> {
    let mut paths: Vec<_> = std::fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    paths.sort();
    paths
        .iter()
        .map(|path| std::fs::read(path).unwrap())
        .collect()
}

/// The clean trace, in several forms that are all valid JSON. The last has objects in its `args`
/// that look like events, and so invite a wrong cut.
fn legal_layouts() -> Vec<String> {
    let value: Value = serde_json::from_str(CLEAN).unwrap();
    let lookalikes = r#""list": [{"ph": "X", "pid": 1}, {"ph": "X", "cat": "kernel", "ts": 1, "dur": 9}], "Ev Idx""#;
    vec![
        CLEAN.to_owned(),
        CLEAN.replace('\n', "\r\n"),
        value.to_string(),
        format!("{value:#}"),
        CLEAN.replace("\"Ev Idx\"", lookalikes),
    ]
}

/// The summary and the annotated trace of an input.
#[derive(Debug, PartialEq)]
struct Results {
    summary: String,
    annotated: String,
}

/// `None` for an input that is refused.
fn results(bytes: &[u8], chunk_bytes: usize, jobs: usize) -> Option<Results> {
    let analysis = analyse(bytes, chunk_bytes, jobs).ok()?;
    Some(Results {
        summary: serde_json::to_string(&analysis.summary()).unwrap(),
        annotated: String::from_utf8(annotated(&analysis)).unwrap(),
    })
}

/// What the fuzzer checks: chunks and threads change no result, the annotated trace is valid JSON,
/// and annotating it again changes nothing.
fn check_any_bytes(bytes: &[u8], chunk_bytes: usize, jobs: usize) {
    let in_large_chunks = results(bytes, 1 << 16, 1);
    assert_eq!(in_large_chunks, results(bytes, chunk_bytes, jobs));
    let Some(Results {
        annotated: once, ..
    }) = in_large_chunks
    else {
        return;
    };
    serde_json::from_str::<Value>(&once).unwrap();
    let Ok(again) = analyse(once.as_bytes(), chunk_bytes, jobs) else {
        return;
    };
    for diagnostic in &again.view.trace.diagnostics {
        assert!(diagnostic.code != "repaired" && diagnostic.code != "truncated");
    }
    assert_eq!(String::from_utf8(annotated(&again)).unwrap(), once);
}

/// Removes our key from `args`, and our counters and format event, without using the reader.
fn without_our_additions(annotated: &str) -> String {
    let key = r#""rooftrace":\{[^}]*\},"#;
    let event = r#",\n  \{"ph": ?"[CMX]", ?"cat": ?"rooftrace"[^}]*\}\}"#;
    let additions = regex_lite::Regex::new(&format!("{key}|{event}")).unwrap();
    additions.replace_all(annotated, "").into_owned()
}

proptest! {
    #![proptest_config(crate::seeded(200))]

    #[test]
    fn chunk_size_and_threads_never_change_the_result(
        case in prop::sample::select(files_in("testdata/cases")),
        chunk_bytes in 1_usize..3000,
        jobs in 1_usize..5,
    ) {
        check_any_bytes(&case, chunk_bytes, jobs);
    }

    #[test]
    fn removing_our_additions_gives_back_the_input(
        text in prop::sample::select(legal_layouts()),
        chunk_bytes in 1_usize..3000,
    ) {
        let analysis = analyse(text.as_bytes(), chunk_bytes, 2).unwrap();
        prop_assert_eq!(analysis.summary().totals.kernel_time_us, 70.0);
        prop_assert!(analysis.view.trace.diagnostics.is_empty());
        let annotated = String::from_utf8(annotated(&analysis)).unwrap();
        prop_assert_eq!(without_our_additions(&annotated), text);
    }

    #[test]
    fn damage_in_one_event_never_costs_another(
        junk in r#"["\\{}\[\],: a\n]{1,12}"#,
        chunk_bytes in 1_usize..3000,
    ) {
        let text = CLEAN.replace("aten::linear", &format!("aten::{junk}linear"));
        let totals = analyse(text.as_bytes(), chunk_bytes, 2).unwrap().summary().totals;
        prop_assert_eq!(totals.kernel_time_us, 70.0);
        prop_assert_eq!(totals.matmul_flops, Some(18_400_000_000));
        check_any_bytes(text.as_bytes(), chunk_bytes, 2);
    }
}

#[test]
fn a_cut_at_any_byte_keeps_exactly_the_whole_events() {
    // For each of the three kernels: the offset just after its event, and its microseconds.
    let kernel_ends: Vec<(usize, f64)> = CLEAN
        .match_indices("\"cat\": \"kernel\"")
        .zip([40.0, 20.0, 10.0])
        .map(|((at, _), time)| (at + CLEAN[at..].find("\n  }").unwrap() + 4, time))
        .collect();
    let first_event_end = CLEAN.find("\n  },").unwrap() + 4;
    for cut in 0..CLEAN.trim_end().len() {
        let result = analyse(&CLEAN.as_bytes()[..cut], 512, 1);
        assert_eq!(result.is_ok(), cut >= first_event_end, "cut at {cut}");
        let Ok(analysis) = result else { continue };
        let want: f64 = kernel_ends
            .iter()
            .filter(|&&(end, _)| end <= cut)
            .map(|(_, time)| time)
            .sum();
        assert_eq!(
            analysis.summary().totals.kernel_time_us,
            want,
            "cut at {cut}"
        );
        assert_eq!(
            analysis
                .view
                .trace
                .diagnostics
                .iter()
                .map(|found| found.code)
                .collect::<Vec<_>>(),
            ["truncated"],
            "cut at {cut}"
        );
        serde_json::from_slice::<Value>(&annotated(&analysis)).unwrap();
    }
}

#[test]
fn a_cut_in_compressed_data_is_reported() {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    let mut zstd = zstd::Encoder::new(Vec::new(), 1).unwrap();
    for part in CLEAN.as_bytes().chunks(1000) {
        gzip.write_all(part).unwrap();
        zstd.write_all(part).and_then(|()| zstd.flush()).unwrap();
    }
    for whole in [gzip.finish().unwrap(), zstd.finish().unwrap()] {
        let read: Vec<Analysis> = (0..whole.len())
            .filter_map(|cut| analyse(&whole[..cut], 512, 1).ok())
            .collect();
        assert!(read.len() > whole.len() / 3);
        assert!(read.iter().all(
            |analysis| analysis.view.trace.diagnostics[0].code == "truncated"
                && serde_json::from_slice::<Value>(&annotated(analysis)).is_ok()
        ));
    }
}

#[test]
fn what_the_fuzzer_found_stays_fixed() {
    for bytes in files_in("testdata/fuzz") {
        check_any_bytes(&bytes, 64, 1);
    }
}

#[test]
fn streams_geometry_waits_and_overhead_are_kept() {
    use crate::trace::{Geometry, Label, Span, WaitKind};
    let text = r#"[
      {"ph": "X", "cat": "kernel", "name": "k", "pid": 3, "tid": 99, "ts": 5, "dur": 1, "args": {"device": 1,
       "stream": 7, "grid": [4, 2, 1], "block": [128], "registers per thread": 32, "shared memory": 1024}},
      {"ph": "X", "cat": "gpu_memset", "name": "m", "pid": 3, "tid": 20, "ts": 7, "dur": 1},
      {"ph": "X", "cat": "cuda_sync", "name": "Stream Wait Event", "pid": 1, "tid": 20, "ts": 6, "dur": 1, "args": {
       "wait_on_stream": 7, "wait_on_cuda_event_record_corr_id": 11, "stream": 20, "correlation": 12}},
      {"ph": "X", "cat": "cuda_sync", "name": "Context Sync", "pid": 1, "tid": -1, "ts": 2, "dur": 1,
       "args": {"stream": 4294967295}},
      {"ph": "B", "cat": "overhead", "name": "Lazy Function Loading", "pid": -1, "tid": 0, "ts": 1},
      {"ph": "E", "pid": -1, "tid": 0, "ts": 4}
    ]"#;
    let (traces, _) = crate::read::read(
        &Source::from_bytes("test", text.as_bytes()),
        &Default::default(),
    )
    .unwrap();
    let trace = &traces[0];
    let number = |value| Some(Label::number(value));
    let events = &trace.events;

    let gpu: Vec<_> = events.gpu.iter().collect();
    assert_eq!(
        (gpu[0].stream, gpu[1].stream, gpu[1].geometry),
        (number(7), number(20), None)
    );
    assert_eq!(
        (gpu[0].device, trace.symbols.threads[gpu[0].thread].0),
        (1, Label::number(3))
    );
    let grid = Some([4, 2, 1]);
    let block = Some([128, 1, 1]);
    let geometry = Geometry {
        grid,
        block,
        registers_per_thread: Some(32),
        shared_memory_bytes: Some(1024),
    };
    assert_eq!(trace.symbols.geometries[gpu[0].geometry.unwrap()], geometry);

    let waits: Vec<_> = events.waits.iter().collect();
    assert_eq!(
        (waits[0].kind, waits[0].stream),
        (WaitKind::HostForDevice, None)
    );
    assert_eq!(
        (waits[1].kind, waits[1].stream, waits[1].correlation),
        (WaitKind::StreamForEvent, number(20), number(12))
    );
    assert_eq!(
        (
            waits[1].device,
            waits[1].event_stream,
            waits[1].event_correlation
        ),
        (1, number(7), number(11))
    );

    let overhead = events.overheads.iter().next().unwrap();
    assert_eq!(
        (trace.name(overhead.name), overhead.span),
        (
            "Lazy Function Loading",
            Span {
                start: 1000,
                end: 4000
            }
        )
    );
}
