//! Each step's time by phase, and by the user's own ranges.

use crate::link::StepId;
use crate::names::Tag;
use crate::parallel::Merge;
use crate::run::{Phase, Processor, Share, View};
use crate::table::table_row;
use crate::trace::{FastIndexMap, Intervals, NameId, Span, WorkId};
use crate::units::{micros, ratio};
use serde::Serialize;

/// Of the user's ranges, those with the most time.
const MOST_RANGES: usize = 16;

table_row! {
    /// One phase or range on the busiest device, in one step or in the mean one.
    #[derive(Clone, Debug, Default, Serialize)]
    #[non_exhaustive]
    pub struct PhaseRow {
        /// From the trace's own metadata.
        pub rank: Option<u64>,
        /// `None` for the mean, and where no steps were found.
        pub step: Option<u64>,
        /// `data`, `forward`, `backward` or `optimizer`, which hold all work once; or the name of a range.
        pub phase: String,
        /// It is a range, and so overlaps the phases.
        pub is_range: bool,
        /// The host's time in it, less its waits for the device or, on a CPU, for collectives.
        pub host_us: f64,
        /// Of the work launched in it, without communication and host copies.
        pub time_us: f64,
        /// The device is idle while the host is in it.
        pub idle_us: f64,
        /// Of the collectives launched in it.
        pub communication_us: f64,
        /// The mean time from a launch to its kernel, which is how far the host runs ahead.
        pub lead_us: Option<f64>,
        /// Kernels and copies or, on a CPU, stretches of operators.
        pub launches: f64,
        /// How many collectives.
        pub collectives: f64,
        /// The least traffic of its modeled work; `None` without any.
        pub bytes: Option<f64>,
        /// The FLOPs of its modeled products.
        pub matmul_flops: Option<f64>,
    }
}

/// The four phases, and then the ranges.
pub(crate) struct Parts<'a> {
    view: &'a View,
    ranges: Vec<(NameId, Intervals)>,
}

#[derive(Clone, Copy, Default)]
struct Sums {
    time: i64,
    lead: f64,
    launches: u64,
    costs: Option<[f64; 2]>,
    communication: i64,
    collectives: u64,
}

impl Merge for Sums {
    fn merge(&mut self, later: Self) {
        self.time += later.time;
        self.lead += later.lead;
        self.launches += later.launches;
        self.costs.merge(later.costs);
        self.communication += later.communication;
        self.collectives += later.collectives;
    }
}

impl<'a> Parts<'a> {
    pub fn new(view: &'a View) -> Self {
        let trace = &view.trace;
        let not_users = [
            Tag::FrameworkRange,
            Tag::EngineIteration,
            Tag::CompiledGraph,
            Tag::Compilation,
            Tag::DataLoading,
        ];
        let is_users = trace.by_name(|name| {
            !not_users.iter().any(|tag| tag.fits(name))
                && !trace.metadata.recording.modules.contains_key(name)
        });
        let spans =
            trace
                .events
                .annotations
                .fold(|spans: &mut FastIndexMap<NameId, Vec<Span>>, id| {
                    if is_users[trace.op(id).name] {
                        spans
                            .entry(trace.op(id).name)
                            .or_default()
                            .push(trace.op(id).span);
                    }
                });
        let mut ranges: Vec<(NameId, Vec<Span>)> = spans.into_iter().collect();
        ranges
            .sort_by_cached_key(|(_, spans)| -spans.iter().map(|span| span.length()).sum::<i64>());
        ranges.truncate(MOST_RANGES);
        ranges.sort_by_key(|(_, spans)| spans[0].start);
        Self {
            view,
            ranges: ranges
                .into_iter()
                .map(|(name, spans)| (name, Intervals::union(spans)))
                .collect(),
        }
    }

    /// The places of those that hold what is launched at `time`, in `stage`.
    fn holding(&self, stage: Phase, time: i64) -> impl Iterator<Item = usize> {
        let ranges = self
            .ranges
            .iter()
            .zip(Phase::ALL.len()..)
            .filter(move |((_, during), _)| during.has(time));
        [stage as usize]
            .into_iter()
            .chain(ranges.map(|(_, place)| place))
    }

    pub fn holding_work(&self, work: WorkId) -> impl Iterator<Item = usize> {
        self.holding(self.view.stage_of(work), self.view.work(work).launched)
    }

    pub fn len(&self) -> usize {
        Phase::ALL.len() + self.ranges.len()
    }

    pub fn name(&self, place: usize) -> String {
        let Some(range) = place.checked_sub(Phase::ALL.len()) else {
            return Phase::ALL[place].name().to_owned();
        };
        let name = self.view.trace.name(self.ranges[range].0);
        if Phase::ALL.iter().any(|&stage| name == stage) {
            format!("{name} (range)")
        } else {
            name.to_owned()
        }
    }

    /// `measure` gives an amount during some intervals, or during all time.
    fn during(&self, place: usize, measure: impl Fn(Option<&Intervals>) -> i64) -> i64 {
        let stages = &self.view.phases;
        match Phase::ALL.get(place) {
            Some(Phase::Forward) => {
                measure(None)
                    - Phase::ALL
                        .iter()
                        .filter_map(|&stage| stages.time_in(stage))
                        .map(|it| measure(Some(it)))
                        .sum::<i64>()
            }
            Some(&stage) => measure(stages.time_in(stage)),
            None => measure(Some(&self.ranges[place - Phase::ALL.len()].1)),
        }
    }

    fn sums(&self) -> FastIndexMap<(StepId, usize), Sums> {
        let view = self.view;
        let main = self.view.main_processor();
        let mut sums = view
            .work_ids()
            .fold(|sums: &mut FastIndexMap<_, Sums>, id| {
                let work = view.work(id);
                let (Some(step), Some(call), true) = (work.step, work.call, work.processor == main)
                else {
                    return;
                };
                let call = view.call(call);
                let time = work.span.length();
                let costs = view.cost(&call).map(Share::whole).map(|whole| {
                    [whole.bytes, whole.matmul_flops].map(|count| {
                        count as f64 * ratio(time as f64, call.time as f64).unwrap_or(0.0)
                    })
                });
                let own = Sums {
                    time,
                    lead: (work.span.start - work.launched).max(0) as f64,
                    launches: 1,
                    costs,
                    ..Sums::default()
                };
                self.holding_work(id)
                    .for_each(|place| sums.entry((step, place)).or_default().merge(own));
            });
        for call in view.collectives() {
            let Some(step) = view.links.steps.at(call.launched) else {
                continue;
            };
            let own = Sums {
                communication: call.span.length(),
                collectives: 1,
                ..Sums::default()
            };
            let places = self.holding(view.phases.at(call.launched), call.launched);
            places.for_each(|place| sums.entry((step, place)).or_default().merge(own));
        }
        sums
    }

    /// When the host could do nothing but wait.
    fn blocked(&self, processor: &Processor) -> Intervals {
        let trace = &self.view.trace;
        let launches = &self.view.trace.events.launches;
        if !self.view.on_gpu() {
            let calls = self.view.collectives().iter();
            return Intervals::union(
                calls
                    .flat_map(|call| processor.compute.gaps_in(call.span))
                    .collect(),
            );
        }
        let [syncs, launches_work] = [Tag::SyncCall, Tag::Launch].map(|tag| tag.among(trace));
        let waits = launches.ids().select(|id| {
            const FULL_QUEUE_NS: i64 = 100_000;
            let call = launches.get(id);
            let is_held_back = launches_work[call.name] && call.span.length() > FULL_QUEUE_NS;
            (syncs[call.name] || is_held_back).then_some(call.span)
        });
        Intervals::union(
            waits
                .into_iter()
                .flat_map(|span| processor.busy.parts_in(span))
                .collect(),
        )
    }

    /// For each step, the phases with any time, and the ranges with work or 1% of the host's time.
    pub fn rows(&self) -> Vec<PhaseRow> {
        let view = self.view;
        let sums = self.sums();
        let processor = view.processor(view.main_processor());
        let blocked = self.blocked(processor);
        let recorded = host_extent(view).or(processor.window).unwrap_or_default();
        let row = |(step, on_device): (StepId, Span), place: usize| {
            let sums = sums.get(&(step, place)).copied().unwrap_or_default();
            let on_host = view.links.steps.all[step].span.clipped(recorded);
            let working = |span: Span| span.length() - blocked.within(span);
            let host = self.during(place, |during| {
                during.map_or(working(on_host), |it| {
                    it.parts_in(on_host).map(working).sum()
                })
            });
            let idle = self.during(place, |during| match during {
                Some(during) => processor.idle_in(during, on_device),
                None => processor.span_of(on_device) - processor.busy.within(on_device),
            });
            let least = if place < Phase::ALL.len() {
                0
            } else {
                on_host.length() / 100
            };
            (host > least || sums.launches + sums.collectives > 0).then(|| PhaseRow {
                rank: view.trace.metadata.rank,
                step: view.links.steps.all[step].number,
                phase: self.name(place),
                is_range: place >= Phase::ALL.len(),
                host_us: micros(host),
                time_us: micros(sums.time),
                idle_us: micros(idle),
                communication_us: micros(sums.communication),
                lead_us: ratio(sums.lead / 1e3, sums.launches as f64).filter(|_| view.on_gpu()),
                launches: sums.launches as f64,
                collectives: sums.collectives as f64,
                bytes: sums.costs.map(|[bytes, _]| bytes.round()),
                matmul_flops: sums.costs.map(|[_, flops]| flops.round()),
            })
        };
        let places = 0..self.len();
        processor
            .steps
            .iter()
            .flat_map(|&step| places.clone().filter_map(move |place| row(step, place)))
            .collect()
    }
}

/// From the host's first event to the end of its last.
fn host_extent(view: &View) -> Option<Span> {
    let events = &view.trace.events;
    let trace = &view.trace;
    let of_ops = events.ops.ids().sum(|id| Some(Some(trace.op(id).span)));
    let launches = events.launches.ids();
    let ends = launches
        .iter()
        .next()
        .into_iter()
        .chain(launches.iter().next_back());
    ends.map(|id| events.launches.get(id).span)
        .chain::<Option<Span>>(of_ops)
        .reduce(Span::hull)
}

pub(crate) fn phases(view: &View) -> Vec<PhaseRow> {
    Parts::new(view).rows()
}

/// The sums of each phase's `rows`, over `steps`.
pub(crate) fn mean_phases(rows: &[PhaseRow], steps: usize) -> Vec<PhaseRow> {
    let mut by_name: FastIndexMap<&str, Vec<&PhaseRow>> = FastIndexMap::default();
    rows.iter()
        .for_each(|row| by_name.entry(&row.phase).or_default().push(row));
    let mean = |rows: Vec<&PhaseRow>| {
        let known = |of: fn(&PhaseRow) -> Option<f64>| {
            rows.iter().filter_map(|row| of(row)).reduce(|a, b| a + b)
        };
        let mean =
            |of: fn(&PhaseRow) -> f64| rows.iter().map(|row| of(row)).sum::<f64>() / steps as f64;
        let launches = mean(|row| row.launches);
        PhaseRow {
            step: None,
            host_us: mean(|row| row.host_us),
            time_us: mean(|row| row.time_us),
            idle_us: mean(|row| row.idle_us),
            communication_us: mean(|row| row.communication_us),
            lead_us: known(|row| Some(row.lead_us? * row.launches))
                .and_then(|sum| ratio(sum, launches * steps as f64)),
            launches,
            collectives: mean(|row| row.collectives),
            bytes: known(|row| row.bytes).map(|sum| sum / steps as f64),
            matmul_flops: known(|row| row.matmul_flops).map(|sum| sum / steps as f64),
            ..rows[0].clone()
        }
    };
    let mut means: Vec<PhaseRow> = by_name.into_values().map(mean).collect();
    means.sort_by_key(|row| {
        Phase::ALL
            .iter()
            .position(|&stage| &*row.phase == stage)
            .unwrap_or(usize::MAX)
    });
    means
}
