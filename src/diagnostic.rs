//! Problems that the analysis continues past, each reported once with a count.

use crate::vocabulary::vocabulary;
use serde::Serialize;

vocabulary! {
    pub(crate) enum Code {
        Selected = "selected",
        Scaled = "scaled",
        PartOfTrace = "part_of_trace",
        Repaired = "repaired",
        Truncated = "truncated",
        LostRecords = "lost_records",
        LostKernelTimes = "lost_kernel_times",
        UnrecordedTime = "unrecorded_time",
        ColdStart = "cold_start",
        StepsInferred = "steps_inferred",
        ShapesBorrowed = "shapes_borrowed",
        WaitsInferred = "waits_inferred",
        WaitingUnknown = "waiting_unknown",
        HostProfiled = "host_profiled",
        NoDtypes = "no_dtypes",
        OldDefinitions = "old_definitions",
        PeakSinceStart = "peak_since_start",
        MemoryInferred = "memory_inferred",
        OneRankShown = "one_rank_shown",
        UnreadRecording = "unread_recording",
        Exported = "exported",
        NoPayloads = "no_payloads",
        OpaqueGraphs = "opaque_graphs",
        RankAssumed = "rank_assumed",
        WholeProcess = "whole_process",
        NothingFound = "nothing_found",
        DifferentSelections = "different_selections",
        NoTime = "no_time",
        LostTimestamp = "lost_timestamp",
        UnpairedBegin = "unpaired_begin",
        NegativeDuration = "negative_duration",
        DtypeAssumed = "dtype_assumed",
        UnknownAccelerator = "unknown_accelerator",
        CountersOnly = "counters_only",
        NoOperators = "no_operators",
        NoShapes = "no_shapes",
        NoLaunchCalls = "no_launch_calls",
        GpuClockOffset = "gpu_clock_offset",
        NoStacks = "no_stacks",
        BackwardAmbiguous = "backward_ambiguous",
        NoLayers = "no_layers",
        NoDeviceWork = "no_device_work",
        UnknownDevice = "unknown_device",
        DeviceMismatch = "device_mismatch",
        DifferentDevices = "different_devices",
        NoPeak = "no_peak",
        Compiling = "compiling",
        NoCapture = "no_capture",
        CaptureMismatch = "capture_mismatch",
        CaptureAmbiguous = "capture_ambiguous",
        CaptureMatched = "capture_matched",
        ModelMismatch = "model_mismatch",
        ModelFitted = "model_fitted",
        ModelDoubted = "model_doubted",
        PassesUnfitted = "passes_unfitted",
        OptionDoubted = "option_doubted",
        NoTokens = "no_tokens",
        PaddingCounted = "padding_counted",
        SpeculativeDecoding = "speculative_decoding",
        JobTokens = "job_tokens",
        UnfinishedStep = "unfinished_step",
        NoContextLengths = "no_context_lengths",
        KindsCompared = "kinds_compared",
        UnusedFormula = "unused_formula",
        OutsideSteps = "outside_steps",
        BeforeRecording = "before_recording",
        AboveRoof = "above_roof",
        AboveRoofExplained = "above_roof_explained",
        UnreadableRank = "unreadable_rank",
        NoRank = "no_rank",
        OtherJob = "other_job",
        DuplicateRank = "duplicate_rank",
        MissingRanks = "missing_ranks",
        UnmatchedRank = "unmatched_rank",
        ClockOffset = "clock_offset",
        PartlyMatched = "partly_matched",
        GroupSizeAssumed = "group_size_assumed",
    }
}

/// How much a diagnostic bears on the results.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Severity {
    /// Results are incomplete or doubtful.
    Warning,
    /// Results stand; this helps to read them.
    Note,
}

/// Something that was repaired, assumed or left out.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Diagnostic {
    /// A stable name for scripts, such as `repaired` or `truncated`.
    pub code: &'static str,
    /// How much it bears on the results.
    pub severity: Severity,
    /// How many events, rows or files it concerns.
    pub count: u64,
    /// Its effect on the results, and what to try.
    pub message: String,
}

impl Diagnostic {
    pub(crate) fn warning(code: Code, count: usize, message: impl Into<String>) -> Self {
        Self {
            code: code.name(),
            severity: Severity::Warning,
            count: count as u64,
            message: message.into(),
        }
    }

    /// Whether it says that the file itself is damaged or incomplete.
    pub(crate) fn is_of_damage(&self) -> bool {
        [Code::Repaired, Code::Truncated, Code::LostRecords]
            .into_iter()
            .any(|code| self.code == code)
    }

    /// Names the input, for when the diagnostics of several are shown together.
    pub(crate) fn about(self, input: &str) -> Self {
        // The message may already begin with the input, or with a file in its folder.
        if self
            .message
            .strip_prefix(input)
            .is_some_and(|rest| rest.starts_with([':', '/', '\\']))
        {
            return self;
        }
        Self {
            message: format!("{input}: {}", self.message),
            ..self
        }
    }

    pub(crate) fn note(code: Code, count: usize, message: impl Into<String>) -> Self {
        Self {
            severity: Severity::Note,
            ..Self::warning(code, count, message)
        }
    }
}

/// The messages that say what is selected. They open a result, since they bear on all of it.
pub(crate) fn selection_lines(diagnostics: &[Diagnostic]) -> Vec<String> {
    let about_selection = diagnostics
        .iter()
        .filter(|found| found.code == Code::Selected);
    about_selection.map(|found| found.message.clone()).collect()
}
