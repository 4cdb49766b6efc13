//! Moves the events of one rank into a trace that it shares with other ranks.
//!
//! Each rank's file has its own clock, and counts its processes and launches for itself. Side by
//! side they would clash, so every event gets a time on the common clock and ids that no other rank
//! uses. All other values keep their text.

use super::added::{EVENT_SEPARATOR, timestamp};
use crate::read::kineto::json::{event_ranges, nanoseconds};
use crate::trace::{FastIndexMap, Label};
use indexmap::IndexMap;
use serde_json::value::{RawValue, to_raw_value};
use std::borrow::Cow;

/// Each rank gets a block of this many ids for its launches, operators and flows.
const IDS_PER_RANK: u64 = 1 << 40;
/// The blocks repeat after this many ranks, so that ids stay below 2⁵³ and are exact in a double.
const ID_BLOCKS: u64 = 4096;

/// The members of `args` that hold an id which is unique only within one file.
const ID_ARGS: [&str; 5] = [
    "correlation",
    "External id",
    "external id",
    "wait_on_cuda_event_record_corr_id",
    "Ev Idx",
];

/// Where the events of one rank go in a merged trace.
pub(crate) struct Relocation {
    /// The rank's number, which chooses its block of ids.
    pub rank: u64,
    /// The nanoseconds to add to every timestamp.
    pub clock_shift: i64,
    /// The new id of each process that stays a process of its own.
    pub pids: FastIndexMap<Label, u64>,
    /// The one process that takes the events of all processes that `pids` lacks.
    pub other_pid: u64,
}

impl Relocation {
    /// Relocates the events of valid text. Each is written after a comma.
    pub(super) fn apply(&self, events: &[u8]) -> Vec<u8> {
        let mut out = Vec::with_capacity(events.len());
        for range in event_ranges(events) {
            if let Some(event) = self.relocate(&events[range]) {
                out.extend_from_slice(EVENT_SEPARATOR.as_bytes());
                // This cannot fail: text always serialises, and a vector takes every write.
                let _ = serde_json::to_writer(&mut out, &event.members);
            }
        }
        out
    }

    /// `None` leaves the event out.
    fn relocate<'a>(&self, json: &'a [u8]) -> Option<RawObject<'a>> {
        let mut event = RawObject::parse(json)?;
        let new_pid = self.pids.get(&process_label(event.json_of("pid")));

        // The merged trace names and sorts its processes itself. Other metadata, such as the name
        // of a thread, is kept only for a process that stays one of its own.
        let is_metadata = event.json_of("ph") == "\"M\"";
        if is_metadata && (new_pid.is_none() || event.json_of("name").starts_with("\"process_")) {
            return None;
        }

        event.set("pid", new_pid.copied().unwrap_or(self.other_pid));
        if let Some(time) = self.shifted_time(event.json_of("ts")) {
            event.set_json("ts", time);
        }
        if let Some(id) = self.unique_id(event.json_of("id")) {
            event.set("id", id);
        }
        if let Some(args) = self.args_with_unique_ids(event.json_of("args")) {
            event.set_json("args", args);
        }
        Some(event)
    }

    /// `None` for a timestamp that is missing, or that was lost and written as 0.
    fn shifted_time(&self, json: &str) -> Option<Box<RawValue>> {
        let time = nanoseconds(json.trim_matches('"').as_bytes())?;
        if time == 0 {
            return None;
        }
        // A timestamp is always valid JSON.
        RawValue::from_string(timestamp(time.saturating_add(self.clock_shift))).ok()
    }

    /// Moves an id into the rank's block. `None` for what is no number, and for 0, which means
    /// that there is no id.
    fn unique_id(&self, json: &str) -> Option<u64> {
        let id: u64 = json.trim_matches('"').parse().ok()?;
        if id == 0 {
            return None;
        }
        let block = self.rank % ID_BLOCKS + 1;
        Some(block * IDS_PER_RANK + id % IDS_PER_RANK)
    }

    /// `None` if the `args` hold no id, and so can keep their text.
    fn args_with_unique_ids(&self, json: &str) -> Option<Box<RawValue>> {
        let mut args = RawObject::parse(json.as_bytes())?;
        let mut has_changed = false;
        for key in ID_ARGS {
            if let Some(id) = self.unique_id(args.json_of(key)) {
                args.set(key, id);
                has_changed = true;
            }
        }
        if !has_changed {
            return None;
        }
        // Text always serialises.
        to_raw_value(&args.members).ok()
    }
}

/// A JSON object whose members keep their order, and whose values keep their text until set.
struct RawObject<'a> {
    members: IndexMap<Cow<'a, str>, Cow<'a, RawValue>>,
}

impl<'a> RawObject<'a> {
    /// `None` if the text is no object.
    fn parse(json: &'a [u8]) -> Option<Self> {
        let parsed: IndexMap<Cow<str>, &RawValue> = serde_json::from_slice(json).ok()?;
        let members = parsed
            .into_iter()
            .map(|(key, value)| (key, Cow::Borrowed(value)))
            .collect();
        Some(Self { members })
    }

    /// The text of a member's value, with any quotes. It is empty if there is no such member.
    fn json_of(&self, key: &str) -> &str {
        self.members.get(key).map_or("", |value| value.get())
    }

    fn set(&mut self, key: &'static str, number: u64) {
        // A number always serialises.
        if let Ok(json) = to_raw_value(&number) {
            self.set_json(key, json);
        }
    }

    fn set_json(&mut self, key: &'static str, json: Box<RawValue>) {
        self.members.insert(key.into(), Cow::Owned(json));
    }
}

/// The label that the first pass gave a process, from the JSON of its id.
fn process_label(json: &str) -> Label {
    if let Ok(number) = json.trim_matches('"').parse() {
        return Label::number(number);
    }
    match serde_json::from_str::<String>(json) {
        Ok(text) => Label::text(&text),
        Err(_) => Label::number(0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn relocated(events: &str) -> String {
        let relocation = Relocation {
            rank: 1,
            clock_shift: 500,
            pids: [(Label::number(7), 101)].into_iter().collect(),
            other_pid: 200,
        };
        String::from_utf8(relocation.apply(events.as_bytes())).unwrap()
    }

    #[test]
    fn an_event_gets_the_common_clock_and_ids_in_the_block_of_its_rank() {
        let event = r#"{"pid": 7, "ts": 2, "args": {"correlation": 5, "External id": 0}}"#;
        let id = 2 * (1_u64 << 40) + 5;
        let want =
            format!(r#"{{"pid":101,"ts":2.500,"args":{{"correlation":{id},"External id":0}}}}"#);
        assert_eq!(relocated(event), format!(",\n  {want}"));
    }

    #[test]
    fn a_lost_timestamp_stays_zero_and_an_unlisted_process_joins_the_others() {
        assert_eq!(
            relocated(r#"{"pid": "Spans", "ts": 0}"#),
            ",\n  {\"pid\":200,\"ts\":0}"
        );
    }

    #[test]
    fn the_old_name_of_a_process_is_left_out() {
        assert_eq!(
            relocated(r#"{"ph": "M", "name": "process_name", "pid": 7}"#),
            ""
        );
    }
}
