//! The text around the events: the head before them, and the tail after them.
//!
//! Both hold members of the top-level object, and writers differ in which they put where. Neither
//! is valid JSON alone, so each is completed with the brackets that it lacks before it is parsed:
//!
//! ```text
//!        added     in the file                              added
//! head             {"schemaVersion": 1, "traceEvents": [    ]}
//! tail   {"": [    ], "traceName": "a.json"}
//! ```
//!
//! A side that is damaged is mended, so that the annotated trace is valid.

mod metadata;
mod stored_config;

use super::json::{EVENTS_KEY, PHASE_KEY, Validity, contains, validity};
use super::repair::{Damage, TooDeep, mend_metadata};
use crate::read::limits::MAX_METADATA_VALUES;
use crate::read::problem::Problem;
use crate::trace::Metadata;
use memchr::memmem;
use serde_json::{Map, Value};

/// What completes a head.
const HEAD_CLOSING: &[u8] = b"]}";
/// What completes a tail.
const TAIL_OPENING: &[u8] = b"{\"\": [";

type Members = Map<String, Value>;

/// The two forms of a Chrome trace.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    /// An object with the events in one member, and metadata in the others.
    Object,
    /// An array of events, and nothing else.
    BareArray,
}

impl Form {
    /// The shortest tail, which stands in for one that is missing or cannot be mended.
    fn plain_tail(self) -> &'static [u8] {
        match self {
            Self::Object => b"\n]}\n",
            Self::BareArray => b"\n]\n",
        }
    }
}

/// The head or the tail.
pub(super) struct Side {
    /// The side's text, made valid.
    pub text: Vec<u8>,
    pub damage: Damage,
    /// Whether the file ends before the tail does.
    pub is_cut_off: bool,
    members: Members,
}

impl Side {
    fn undamaged(text: &[u8], members: Members) -> Self {
        Self {
            text: text.to_vec(),
            damage: Damage::default(),
            is_cut_off: false,
            members,
        }
    }

    /// Reads the head, which ends with the bracket that opens the events.
    pub fn head(bytes: &[u8]) -> Result<Self, Problem> {
        let Some(events_key) = memmem::rfind(bytes, EVENTS_KEY) else {
            // The trace is a bare array.
            return Ok(Self::undamaged(bytes, Map::new()));
        };
        Problem::check_values(bytes, MAX_METADATA_VALUES, 0)?;
        let completed = [bytes, HEAD_CLOSING].concat();
        if let Ok(members) = serde_json::from_slice(&completed) {
            return Ok(Self::undamaged(bytes, members));
        }

        // The members before the events are mended as an object of their own. The key of the events
        // then takes the place of that object's closing brace.
        let before_events = [bytes[..events_key].trim_ascii_start(), b"}"].concat();
        let mut head = Self::mended(&before_events, 0)?;
        head.text.pop();
        if !head.members.is_empty() {
            head.text.extend(b", ");
        }
        head.text.extend(EVENTS_KEY);
        head.text.extend(b": [");
        head.damage = Damage::at(first_fault(&completed));
        head.is_cut_off = false;
        Ok(head)
    }

    /// The form of the trace whose head this is.
    pub fn form(&self) -> Form {
        if self.text.trim_ascii() == b"[" {
            Form::BareArray
        } else {
            Form::Object
        }
    }

    /// A tail for a file that is cut off among its events.
    pub fn missing_tail(form: Form) -> Self {
        Self {
            is_cut_off: true,
            ..Self::undamaged(form.plain_tail(), Map::new())
        }
    }

    /// Reads the tail. `bytes` start at the bracket that closes the events, or at blanks before it,
    /// and `offset` is their position in the file.
    pub fn tail(bytes: &[u8], offset: u64, form: Form) -> Result<Self, Problem> {
        if contains(bytes, EVENTS_KEY) && contains(bytes, PHASE_KEY) {
            return Err(Problem::SecondTrace(offset));
        }
        match form {
            Form::Object => Self::tail_of_object(bytes, offset),
            Form::BareArray if bytes.trim_ascii() == b"]" => Ok(Self::undamaged(bytes, Map::new())),
            Form::BareArray => Ok(Self {
                damage: Damage::at(offset),
                ..Self::undamaged(form.plain_tail(), Map::new())
            }),
        }
    }

    fn tail_of_object(bytes: &[u8], offset: u64) -> Result<Self, Problem> {
        Problem::check_values(bytes, MAX_METADATA_VALUES, offset)?;
        let completed = [TAIL_OPENING, bytes].concat();
        let is_valid_so_far = match serde_json::from_slice(&completed) {
            Ok(members) => return Ok(Self::undamaged(bytes, members)),
            Err(error) => error.is_eof(),
        };

        let mut tail = Self::mended(&completed, offset)?;
        // A tail that merely stops early is reported as cut off, and not as damaged too.
        if !(is_valid_so_far && tail.is_cut_off) {
            let fault = first_fault(&completed).saturating_sub(TAIL_OPENING.len() as u64);
            tail.damage = Damage::at(offset + fault);
        }
        tail.text = match tail.text.strip_prefix(TAIL_OPENING) {
            Some(text) if text.starts_with(b"]") => text.to_vec(),
            _ => Form::Object.plain_tail().to_vec(),
        };
        Ok(tail)
    }

    /// Mends a whole object. The caller still has to cut the text to size, and to note the damage.
    fn mended(object: &[u8], offset: u64) -> Result<Self, Problem> {
        let mended = mend_metadata(object).map_err(|TooDeep| Problem::TooDeep(offset))?;
        Problem::check_values(&mended.json, MAX_METADATA_VALUES, offset)?;
        // Mended text is valid, so depth is the one thing that the parser can still object to.
        let members = serde_json::from_slice(&mended.json).map_err(|_| Problem::TooDeep(offset))?;
        Ok(Self {
            text: mended.json,
            damage: Damage::default(),
            is_cut_off: !mended.is_closed,
            members,
        })
    }

    /// Moves what the analysis needs to `metadata`. Afterwards only the side's text is left.
    pub fn move_into(&mut self, metadata: &mut Metadata) -> Result<(), Problem> {
        let mut members = std::mem::take(&mut self.members);
        if let Some(stored) = members.swap_remove("rooftrace_recording") {
            self.text = stored_config::remove_from_text(&self.text);
            metadata.recording = metadata::recording(stored).into();
        }
        metadata::read_members(&members, metadata)
    }
}

/// About where the text of a damaged side first goes wrong.
fn first_fault(bytes: &[u8]) -> u64 {
    // The check of the JSON does not look at the encoding inside strings.
    let invalid_utf8 = std::str::from_utf8(bytes).err();
    let invalid_utf8_at = invalid_utf8.map(|error| error.valid_up_to());
    let fault = match validity(bytes) {
        Validity::Invalid { at } => at,
        // Something follows the object.
        Validity::Whole { length } => invalid_utf8_at.unwrap_or(length),
        Validity::Unfinished => invalid_utf8_at.unwrap_or(0),
    };
    fault as u64
}
