//! The events that are added to a trace, and how the Chrome format spells them.
//!
//! The format event, the counters and the marks of gaps have the category `rooftrace`, by which a later reading finds
//! them and strips them again.

use crate::trace::{Label, Span, Symbols};
use serde_json::{Value, json};
use std::fmt::Write;
use std::sync::Arc;

/// What stands before each event that we place ourselves. The indentation is Kineto's.
pub(super) const EVENT_SEPARATOR: &str = ",\n  ";

/// A process id in the spelling of its trace. To a viewer, `"7"` and `7` can be two processes.
#[derive(Clone)]
pub(crate) struct ProcessId {
    json: Arc<str>,
}

impl ProcessId {
    /// The id of one of the trace's processes. A process that is not known becomes process 0.
    pub fn of(process: Option<Label>, symbols: &Symbols) -> Self {
        let id = match process {
            Some(process) => match symbols.process_texts.get(&process) {
                Some(text) => Value::from(&**text),
                None => Value::from(process.as_number().unwrap_or(0)),
            },
            None => Value::from(0),
        };
        Self {
            json: id.to_string().into(),
        }
    }
}

/// A point of a counter track, which a viewer draws as a step chart under its process.
pub(crate) struct CounterSample {
    pub process: ProcessId,
    /// The name of the track. It must need no escaping.
    pub track: &'static str,
    pub time: i64,
    /// The track has this value until its next sample.
    pub value: f64,
}

/// An idle gap of a GPU, which a viewer draws in a row of its own under the GPU's process.
pub(crate) struct GapMark {
    pub process: ProcessId,
    pub span: Span,
    /// It must need no escaping.
    pub cause: &'static str,
    pub place: Option<String>,
}

/// The title of a process in a viewer.
pub(crate) struct NamedProcess {
    pub pid: u64,
    pub name: String,
}

/// An arrow between two events.
pub(crate) struct Flow {
    pub from: FlowEnd,
    pub to: FlowEnd,
}

/// A viewer ties an end of an arrow to the event that encloses this time on this thread.
pub(crate) struct FlowEnd {
    pub pid: u64,
    pub tid: i64,
    pub time: i64,
}

/// The metadata event that marks a trace as annotated. No comma precedes it.
pub(super) fn format_event(args: &Value) -> String {
    format!(
        "\n  {{\"ph\": \"M\", \"cat\": \"rooftrace\", \"name\": \"rooftrace_format\", \
         \"pid\": 0, \"tid\": 0, \"args\": {args}}}"
    )
}

/// The name of the metadata event which says that a trace is only a part of its recording.
pub(crate) const PART_MARK: &str = "rooftrace_part";

/// That event, after a comma. It is outside our category, so that annotating again keeps it.
pub(super) fn part_event(selection: &Value) -> String {
    let args = json!({"selection": selection});
    let event = json!({"ph": "M", "name": PART_MARK, "pid": 0, "tid": 0, "args": args});
    format!("{EVENT_SEPARATOR}{event}")
}

/// An event for each sample, each after a comma.
pub(super) fn counter_events(samples: &[CounterSample]) -> Vec<u8> {
    let mut text = String::new();
    for sample in samples {
        // Writing to a string cannot fail.
        let _ = write!(
            text,
            "{EVENT_SEPARATOR}{{\"ph\":\"C\",\"cat\":\"rooftrace\",\"name\":\"{track}\",\
             \"pid\":{pid},\"ts\":{time},\"args\":{{\"achieved\":{value}}}}}",
            track = sample.track,
            pid = sample.process.json,
            time = timestamp(sample.time),
            value = sample.value,
        );
    }
    text.into_bytes()
}

/// An event for each gap, each after a comma.
pub(super) fn gap_events(marks: &[GapMark]) -> Vec<u8> {
    let mut text = String::new();
    for mark in marks {
        // Writing to a string cannot fail.
        let _ = write!(
            text,
            "{EVENT_SEPARATOR}{{\"ph\":\"X\",\"cat\":\"rooftrace\",\"name\":\"idle: {cause}\",\
             \"pid\":{pid},\"tid\":\"GPU idle\",\"ts\":{start},\"dur\":{length},\
             \"args\":{{\"cause\":\"{cause}\",\"place\":{place}}}}}",
            cause = mark.cause,
            pid = mark.process.json,
            start = timestamp(mark.span.start),
            length = timestamp(mark.span.length()),
            place = json!(mark.place),
        );
    }
    text.into_bytes()
}

/// The metadata events that name the processes and sort them by their ids, each after a comma.
pub(crate) fn process_names(processes: &[NamedProcess]) -> Vec<u8> {
    let mut text = String::new();
    for NamedProcess { pid, name } in processes {
        for (kind, args) in [
            ("process_name", json!({"name": name})),
            ("process_sort_index", json!({"sort_index": pid})),
        ] {
            let event = json!({"ph": "M", "name": kind, "pid": pid, "tid": 0, "args": args});
            text.push_str(EVENT_SEPARATOR);
            text.push_str(&event.to_string());
        }
    }
    text.into_bytes()
}

/// A start and a finish event for each arrow between collectives, each after a comma. The arrows
/// are numbered from 1, far below the ids that a [`Relocation`](super::Relocation) gives out.
pub(crate) fn collective_flows(flows: impl Iterator<Item = Flow>) -> Vec<u8> {
    let mut text = String::new();
    for (index, flow) in flows.enumerate() {
        for (phase, end) in [("s", flow.from), ("f", flow.to)] {
            // Writing to a string cannot fail.
            let _ = write!(
                text,
                "{EVENT_SEPARATOR}{{\"ph\":\"{phase}\",\"cat\":\"collective\",\
                 \"name\":\"collective\",\"id\":{id},\"pid\":{pid},\"tid\":{tid},\"ts\":{time},\
                 \"bp\":\"e\"}}",
                id = index + 1,
                pid = end.pid,
                tid = end.tid,
                time = timestamp(end.time),
            );
        }
    }
    text.into_bytes()
}

/// Writes nanoseconds as microseconds with three decimals. A float would lose the last digits.
pub(crate) fn timestamp(time: i64) -> String {
    let sign = if time < 0 { "-" } else { "" };
    let nanoseconds = time.unsigned_abs();
    format!("{sign}{}.{:03}", nanoseconds / 1000, nanoseconds % 1000)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timestamp_keeps_every_digit_and_its_sign() {
        assert_eq!(timestamp(1_712_195_495_519_689_047), "1712195495519689.047");
        assert_eq!(timestamp(-5), "-0.005");
    }
}
