//! The ranges that PyTorch's profiler, optimizers and data loader mark.

use super::Library;
use super::Pattern::*;
use super::Tag::*;

pub(super) const NAMES: Library = &[
    (StepMarker, Starts(&["ProfilerStep"])),
    (OptimizerRange, Starts(&["Optimizer."])),
    (OptimizerStep, Starts(&["Optimizer.step"])),
    (DataLoading, Starts(&["enumerate(DataLoader)"])),
    (
        LoaderWithWorkers,
        Starts(&["enumerate(DataLoader)#_MultiProcessing"]),
    ),
    (
        KnownRange,
        Starts(&[STEP, "Optimizer.", "enumerate(DataLoader)"]),
    ),
    (FrameworkRange, Starts(&[STEP])),
];

const STEP: &str = "ProfilerStep#";

pub(crate) fn step_number(range: &str) -> Option<u64> {
    range.strip_prefix(STEP)?.trim().parse().ok()
}

/// Tools that merge traces put the rank into a process's id or name: `[TP01] 881`, `rank 3:
/// python`.
pub(crate) fn rank_in(process: &str) -> Option<u64> {
    let process = process.to_ascii_lowercase();
    let (_, after) = process
        .split_once("rank")
        .or_else(|| process.split_once("[tp"))?;
    after
        .trim_start_matches([' ', '_', '-', ':', '='])
        .split(|c: char| !c.is_ascii_digit())
        .next()?
        .parse()
        .ok()
}

/// XLA's profiler, which JAX and TensorFlow use, names its processes after its planes.
pub(crate) fn is_xla_process(process: &str) -> bool {
    ["/host:", "/device:"]
        .iter()
        .any(|start| process.starts_with(start))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn real_names() {
        crate::names::check(&[
            (
                "ProfilerStep#12",
                &[StepMarker, KnownRange, FrameworkRange],
                &[],
            ),
            (
                "Optimizer.step#AdamW.step",
                &[OptimizerRange, OptimizerStep, KnownRange],
                &[FrameworkRange],
            ),
            (
                "Optimizer.zero_grad#SGD.zero_grad",
                &[OptimizerRange],
                &[OptimizerStep],
            ),
            (
                "enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__",
                &[DataLoading, LoaderWithWorkers],
                &[],
            ),
        ]);
    }

    #[test]
    fn a_marker_gives_its_number() {
        assert_eq!(
            ["ProfilerStep#12", "ProfilerStep*"].map(step_number),
            [Some(12), None]
        );
        assert_eq!(
            ["[TP01] 881", "Rank 3: python", "python"].map(rank_in),
            [Some(1), Some(3), None]
        );
    }
}
