//! The Rust API, where it offers more than the command.

use crate::common::*;
use rooftrace::{Analysis, Options};
use std::error::Error;

#[test]
fn other_steps_are_chosen_without_the_file() {
    let scratch = Scratch::new();
    let mut trace = Synthetic::new();
    trace
        .range("ProfilerStep#1", [0.0, 100.0])
        .mm(10.0, [20.0, 30.0]);
    trace
        .range("ProfilerStep#2", [100.0, 100.0])
        .mm(110.0, [120.0, 50.0]);
    let path = trace.save(&scratch, "t.json");
    let first = Analysis::open(&path, &Options::default().steps(1..=1)).unwrap();
    std::fs::remove_file(&path).unwrap();

    let kernel_time = |analysis: &Analysis| analysis.summary().totals.kernel_time_us;
    assert_eq!(
        kernel_time(&first.select(Some(2..=2), None, None).unwrap()),
        50.0
    );
    assert_eq!(
        kernel_time(&first.select(Some(1..=2), None, None).unwrap()),
        80.0
    );
    assert_eq!(kernel_time(&first), 30.0);
    let message = first
        .select(Some(7..=7), None, None)
        .err()
        .unwrap()
        .to_string();
    assert!(
        message.ends_with("try the `steps` option with one of 1, 2"),
        "{message}"
    );
}

#[test]
fn an_error_keeps_its_path_and_its_cause() {
    let error = Analysis::open("no/such.json", &Options::default())
        .err()
        .unwrap();
    assert_eq!(error.path(), Some("no/such.json".as_ref()));
    let cause = error
        .source()
        .and_then(|cause| cause.downcast_ref::<std::io::Error>());
    assert_eq!(
        cause.map(std::io::Error::kind),
        Some(std::io::ErrorKind::NotFound)
    );
}

#[test]
fn threads_can_annotate_one_stream_at_once() {
    let scratch = Scratch::new();
    let file = std::fs::File::open(SAMPLE).unwrap();
    let analysis = Analysis::from_reader("sample", file, &Options::default().jobs(4)).unwrap();
    let paths = ["a.json", "b.json", "c.json"].map(|name| scratch.path(name));
    std::thread::scope(|scope| {
        for path in &paths {
            scope.spawn(|| analysis.annotate(path.clone()).unwrap());
        }
    });
    let first = std::fs::read(&paths[0]).unwrap();
    for path in &paths[1..] {
        assert!(std::fs::read(path).unwrap() == first);
    }
}
