//! The members that every event of the Chrome format has, found in one walk over the event.
//!
//! ```text
//! {"ph": "X", "cat": "cpu_op", "name": "aten::mm", "pid": 7, "tid": 7,
//!  "ts": 10, "dur": 4, "args": {"External id": 1}}
//! ```

use crate::read::kineto::anchor::Anchor;
use crate::read::kineto::json::{Text, Value};
use crate::trace::Label;

/// An event's type, which the Chrome format calls its phase.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Phase {
    /// The event has a start and a duration.
    Complete,
    /// The event has only a time.
    Instant,
    /// The event starts a span, which an [`Self::End`] on its thread closes.
    Begin,
    End,
    /// The event describes a process or a thread.
    Metadata,
    /// A flow, a counter, or anything else that is not analysed.
    Other,
}

impl Phase {
    fn from_letter(letter: &str) -> Self {
        match letter {
            "X" => Self::Complete,
            "i" | "I" => Self::Instant,
            "B" => Self::Begin,
            "E" => Self::End,
            "M" => Self::Metadata,
            _ => Self::Other,
        }
    }
}

/// A value with its key, by which [`Text`] finds the value's digits.
#[derive(Clone, Copy)]
pub(super) struct Member<'t> {
    pub key: &'t str,
    pub value: Value<'t>,
}

/// One event. Times and ids are converted only when they are asked for, since many events are
/// dropped before that.
pub(super) struct Event<'t> {
    pub text: Text<'t>,
    pub phase: Phase,
    pub category: &'t str,
    pub name: &'t str,
    pub pid: Option<Member<'t>>,
    pub tid: Option<Member<'t>>,
    pub args: Value<'t>,
    // These keys point into the text, and so say where their values are.
    first_key: &'t str,
    start_key: Option<&'t str>,
    duration_key: Option<&'t str>,
    args_key: Option<&'t str>,
}

impl<'t> Event<'t> {
    /// Where a key is repeated, its last value counts.
    #[inline]
    pub fn new(json: Value<'t>, text: Text<'t>) -> Self {
        let mut event = Self {
            text,
            phase: Phase::Other,
            category: "",
            name: "",
            pid: None,
            tid: None,
            args: Value::MISSING,
            first_key: json.members().next().map_or("", |(key, _)| key),
            start_key: None,
            duration_key: None,
            args_key: None,
        };
        for (key, value) in json.members() {
            match key {
                "ph" => event.phase = Phase::from_letter(value.text().unwrap_or("")),
                "cat" => event.category = value.text().unwrap_or(""),
                "name" => event.name = value.text().unwrap_or(""),
                "pid" => event.pid = Some(Member { key, value }),
                "tid" => event.tid = Some(Member { key, value }),
                "ts" => event.start_key = Some(key),
                "dur" => event.duration_key = Some(key),
                "args" => {
                    event.args_key = Some(key);
                    event.args = value;
                }
                _ => {}
            }
        }
        event
    }

    /// The event's timestamp, in nanoseconds.
    pub fn start(&self) -> Option<i64> {
        self.text.time(self.start_key?)
    }

    /// The event's duration, in nanoseconds.
    pub fn duration(&self) -> Option<i64> {
        self.text.time(self.duration_key?)
    }

    /// The id of the event's process, or 0 if it has none.
    pub fn process(&self) -> Label {
        self.label(self.pid).unwrap_or(Label::number(0))
    }

    /// The id of the event's thread, or 0 if it has none.
    pub fn thread(&self) -> Label {
        self.label(self.tid).unwrap_or(Label::number(0))
    }

    /// The id of the event's process, if it is written as a string.
    pub fn process_text(&self) -> Option<&'t str> {
        self.pid?.value.text()
    }

    /// The id that a member holds.
    pub fn label(&self, member: Option<Member>) -> Option<Label> {
        let Member { key, value } = member?;
        self.text.label(key, value)
    }

    /// An external id or a correlation id in the `args`. The profiler writes 0 for none.
    pub fn nonzero_id(&self, key: &str, value: Value) -> Option<Label> {
        self.text
            .label(key, value)
            .filter(|&id| id != Label::number(0))
    }

    pub fn anchor(&self) -> Anchor {
        Anchor::of(self.text, self.first_key, self.args_key)
    }
}
