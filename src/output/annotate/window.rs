//! Which events to keep when only some steps of a trace are selected.
//!
//! One cut in time would not do, because the GPU runs a step later than the host launches it:
//!
//! ```text
//! host   | step 2 | step 3 | step 4 |
//! GPU          | step 2 | step 3 | step 4 |
//! ```
//!
//! For step 3, the host's events are kept if they meet the host's step 3. A GPU event is kept if
//! the selection holds it, and so is the arrow from its launch. Ranges and waits on a GPU's rows
//! are kept if they meet the time from the first to the last of the kept GPU events.

use crate::api::File;
use crate::parallel::Merge;
use crate::read::kineto::rewrite::{EventFilter, Outline};
use crate::run::View;
use crate::trace::{GpuEvent, Label, Lookup, Span, Subject, WorkId};

/// The selected steps of all runs in one file.
pub(super) struct StepWindow<'a> {
    file: &'a File,
    views: &'a [Option<View>],
    host_span: Span,
    gpu_span: Span,
    /// The correlation ids of the GPU events that are kept.
    correlations: Lookup<Label, ()>,
}

impl<'a> StepWindow<'a> {
    /// `None` if no steps are selected, so that every event is kept.
    pub fn new(file: &'a File, views: &'a [Option<View>]) -> Option<Self> {
        // Merging two spans gives the span that covers both.
        let mut host_span: Option<Span> = None;
        let mut gpu_span: Option<Span> = None;
        let mut correlations = Vec::new();
        for view in views.iter().flatten() {
            if view.selection.steps.is_none() {
                continue;
            }
            for step in view.links.steps.all.iter() {
                if view.selection.has_step(step.number) {
                    host_span.merge(Some(step.span));
                }
            }
            let gpu_events = view.trace.events.gpu.ids();
            gpu_span.merge(gpu_events.fold(|span: &mut Option<Span>, id| {
                span.merge(selected_event(view, id).map(|event| event.span));
            }));
            correlations.append(&mut gpu_events.select(|id| {
                let correlation = selected_event(view, id)?.correlation?;
                Some((correlation, ()))
            }));
        }
        let host_span = host_span?;
        Some(Self {
            file,
            views,
            host_span,
            gpu_span: gpu_span.unwrap_or(host_span),
            correlations: Lookup::new(correlations),
        })
    }

    /// `id` counts the GPU events of the whole file.
    fn keeps_gpu_event(&self, id: WorkId) -> bool {
        let (run, event_in_run) = self.file.place(Subject::Gpu(id));
        match (&self.views[run], event_in_run) {
            (Some(view), Subject::Gpu(id)) => is_selected(view, id),
            _ => false,
        }
    }
}

impl EventFilter for StepWindow<'_> {
    fn keeps(&self, event: Outline) -> bool {
        match event {
            Outline::GpuEvent(id) => self.keeps_gpu_event(id),
            Outline::LaunchFlow(correlation) => self.correlations.first(correlation).is_some(),
            Outline::OnGpu(span) => meets(span, self.gpu_span),
            Outline::OnHost(span) => meets(span, self.host_span),
            Outline::Timeless => true,
        }
    }
}

/// Whether a GPU event is in the selection, and has a place on the timeline.
fn is_selected(view: &View, id: WorkId) -> bool {
    view.work(id).bucket.is_timed()
}

fn selected_event(view: &View, id: WorkId) -> Option<GpuEvent> {
    is_selected(view, id).then(|| view.trace.events.gpu.get(id))
}

/// Whether an event shares some time with the window, or is an instant inside it.
fn meets(event: Span, window: Span) -> bool {
    event.overlap(window) > 0 || window.contains(event)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_instant_at_the_edge_is_kept_but_the_step_before_is_not() {
        let window = Span { start: 10, end: 20 };
        assert!(meets(Span::at(10), window));
        assert!(meets(Span { start: 5, end: 11 }, window));
        assert!(!meets(Span { start: 0, end: 10 }, window));
    }
}
