//! `rooftrace host`: the host's time by place, cause, operator or module.

use crate::names::{Tag, frame_in_words, module_class, module_title, without_engine};
use crate::parallel::Merge;
use crate::run::View;
use crate::run::host::{Doing, HostCause, HostSweep, Slice};
use crate::table::table_row;
use crate::trace::{FastIndexMap, Id, NameId, Span};
use crate::units::micros;
use crate::vocabulary::vocabulary;
use serde::Serialize;

vocabulary! {
    /// What one row of the host's table stands for.
    #[derive(Default)]
    #[non_exhaustive]
    pub enum HostGroupBy {
        /// The innermost function of the user's code or, without Python frames, the outermost
        /// operator.
        #[default]
        Place = "place",
        /// What the host was doing, such as running Python or launching kernels.
        Cause = "cause",
        /// The outermost operator.
        Operator = "operator",
        /// The innermost module.
        Module = "module",
    }
}

table_row! {
    /// The host's time in one place, cause, operator or module.
    #[derive(Clone, Debug, Serialize)]
    pub(crate) struct HostRow {
        /// The name as it was recorded. A frame's has its file, line and function.
        pub name: String,
        /// The cause of most of `idle_us` or, without any, of most of `host_us`.
        pub cause: &'static str,
        /// How often the frame, operator or range was entered. It is `None` for other rows.
        pub calls: Option<u64>,
        /// All of the row's time that is not waiting.
        pub host_us: f64,
        /// The part of `host_us` in which the GPU was idle, and its next work not yet launched.
        pub idle_us: f64,
        /// The time in which the host was blocked on the GPU or on another rank.
        pub waiting_us: f64,
        /// The name as people read it, such as `BertLayer.forward (modeling_bert.py:364)`.
        #[serde(skip)]
        pub(crate) title: String,
    }
}

/// Nanoseconds for each [`HostCause`].
pub(crate) type TimeByCause = [i64; HostCause::ALL.len()];

/// The cause with the most time, or the first of them in a tie. It is `None` without any time.
pub(crate) fn main_cause(times: &TimeByCause) -> Option<HostCause> {
    let with_time = HostCause::ALL
        .into_iter()
        .filter(|&cause| times[cause as usize] > 0);
    with_time.rev().max_by_key(|&cause| times[cause as usize])
}

/// The sums of one row.
#[derive(Clone, Default)]
pub(crate) struct HostTime {
    pub all: TimeByCause,
    /// The part of `all` for which the GPU waited.
    pub idle: TimeByCause,
    /// The frame of the module in which the row's time was first seen.
    module_frame: Option<NameId>,
    /// The frame of the module in which it was last seen.
    last_module_frame: Option<NameId>,
}

impl Merge for HostTime {
    fn merge(&mut self, later: Self) {
        self.all.merge(later.all);
        self.idle.merge(later.idle);
        self.module_frame = self.module_frame.or(later.module_frame);
        self.last_module_frame = later.last_module_frame.or(self.last_module_frame);
    }
}

impl HostTime {
    #[inline]
    pub fn add(&mut self, slice: &Slice) {
        let cause = slice.doing.cause;
        self.all[cause as usize] += slice.span.length();
        if slice.watched.is_some() && cause != HostCause::Waiting {
            self.idle[cause as usize] += slice.span.length();
        }
        self.module_frame = self.module_frame.or(slice.doing.module_of_place);
        self.last_module_frame = slice.doing.module_of_place;
    }

    pub fn cause(&self) -> HostCause {
        let mut working = self.all;
        working[HostCause::Waiting as usize] = 0;
        main_cause(&self.idle)
            .or(main_cause(&working))
            .unwrap_or(HostCause::Waiting)
    }

    /// The place as people read it. A function called `forward` gets its module's class, if it was
    /// first and last seen in one class.
    pub fn title_of(&self, view: &View, place: Option<NameId>) -> String {
        let class_of = |frame: Option<NameId>| Some(module_class(view.trace.name(frame?)));
        let class = class_of(self.module_frame)
            .filter(|&class| Some(class) == class_of(self.last_module_frame));
        place_title(view, place, class)
    }

    fn into_row(self, name: String, title: String, calls: Option<u64>) -> HostRow {
        let waiting = self.all[HostCause::Waiting as usize];
        HostRow {
            name,
            cause: self.cause().name(),
            calls,
            host_us: micros(self.all.iter().sum::<i64>() - waiting),
            idle_us: micros(self.idle.iter().sum()),
            waiting_us: micros(waiting),
            title,
        }
    }
}

const NO_PLACE: &str = "(outside any operator)";

/// A place by its recorded name.
pub(crate) fn place_name(view: &View, place: Option<NameId>) -> &str {
    place.map_or(NO_PLACE, |name| view.trace.name(name))
}

/// A place as people read it.
pub(crate) fn place_title(view: &View, place: Option<NameId>, class: Option<&str>) -> String {
    let name = place_name(view, place);
    frame_in_words(name, class).unwrap_or_else(|| without_engine(name).to_owned())
}

/// The host's time by the name that `name_of` gives each slice. `idle` is when the GPU waited.
pub(crate) fn time_by_name(
    view: &View,
    idle: &[Span],
    name_of: impl Fn(&Doing) -> Option<NameId> + Sync,
) -> FastIndexMap<Option<NameId>, HostTime> {
    HostSweep::new(view).fold(
        view.host_window(),
        idle,
        |sums: &mut FastIndexMap<_, HostTime>, slice| {
            sums.entry(name_of(&slice.doing)).or_default().add(&slice);
        },
    )
}

/// When the GPU waited for the host. A run on a CPU has no such time.
pub(crate) fn idle_spans(view: &View) -> Vec<Span> {
    if view.on_gpu() {
        view.idle_for_host()
    } else {
        Vec::new()
    }
}

/// The rows, with those that the GPU waited for longest first.
pub(crate) fn host_table(view: &View, by: HostGroupBy) -> Vec<HostRow> {
    let idle = idle_spans(view);
    let times = match by {
        HostGroupBy::Place => time_by_name(view, &idle, |doing| doing.place),
        HostGroupBy::Cause => time_by_name(view, &idle, |_| None),
        HostGroupBy::Operator => time_by_name(view, &idle, |doing| doing.outermost_operator),
        HostGroupBy::Module => time_by_name(view, &idle, |doing| module_of(view, doing)),
    };
    let mut rows = match by {
        HostGroupBy::Cause => times.values().flat_map(rows_of_causes).collect(),
        _ => named_rows(view, by, times),
    };
    sort_rows(&mut rows);
    rows
}

pub(crate) fn sort_rows(rows: &mut [HostRow]) {
    rows.sort_by(|a, b| {
        b.idle_us
            .total_cmp(&a.idle_us)
            .then(b.host_us.total_cmp(&a.host_us))
            .then_with(|| a.name.cmp(&b.name))
    });
}

/// A backward operator has the module of its forward operator.
fn module_of(view: &View, doing: &Doing) -> Option<NameId> {
    let stacks = &view.links.stacks;
    if let Some(module) = doing.operator.and_then(|op| stacks.module(op)) {
        return Some(stacks.paths.innermost(module));
    }
    // Without Python frames, the user's ranges stand in for modules.
    let range = doing.range.filter(|_| view.trace.events.frames.is_empty());
    doing.module_frame.or(range)
}

fn rows_of_causes(time: &HostTime) -> Vec<HostRow> {
    let mut rows = Vec::new();
    for cause in HostCause::ALL {
        let mut of_cause = HostTime::default();
        of_cause.all[cause as usize] = time.all[cause as usize];
        of_cause.idle[cause as usize] = time.idle[cause as usize];
        if time.all[cause as usize] > 0 {
            rows.push(of_cause.into_row(
                cause.name().to_owned(),
                cause.in_words().to_owned(),
                None,
            ));
        }
    }
    rows
}

pub(crate) fn named_rows(
    view: &View,
    by: HostGroupBy,
    times: impl IntoIterator<Item = (Option<NameId>, HostTime)>,
) -> Vec<HostRow> {
    let calls = calls_by_name(view, by);
    let mut rows = Vec::new();
    for (name, time) in times {
        let (recorded_name, title) = if by == HostGroupBy::Module {
            let title = name.map_or("(outside any module)", |name| {
                module_title(view.trace.name(name))
            });
            (title, title.to_owned())
        } else {
            (place_name(view, name), time.title_of(view, name))
        };
        let count = name.and_then(|name| calls.get(&name)).copied();
        rows.push(time.into_row(recorded_name.to_owned(), title, count));
    }
    rows
}

/// How often each name was entered in the selected steps. Of the operators, only the outermost count.
fn calls_by_name(view: &View, by: HostGroupBy) -> FastIndexMap<NameId, u64> {
    type Counts = FastIndexMap<NameId, u64>;
    let window = view.host_window();
    let count = |counts: &mut Counts, name: NameId, span: Span| {
        if view
            .selected_host_time(span.clipped(window))
            .next()
            .is_some()
        {
            *counts.entry(name).or_default() += 1;
        }
    };
    let events = &view.trace.events;
    let mut counts = events.ops.ids().fold(|counts: &mut Counts, id| {
        let is_range = id.index() >= events.operators.end;
        if is_range || view.links.tree.parent(id).is_none() {
            let op = events.ops.get(id);
            count(counts, op.name, op.span);
        }
    });
    let tag = if by == HostGroupBy::Module {
        Tag::ModuleFrame
    } else {
        Tag::UserFrame
    };
    let is_counted = tag.among(&view.trace);
    counts.merge(events.frames.ids().fold(|counts: &mut Counts, id| {
        if is_counted[events.frames.get(id).name] {
            let frame = events.frames.get(id);
            count(counts, frame.name, frame.span);
        }
    }));
    counts
}

impl HostRow {
    /// Whether the row holds the time that no frame, operator or range covers.
    pub fn is_without_place(&self) -> bool {
        self.name == NO_PLACE
    }
}
