//! Arithmetic on sizes that come from a file, and may therefore be absurdly large.

use std::iter::{Product, Sum};
use std::ops::{Add, Div, Mul};

/// A count of elements, bytes or FLOPs. An overflow carries through later arithmetic, as a NaN
/// does, so formulas read like the maths and are checked once, at the end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Count(u64);

impl Count {
    pub const ZERO: Self = Self(0);
    const OVERFLOWED: Self = Self(u64::MAX);

    /// The count, or `None` if it needs over 63 bits, the most that every output format can hold.
    pub fn get(self) -> Option<u64> {
        (self.0 <= i64::MAX as u64).then_some(self.0)
    }

    /// The number of elements in a tensor with these dims.
    pub fn of(dims: &[u64]) -> Self {
        dims.iter().copied().map(Self).product()
    }

    fn combine(self, other: Self, operation: fn(u64, u64) -> Option<u64>) -> Self {
        let (Some(left), Some(right)) = (self.get(), other.get()) else {
            return Self::OVERFLOWED;
        };
        operation(left, right).map_or(Self::OVERFLOWED, Self)
    }
}

impl From<u64> for Count {
    fn from(value: u64) -> Self {
        Self(value)
    }
}

impl<T: Into<Count>> Add<T> for Count {
    type Output = Self;

    fn add(self, other: T) -> Self {
        self.combine(other.into(), u64::checked_add)
    }
}

impl<T: Into<Count>> Mul<T> for Count {
    type Output = Self;

    fn mul(self, other: T) -> Self {
        self.combine(other.into(), u64::checked_mul)
    }
}

/// Divisors are dims of the tensor being counted, so dividing by 0 means that it is empty.
impl<T: Into<Count>> Div<T> for Count {
    type Output = Self;

    fn div(self, other: T) -> Self {
        self.combine(other.into(), |a, b| Some(a.checked_div(b).unwrap_or(0)))
    }
}

impl Sum for Count {
    fn sum<I: Iterator<Item = Self>>(counts: I) -> Self {
        counts.fold(Self(0), Add::add)
    }
}

impl Product for Count {
    fn product<I: Iterator<Item = Self>>(counts: I) -> Self {
        counts.fold(Self(1), Mul::mul)
    }
}
