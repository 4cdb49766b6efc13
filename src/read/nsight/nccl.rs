//! Reads the kind, the size and the group of each collective from NCCL's ranges.
//!
//! A call launches its kernel inside its own range. Calls in a group launch nothing, and one kernel
//! for them all is launched when the group ends:
//!
//! ```text
//! |- ncclAllReduce -|   |- ncclGroupStart -| |- ncclSend -| |- ncclRecv -| |- ncclGroupEnd -|
//!       launch                                                                   launch
//! ```
//!
//! The sizes and groups are in the ranges' payloads, which an export has only with `--include-json`.

use super::Reader;
use super::ranges::{self, Domains};
use super::report_file::EXPORT_OPTIONS;
use crate::diagnostic::{Code, Diagnostic};
use crate::names::CollectiveKind::{
    self, AllGather, AllToAll, Gather, Recv, ReduceScatter, Scatter, Send, SendRecv,
};
use crate::read::limits::{MAX_LISTED, MAX_WORLD_SIZE};
use crate::read::problem::Problem;
use crate::trace::{CommArgs, FastIndexMap, ProcessGroup, RankList, Span};
use crate::units::counted;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Deserialize;

#[derive(Clone, Copy, Default, Deserialize)]
struct Payload {
    #[serde(rename = "NCCL communicator ID")]
    communicator: Option<u64>,
    /// For a call that gathers or scatters, this is the part of one rank.
    #[serde(rename = "Message size [bytes]")]
    bytes: Option<u64>,
    #[serde(rename = "Peer rank")]
    peer: Option<u64>,
    #[serde(rename = "Rank")]
    rank: Option<u64>,
    #[serde(rename = "No. of ranks")]
    rank_count: Option<u64>,
}

#[derive(Clone, Copy)]
enum NcclCall {
    GroupStart,
    GroupEnd,
    Message(CollectiveKind, Payload),
}

/// This process's place in a communicator.
#[derive(Clone, Copy)]
struct Membership {
    rank: u64,
    size: u64,
}

/// A range in which the kernel of these messages is launched.
struct LaunchingRange {
    thread: i64,
    span: Span,
    messages: Vec<(CollectiveKind, Payload)>,
    /// If it launches several kernels, it is unknown which of them carries what.
    launches: usize,
    sequence: Option<i64>,
}

/// What NCCL's ranges say of one process.
#[derive(Default)]
pub(super) struct Collectives {
    /// In the order of their creation.
    communicators: FastIndexMap<u64, Membership>,
    /// Each call with its thread, until the calls are grouped.
    calls: Vec<(i64, Span, NcclCall)>,
    /// In order of their threads and their starts.
    ranges: Vec<LaunchingRange>,
    /// The index in `ranges` of each launch, by its correlation id.
    ranges_of_launches: FxHashMap<i64, usize>,
    calls_without_payload: usize,
}

impl Reader<'_> {
    pub(super) fn read_nccl_ranges(&mut self, domains: &Domains) -> Result<(), Problem> {
        if !domains.has_nccl() {
            return Ok(());
        }
        let columns = [
            "start",
            "end",
            "eventType",
            "globalTid",
            "domainId",
            "text",
            "textId",
            "jsonText",
        ];
        self.database.for_each_row(ranges::TABLE, columns, |row| {
            let [start, end, event_type, thread, domain, text, text_id, json] = row;
            let (process, thread) = thread.process_and_thread();
            if ranges::is_range(event_type)
                && domains.is_nccl(process, domain)
                && let Some(span) = start.until(end)
            {
                let name = ranges::name_of(text, text_id, &mut self.names)?;
                let payload = json
                    .text()
                    .and_then(|json| serde_json::from_str(&json).ok());
                self.processes
                    .get(process)?
                    .collectives
                    .add_call(thread, span, &name, payload);
            }
            Ok(())
        })?;
        for process in self.processes.by_id.values_mut() {
            process.collectives.group_calls();
            process.collectives.count_calls();
        }
        Ok(())
    }
}

impl Collectives {
    fn add_call(&mut self, thread: i64, span: Span, name: &str, payload: Option<Payload>) {
        if let Some(Payload {
            communicator: Some(id),
            rank: Some(rank),
            rank_count: Some(size),
            ..
        }) = payload
            && rank < size
            && size <= MAX_WORLD_SIZE
            && self.communicators.len() < MAX_LISTED
        {
            self.communicators.insert(id, Membership { rank, size });
        }
        let call = match name.trim_start_matches("nccl") {
            "GroupStart" => NcclCall::GroupStart,
            "GroupEnd" => NcclCall::GroupEnd,
            operation => {
                let Some(kind) =
                    CollectiveKind::from_name(operation).filter(|_| !operation.starts_with("Comm"))
                else {
                    return;
                };
                self.calls_without_payload += usize::from(payload.is_none());
                NcclCall::Message(kind, payload.unwrap_or_default())
            }
        };
        self.calls.push((thread, span, call));
    }

    fn group_calls(&mut self) {
        let mut calls = std::mem::take(&mut self.calls);
        calls.sort_by_key(|&(thread, span, _)| (thread, span));
        for of_thread in calls.chunk_by(|(a, ..), (b, ..)| a == b) {
            let mut open_groups: usize = 0;
            let mut messages = Vec::new();
            for &(thread, span, call) in of_thread {
                match call {
                    NcclCall::GroupStart => open_groups += 1,
                    NcclCall::GroupEnd => open_groups = open_groups.saturating_sub(1),
                    NcclCall::Message(kind, payload) => messages.push((kind, payload)),
                }
                if open_groups == 0 && !messages.is_empty() {
                    // A copy has no spare capacity.
                    self.ranges.push(LaunchingRange {
                        thread,
                        span,
                        messages: messages.clone(),
                        launches: 0,
                        sequence: None,
                    });
                    messages.clear();
                }
            }
        }
    }

    /// Every rank makes the collectives of a communicator in the same order. So if its creation was
    /// recorded, a call's position names the same collective on all ranks.
    fn count_calls(&mut self) {
        let mut in_order: Vec<&mut LaunchingRange> = self.ranges.iter_mut().collect();
        in_order.sort_by_key(|range| range.span);
        let mut counts: FxHashMap<u64, i64> = FxHashMap::default();
        for range in in_order {
            let (kind, first) = range.messages[0];
            if let Some(id) = first.communicator
                && self.communicators.contains_key(&id)
                && !kind.is_point_to_point()
            {
                let count = counts.entry(id).or_default();
                *count += 1;
                range.sequence = Some(*count);
            }
        }
    }

    /// The position among its communicator's collectives, of the kernel with this correlation id.
    pub fn sequence_of(&self, correlation: i64) -> Option<i64> {
        self.ranges[*self.ranges_of_launches.get(&correlation)?].sequence
    }

    pub fn note_launch(&mut self, thread: i64, time: i64, correlation: i64) {
        let begun = self
            .ranges
            .partition_point(|range| (range.thread, range.span.start) <= (thread, time));
        if let Some(range) = self.ranges[..begun].last_mut()
            && range.thread == thread
            && time <= range.span.end
        {
            range.launches += 1;
            self.ranges_of_launches.insert(correlation, begun - 1);
        }
    }

    /// The description of the kernel that has this correlation id, as far as the ranges tell it.
    pub fn launched_by(&self, correlation: i64) -> Option<CommArgs> {
        let range = &self.ranges[*self.ranges_of_launches.get(&correlation)?];
        let messages = &range.messages;
        let (_, first) = messages[0];
        let is_one_communicator = messages
            .iter()
            .all(|(_, other)| other.communicator == first.communicator);
        let communicator = first.communicator.filter(|_| is_one_communicator);
        let group_size = communicator
            .and_then(|id| self.communicators.get(&id))
            .map(|member| member.size);

        let kind = kind_of(messages, group_size)?;
        Some(CommArgs {
            name: Some(kind.name().to_owned()),
            message_bytes: message_bytes(messages, group_size).filter(|_| range.launches == 1),
            group_name: communicator.map(|id| group_name(id).into()),
            group_size,
            peer_in_group: first
                .peer
                .filter(|_| messages.iter().all(|(_, other)| other.peer == first.peer)),
            ..CommArgs::default()
        })
    }

    /// The first of the largest communicators is taken for the world.
    fn world(&self) -> Option<Membership> {
        self.communicators
            .values()
            .rev()
            .max_by_key(|member| member.size)
            .copied()
    }

    pub fn rank_and_world_size(&self) -> Option<(u64, u64)> {
        self.world()
            .filter(|world| world.size > 1)
            .map(|world| (world.rank, world.size))
    }

    /// The members are known only of a group that is as large as the world.
    pub fn groups(&self) -> Vec<ProcessGroup> {
        let mut groups = Vec::new();
        for (&id, member) in &self.communicators {
            let is_world = self.rank_and_world_size() == Some((member.rank, member.size));
            groups.push(ProcessGroup {
                name: group_name(id),
                description: String::new(),
                size: Some(member.size),
                ranks: RankList::even(0, 1, member.size).filter(|_| is_world),
            });
        }
        groups
    }

    pub fn missing_payloads_warning(&self) -> Diagnostic {
        let message = format!(
            "the export lacks the sizes and groups of {}; export it again with `nsys {}`",
            counted(self.calls_without_payload, "NCCL call"),
            EXPORT_OPTIONS.join(" ")
        );
        Diagnostic::warning(Code::NoPayloads, self.calls_without_payload, message)
    }
}

fn group_name(communicator: u64) -> String {
    format!("{communicator:x}")
}

/// Sends and receives with every rank of the group are an all-to-all. Without their peers, it is left
/// to the operators around them to say what they are.
fn kind_of(
    messages: &[(CollectiveKind, Payload)],
    group_size: Option<u64>,
) -> Option<CollectiveKind> {
    let (first_kind, _) = messages[0];
    if messages.iter().all(|&(kind, _)| kind == first_kind) {
        return Some(first_kind);
    }
    if !messages
        .iter()
        .all(|&(kind, _)| kind == Send || kind == Recv)
    {
        return None;
    }
    let peers: Option<FxHashSet<u64>> = messages.iter().map(|(_, payload)| payload.peer).collect();
    if peers?.len() as u64 == group_size? {
        Some(AllToAll)
    } else {
        Some(SendRecv)
    }
}

/// The size as nccl-tests defines it. Of sends and receives, it is that of the busier direction.
fn message_bytes(messages: &[(CollectiveKind, Payload)], group_size: Option<u64>) -> Option<u64> {
    let mut received: u64 = 0;
    let mut others: u64 = 0;
    for &(kind, payload) in messages {
        let bytes = match kind {
            AllGather | ReduceScatter | AllToAll | Gather | Scatter => {
                payload.bytes?.checked_mul(group_size?)?
            }
            _ => payload.bytes?,
        };
        let sum = if kind == Recv {
            &mut received
        } else {
            &mut others
        };
        *sum = sum.checked_add(bytes)?;
    }
    Some(received.max(others))
}
