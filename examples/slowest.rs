//! Prints a trace's verdict and the operators with the most time above their floor.
//!
//!     cargo run --example slowest -- testdata/sample.json.gz testdata/sample-cpu.toml

use rooftrace::{Analysis, GroupBy, Options};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut args = std::env::args().skip(1);
    let trace = args.next().ok_or("usage: slowest TRACE [DEVICE]")?;
    let options = args.try_fold(Options::default(), |options, device| {
        options.device(&device)
    })?;
    let analysis = Analysis::open(trace, &options)?;
    println!("{}", analysis.summary().verdict.message);

    let rows = analysis.ops(GroupBy::Name);
    let mut gaps: Vec<(f64, &str)> = rows
        .iter()
        .filter_map(|row| Some((row.time_us - row.floor_us?, row.name.as_str())))
        .collect();
    gaps.sort_by(|a, b| b.0.total_cmp(&a.0));
    for (gap_us, name) in gaps.iter().take(5) {
        println!("{gap_us:>10.0} µs  {name}");
    }
    Ok(())
}
