//! A compiled expression, and its value for given inputs.

use super::value::{Arithmetic, Outcome, Value};
use std::cmp::Ordering;

/// A run of operators of one rank is a list, so that only nesting makes the tree deep.
#[derive(Clone, Debug)]
pub(super) enum Node {
    Constant(Value),
    Inputs,
    List(Vec<Node>),
    Accessed(Box<Node>, Vec<Access>),
    Arithmetic(Box<Node>, Vec<(Arithmetic, Node)>),
    Comparisons(Box<Node>, Vec<(Comparison, Node)>),
    Not(Box<Node>),
    /// The first operand with this truth, else the last: `or` stops at true, `and` at false.
    FirstThatIs(bool, Vec<Node>),
    Choice {
        condition: Box<Node>,
        then: Box<Node>,
        otherwise: Box<Node>,
    },
    /// The least or the greatest of a list.
    Extreme(Ordering, Box<Node>),
}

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

impl Node {
    pub fn value(&self, inputs: &Value) -> Outcome {
        match self {
            Self::Constant(value) => Ok(value.clone()),
            Self::Inputs => Ok(inputs.clone()),
            Self::List(items) => items
                .iter()
                .map(|item| item.value(inputs))
                .collect::<Outcome<_>>()
                .map(Value::List),
            Self::Accessed(base, accesses) => accesses
                .iter()
                .try_fold(base.value(inputs)?, |value, access| {
                    access.of(&value, inputs)
                }),
            Self::Arithmetic(first, rest) => rest
                .iter()
                .try_fold(first.value(inputs)?, |left, (operator, right)| {
                    operator.apply(&left, &right.value(inputs)?)
                }),
            Self::Comparisons(first, rest) => {
                let mut left = first.value(inputs)?;
                for (comparison, right) in rest {
                    let right = right.value(inputs)?;
                    if !comparison.holds(&left, &right)? {
                        return Ok(Value::Int(0));
                    }
                    left = right;
                }
                Ok(Value::Int(1))
            }
            Self::Not(operand) => Ok(Value::Int((!operand.value(inputs)?.is_true()).into())),
            Self::FirstThatIs(truth, operands) => {
                let mut value = Value::Int(0);
                for operand in operands {
                    value = operand.value(inputs)?;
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
                let chosen = if condition.value(inputs)?.is_true() {
                    then
                } else {
                    otherwise
                };
                chosen.value(inputs)
            }
            Self::Extreme(side, list) => extreme(*side, list.value(inputs)?.items()?),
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
    fn of(&self, value: &Value, inputs: &Value) -> Outcome {
        match self {
            Self::At(key) => value.at(&key.value(inputs)?),
            Self::Slice { start, end } => {
                let items = value.items()?;
                let length = items.len() as i128;
                let place = |bound: &Option<Node>, default: i128| -> Outcome<usize> {
                    let index = bound
                        .as_ref()
                        .map_or(Ok(default), |bound| bound.value(inputs)?.whole())?;
                    Ok(if index < 0 { index + length } else { index }.clamp(0, length) as usize)
                };
                Ok(Value::List(
                    items
                        .get(place(start, 0)?..place(end, length)?)
                        .unwrap_or_default()
                        .into(),
                ))
            }
        }
    }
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
