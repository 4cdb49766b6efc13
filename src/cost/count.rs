//! Arithmetic on sizes that come from a file.

use std::iter::{Product, Sum};
use std::ops::{Add, Div, Mul};

/// A count that remembers having overflowed, so that formulas read like the maths.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Count(u64);

impl Count {
    pub const ZERO: Self = Self(0);
    const OVERFLOWED: Self = Self(u64::MAX);

    /// `None` past 63 bits, which is what every output format can hold.
    pub fn get(self) -> Option<u64> {
        (self.0 <= i64::MAX as u64).then_some(self.0)
    }

    pub fn of(dims: &[u64]) -> Self {
        dims.iter().copied().map(Self).product()
    }

    fn combine(self, other: Self, operation: fn(u64, u64) -> Option<u64>) -> Self {
        self.get()
            .zip(other.get())
            .and_then(|(a, b)| operation(a, b))
            .map_or(Self::OVERFLOWED, Self)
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
