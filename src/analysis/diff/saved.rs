//! The side of a comparison that is a saved summary.

use crate::analysis::metrics::Metrics;
use crate::error::{Error, Result};
use crate::run::View;
use crate::trace::Span;
use crate::units::ratio;
use serde_json::Value;

impl Metrics {
    /// As release 0.1.1 measured them, to compare with a summary that it saved.
    pub fn by_old_definitions(self, view: &View) -> Self {
        let processor = &view.ledger.processors[view.main_processor()];
        let marked = processor.steps.iter().filter(|&&(step, _)| view.links.steps.is_profilers(step));
        let (steps, window) = match marked.clone().map(|&(_, span)| span).reduce(Span::hull) {
            Some(all) => (marked.count(), Some(Span { start: all.start.max(processor.first_work), ..all })),
            None => (1, processor.busy.hull().zip(processor.window).map(|(work, window)| work.clipped(window))),
        };
        let Some(all) = window.map(|window| processor.divided(window, window.length())) else { return self };
        let per_step = |time: f64| Some(time / steps as f64);
        let product_us = self.mfu.zip(self.span_us).map(|(mfu, span_us)| mfu * span_us * self.steps as f64);
        Self {
            steps: steps as u64,
            span_us: per_step(all.span_us),
            busy_us: per_step(all.busy_us),
            exposed_comm_us: per_step(all.exposed_comm_us),
            idle_us: per_step(all.idle_us),
            mfu: product_us.and_then(|time| ratio(time, all.span_us)),
            has_old_definitions: true,
            each_step: Vec::new(),
            ..self
        }
    }

    /// `None` unless the document is one that `summary` wrote.
    pub fn from_summary(path: &str, summary: &Value) -> Option<Result<Self>> {
        let version = summary["schema_version"].as_u64().filter(|_| summary["timeline"].is_object())?;
        if version > 1 {
            return Some(Err(Error::input(
                path,
                format!("it has schema version {version}; upgrade rooftrace to read it"),
            )));
        }
        let own = summary.get("per_step").unwrap_or(&summary["timeline"]);
        let ranks: Vec<&Value> =
            summary["ranks"].as_array().into_iter().flatten().map(|rank| &rank["per_step"]).collect();
        let ranks = if ranks.is_empty() { vec![own] } else { ranks };
        let mean = |field: &str| {
            Some(ranks.iter().map(|step| step[field].as_f64()).sum::<Option<f64>>()? / ranks.len() as f64)
        };
        Some(Ok(Self {
            path: path.to_owned(),
            device: summary["device"]["id"].as_str().map(str::to_owned),
            steps: own["steps"].as_u64().unwrap_or(1),
            span_us: mean("span_us"),
            busy_us: mean("busy_us"),
            exposed_comm_us: mean("exposed_comm_us"),
            idle_us: mean("idle_us"),
            mfu: mean("mfu"),
            tokens_per_s: mean("tokens_per_s"),
            peak_memory_bytes: summary["peak_memory_bytes"].as_u64(),
            is_lower_bound: ranks.iter().any(|step| step["is_lower_bound"] == true),
            each_step: Vec::new(),
            has_old_definitions: summary["definitions"].is_null(),
        }))
    }
}
