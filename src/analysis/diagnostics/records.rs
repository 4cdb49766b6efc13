//! Diagnostics about the recording itself: records that were lost, steps that had to be inferred,
//! and time or work that the figures leave out.

use crate::diagnostic::{Code, Diagnostic};
use crate::parallel::Merge;
use crate::run::timeline::gaps::MAX_QUEUED_GAP_NS;
use crate::run::{Bucket, View};
use crate::trace::{GpuKind, Recording, Span};
use crate::units::{counted, duration, joined, micros, ranges};

/// Old traces round durations to whole microseconds, so some kernels may well last 0. If more than
/// this share of the kernels do, the trace is damaged.
const MAX_INSTANT_KERNEL_SHARE: f64 = 0.25;

/// Warns if the profiler dropped GPU work in any of the chosen steps.
pub(super) fn lost_records(view: &View) -> Option<Diagnostic> {
    let lost = &view.lost;
    let mut affects_selection = false;
    let mut step_numbers = Vec::new();
    for step in &lost.steps {
        // Records can also be lost outside any step, or in a step that has no number.
        let number = step.and_then(|step| view.links.steps.all[step].number);
        if view.selection.has_step(number) {
            affects_selection = true;
            if let Some(number) = number {
                step_numbers.push(number);
            }
        }
    }
    if !affects_selection {
        return None;
    }

    let mut signs = Vec::new();
    if lost.launches > 0 {
        let launches = counted(lost.launches, "launch call");
        signs.push(format!("no GPU work is recorded for {launches}"));
    }
    if lost.silent_operators > 0 {
        let operators = counted(lost.silent_operators, "operator");
        signs.push(format!("GPU recording stops {operators} before the end"));
    }
    let in_steps = if step_numbers.is_empty() {
        String::new()
    } else {
        format!(" in step {}", ranges(&step_numbers))
    };
    let message = format!(
        "{}, so times and FLOPs{in_steps} are too low; record fewer steps, and synchronise before \
         the profiler stops",
        joined(signs, ", and ")
    );
    let count = lost.launches + lost.silent_operators;
    Some(Diagnostic::warning(Code::LostRecords, count, message))
}

/// Warns if the trace has the GPU's work, but none of the calls that launched it.
pub(super) fn missing_launch_calls(view: &View) -> Option<Diagnostic> {
    if view.host.has_launch_calls {
        return None;
    }
    let message = format!(
        "no launch calls were recorded, so every gap of over {} is taken to be a wait for the CPU, \
         and the CPU's own waits are unknown; record the CUDA runtime too",
        duration(micros(MAX_QUEUED_GAP_NS))
    );
    Some(Diagnostic::warning(Code::NoLaunchCalls, 1, message))
}

/// Notes that the GPU's events were moved onto the host's clock.
pub(super) fn gpu_clock_offset(view: &View) -> Option<Diagnostic> {
    let offset = view.gpu_clock_offset;
    if offset == 0 {
        return None;
    }
    let message = format!(
        "by its launches and syncs, the GPU's times were recorded an estimated {} too {}; they are \
         corrected",
        duration(micros(offset.abs())),
        if offset > 0 { "late" } else { "early" }
    );
    Some(Diagnostic::note(Code::GpuClockOffset, 1, message))
}

/// Counts of the selected kernels.
#[derive(Default)]
struct KernelCounts {
    total: usize,
    /// Kernels whose start was recorded as 0.
    without_start: usize,
    /// Kernels that have a start, and a duration of 0.
    without_duration: usize,
}

impl Merge for KernelCounts {
    fn merge(&mut self, later: Self) {
        self.total += later.total;
        self.without_start += later.without_start;
        self.without_duration += later.without_duration;
    }
}

fn count_kernels(view: &View) -> KernelCounts {
    let events = &view.trace.events.gpu;
    events.ids().fold(|counts: &mut KernelCounts, id| {
        let work = view.work(id);
        if events.get(id).kind != GpuKind::Kernel || work.bucket == Bucket::Excluded {
            return;
        }
        counts.total += 1;
        if work.bucket.is_timed() && !work.is_on_timeline() {
            counts.without_start += 1;
        } else if work.span.length() == 0 {
            counts.without_duration += 1;
        }
    })
}

/// Warns of kernels whose start or duration was recorded as 0, since they make the GPU look less
/// busy than it was.
pub(super) fn lost_kernel_times(view: &View) -> Option<Diagnostic> {
    let kernels = count_kernels(view);
    let mut lost = kernels.without_start;
    if kernels.without_duration as f64 > MAX_INSTANT_KERNEL_SHARE * kernels.total as f64 {
        lost += kernels.without_duration;
    }
    if lost == 0 {
        return None;
    }
    let message = format!(
        "the start or duration of {lost} of {} was recorded as 0, so the GPU's busy time is too \
         low; record again",
        counted(kernels.total, "kernel")
    );
    Some(Diagnostic::warning(Code::LostKernelTimes, lost, message))
}

/// Notes the time in which the busiest GPU shows no work, although it cannot have been idle.
pub(super) fn unrecorded_time(view: &View) -> Option<Diagnostic> {
    let processor = view.processor(view.main_processor());
    let window = processor.window?;
    let spans: Vec<Span> = processor
        .unrecorded_time
        .unrecorded
        .parts_in(window)
        .collect();
    let time = spans.iter().map(|span| span.length()).sum();
    let message = format!(
        "left out: {} in which the GPU had work waiting but shows none, so it ran something that \
         was not recorded",
        duration(micros(time))
    );
    Some(Diagnostic::note(Code::UnrecordedTime, spans.len(), message))
}

/// Warns if the metadata of rooftrace's recorder could not be read. Its count is 0 otherwise.
pub(super) fn unread_recording(view: &View) -> Diagnostic {
    let is_unread = view.trace.metadata.recording.version > Recording::VERSION;
    let message = "what the recorder stored in the trace is of a later version, or damaged, and \
                   is left out; upgrade rooftrace";
    Diagnostic::warning(Code::UnreadRecording, usize::from(is_unread), message)
}

/// Notes how the steps were found, if the trace marks none.
pub(super) fn inferred_steps(view: &View) -> Option<Diagnostic> {
    let steps = &view.links.steps;
    let message = format!(
        "no steps were marked, so they are inferred from {}",
        steps.evidence()?.in_words()
    );
    let count = steps.all.len();
    Some(Diagnostic::note(Code::StepsInferred, count, message))
}

/// Notes that the view leaves out a step that the recorder could not finish.
pub(super) fn unfinished_step(view: &View) -> Option<Diagnostic> {
    if !view.leaves_out_unfinished_step() {
        return None;
    }
    let message = "left out: the work after the last whole step, since the recording ended inside \
                   the next one";
    Some(Diagnostic::note(Code::UnfinishedStep, 1, message))
}

/// Counts the work that is in the totals, but in no step's row.
pub(super) fn work_outside_steps(view: &View) -> Diagnostic {
    let work_ids = view.work_ids();
    let (count, time) = work_ids.fold(|(count, time): &mut (usize, i64), id| {
        let work = view.work(id);
        if work.bucket.is_timed() && work.step.is_none() {
            *count += 1;
            *time += work.span.length();
        }
    });
    let message = format!(
        "work that adds up to {} was launched outside any step, and is in no step's row",
        duration(micros(time))
    );
    Diagnostic::note(Code::OutsideSteps, count, message)
}

/// Counts the work that ran during the recording, but was launched before it began.
pub(super) fn work_before_recording(view: &View) -> Diagnostic {
    let message = format!(
        "left out: {} launched before recording began",
        duration(micros(view.time_in(Bucket::BeforeRecording)))
    );
    let count = view.count_in(Bucket::BeforeRecording);
    Diagnostic::note(Code::BeforeRecording, count, message)
}
