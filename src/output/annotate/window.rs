//! Which events a trace narrowed to some steps keeps.

use crate::api::File;
use crate::parallel::Merge;
use crate::read::{Anchor, event_ranges, outline};
use crate::run::View;
use crate::trace::{Label, Lookup, Span, Subject};
use std::ops::Range;

pub(super) struct Window<'a> {
    file: &'a File,
    views: &'a [Option<View>],
    host: Span,
    /// The device runs the same steps later.
    device: Span,
    launches: Lookup<Label, ()>,
}

impl<'a> Window<'a> {
    pub fn new(file: &'a File, views: &'a [Option<View>]) -> Option<Self> {
        let mut host = None;
        let mut device = None;
        let mut launches = Vec::new();
        for view in views
            .iter()
            .flatten()
            .filter(|view| view.selection.steps.is_some())
        {
            let steps = view
                .links
                .steps
                .all
                .iter()
                .filter(|step| view.selection.has_step(step.number));
            steps.for_each(|step| host.merge(Some(step.span)));
            let gpu = &view.trace.events.gpu;
            let kept = |id| view.work(id).bucket.is_timed().then(|| gpu.get(id));
            device.merge(gpu.ids().sum(|id| Some(kept(id).map(|event| event.span))));
            launches.append(&mut gpu.ids().select(|id| Some((kept(id)?.correlation?, ()))));
        }
        Some(Self {
            file,
            views,
            host: host?,
            device: device.or(host)?,
            launches: Lookup::new(launches),
        })
    }

    fn is_timed(&self, event: Subject) -> bool {
        let (run, event) = self.file.place(event);
        self.views[run]
            .as_ref()
            .zip(event.gpu())
            .is_some_and(|(view, id)| view.work(id).bucket.is_timed())
    }

    /// `subjects` are in the order of their anchors.
    pub fn kept_events(&self, text: &[u8], subjects: &[(Anchor, Subject)]) -> Vec<Range<usize>> {
        let is_kept = |range: &Range<usize>| {
            let next =
                subjects.get(subjects.partition_point(|(anchor, _)| anchor.offset() < range.start));
            if let Some(&(_, event @ Subject::Gpu(_))) =
                next.filter(|(anchor, _)| anchor.offset() < range.end)
            {
                return self.is_timed(event);
            }
            let event = outline(&text[range.clone()]);
            let meets = |window: Span| {
                event
                    .span
                    .is_none_or(|span| span.overlap(window) > 0 || window.contains(span))
            };
            match event.launch {
                Some(launch) => self.launches.first(launch).is_some(),
                None => meets(if event.on_device {
                    self.device
                } else {
                    self.host
                }),
            }
        };
        event_ranges(text).filter(is_kept).collect()
    }
}
