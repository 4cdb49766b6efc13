//! What a reader of the results must know about how they came about.

use super::cold_start::cold_start;
use super::tokens::padding_note;
use crate::analysis::{AboveRoof, Coverage, OpRow};
use crate::control::Control;
use crate::diagnostic::{Code, Diagnostic};
use crate::names::Tag;
use crate::run::{Bucket, View};
use crate::trace::{GpuKind, Recording, Span};
use crate::units::{counted, duration, joined, micros, ranges};

/// Those that need no operator table, for commands that make none.
pub(crate) fn input_diagnostics(view: &View) -> Vec<Diagnostic> {
    let mut found = view.trace.diagnostics.clone();
    found.extend(
        [missing_inputs(view), missing_roof(view), compilation(view)]
            .into_iter()
            .flatten(),
    );
    found.extend(
        [
            lost_records(view),
            unrecorded_time(view),
            cold_start(view),
            inferred_steps(view),
        ]
        .into_iter()
        .flatten(),
    );
    found.extend(
        replay_diagnostics(view)
            .into_iter()
            .filter(|_| view.fit.model_name.is_none()),
    );
    found.extend(view.fit.diagnostics.iter().cloned());
    found.extend([
        unread_recording(view),
        unused_formulas(view),
        work_outside_steps(view),
    ]);
    found.extend(lost_kernel_times(view));
    found.extend(unfinished_step(view));
    found.extend(padding_note(view));
    found.retain(|diagnostic| diagnostic.count > 0);
    found
}

fn missing_inputs(view: &View) -> Option<Diagnostic> {
    if let Some((lent, left)) = view.replays().lending {
        return Some(borrowed_shapes(lent, left));
    }
    view.fit.model_name.is_none().then_some(())?;
    let (code, count, what, remedy) = match view.trace.events.operators.len() {
        0 => (
            Code::NoOperators,
            1,
            "operators",
            "ProfilerActivity.CPU and record_shapes=True",
        ),
        count if !view.trace.has_shapes() => {
            (Code::NoShapes, count, "shapes", "record_shapes=True")
        }
        _ => return None,
    };
    let remedy = if could_use_model(view) {
        &format!("{} CONFIG.json", Control::Model)
    } else {
        remedy
    };
    let message = format!(
        "no {what} were recorded; with {remedy} you would also get FLOPs, bytes, MFU and roofs"
    );
    Some(Diagnostic::warning(code, count, message))
}

fn could_use_model(view: &View) -> bool {
    view.iterations.engine.is_some() && view.fit.diagnostics.is_empty()
}

fn borrowed_shapes(lent: usize, left: usize) -> Diagnostic {
    let message = format!(
        "{lent} of {} have shapes inferred from another trace",
        counted(lent + left, "kernel")
    );
    if lent >= left {
        return Diagnostic::note(Code::ShapesBorrowed, lent, message);
    }
    let message =
        format!("only {message}; record that with the same model, batch size and versions");
    Diagnostic::warning(Code::CaptureMismatch, left, message)
}

fn inferred_steps(view: &View) -> Option<Diagnostic> {
    let message = format!(
        "no steps were marked, so they are inferred from {}",
        view.links.steps.evidence()?.in_words()
    );
    Some(Diagnostic::note(
        Code::StepsInferred,
        view.links.steps.all.len(),
        message,
    ))
}

fn lost_records(view: &View) -> Option<Diagnostic> {
    let lost = &view.lost;
    let steps = &view.links.steps.all;
    let numbers = lost
        .steps
        .iter()
        .map(|step| step.and_then(|step| steps[step].number));
    let touched: Vec<Option<u64>> = numbers
        .filter(|&number| view.selection.has_step(number))
        .collect();
    if touched.is_empty() {
        return None;
    }
    let signs = [
        (lost.launches > 0).then(|| {
            format!(
                "no GPU work is recorded for {}",
                counted(lost.launches, "launch call")
            )
        }),
        (lost.silent_operators > 0).then(|| {
            format!(
                "GPU recording stops {} before the end",
                counted(lost.silent_operators, "operator")
            )
        }),
    ];
    let numbers: Vec<u64> = touched.into_iter().flatten().collect();
    let place = if numbers.is_empty() {
        String::new()
    } else {
        format!(" in step {}", ranges(&numbers))
    };
    let message = format!(
        "{}, so times and FLOPs{place} are too low; record fewer steps, and synchronise before the profiler stops",
        joined(signs.into_iter().flatten(), ", and ")
    );
    Some(Diagnostic::warning(
        Code::LostRecords,
        lost.launches + lost.silent_operators,
        message,
    ))
}

fn unrecorded_time(view: &View) -> Option<Diagnostic> {
    let processor = view.processor(view.main_processor());
    let holes: Vec<Span> = processor
        .holes
        .unrecorded
        .parts_in(processor.window?)
        .collect();
    let message = format!(
        "left out: {} in which the GPU had work waiting but shows none, so it ran something that was not recorded",
        duration(micros(holes.iter().map(|hole| hole.length()).sum()))
    );
    Some(Diagnostic::note(Code::UnrecordedTime, holes.len(), message))
}

fn missing_roof(view: &View) -> Option<Diagnostic> {
    if !view.times_are_work() {
        let message =
            "no GPU kernels were recorded, so times are the host's, and no rates are given";
        return Some(Diagnostic::warning(Code::NoDeviceWork, 1, message));
    }
    let why = view
        .processors()
        .iter()
        .find_map(|processor| processor.device.as_ref().err())?;
    let message = format!(
        "{why}, so rates have no roof; name one with {}",
        Control::DeviceIdOrFile
    );
    Some(Diagnostic::warning(Code::UnknownDevice, 1, message))
}

fn compilation(view: &View) -> Option<Diagnostic> {
    let compiling = view.trace.time_in(&Tag::Compilation.among(&view.trace));
    let time = duration(micros(compiling.within(compiling.hull()?)));
    let message = format!(
        "torch.compile spent {time} compiling during the recording, which counts as idle; warm up first"
    );
    Some(Diagnostic::warning(Code::Compiling, 1, message))
}

fn replay_diagnostics(view: &View) -> [Diagnostic; 4] {
    let no_capture = match could_use_model(view) {
        true => format!(
            "no shapes; give the model's config.json with {}",
            Control::Model
        ),
        false => format!(
            "no shapes; profile the capture, or one eager step, with record_shapes=True and pass it with {}",
            Control::ShapesFrom
        ),
    };
    const MISMATCH: &str = "no capture has the same kernels, so no shapes; capture the same model, \
                            batch size and versions";
    const AMBIGUOUS: &str = "captures of different shapes have the same kernels, so no shapes; \
                             pass only the one that was replayed";
    let replays = view.replays();
    let about = |count: usize, text: &str| format!("{}: {text}", counted(count, "graph replay"));
    let warning = |code, count, text: &str| Diagnostic::warning(code, count, about(count, text));
    let matched = about(
        replays.matched,
        "shapes are inferred from the captured operators",
    );
    [
        warning(Code::NoCapture, replays.without_capture, &no_capture),
        warning(Code::CaptureMismatch, replays.mismatched, MISMATCH),
        warning(Code::CaptureAmbiguous, replays.ambiguous, AMBIGUOUS),
        Diagnostic::note(Code::CaptureMatched, replays.matched, matched),
    ]
}

fn unread_recording(view: &View) -> Diagnostic {
    let message = "what the recorder stored in the trace is of a later version, or damaged, and is left out; upgrade rooftrace";
    Diagnostic::warning(
        Code::UnreadRecording,
        (view.trace.metadata.recording.version > Recording::VERSION).into(),
        message,
    )
}

/// Old traces round durations to whole microseconds, so some kernels may well last 0. More than this share is damage.
const MAX_INSTANT_KERNEL_SHARE: f64 = 0.25;

/// Kernels whose start or duration was recorded as 0 make the GPU look less busy than it was.
fn lost_kernel_times(view: &View) -> Option<Diagnostic> {
    let events = &view.trace.events.gpu;
    let (kernels, (without_start, without_duration)): (usize, (usize, usize)) =
        events.ids().sum(|id| {
            let work = view.work(id);
            if events.get(id).kind != GpuKind::Kernel || work.bucket == Bucket::Excluded {
                return None;
            }
            let lacks_start = work.bucket.is_timed() && !work.is_on_timeline();
            let lacks_duration = !lacks_start && work.span.length() == 0;
            Some((1, (usize::from(lacks_start), usize::from(lacks_duration))))
        });
    let mut lost = without_start;
    if without_duration as f64 > MAX_INSTANT_KERNEL_SHARE * kernels as f64 {
        lost += without_duration;
    }
    if lost == 0 {
        return None;
    }
    let message = format!(
        "the start or duration of {lost} of {} was recorded as 0, so the GPU's busy time is too low; record again",
        counted(kernels, "kernel")
    );
    Some(Diagnostic::warning(Code::LostKernelTimes, lost, message))
}

fn unfinished_step(view: &View) -> Option<Diagnostic> {
    if !view.leaves_out_unfinished_step() {
        return None;
    }
    let message = "left out: the work after the last whole step, since the recording ended inside the next one";
    Some(Diagnostic::note(Code::UnfinishedStep, 1, message))
}

fn unused_formulas(view: &View) -> Diagnostic {
    let unused = view.costs.user.unused(
        view.prices()
            .iter()
            .map(|price| view.trace.name(price.name)),
    );
    let names = joined(&unused, ", ");
    let message = format!(
        "no counted operator matches the formula for {names}; see {}",
        Control::OpsByName
    );
    Diagnostic::warning(Code::UnusedFormula, unused.len(), message)
}

fn work_outside_steps(view: &View) -> Diagnostic {
    let (count, time) = view.work_ids().sum(|id| {
        let work = view.work(id);
        (work.bucket.is_timed() && work.step.is_none()).then_some((1, work.span.length()))
    });
    let time = duration(micros(time));
    Diagnostic::note(
        Code::OutsideSteps,
        count,
        format!("{time} of work was launched outside any step, and is in no step's row"),
    )
}

pub(crate) fn diagnostics(view: &View, by_shape: &[OpRow], coverage: &Coverage) -> Vec<Diagnostic> {
    let mut found = input_diagnostics(view);
    found.push(Diagnostic::note(
        Code::BeforeRecording,
        view.count_in(Bucket::BeforeRecording),
        format!(
            "left out: {} launched before recording began",
            duration(coverage.before_recording_us)
        ),
    ));
    for cause in AboveRoof::ALL {
        let why = match cause {
            AboveRoof::Unexplained => {
                format!(
                    "for no known reason; check the device, and the formula with {}",
                    Control::Explain
                )
            }
            AboveRoof::Assumption => format!(
                "so an assumption overstates the work; see {}",
                Control::Explain
            ),
            AboveRoof::Algorithm => {
                "as Winograd and FFT kernels do less than the nominal arithmetic".to_owned()
            }
            AboveRoof::Cache => "by no more than the cache can supply".to_owned(),
        };
        let rows: Vec<&OpRow> = by_shape
            .iter()
            .filter(|row| row.above_roof == Some(cause.name()))
            .collect();
        let count = OpRow::count(rows.iter().copied());
        let message = format!(
            "{} ({}) above the roof, {why}",
            counted(count, "row"),
            duration(rows.iter().map(|row| row.time_us).sum())
        );
        let is_doubtful = matches!(cause, AboveRoof::Unexplained | AboveRoof::Assumption);
        found.push(if is_doubtful {
            Diagnostic::warning(Code::AboveRoof, count, message)
        } else {
            Diagnostic::note(Code::AboveRoofExplained, count, message)
        });
    }
    let without_peak: Vec<&OpRow> = by_shape
        .iter()
        .filter(|row| row.bytes.is_some() && row.floor_us.is_none())
        .collect();
    if let (Some(device), Some(row), true) =
        (view.device(), without_peak.first(), view.times_are_work())
    {
        let message = format!(
            "{} has no {} peak, so some products have no roof; add it in a device file",
            device.name,
            row.dtype.unwrap_or("such")
        );
        found.push(Diagnostic::warning(
            Code::NoPeak,
            OpRow::count(without_peak.iter().copied()),
            message,
        ));
    }
    found.retain(|diagnostic| diagnostic.count > 0);
    found.sort_by_key(|diagnostic| diagnostic.severity);
    found
}
