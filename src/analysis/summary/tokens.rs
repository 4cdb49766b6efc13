//! What a reader must know about tokens per second: whether they count padding, and whose they are.

use crate::diagnostic::{Code, Diagnostic};
use crate::run::View;
use crate::units::{counted, percent};

/// The recorder counts tokens from the shape of the model's input, which includes padding.
pub(crate) fn padding_note(view: &View) -> Option<Diagnostic> {
    let mut tokens = 0.0;
    let mut padding = 0.0;
    for step in &view.trace.metadata.recording.steps {
        if !view.selection.has_step(Some(step.step)) {
            continue;
        }
        let Some(padding_tokens) = step.padding_tokens else {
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

/// For a trace with tokens that is one rank of several, and was opened without the others.
pub(crate) fn one_rank_note(view: &View) -> Option<Diagnostic> {
    let world_size = view.trace.metadata.world_size.filter(|&size| size > 1)?;
    view.trace.metadata.recording.tokens_per_step?;
    let message = format!(
        "tokens/s is that of one rank of {world_size}; give the folder of all ranks for the job's"
    );
    Some(Diagnostic::note(Code::JobTokens, 1, message))
}

/// Says how the tokens per second of a job's `ranks` were put together.
pub(crate) fn job_note(replicas: Option<u64>, ranks: usize) -> Diagnostic {
    let message = match replicas {
        Some(1) => "tokens/s is the whole job's, whose ranks are taken to work on the same batch".to_owned(),
        Some(replicas) if replicas == ranks as u64 => {
            format!("tokens/s is the whole job's: the sum over its {ranks} ranks, each with a batch of its own")
        }
        Some(replicas) => format!(
            "tokens/s is the whole job's: the mean over {}, times {replicas} data-parallel replicas",
            counted(ranks, "rank")
        ),
        None => "the job's tokens/s is unknown, since the traces do not show how many ranks share a batch".to_owned(),
    };
    Diagnostic::note(Code::JobTokens, 1, message)
}
