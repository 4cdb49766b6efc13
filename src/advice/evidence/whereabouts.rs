//! Says where the host was during some gaps, and where a sync was made.

use crate::advice::location::Location;
use crate::analysis::host::gaps::largest;
use crate::analysis::host::table::{HostTime, TimeByCause, place_title};
use crate::names::Tag;
use crate::parallel::Merge;
use crate::run::host::{Doing, HostSweep, SyncCall};
use crate::run::{HostCause, View};
use crate::trace::{FastIndexMap, NameId, Span, WorkId};
use crate::units::shortened;

/// A name in a finding's place is cut to this many characters.
const MAX_NAME_LENGTH: usize = 120;

/// Where the host spent most of some gaps.
pub(crate) struct Whereabouts {
    /// The function, operator or range, as people read it. It is `None` outside all of them.
    pub title: Option<String>,
    /// The share of the gaps' time that the host spent there.
    pub share: f64,
    /// The longest stay there.
    pub location: Location,
    by_cause: TimeByCause,
}

/// The time in one place and range, and its longest slice.
#[derive(Default)]
struct Stay {
    time: HostTime,
    longest: Option<(Span, Doing)>,
}

impl Stay {
    fn total(&self) -> i64 {
        self.time.all.iter().sum()
    }

    fn note(&mut self, slice: Option<(Span, Doing)>) {
        let length = |slice: Option<(Span, Doing)>| slice.map(|(span, _)| span.length());
        if length(slice) > length(self.longest) {
            self.longest = slice;
        }
    }
}

impl Merge for Stay {
    fn merge(&mut self, later: Self) {
        self.time.merge(later.time);
        self.note(later.longest);
    }
}

impl Whereabouts {
    /// The `spans` must be in order, and must not overlap.
    pub fn of(view: &View, sweep: &HostSweep, spans: &[Span]) -> Option<Self> {
        type Stays = FastIndexMap<(Option<NameId>, Option<NameId>), Stay>;
        let stays = sweep.fold_watched(spans, |stays: &mut Stays, _, slice| {
            let stay = stays
                .entry((slice.doing.place, slice.doing.range))
                .or_default();
            stay.time.add(&slice);
            stay.note(Some((slice.span, slice.doing)));
        });
        let mut by_cause = TimeByCause::default();
        for stay in stays.values() {
            by_cause.merge(stay.time.all);
        }
        let total: i64 = by_cause.iter().sum();
        let place = largest(
            stays
                .iter()
                .map(|(&(place, _), stay)| (place, stay.total())),
        )?;
        let range = largest(
            stays
                .iter()
                .map(|(&(_, range), stay)| (range, stay.total())),
        )?;

        let mut in_place = Stay::default();
        let mut in_range = 0;
        for ((its_place, its_range), stay) in stays {
            if its_range == range {
                in_range += stay.total();
            }
            if its_place == place {
                in_place.merge(stay);
            }
        }
        let (span, doing) = in_place.longest?;
        let location = Location::of_host(view, &doing, span.start);

        // Where many operators share the time, the range around them says more than the longest.
        let is_scattered = location.frame.is_none() && 2 * in_place.total() < total;
        let (title, time) = if is_scattered && range.is_some() && 2 * in_range > total {
            (Some(place_title(view, range, None)), in_range)
        } else {
            (
                place.map(|_| in_place.time.title_of(view, place)),
                in_place.total(),
            )
        };
        Some(Self {
            title: title.map(|title| shortened(&title, MAX_NAME_LENGTH)),
            share: time as f64 / total.max(1) as f64,
            location,
            by_cause,
        })
    }

    /// Whether one cause has over half of the gaps' time.
    pub fn is_mostly(&self, cause: HostCause) -> bool {
        2 * self.by_cause[cause as usize] > self.by_cause.iter().sum()
    }

    /// Adds the place to some words, as in "garbage collection in forward (model.py:88)".
    pub fn after(&self, words: &str) -> String {
        match &self.title {
            Some(title) if self.share > 0.5 => format!("{words} in {title}"),
            Some(title) => format!("{words}, chiefly in {title}"),
            None => words.to_owned(),
        }
    }
}

/// The name of the operator that launched a GPU event, or else the title of its kernel.
pub(crate) fn name_of_work(view: &View, work: WorkId) -> String {
    let mut name = view.kernel_title(view.trace.events.gpu.get(work).name);
    if let Some(call) = view.work(work).call {
        let price = view.price(view.call(call).price);
        if !price.is_kernel && Tag::LibraryOp.fits(view.trace.name(price.name)) {
            name = view.trace.name(price.name);
        }
    }
    shortened(name, MAX_NAME_LENGTH)
}

/// Where a sync was made.
pub(crate) fn location_of_sync(view: &View, sweep: &HostSweep, sync: SyncCall) -> Location {
    let in_call = Whereabouts::of(view, sweep, &[sync.span]);
    let mut location = in_call.map(|found| found.location).unwrap_or_default();
    // Without any operators, the API call is all that is known of the sync.
    if view.trace.events.operators.len() == 0 {
        location.operator = Some(view.trace.name(sync.name).to_owned());
    }
    location
}

/// Such as `aten::item in forward (model.py:88)`.
pub(crate) fn sync_in_words(location: &Location) -> String {
    let call = location.operator.as_deref().unwrap_or("synchronize()");
    let innermost_module = location
        .module
        .as_deref()
        .and_then(|path| path.rsplit('/').next());
    let place = location
        .function_in_words()
        .or(innermost_module.map(str::to_owned));
    match place {
        Some(place) => format!("{call} in {}", shortened(&place, MAX_NAME_LENGTH)),
        None => call.to_owned(),
    }
}
