//! What each step is, apart from its times and costs: its kind, its requests and its tokens.
//!
//! A serving engine names the batch of each iteration, and rooftrace's recorder notes when a model
//! is generating. Such steps are of the kind `prefill`, `decode`, `mixed` or `draft`. Any other
//! step gets a letter, which it shares with the steps that run the same operators and collectives,
//! whatever their sizes. For example, with gradient accumulation over two steps:
//!
//! ```text
//! step 1    forward, backward               A
//! step 2    forward, backward, optimizer    B
//! step 3    forward, backward               A
//! ```

use super::bubbles::bubbles;
use crate::link::StepId;
use crate::names::{BatchKind, Family, RequestBatch, Role};
use crate::run::{Call, ProcessorId, View};
use crate::trace::{FastIndexMap, RecordedStep};
use crate::units::micros;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::hash::{BuildHasher, Hash};

/// What a step is. The fields become those of the same names in the step's row.
pub(super) struct StepDescription {
    pub kind: String,
    pub requests: Option<u64>,
    pub tokens: Option<u64>,
    pub speculative_tokens: Option<u64>,
    pub bubble_us: Option<f64>,
}

/// Describes each of the processor's steps, in their order.
pub(super) fn describe_steps(view: &View, processor: ProcessorId) -> Vec<StepDescription> {
    let Some(part) = view.part() else {
        return describe_whole_steps(view, processor);
    };
    let around = &part.surroundings;
    let all_steps = around.processor(processor).steps.iter();
    let selected_steps = &view.processor(processor).steps;
    let mut descriptions = Vec::new();
    for (step, description) in all_steps.zip(describe_whole_steps(around, processor)) {
        if selected_steps.binary_search(step).is_ok() {
            descriptions.push(StepDescription {
                bubble_us: None,
                ..description
            });
        }
    }
    descriptions
}

fn describe_whole_steps(view: &View, processor: ProcessorId) -> Vec<StepDescription> {
    let steps = &view.processor(processor).steps;
    let batches_by_step = engine_batches_by_step(view);

    // Fingerprints and bubbles each take a sweep over the whole trace, so they are made only
    // where they are needed.
    let all_have_batches = steps
        .iter()
        .all(|(step, _)| batches_by_step.contains_key(step));
    let mut letters = Letters::default();
    if steps.len() > 1 && !all_have_batches {
        letters.fingerprints = step_fingerprints(view, processor);
    }
    let bubble_by_step = if batches_by_step.is_empty() {
        FxHashMap::default()
    } else {
        bubbles(view, processor)
    };

    let mut descriptions = Vec::with_capacity(steps.len());
    for &(step, _) in steps {
        let batches = batches_by_step.get(&step).map_or(&[][..], Vec::as_slice);
        let number = view.links.steps.all[step].number;
        let recorded = view.trace.metadata.recording.step(number);
        let kind = match batch_kind(batches, recorded) {
            Some(kind) => kind.name().to_owned(),
            None => letters.letter_for(step),
        };
        let tokens = token_count(view, step, batches);
        descriptions.push(StepDescription {
            kind,
            requests: request_count(batches, recorded),
            tokens,
            speculative_tokens: tokens.and_then(|tokens| guessed_tokens(batches, tokens)),
            bubble_us: bubble_by_step.get(&step).copied().map(micros),
        });
    }
    descriptions
}

/// Returns the batches of the engine's iterations that begin in each step. A step that the user
/// marked can hold several iterations.
fn engine_batches_by_step(view: &View) -> FastIndexMap<StepId, Vec<RequestBatch>> {
    let mut batches: FastIndexMap<StepId, Vec<RequestBatch>> = FastIndexMap::default();
    for iteration in &view.iterations.all {
        if iteration.batch.kind.is_some()
            && let Some(step) = view.links.steps.at(iteration.start)
        {
            batches.entry(step).or_default().push(iteration.batch);
        }
    }
    batches
}

/// Returns the kind that the engine gives a step or, failing that, the kind that the recorder
/// gives it. A step whose batches are of several kinds is mixed.
fn batch_kind(batches: &[RequestBatch], recorded: Option<&RecordedStep>) -> Option<BatchKind> {
    let mut engine_kinds = batches.iter().filter_map(|batch| batch.kind);
    if let Some(first) = engine_kinds.next() {
        if engine_kinds.all(|kind| kind == first) {
            return Some(first);
        }
        return Some(BatchKind::Mixed);
    }
    recorded?.kind.as_deref()?.parse().ok()
}

/// Returns a step's requests as the engine counts them or, failing that, as the recorder does.
fn request_count(batches: &[RequestBatch], recorded: Option<&RecordedStep>) -> Option<u64> {
    if let Some(requests) = total(batches.iter().map(|batch| batch.requests())) {
        return Some(requests);
    }
    recorded?.requests
}

/// Returns a step's tokens from the first source that knows them: the engine, the recorder, or the
/// forward passes to which a model's configuration was fitted.
fn token_count(view: &View, step: StepId, batches: &[RequestBatch]) -> Option<u64> {
    if let Some(tokens) = total(batches.iter().map(|batch| batch.tokens())) {
        return Some(tokens);
    }
    let step = &view.links.steps.all[step];
    if let Some(tokens) = view.trace.metadata.recording.tokens_of_step(step.number) {
        return Some(tokens);
    }
    // The passes are in the order of their launch.
    let passes = &view.fit.tokens;
    let first_in_step = passes.partition_point(|&(launched, _)| launched < step.span.start);
    let passes_in_step = passes[first_in_step..]
        .iter()
        .take_while(|&&(launched, _)| launched <= step.span.end);
    total(passes_in_step.map(|&(_, tokens)| Some(tokens)))
}

/// Returns how many of a step's `tokens` are guesses of speculative decoding, if any are.
fn guessed_tokens(batches: &[RequestBatch], tokens: u64) -> Option<u64> {
    let guessed = match batches {
        // The step's tokens may be known from elsewhere, where its only range leaves them out.
        [batch] => batch.with_tokens(tokens).guessed_tokens(),
        _ => total(batches.iter().map(|batch| Some(batch.guessed_tokens())))?,
    };
    (guessed > 0).then_some(guessed.min(tokens))
}

/// Adds counts up. The total is unknown if there are no counts, if one is unknown, or on overflow.
fn total(mut counts: impl Iterator<Item = Option<u64>>) -> Option<u64> {
    let mut total = counts.next()??;
    for count in counts {
        total = total.checked_add(count?)?;
    }
    Some(total)
}

/// Gives steps with equal fingerprints the same letter, in the order in which they are asked for.
#[derive(Default)]
struct Letters {
    /// A step that is not listed has the fingerprint 0.
    fingerprints: FastIndexMap<StepId, u128>,
    /// The position of a fingerprint in this map is the index of its letter.
    seen: FastIndexMap<u64, ()>,
}

impl Letters {
    fn letter_for(&mut self, step: StepId) -> String {
        let fingerprint = self.fingerprints.get(&step).copied().unwrap_or(0);
        let (index, _) = self.seen.insert_full(fingerprint as u64, ());
        letter(index)
    }
}

/// Names the kind at `index`: `A` to `Z`, then `A2` to `Z2`, and so on.
pub(crate) fn letter(index: usize) -> String {
    const ALPHABET_LENGTH: usize = 26;
    let letter = char::from(b'A' + (index % ALPHABET_LENGTH) as u8);
    let round = index / ALPHABET_LENGTH + 1;
    if round == 1 {
        letter.to_string()
    } else {
        format!("{letter}{round}")
    }
}

/// Returns a number for each step that is equal for steps that run the same operators and
/// collectives, whatever their sizes and whichever kernels those sizes choose.
///
/// A fingerprint is a sum of 64-bit hashes, so the order of calls does not matter, and threads can
/// add up their parts separately. The sum has 128 bits so that it cannot overflow.
fn step_fingerprints(view: &View, processor: ProcessorId) -> FastIndexMap<StepId, u128> {
    let mut fingerprints = view.fold_calls(|sums: &mut FastIndexMap<StepId, u128>, _, call| {
        if call.processor == processor
            && let Some(step) = call.step
        {
            *sums.entry(step).or_default() += call_fingerprint(view, call);
        }
    });
    for collective in view.collectives() {
        if let Some(step) = view.links.steps.at(collective.launched) {
            *fingerprints.entry(step).or_default() += mixed_hash(collective.description.kind);
        }
    }
    fingerprints
}

fn call_fingerprint(view: &View, call: &Call) -> u128 {
    let price = view.price(call.price);
    // The name of a kernel that has no operator changes with its sizes, so only what the kernel
    // does counts. Helpers and copies come and go with the sizes too, so they do not count at all.
    if price.is_kernel
        && let Some(facts) = view.kernel_facts(call)
    {
        if facts.role == Some(Role::Helper) || facts.family == Family::DataMovement {
            return 0;
        }
        return mixed_hash((facts.family, facts.role));
    }
    mixed_hash(price.name)
}

/// Hashes twice. One round of FxHash is close to a multiplication, so different sets of small
/// numbers, such as 1 and 4 against 2 and 3, could give equal sums.
fn mixed_hash(value: impl Hash) -> u128 {
    let first_round = FxBuildHasher.hash_one(value);
    u128::from(FxBuildHasher.hash_one(first_round.rotate_left(32)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn letters_start_again_after_z() {
        assert_eq!([0, 25, 26, 53].map(letter), ["A", "Z", "A2", "B3"]);
    }

    #[test]
    fn a_total_needs_every_count() {
        assert_eq!(total([Some(2), Some(3)].into_iter()), Some(5));
        assert_eq!(total([Some(2), None].into_iter()), None);
        assert_eq!(total([Some(u64::MAX), Some(1)].into_iter()), None);
        assert_eq!(total([].into_iter()), None);
    }
}
