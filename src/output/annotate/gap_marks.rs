//! A track under each GPU that marks its idle gaps, each with its cause and place.

use super::counters::process_id;
use crate::analysis::host::gaps;
use crate::read::kineto::rewrite::GapMark;
use crate::run::View;

/// Only the longest gaps are marked, so that viewers stay quick.
const MAX_MARKS: usize = 2_000;
/// A shorter gap is the usual one between two kernels.
const MIN_MARKED_GAP_US: f64 = 10.0;

/// The marks of all runs in a file, each for its busiest GPU.
pub(super) fn gap_marks(views: &[Option<View>]) -> Vec<GapMark> {
    let mut marks = Vec::new();
    for view in views.iter().flatten().filter(|view| view.on_gpu()) {
        let process = process_id(view, view.processor(view.main_processor()));
        let (mut rows, _) = gaps(view, Some(MAX_MARKS));
        rows.retain(|row| row.time_us >= MIN_MARKED_GAP_US);
        rows.sort_by_key(|row| row.span);
        for row in rows {
            marks.push(GapMark {
                process: process.clone(),
                span: row.span.shifted(view.gpu_clock_offset),
                cause: row.cause,
                place: row.place,
            });
        }
    }
    marks
}
