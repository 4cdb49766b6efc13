//! A compiled expression, and its value for given inputs.

use super::value::{Arithmetic, Outcome, Value};
use crate::trace::Geometry;
use std::cmp::Ordering;

/// An expression as a tree. A run of operators of equal precedence is one node with a list, so that
/// only nesting makes the tree deep.
#[derive(Clone, Debug)]
pub(super) enum Node {
    Constant(Value),
    /// The name `inputs`: the list of the call's arguments.
    Inputs,
    /// The names `grid` and `block`: the x, y and z with which a kernel was launched.
    Grid,
    Block,
    List(Vec<Node>),
    /// A value followed by fields and subscripts, such as `inputs[0].dims[1:]`.
    Accessed(Box<Node>, Vec<Access>),
    Arithmetic(Box<Node>, Vec<(Arithmetic, Node)>),
    /// A chain such as `a < b < c`, which holds if every link does.
    Comparisons(Box<Node>, Vec<(Comparison, Node)>),
    Not(Box<Node>),
    /// The first operand with this truth, else the last: `or` stops at true, `and` at false.
    FirstThatIs(bool, Vec<Node>),
    /// Python's `then if condition else otherwise`.
    Choice {
        condition: Box<Node>,
        then: Box<Node>,
        otherwise: Box<Node>,
    },
    /// The least or the greatest of a list.
    Extreme(Ordering, Box<Node>),
}

/// One field or subscript. The field `.dims` is the same as the subscript `['dims']`.
#[derive(Clone, Debug)]
pub(super) enum Access {
    At(Node),
    Slice {
        start: Option<Node>,
        end: Option<Node>,
    },
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Comparison {
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
    In,
    NotIn,
}

/// What the names in an expression stand for in one call.
pub(super) struct Scope {
    pub inputs: Value,
    /// It is empty for an operator, and for a kernel whose launch is not recorded.
    pub geometry: Geometry,
}

fn extent(name: &str, axes: Option<[u32; 3]>) -> Outcome {
    let axes =
        axes.ok_or_else(|| format!("`{name}` is known only for a kernel that records it"))?;
    Ok(Value::List(axes.map(|size| Value::Int(size.into())).into()))
}

impl Node {
    pub fn value(&self, scope: &Scope) -> Outcome {
        match self {
            Self::Constant(value) => Ok(value.clone()),
            Self::Inputs => Ok(scope.inputs.clone()),
            Self::Grid => extent("grid", scope.geometry.grid),
            Self::Block => extent("block", scope.geometry.block),
            Self::List(items) => items
                .iter()
                .map(|item| item.value(scope))
                .collect::<Outcome<_>>()
                .map(Value::List),
            Self::Accessed(base, accesses) => {
                let mut value = base.value(scope)?;
                for access in accesses {
                    value = access.of(&value, scope)?;
                }
                Ok(value)
            }
            Self::Arithmetic(first, rest) => {
                let mut value = first.value(scope)?;
                for (operator, right) in rest {
                    value = operator.apply(&value, &right.value(scope)?)?;
                }
                Ok(value)
            }
            Self::Comparisons(first, rest) => {
                let mut left = first.value(scope)?;
                for (comparison, right) in rest {
                    let right = right.value(scope)?;
                    if !comparison.holds(&left, &right)? {
                        return Ok(Value::Int(0));
                    }
                    left = right;
                }
                Ok(Value::Int(1))
            }
            Self::Not(operand) => Ok(Value::Int((!operand.value(scope)?.is_true()).into())),
            Self::FirstThatIs(truth, operands) => {
                let mut value = Value::Int(0);
                for operand in operands {
                    value = operand.value(scope)?;
                    if value.is_true() == *truth {
                        break;
                    }
                }
                Ok(value)
            }
            Self::Choice {
                condition,
                then,
                otherwise,
            } => {
                let chosen = if condition.value(scope)?.is_true() {
                    then
                } else {
                    otherwise
                };
                chosen.value(scope)
            }
            Self::Extreme(side, list) => extreme(*side, list.value(scope)?.items()?),
        }
    }
}

fn extreme(side: Ordering, items: &[Value]) -> Outcome {
    let mut best = items
        .first()
        .ok_or("an empty list has no least or greatest")?;
    for item in items {
        if item.order(best)? == side {
            best = item;
        }
    }
    Ok(best.clone())
}

impl Access {
    fn of(&self, value: &Value, scope: &Scope) -> Outcome {
        match self {
            Self::At(key) => value.at(&key.value(scope)?),
            Self::Slice { start, end } => {
                let items = value.items()?;
                let start = match start {
                    Some(bound) => slice_position(bound, scope, items.len())?,
                    None => 0,
                };
                let end = match end {
                    Some(bound) => slice_position(bound, scope, items.len())?,
                    None => items.len(),
                };
                // A slice that ends before it starts is empty.
                Ok(Value::List(
                    items.get(start..end).unwrap_or_default().into(),
                ))
            }
        }
    }
}

/// Where a slice's bound lies in a list. As in Python, a negative bound counts from the end, and a
/// bound outside the list moves to its edge.
fn slice_position(bound: &Node, scope: &Scope, length: usize) -> Outcome<usize> {
    let length = length as i128;
    let index = bound.value(scope)?.whole()?;
    let from_start = if index < 0 { index + length } else { index };
    Ok(from_start.clamp(0, length) as usize)
}

impl Comparison {
    fn holds(self, left: &Value, right: &Value) -> Outcome<bool> {
        Ok(match self {
            Self::Equal => left.equals(right),
            Self::Unequal => !left.equals(right),
            Self::Less => left.order(right)?.is_lt(),
            Self::AtMost => left.order(right)?.is_le(),
            Self::Greater => left.order(right)?.is_gt(),
            Self::AtLeast => left.order(right)?.is_ge(),
            Self::In => right.contains(left)?,
            Self::NotIn => !right.contains(left)?,
        })
    }
}
