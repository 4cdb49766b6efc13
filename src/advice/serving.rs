//! What wastes a serving engine's time, beside slow kernels.

use super::likely::Remedy;
use super::{Finding, FindingKind};
use crate::analysis::StepRow;
use crate::device::Unit;
use crate::names::{BatchKind, Family, Tag};
use crate::run::{CallId, Pass, Piece, View};
use crate::trace::{FastIndexMap, GpuKind, Marks, NameId, WorkId};
use crate::units::{counted, median, micros, shortened};
use rustc_hash::FxHashSet;

/// Such a kernel's time is mostly that of starting and ending one.
const SMALL_KERNEL_NS: i64 = 8_000;
/// A copy that takes this much longer than a norm of the same tokens moves something else.
const BEYOND_A_NORM: f64 = 1.5;
/// Engines' samplers for top-k and top-p take about this share of a sort's time.
const WITHOUT_SORT: f64 = 0.25;

struct Finder<'a> {
    view: &'a View,
    passes: Vec<Pass>,
    /// The calls that a finding has.
    taken: &'a Marks<CallId>,
}

/// Marks the calls that the findings cover. Their advice comes from [`super::engine`].
pub(super) fn serving_findings(
    view: &View,
    steps: &[StepRow],
    taken: &Marks<CallId>,
) -> Vec<Finding> {
    if view.iterations.engine.is_none() || !view.on_gpu() {
        return Vec::new();
    }
    let passes = view.pass_finder();
    let finder = Finder {
        view,
        passes: passes.passes(view.main_processor(), |_| true),
        taken,
    };
    let mut findings = vec![finder.sorting_sampler(), finder.staging_copies()];
    findings.extend(finder.fixed_work(steps));
    findings.push(finder.small_kernels());
    findings
}

impl Finder<'_> {
    fn name(&self, event: WorkId) -> &str {
        self.view
            .trace
            .name(self.view.trace.events.gpu.get(event).name)
    }

    fn time(&self, events: &[WorkId]) -> i64 {
        events
            .iter()
            .map(|&event| self.view.work(event).span.length())
            .sum()
    }

    /// Whether it is in a call, and no finding has that yet.
    fn is_open(&self, event: WorkId) -> bool {
        self.view
            .work(event)
            .call
            .is_some_and(|call| !self.taken.has(call))
    }

    /// The `events` could take `floor` nanoseconds.
    fn finding(
        &self,
        kind: FindingKind,
        place: &str,
        events: &[WorkId],
        floor: f64,
        note: &str,
    ) -> Finding {
        let view = self.view;
        let mut calls: Vec<CallId> = events
            .iter()
            .filter_map(|&event| view.work(event).call)
            .collect();
        calls.sort_unstable();
        calls.dedup();
        calls.iter().for_each(|&call| self.taken.set(call));
        let finding = Finding::new(
            kind,
            place,
            events.len() as u64,
            micros(self.time(events)),
            floor / 1e3,
        );
        let remedy = Remedy::of_parts(self.view, calls, finding.saves_us);
        Finding {
            remedy,
            ..finding.advising(note, "")
        }
    }

    /// From the sort of the logits to the scatter that undoes it.
    fn sorting_sampler(&self) -> Finding {
        let after_head = |pass: &Pass| {
            let head = pass.find(Piece::Product, 0..pass.units.len()).next_back()?;
            let rest: Vec<WorkId> = pass
                .work_in(head..pass.units.len())
                .filter(|&event| self.is_open(event))
                .collect();
            let first = rest
                .iter()
                .position(|&event| Tag::SortKernel.fits(self.name(event)))?;
            let last_of = |tag: Tag| {
                rest[first..]
                    .iter()
                    .rposition(|&event| tag.fits(self.name(event)))
            };
            Some(
                rest[first..][..=last_of(Tag::ScatterKernel).max(last_of(Tag::SortKernel))?]
                    .to_vec(),
            )
        };
        let events: Vec<WorkId> = self
            .passes
            .iter()
            .filter_map(after_head)
            .flatten()
            .collect();
        let floor = WITHOUT_SORT * self.time(&events) as f64;
        self.finding(
            FindingKind::Sampling,
            "sampling that sorts the vocabulary",
            &events,
            floor,
            "without it; estimated",
        )
    }

    fn staging_copies(&self) -> Finding {
        let is_copy = |&event: &WorkId| {
            self.view.trace.events.gpu.get(event).kind == GpuKind::Copy && self.is_open(event)
        };
        let beside = |pass: &Pass, unit: usize| {
            let neighbours = [
                unit.checked_sub(1),
                Some(unit + 1).filter(|&next| next < pass.units.len()),
            ];
            neighbours.map(|unit| unit.map(|unit| pass.work_of(unit)[0]).filter(is_copy))
        };
        let copies = self.passes.iter().flat_map(|pass| {
            pass.find(Piece::Collective, 0..pass.units.len())
                .flat_map(move |unit| beside(pass, unit))
                .flatten()
        });
        let mut events: Vec<WorkId> = copies.collect();
        events.dedup();
        self.finding(
            FindingKind::StagingCopies,
            "staging copies around all-reduces",
            &events,
            0.0,
            "if avoided",
        )
    }

    /// In a decode, each of a layer's copies should be about as quick as its norms.
    fn fixed_work(&self, steps: &[StepRow]) -> Vec<Finding> {
        let view = self.view;
        let gpu = &self.view.trace.events.gpu;
        let decodes: FxHashSet<_> = steps
            .iter()
            .filter(|row| &*row.kind == BatchKind::Decode)
            .map(|row| Some(row.id))
            .collect();
        let copies = view.trace.by_name(|name| Tag::GeneratedCopy.fits(name));
        let is_copy = |name: NameId| {
            copies[name]
                || view
                    .facts_of_kernel(name)
                    .is_some_and(|it| (it.family, it.role) == (Family::DataMovement, None))
        };
        let mut by_kernel: FastIndexMap<NameId, (Vec<WorkId>, Vec<f64>)> = FastIndexMap::default();
        for pass in self
            .passes
            .iter()
            .filter(|pass| decodes.contains(&view.work(pass.work_of(0)[0]).step))
        {
            let units = pass.layers[0].units.start..pass.layers[pass.layers.len() - 1].units.end;
            let norms = pass
                .find(Piece::Norm, units.clone())
                .map(|unit| self.time(pass.work_of(unit)) as f64);
            let Some(norm) = median(norms.collect()) else {
                continue;
            };
            for event in pass
                .work_in(units)
                .filter(|&event| is_copy(gpu.get(event).name) && self.is_open(event))
            {
                let (events, ratios) = by_kernel.entry(gpu.get(event).name).or_default();
                events.push(event);
                ratios.push(gpu.get(event).span.length() as f64 / norm);
            }
        }
        let finding = |(name, (events, ratios)): (NameId, (Vec<WorkId>, Vec<f64>))| {
            median(ratios).filter(|&ratio| {
                ratio > BEYOND_A_NORM && self.time(&events) > SMALL_KERNEL_NS * events.len() as i64
            })?;
            let place = format!(
                "{} copies more than its tokens",
                shortened(view.kernel_title(name), 36)
            );
            Some(self.finding(
                FindingKind::FixedWork,
                &place,
                &events,
                0.0,
                "if done once; inferred",
            ))
        };
        by_kernel.into_iter().filter_map(finding).collect()
    }

    /// Those that follow each other could be one, about as long as the longest.
    fn small_kernels(&self) -> Finding {
        let mut events = Vec::new();
        let mut floor = 0;
        for pass in &self.passes {
            let is_small = |&unit: &usize| {
                !matches!(
                    pass.units[unit].piece,
                    Piece::Product | Piece::Experts | Piece::Attention
                ) && self.time(pass.work_of(unit)) < SMALL_KERNEL_NS
                    && self.is_open(pass.work_of(unit)[0])
            };
            let units = pass.layers[0].units.start..pass.layers[pass.layers.len() - 1].units.end;
            let small: Vec<usize> = units.filter(is_small).collect();
            for run in small
                .chunk_by(|a, b| a + 1 == *b)
                .filter(|run| run.len() > 1)
            {
                floor += run
                    .iter()
                    .map(|&unit| self.time(pass.work_of(unit)))
                    .max()
                    .unwrap_or(0);
                events.extend(run.iter().flat_map(|&unit| pass.work_of(unit)));
            }
        }
        let place = "runs of kernels under 8 µs in the layers";
        self.finding(
            FindingKind::SmallKernels,
            place,
            &events,
            floor as f64,
            "if fused; estimated",
        )
    }
}

/// A product reads its weights once for any batch, so below the ridge more tokens cost next to nothing. It shortens no
/// step, and so claims no saving.
pub(super) fn small_batch(view: &View, steps: &[StepRow]) -> Option<Finding> {
    let device = view.device()?;
    let decodes: FastIndexMap<_, u64> = steps
        .iter()
        .filter(|row| &*row.kind == BatchKind::Decode)
        .filter_map(|row| Some((Some(row.id), row.tokens?)))
        .collect();
    let tokens = median(decodes.values().map(|&tokens| tokens as f64).collect())?;
    // Each token does one FLOP for each byte of weights in half precision.
    let ridge = device.peak_tflop_s(device.available(Unit::Bf16))? * 1e3 / device.memory_gb_s;
    let (products, all): (i64, i64) = view.call_ids().sum(|id| {
        let call = Some(view.call(id)).filter(|call| decodes.contains_key(&call.step))?;
        Some((
            if view.family(&call) == Family::Matmul {
                call.time
            } else {
                0
            },
            call.time,
        ))
    });
    (tokens < ridge / 4.0 && products * 2 > all).then(|| {
        let place = format!(
            "a decode reads the weights for only {}",
            counted(tokens as usize, "token")
        );
        let note = format!("up to about {ridge:.0} cost little more");
        Finding::new(
            FindingKind::SmallBatch,
            place,
            decodes.len() as u64,
            micros(products),
            micros(products),
        )
        .advising(note, "")
    })
}
