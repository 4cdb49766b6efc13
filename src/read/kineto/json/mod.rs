//! Tools for the text of a trace, which know JSON and the outline of an event, but not what an
//! event means.

mod boundary;
mod number;
mod scan;
mod tape;

pub(super) use boundary::{EVENTS_KEY, PHASE_KEY, is_event_key, last_boundary, next_boundary};
pub(super) use number::{nanoseconds, plain_time, whole_number};
pub(super) use scan::{
    Validity, contains, event_ranges, is_blank, key_at, leading_comma, skip_blanks, skip_comma,
    validity,
};
pub(super) use tape::{TapeBuffers, Text, Value, parser_buffers};
