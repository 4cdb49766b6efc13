//! Containers for hundreds of millions of records: small, and built and read on all threads.
//!
//! Events lie in [`Packed`] tables, and refer to each other by typed ids such as `OpId`. A table
//! hands out copies of its rows. To visit every row, take the table's [`Ids`] and sweep over them:
//!
//! ```text
//! let ops = &trace.events.ops;                  // a Packed<OpId, Op>
//! let op: Op = ops.get(id);                     // one row
//!
//! // A list, in the order of the ids.
//! let names: Vec<NameId> = ops.ids().select(|id| ops.get(id).stack);
//!
//! // One total.
//! let time: i64 = ops.ids().sum(|id| Some(ops.get(id).span.length()));
//!
//! // A table of totals.
//! let calls = ops.ids().fold(|calls: &mut FastIndexMap<NameId, u64>, id| {
//!     *calls.entry(ops.get(id).name).or_default() += 1;
//! });
//! ```
//!
//! All three sweeps run on all threads, and give the same result at any number of threads.
//!
//! | To | Use |
//! |---|---|
//! | keep a record for each event | [`Packed`], built at once or through a [`Packer`] |
//! | make a type fit for such a table | `row!`, which implements [`Row`] |
//! | keep a value for each name or thread | [`IdVec`] |
//! | store equal values once | [`Interner`] |
//! | find events by a key, such as a correlation id | [`Lookup`] |
//! | flag events from many threads | [`Marks`] |
//! | sort events by time | [`in_order`] |

mod ids;
mod lookup;
mod marks;
mod order;
mod packed;
mod range;
mod row;

pub(crate) use ids::*;
pub(crate) use lookup::Lookup;
pub(crate) use marks::Marks;
pub(crate) use order::{Timed, in_order};
pub(crate) use packed::{Packed, Packer};
pub(crate) use range::Ids;
pub(crate) use row::{Row, columns_of, row};
