//! What torch.compile generates. A name lists the operators that were fused, and never a type.

use super::Library;
use super::Pattern::{
    *, {self},
};
use super::Role::*;
use crate::names::Family::*;

pub(super) const LIBRARY: Library = Library {
    classes: &[
        (
            Attention,
            None,
            All(&[TEMPLATE, HeadHasWords(&["flex attention", "flex decoding"])]),
        ),
        (
            Matmul,
            Some(Experts),
            All(&[TEMPLATE, HeadHasWords(&["grouped mm"])]),
        ),
        (
            Matmul,
            None,
            All(&[
                TEMPLATE,
                HeadHasWords(&["mm", "addmm", "bmm", "baddbmm", "matmul", "linear"]),
            ]),
        ),
        (
            Convolution,
            None,
            All(&[TEMPLATE, HeadHasWords(&["convolution", "conv"])]),
        ),
        // A pointwise kernel named after `addmm` or `convolution` only adds the bias.
        (Compiled, None, GENERATED),
    ],
    dtypes: &[(GENERATED, |_| None)],
    ..Library::EMPTY
};

const TEMPLATE: Pattern = Starts(&[
    "triton_tem_",
    "triton_flex_",
    "triton_mm",
    "triton_bmm",
    "triton_convolution",
]);
const GENERATED: Pattern = Test(is_generated);

/// Kernels written by hand may begin with `triton_` too.
fn is_generated(name: &str) -> bool {
    let Some(rest) = name.strip_prefix("triton_") else {
        return false;
    };
    let kind = rest.split('_').next().unwrap_or("");
    matches!(
        kind,
        "" | "poi" | "red" | "per" | "tem" | "for" | "spl" | "unk" | "mix" | "fused"
    ) || kind.starts_with(|c: char| c.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    #[test]
    fn real_names() {
        super::super::check(
            "
            compiled | triton_poi_fused_add_cos_sin_0
            compiled | triton_poi_fused_addmm_gelu_3
            compiled | triton_per_fused__fused_rms_norm__unsafe_view_add_select_unbind_view_16
            compiled | triton__0d1d2d3d
            matmul | triton_tem_fused_addmm_0
            convolution | triton_tem_fused_convolution_1
            attention | triton_tem_fused_flex_attention_0
            data_movement | triton_scale_swizzle_per_group_3d
            ",
        );
    }
}
