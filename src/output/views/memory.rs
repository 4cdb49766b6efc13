//! Memory by module, and a checkpointing plan.

use crate::analysis::memory::{Memory, MemoryRow, MemorySample, Plan};
use crate::output::document::{Cell, Document, Table};
use crate::run::Phase;
use crate::units::{bytes, counted, duration, joined, shortened};

pub(crate) fn document(memory: &Memory) -> Document {
    headline(memory).then(
        memory
            .checkpoint
            .as_ref()
            .map_or_else(|| tables(memory), |plan| plan_document(memory, plan)),
    )
}

pub(crate) fn headline(memory: &Memory) -> Document {
    let during = [
        memory.peak_op.as_ref().map(|op| format!("in {op}")),
        memory
            .peak_module
            .as_ref()
            .map(|module| format!("of {}", shortened(module, 70))),
        memory.peak_phase.map(|phase| {
            format!(
                "({phase}{})",
                memory
                    .peak_step
                    .map_or(String::new(), |step| format!(", step {step}"))
            )
        }),
    ];
    let lines = [
        Some(format!("Peak: {} {}", bytes(memory.peak_bytes), joined(during.into_iter().flatten(), " "))),
        Some(format!(
            "Activations: {} at their peak{}",
            bytes(memory.activation_peak_bytes),
            memory.parameter_bytes.map_or(String::new(), |size| format!(" · parameters: {}", bytes(size)))
        )),
        memory.estimated.then(|| {
            "Estimated from shapes, as if every forward output were kept; record with profile_memory=True to \
             measure it."
                .to_owned()
        }),
        memory
            .rows
            .is_empty()
            .then(|| "The trace names no modules; record with with_stack=True to see them.".to_owned()),
    ];
    Document::default().lines(lines.into_iter().flatten())
}

pub(crate) fn tables(memory: &Memory) -> Document {
    let row = |row: &MemoryRow| {
        let name = Cell::text(shortened(row.modules.last().unwrap_or(&row.name), 60))
            .indented(row.depth());
        [
            name,
            Cell::quantity(row.parameter_bytes, "B"),
            Cell::quantity(row.activation_bytes, "B"),
        ]
    };
    let titles = if memory.estimated {
        "module|>parameters|>activations (estimated)"
    } else {
        "module|>parameters|>activations left alive"
    };
    Document::default()
        .table(phase_table(&memory.over_time))
        .table(Table::new(titles, memory.rows.iter().map(row)))
}

/// The fullest moment of each phase.
fn phase_table(samples: &[MemorySample]) -> Table {
    let rows = Phase::ALL.into_iter().filter_map(|stage| {
        let sample = samples
            .iter()
            .filter(|sample| sample.phase == stage)
            .max_by_key(|sample| sample.allocated_bytes)?;
        let [a, b, c, d, e, f] = sample
            .by_kind()
            .map(|bytes| Cell::quantity(Some(bytes).filter(|&bytes| bytes > 0), "B"));
        let totals = [Some(sample.allocated_bytes), sample.reserved_bytes]
            .map(|bytes| Cell::quantity(bytes, "B"));
        let [allocated, reserved] = totals;
        Some([
            Cell::text(stage.name()),
            a,
            b,
            c,
            d,
            e,
            f,
            allocated,
            reserved,
        ])
    });
    Table::new(
        &format!(
            "at its fullest|>{}|>allocated|>reserved",
            MemorySample::KINDS.join("|>")
        ),
        rows,
    )
    .compact()
}

fn plan_document(memory: &Memory, plan: &Plan) -> Document {
    let missed = plan
        .budget_bytes
        .filter(|_| plan.fits_budget == Some(false))
        .map(|budget| format!("No plan fits {}; this one needs the least.", bytes(budget)));
    if plan.segments.is_empty() {
        let why = if plan.fits_budget == Some(true) {
            "The activations fit the budget as they are.".to_owned()
        } else {
            format!(
                "Checkpointing among these {} would not lower the peak.",
                counted(plan.blocks, "block")
            )
        };
        return Document::default().lines([why].into_iter().chain(missed));
    }
    let rows = plan.segments.iter().map(|segment| {
        let names = segment.own_names.iter().map(String::as_str);
        let names = match names.collect::<Vec<_>>()[..] {
            ref all @ [first, _, _, _, .., last] => {
                format!("{first} to {last} ({})", counted(all.len(), "block"))
            }
            ref few => few.join(", "),
        };
        [
            Cell::text(names),
            Cell::quantity(segment.activation_bytes, "B"),
            Cell::time(segment.forward_us),
        ]
    });
    let outcome = format!(
        "Predicted: activations peak at {} instead of {}, all memory at {}, for {} more a step.",
        bytes(plan.predicted_activation_peak_bytes),
        bytes(memory.activation_peak_bytes),
        bytes(plan.predicted_peak_bytes),
        duration(plan.added_us)
    );
    Document::default()
        .lines([format!(
            "Of {}, wrap each row in one torch.utils.checkpoint call, with use_reentrant=False:",
            counted(plan.blocks, "block")
        )])
        .table(Table::new("modules|>activations|>forward time", rows))
        .lines([outcome].into_iter().chain(missed))
}
