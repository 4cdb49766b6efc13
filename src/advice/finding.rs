//! The finding that users get, in JSON, in tables and through the library.

use super::rule::Rule;
use super::rules::FindingKind;
use super::waste::{Remedy, Waste};
use crate::table::table_row;
use serde::Serialize;

table_row! {
    /// One fix, with an upper bound on what it saves over the whole trace.
    #[derive(Clone, Debug, Serialize)]
    #[non_exhaustive]
    pub struct Finding {
        /// The rule that found it, such as `fusion`, `below_roof` or `launch_overhead`.
        pub kind: &'static str,
        /// The module, function, operator or cause.
        #[serde(rename = "where")]
        pub place: String,
        /// How many calls, chains or gaps there are.
        pub calls: u64,
        /// The time that they take now.
        pub now_us: f64,
        /// The least time that they could take after the fix.
        pub floor_us: f64,
        /// The most that the fix could save: `now_us` less `floor_us`.
        pub saves_us: f64,
        /// A few words beside the saving, such as its condition.
        pub note: String,
        /// The next step to try.
        pub advice: String,
        /// What a simulation gains when this work takes its attainable time. It is 0 if the
        /// critical path hides the work.
        pub likely_saves_us: f64,
        /// The `where` of another finding that hides this one.
        pub pays_with: Option<String>,
        /// What this finding and the one in `pays_with` are likely to save together.
        pub together_saves_us: Option<f64>,
        /// Its position among the findings of the whole run, counted from 1.
        #[serde(skip)]
        pub(crate) number: usize,
        #[serde(skip)]
        pub(crate) remedy: Remedy,
        /// `kind` as an enum, which leads to the rule.
        #[serde(skip)]
        found_by: FindingKind,
    }
}

impl Finding {
    pub(super) fn new(kind: FindingKind, waste: Waste) -> Self {
        Self {
            kind: kind.name(),
            saves_us: waste.saves_us(),
            place: waste.place,
            calls: waste.count,
            now_us: waste.now_us,
            floor_us: waste.floor_us,
            note: waste.note,
            advice: waste.advice,
            likely_saves_us: 0.0,
            pays_with: None,
            together_saves_us: None,
            number: 0,
            remedy: waste.remedy,
            found_by: kind,
        }
    }

    pub(super) fn rule(&self) -> &'static Rule {
        self.found_by.rule()
    }
}
