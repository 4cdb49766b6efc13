//! What decoding a chunk yields: records for the trace, and counts for its diagnostics.

use super::anchor::Anchor;
use crate::control::Control;
use crate::diagnostic::{Code, Diagnostic};
use crate::read::nvtx::assumed_dtypes_warning;
use crate::trace::{Counts, Label, NameId, NewEvents, SignatureId, ThreadId};
use crate::units::counted;

/// Everything that is kept of one chunk.
#[derive(Default)]
pub(super) struct Records {
    pub events: NewEvents,
    /// An anchor for each operator in `events`.
    pub op_anchors: Vec<Anchor>,
    /// An anchor for each GPU event in `events`.
    pub gpu_anchors: Vec<Anchor>,
    pub edges: Vec<Edge>,
    pub seen: Seen,
}

/// Refers to a record by its table, and its index there while the table has the order of the file.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum RecordIndex {
    Op(usize),
    Launch(usize),
    Gpu(usize),
    Frame(usize),
    Wait(usize),
    Overhead(usize),
}

impl RecordIndex {
    /// Turns an index within a chunk into one within the file, given the records before the chunk.
    pub fn after(self, earlier: Counts) -> Self {
        match self {
            Self::Op(index) => Self::Op(earlier.ops + index),
            Self::Launch(index) => Self::Launch(earlier.launches + index),
            Self::Gpu(index) => Self::Gpu(earlier.gpu + index),
            Self::Frame(index) => Self::Frame(earlier.frames + index),
            Self::Wait(index) => Self::Wait(earlier.waits + index),
            Self::Overhead(index) => Self::Overhead(earlier.overheads + index),
        }
    }
}

/// A begin (`B`) or end (`E`) event. The two are paired once the whole file is read.
pub(super) struct Edge {
    pub thread: ThreadId,
    pub time: i64,
    pub begins: bool,
    pub name: Option<NameId>,
    /// The record that a begin made, which is 0 ns long until its end is found. A begin that is not
    /// analysed has no record, but must still take its end away from the others.
    pub record: Option<RecordIndex>,
    pub late_args: Option<LateArgs>,
}

/// The `args` of an end event, which add to those of its begin.
#[derive(Clone, Copy)]
pub(super) struct LateArgs {
    pub signature: SignatureId,
    pub sequence: Option<Label>,
    pub external: Option<Label>,
    pub correlation: Option<Label>,
}

/// How many events of each notable sort the reader met.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Seen {
    /// All events, whether they are analysed or not.
    pub events: usize,
    pub python_frames: usize,
    /// Events of an accelerator that is not analysed.
    pub foreign: usize,
    /// Events that hold hardware counters.
    pub counters: usize,
    /// Processes that are named as XLA's profiler names them.
    pub xla_processes: usize,
    /// The events by which `annotate` marks a trace that holds only a selected part.
    pub part_marks: usize,
    pub without_time: usize,
    pub negative_durations: usize,
    /// Operators with shapes but no dtypes, whether or not the user gave a dtype.
    pub untyped_inputs: usize,
    /// Operators from NVTX names, whose tensors are taken to be fp32.
    pub assumed_dtypes: usize,
    /// Other operators without dtypes, whose tensors stay of unknown dtype.
    pub unknown_dtypes: usize,
    /// Begins without an end. They are counted once the whole file is read.
    pub unpaired: usize,
    /// Host events whose timestamp was lost. They are counted once the whole file is read.
    pub misplaced: usize,
}

impl Seen {
    /// Adds the counts of a chunk.
    pub fn add(&mut self, chunk: Self) {
        self.events += chunk.events;
        self.python_frames += chunk.python_frames;
        self.foreign += chunk.foreign;
        self.counters += chunk.counters;
        self.part_marks += chunk.part_marks;
        self.xla_processes += chunk.xla_processes;
        self.without_time += chunk.without_time;
        self.negative_durations += chunk.negative_durations;
        self.untyped_inputs += chunk.untyped_inputs;
        self.unknown_dtypes += chunk.unknown_dtypes;
        self.assumed_dtypes += chunk.assumed_dtypes;
    }

    /// A warning or note for each sort of trouble that was met.
    pub fn diagnostics(self) -> impl Iterator<Item = Diagnostic> {
        let dtype = Control::Dtype;
        [
            warning(
                Code::NoTime,
                self.without_time,
                "no usable ts or dur, so left out of the analysis",
            ),
            warning(
                Code::LostTimestamp,
                self.misplaced,
                "a time of 0 on the host, so placed by External id, or else left out",
            ),
            warning(
                Code::UnpairedBegin,
                self.unpaired,
                "begun but never ended, so taken as 0 µs long",
            ),
            warning(
                Code::NegativeDuration,
                self.negative_durations,
                "a negative duration, taken as 0 µs",
            ),
            assumed_dtypes_warning(self.assumed_dtypes),
            warning(
                Code::NoDtypes,
                self.unknown_dtypes,
                &format!(
                    "shapes without dtypes, so no FLOPs or bytes; give the dtype with {dtype}"
                ),
            ),
            note(
                Code::UnknownAccelerator,
                self.foreign,
                "from an accelerator other than an NVIDIA or AMD GPU; kept in the annotated trace, \
                 but not analysed",
            ),
            Diagnostic::warning(
                Code::PartOfTrace,
                self.part_marks,
                "this file holds only a selected part of a recording, so the time of all other work \
                 reads as idle; select that part of the whole trace instead",
            ),
            note(
                Code::CountersOnly,
                self.counters,
                "hardware counters, which are not analysed; record without them to get kernels",
            ),
        ]
        .into_iter()
        .filter(|diagnostic| diagnostic.count > 0)
    }
}

fn warning(code: Code, events: usize, text: &str) -> Diagnostic {
    Diagnostic::warning(code, events, about_events(events, text))
}

fn note(code: Code, events: usize, text: &str) -> Diagnostic {
    Diagnostic::note(code, events, about_events(events, text))
}

fn about_events(count: usize, text: &str) -> String {
    format!("{}: {text}", counted(count, "event"))
}
