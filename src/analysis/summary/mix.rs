//! Where a device's computing time goes, by kind of work. It needs no shapes.
//!
//! A piece of work is of the most telling kind that is known for it. Whatever a serving engine's
//! sampler launches is `sampling`. Otherwise a role in the kernel's name decides, and failing that,
//! the family of its operator or kernel:
//!
//! ```text
//! a softmax that the sampler launches          sampling
//! a matmul kernel that is named for experts    experts
//! any other matmul                             matmul
//! ```

use crate::names::{Family, Role};
use crate::run::View;
use crate::trace::FastIndexMap;
use crate::units::{joined, micros, percent};
use serde::Serialize;

/// The verdict's sentence names at most this many kinds of work.
const MAX_NAMED_KINDS: usize = 3;
/// The verdict's sentence names no kind that has less than this share of the computing time.
const MIN_NAMED_SHARE: f64 = 0.02;

/// One kind of work on the busiest device.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct WorkShare {
    /// The kind of work: a role such as `experts` where the kernels' names give one, and otherwise
    /// a family such as `matmul`.
    pub name: &'static str,
    /// The summed time of the kernels or operators of this kind, in microseconds.
    pub time_us: f64,
    /// `time_us` as a fraction of the time of all kinds. Communication and copies to or from the
    /// host belong to no kind.
    pub time_fraction: f64,
    /// The kind's name as a sentence or a legend shows it.
    #[serde(skip)]
    pub(crate) words: &'static str,
    /// The family that takes most of this kind's time.
    #[serde(skip)]
    #[cfg_attr(
        not(feature = "charts"),
        expect(dead_code, reason = "only the charts read it")
    )]
    pub(crate) family: Family,
}

/// A role or a family, by its names. A role and a family with equal names are one kind.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct WorkKind {
    name: &'static str,
    words: &'static str,
}

impl WorkKind {
    fn of_role(role: Role) -> Self {
        Self {
            name: role.name(),
            words: role.in_words(),
        }
    }

    fn of_family(family: Family) -> Self {
        Self {
            name: family.name(),
            words: family.in_words(),
        }
    }
}

/// Nanoseconds, indexed by `Family as usize`.
type TimeByFamily = [i64; Family::ALL.len()];

/// Returns the kinds of work on the busiest device, largest first.
pub(super) fn work_mix(view: &View) -> Vec<WorkShare> {
    let times = times_by_kind(view);
    let total_time: i64 = times.values().flatten().sum();

    let mut shares = Vec::new();
    for (kind, time_by_family) in times {
        let time: i64 = time_by_family.iter().sum();
        let longest_family = Family::ALL
            .into_iter()
            .max_by_key(|&family| time_by_family[family as usize]);
        if time > 0
            && let Some(family) = longest_family
        {
            shares.push(WorkShare {
                name: kind.name,
                time_us: micros(time),
                time_fraction: time as f64 / total_time as f64,
                words: kind.words,
                family,
            });
        }
    }
    shares.sort_by(|a, b| b.time_us.total_cmp(&a.time_us).then(a.name.cmp(b.name)));
    shares
}

fn times_by_kind(view: &View) -> FastIndexMap<WorkKind, TimeByFamily> {
    let main_processor = view.main_processor();
    let in_sampler = view.time_in_sampler();
    let work_ids = view.work_ids();
    work_ids.fold(|times: &mut FastIndexMap<WorkKind, TimeByFamily>, id| {
        let work = view.work(id);
        if work.processor != main_processor {
            return;
        }
        // Collectives and copies to or from the host have no call.
        let Some(call) = work.call else {
            return;
        };
        let family = view.family_in(&view.call(call), view.kernel_of_work(id));
        let kind = match view.role_of_work(id, &in_sampler) {
            Some(role) => WorkKind::of_role(role),
            None => WorkKind::of_family(family),
        };
        times.entry(kind).or_default()[family as usize] += work.span.length();
    })
}

/// Lists the largest kinds, as in `experts 51%, matmul 34%, sampling 7%`.
pub(super) fn largest_in_words(mix: &[WorkShare]) -> String {
    let phrases = mix
        .iter()
        .take(MAX_NAMED_KINDS)
        .filter(|share| share.time_fraction >= MIN_NAMED_SHARE)
        .map(|share| format!("{} {}", share.words, percent(share.time_fraction)));
    joined(phrases, ", ")
}
