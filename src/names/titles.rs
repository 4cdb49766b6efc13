//! Names as a reader wants to see them.

use super::{Tag, aten, inductor};

/// What an operator computes, in words that no back end or compilation changes.
pub(crate) fn operation(operator: &str) -> String {
    if Tag::Generated.fits(operator) {
        return inductor::operation(operator);
    }
    aten::aten_name(operator)
        .map_or(operator, aten::operation)
        .to_owned()
}

/// Shortens a name by dropping a kernel's parameters, the words that all kernels have, and the path
/// to Python's packages.
pub(crate) fn without_noise(name: &str) -> String {
    const NOISE: [&str; 3] = ["void ", "at::native::", "(anonymous namespace)::"];
    let name = name.rsplit("-packages/").next().unwrap_or("");
    // A blank before the bracket makes it a remark, as in `Memcpy DtoH (Device -> Pinned)`.
    let ends_with_parameters = name.ends_with(')') && name.contains('_') && !name.contains(" (");
    let is_kernel = name.starts_with("void ") || ends_with_parameters;
    let mut name = name.to_owned();
    for noise in NOISE {
        name = name.replace(noise, "");
    }
    let parameters_start = match name.rfind(">(") {
        Some(template_end) => Some(template_end + 1),
        None => name.find('('),
    };
    if is_kernel && let Some(start) = parameters_start {
        name.truncate(start);
    }
    name
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn back_ends_numbers_and_parameters_are_dropped() {
        assert_eq!(
            ["aten::native_layer_norm", "aten::layer_norm"].map(operation),
            ["layer_norm"; 2]
        );
        assert_eq!(operation("triton_poi_fused_add_mul_12"), "triton add_mul");
        assert_eq!(
            without_noise("void at::native::reduce_kernel<512, 1>(Op<float>)"),
            "reduce_kernel<512, 1>"
        );
    }
}
