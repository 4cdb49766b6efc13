//! The frameworks that run a training loop for the user. Most of them show only in Python frames.

use super::Library;
use super::Pattern::*;
use super::Tag::*;

pub(super) const NAMES: Library = &[
    (OfTrainer, Has(&["transformers/trainer.py("])),
    (
        OfLightning,
        Has(&["lightning/pytorch/", "pytorch_lightning/"]),
    ),
    (OfLightning, Starts(&["[pl]["])),
    (
        OfDeepSpeed,
        Has(&["deepspeed/runtime/", "#DeepSpeedCPUAdam"]),
    ),
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn real_names() {
        crate::names::check(&[
            (
                "transformers/trainer.py(1900): training_step",
                &[OfTrainer],
                &[OfLightning],
            ),
            (
                "[pl][profile]run_training_batch",
                &[OfLightning],
                &[OfTrainer],
            ),
            (
                "deepspeed/runtime/engine.py(2100): backward",
                &[OfDeepSpeed],
                &[],
            ),
            ("trainer.py(212): training_step", &[], &[OfTrainer]),
        ]);
    }
}
