//! What a reader must know about tokens per second: whether they count padding or guesses, and
//! whether they are one rank's or the whole job's.

use crate::diagnostic::{Code, Diagnostic};
use crate::run::View;
use crate::units::{counted, percent};

/// Notes that the tokens of the chosen steps include padding, or may do so. The recorder counts
/// tokens from the shape of the model's input, and padding from the attention mask.
pub(super) fn padding_note(view: &View) -> Option<Diagnostic> {
    let mut tokens = 0.0;
    let mut padding = 0.0;
    for step in &view.trace.metadata.recording.steps {
        if !view.selection.has_step(Some(step.step)) {
            continue;
        }
        let Some(padding_tokens) = step.padding_tokens else {
            // The model was given no attention mask, so the amount of padding is unknown.
            let message =
                "tokens are counted from the shape of the model's input, so any padding counts too";
            return Some(Diagnostic::note(Code::PaddingCounted, 1, message));
        };
        tokens += step.tokens as f64;
        padding += padding_tokens.min(step.tokens) as f64;
    }
    if padding == 0.0 {
        return None;
    }
    let message = format!(
        "tokens and tokens/s count padding, which is {} by the attention mask",
        percent(padding / tokens)
    );
    Some(Diagnostic::note(Code::PaddingCounted, 1, message))
}

/// Notes that the engine verifies guessed tokens, and that the trace does not say how many it kept.
pub(super) fn speculation_note(view: &View) -> Option<Diagnostic> {
    let iterations = view.iterations.all.iter();
    let with_guesses = iterations
        .filter(|iteration| iteration.batch.guessed_tokens() > 0)
        .count();
    if with_guesses == 0 {
        return None;
    }
    let message = "the engine decodes speculatively, and the trace does not say how many guesses it \
                   keeps; tokens/s counts one token for each request, and is a lower bound";
    Some(Diagnostic::note(
        Code::SpeculativeDecoding,
        with_guesses,
        message,
    ))
}

/// Notes that a trace with tokens is one rank of several, and was opened without the others.
pub(crate) fn one_rank_note(view: &View) -> Option<Diagnostic> {
    let metadata = &view.trace.metadata;
    let world_size = metadata.world_size?;
    if world_size <= 1 || metadata.recording.tokens_per_step.is_none() {
        return None;
    }
    let message = format!(
        "tokens/s is that of one rank of {world_size}; give the folder of all ranks for the job's"
    );
    Some(Diagnostic::note(Code::JobTokens, 1, message))
}

/// Says how a job's tokens per second were put together from its number of `ranks` and its number
/// of data-parallel `replicas`.
pub(crate) fn job_note(replicas: Option<u64>, ranks: usize) -> Diagnostic {
    let message = match replicas {
        Some(1) => "tokens/s is the whole job's, whose ranks are taken to work on the same batch"
            .to_owned(),
        Some(replicas) if replicas == ranks as u64 => format!(
            "tokens/s is the whole job's: the sum over its {ranks} ranks, each with a batch of \
             its own"
        ),
        Some(replicas) => format!(
            "tokens/s is the whole job's: the mean over {}, times {replicas} data-parallel \
             replicas",
            counted(ranks, "rank")
        ),
        None => "the job's tokens/s is unknown, since the traces do not show how many ranks share \
                 a batch"
            .to_owned(),
    };
    Diagnostic::note(Code::JobTokens, 1, message)
}
