//! What the user can select of a run or a job.

use crate::run::Phase;
use crate::trace::Span;
use crate::units::{duration, micros, parse_duration};
use std::ops::RangeInclusive;

/// A later time than this, in microseconds, is no time of any run. It is about three years.
const MAX_TIME_US: f64 = 1e14;

/// What a question is about. All that is set must hold, and the default selects everything.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Selection {
    /// The numbers of the selected steps.
    pub steps: Option<RangeInclusive<u64>>,
    /// The number of the selected GPU.
    pub gpu: Option<i32>,
    /// In a job, the rank whose operators are shown.
    pub rank: Option<u64>,

    // Each of the others selects a part of the steps.
    /// A pattern for modules.
    pub module: Option<String>,
    /// A pattern for ranges.
    pub range: Option<String>,
    pub phase: Option<Phase>,
    pub stream: Option<u64>,
    /// A window in nanoseconds from the start of the run.
    pub time: Option<Span>,
}

impl Selection {
    /// Whether the step with this number is selected. Work without a step number is only selected
    /// when everything is.
    pub fn has_step(&self, number: Option<u64>) -> bool {
        match &self.steps {
            Some(selected) => number.is_some_and(|number| selected.contains(&number)),
            None => true,
        }
    }

    /// Whether less than whole steps is selected.
    pub fn has_part(&self) -> bool {
        *self != self.without_part()
    }

    pub fn without_part(&self) -> Self {
        Self {
            steps: self.steps.clone(),
            gpu: self.gpu,
            rank: self.rank,
            ..Self::default()
        }
    }

    /// Such as `module 'mlp', the backward phase, steps 5-7`.
    pub fn in_words(&self) -> String {
        let mut phrases = Vec::from_iter(self.part_in_words());
        match &self.steps {
            Some(steps) if steps.start() == steps.end() => {
                phrases.push(format!("step {}", steps.start()));
            }
            Some(steps) => phrases.push(format!("steps {}-{}", steps.start(), steps.end())),
            None => {}
        }
        if let Some(gpu) = self.gpu {
            phrases.push(format!("GPU {gpu}"));
        }
        phrases.join(", ")
    }

    /// Such as `module 'mlp', the backward phase`. It is `None` for whole steps.
    pub fn part_in_words(&self) -> Option<String> {
        let mut phrases = Vec::new();
        if let Some(module) = &self.module {
            phrases.push(format!("module '{module}'"));
        }
        if let Some(range) = &self.range {
            phrases.push(format!("range '{range}'"));
        }
        if let Some(phase) = self.phase {
            phrases.push(format!("the {} phase", phase.name()));
        }
        if let Some(stream) = self.stream {
            phrases.push(format!("stream {stream}"));
        }
        if let Some(time) = self.time {
            let [start, end] = [time.start, time.end].map(|time| duration(micros(time)));
            phrases.push(format!("the time from {start} to {end}"));
        }
        if phrases.is_empty() {
            return None;
        }
        Some(phrases.join(", "))
    }

    /// The window between two times in microseconds, or what is wrong with them.
    pub fn window(start_us: f64, end_us: f64) -> Result<Span, &'static str> {
        let is_in_order = 0.0 <= start_us && start_us < end_us;
        if !is_in_order {
            return Err("a time window starts at 0 or later, and ends after it starts");
        }
        let nanoseconds = |time_us: f64| (time_us.min(MAX_TIME_US) * 1e3).round() as i64;
        Ok(Span {
            start: nanoseconds(start_us),
            end: nanoseconds(end_us),
        })
    }

    /// Parses `10ms-1.5s`, or `10-12ms` with one unit for both ends.
    pub fn parse_window(text: &str) -> Result<Span, &'static str> {
        const FORM: &str =
            "give two times with a unit of us, ms or s, such as 0-1.5ms or 900us-2ms";

        let text = text.to_lowercase().replace(' ', "");
        let (start, end) = text.split_once(['-', '–']).ok_or(FORM)?;
        let unit = end.trim_start_matches(|letter: char| !letter.is_alphabetic());
        let start_us = parse_duration(start).or_else(|| parse_duration(&format!("{start}{unit}")));
        Self::window(start_us.ok_or(FORM)?, parse_duration(end).ok_or(FORM)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_may_give_its_unit_once() {
        let ends = |text| Selection::parse_window(text).map(|span| (span.start, span.end));
        assert_eq!(ends("1-1.5ms"), Ok((1_000_000, 1_500_000)));
        assert_eq!(ends("900 µs - 2 s"), Ok((900_000, 2_000_000_000)));
        assert!(ends("1-2").is_err() && ends("2-1ms").is_err() && ends("5ms").is_err());
    }
}
