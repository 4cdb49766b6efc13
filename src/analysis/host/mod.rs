//! Where the host's time goes, and why the GPU is idle. Both are sums over the host's account.
//!
//! `table` groups the host's time by place, cause, operator or module. `gaps` lists the GPU's idle
//! gaps. `outline` is the little of both that a first screen shows. `stacks` sums the time by
//! call stack.

pub(crate) mod gaps;
pub(crate) mod outline;
pub(crate) mod stacks;
pub(crate) mod table;

pub(crate) use gaps::{GapRow, gaps};
pub(crate) use outline::HostOutline;
pub use table::HostGroupBy;
pub(crate) use table::{HostRow, host_table};
