//! Whatever the bytes, reading never panics. Whatever is read, at any chunk size, is annotated to
//! the same strict JSON, which annotating again leaves alone.

#![no_main]

use rooftrace::Options;
use rooftrace::internals::{analyse, annotate};

/// More than a whole input of the fuzzer, so that nearly all events are parsed together.
const LARGE_CHUNK_BYTES: usize = 1 << 16;
/// Less than most events, so that the text is cut at nearly every boundary.
const SMALL_CHUNK_BYTES: usize = 64;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let options = Options::default().jobs(1);
    let Ok(whole) = analyse(bytes, LARGE_CHUNK_BYTES, &options) else {
        return;
    };
    whole.summary();
    let once = annotate(&whole, false).unwrap();
    serde_json::from_slice::<serde_json::Value>(&once).expect("the annotated trace is strict JSON");
    if let Ok(again) = analyse(&once, LARGE_CHUNK_BYTES, &options.clone().strict(true)) {
        assert!(
            annotate(&again, false).unwrap() == once,
            "annotating twice changes the file"
        );
    }
    let in_pieces = analyse(bytes, SMALL_CHUNK_BYTES, &options)
        .expect("the chunk size changes whether it is read");
    assert!(
        annotate(&in_pieces, false).unwrap() == once,
        "the chunk size changes the result"
    );
});
