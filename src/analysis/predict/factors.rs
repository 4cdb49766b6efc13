//! Turns the user's scales into a scenario: a factor for each part of each rank's time.
//!
//! Factors that meet on one kernel multiply. With `matmul=0.5` and `aten::bmm=0.8`, the kernel of
//! an `aten::bmm` takes 0.4 of its time, and that of an `aten::mm` takes 0.5.

use super::scale::{Target, Word};
use crate::names::Family;
use crate::run::View;
use crate::run::dependencies::{Activity, HostTime, Node, RankGraph, Scenario};
use crate::trace::{IdVec, Intervals, WorkId};
use std::ops::RangeInclusive;

/// The factors of all ranks, in the order of the graph's ranks.
pub(super) struct Factors<'a>(pub Vec<RankFactors<'a>>);

impl Scenario for Factors<'_> {
    fn own_time(&self, rank: usize, node: &Node) -> f64 {
        node.own_time as f64 * self.0[rank].factor_of(node)
    }

    fn factors(&self) -> RangeInclusive<f64> {
        let least = self.0.iter().map(|rank| rank.extreme(f64::min));
        let most = self.0.iter().map(|rank| rank.extreme(f64::max));
        least.fold(1.0, f64::min)..=most.fold(1.0, f64::max)
    }
}

/// What each part of one rank's time is multiplied by.
pub(super) struct RankFactors<'a> {
    graph: &'a RankGraph,
    communication: f64,
    transfer: f64,
    data_loading: f64,
    host: f64,
    families: [f64; Family::ALL.len()],
    /// A factor for each piece of work. It is empty until a name is scaled.
    work: IdVec<WorkId, f64>,
    places: Vec<(HostTime, f64)>,
}

/// What a name turned out to stand for on one rank, and how much of it is selected.
pub(super) struct Scaled {
    pub meaning: &'static str,
    /// In nanoseconds.
    pub work_time: i64,
    pub host_time: i64,
}

impl<'a> RankFactors<'a> {
    /// Factors that change nothing yet.
    pub fn new(graph: &'a RankGraph) -> Self {
        Self {
            graph,
            communication: 1.0,
            transfer: 1.0,
            data_loading: 1.0,
            host: 1.0,
            families: [1.0; _],
            work: IdVec::default(),
            places: Vec::new(),
        }
    }

    pub fn scale_word(&mut self, word: Word, factor: f64) {
        match word {
            Word::Communication => self.communication *= factor,
            Word::Transfer => self.transfer *= factor,
            Word::DataLoading => self.data_loading *= factor,
            Word::Host => self.host *= factor,
            Word::Family(family) => self.families[family as usize] *= factor,
            Word::Compute => self.families = self.families.map(|earlier| earlier * factor),
            // The simulation applies any change only to what is selected.
            Word::Selection => {
                for word in Word::ALL_TIME {
                    self.scale_word(word, factor);
                }
            }
        }
    }

    /// Scales what the target names in the rank's `view`. Returns `None` if that is nothing.
    pub fn scale_name(&mut self, view: &View, target: &Target, factor: f64) -> Option<Scaled> {
        let whole = view.whole_run();
        let mut scaled = Scaled {
            meaning: "a place in the CPU's code",
            work_time: 0,
            host_time: 0,
        };
        let host_time = match target {
            Target::Word(_) => return None,
            Target::OnHost(pattern) => whole.host_time_named(pattern)?,
            Target::Name(pattern) => match whole.named(pattern) {
                None => whole.host_time_named(pattern)?,
                Some(named) => {
                    self.scale_work(&whole, &named.region.selected_work(&whole), factor);
                    let selected = named.region.selected_work(view).into_iter();
                    scaled.work_time = selected.map(|id| view.work(id).span.length()).sum();
                    scaled.meaning = named.meaning;
                    named.region.host_time
                }
            },
        };
        if host_time.hull().is_some() {
            scaled.host_time = selected_working_time(view, &host_time);
            self.places
                .push((HostTime::new(&whole, &host_time), factor));
        }
        Some(scaled)
    }

    fn scale_work(&mut self, whole: &View, work: &[WorkId], factor: f64) {
        if self.work.is_empty() {
            self.work = IdVec::filled(1.0, whole.work_ids().len());
        }
        for &id in work {
            self.work[id] *= factor;
        }
    }

    /// The least or the most that any node's time is multiplied by, as `pick` chooses.
    pub fn extreme(&self, pick: fn(f64, f64) -> f64) -> f64 {
        let on_device = [self.communication, self.transfer].into_iter();
        let on_device = on_device.chain(self.families).fold(1.0, pick);
        let of_work = self.work.iter().copied().fold(1.0, pick);
        let on_host = pick(self.host, self.data_loading);
        let of_places: f64 = self
            .places
            .iter()
            .map(|&(_, factor)| pick(factor, 1.0))
            .product();
        pick(on_device * of_work, pick(on_host, 1.0) * of_places)
    }

    fn factor_of(&self, node: &Node) -> f64 {
        let of_activity = match node.activity {
            Activity::Compute => node.work.map_or(1.0, |work| self.factor_of_family(work)),
            Activity::Communication => self.communication,
            Activity::Transfer => self.transfer,
            Activity::DataLoading => self.data_loading,
            _ => self.host,
        };
        if node.activity.is_host_time() {
            let mut factor = of_activity;
            for (time, of_place) in &self.places {
                factor *= 1.0 + time.share_of(node) * (of_place - 1.0);
            }
            return factor;
        }
        match node.work {
            Some(work) if !self.work.is_empty() => of_activity * self.work[work],
            _ => of_activity,
        }
    }

    fn factor_of_family(&self, work: WorkId) -> f64 {
        let label = self.graph.labels.of(work);
        match label.operator {
            Some(_) => self.families[label.family as usize],
            None => 1.0,
        }
    }
}

/// For how long the host works during `time`, in what the view selects.
fn selected_working_time(view: &View, time: &Intervals) -> i64 {
    let in_steps = time.parts_in(view.host_window());
    let selected = in_steps.flat_map(|span| view.selected_host_time(span));
    selected.map(|span| view.host.working_time(span)).sum()
}
