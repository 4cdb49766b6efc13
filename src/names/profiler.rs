//! The ranges that PyTorch's profiler, optimizers and data loader mark.

use super::Library;
use super::Pattern::*;
use super::Tag::*;

pub(super) const NAMES: Library = &[
    (StepMarker, Starts(&["ProfilerStep"])),
    (
        UserStep,
        All(&[
            HeadHasWords(&["step", "iter", "iteration", "batch"]),
            Not(&HasLetters(&["optim", "scheduler", "loader", "norm"])),
        ]),
    ),
    (
        UserBackward,
        All(&[
            HeadHasWords(&["backward"]),
            Not(&HeadHasWords(&["forward"])),
        ]),
    ),
    (OptimizerRange, Starts(&["Optimizer."])),
    (OptimizerStep, Starts(&["Optimizer.step"])),
    (ZeroGradRange, Starts(&["Optimizer.zero_grad"])),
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

/// The label that SGLang puts before the id of every process of one rank when it merges traces,
/// such as `[TP01-PP00]` in `[TP01-PP00] 881`.
pub(crate) fn rank_label(process: &str) -> Option<&str> {
    let (label, _) = process.strip_prefix('[')?.split_once(']')?;
    Some(label)
}

/// A key that sorts SGLang's labels by their global rank. A label without one of the three kinds of
/// parallelism counts as rank 0 of that kind.
pub(crate) fn order_of_rank_label(label: &str) -> [u64; 3] {
    ["PP", "DP", "TP"].map(|kind| {
        let mut parts = label.split('-');
        let number = parts.find_map(|part| part.strip_prefix(kind)?.parse().ok());
        number.unwrap_or(0)
    })
}

/// `torch_npu` gives the kernels of an Ascend NPU no category, and only names their process.
pub(crate) fn is_ascend_process(process: &str) -> bool {
    process == "Ascend Hardware"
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
