//! Diagnostics about roofs, the hardware's limits against which rates are judged: roofs that are
//! missing, and operators that seem to beat theirs.

use crate::analysis::{AboveRoof, OpRow};
use crate::control::Control;
use crate::diagnostic::{Code, Diagnostic};
use crate::run::View;
use crate::units::{counted, duration};

/// Warns if nothing has a roof, because no work was timed or because the device is unknown.
pub(super) fn missing_roof(view: &View) -> Option<Diagnostic> {
    if !view.times_measure_real_work() {
        let message =
            "no GPU kernels were recorded, so times are the host's, and no rates are given";
        return Some(Diagnostic::warning(Code::NoDeviceWork, 1, message));
    }
    let why_unknown = view
        .processors()
        .iter()
        .find_map(|processor| processor.device.as_ref().err())?;
    let message = format!(
        "{why_unknown}, so rates have no roof; name one with {}",
        Control::DeviceIdOrFile
    );
    Some(Diagnostic::warning(Code::UnknownDevice, 1, message))
}

/// Warns if the user chose the peaks of another device than the one that ran the trace.
pub(super) fn device_mismatch(view: &View) -> Option<Diagnostic> {
    let processor = view.processor(view.main_processor());
    let message = format!(
        "the trace ran on {}, but the peaks are those of {}, so MFU and shares of the roof say \
         nothing about its kernels, and no fixes for kernels are given; leave out {}",
        processor.other_real_device.as_ref()?,
        view.device()?.name,
        Control::Device
    );
    Some(Diagnostic::warning(Code::DeviceMismatch, 1, message))
}

/// Warns if the device is known, but lacks a peak for the dtype of some operators.
pub(super) fn missing_peak(view: &View, by_shape: &[OpRow]) -> Option<Diagnostic> {
    let device = view.device()?;
    if !view.times_measure_real_work() {
        return None;
    }
    // On a known device, a row with a cost can lack a roof only for want of a peak.
    let rows_without_peak: Vec<&OpRow> = by_shape
        .iter()
        .filter(|row| row.bytes.is_some() && row.floor_us.is_none())
        .collect();
    let dtype = rows_without_peak.first()?.dtype.unwrap_or("such");
    let message = format!(
        "{} has no {dtype} peak, so some matmuls have no roof; add it in a device file",
        device.name
    );
    let count = OpRow::count_before_merging(rows_without_peak);
    Some(Diagnostic::warning(Code::NoPeak, count, message))
}

/// Counts the rows that are faster than their roof, with one diagnostic for each possible cause.
pub(super) fn rows_above_roof(by_shape: &[OpRow]) -> Vec<Diagnostic> {
    let mut found = Vec::new();
    for cause in AboveRoof::ALL {
        let rows: Vec<&OpRow> = by_shape
            .iter()
            .filter(|row| row.above_roof == Some(cause.name()))
            .collect();
        let time_us = rows.iter().map(|row| row.time_us).sum();
        let count = OpRow::count_before_merging(rows);
        let message = format!(
            "{} ({}) above the roof, {}",
            counted(count, "row"),
            duration(time_us),
            cause_in_words(cause)
        );
        found.push(match cause {
            // These causes cast doubt on the figures. The others are real effects.
            AboveRoof::Unexplained | AboveRoof::Assumption => {
                Diagnostic::warning(Code::AboveRoof, count, message)
            }
            AboveRoof::Algorithm | AboveRoof::Cache => {
                Diagnostic::note(Code::AboveRoofExplained, count, message)
            }
        });
    }
    found
}

fn cause_in_words(cause: AboveRoof) -> String {
    match cause {
        AboveRoof::Unexplained => format!(
            "for no known reason; check the device, and the formula with {}",
            Control::Explain
        ),
        AboveRoof::Assumption => format!(
            "so an assumption overstates the work; see {}",
            Control::Explain
        ),
        AboveRoof::Algorithm => {
            "as Winograd and FFT kernels do less than the nominal arithmetic".to_owned()
        }
        AboveRoof::Cache => "by no more than the cache can supply".to_owned(),
    }
}
