//! The little that is needed of any event to place it in or outside a stretch of time.

use crate::read::kineto::json::number::nanoseconds;
use crate::trace::{Label, Span};
use serde_json::value::RawValue;
use std::collections::HashMap;

pub(crate) struct Outline {
    /// `None` for metadata, which holds at all times.
    pub span: Option<Span>,
    /// For an end of the arrow from a launch to its GPU event, their correlation.
    pub launch: Option<Label>,
    pub on_device: bool,
}

pub(crate) fn outline(event: &[u8]) -> Outline {
    let fields: HashMap<String, &RawValue> = serde_json::from_slice(event).unwrap_or_default();
    let text = |key: &str| {
        fields
            .get(key)
            .map_or("", |value| value.get().trim_matches('"'))
    };
    let time = |key: &str| nanoseconds(text(key).as_bytes());
    let is_launch_flow = text("cat") == "ac2g" || text("cat").starts_with("async");
    Outline {
        span: time("ts").filter(|_| text("ph") != "M").map(|start| Span {
            start,
            end: start + time("dur").unwrap_or(0).max(0),
        }),
        launch: text("id")
            .parse()
            .ok()
            .filter(|_| is_launch_flow)
            .map(Label::number),
        on_device: matches!(text("cat"), "gpu_user_annotation" | "cuda_sync"),
    }
}

/// The label of an id, from its JSON.
pub(crate) fn text_label(json: &str) -> Label {
    match json.trim_matches('"').parse() {
        Ok(number) => Label::number(number),
        Err(_) => {
            serde_json::from_str(json).map_or(Label::number(0), |text: String| Label::text(&text))
        }
    }
}

pub(crate) fn is_python_frame(event: &[u8]) -> bool {
    #[derive(serde::Deserialize)]
    struct Event<'a> {
        cat: &'a str,
    }
    const CATEGORY: &str = "python_function";
    memchr::memmem::find(event, CATEGORY.as_bytes()).is_some()
        && serde_json::from_slice(event).is_ok_and(|it: Event| it.cat == CATEGORY)
}
