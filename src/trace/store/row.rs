//! A record as a fixed series of numbers, which [`super::Packed`] stores in few bits.
//!
//! A type goes into a packed table once `row!` has been called for it:
//!
//! ```text
//! row!(Frame { span, name, thread });     a struct: list all fields, each a `Row` itself
//! row!(GpuKind[Kernel, Copy, Memset]);    an enum without data: list all variants
//! row!(Label(NonZeroU64));                a wrapper of a nonzero number, and its `Option`
//! row!(bool, |value| value.into(), |word| word != 0);     any type: to a `u64`, and back
//! ```

use std::num::NonZeroU64;

/// A value that can be written as `u64` columns and read back. A 0 never widens its column,
/// whatever the other values are, so it stands for `None`.
pub(crate) trait Row: Copy + Send + Sync {
    /// How many numbers [`write`](Self::write) gives.
    const COLUMNS: usize = 1;

    /// Calls `column` with each of the value's numbers, always in one order.
    fn write(self, column: &mut impl FnMut(u64));

    /// Rebuilds the value from its numbers, in the order in which they were written. It must never
    /// panic, which lets the compiler drop the columns that a caller ignores.
    fn read(column: &mut impl FnMut() -> u64) -> Self;
}

/// How many columns a field takes. A macro cannot name a field's type, so it passes a function that
/// gives the field.
pub(crate) const fn columns_of<Whole, Field: Row>(_: fn(Whole) -> Field) -> usize {
    Field::COLUMNS
}

/// Implements [`Row`] for `Struct { fields }`, `Enum[variants]`, or `Id(NonZero)` and its option.
macro_rules! row {
    ($name:ident { $($field:ident),+ $(,)? }) => {
        impl $crate::trace::Row for $name {
            const COLUMNS: usize = 0 $(+ $crate::trace::columns_of(|row: Self| row.$field))+;

            #[inline(always)]
            fn write(self, column: &mut impl FnMut(u64)) {
                $($crate::trace::Row::write(self.$field, column);)+
            }

            #[inline(always)]
            fn read(column: &mut impl FnMut() -> u64) -> Self {
                Self { $($field: $crate::trace::Row::read(column)),+ }
            }
        }
    };
    ($name:ident [$first:ident $(, $variant:ident)* $(,)?]) => {
        $crate::trace::row!(
            $name,
            |value| match value { Self::$first $(| Self::$variant)* => value as u64 },
            |word| match word {
                $(_ if word == Self::$variant as u64 => Self::$variant,)*
                _ => Self::$first,
            }
        );
    };
    ($name:ident($inner:ty)) => {
        $crate::trace::row!(
            $name,
            |id| id.0.get().into(),
            |word| Self(<$inner>::new(word as _).unwrap_or(<$inner>::MIN))
        );
        $crate::trace::row!(
            Option<$name>,
            |id| id.map_or(0, |id| id.0.get().into()),
            |word| <$inner>::new(word as _).map($name)
        );
    };
    ($type:ty, |$value:ident| $write:expr, |$word:ident| $read:expr) => {
        impl $crate::trace::Row for $type {
            #[inline(always)]
            fn write(self, column: &mut impl FnMut(u64)) {
                let $value = self;
                column($write);
            }

            #[inline(always)]
            fn read(column: &mut impl FnMut() -> u64) -> Self {
                let $word = column();
                $read
            }
        }
    };
}
pub(crate) use row;

row!(bool, |value| value.into(), |word| word != 0);
row!(u32, |value| value.into(), |word| word as u32);
row!(u64, |value| value, |word| word);
row!(
    Option<NonZeroU64>,
    |value| value.map_or(0, NonZeroU64::get),
    |word| NonZeroU64::new(word)
);
// With the sign flipped, numbers on either side of zero lie close together.
row!(i64, |value| value as u64 ^ 1 << 63, |word| (word ^ 1 << 63)
    as i64);
row!(
    i32,
    |value| (value as u32 ^ 1 << 31).into(),
    |word| (word as u32 ^ 1 << 31) as i32
);
