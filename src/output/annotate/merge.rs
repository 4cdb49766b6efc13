//! Puts the ranks of a job on one timeline, with arrows between their parts of each collective.
//!
//! A viewer sorts processes by their ids, so each rank gets a block of 100 of them:
//!
//! ```text
//!   1  rank 0: host          101  rank 1: host
//!   2  rank 0: GPU 0         102  rank 1: GPU 1
//! 100  rank 0: profiler      200  rank 1: profiler
//! ```
//!
//! The arrows lead from the last rank to begin a collective to each of the others, and so show whom
//! the others waited for.

use crate::link::Collective;
use crate::read::kineto::rewrite::{Flow, FlowEnd, NamedProcess, Relocation};
use crate::run::View;
use crate::run::job::{Job, JointCall};
use crate::trace::{FastIndexMap, Label, Span, Subject, ThreadId};

/// The size of a rank's block of process ids. The last id takes whatever is drawn outside the
/// rank's host and GPUs.
const PROCESSES_PER_RANK: u64 = 100;

/// An arrow leaves 1 ns after its event starts and arrives at least 1 ns later, so that a viewer
/// finds both ends inside their events. An event must be longer than this to hold an end.
const FLOW_MARGIN_NS: i64 = 2;

/// Where one rank goes on the job's timeline.
pub(super) struct Placement<'a> {
    view: &'a View,
    rank: u64,
    /// The nanoseconds to add to the rank's times.
    clock_shift: i64,
    /// The rank's processes with their new names: the host, and then each GPU.
    processes: FastIndexMap<Label, String>,
}

/// Where one rank's part of a collective is drawn in the merged trace.
#[derive(Clone, Copy)]
pub(super) struct Slice {
    pid: u64,
    tid: i64,
    span: Span,
}

impl<'a> Placement<'a> {
    /// Places the rank at `index` in `job.ranks`, on the clock of the rank at `clock_index`.
    pub fn new(view: &'a View, job: &Job, index: usize, clock_index: usize) -> Self {
        let rank = job.ranks[index].number.unwrap_or(index as u64);
        let threads = &view.trace.symbols.threads;
        let mut processes = FastIndexMap::default();
        if let Some(thread) = host_thread(view) {
            let (process, _) = threads[thread];
            processes.insert(process, format!("rank {rank}: host"));
        }
        for event in view.trace.events.gpu.iter() {
            let (process, _) = threads[event.thread];
            processes
                .entry(process)
                .or_insert_with(|| format!("rank {rank}: GPU {}", event.device));
        }
        Self {
            view,
            rank,
            clock_shift: job.shift(index, clock_index),
            processes,
        }
    }

    /// How the rewriter must move the rank's events.
    pub fn relocation(&self) -> Relocation {
        let pids = self
            .processes
            .keys()
            .map(|&process| (process, self.new_pid(process)));
        Relocation {
            rank: self.rank,
            clock_shift: self.clock_shift,
            pids: pids.collect(),
            other_pid: self.pid_in_block(PROCESSES_PER_RANK),
        }
    }

    /// The rank's processes in the merged trace.
    pub fn named_processes(&self) -> Vec<NamedProcess> {
        let mut named = Vec::new();
        for (&process, name) in &self.processes {
            named.push(NamedProcess {
                pid: self.new_pid(process),
                name: name.clone(),
            });
        }
        named.push(NamedProcess {
            pid: self.pid_in_block(PROCESSES_PER_RANK),
            name: format!("rank {}: profiler", self.rank),
        });
        named
    }

    /// An entry for each of the rank's collectives, which is `None` if no arrow can be tied to it.
    pub fn collective_slices(&self) -> Vec<Option<Slice>> {
        self.view
            .collectives()
            .iter()
            .map(|collective| self.slice(collective))
            .collect()
    }

    fn slice(&self, collective: &Collective) -> Option<Slice> {
        let trace = &self.view.trace;
        // Among a collective's events, a kernel comes first and a range on the host last.
        let (thread, span) = match *collective.events.first()? {
            Subject::Gpu(id) => {
                let kernel = trace.events.gpu.get(id);
                (
                    kernel.thread,
                    kernel.span.shifted(self.view.gpu_clock_offset),
                )
            }
            Subject::Op(_) => {
                let range = trace.op(collective.events.last()?.op()?);
                (range.thread, range.span)
            }
        };
        let (process, tid) = trace.symbols.threads[thread];
        Some(Slice {
            pid: self.new_pid(process),
            tid: tid.as_number()?,
            span: span.shifted(self.clock_shift),
        })
    }

    fn new_pid(&self, process: Label) -> u64 {
        match self.processes.get_index_of(&process) {
            Some(index) => self.pid_in_block(index as u64 + 1),
            None => self.pid_in_block(PROCESSES_PER_RANK),
        }
    }

    /// `number` counts from 1. Processes that do not fit the block share its last id.
    fn pid_in_block(&self, number: u64) -> u64 {
        self.rank.saturating_mul(PROCESSES_PER_RANK) + number.min(PROCESSES_PER_RANK)
    }
}

/// Any thread of the process that runs the program.
fn host_thread(view: &View) -> Option<ThreadId> {
    if let Some(op) = view.first_operator() {
        return Some(op.thread);
    }
    let first_launch = view.trace.events.launches.iter().next()?;
    Some(first_launch.thread)
}

/// The arrows of all collectives. `slices_by_rank` has [`Placement::collective_slices`] for each
/// rank of the job, or an empty list for a rank that is not written.
pub(super) fn flows_between_ranks(
    job: &Job,
    slices_by_rank: &[Vec<Option<Slice>>],
) -> impl Iterator<Item = Flow> {
    job.calls
        .iter()
        .flat_map(|call| flows_from_last_rank(slices_of(call, slices_by_rank)))
}

fn slices_of(call: &JointCall, slices_by_rank: &[Vec<Option<Slice>>]) -> Vec<Slice> {
    let mut slices = Vec::new();
    for &(rank, collective) in &call.members {
        if let Some(Some(slice)) = slices_by_rank[rank as usize].get(collective as usize) {
            slices.push(*slice);
        }
    }
    slices
}

/// The arrows between the parts of one collective.
fn flows_from_last_rank(mut slices: Vec<Slice>) -> Vec<Flow> {
    slices.retain(|slice| slice.span.length() > FLOW_MARGIN_NS);
    slices.sort_by_key(|slice| slice.span.start);
    let Some(last) = slices.pop() else {
        return Vec::new();
    };
    let mut flows = Vec::new();
    for other in slices {
        if last.span.start < other.span.end - FLOW_MARGIN_NS {
            flows.push(flow(last, other));
        } else {
            // A send may end before its receive begins, and no arrow can point back in time.
            flows.push(flow(other, last));
        }
    }
    flows
}

fn flow(from: Slice, to: Slice) -> Flow {
    let departure = from.span.start + 1;
    let arrival = departure.max(to.span.start) + 1;
    Flow {
        from: FlowEnd {
            pid: from.pid,
            tid: from.tid,
            time: departure,
        },
        to: FlowEnd {
            pid: to.pid,
            tid: to.tid,
            time: arrival,
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn slice(pid: u64, start: i64, end: i64) -> Slice {
        let span = Span { start, end };
        Slice { pid, tid: 7, span }
    }

    #[test]
    fn an_arrow_leads_from_the_straggler_to_the_rank_that_waits() {
        let flows = flows_from_last_rank(vec![slice(2, 40, 100), slice(102, 10, 100)]);
        assert_eq!(flows.len(), 1);
        assert_eq!((flows[0].from.pid, flows[0].from.time), (2, 41));
        assert_eq!((flows[0].to.pid, flows[0].to.time), (102, 42));
    }

    #[test]
    fn an_arrow_leads_from_a_send_that_has_ended_to_its_receive() {
        let flows = flows_from_last_rank(vec![slice(2, 40, 100), slice(102, 10, 20)]);
        assert_eq!((flows[0].from.pid, flows[0].from.time), (102, 11));
        assert_eq!((flows[0].to.pid, flows[0].to.time), (2, 41));
    }
}
