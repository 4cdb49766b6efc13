//! The questions, each wired once for the command, the Rust API and Python.
//!
//! A question's file has a struct of its options, which implements [`Ask`], and a typed result,
//! which implements [`Reply`](super::reply::Reply). That file alone chooses the rows, the
//! diagnostics, the document and the JSON. The command builds the struct from its flags. Python
//! sends its keyword arguments as a JSON object, from which serde builds the struct.
//!
//! - To add an option, add a field to the question's struct. Then give it a flag in `cli/args/`,
//!   and a keyword in `python/rooftrace/_run.py`.
//! - To add a question, add its file, and a line to [`Analysis::answer_by_name`]. Then give it a
//!   subcommand in `cli/`, and a method in `_run.py`.
//!
//! Three questions do not fit the traits. `diff` is about two runs, the table of `kernels` is too
//! long to hold, and `stacks` has only one form.

pub(super) mod arguments;
pub(crate) mod comms;
#[cfg(feature = "cli")]
pub(crate) mod devices;
pub(crate) mod diff;
#[cfg(feature = "cli")]
pub(crate) mod diff_input;
pub(crate) mod explain;
pub(crate) mod fix;
pub(crate) mod host;
#[cfg(feature = "cli")]
pub(crate) mod kernel_files;
pub(crate) mod kernels;
pub(crate) mod memory;
pub(crate) mod ops;
pub(crate) mod path;
pub(crate) mod phases;
#[cfg(feature = "cli")]
pub(crate) mod runs;
pub(crate) mod stacks;
pub(crate) mod steps;
pub(crate) mod summary;
pub(crate) mod whatif;

use super::answer::OwnedReply;
use super::reply::{Ask, Audience, Request};
use super::{Analysis, Answer};
use crate::analysis::{GroupBy, HostGroupBy};
use crate::error::{Error, Result};
use arguments::{from_json, parse_each};
use comms::CommsQuestion;
use explain::ExplainQuestion;
use fix::FixQuestion;
use host::{GapsQuestion, HostQuestion};
use memory::MemoryQuestion;
use ops::OpsQuestion;
use path::PathQuestion;
use phases::PhasesQuestion;
use steps::StepsQuestion;
use summary::SummaryQuestion;
use whatif::WhatIfQuestion;

/// What [`Analysis::answer`] can be asked. Each question is the command of the same name.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Question {
    /// The first screen. Its table is the findings.
    Summary,
    /// The operator table.
    Ops(GroupBy),
    /// The working behind the rows that match a name, or part of a label.
    Explain(String),
    /// The evidence, the place and the change of the finding with this number, counted from 1.
    Fix(usize),
    /// Each GPU event, with its launch, step, phase, operator and costs.
    Kernels,
    /// Each step.
    Steps,
    /// Each phase of each step.
    Phases,
    /// Each collective.
    Comms,
    /// The critical path.
    Path,
    /// The span if each `WHAT=F` took F times as long.
    WhatIf(Vec<String>),
    /// Bytes by module, the peak, and memory over time.
    Memory,
    /// Where the host's time goes, and how long the GPU waited for it.
    Host(HostGroupBy),
    /// Each gap in which the GPU is idle, longest first.
    Gaps,
}

impl Analysis {
    /// Answers a question. Nothing is read again, except the later ranks of a very large job for
    /// their kernels.
    pub fn answer(&self, question: &Question) -> Result<Answer> {
        match question {
            Question::Summary => self.whole_answer(SummaryQuestion {}),
            Question::Ops(by) => self.whole_answer(OpsQuestion {
                by: *by,
                ..OpsQuestion::default()
            }),
            Question::Fix(fix) => self.whole_answer(FixQuestion { fix: *fix }),
            Question::Explain(operator) => self.whole_answer(ExplainQuestion {
                operator: operator.clone(),
                ..ExplainQuestion::default()
            }),
            Question::Kernels => self.kernel_table(None)?.to_answer(),
            Question::Steps => self.whole_answer(StepsQuestion {}),
            Question::Phases => self.whole_answer(PhasesQuestion {}),
            Question::Comms => self.whole_answer(CommsQuestion {}),
            Question::Path => self.whole_answer(PathQuestion {}),
            Question::WhatIf(scales) => self.whole_answer(WhatIfQuestion {
                scales: parse_each(scales)?,
            }),
            Question::Memory => self.whole_answer(MemoryQuestion::default()),
            Question::Host(by) => self.whole_answer(HostQuestion { by: *by }),
            Question::Gaps => self.whole_answer(GapsQuestion {}),
        }
    }

    /// The way in for Python. `options` is a JSON object with fields of the question's struct.
    #[doc(hidden)]
    pub fn answer_by_name(&self, name: &str, options: &str, top: Option<usize>) -> Result<Answer> {
        match name {
            "summary" => self.answer_to(from_json::<SummaryQuestion>(options)?, top),
            "ops" => self.answer_to(from_json::<OpsQuestion>(options)?, top),
            "fix" => self.answer_to(from_json::<FixQuestion>(options)?, top),
            "explain" => self.answer_to(from_json::<ExplainQuestion>(options)?, top),
            "kernels" => self.kernel_table(top)?.to_answer(),
            "steps" => self.answer_to(from_json::<StepsQuestion>(options)?, top),
            "phases" => self.answer_to(from_json::<PhasesQuestion>(options)?, top),
            "comms" => self.answer_to(from_json::<CommsQuestion>(options)?, top),
            "path" => self.answer_to(from_json::<PathQuestion>(options)?, top),
            "whatif" => self.answer_to(from_json::<WhatIfQuestion>(options)?, top),
            "memory" => self.answer_to(from_json::<MemoryQuestion>(options)?, top),
            "host" => self.answer_to(from_json::<HostQuestion>(options)?, top),
            "gaps" => self.answer_to(from_json::<GapsQuestion>(options)?, top),
            _ => Err(Error::usage(format!("'{name}' is no question"))),
        }
    }

    fn whole_answer(&self, question: impl Ask<Reply: OwnedReply> + Sync) -> Result<Answer> {
        self.answer_to(question, None)
    }

    fn answer_to(
        &self,
        question: impl Ask<Reply: OwnedReply> + Sync,
        top: Option<usize>,
    ) -> Result<Answer> {
        let request = Request {
            audience: Audience::Programs,
            top,
        };
        let reply = self.ask(|_| self.reply_to(&question, request))?;
        Ok(Answer::of(reply, self.options.pool.size()))
    }
}
