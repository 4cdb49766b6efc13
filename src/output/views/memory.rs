//! The screen of `memory`: the peak, and then memory by phase and module, or a checkpointing plan.

use crate::analysis::memory::{Memory, MemorySample, Plan};
use crate::output::document::{Cell, Document, Table, TableBuilder};
use crate::run::Phase;
use crate::units::{bytes, counted, duration, shortened};

/// A segment with more blocks than this is named by its first and its last.
const MAX_NAMED_BLOCKS: usize = 4;

pub(crate) fn document(memory: &Memory) -> Document {
    let body = match &memory.checkpoint {
        Some(plan) => plan_document(memory, plan),
        None => tables(memory),
    };
    headline(memory).followed_by(body)
}

pub(crate) fn headline(memory: &Memory) -> Document {
    let peak_sign = if memory.peak_bytes_is_lower_bound {
        "≥"
    } else {
        ""
    };
    let peak = format!(
        "Peak: {peak_sign}{} {}",
        bytes(memory.peak_bytes),
        where_peak_is(memory)
    );
    let mut activations = format!(
        "Activations: {} at their peak",
        bytes(memory.activation_peak_bytes)
    );
    if let Some(parameter_bytes) = memory.parameter_bytes {
        let sign = if memory.parameter_bytes_is_upper_bound {
            "≤"
        } else {
            ""
        };
        activations += &format!(" · parameters: {sign}{}", bytes(parameter_bytes));
    }

    let mut lines = vec![peak.as_str(), activations.as_str()];
    if memory.estimated {
        lines.push(
            "Estimated from shapes, as if every forward output were kept; record with \
             profile_memory=True to measure it.",
        );
    }
    if memory.parameter_bytes_is_upper_bound {
        lines.push(
            "The head has the embedding's shape and may share its weight, which then counts twice; \
             rooftrace's recorder stores the exact sizes.",
        );
    }
    if memory.rows.is_empty() {
        lines.push("The trace names no modules; record with with_stack=True to see them.");
    }
    Document::default().lines(lines)
}

/// Such as `in aten::mm of model.lm_head (backward, step 3)`.
fn where_peak_is(memory: &Memory) -> String {
    let mut parts = Vec::new();
    if let Some(operator) = &memory.peak_op {
        parts.push(format!("in {operator}"));
    }
    if let Some(module) = &memory.peak_module {
        parts.push(format!("of {}", shortened(module, 70)));
    }
    if let Some(phase) = memory.peak_phase {
        parts.push(match memory.peak_step {
            Some(step) => format!("({phase}, step {step})"),
            None => format!("({phase})"),
        });
    }
    parts.join(" ")
}

pub(crate) fn tables(memory: &Memory) -> Document {
    Document::default()
        .table(phase_table(&memory.over_time))
        .table(module_table(memory))
}

/// The fullest moment of each phase.
fn phase_table(samples: &[MemorySample]) -> Table {
    let fullest_samples = Phase::ALL.into_iter().filter_map(|phase| {
        let in_phase = samples.iter().filter(|sample| sample.phase == phase);
        in_phase.max_by_key(|sample| sample.allocated_bytes)
    });
    let mut table = TableBuilder::new(fullest_samples);
    table.text("at its fullest", |sample| sample.phase);
    for (kind, title) in MemorySample::KINDS.into_iter().enumerate() {
        table.number(title, |sample| match sample.by_kind()[kind] {
            0 => Cell::quantity(None, "B"),
            bytes => Cell::quantity(bytes, "B"),
        });
    }
    table.number("allocated", |sample| {
        Cell::quantity(sample.allocated_bytes, "B")
    });
    table.number("reserved", |sample| {
        Cell::quantity(sample.reserved_bytes, "B")
    });
    table.build().compact()
}

fn module_table(memory: &Memory) -> Table {
    let activations_title = if memory.estimated {
        "activations (estimated)"
    } else {
        "activations left alive"
    };
    let mut table = TableBuilder::new(&memory.rows);
    table.text("module", |row| {
        let name = row.modules.last().unwrap_or(&row.name);
        Cell::text(shortened(name, 60)).indented(row.depth())
    });
    table.number("parameters", |row| Cell::quantity(row.parameter_bytes, "B"));
    table.number(activations_title, |row| {
        Cell::quantity(row.activation_bytes, "B")
    });
    table.build()
}

fn plan_document(memory: &Memory, plan: &Plan) -> Document {
    let blocks = counted(plan.blocks, "block");
    let mut document = Document::default();
    let mut outcome = Vec::new();
    if !plan.segments.is_empty() {
        let instruction = format!(
            "Of {blocks}, wrap each row in one torch.utils.checkpoint call, with \
             use_reentrant=False:"
        );
        document = document.lines([instruction]).table(segment_table(plan));
        outcome.push(format!(
            "Predicted: activations peak at {} instead of {}, all memory at {}, for {} more a step.",
            bytes(plan.predicted_activation_peak_bytes),
            bytes(memory.activation_peak_bytes),
            bytes(plan.predicted_peak_bytes),
            duration(plan.added_us)
        ));
    } else if plan.fits_budget == Some(true) {
        outcome.push("The activations fit the budget as they are.".to_owned());
    } else {
        outcome.push(format!(
            "Checkpointing among these {blocks} would not lower the peak."
        ));
    }

    if let Some(budget) = plan.budget_bytes
        && plan.fits_budget == Some(false)
    {
        outcome.push(format!(
            "No plan fits {}; this one needs the least.",
            bytes(budget)
        ));
    }
    document.lines(outcome)
}

fn segment_table(plan: &Plan) -> Table {
    let mut table = TableBuilder::new(&plan.segments);
    table.text("modules", |segment| blocks_in_words(&segment.own_names));
    table.number("activations", |segment| {
        Cell::quantity(segment.activation_bytes, "B")
    });
    table.number("forward time", |segment| Cell::time(segment.forward_us));
    table.build()
}

fn blocks_in_words(names: &[String]) -> String {
    match names {
        [first, .., last] if names.len() > MAX_NAMED_BLOCKS => {
            format!("{first} to {last} ({})", counted(names.len(), "block"))
        }
        _ => names.join(", "),
    }
}
