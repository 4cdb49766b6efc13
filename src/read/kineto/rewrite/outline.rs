//! The little that must be known of an event to decide whether to keep it.
//!
//! The first pass keeps no record of most events, such as flows and metadata, so their text is
//! parsed again here.

use crate::read::kineto::json::nanoseconds;
use crate::trace::{Label, Span, WorkId};
use serde_json::value::RawValue;
use std::collections::HashMap;

/// An event of the file, as an [`EventFilter`](super::EventFilter) sees it.
#[derive(Debug, PartialEq)]
pub(crate) enum Outline {
    /// A kernel, copy or memset that is in the trace's tables.
    GpuEvent(WorkId),
    /// An end of the arrow from a launch to its GPU event, with the correlation id of the two.
    LaunchFlow(Label),
    /// A range or a wait that is drawn on a GPU's rows.
    OnGpu(Span),
    /// Any other event that has a time.
    OnHost(Span),
    /// Metadata, which holds at all times, or an event without a usable time.
    Timeless,
}

impl Outline {
    /// Outlines the JSON of an event that is not a [`Self::GpuEvent`].
    pub(super) fn parse(event: &[u8]) -> Self {
        // A value that is no object has no members, and so counts as timeless.
        let members: Members = serde_json::from_slice(event).unwrap_or_default();
        let category = unquoted(&members, "cat");

        let is_launch_flow = category == "ac2g" || category.starts_with("async");
        if is_launch_flow && let Ok(correlation) = unquoted(&members, "id").parse() {
            return Self::LaunchFlow(Label::number(correlation));
        }
        if unquoted(&members, "ph") == "M" {
            return Self::Timeless;
        }
        let Some(start) = nanoseconds(unquoted(&members, "ts").as_bytes()) else {
            return Self::Timeless;
        };
        let duration = nanoseconds(unquoted(&members, "dur").as_bytes()).unwrap_or(0);
        let span = Span {
            start,
            end: start + duration.max(0),
        };
        match category {
            "gpu_user_annotation" | "cuda_sync" => Self::OnGpu(span),
            _ => Self::OnHost(span),
        }
    }
}

type Members<'a> = HashMap<String, &'a RawValue>;

/// The text of a member's value without its quotes. It is empty if there is no such member.
fn unquoted<'a>(members: &Members<'a>, key: &str) -> &'a str {
    members
        .get(key)
        .map_or("", |value| value.get().trim_matches('"'))
}

pub(super) fn is_python_frame(event: &[u8]) -> bool {
    #[derive(serde::Deserialize)]
    struct Event<'a> {
        cat: &'a str,
    }
    const CATEGORY: &str = "python_function";
    // The search is quick, and spares parsing the events that are no frames.
    memchr::memmem::find(event, CATEGORY.as_bytes()).is_some()
        && serde_json::from_slice(event).is_ok_and(|event: Event| event.cat == CATEGORY)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flows_metadata_and_ranges_are_told_apart() {
        let span = Span {
            start: 2000,
            end: 5000,
        };
        for (event, want) in [
            (
                r#"{"ph": "s", "cat": "ac2g", "id": 9, "ts": 2}"#,
                Outline::LaunchFlow(Label::number(9)),
            ),
            (r#"{"ph": "M", "ts": 2}"#, Outline::Timeless),
            (
                r#"{"cat": "cuda_sync", "ts": 2, "dur": 3}"#,
                Outline::OnGpu(span),
            ),
            (
                r#"{"cat": "cpu_op", "ts": 2, "dur": 3}"#,
                Outline::OnHost(span),
            ),
        ] {
            assert_eq!(Outline::parse(event.as_bytes()), want, "{event}");
        }
    }
}
