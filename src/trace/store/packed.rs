//! A table of records that takes about a fifth of the memory of a `Vec`.
//!
//! Neighbouring events are alike. So rows are kept in blocks, and each field is stored as its
//! distance from a base for its block, in as few bits as the largest distance needs. A 0, which
//! stands for `None`, is stored as itself and does not pull the base down:
//!
//! ```text
//! values   1000  1002     0  1006      the base is 999, one below the least value but 0
//! stored      1     3     0     7      3 bits for each row
//! ```
//!
//! All rows of a block have one width, so any row can be read without unpacking its neighbours.

use super::{Id, Ids, Row};
use crate::parallel::{mapped, waves};
use rayon::prelude::*;
use std::borrow::Cow;
use std::hint::select_unpredictable;
use std::marker::PhantomData;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

/// How many rows share their bases and widths.
const BLOCK_ROWS: usize = 512;
/// The most numbers that one record may consist of.
const MAX_COLUMNS: usize = 16;

/// A field is read with one 8-byte load, so a wider one has to begin on a byte.
const MAX_UNALIGNED_WIDTH: u32 = 56;

/// Where one column lies within each row of a block, and how to decode it.
#[derive(Clone, Copy)]
struct PackedField {
    /// What to add to a stored number: one less than the column's least value other than 0.
    base: u64,
    /// The lowest `width` bits are set.
    mask: u64,
    first_bit: u32,
    width: u32,
}

/// Up to [`BLOCK_ROWS`] packed rows.
struct Block {
    columns: Box<[PackedField]>,
    row_bits: usize,
    bytes: Box<[u8]>,
}

impl Block {
    /// Packs `rows` one after the other, with no padding between them.
    fn of<T: Row>(rows: &[T]) -> Self {
        const {
            assert!(
                T::COLUMNS <= MAX_COLUMNS,
                "split the record, or raise MAX_COLUMNS"
            )
        };
        // Find each column's base and largest value. A 0 wraps around, so it lowers no base.
        let mut ranges = [(u64::MAX, 0); MAX_COLUMNS];
        for row in rows {
            let mut column = 0;
            row.write(&mut |word| {
                let (base, largest) = &mut ranges[column];
                *base = word.wrapping_sub(1).min(*base);
                *largest = word.max(*largest);
                column += 1;
            });
        }

        // Lay the columns out side by side. One very wide column puts them all on whole bytes.
        let widths =
            ranges.map(|(base, largest)| u64::BITS - largest.saturating_sub(base).leading_zeros());
        let alignment = if widths.iter().any(|&width| width > MAX_UNALIGNED_WIDTH) {
            8
        } else {
            1
        };
        let mut row_bits = 0;
        let columns: [PackedField; MAX_COLUMNS] = std::array::from_fn(|index| {
            let width = widths[index].next_multiple_of(alignment);
            row_bits += width;
            PackedField {
                base: ranges[index].0,
                mask: ((1_u128 << width) - 1) as u64,
                first_bit: row_bits - width,
                width,
            }
        });

        // The spare bytes let the last field be read and written like any other.
        let mut bytes = vec![0; rows.len() * row_bits as usize / 8 + size_of::<u64>()];
        let mut at = 0;
        // Bits gather in `pending`, of which `filled` are in use, and are written 64 at a time.
        let mut pending = 0_u64;
        let mut filled = 0;
        for row in rows {
            let mut column = 0;
            row.write(&mut |word| {
                let PackedField { base, width, .. } = columns[column];
                let stored = word.saturating_sub(base);
                pending |= stored << filled;
                if filled + width >= u64::BITS {
                    bytes[at..at + 8].copy_from_slice(&pending.to_le_bytes());
                    at += 8;
                    // Keep the bits that did not fit. A single shift by 64 would overflow.
                    pending = stored >> 1 >> (63 - filled);
                }
                column += 1;
                filled = (filled + width) % u64::BITS;
            });
        }
        bytes[at..at + 8].copy_from_slice(&pending.to_le_bytes());
        Self {
            columns: columns[..T::COLUMNS].into(),
            row_bits: row_bits as usize,
            bytes: bytes.into(),
        }
    }

    /// Decodes one field. It gives `None` in place of a panic, so that the compiler can drop the
    /// reads of fields that the caller ignores.
    #[inline(always)]
    fn word(&self, row: usize, column: usize) -> Option<u64> {
        let column = self.columns.get(column)?;
        let bit = row * self.row_bits + column.first_bit as usize;
        let window = u64::from_le_bytes(
            *self
                .bytes
                .get(bit / 8..bit / 8 + size_of::<u64>())?
                .first_chunk()?,
        );
        let stored = window >> (bit % 8) & column.mask;
        Some(select_unpredictable(
            stored == 0,
            0,
            column.base.wrapping_add(stored),
        ))
    }

    #[inline(always)]
    fn row<T: Row>(&self, row: usize) -> T {
        let mut column = 0;
        T::read(&mut || {
            column += 1;
            self.word(row, column - 1).unwrap_or(0)
        })
    }
}

/// Records of type `T`, indexed by ids of type `I`. Think of it as a `Vec<T>` whose rows are copied
/// out by [`get`](Self::get), and changed only all at once.
pub(crate) struct Packed<I, T> {
    blocks: Vec<Block>,
    length: usize,
    types: PhantomData<fn(I) -> T>,
}

impl<I, T> Default for Packed<I, T> {
    fn default() -> Self {
        Self {
            blocks: Vec::new(),
            length: 0,
            types: PhantomData,
        }
    }
}

impl<I: Id, T: Row> Packed<I, T> {
    /// A table of `length` rows, each computed from its id, on all threads.
    pub fn from_fn(length: usize, row: impl Fn(I) -> T + Sync) -> Self {
        let block = |ids: &Ids<I>| Block::of(&ids.iter().map(&row).collect::<Vec<T>>());
        Self {
            blocks: mapped(&Ids::below(length).split(BLOCK_ROWS), &block),
            length,
            ..Self::default()
        }
    }

    /// A table of the rows that each piece gives, in the order of the pieces. The pieces run on all
    /// threads, and only a few of them are held unpacked at a time.
    pub fn from_pieces<P: Copy + Sync>(pieces: &[P], rows: impl Fn(P) -> Vec<T> + Sync) -> Self {
        let mut packer = Packer::default();
        for wave in waves(pieces) {
            packer.extend_all(&mapped(wave, &|&piece| rows(piece)));
        }
        packer.finish()
    }

    /// A table from pairs in any order. Each id gets `row` of the largest value that was paired
    /// with it, or `row(None)` if no pair names it.
    pub fn scattered<V: Id>(
        length: usize,
        pairs: impl ParallelIterator<Item = (I, V)>,
        row: fn(Option<V>) -> T,
    ) -> Self {
        // A slot holds its value's index plus one, so that 0 can mean empty.
        let slots: Vec<AtomicU32> = (0..length).map(|_| AtomicU32::new(0)).collect();
        pairs.for_each(|(id, value)| {
            slots[id.index()].fetch_max(value.index() as u32 + 1, Relaxed);
        });
        Self::from_fn(length, |id| {
            let slot = slots[id.index()].load(Relaxed) as usize;
            row(slot.checked_sub(1).map(V::from_index))
        })
    }

    /// Replaces every row by what `changed` makes of it, on all threads.
    pub fn update(&mut self, changed: impl Fn(I, T) -> T + Sync) {
        let blocks = self
            .ids()
            .split(BLOCK_ROWS)
            .into_par_iter()
            .zip(&mut self.blocks);
        blocks.for_each(|(ids, block)| {
            let rows: Vec<T> = ids
                .iter()
                .map(|id| changed(id, block.row(ids.offset(id))))
                .collect();
            *block = Block::of(&rows);
        });
    }

    /// A copy of one row. Only the fields that the caller uses are decoded, so `table.get(id).name`
    /// costs one field.
    #[inline(always)]
    pub fn get(&self, id: I) -> T {
        debug_assert!(id.index() < self.length);
        self.blocks[id.index() / BLOCK_ROWS].row(id.index() % BLOCK_ROWS)
    }

    pub fn len(&self) -> usize {
        self.length
    }

    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    /// The ids of all rows, from which parallel sweeps start.
    pub fn ids(&self) -> Ids<I> {
        Ids::below(self.length)
    }

    /// The rows in order, on this thread.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = T> + Clone {
        self.ids().iter().map(|id| self.get(id))
    }

    /// Whether any row is wanted. The search runs on all threads.
    pub fn any(&self, is_wanted: impl Fn(T) -> bool + Sync) -> bool {
        self.ids().any(|id| is_wanted(self.get(id)))
    }
}

/// Builds a table from its rows, in order.
pub(crate) struct Packer<I, T> {
    table: Packed<I, T>,
    /// The last rows, which do not yet fill a block.
    pending: Vec<T>,
}

impl<I, T> Default for Packer<I, T> {
    fn default() -> Self {
        Self {
            table: Packed::default(),
            pending: Vec::new(),
        }
    }
}

impl<I: Id, T: Row> Packer<I, T> {
    pub fn len(&self) -> usize {
        self.table.length
    }

    /// Adds a row, and gives its id.
    pub fn push(&mut self, row: T) -> I {
        self.pending.push(row);
        if self.pending.len() == BLOCK_ROWS {
            self.table.blocks.push(Block::of(&self.pending));
            self.pending.clear();
        }
        self.table.length += 1;
        I::from_index(self.table.length - 1)
    }

    #[inline(always)]
    pub fn get(&self, id: I) -> T {
        let row = id.index() % BLOCK_ROWS;
        match self.table.blocks.get(id.index() / BLOCK_ROWS) {
            Some(block) => block.row(row),
            None => self.pending[row],
        }
    }

    /// Adds rows, and packs them on this thread.
    pub fn extend(&mut self, rows: &[T]) {
        let full = self.full_blocks(rows);
        self.table
            .blocks
            .extend(full.iter().map(|rows| Block::of(rows)));
    }

    /// Adds the rows of each piece in turn, and packs them on all threads.
    pub fn extend_all(&mut self, pieces: &[Vec<T>]) {
        let full: Vec<Cow<[T]>> = pieces
            .iter()
            .flat_map(|rows| self.full_blocks(rows))
            .collect();
        self.table
            .blocks
            .extend(mapped(&full, &|rows| Block::of(rows)));
    }

    /// Counts `rows` in, and gives the blocks that they complete, which the caller must pack. The
    /// rows that are left over stay pending.
    fn full_blocks<'a>(&mut self, rows: &'a [T]) -> Vec<Cow<'a, [T]>> {
        self.table.length += rows.len();
        let (head, rest) = rows.split_at(rows.len().min(BLOCK_ROWS - self.pending.len()));
        self.pending.extend_from_slice(head);
        if self.pending.len() < BLOCK_ROWS {
            return Vec::new();
        }
        let whole = rest.chunks_exact(BLOCK_ROWS);
        let first = std::mem::replace(&mut self.pending, Vec::with_capacity(BLOCK_ROWS));
        self.pending.extend_from_slice(whole.remainder());
        [Cow::Owned(first)]
            .into_iter()
            .chain(whole.map(Cow::Borrowed))
            .collect()
    }

    /// Packs the last rows, and gives the table.
    pub fn finish(mut self) -> Packed<I, T> {
        if !self.pending.is_empty() {
            self.table.blocks.push(Block::of(&self.pending));
        }
        self.table
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::trace::row;
    use proptest::prelude::*;

    #[derive(Clone, Copy, Debug, PartialEq)]
    struct Sample {
        wide: u64,
        flag: bool,
        signed: i64,
    }
    row!(Sample { wide, flag, signed });

    /// Each piece has fields of another width, from none to all 64 bits.
    fn piece() -> impl Strategy<Value = Vec<Sample>> {
        (0_u32..=64, 0_u32..64, any::<u64>()).prop_flat_map(|(first, second, base)| {
            let sample = move |(wide, flag, signed): (u64, bool, i64)| Sample {
                wide: if flag {
                    0
                } else {
                    base ^ wide.checked_shr(first).unwrap_or(0)
                },
                flag,
                signed: signed >> second,
            };
            prop::collection::vec(any::<(u64, bool, i64)>().prop_map(sample), 0..1200)
        })
    }

    proptest! {
        #![proptest_config(crate::seeded(40))]

        #[test]
        fn every_way_of_building_gives_back_the_rows(pieces in prop::collection::vec(piece(), 0..4)) {
            let rows = pieces.concat();
            let mut packer = Packer::default();
            for piece in &pieces {
                packer.extend(piece);
            }
            let slices: Vec<&[Sample]> = pieces.iter().map(Vec::as_slice).collect();
            let mut updated = Packed::from_fn(rows.len(), |_: u32| rows[0]);
            updated.update(|id, _| rows[id as usize]);
            let mut pushed = Packer::default();
            let ids: Vec<u32> = rows.iter().map(|&row| pushed.push(row)).collect();
            prop_assert!(ids.iter().all(|&id| pushed.get(id) == rows[id as usize]));
            for table in [packer.finish(), pushed.finish(), Packed::from_pieces(&slices, <[_]>::to_vec), updated] {
                prop_assert_eq!(&table.iter().collect::<Vec<_>>(), &rows);
            }
        }
    }

    #[test]
    fn close_values_and_absent_ones_take_few_bits() {
        let rows: Vec<u64> = (0..512)
            .map(|index| if index % 2 == 0 { 0 } else { (1 << 60) + index })
            .collect();
        assert_eq!(Block::of(&rows).row_bits, 9);
    }

    #[test]
    fn the_largest_of_scattered_values_stays() {
        let pairs = [(2_u32, 5_u32), (0, 0), (2, 9), (2, 7)].into_par_iter();
        assert!(
            Packed::scattered(3, pairs, |value| value.unwrap_or(99))
                .iter()
                .eq([0, 99, 9])
        );
    }
}
