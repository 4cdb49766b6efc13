//! Whatever the bytes, reading never panics. Whatever is read, at any batch size, is annotated to
//! the same strict JSON, which annotating again leaves alone.

#![no_main]

use rooftrace::Options;
use rooftrace::internals::{analyse, annotate};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let options = Options::default().jobs(1);
    let Ok(whole) = analyse(bytes, 1 << 16, &options) else {
        return;
    };
    whole.summary();
    let once = annotate(&whole, false).unwrap();
    serde_json::from_slice::<serde_json::Value>(&once).expect("the annotated trace is strict JSON");
    if let Ok(again) = analyse(&once, 1 << 16, &options.clone().strict(true)) {
        assert!(
            annotate(&again, false).unwrap() == once,
            "annotating twice changes the file"
        );
    }
    let in_pieces =
        analyse(bytes, 64, &options).expect("the batch size changes whether it is read");
    assert!(
        annotate(&in_pieces, false).unwrap() == once,
        "the batch size changes the result"
    );
});
