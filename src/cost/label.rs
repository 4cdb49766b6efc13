//! Words for what a call computes, which no back end or version changes.

use super::shapes::times;
use super::{Cost, Event, Family};
use crate::names::operation;
use crate::trace::element_count;

/// The formula's own label, or else the operation and the tensor that sets its size.
pub(crate) fn label(event: Event, family: Family, cost: Option<&Cost>) -> String {
    if let Some(label) = cost.and_then(|cost| cost.label.clone()) {
        return label;
    }
    let mut tensors = event.signature.tensors().map(|tensor| &*tensor.dims);
    let dims = match family {
        Family::Elementwise | Family::Compiled | Family::Other => {
            tensors.rev().max_by_key(|dims| element_count(dims))
        }
        _ => event
            .signature
            .tensor_list(0)
            .and_then(<[_]>::first)
            .map(Vec::as_slice)
            .or_else(|| tensors.find(|dims| !dims.is_empty())),
    };
    match dims {
        Some(dims) if !dims.is_empty() => format!("{} {}", operation(event.name), times(dims)),
        _ => operation(event.name),
    }
}
