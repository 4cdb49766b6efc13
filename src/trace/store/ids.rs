//! Typed indices, and the plain tables they index.

use super::{Ids, Row};
use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use std::hash::Hash;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut, Index, IndexMut};

/// The reader refuses a trace with more records of one kind, so indices always fit an id.
pub(crate) const MAX_RECORDS: usize = u32::MAX as usize / 4;

/// A hash map with a fast hash, which iterates in the order of insertion.
pub(crate) type FastIndexMap<K, V> = indexmap::IndexMap<K, V, FxBuildHasher>;

/// The index of a row, as a type of its own, so that it cannot be used on the wrong table.
pub(crate) trait Id: Row + Ord {
    fn from_index(index: usize) -> Self;
    fn index(self) -> usize;
}

/// A plain position, for lists that have no id type of their own.
impl Id for u32 {
    fn from_index(index: usize) -> Self {
        index as Self
    }

    fn index(self) -> usize {
        self as usize
    }
}

/// Declares id types: `ids!(OpId, NameId)`. Each holds its index plus one, so that its `Option`
/// also takes four bytes.
macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident),* $(,)?) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub(crate) struct $name(std::num::NonZeroU32);

        impl $crate::trace::Id for $name {
            fn from_index(index: usize) -> Self {
                Self(std::num::NonZeroU32::MIN.saturating_add(index as u32))
            }

            fn index(self) -> usize {
                self.0.get() as usize - 1
            }
        }

        $crate::trace::row!($name(std::num::NonZeroU32));
    )*};
}
pub(crate) use ids;

/// A vector indexed by one kind of id.
#[derive(Clone, Debug)]
pub(crate) struct IdVec<I, T>(Vec<T>, PhantomData<I>);

impl<I: Id, T> IdVec<I, T> {
    pub fn filled(value: T, length: usize) -> Self
    where
        T: Clone,
    {
        Self(vec![value; length], PhantomData)
    }

    pub fn push(&mut self, value: T) -> I {
        self.0.push(value);
        I::from_index(self.0.len() - 1)
    }

    /// Each value with its id.
    pub fn entries(&self) -> impl DoubleEndedIterator<Item = (I, &T)> {
        self.0
            .iter()
            .enumerate()
            .map(|(index, value)| (I::from_index(index), value))
    }
}

impl<I, T> Default for IdVec<I, T> {
    fn default() -> Self {
        Self(Vec::new(), PhantomData)
    }
}

impl<I, T> FromIterator<T> for IdVec<I, T> {
    fn from_iter<Items: IntoIterator<Item = T>>(items: Items) -> Self {
        Self(items.into_iter().collect(), PhantomData)
    }
}

impl<I, T> Deref for IdVec<I, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<I, T> DerefMut for IdVec<I, T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.0
    }
}

impl<I: Id, T> Index<I> for IdVec<I, T> {
    type Output = T;

    fn index(&self, id: I) -> &T {
        &self.0[id.index()]
    }
}

impl<I: Id, T> IndexMut<I> for IdVec<I, T> {
    fn index_mut(&mut self, id: I) -> &mut T {
        &mut self.0[id.index()]
    }
}

/// Stores each distinct value once.
#[derive(Debug, Clone)]
pub(crate) struct Interner<I, T>(IndexSet<T, FxBuildHasher>, PhantomData<I>);

impl<I: Id, T: Hash + Eq> Interner<I, T> {
    /// The id of `value`, which is added if it is new.
    pub fn intern(&mut self, value: T) -> I {
        I::from_index(self.0.insert_full(value).0)
    }

    /// The id of `value`, if it was interned.
    pub fn find<Q: Hash + indexmap::Equivalent<T> + ?Sized>(&self, value: &Q) -> Option<I> {
        self.0.get_index_of(value).map(I::from_index)
    }

    pub fn ids(&self) -> Ids<I> {
        Ids::below(self.0.len())
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn values(&self) -> impl ExactSizeIterator<Item = &T> {
        self.0.iter()
    }
}

impl<I, T> Default for Interner<I, T> {
    fn default() -> Self {
        Self(IndexSet::default(), PhantomData)
    }
}

impl<I: Id, T> Index<I> for Interner<I, T> {
    type Output = T;

    fn index(&self, id: I) -> &T {
        &self.0[id.index()]
    }
}
