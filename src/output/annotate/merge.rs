//! Puts the ranks of a job on one timeline: one clock, ids of their own, and flows between their collectives.

use crate::read::{nanoseconds, text_label};
use crate::run::View;
use crate::run::job::Job;
use crate::trace::{Label, Span, Subject, ThreadId};
use indexmap::IndexMap;
use serde_json::json;
use serde_json::value::{RawValue, to_raw_value};
use std::borrow::Cow;
use std::io::Write;

/// Each rank has this many process ids. The last takes what is drawn outside its host and its GPUs.
const PROCESSES: u64 = 100;
/// And this many other ids, which still leaves them exact in a double.
const IDS: u64 = 1 << 40;
const ID_ARGS: [&str; 5] = [
    "correlation",
    "External id",
    "external id",
    "wait_on_cuda_event_record_corr_id",
    "Ev Idx",
];

type Object<'a> = IndexMap<Cow<'a, str>, Cow<'a, RawValue>>;

/// Rewrites one rank's events.
pub(super) struct Placement<'a> {
    view: &'a View,
    rank: u64,
    shift: i64,
    /// With their names: the host, and then each GPU.
    processes: IndexMap<Label, String>,
}

/// Where a collective is drawn.
#[derive(Clone, Copy)]
pub(super) struct Slice {
    pid: u64,
    tid: i64,
    span: Span,
}

impl<'a> Placement<'a> {
    /// `index` is its place among the job's ranks, and `first` that of the rank whose clock counts.
    pub fn new(view: &'a View, job: &Job, index: usize, first: usize) -> Self {
        let trace = &view.trace;
        let rank = job.ranks[index].number.unwrap_or(index as u64);
        let process = |thread: ThreadId| trace.symbols.threads[thread].0;
        let host = view.first_operator().map(|op| op.thread).or(trace
            .events
            .launches
            .iter()
            .next()
            .map(|call| call.thread));
        let mut processes: IndexMap<Label, String> = host
            .into_iter()
            .map(|thread| (process(thread), format!("rank {rank}: host")))
            .collect();
        for event in trace.events.gpu.iter() {
            processes
                .entry(process(event.thread))
                .or_insert_with(|| format!("rank {rank}: GPU {}", event.device));
        }
        Self {
            view,
            rank,
            shift: job.shift(index, first),
            processes,
        }
    }

    fn pid(&self, place: Option<usize>) -> u64 {
        self.rank.saturating_mul(PROCESSES)
            + place
                .map_or(PROCESSES, |place| place as u64 + 1)
                .min(PROCESSES)
    }

    /// Each follows a comma.
    pub fn names(&self) -> Vec<u8> {
        let other = format!("rank {}: profiler", self.rank);
        let named = self
            .processes
            .values()
            .enumerate()
            .map(|(place, name)| (Some(place), name))
            .chain([(None, &other)]);
        let events = named.flat_map(|(place, name)| {
            let pid = self.pid(place);
            let event = |kind: &str, args| {
                format!(
                    ",\n  {}",
                    json!({"ph": "M", "name": kind, "pid": pid, "tid": 0, "args": args})
                )
            };
            [
                event("process_name", json!({"name": name})),
                event("process_sort_index", json!({"sort_index": pid})),
            ]
        });
        events.collect::<String>().into_bytes()
    }

    /// Adds it after a comma, unless it describes a process.
    pub fn put(&self, event: &[u8], out: &mut Vec<u8>) {
        let Ok(mut fields) =
            serde_json::from_slice::<IndexMap<Cow<str>, &RawValue>>(event).map(borrowed)
        else {
            return;
        };
        let text = |key: &str| fields.get(key).map_or("", |value| value.get());
        let place = self.processes.get_index_of(&text_label(text("pid")));
        if text("ph") == "\"M\"" && (place.is_none() || text("name").starts_with("\"process_")) {
            return;
        }
        // A lost timestamp is written as 0.
        let start = nanoseconds(text("ts").trim_matches('"').as_bytes()).filter(|&time| time != 0);
        let start = start.and_then(|time| {
            RawValue::from_string(timestamp(time.saturating_add(self.shift))).ok()
        });
        let args = serde_json::from_str::<IndexMap<Cow<str>, &RawValue>>(text("args"))
            .map(borrowed)
            .ok()
            .and_then(|mut args| {
                let changes = ID_ARGS.map(|key| Some((key, self.own_id(args.get(key)?)?)));
                changes.iter().any(Option::is_some).then_some(())?;
                args.extend(
                    changes
                        .into_iter()
                        .flatten()
                        .map(|(key, id)| (key.into(), Cow::Owned(id))),
                );
                to_raw_value(&args).ok()
            });
        let id = fields.get("id").and_then(|id| self.own_id(id));
        let changes = [
            ("pid", to_raw_value(&self.pid(place)).ok()),
            ("ts", start),
            ("id", id),
            ("args", args),
        ];
        fields.extend(
            changes
                .into_iter()
                .filter_map(|(key, value)| Some((key.into(), Cow::Owned(value?)))),
        );
        out.extend_from_slice(b",\n  ");
        // Text always serialises, and memory takes every write.
        let _ = serde_json::to_writer(out, &fields);
    }

    /// 0 means none.
    fn own_id(&self, id: &RawValue) -> Option<Box<RawValue>> {
        let id = id
            .get()
            .trim_matches('"')
            .parse::<u64>()
            .ok()
            .filter(|&id| id > 0)?;
        to_raw_value(&((self.rank % 4096 + 1) * IDS + id % IDS)).ok()
    }

    /// For each of its collectives.
    pub fn slices(&self) -> Vec<Option<Slice>> {
        let trace = &self.view.trace;
        let slice = |events: &[Subject]| {
            // A kernel comes first, and a range on the host last.
            let (thread, span) = match (events.first()?, events.last()?) {
                (&Subject::Gpu(id), _) => (
                    trace.events.gpu.get(id).thread,
                    trace.events.gpu.get(id).span,
                ),
                (_, last) => last
                    .op()
                    .map(|op| (trace.op(op).thread, trace.op(op).span))?,
            };
            let (process, tid) = trace.symbols.threads[thread];
            Some(Slice {
                pid: self.pid(self.processes.get_index_of(&process)),
                tid: tid.as_number()?,
                span: span.shifted(self.shift),
            })
        };
        self.view
            .collectives()
            .iter()
            .map(|call| slice(&call.events))
            .collect()
    }
}

fn borrowed<'a>(fields: IndexMap<Cow<'a, str>, &'a RawValue>) -> Object<'a> {
    fields
        .into_iter()
        .map(|(key, value)| (key, Cow::Borrowed(value)))
        .collect()
}

pub(super) fn timestamp(time: i64) -> String {
    format!(
        "{}{}.{:03}",
        if time < 0 { "-" } else { "" },
        time.unsigned_abs() / 1000,
        time.unsigned_abs() % 1000
    )
}

/// From the last rank to begin a collective, to each of the others. `slices` has an entry for each rank.
pub(super) fn flows(job: &Job, slices: &[Vec<Option<Slice>>]) -> Vec<u8> {
    let mut text = Vec::new();
    let mut id = 0;
    for joint in &job.calls {
        let mut members: Vec<Slice> = joint
            .members
            .iter()
            .filter_map(|&(rank, call)| *slices[rank as usize].get(call as usize)?)
            .collect();
        members.retain(|slice| slice.span.length() > 2);
        members.sort_by_key(|slice| slice.span.start);
        let Some((last, others)) = members.split_last() else {
            continue;
        };
        for other in others {
            // A send may end before its receive begins.
            let (from, to) = if last.span.start < other.span.end - 2 {
                (last, other)
            } else {
                (other, last)
            };
            let leaves = from.span.start + 1;
            id += 1;
            for (phase, slice, time) in [
                ("s", from, leaves),
                ("f", to, leaves.max(to.span.start) + 1),
            ] {
                let (Slice { pid, tid, .. }, time) = (slice, timestamp(time));
                let _ = write!(
                    text,
                    ",\n  {{\"ph\":\"{phase}\",\"cat\":\"collective\",\"name\":\"collective\",\"id\":{id},\"pid\":{pid},\"tid\":{tid},\"ts\":{time},\"bp\":\"e\"}}"
                );
            }
        }
    }
    text
}
