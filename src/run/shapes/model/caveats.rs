//! Tells the user what a model's configuration could not cost, and which option would help.

use crate::control::Control;
use crate::diagnostic::{Code, Diagnostic};
use crate::model::Model;
use crate::units::{counted, percent};

/// A forward pass whose kernels do not have the model's structure.
pub(super) struct Misfit {
    /// How many layers the pass has.
    pub layers: usize,
    /// What does not fit, in words for the user.
    pub reason: String,
}

impl Misfit {
    /// The reason of the pass with the most layers, which is the least likely to have been cut off.
    pub fn main_reason(misfits: &[Self]) -> Option<&str> {
        let longest = misfits.iter().max_by_key(|misfit| misfit.layers)?;
        Some(&longest.reason)
    }
}

/// What was missing or doubtful in the passes that do fit the model.
#[derive(Default)]
pub(super) struct Caveats {
    /// How many passes have no costs because their number of tokens is unknown.
    pub passes_without_tokens: usize,
    /// How many passes have no cost for attention because their context lengths are unknown.
    pub passes_without_context: usize,
    /// Whether the number of requests is unknown in any pass.
    pub lacks_requests: bool,
    /// Whether the matmuls are said to be split over ranks, although no collective joins their
    /// results.
    pub lacks_all_reduce: bool,
    /// An option of the user's that was ignored, because the trace records the value itself.
    pub overruled_option: Option<Control>,
    /// The share of the attainable speed that the best matmul reaches, if it is suspiciously low.
    pub doubtful_speed: Option<f64>,
}

impl Caveats {
    /// The note and the warnings for a model that fits. Each has a count of what it is about, and
    /// those with a count of 0 are dropped before they are shown.
    pub fn diagnostics(
        &self,
        model: &Model,
        costed_kernels: usize,
        misfits: &[Misfit],
    ) -> Vec<Diagnostic> {
        vec![
            fitted_note(model, costed_kernels),
            misfit_warning(misfits),
            self.doubted_model_warning(model),
            self.doubted_options_warning(),
            self.no_tokens_warning(),
            self.no_context_warning(),
        ]
    }

    fn doubted_model_warning(&self, model: &Model) -> Diagnostic {
        let message = format!(
            "by {}, no matmul reaches over {} of a library's usual speed; the model may be larger or \
             split less ({}), so FLOPs, bytes and MFU are lower bounds",
            model.path,
            percent(self.doubtful_speed.unwrap_or(0.0)),
            Control::TensorParallel
        );
        let count = usize::from(self.doubtful_speed.is_some());
        Diagnostic::warning(Code::ModelDoubted, count, message)
    }

    fn doubted_options_warning(&self) -> Diagnostic {
        let mut doubts = Vec::new();
        if let Some(option) = self.overruled_option {
            doubts.push(format!(
                "{option} has no effect where the trace records that itself"
            ));
        }
        if self.lacks_all_reduce {
            doubts.push(format!(
                "the layers run no collective, which speaks against {}",
                Control::TensorParallel
            ));
        }
        Diagnostic::warning(Code::OptionDoubted, doubts.len(), doubts.join("; "))
    }

    fn no_tokens_warning(&self) -> Diagnostic {
        let message = format!(
            "no costs for {}, whose tokens are not recorded; give {}",
            counted_passes(self.passes_without_tokens),
            Control::Tokens
        );
        Diagnostic::warning(Code::NoTokens, self.passes_without_tokens, message)
    }

    fn no_context_warning(&self) -> Diagnostic {
        let options = if self.lacks_requests {
            format!("{} and {}", Control::Context, Control::Requests)
        } else {
            Control::Context.to_string()
        };
        let message = format!(
            "attention is unmodeled in {} without context lengths; give their mean with {options}, \
             or record with vLLM's detailed_trace_annotation or SGLang's detailed_annotations",
            counted_passes(self.passes_without_context)
        );
        Diagnostic::warning(Code::NoContextLengths, self.passes_without_context, message)
    }
}

fn fitted_note(model: &Model, costed_kernels: usize) -> Diagnostic {
    let message = format!(
        "{} have costs inferred from {}",
        counted(costed_kernels, "kernel"),
        model.path
    );
    Diagnostic::note(Code::ModelFitted, costed_kernels, message)
}

fn misfit_warning(misfits: &[Misfit]) -> Diagnostic {
    let message = format!(
        "no costs for {}, cut off or of another model: {}",
        counted_passes(misfits.len()),
        Misfit::main_reason(misfits).unwrap_or_default()
    );
    Diagnostic::warning(Code::PassesUnfitted, misfits.len(), message)
}

fn counted_passes(count: usize) -> String {
    let noun = if count == 1 { "pass" } else { "passes" };
    format!("{count} {noun}")
}
