//! A label says what a call computes, such as `matmul 8×64×32`, in words that do not depend on the
//! back end or the version of PyTorch.

use super::shapes::times;
use super::{Cost, Event, Family};
use crate::names::operation;
use crate::trace::element_count;

/// The formula's own label, or else the operation and the shape of the tensor that sets its size.
pub(crate) fn label(event: Event, family: Family, cost: Option<&Cost>) -> String {
    if let Some(label) = cost.and_then(|cost| cost.label.clone()) {
        return label.to_string();
    }
    let dims = match family {
        Family::Elementwise | Family::Compiled | Family::Other => largest_shape(event),
        _ => first_shape(event),
    };
    match dims {
        Some(dims) if !dims.is_empty() => format!("{} {}", operation(event.name), times(dims)),
        _ => operation(event.name),
    }
}

/// The shape of the tensor with the most elements. Of several such tensors, the first wins.
fn largest_shape<'a>(event: Event<'a>) -> Option<&'a [u64]> {
    let shapes = event.signature.tensors().map(|tensor| &*tensor.dims);
    shapes.rev().max_by_key(|dims| element_count(dims))
}

/// The first shape in a leading tensor list, or else the shape of the first tensor with dims.
fn first_shape<'a>(event: Event<'a>) -> Option<&'a [u64]> {
    if let Some([first, ..]) = event.signature.tensor_list(0) {
        return Some(first.as_slice());
    }
    let mut shapes = event.signature.tensors().map(|tensor| &*tensor.dims);
    shapes.find(|dims| !dims.is_empty())
}
