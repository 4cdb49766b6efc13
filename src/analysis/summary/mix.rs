//! Where a device's computing time goes, by kind of work. It needs no shapes.

use crate::names::{Family, Role, Tag};
use crate::run::View;
use crate::trace::FastIndexMap;
use crate::units::{joined, micros, percent};
use serde::Serialize;

/// One kind of work on the busiest device.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct WorkShare {
    /// A role such as `experts` where the kernels' names give one, and else a family such as `matmul`.
    pub name: &'static str,
    /// Summed over its kernels or operators.
    pub time_us: f64,
    /// Of the time of all kinds; communication and copies to or from the host are none.
    pub time_fraction: f64,
    #[serde(skip)]
    pub(crate) words: &'static str,
    /// The one that takes most of its time.
    #[serde(skip)]
    pub(crate) family: Family,
}

/// Largest first.
pub(crate) fn work_mix(view: &View) -> Vec<WorkShare> {
    let processor = view.main_processor();
    let sampling = view
        .trace
        .time_in_frames(&Tag::SamplerFrame.among(&view.trace));
    let times = view.work_ids().fold(
        |times: &mut FastIndexMap<(&'static str, &'static str), [i64; Family::ALL.len()]>, id| {
            let work = view.work(id);
            let Some(call) = work.call.filter(|_| work.processor == processor) else {
                return;
            };
            let kernel = view.on_gpu().then(|| view.trace.events.gpu.get(id).name);
            let family = view.family_in(&view.call(call), kernel);
            let role = kernel
                .and_then(|kernel| view.facts_of_kernel(kernel)?.role)
                .filter(|&role| role != Role::Helper);
            let role = sampling
                .has(work.launched)
                .then_some(Role::Sampling)
                .or(role);
            let kind = role.map_or((family.name(), in_words(family)), |role| {
                (role.name(), role.in_words())
            });
            times.entry(kind).or_default()[family as usize] += work.span.length();
        },
    );
    let all = times.values().flatten().sum::<i64>() as f64;
    let share = |((name, words), by_family): (_, [i64; Family::ALL.len()])| {
        let time = Some(by_family.iter().sum::<i64>()).filter(|&time| time > 0)?;
        let family = Family::ALL
            .into_iter()
            .max_by_key(|&family| by_family[family as usize])?;
        Some(WorkShare {
            name,
            words,
            family,
            time_us: micros(time),
            time_fraction: time as f64 / all,
        })
    };
    let mut shares: Vec<WorkShare> = times.into_iter().filter_map(share).collect();
    shares.sort_by(|a, b| b.time_us.total_cmp(&a.time_us).then(a.name.cmp(b.name)));
    shares
}

fn in_words(family: Family) -> &'static str {
    match family {
        Family::DataMovement => "data movement",
        Family::Compiled => "generated kernels",
        _ => family.name(),
    }
}

/// `experts 51%, matmul 34%, sampling 7%`
pub(crate) fn largest_in_words(mix: &[WorkShare]) -> String {
    let largest = mix
        .iter()
        .take(3)
        .filter(|share| share.time_fraction >= 0.02);
    joined(
        largest.map(|share| format!("{} {}", share.words, percent(share.time_fraction))),
        ", ",
    )
}
