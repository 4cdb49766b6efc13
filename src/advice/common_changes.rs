//! The changes to a PyTorch program that several rules recommend.

use super::change::Change;
use super::evidence::{Evidence, Framework, InUse, sync_in_words};
use super::rule::Effect;
use crate::run::dependencies::Activity;
use crate::units::counted;

/// What capturing a series of launches as one CUDA graph does.
pub(super) const GRAPH_EFFECTS: &[Effect] = &[
    Effect::Removes(Activity::Capturable),
    Effect::ClosesKernelGaps,
];

/// For what happens only in the first steps.
pub(super) fn warm_up(evidence: &Evidence) -> Change {
    match evidence.engine {
        Some(_) => Change::none("Send a few requests of the same kind before recording."),
        None => Change::none(format!(
            "Only the first steps take this time. Run a few steps before recording, as with {}.",
            evidence.view.trace.metadata.setting_for_warm_up()
        )),
    }
}

/// For operators that a compiler would fuse.
pub(super) fn compile(in_use: InUse) -> Change {
    if !in_use.can_compile {
        return Change::uncertain(
            "Call a fused kernel",
            "torch.compile does not support this GPU, so call a fused kernel for this part.",
        );
    }
    if in_use.compiles {
        return Change::new(
            "Compile the remaining parts",
            "This runs outside the compiled graphs. Compile it too; TORCH_LOGS=graph_breaks shows \
             what ends a graph.",
        )
        .with_code(&["@torch.compile", "def the_function(...):"]);
    }
    Change::new(
        "Compile the model",
        "Use model = torch.compile(model), which fuses such operators.",
    )
    .with_code(&["model = torch.compile(model)"])
    .or_set(in_use, Framework::Trainer, "torch_compile=True")
}

/// For an optimizer that runs many operators.
pub(super) fn fuse_optimizer(in_use: InUse) -> Change {
    Change::new(
        "Fuse the optimizer",
        "Pass fused=True to the optimizer or, if it has no such option, compile \
         its step.",
    )
    .with_code(&["optimizer = torch.optim.AdamW(model.parameters(), ..., fused=True)"])
    .or_set(in_use, Framework::Trainer, "optim=\"adamw_torch_fused\"")
}

/// For launches that the host makes too slowly.
pub(super) fn cuda_graphs(evidence: &Evidence) -> Change {
    const TITLE: &str = "Use CUDA graphs";
    const REDUCE_OVERHEAD: &str = "model = torch.compile(model, mode=\"reduce-overhead\")";
    const WHOLE_STEP: &[&str] = &[
        "graph = torch.cuda.CUDAGraph()",
        "with torch.cuda.graph(graph):  # After a few steps of warm-up.",
        "    step(static_batch)",
        "for batch in loader:",
        "    static_batch.copy_(batch)",
        "    graph.replay()",
    ];

    let in_use = evidence.in_use;
    let change = if in_use.compiles && in_use.replays_graphs {
        Change::uncertain(
            "Capture more of the step",
            "Some compiled regions replay CUDA graphs already. Compile the code between them too; \
             TORCH_LOGS=perf_hints says why a region was not captured.",
        )
    } else if in_use.compiles {
        Change::new(
            TITLE,
            "Pass mode=\"reduce-overhead\" to torch.compile. Shapes must repeat from \
             step to step.",
        )
        .with_code(&[REDUCE_OVERHEAD])
        .or_set(
            in_use,
            Framework::Trainer,
            "torch_compile_mode=\"reduce-overhead\"",
        )
    } else if in_use.replays_graphs {
        Change::new(
            TITLE,
            "Only a part of the step is a CUDA graph. Capture the whole step with \
             torch.cuda.graph.",
        )
        .with_code(WHOLE_STEP)
    } else if in_use.can_compile {
        Change::new(
            TITLE,
            "Capture the step with torch.cuda.graph, or use torch.compile with \
             mode=\"reduce-overhead\". Shapes must repeat from step to step.",
        )
        .with_code(WHOLE_STEP)
    } else {
        Change::new(
            TITLE,
            "Capture the step with torch.cuda.graph. Shapes must repeat from step to \
             step.",
        )
        .with_code(WHOLE_STEP)
    };
    let change = change.simulated_as(GRAPH_EFFECTS);
    let Some((count, example)) = evidence.syncs_inside_steps() else {
        return change;
    };
    let change = change.and(&format!(
        "No graph can span a sync, so capture the parts between them: a step has {}, {} {}.",
        counted(count, "sync"),
        if count == 1 { "which is" } else { "such as" },
        sync_in_words(example)
    ));
    if in_use.compiles {
        return change;
    }
    change.with_code(&[
        "# For each part of the model that has no sync inside:",
        "model.part = torch.cuda.make_graphed_callables(model.part, \
         (sample_input,))",
    ])
}
