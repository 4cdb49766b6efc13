//! Which events to keep when only a part of a trace is selected.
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
//!
//! For a module, a range or the like, the host's events are kept if they meet the host's time in it,
//! or a launch of its work. So the ranges and frames around it stay too.

use crate::api::File;
use crate::parallel::Merge;
use crate::read::kineto::rewrite::{EventFilter, Outline};
use crate::run::View;
use crate::trace::{GpuEvent, Intervals, Label, Lookup, Span, Subject, WorkId};

/// What is selected of all runs in one file.
pub(super) struct SelectedEvents<'a> {
    file: &'a File,
    views: &'a [Option<View>],
    host_time: Intervals,
    gpu_span: Span,
    /// The correlation ids of the GPU events that are kept.
    correlations: Lookup<Label, ()>,
}

impl<'a> SelectedEvents<'a> {
    /// `None` if nothing is selected, so that every event is kept.
    pub fn new(file: &'a File, views: &'a [Option<View>]) -> Option<Self> {
        // Merging two spans gives the span that covers both.
        let mut gpu_span: Option<Span> = None;
        let mut host_spans = Vec::new();
        let mut correlations = Vec::new();
        for view in views.iter().flatten() {
            if view.selection.steps.is_none() && view.part().is_none() {
                continue;
            }
            host_spans.extend(selected_host_spans(view));
            let gpu_events = view.trace.events.gpu.ids();
            gpu_span.merge(gpu_events.fold(|span: &mut Option<Span>, id| {
                span.merge(selected_event(view, id).map(|event| event.span));
            }));
            correlations.append(&mut gpu_events.select(|id| {
                let correlation = selected_event(view, id)?.correlation?;
                Some((correlation, ()))
            }));
        }
        let host_time = Intervals::union(host_spans);
        let host_span = host_time.hull().or(gpu_span)?;
        Some(Self {
            file,
            views,
            host_time,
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

impl EventFilter for SelectedEvents<'_> {
    fn keeps(&self, event: Outline) -> bool {
        match event {
            Outline::GpuEvent(id) => self.keeps_gpu_event(id),
            Outline::LaunchFlow(correlation) => self.correlations.first(correlation).is_some(),
            Outline::OnGpu(span) => meets(span, self.gpu_span),
            Outline::OnHost(span) => {
                self.host_time.within(span) > 0 || self.host_time.has(span.start)
            }
            Outline::Timeless => true,
        }
    }
}

fn selected_host_spans(view: &View) -> Vec<Span> {
    let steps = view.links.steps.all.iter();
    let selected_steps = steps.filter(|step| view.selection.has_step(step.number));
    let all_steps = selected_steps.map(|step| step.span).reduce(Span::hull);
    if view.part().is_none() {
        return Vec::from_iter(all_steps);
    }
    let mut within = Span::ALWAYS;
    if view.selection.steps.is_some() {
        within = all_steps.unwrap_or(within);
    }
    let mut spans: Vec<Span> = view.selected_host_time(within).collect();
    for position in view.timeline_positions().iter() {
        let launched = view.work(view.work_at(position)).launched;
        spans.push(Span {
            start: launched,
            end: launched.saturating_add(1),
        });
    }
    spans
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
