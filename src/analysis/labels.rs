//! Names for what an operator computes, which no back end or version changes.

use super::model::Price;
use crate::cost::Family;
use crate::trace::Trace;
use crate::units::joined;

/// `aten::native_layer_norm` and `aten::layer_norm` do the same thing.
pub(super) fn operation(name: &str) -> String {
    if name.starts_with("triton_") {
        // Its number changes from one compilation to the next.
        let name = name.trim_end_matches(|c: char| c.is_ascii_digit()).trim_end_matches('_');
        return name.split_once("_fused_").map_or(name.to_owned(), |(_, parts)| {
            format!("triton {}", parts.trim_start_matches('_').replace("__", "_"))
        });
    }
    let Some(bare) = name.strip_prefix("aten::") else { return name.to_owned() };
    let back_ends = ["native_", "cudnn_", "miopen_", "mkldnn_"];
    let bare = bare.trim_matches('_');
    back_ends.iter().find_map(|prefix| bare.strip_prefix(prefix)).unwrap_or(bare).to_owned()
}

pub(super) fn label(trace: &Trace, price: &Price) -> String {
    if let Some(label) = price.cost.as_ref().ok().and_then(|cost| cost.label.clone()) {
        return label;
    }
    let signature = &trace.symbols.signatures[price.signature];
    let mut tensors = signature.tensors().map(|tensor| &tensor.dims);
    let largest =
        || signature.tensors().rev().map(|tensor| &tensor.dims).max_by_key(|dims| crate::trace::element_count(dims));
    let dims = match price.family {
        Family::Elementwise | Family::Compiled | Family::Other => largest(),
        _ => signature.tensor_list(0).and_then(<[_]>::first).or_else(|| tensors.find(|dims| !dims.is_empty())),
    };
    let operation = operation(trace.name(price.name));
    dims.filter(|dims| !dims.is_empty()).map_or(operation.clone(), |dims| format!("{operation} {}", joined(dims, "×")))
}
