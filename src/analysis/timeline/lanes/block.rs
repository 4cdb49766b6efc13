//! One bar in a lane of the timeline chart.

use crate::link::Collective;
use crate::names::Family;
use crate::run::{CallId, Phase, View};
use crate::trace::{Span, WorkId};

/// What a block stands for, which decides its colour.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum BlockKind {
    /// Compute of one family.
    Work(Family),
    Communication,
    /// A copy between host and device, or between devices.
    Transfer,
    /// The phase itself, or an operator that the host runs during the phase.
    Phase(Phase),
    /// The host waits for the device.
    Waiting,
    /// The device was busy with work that the trace does not time. Spans leave this time out.
    LeftOut,
    /// The device is idle.
    Gap,
    /// Work or launches of the step before or after the one that is drawn.
    OtherStep,
}

/// What a block can tell more about.
#[derive(Clone, Copy)]
pub(super) enum Subject<'a> {
    Nothing,
    Work(&'a View, WorkId),
    Collective(&'a View, WorkId, &'a Collective),
}

/// A kernel, an operator, a phase or the like, or several short ones merged.
#[derive(Clone, Copy)]
pub(crate) struct Block<'a> {
    /// When it ran, in nanoseconds from the start of the drawing.
    pub span: Span,
    pub kind: BlockKind,
    pub name: &'a str,
    /// The call that the work belongs to. Only the shown rank's blocks have one.
    pub call: Option<CallId>,
    /// How many events it stands for, which is more than one where short blocks were merged.
    pub events: u32,
    pub(super) subject: Subject<'a>,
}

impl<'a> Block<'a> {
    /// A block for one event that belongs to no call. `span` counts from the start of the drawing.
    pub(super) fn new(span: Span, kind: BlockKind, name: &'a str) -> Self {
        Self {
            span,
            kind,
            name,
            call: None,
            events: 1,
            subject: Subject::Nothing,
        }
    }
}

/// The part of `span` that is inside `window`, counted from the window's start. Returns `None` if
/// that part has no length.
pub(super) fn relative_to(window: Span, span: Span) -> Option<Span> {
    let part = span.clipped(window).shifted(-window.start);
    (part.length() > 0).then_some(part)
}
