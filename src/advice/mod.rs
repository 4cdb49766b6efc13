//! What to fix, ranked by the time that each fix is likely to save. No time is counted in two findings:
//! idle time, exposed communication and exposed copies are disjoint, and each call is in at most
//! one fusable chain or else in one row.

mod by_name;
mod chains;
mod collectives;
mod done;
mod engine;
mod fusion;
mod gaps;
mod idle;
mod kernels;
mod likely;
mod patterns;
mod reductions;
mod serving;
mod whereabouts;

pub(crate) use idle::idle_stretches;
pub(crate) use likely::rank_by_likely_saving;

use crate::advice::fusion::fusion_findings;
use crate::advice::idle::idle_findings;
use crate::advice::kernels::kernel_findings;
use crate::analysis::{Network, StepRow, Timeline};
use crate::names::Tag;
use crate::run::{Bucket, CallId, View};
use crate::table::table_row;
use crate::trace::Marks;
use crate::units::{micros, ratio};
use crate::vocabulary::vocabulary;
use by_name::findings_by_name;
use done::Done;
use likely::Remedy;
use serde::Serialize;

vocabulary! {
    pub(crate) enum FindingKind {
        Fusion = "fusion",
        BelowRoof = "below_roof",
        Alignment = "alignment",
        Precision = "precision",
        LaunchOverhead = "launch_overhead",
        KernelGaps = "kernel_gaps",
        Synchronisation = "synchronisation",
        HostWork = "host_work",
        DataLoading = "data_loading",
        Allocation = "allocation",
        StreamWait = "stream_wait",
        ExposedCommunication = "exposed_communication",
        Transfer = "transfer",
        ColdStart = "cold_start",
        ProfilerOverhead = "profiler_overhead",
        Layout = "layout",
        Sampling = "sampling",
        StagingCopies = "staging_copies",
        FixedWork = "fixed_work",
        SmallKernels = "small_kernels",
        SmallBatch = "small_batch",
        RepeatedReduction = "repeated_reduction",
        BufferBroadcast = "buffer_broadcast",
        ExposedAllGather = "exposed_all_gather",
        UnfusedAttention = "unfused_attention",
        Logits = "logits",
        Recompilation = "recompilation",
    }
}

table_row! {
    /// One fix, with an upper bound on what it saves over the whole trace.
    #[derive(Clone, Debug, Serialize)]
    #[non_exhaustive]
    pub struct Finding {
        /// Such as `fusion`, `below_roof` or `launch_overhead`.
        pub kind: &'static str,
        /// The module, function, operator or cause.
        #[serde(rename = "where")]
        pub place: String,
        /// How many calls, chains or gaps.
        pub calls: u64,
        /// The time it takes now.
        pub now_us: f64,
        /// The least it could take.
        pub floor_us: f64,
        /// The difference.
        pub saves_us: f64,
        /// On what condition, in a few words.
        pub note: String,
        /// The next step to try.
        pub advice: String,
        /// What a replay gains when this work takes its attainable time; 0 if the critical path hides it.
        pub likely_saves_us: f64,
        /// The `where` of another finding that hides this one.
        pub pays_with: Option<String>,
        /// What the two are likely to save together.
        pub together_saves_us: Option<f64>,
        #[serde(skip)]
        pub(crate) remedy: Remedy,
    }
}

impl Finding {
    fn new(
        kind: FindingKind,
        place: impl Into<String>,
        calls: u64,
        now_us: f64,
        floor_us: f64,
    ) -> Self {
        Self {
            kind: kind.name(),
            place: place.into(),
            calls,
            now_us,
            floor_us,
            saves_us: now_us - floor_us,
            note: String::new(),
            advice: String::new(),
            likely_saves_us: 0.0,
            pays_with: None,
            together_saves_us: None,
            remedy: Remedy::default(),
        }
    }

    /// For two rows that are one thing to fix. The advice stays that of the first, which is the longer.
    fn absorb(&mut self, other: Self) {
        let attainable_us =
            self.now_us * self.remedy.on_device + other.now_us * other.remedy.on_device;
        self.remedy.on_device = attainable_us / (self.now_us + other.now_us);
        self.remedy.calls.extend(other.remedy.calls);
        self.calls += other.calls;
        self.now_us += other.now_us;
        self.floor_us += other.floor_us;
        self.saves_us = self.now_us - self.floor_us;
    }

    /// Its `calls` could take `attainable_us`, and their launches `on_host` times as long as now.
    fn fixing(self, calls: Vec<CallId>, attainable_us: f64, on_host: f64) -> Self {
        let on_device = ratio(attainable_us.max(self.floor_us), self.now_us)
            .map_or(1.0, |factor| factor.min(1.0));
        Self {
            remedy: Remedy {
                calls,
                on_device,
                on_host,
            },
            ..self
        }
    }

    fn advising(self, note: impl Into<String>, advice: impl Into<String>) -> Self {
        Self {
            note: note.into(),
            advice: advice.into(),
            ..self
        }
    }
}

/// For the busiest device, and yet without their likely savings.
pub(crate) fn findings(view: &View, steps: &[StepRow], network: Option<&Network>) -> Vec<Finding> {
    let timeline = view
        .processor(view.main_processor())
        .timeline()
        .unwrap_or_default();
    if !view.times_are_work() {
        return Vec::new();
    }
    let chained = Marks::new(view.call_count());
    let done = Done::of(view);
    let mut findings = idle_findings(view, timeline, done);
    findings.extend(serving::serving_findings(view, steps, &chained));
    findings.extend(patterns::pattern_findings(view, &chained));
    findings.extend(fusion_findings(view, &chained, done));
    findings.extend(kernel_findings(view, &chained, done));
    findings.extend(findings_by_name(view));
    findings.extend(collectives::communication_findings(view, timeline, network));
    findings.push(transfer_finding(view, timeline));
    // A broadcast also costs the host time, and makes the ranks meet, neither of which its own time shows.
    let is_broadcast =
        |finding: &Finding| finding.kind == FindingKind::BufferBroadcast && finding.saves_us > 0.0;
    findings.retain(|finding| finding.saves_us > timeline.span_us / 400.0 || is_broadcast(finding));
    findings.sort_by(|a, b| {
        b.saves_us
            .total_cmp(&a.saves_us)
            .then_with(|| a.place.cmp(&b.place))
    });
    findings.extend(serving::small_batch(view, steps));
    findings
        .iter_mut()
        .for_each(|finding| engine::advise_for_engine(view, finding, done));
    findings
}

fn transfer_finding(view: &View, timeline: Timeline) -> Finding {
    let processor = view.main_processor();
    let is_pageable = Tag::PageableCopy.among(&view.trace);
    let (count, pageable) = view.work_ids().sum(|id| {
        let work = Some(view.work(id))
            .filter(|work| work.bucket == Bucket::Transfer && work.processor == processor)?;
        Some((
            1,
            if is_pageable[view.trace.events.gpu.get(id).name] {
                work.span.length()
            } else {
                0
            },
        ))
    });
    let is_mostly_pageable = micros(pageable) > timeline.exposed_transfer_us / 2.0;
    let copy = if is_mostly_pageable {
        "Most use pageable memory: pin it (pin_memory=True), and copy"
    } else {
        "Copy"
    };
    let advice =
        format!("{copy} with non_blocking=True on a side stream, or keep the data on the device.");
    Finding::new(
        FindingKind::Transfer,
        "copies between host and device",
        count,
        timeline.exposed_transfer_us,
        0.0,
    )
    .advising("if overlapped", advice)
}
