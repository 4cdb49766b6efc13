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

mod arguments;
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
pub(crate) mod stacks;
pub(crate) mod steps;
pub(crate) mod summary;
pub(crate) mod whatif;

use super::answer::OwnedReply;
use super::reply::{Ask, Audience};
use super::{Analysis, Answer};
use crate::analysis::{GroupBy, HostGroupBy};
use crate::error::{Error, Result};
use arguments::{from_json, parse_each};
use comms::CommsQuestion;
use explain::ExplainQuestion;
use fix::FixQuestion;
use host::{GapsQuestion, HostQuestion};
use kernels::KernelsQuestion;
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
            Question::Summary => self.answer_to(SummaryQuestion {}),
            Question::Ops(by) => self.answer_to(OpsQuestion {
                by: *by,
                ..OpsQuestion::default()
            }),
            Question::Fix(fix) => self.answer_to(FixQuestion { fix: *fix }),
            Question::Explain(operator) => self.answer_to(ExplainQuestion {
                operator: operator.clone(),
                top: None,
            }),
            Question::Kernels => KernelsQuestion {}.ask(self).to_answer(),
            Question::Steps => self.answer_to(StepsQuestion {}),
            Question::Phases => self.answer_to(PhasesQuestion {}),
            Question::Comms => self.answer_to(CommsQuestion {}),
            Question::Path => self.answer_to(PathQuestion {}),
            Question::WhatIf(scales) => self.answer_to(WhatIfQuestion {
                scales: parse_each(scales)?,
            }),
            Question::Memory => self.answer_to(MemoryQuestion::default()),
            Question::Host(by) => self.answer_to(HostQuestion { by: *by, top: None }),
            Question::Gaps => self.answer_to(GapsQuestion::default()),
        }
    }

    /// The way in for Python. `options` is a JSON object with fields of the question's struct.
    #[doc(hidden)]
    pub fn answer_by_name(&self, name: &str, options: &str) -> Result<Answer> {
        match name {
            "summary" => self.answer_to(from_json::<SummaryQuestion>(options)?),
            "ops" => self.answer_to(from_json::<OpsQuestion>(options)?),
            "fix" => self.answer_to(from_json::<FixQuestion>(options)?),
            "explain" => self.answer_to(from_json::<ExplainQuestion>(options)?),
            "kernels" => from_json::<KernelsQuestion>(options)?.ask(self).to_answer(),
            "steps" => self.answer_to(from_json::<StepsQuestion>(options)?),
            "phases" => self.answer_to(from_json::<PhasesQuestion>(options)?),
            "comms" => self.answer_to(from_json::<CommsQuestion>(options)?),
            "path" => self.answer_to(from_json::<PathQuestion>(options)?),
            "whatif" => self.answer_to(from_json::<WhatIfQuestion>(options)?),
            "memory" => self.answer_to(from_json::<MemoryQuestion>(options)?),
            "host" => self.answer_to(from_json::<HostQuestion>(options)?),
            "gaps" => self.answer_to(from_json::<GapsQuestion>(options)?),
            _ => Err(Error::usage(format!("'{name}' is no question"))),
        }
    }

    fn answer_to(&self, question: impl Ask<Reply: OwnedReply> + Sync) -> Result<Answer> {
        let reply = self.ask(|_| question.ask(self, Audience::Programs))?;
        Ok(Answer::of(reply, self.options.pool.size()))
    }
}
