//! Each stage, in bytes of JSON per second. It reads the gzip file in `TRACE`, or else a small one.

use criterion::{BatchSize, Criterion, Throughput, criterion_group, criterion_main};
use rooftrace::{Options, internals};
use std::io::Read;
use std::sync::Arc;

fn stages(criterion: &mut Criterion) {
    let path =
        std::env::var("TRACE").unwrap_or_else(|_| "testdata/checkpoint/after.json.gz".to_owned());
    let gzip: Arc<[u8]> = std::fs::read(path).unwrap().into();
    let mut text = Vec::new();
    flate2::read::MultiGzDecoder::new(&gzip[..])
        .read_to_end(&mut text)
        .unwrap();
    let damaged: Arc<[u8]> = String::from_utf8_lossy(&text)
        .replace("aten::", "aten\"")
        .into_bytes()
        .into();
    let text: Arc<[u8]> = text.into();
    let options = Options::default().jobs(1);
    rayon::ThreadPoolBuilder::new()
        .num_threads(1)
        .build_global()
        .unwrap();
    let read = |bytes| internals::read(bytes, &options).unwrap();
    let analysis = internals::analyse(&text, 128 << 10, &options).unwrap();
    let mut linked = internals::link(read(&text));

    let mut group = criterion.benchmark_group("one thread");
    group
        .throughput(Throughput::BytesDecimal(text.len() as u64))
        .sample_size(10);
    group.bench_function("read", |bench| bench.iter(|| read(&text)));
    group.bench_function("read gzip", |bench| bench.iter(|| read(&gzip)));
    group.bench_function("read and repair", |bench| bench.iter(|| read(&damaged)));
    group.bench_function("link", |bench| {
        bench.iter_batched(|| read(&text), internals::link, BatchSize::PerIteration)
    });
    group.bench_function("cost", |bench| {
        bench.iter(|| internals::cost(&mut linked, &options))
    });
    group.bench_function("summarise", |bench| bench.iter(|| analysis.summary()));
    group.bench_function("plot", |bench| {
        bench.iter(|| internals::roofline(&analysis))
    });
    group.bench_function("annotate", |bench| {
        bench.iter(|| internals::annotate(&analysis, false))
    });
    group.bench_function("annotate to gzip", |bench| {
        bench.iter(|| internals::annotate(&analysis, true))
    });
    group.finish();
}

criterion_group!(benches, stages);
criterion_main!(benches);
