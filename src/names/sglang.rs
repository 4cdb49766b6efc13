//! SGLang, and AITER, which it runs on AMD's GPUs.

use super::Library;
use super::Pattern::*;
use super::Tag::*;

pub(super) const NAMES: Library = &[
    (EngineOp, Starts(&["sglang::"])),
    (OfSglang, Starts(&["sglang::", "sgl_kernel::", "step["])),
    (EngineIteration, All(&[Starts(&["step["]), Has(&[" bs="])])),
    (BypassNamespace, Starts(&["sgl_kernel::", "aiter::"])),
    (OfCommunicationLibrary, HasLetters(&["quickreduce"])),
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn real_names() {
        crate::names::check(&[
            ("sglang::outplace_all_reduce", &[EngineOp], &[BypassOp]),
            ("aiter::all_reduce", &[BypassOp], &[]),
            ("aiter::rmsnorm", &[], &[BypassOp]),
            (
                "void quickreduce::allreduce_prototype_twoshot<__half>(__half const*)",
                &[CommunicationKernel],
                &[],
            ),
        ]);
    }
}
