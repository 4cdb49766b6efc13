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

/// Without a kernel's parameters, the words that all kernels have, or the path to Python's packages.
pub(crate) fn without_noise(name: &str) -> String {
    const NOISE: [&str; 3] = ["void ", "at::native::", "(anonymous namespace)::"];
    let name = name.rsplit("-packages/").next().unwrap_or("");
    let is_kernel = name.starts_with("void ")
        || (name.ends_with(')') && name.contains('_') && !name.contains(" ("));
    let mut name = NOISE
        .iter()
        .fold(name.to_owned(), |name, noise| name.replace(noise, ""));
    if is_kernel && let Some(parameters) = name.rfind(">(").map(|at| at + 1).or(name.find('(')) {
        name.truncate(parameters);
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
