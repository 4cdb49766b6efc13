//! What a reader of the results must know about how they came about.

use super::intervals::Intervals;
use super::model::{Bucket, is_compilation};
use super::{Analysis, Coverage, OpRow};
use crate::diagnostic::Diagnostic;
use crate::units::{counted, duration, joined, micros};

impl Analysis {
    /// Those that need no operator table, for commands that make none.
    pub(crate) fn input_diagnostics(&self) -> Vec<Diagnostic> {
        let (trace, model) = (&self.trace, &self.model);
        let mut found = trace.diagnostics.clone();
        let warn = Diagnostic::warning;
        if self.links.order.is_empty() {
            found.push(warn("no_operators", 1, "no operators were recorded, so there are no FLOPs or bytes; add ProfilerActivity.CPU and record_shapes=True".to_owned()));
        } else if !trace.has_shapes() {
            found.push(warn(
                "no_shapes",
                self.links.order.len(),
                "no shapes were recorded, so there are no FLOPs or bytes; set record_shapes=True".to_owned(),
            ));
        }
        if !model.times_are_work {
            found.push(warn(
                "no_device_work",
                1,
                "no GPU kernels were recorded, so times are the host's, and no rates are given".to_owned(),
            ));
        } else if let Some(why) = model.processors.iter().find_map(|processor| processor.device.as_ref().err()) {
            found.push(warn(
                "unknown_device",
                1,
                format!("{why}, so rates have no roof; name one with --device ID or --device FILE.toml"),
            ));
        }
        let compiles = trace.by_name(is_compilation);
        let compiling = Intervals::union(trace.events.ops.iter().filter(|op| compiles[op.name]).map(|op| op.span));
        found.extend(compiling.hull().map(|all| {
            let time = duration(micros(compiling.within(all)));
            warn(
                "compiling",
                1,
                format!(
                    "torch.compile spent {time} compiling during the recording, which counts as idle; warm up first"
                ),
            )
        }));
        let replays = &model.replays;
        let about = |count: usize, text: &str| format!("{}: {text}", counted(count, "graph replay"));
        found.extend([
            warn("no_capture", replays.without_capture, about(replays.without_capture, "no shapes; profile the capture, or one eager step, with record_shapes=True and pass it with --capture")),
            warn("capture_mismatch", replays.mismatched, about(replays.mismatched, "no capture has the same kernels, so no shapes; capture the same model, batch size and versions")),
            warn("capture_ambiguous", replays.ambiguous, about(replays.ambiguous, "captures of different shapes have the same kernels, so no shapes; pass only the one that was replayed")),
            Diagnostic::note("capture_matched", replays.matched, about(replays.matched, "shapes are inferred from the captured operators")),
        ]);
        let unused = self.options.costs.user.unused(model.prices.iter().map(|price| trace.name(price.name)));
        found.push(warn(
            "unused_formula",
            unused.len(),
            format!(
                "no counted operator matches the formula for {}; see `rooftrace ops --by name`",
                joined(&unused, ", ")
            ),
        ));
        let outside = || model.work.iter().filter(|work| work.bucket.is_timed() && work.step.is_none());
        let time = duration(micros(outside().map(|work| work.span.length()).sum()));
        found.push(Diagnostic::note(
            "outside_steps",
            outside().count(),
            format!("{time} of work was launched outside any step, and is in no step's row"),
        ));
        found.retain(|diagnostic| diagnostic.count > 0);
        found
    }

    pub(super) fn diagnostics(&self, by_shape: &[OpRow], coverage: &Coverage) -> Vec<Diagnostic> {
        let mut found = self.input_diagnostics();
        let early = self.model.work.iter().filter(|work| work.bucket == Bucket::BeforeRecording).count();
        found.push(Diagnostic::note(
            "before_recording",
            early,
            format!("left out: {} launched before recording began", duration(coverage.before_recording_us)),
        ));
        for (cause, why) in [
            ("unexplained", "for no known reason; check the device, and the formula with `rooftrace explain`"),
            ("assumption", "so an assumption overstates the work; see `rooftrace explain`"),
            ("algorithm", "as Winograd and FFT kernels do less than the nominal arithmetic"),
            ("cache", "by no more than the cache can supply"),
        ] {
            let rows: Vec<&OpRow> = by_shape.iter().filter(|row| row.above_roof == Some(cause)).collect();
            let message = format!(
                "{} ({}) above the roof, {why}",
                counted(rows.len(), "row"),
                duration(rows.iter().map(|row| row.time_us).sum())
            );
            let is_doubtful = matches!(cause, "unexplained" | "assumption");
            found.push(if is_doubtful {
                Diagnostic::warning("above_roof", rows.len(), message)
            } else {
                Diagnostic::note("above_roof_explained", rows.len(), message)
            });
        }
        let without_peak: Vec<&OpRow> =
            by_shape.iter().filter(|row| row.bytes.is_some() && row.floor_us.is_none()).collect();
        if let (Some(device), Some(row), true) = (self.model.device(), without_peak.first(), self.model.times_are_work)
        {
            let message = format!(
                "{} has no {} peak, so some products have no roof; add it in a device file",
                device.name,
                row.dtype.unwrap_or("such")
            );
            found.push(Diagnostic::warning("no_peak", without_peak.len(), message));
        }
        found.retain(|diagnostic| diagnostic.count > 0);
        found.sort_by_key(|diagnostic| diagnostic.severity);
        found
    }
}
