//! Takes apart a trace into which several processes were merged. Their ids and GPU numbers may
//! collide, so nothing can be linked before that.

use super::*;
use rayon::prelude::*;
use std::collections::{BTreeMap, BTreeSet};

/// How many of a GPU row's events are asked whose they are.
const VOTERS: usize = 2000;
/// The clocks of a host and its GPU differ by less.
const CLOCK_ERROR_NS: i64 = 5_000_000;

/// A process, by its place among those of the file.
type Part = u32;

/// For each operator and GPU event of the merged trace, its process and its id there.
pub(crate) struct Places {
    ops: Vec<(Part, OpId)>,
    gpu: Vec<(Part, WorkId)>,
}

impl Places {
    pub fn of(&self, subject: Subject) -> (usize, Subject) {
        match subject {
            Subject::Op(id) => (
                self.ops[id.index()].0 as usize,
                Subject::Op(self.ops[id.index()].1),
            ),
            Subject::Gpu(id) => (
                self.gpu[id.index()].0 as usize,
                Subject::Gpu(self.gpu[id.index()].1),
            ),
        }
    }
}

impl Trace {
    fn process(&self, thread: ThreadId) -> Label {
        self.symbols.threads[thread].0
    }

    fn processes_of<I: Id>(
        &self,
        ids: Ids<I>,
        thread: impl Fn(I) -> ThreadId + Sync,
    ) -> BTreeSet<Label> {
        let used = Marks::new(self.symbols.threads.len());
        ids.par_iter().for_each(|id| used.set(thread(id)));
        self.symbols
            .threads
            .ids()
            .iter()
            .filter(|&id| used.has(id))
            .map(|id| self.process(id))
            .collect()
    }

    /// The processes that ran operators, in the order of their ranks.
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
        hosts.sort_by_key(|host| self.symbols.ranks.get(host));
        hosts
    }

    /// A trace for each of its [`hosts`](Self::hosts), or `None` if there is only one.
    pub fn split(&self, hosts: &[Label]) -> Option<(Vec<Self>, Places)> {
        if hosts.len() < 2 {
            return None;
        }
        let mut owners: BTreeMap<Label, Part> = hosts.iter().copied().zip(0..).collect();
        let of_gpu_event = self.claim_gpu_rows(hosts, &mut owners);
        let owner = |thread: ThreadId| owners.get(&self.process(thread)).copied().unwrap_or(0);

        let events = &self.events;
        let count = hosts.len();
        let (ops, op_places) = divided(&events.ops, count, |_, op| owner(op.thread));
        let (gpu, gpu_places) = divided(&events.gpu, count, |id, _| of_gpu_event[id.index()]);
        let mut ops = ops.into_iter();
        let mut gpu = gpu.into_iter();
        let mut launches = divided(&events.launches, count, |_, launch| owner(launch.thread))
            .0
            .into_iter();
        let mut frames = divided(&events.frames, count, |_, frame| owner(frame.thread))
            .0
            .into_iter();
        let mut memory = divided(&events.memory, count, |_, event| owner(event.thread))
            .0
            .into_iter();
        let mut waits = divided(&events.waits, count, |_, wait| owner(wait.thread))
            .0
            .into_iter();
        let mut overheads = divided(&events.overheads, count, |_, record| owner(record.thread))
            .0
            .into_iter();
        let part = |rank: u64| {
            let mut events = Events {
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
            events.survey_ops();
            let world_size = self
                .metadata
                .world_size
                .filter(|&world| world >= count as u64);
            let metadata = Metadata {
                rank: Some(rank),
                world_size,
                ..self.metadata.clone()
            };
            Some(Self {
                events,
                symbols: self.symbols.clone(),
                metadata,
                diagnostics: self.diagnostics.clone(),
            })
        };
        let parts = self
            .rank_numbers(hosts)
            .into_iter()
            .map(part)
            .collect::<Option<_>>()?;
        Some((
            parts,
            Places {
                ops: op_places,
                gpu: gpu_places,
            },
        ))
    }

    /// Those that the file gives, if it tells all processes apart; else their order.
    fn rank_numbers(&self, hosts: &[Label]) -> Vec<u64> {
        let given: BTreeSet<u64> = hosts
            .iter()
            .filter_map(|host| self.symbols.ranks.get(host).copied())
            .collect();
        if given.len() == hosts.len() {
            given.into_iter().collect()
        } else {
            (0..hosts.len() as u64).collect()
        }
    }

    /// Adds the process of each GPU's rows to `owners`, and gives that of each GPU event.
    fn claim_gpu_rows(&self, hosts: &[Label], owners: &mut BTreeMap<Label, Part>) -> Vec<Part> {
        let Events { launches, gpu, .. } = &self.events;
        let launched = Lookup::new(launches.ids().select(|id| {
            let launch = launches.get(id);
            Some((
                launch.correlation?,
                (
                    *owners.get(&self.process(launch.thread))?,
                    launch.span.start,
                ),
            ))
        }));
        let launchers = |event: GpuEvent| {
            let all = event
                .correlation
                .into_iter()
                .flat_map(|correlation| launched.all(correlation));
            all.filter(move |&(_, start)| start <= event.span.start.saturating_add(CLOCK_ERROR_NS))
        };
        let mut rows: BTreeMap<Label, Vec<GpuEvent>> = BTreeMap::new();
        for event in gpu.iter() {
            let voters = rows.entry(self.process(event.thread)).or_default();
            voters.extend((voters.len() < VOTERS).then_some(event));
        }
        let mut has_row = vec![false; hosts.len()];
        for (&row, voters) in &rows {
            let mut votes = vec![0; hosts.len()];
            voters
                .iter()
                .flat_map(|&event| launchers(event))
                .for_each(|(host, _)| votes[host as usize] += 1);
            let most = votes.iter().max().copied().unwrap_or(0);
            let rank = self.symbols.ranks.get(&row);
            // Ranks that run the same program use the same ids, and then only their order is left to go by.
            let preference = |&host: &usize| {
                let is_named = rank.is_some() && self.symbols.ranks.get(&hosts[host]) == rank;
                (!is_named, votes[host] * 20 < most * 19, has_row[host])
            };
            let host = (0..hosts.len()).min_by_key(preference).unwrap_or(0);
            has_row[host] = true;
            owners.entry(row).or_insert(host as Part);
        }

        // Where processes share a row, the events with one id go to those that used it in turn.
        let shares_rows = has_row.contains(&false);
        // A file that was sorted by time no longer lists one process after the other.
        let is_by_time = shares_rows && gpu.iter().map(|event| event.span.start).is_sorted();
        let mut turns: FastIndexMap<(ThreadId, Option<Label>, NameId), usize> =
            FastIndexMap::default();
        let owner = |event: GpuEvent| {
            let of_row = owners[&self.process(event.thread)];
            if !shares_rows {
                return of_row;
            }
            let mut candidates: Vec<(Part, i64)> = launchers(event)
                .filter(|&(host, _)| host == of_row || !has_row[host as usize])
                .collect();
            candidates.dedup_by_key(|&mut (host, _)| host);
            if is_by_time {
                candidates.sort_by_key(|&(_, launched)| launched);
            }
            if candidates.is_empty() {
                return of_row;
            }
            let turn = turns
                .entry((event.thread, event.correlation, event.name))
                .or_default();
            *turn += 1;
            candidates[(*turn - 1) % candidates.len()].0
        };
        gpu.iter().map(owner).collect()
    }
}

/// A table for each process, and where each row went.
type Divided<I, T> = (Vec<Packed<I, T>>, Vec<(Part, I)>);

fn divided<I: Id, T: Row>(
    table: &Packed<I, T>,
    count: usize,
    owner: impl Fn(I, T) -> Part,
) -> Divided<I, T> {
    let mut packers: Vec<Packer<I, T>> = (0..count).map(|_| Packer::default()).collect();
    let place = |id: I| {
        let row = table.get(id);
        let part = owner(id, table.get(id));
        (part, packers[part as usize].push(row))
    };
    let places = table.ids().iter().map(place).collect();
    (packers.into_iter().map(Packer::finish).collect(), places)
}
