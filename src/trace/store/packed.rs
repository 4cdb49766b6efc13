//! A table that stores each field as its distance from the least in its block, in as few bits as
//! the largest distance needs. Neighbouring events are alike, so a record shrinks to about a fifth.

use super::{Id, Ids, Row};
use crate::parallel::waves;
use rayon::prelude::*;
use std::borrow::Cow;
use std::hint::select_unpredictable;
use std::marker::PhantomData;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

const BLOCK_ROWS: usize = 512;
const MAX_COLUMNS: usize = 16;

/// A field is read with one 8-byte load, so a wider one has to begin on a byte.
const MAX_UNALIGNED_WIDTH: u32 = 56;

#[derive(Clone, Copy)]
struct PackedField {
    /// One less than the least value but 0, which is stored as itself.
    base: u64,
    mask: u64,
    first_bit: u32,
    width: u32,
}

struct Block {
    columns: Box<[PackedField]>,
    row_bits: usize,
    bytes: Box<[u8]>,
}

impl Block {
    fn of<T: Row>(rows: &[T]) -> Self {
        const {
            assert!(
                T::COLUMNS <= MAX_COLUMNS,
                "split the record, or raise MAX_COLUMNS"
            )
        };
        let mut ranges = [(u64::MAX, 0); MAX_COLUMNS];
        for row in rows {
            let mut count = 0;
            row.write(&mut |word| {
                let (base, most) = &mut ranges[count];
                (*base, *most, count) =
                    (word.wrapping_sub(1).min(*base), word.max(*most), count + 1);
            });
        }
        let widths =
            ranges.map(|(base, most)| u64::BITS - most.saturating_sub(base).leading_zeros());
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
        let mut pending = 0_u64;
        let mut filled = 0;
        for row in rows {
            let mut index = 0;
            row.write(&mut |word| {
                let PackedField { base, width, .. } = columns[index];
                let stored = word.saturating_sub(base);
                pending |= stored << filled;
                if filled + width >= u64::BITS {
                    bytes[at..at + 8].copy_from_slice(&pending.to_le_bytes());
                    (at, pending) = (at + 8, stored >> 1 >> (63 - filled));
                }
                (index, filled) = (index + 1, (filled + width) % u64::BITS);
            });
        }
        bytes[at..at + 8].copy_from_slice(&pending.to_le_bytes());
        Self {
            columns: columns[..T::COLUMNS].into(),
            row_bits: row_bits as usize,
            bytes: bytes.into(),
        }
    }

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
    pub fn from_fn(length: usize, row: impl Fn(I) -> T + Sync) -> Self {
        let block = |ids: Ids<I>| Block::of(&ids.iter().map(&row).collect::<Vec<T>>());
        Self {
            blocks: Ids::below(length)
                .split(BLOCK_ROWS)
                .into_par_iter()
                .map(block)
                .collect(),
            length,
            ..Self::default()
        }
    }

    /// The rows of one piece after those of the other.
    pub fn from_pieces<P: Copy + Sync>(pieces: &[P], rows: impl Fn(P) -> Vec<T> + Sync) -> Self {
        let mut packer = Packer::default();
        waves(pieces, rows).for_each(|wave| packer.extend_all(&wave));
        packer.finish()
    }

    /// For each id, the largest value that was paired with it.
    pub fn scattered<V: Id>(
        length: usize,
        pairs: impl ParallelIterator<Item = (I, V)>,
        row: fn(Option<V>) -> T,
    ) -> Self {
        let slots: Vec<AtomicU32> = (0..length)
            .into_par_iter()
            .map(|_| AtomicU32::new(0))
            .collect();
        pairs.for_each(|(id, value)| {
            _ = slots[id.index()].fetch_max(value.index() as u32 + 1, Relaxed)
        });
        Self::from_fn(length, |id| {
            row((slots[id.index()].load(Relaxed) as usize)
                .checked_sub(1)
                .map(V::from_index))
        })
    }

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

    pub fn ids(&self) -> Ids<I> {
        Ids::below(self.length)
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = T> + Clone {
        self.ids().iter().map(|id| self.get(id))
    }

    pub fn any(&self, is_wanted: impl Fn(T) -> bool + Sync) -> bool {
        self.ids().any(|id| is_wanted(self.get(id)))
    }
}

/// Builds a table from its rows, in order.
pub(crate) struct Packer<I, T> {
    table: Packed<I, T>,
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

    pub fn update(&mut self, changed: impl Fn(I, T) -> T + Sync) {
        let unpacked = Ids::new(self.len() - self.pending.len()..self.len());
        unpacked
            .iter()
            .zip(&mut self.pending)
            .for_each(|(id, row)| *row = changed(id, *row));
        self.table.update(changed);
    }

    /// On this thread.
    pub fn extend(&mut self, rows: &[T]) {
        let full = self.full_blocks(rows);
        self.table
            .blocks
            .extend(full.iter().map(|rows| Block::of(rows)));
    }

    /// On all threads.
    pub fn extend_all(&mut self, pieces: &[Vec<T>]) {
        let full: Vec<Cow<[T]>> = pieces
            .iter()
            .flat_map(|rows| self.full_blocks(rows))
            .collect();
        self.table
            .blocks
            .par_extend(full.par_iter().map(|rows| Block::of(rows)));
    }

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

    pub fn finish(mut self) -> Packed<I, T> {
        self.table
            .blocks
            .extend((!self.pending.is_empty()).then(|| Block::of(&self.pending)));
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
                pieces.iter().for_each(|piece| packer.extend(piece));
                let slices: Vec<&[Sample]> = pieces.iter().map(Vec::as_slice).collect();
                let mut updated = Packed::from_fn(rows.len(), |_: u32| rows[0]);
                updated.update(|id, _| rows[id as usize]);
                let mut pushed = Packer::default();
                let ids: Vec<u32> = rows.iter().map(|_| pushed.push(rows[0])).collect();
                pushed.update(|id, _| rows[id as usize]);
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
