//! Uses every public item, so it must compile and run against every later release. A line may go
//! only together with an upgrade step in `CHANGELOG.md`.

#![allow(dead_code, reason = "most of it only has to compile")]

use rooftrace::*;
use std::num::NonZeroU32;
use std::ops::ControlFlow;

fn summary(value: Summary) {
    let _: String = value.path;
    let _: Option<u64> = value.rank;
    let _: Option<u64> = value.world_size;
    let _: &'static str = value.timed_on;
    let _: Convention = value.convention;
    let _: Option<Device> = value.device;
    let _: Totals = value.totals;
    let _: Coverage = value.coverage;
    let _: Timeline = value.timeline;
    let _: Option<StepAverage> = value.per_step;
    let _: Verdict = value.verdict;
    let _: Vec<Finding> = value.findings;
    let _: Vec<OpRow> = value.top_ops;
    let _: Vec<OpRow> = value.unmodeled_ops;
    let _: Vec<Diagnostic> = value.diagnostics;
    let _: Vec<Gpu> = value.gpus;
    let _: f64 = value.unrecorded_us;
    let _: Vec<RankSummary> = value.ranks;
    let _: u32 = value.definitions;
    let _: Option<u64> = value.layers;
    let _: Option<String> = value.model;
    let _: Vec<StepKind> = value.step_kinds;
    let _: Option<Network> = value.network;
    let _: Option<Straggler> = value.straggler;
    let _: Option<u64> = value.peak_memory_bytes;
}

fn totals(value: Totals) {
    let _: u64 = value.kernels;
    let _: f64 = value.kernel_time_us;
    let _: f64 = value.gpu_time_us;
    let _: Option<u64> = value.flops;
    let _: Option<u64> = value.matmul_flops;
    let _: Option<u64> = value.bytes;
}

fn coverage(value: Coverage) {
    let _: f64 = value.modeled_us;
    let _: f64 = value.communication_us;
    let _: f64 = value.transfer_us;
    let _: f64 = value.unmodeled_us;
    let _: f64 = value.before_recording_us;
    let _: f64 = value.inferred_us;
    let _: Option<f64> = value.modeled_fraction;
}

fn gpu(value: Gpu) {
    let _: i32 = value.gpu;
    let _: Option<Device> = value.device;
    let _: Timeline = value.timeline;
}

fn op_row(value: OpRow) {
    let _: String = value.name;
    let _: Option<String> = value.label;
    let _: Option<String> = value.shapes;
    let _: &'static str = value.family;
    let _: Option<&'static str> = value.dtype;
    let _: Option<i32> = value.gpu;
    let _: u64 = value.calls;
    let _: f64 = value.time_us;
    let _: Option<f64> = value.time_fraction;
    let _: f64 = value.forward_us;
    let _: f64 = value.backward_us;
    let _: f64 = value.unmodeled_us;
    let _: Option<u64> = value.flops;
    let _: Option<u64> = value.matmul_flops;
    let _: Option<u64> = value.macs;
    let _: Option<u64> = value.bytes;
    let _: Option<f64> = value.flop_per_byte;
    let _: Option<f64> = value.tflop_s;
    let _: Option<f64> = value.gb_s;
    let _: Option<f64> = value.floor_us;
    let _: Option<f64> = value.roof_fraction;
    let _: Option<&'static str> = value.bound;
    let _: Option<bool> = value.fits_cache;
    let _: Option<&'static str> = value.above_roof;
    let _: bool = value.inferred;
    let _: Option<String> = value.reason;
    let _: Option<&'static str> = value.role;
    let _: Option<bool> = value.uses_matrix_units;
    let _: Option<u64> = value.least_bytes;
    let _: Option<f64> = value.least_gb_s;
    let _: LaunchGeometry = value.geometry;
    let _: Option<f64> = value.attainable_us;
    let _: Option<&'static str> = value.part;
    let _: Option<String> = value.layer_kind;
    let _: Option<u64> = value.layer_count;
    let _: Option<f64> = value.host_us;
    let _: Option<f64> = value.idle_us;
    let _: Option<f64> = value.communication_us;
}

fn step_row(value: StepRow) {
    let _: Option<u64> = value.step;
    let _: Option<i32> = value.gpu;
    let _: Timeline = value.timeline;
    let _: f64 = value.unmodeled_us;
    let _: f64 = value.recompute_us;
    let _: Option<u64> = value.flops;
    let _: Option<u64> = value.matmul_flops;
    let _: Option<u64> = value.recompute_matmul_flops;
    let _: Option<f64> = value.mfu;
    let _: Option<f64> = value.hfu;
    let _: bool = value.is_lower_bound;
    let _: bool = value.is_outlier;
    let _: f64 = value.unrecorded_us;
    let _: bool = value.has_lost_records;
    let _: Option<u64> = value.rank;
    let _: bool = value.inferred;
    let _: String = value.kind;
    let _: Option<u64> = value.requests;
    let _: Option<u64> = value.tokens;
    let _: Option<f64> = value.tokens_per_s;
    let _: Option<f64> = value.mbu;
    let _: Option<f64> = value.bubble_us;
}

fn step_average(value: StepAverage) {
    let _: usize = value.steps;
    let _: Timeline = value.timeline;
    let _: Option<f64> = value.mfu;
    let _: Option<f64> = value.hfu;
    let _: bool = value.is_lower_bound;
    let _: Option<f64> = value.tokens_per_s;
}

fn timeline(value: Timeline) {
    let _: f64 = value.span_us;
    let _: f64 = value.busy_us;
    let _: f64 = value.compute_us;
    let _: f64 = value.exposed_comm_us;
    let _: f64 = value.exposed_transfer_us;
    let _: f64 = value.idle_us;
}

fn verdict(value: Verdict) {
    let _: &'static str = value.bound;
    let _: String = value.message;
    let _: f64 = value.memory_bound_us;
    let _: f64 = value.compute_bound_us;
    let _: Option<f64> = value.perfect_kernels_save_us;
    let _: Option<&'static str> = value.limit;
    let _: Vec<WorkShare> = value.work;
}

fn finding(value: Finding) {
    let _: &'static str = value.kind;
    let _: String = value.place;
    let _: u64 = value.calls;
    let _: f64 = value.now_us;
    let _: f64 = value.floor_us;
    let _: f64 = value.saves_us;
    let _: String = value.note;
    let _: String = value.advice;
    let _: f64 = value.likely_saves_us;
}

fn device(value: Device) {
    let _: String = value.id;
    let _: String = value.name;
    let _: String = value.basis;
    let _: f64 = value.memory_gb_s;
    let _: Option<u64> = value.cache_bytes;
    let _: Option<f64> = value.link_gb_s;
}

fn diagnostic(value: Diagnostic) {
    let _: &'static str = value.code;
    let _: Severity = value.severity;
    let _: u64 = value.count;
    let _: String = value.message;
}

fn launch_geometry(value: LaunchGeometry) {
    let _: Option<[u32; 3]> = value.grid;
    let _: Option<[u32; 3]> = value.block;
    let _: Option<u64> = value.blocks;
    let _: Option<u64> = value.threads_per_block;
    let _: Option<u64> = value.registers_per_thread;
    let _: Option<f64> = value.waves;
    let _: Option<f64> = value.sm_fraction;
}

fn network(value: Network) {
    let _: String = value.message;
    let _: f64 = value.transfer_us;
    let _: Option<f64> = value.waiting_us;
    let _: Option<f64> = value.attainable_fraction;
    let _: Option<f64> = value.bubble_fraction;
    let _: Vec<ProcessGroupUse> = value.process_groups;
}

fn phase_row(value: PhaseRow) {
    let _: Option<u64> = value.rank;
    let _: Option<u64> = value.step;
    let _: String = value.phase;
    let _: bool = value.is_range;
    let _: f64 = value.host_us;
    let _: f64 = value.time_us;
    let _: f64 = value.idle_us;
    let _: f64 = value.communication_us;
    let _: Option<f64> = value.lead_us;
    let _: f64 = value.launches;
    let _: f64 = value.collectives;
    let _: Option<f64> = value.bytes;
    let _: Option<f64> = value.matmul_flops;
}

fn process_group_use(value: ProcessGroupUse) {
    let _: Option<String> = value.group;
    let _: &'static str = value.purpose;
    let _: bool = value.inferred;
}

fn rank_summary(value: RankSummary) {
    let _: Option<u64> = value.rank;
    let _: String = value.path;
    let _: Timeline = value.timeline;
    let _: Option<StepAverage> = value.per_step;
    let _: Vec<PhaseRow> = value.phases;
}

fn step_kind(value: StepKind) {
    let _: String = value.kind;
    let _: usize = value.steps;
    let _: f64 = value.median_us;
    let _: f64 = value.p99_us;
    let _: Option<f64> = value.tokens;
    let _: Option<f64> = value.tokens_per_s;
    let _: Option<f64> = value.most_tokens_per_s;
    let _: Option<f64> = value.mfu;
    let _: Option<f64> = value.mbu;
    let _: bool = value.is_lower_bound;
    let _: Option<f64> = value.bubble_us;
}

fn straggler(value: Straggler) {
    let _: Option<u64> = value.rank;
    let _: &'static str = value.cause;
    let _: Option<String> = value.phase;
    let _: Option<f64> = value.extra_us;
    let _: String = value.message;
}

fn work_share(value: WorkShare) {
    let _: &'static str = value.name;
    let _: f64 = value.time_us;
    let _: f64 = value.time_fraction;
}

fn column(value: Column) {
    let _: String = value.name;
    let _: Values = value.values;
}

fn deployment(value: Deployment) {
    let _: Option<NonZeroU32> = value.tensor_parallel;
    let _: Option<NonZeroU32> = value.expert_parallel;
    let _: Option<NonZeroU32> = value.context;
    let _: Option<NonZeroU32> = value.tokens;
    let _: Option<NonZeroU32> = value.requests;
}

fn values(value: Values) {
    match value {
        Values::Text(all) => drop::<Vec<Option<String>>>(all),
        Values::Int(all) => drop::<Vec<Option<i64>>>(all),
        Values::Float(all) => drop::<Vec<Option<f64>>>(all),
        Values::Bool(all) => drop::<Vec<Option<bool>>>(all),
    }
}

#[test]
fn a_program_written_for_it_still_runs() -> Result<(), Error> {
    let _ = [
        Convention::Standard,
        Convention::Pytorch,
        Convention::Colossalai,
    ];
    let _ = (Severity::Warning, Severity::Note);
    let _ = [
        ErrorKind::Input,
        ErrorKind::NotATrace,
        ErrorKind::Output,
        ErrorKind::ClosedPipe,
        ErrorKind::Usage,
    ];
    let _ = Options::default()
        .formulas("examples/moe.toml")?
        .steps(3..=3)
        .shapes_from("testdata/cases/clean.json");
    let options = Options::default()
        .device("testdata/sample-cpu.toml")?
        .convention(Convention::Standard)
        .jobs(1)
        .strict(true);
    let analysis = Analysis::open("testdata/sample.json.gz", &options)?;
    let _: (Summary, Vec<StepRow>) = (analysis.summary(), analysis.steps());
    for by in [
        GroupBy::Shape,
        GroupBy::Name,
        GroupBy::Family,
        GroupBy::Kernel,
        GroupBy::Module,
        GroupBy::Class,
        GroupBy::Source,
    ] {
        let rows: Vec<OpRow> = analysis.ops(by);
        assert!(!rows.is_empty());
    }
    let copy = std::env::temp_dir().join(format!("rooftrace-api-{}.json", std::process::id()));
    analysis.annotate(&copy)?;
    assert!(std::fs::remove_file(&copy).is_ok());
    let missing: Option<ErrorKind> = Analysis::open(&copy, &options)
        .err()
        .map(|error| error.kind());
    assert!(missing.is_some());
    Ok(())
}

#[test]
fn a_program_that_asks_questions_still_runs() -> Result<(), Error> {
    let _ = [GroupBy::Layer, GroupBy::Phase];
    let _ = Options::default()
        .dtype("bf16")?
        .shapes_from("testdata/cases/clean.json")?;
    let options = Options::default()
        .model("testdata/serving/config.json")?
        .deployment(Deployment::default().kv_cache_dtype("bf16")?)
        .progress(|_: u64| ControlFlow::Continue(()));
    let text: &[u8] = include_bytes!("../../testdata/cases/clean.json");
    let analysis = Analysis::from_reader("clean", text, &options)?.select(
        None::<std::ops::RangeInclusive<u64>>,
        Some(0),
        None::<u64>,
    )?;
    let _: Vec<PhaseRow> = analysis.phases();
    let _: fn(&Analysis, &'static str) -> Result<(), Error> = Analysis::report;
    let _: fn(&Chart, &'static str) -> Result<(), Error> = Chart::save;
    use Question::*;
    let _ = [
        Summary,
        Ops(GroupBy::Name),
        Explain(String::new()),
        Kernels,
        Steps,
        Phases,
        Comms,
        Path,
        Memory,
    ];
    for answer in [
        analysis.answer(&WhatIf(vec!["host=0.5".to_owned()]))?,
        analysis.diff(&analysis, &[])?,
    ] {
        let _: (&str, &str, &[String], String) = (
            answer.html(),
            answer.json(),
            answer.warnings(),
            answer.to_string(),
        );
        let columns: &[Column] = answer.columns();
        assert!(!columns.is_empty());
        let _: usize = answer.row_count();
    }
    let _ = [
        ChartKind::Steps,
        ChartKind::Operators,
        ChartKind::Bandwidth,
        ChartKind::Waiting,
        ChartKind::Memory,
    ];
    let _ = [
        ChartKind::Families,
        ChartKind::Timeline,
        "roofline".parse()?,
    ];
    assert!(analysis.plot(ChartKind::Roofline)?.svg().contains("<svg"));
    Ok(())
}

fn traits() {
    fn is_shared<T: Send + Sync + 'static>() {}
    fn is_plain<T: Clone + std::fmt::Debug + std::panic::UnwindSafe + std::panic::RefUnwindSafe>() {
    }
    let _ = (
        is_shared::<Analysis>,
        is_shared::<Options>,
        is_shared::<Error>,
        is_plain::<Error>,
        is_plain::<Summary>,
        is_shared::<Answer>,
        is_plain::<Answer>,
    );
}
