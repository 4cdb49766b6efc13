//! What parsing a chunk yields.

use crate::control::Control;
use crate::diagnostic::{Code, Diagnostic};
use crate::read::kineto::anchor::Anchor;
use crate::trace::{Counts, Label, NameId, NewEvents, SignatureId, ThreadId};
use crate::units::counted;

/// A kind of record, and how many of that kind come before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Record {
    Op(usize),
    Launch(usize),
    Gpu(usize),
    Frame(usize),
    Wait(usize),
    Overhead(usize),
}

impl Record {
    /// Counted from the start of the file, given what came before its chunk.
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

/// A `B` or `E` event. They are paired once the whole file is read.
pub(crate) struct Edge {
    pub thread: ThreadId,
    pub time: i64,
    pub begins: bool,
    pub name: Option<NameId>,
    pub record: Option<Record>,
    pub late_args: Option<LateArgs>,
}

/// The `args` of an `E` event, which add to those of its `B`.
#[derive(Clone, Copy)]
pub(crate) struct LateArgs {
    pub signature: SignatureId,
    pub sequence: Option<Label>,
    pub external: Option<Label>,
    pub correlation: Option<Label>,
}

/// Counts of what the reader met, for diagnostics.
#[derive(Clone, Copy, Default)]
pub(crate) struct Seen {
    pub events: usize,
    pub python_frames: usize,
    pub foreign: usize,
    pub counters: usize,
    pub xla_processes: usize,
    pub without_time: usize,
    pub negative_durations: usize,
    pub untyped_inputs: usize,
    pub assumed_dtypes: usize,
    pub unknown_dtypes: usize,
    /// These two are counted once the whole file is read.
    pub unpaired: usize,
    pub misplaced: usize,
}

#[derive(Default)]
pub(crate) struct Records {
    pub events: NewEvents,
    /// One for each operator, and for each GPU event.
    pub op_anchors: Vec<Anchor>,
    pub gpu_anchors: Vec<Anchor>,
    pub edges: Vec<Edge>,
    pub seen: Seen,
}

impl Seen {
    pub fn add(&mut self, other: Self) {
        self.events += other.events;
        self.python_frames += other.python_frames;
        self.foreign += other.foreign;
        self.counters += other.counters;
        self.xla_processes += other.xla_processes;
        self.without_time += other.without_time;
        self.negative_durations += other.negative_durations;
        self.untyped_inputs += other.untyped_inputs;
        self.unknown_dtypes += other.unknown_dtypes;
        self.assumed_dtypes += other.assumed_dtypes;
    }

    pub fn diagnostics(self) -> impl Iterator<Item = Diagnostic> {
        let about = |count: usize, text: &str| format!("{}: {text}", counted(count, "event"));
        let warning =
            |code, count, text: &str| Diagnostic::warning(code, count, about(count, text));
        let note = |code, count, text: &str| Diagnostic::note(code, count, about(count, text));
        [
            warning(Code::NoTime, self.without_time, "no usable ts or dur, so left out of the analysis"),
            warning(
                Code::LostTimestamp,
                self.misplaced,
                "a time of 0 on the host, so placed by External id, or else left out",
            ),
            warning(Code::UnpairedBegin, self.unpaired, "begun but never ended, so taken as 0 µs long"),
            warning(Code::NegativeDuration, self.negative_durations, "a negative duration, taken as 0 µs"),
            warning(
                Code::DtypeAssumed,
                self.assumed_dtypes,
                &format!("NVTX names carry no dtype, so fp32 is assumed; give the real one with {}", Control::Dtype),
            ),
            warning(
                Code::NoDtypes,
                self.unknown_dtypes,
                &format!("shapes without dtypes, so no FLOPs or bytes; give the dtype with {}", Control::Dtype),
            ),
            note(
                Code::UnknownAccelerator,
                self.foreign,
                "from an accelerator other than an NVIDIA or AMD GPU; kept in the annotated trace, but not analysed",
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
