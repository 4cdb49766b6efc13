//! What torch.compile generates, and the ranges of its own work.

use super::Library;
use super::Pattern::*;
use super::Tag::*;

pub(super) const NAMES: Library = &[
    (
        GeneratedNorm,
        All(&[
            Starts(&["triton_red_", "triton_per_"]),
            Has(&["rsqrt", "_norm"]),
        ]),
    ),
    (
        GeneratedCopy,
        All(&[Starts(&["triton_poi_fused_"]), Test(is_one_operator)]),
    ),
    (Generated, Starts(&["triton_"])),
    (InductorKernel, All(&[Tagged(Generated), Has(&["_fused"])])),
    (GeneratedPointwise, Starts(&["triton_poi_"])),
    (GeneratedOverLists, Starts(&["triton_for_"])),
    (Template, Starts(&["triton_tem_"])),
    (MatmulTemplate, All(&[Tagged(Template), Has(&["mm"])])),
    (
        AttentionTemplate,
        All(&[
            Tagged(Template),
            HeadHasWords(&["flex attention", "flex decoding"]),
        ]),
    ),
    (Compilation, Ends(&["(dynamo_timed)"])),
    (
        CompiledGraph,
        Starts(&["CompiledFunction", "Torch-Compiled Region"]),
    ),
    (CompiledBackward, Starts(&["CompiledFunctionBackward"])),
    (CompiledCode, Tagged(CompiledGraph)),
    (CompiledCode, Tagged(InductorKernel)),
    (CompileRuntime, Tagged(CompiledGraph)),
    (
        CompileRuntime,
        Starts(&[
            "## Call Compiled",
            "TorchDynamo Cache Lookup",
            "Pregraph bytecode",
            "AOTDispatcher Runtime Wrapper",
            "<eval_with_key>",
        ]),
    ),
    (
        CompileRuntime,
        Has(&[
            "torch/_dynamo/eval_frame.py(",
            "/runtime_wrappers.py(",
            "torch/_inductor/",
        ]),
    ),
    (CompileRuntime, Test(is_generated_file)),
    (FrameworkRange, Starts(&["## Call Compiled"])),
];

/// Whether a frame is in a file that Inductor wrote. Such a file is named by a hash.
pub(super) fn is_generated_file(frame: &str) -> bool {
    const HASH_LENGTH: usize = 52;
    let Some((path, _)) = frame.split_once(".py(") else {
        return false;
    };
    let file = path.rsplit('/').next().unwrap_or(path);
    let is_hash =
        file.len() == HASH_LENGTH && file.bytes().all(|byte| byte.is_ascii_alphanumeric());
    is_hash || path.contains("torchinductor_")
}

/// Without its number, which changes from one compilation to the next.
pub(super) fn operation(kernel: &str) -> String {
    let name = kernel
        .trim_end_matches(|c: char| c.is_ascii_digit())
        .trim_end_matches('_');
    match name.split_once("_fused_") {
        Some((_, parts)) => format!(
            "triton {}",
            parts.trim_start_matches('_').replace("__", "_")
        ),
        None => name.to_owned(),
    }
}

/// `triton_poi_fused__to_copy_1`
fn is_one_operator(kernel: &str) -> bool {
    let operators = kernel.trim_end_matches(|c: char| c.is_ascii_digit());
    operators.ends_with("fused__to_copy_") || operators.ends_with("fused_clone_")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn real_names() {
        crate::names::check(&[
            (
                "triton_poi_fused_add_cos_sin_0",
                &[Generated, GeneratedPointwise],
                &[Template],
            ),
            ("triton_tem_fused_addmm_0", &[Template, MatmulTemplate], &[]),
            (
                "triton_tem_fused_flex_attention_0",
                &[Template, AttentionTemplate],
                &[MatmulTemplate],
            ),
            (
                "triton_poi_fused_all_reduce_add_3",
                &[Generated],
                &[CommunicationKernel],
            ),
            ("_compile.compile_inner (dynamo_timed)", &[Compilation], &[]),
        ]);
    }
}
