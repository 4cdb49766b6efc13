//! Describes each kernel of a row for its author: how it is launched, and how its time varies.

use super::launch::{LaunchGeometry, Occupancy};
use crate::run::View;
use crate::trace::{FastIndexMap, NameId, WorkId};
use crate::units::micros;
use serde::Serialize;

/// How often one kernel ran for a row's calls, for how long, and how it was launched.
#[derive(Serialize)]
pub(crate) struct KernelTime {
    pub name: String,
    pub calls: u64,
    /// The time of all the launches.
    pub time_us: f64,
    #[serde(flatten)]
    pub spread: Spread,
    /// The static and dynamic shared memory of one block. This and the fields after it describe the
    /// longest launch.
    pub shared_memory_bytes: Option<u64>,
    /// The share of an SM's threads that the kernel's resources let it use, from 0 to 1.
    pub occupancy_fraction: Option<f64>,
    /// What keeps the occupancy from being higher, such as `registers`.
    pub occupancy_limit: Option<&'static str>,
    #[serde(skip)]
    pub geometry: LaunchGeometry,
}

/// How the times of some calls or launches vary.
#[derive(Clone, Copy, Default, Serialize)]
pub(crate) struct Spread {
    pub min_us: f64,
    pub median_us: f64,
    pub max_us: f64,
}

impl Spread {
    /// The `times` are in nanoseconds.
    pub(super) fn of(mut times: Vec<i64>) -> Self {
        times.sort_unstable();
        let Some(last) = times.len().checked_sub(1) else {
            return Self::default();
        };
        Self {
            min_us: micros(times[0]),
            median_us: (micros(times[last / 2]) + micros(times[last.div_ceil(2)])) / 2.0,
            max_us: micros(times[last]),
        }
    }
}

/// For each of `row_count` rows, the kernels among its work: the longest first, and equal ones by
/// name. `row_of` gives the row of a piece of work.
pub(super) fn kernels_of_rows(
    view: &View,
    row_count: usize,
    row_of: impl Fn(WorkId) -> Option<usize> + Sync,
) -> Vec<Vec<KernelTime>> {
    type Launches = FastIndexMap<(usize, NameId), Vec<WorkId>>;
    let events = &view.trace.events.gpu;
    let launches = events.ids().fold(|launches: &mut Launches, id| {
        if let Some(row) = row_of(id) {
            let key = (row, events.get(id).name);
            launches.entry(key).or_default().push(id);
        }
    });

    let mut kernels: Vec<Vec<KernelTime>> = (0..row_count).map(|_| Vec::new()).collect();
    for ((row, name), launches) in launches {
        kernels[row].push(kernel_time(view, name, &launches));
    }
    for of_row in &mut kernels {
        of_row.sort_by(|a, b| b.time_us.total_cmp(&a.time_us).then(a.name.cmp(&b.name)));
    }
    kernels
}

/// There is at least one of the `launches`.
fn kernel_time(view: &View, name: NameId, launches: &[WorkId]) -> KernelTime {
    let time_of = |id: WorkId| view.work(id).span.length();
    let times: Vec<i64> = launches.iter().map(|&id| time_of(id)).collect();
    let longest = launches.iter().copied().rev().max_by_key(|&id| time_of(id));
    let longest = longest.unwrap_or(launches[0]);
    let geometry = view.trace.events.gpu.get(longest).geometry;
    let geometry = LaunchGeometry::of(view, view.work(longest).processor, geometry);
    KernelTime {
        name: view.trace.name(name).to_owned(),
        calls: launches.len() as u64,
        time_us: micros(times.iter().sum()),
        spread: Spread::of(times),
        shared_memory_bytes: geometry.shared_memory_bytes,
        occupancy_fraction: geometry
            .occupancy
            .map(|Occupancy { fraction, .. }| fraction),
        occupancy_limit: geometry.occupancy.and_then(|occupancy| occupancy.limit),
        geometry,
    }
}
