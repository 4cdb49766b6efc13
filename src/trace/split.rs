//! Takes apart a trace into which several processes were merged. Their ids and GPU numbers may
//! collide, so nothing can be linked until they are apart.
//!
//! A CPU event names its process. A GPU event names only its row, which is the GPU's own entry in
//! the trace's list of processes. So each row goes to the process that launched its kernels:
//!
//! ```text
//! process A launches correlation ids 1, 2, 3      row X runs 7, 8       X goes to B
//! process B launches correlation ids 7, 8         row Y runs 1, 2, 3    Y goes to A
//! ```
//!
//! Where several processes were merged into one row, its events are dealt out one by one.

use super::*;
use crate::names::{order_of_rank_label, rank_label};
use std::collections::{BTreeMap, BTreeSet};

/// How many of a GPU row's first events vote on which process owns the row.
const MAX_VOTERS: usize = 2000;
/// A host with this share of the most votes is tied for first place.
const MIN_TIED_VOTES_PERCENT: usize = 95;
/// The clocks of a host and its GPU differ by less than this, so a kernel may seem to start this
/// long before its launch.
const MAX_CLOCK_ERROR_NS: i64 = 5_000_000;

/// A process, by its index among the file's hosts.
type Part = u32;

/// For each operator and GPU event of the merged trace, its process and its id there.
pub(crate) struct Places {
    ops: Vec<(Part, OpId)>,
    gpu: Vec<(Part, WorkId)>,
}

impl Places {
    /// The index of the process that `subject` went to, and its id in that process's trace.
    pub fn of(&self, subject: Subject) -> (usize, Subject) {
        match subject {
            Subject::Op(id) => {
                let (part, id) = self.ops[id.index()];
                (part as usize, Subject::Op(id))
            }
            Subject::Gpu(id) => {
                let (part, id) = self.gpu[id.index()];
                (part as usize, Subject::Gpu(id))
            }
        }
    }
}

impl Trace {
    fn process(&self, thread: ThreadId) -> Label {
        self.symbols.threads[thread].0
    }

    /// The label that a process shares with the other processes of its rank, if it has one.
    fn rank_label(&self, process: Label) -> Option<&str> {
        rank_label(self.symbols.process_texts.get(&process)?)
    }

    /// The processes in which the events with these ids ran.
    fn processes_of<I: Id>(
        &self,
        ids: Ids<I>,
        thread: impl Fn(I) -> ThreadId + Sync,
    ) -> BTreeSet<Label> {
        let used = Marks::new(self.symbols.threads.len());
        ids.for_each(|id| used.set(thread(id)));
        self.symbols
            .threads
            .ids()
            .iter()
            .filter(|&id| used.has(id))
            .map(|id| self.process(id))
            .collect()
    }

    /// The processes that ran operators, in the order of their ranks. Where there are several or
    /// none, and the trace has launches, only the processes that launched count.
    pub fn hosts(&self) -> Vec<Label> {
        let events = &self.events;
        let mut hosts = self.processes_of(events.operators, |op| self.op(op).thread);
        if hosts.len() != 1 && !events.launches.is_empty() {
            let launching =
                self.processes_of(events.launches.ids(), |id| events.launches.get(id).thread);
            hosts = if hosts.is_empty() {
                launching
            } else {
                &hosts & &launching
            };
        }
        let mut hosts = Vec::from_iter(hosts);
        hosts.sort_by_key(|&host| {
            let by_label = self.rank_label(host).map(order_of_rank_label);
            (by_label, self.symbols.ranks.get(&host))
        });
        hosts
    }

    /// A trace for each of its [`hosts`](Self::hosts), or `None` if there is only one.
    pub fn split(&self, hosts: &[Label]) -> Option<(Vec<Self>, Places)> {
        if hosts.len() < 2 {
            return None;
        }
        let mut owners: BTreeMap<Label, Part> = hosts.iter().copied().zip(0..).collect();
        let gpu_event_owners = self.claim_gpu_rows(hosts, &mut owners);
        let owner = |thread: ThreadId| owners.get(&self.process(thread)).copied().unwrap_or(0);

        let events = &self.events;
        let count = hosts.len();
        let (ops, op_places) = divided(&events.ops, count, |_, op| owner(op.thread));
        let (gpu, gpu_places) = divided(&events.gpu, count, |id, _| gpu_event_owners[id.index()]);
        let (launches, _) = divided(&events.launches, count, |_, launch| owner(launch.thread));
        let (frames, _) = divided(&events.frames, count, |_, frame| owner(frame.thread));
        let (memory, _) = divided(&events.memory, count, |_, event| owner(event.thread));
        let (waits, _) = divided(&events.waits, count, |_, wait| owner(wait.thread));
        let (overheads, _) = divided(&events.overheads, count, |_, record| owner(record.thread));

        let mut ops = ops.into_iter();
        let mut gpu = gpu.into_iter();
        let mut launches = launches.into_iter();
        let mut frames = frames.into_iter();
        let mut memory = memory.into_iter();
        let mut waits = waits.into_iter();
        let mut overheads = overheads.into_iter();
        let mut parts = Vec::new();
        for rank in self.rank_numbers(hosts) {
            let events = Events {
                ops: ops.next()?,
                launches: launches.next()?,
                gpu: gpu.next()?,
                frames: frames.next()?,
                memory: memory.next()?,
                waits: waits.next()?,
                overheads: overheads.next()?,
                producers: events.producers.clone(),
                ..Events::default()
            };
            parts.push(self.trace_of_rank(events, rank, count));
        }
        let places = Places {
            ops: op_places,
            gpu: gpu_places,
        };
        Some((parts, places))
    }

    /// The trace of one of `process_count` processes, given its share of the events.
    fn trace_of_rank(&self, mut events: Events, rank: u64, process_count: usize) -> Self {
        events.survey_ops();
        // A world that is smaller than the number of processes cannot be theirs.
        let world_size = self
            .metadata
            .world_size
            .filter(|&world| world >= process_count as u64);
        Self {
            events,
            symbols: self.symbols.clone(),
            metadata: Metadata {
                rank: Some(rank),
                world_size,
                ..self.metadata.clone()
            },
            diagnostics: self.diagnostics.clone(),
        }
    }
    /// The ranks that the file gives, if they tell all processes apart; else 0, 1, 2 and so on.
    fn rank_numbers(&self, hosts: &[Label]) -> Vec<u64> {
        let given: Vec<u64> = hosts
            .iter()
            .filter_map(|host| self.symbols.ranks.get(host).copied())
            .collect();
        if given.len() == hosts.len() && given.is_sorted_by(|a, b| a < b) {
            given
        } else {
            (0..hosts.len() as u64).collect()
        }
    }

    /// Adds the owner of each GPU row to `owners`, and gives the owner of each GPU event.
    fn claim_gpu_rows(&self, hosts: &[Label], owners: &mut BTreeMap<Label, Part>) -> Vec<Part> {
        let launchers = Launchers::of(self, owners);
        let gpu = &self.events.gpu;
        let mut voters_by_row: BTreeMap<Label, Vec<GpuEvent>> = BTreeMap::new();
        for event in gpu.iter() {
            let voters = voters_by_row.entry(self.process(event.thread)).or_default();
            if voters.len() < MAX_VOTERS {
                voters.push(event);
            }
        }
        let mut has_row = vec![false; hosts.len()];
        for (&row, voters) in &voters_by_row {
            let votes = launchers.votes(voters, hosts.len());
            let host = self.elect_host(row, hosts, &votes, &has_row);
            has_row[host] = true;
            owners.entry(row).or_insert(host as Part);
        }

        // A process without a row of its own must share another's.
        if has_row.contains(&false) {
            return self.deal_out_shared_rows(hosts, &launchers, owners, &has_row);
        }
        gpu.iter()
            .map(|event| owners[&self.process(event.thread)])
            .collect()
    }

    /// The index of the host that owns `row`.
    ///
    /// A host that the file assigns to the row's rank wins. Next come the hosts within 5% of the
    /// most votes. Ranks that run the same program use the same ids and so tie; then only their
    /// order is left to go by, and the first without a row wins.
    fn elect_host(&self, row: Label, hosts: &[Label], votes: &[usize], has_row: &[bool]) -> usize {
        let most_votes = votes.iter().max().copied().unwrap_or(0);
        let best = (0..hosts.len()).min_by_key(|&host| {
            let is_of_other_rank = self.are_of_one_rank(row, hosts[host]) != Some(true);
            let is_outvoted = votes[host] * 100 < most_votes * MIN_TIED_VOTES_PERCENT;
            (is_of_other_rank, is_outvoted, has_row[host])
        });
        best.unwrap_or(0)
    }

    /// Whether the file assigns two processes to one rank, or `None` if it does not say. Whole
    /// labels are compared, because the stages of a pipeline repeat their tensor-parallel ranks.
    fn are_of_one_rank(&self, first: Label, second: Label) -> Option<bool> {
        if let Some(first) = self.rank_label(first)
            && let Some(second) = self.rank_label(second)
        {
            return Some(first == second);
        }
        let ranks = &self.symbols.ranks;
        Some(ranks.get(&first)? == ranks.get(&second)?)
    }

    /// The owner of each GPU event, where processes share rows. Events with one correlation id and
    /// name go in turn to the processes that used the id.
    fn deal_out_shared_rows(
        &self,
        hosts: &[Label],
        launchers: &Launchers,
        owners: &BTreeMap<Label, Part>,
        has_row: &[bool],
    ) -> Vec<Part> {
        let gpu = &self.events.gpu;
        // A file that was sorted by time no longer lists one process after the other.
        let is_sorted_by_time = gpu.iter().map(|event| event.span.start).is_sorted();
        let mut turns: FastIndexMap<(ThreadId, Option<Label>, NameId), usize> =
            FastIndexMap::default();
        let mut event_owners = Vec::with_capacity(gpu.len());
        for event in gpu.iter() {
            let row = self.process(event.thread);
            let row_owner = owners[&row];
            // A label says that the row is one rank's alone.
            if self.rank_label(row).is_some()
                && self.are_of_one_rank(row, hosts[row_owner as usize]) == Some(true)
            {
                event_owners.push(row_owner);
                continue;
            }
            let mut candidates: Vec<(Part, i64)> = launchers
                .candidates(event)
                .filter(|&(host, _)| host == row_owner || !has_row[host as usize])
                .collect();
            if candidates.is_empty() {
                event_owners.push(row_owner);
                continue;
            }
            candidates.dedup_by_key(|&mut (host, _)| host);
            if is_sorted_by_time {
                candidates.sort_by_key(|&(_, launch_time)| launch_time);
            }
            let turn = turns
                .entry((event.thread, event.correlation, event.name))
                .or_default();
            let (host, _) = candidates[*turn % candidates.len()];
            *turn += 1;
            event_owners.push(host);
        }
        event_owners
    }
}

/// For each correlation id, the processes that made a call with it, and when.
struct Launchers(Lookup<Label, (Part, i64)>);

impl Launchers {
    fn of(trace: &Trace, owners: &BTreeMap<Label, Part>) -> Self {
        let launches = &trace.events.launches;
        Self(Lookup::new(launches.ids().select(|id| {
            let launch = launches.get(id);
            let host = *owners.get(&trace.process(launch.thread))?;
            Some((launch.correlation?, (host, launch.span.start)))
        })))
    }

    /// The calls that may have launched `event`: they have its id, and did not come after it.
    fn candidates(&self, event: GpuEvent) -> impl Iterator<Item = (Part, i64)> {
        let latest_start = event.span.start.saturating_add(MAX_CLOCK_ERROR_NS);
        event
            .correlation
            .into_iter()
            .flat_map(move |correlation| self.0.all(correlation))
            .filter(move |&(_, start)| start <= latest_start)
    }

    /// For each host, how many of its calls may have launched one of `voters`.
    fn votes(&self, voters: &[GpuEvent], host_count: usize) -> Vec<usize> {
        let mut votes = vec![0; host_count];
        for &event in voters {
            for (host, _) in self.candidates(event) {
                votes[host as usize] += 1;
            }
        }
        votes
    }
}

/// A table for each process, and where each row went.
type Divided<I, T> = (Vec<Packed<I, T>>, Vec<(Part, I)>);

/// Deals the rows of `table` out to `count` processes.
fn divided<I: Id, T: Row>(
    table: &Packed<I, T>,
    count: usize,
    owner: impl Fn(I, T) -> Part,
) -> Divided<I, T> {
    let mut packers: Vec<Packer<I, T>> = (0..count).map(|_| Packer::default()).collect();
    let mut places = Vec::with_capacity(table.len());
    for id in table.ids().iter() {
        let row = table.get(id);
        let part = owner(id, row);
        places.push((part, packers[part as usize].push(row)));
    }
    (packers.into_iter().map(Packer::finish).collect(), places)
}
