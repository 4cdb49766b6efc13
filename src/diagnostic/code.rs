//! The code of every warning and note. `docs/diagnostics.md` is generated from this file: a plain
//! comment inside the enum is a heading, and a variant's doc comment is its text for users.

use crate::vocabulary::vocabulary;

vocabulary! {
    /// What a diagnostic is about. Scripts rely on the names, but not on their order.
    pub(crate) enum Code {
        // What the answer describes
        /// The answer describes only the part of the run that you selected, together with the idle
        /// time that this part causes. The message says how much of the run that is.
        Selected = "selected",
        /// A name given to `whatif` can stand for several things, so the message says what was
        /// scaled and how much time it had. Check that it is what you meant.
        Scaled = "scaled",
        /// No counted operator matches the name that you gave, so the table is empty. The message
        /// gives the nearest names, or the command that lists what you named.
        NothingFound = "nothing_found",
        /// You asked for rows by layer, but nothing with matmuls repeats inside a step, so the
        /// table is empty. Group by module or by name instead.
        NoLayers = "no_layers",
        /// You asked for rows by module, class or source line, but the trace does not say where its
        /// operators were called. Record with `with_stack=True`, or put NVTX ranges around your
        /// modules for Nsight Systems.
        NoStacks = "no_stacks",
        /// Several threads ran forward passes side by side, as under `DataParallel`, so backward
        /// time may be credited to the wrong module or line. Record one process for each GPU.
        BackwardAmbiguous = "backward_ambiguous",

        // Reading the file
        /// The file has invalid JSON, which was repaired while reading. The message gives the first
        /// place, and `rooftrace annotate` writes a valid copy.
        Repaired = "repaired",
        /// The file is cut off. Its whole events are kept, so totals may be too low. Copy or record
        /// it again, and let the profiler finish writing.
        Truncated = "truncated",
        /// The file is an annotated copy that holds only a selected part of a recording, so the
        /// time of all other work reads as idle. Select that part of the whole trace instead.
        PartOfTrace = "part_of_trace",
        /// Some events have no usable start or duration. They are left out, so totals may be too
        /// low. If they are many, record again.
        NoTime = "no_time",
        /// Some CPU events were recorded with a time of 0. Each is placed by its `External id`, or
        /// else left out, so CPU times may be off. If they are many, record again.
        LostTimestamp = "lost_timestamp",
        /// Some events began but never ended, and are taken as 0 µs long, so their time is missing.
        /// End every range before the profiler stops.
        UnpairedBegin = "unpaired_begin",
        /// Some events have a negative duration, and are taken as 0 µs long, so their time is
        /// missing. If they are many, record again.
        NegativeDuration = "negative_duration",
        /// What rooftrace's recorder stored in the trace is of a later version, or damaged. It is
        /// left out, so figures that need it, such as tokens per second, are missing. Upgrade
        /// rooftrace.
        UnreadRecording = "unread_recording",
        /// Some events come from an accelerator other than an NVIDIA or AMD GPU. They are in no
        /// figure, but the annotated trace keeps them.
        UnknownAccelerator = "unknown_accelerator",
        /// The trace holds hardware counters, which are not analysed. Record without them to get
        /// kernels and their times.
        CountersOnly = "counters_only",
        /// The `.nsys-rep` file was converted with `nsys export` in a temporary file. This changes
        /// no figure. Export it to SQLite yourself to save that time on every command.
        Exported = "exported",

        // Gaps in the recording
        /// The profiler lost records: some launches have no kernel, or the GPU's records stop
        /// before the CPU's do. Times and FLOPs are too low. Record fewer steps, and synchronise
        /// before the profiler stops.
        LostRecords = "lost_records",
        /// The start or duration of some kernels was recorded as 0, so the GPU's busy time is too
        /// low. Record again.
        LostKernelTimes = "lost_kernel_times",
        /// For a while the GPU had work waiting but shows none, so it ran something that was not
        /// recorded. That time is left out, and does not count as idle.
        UnrecordedTime = "unrecorded_time",
        /// Some GPU work ran during the recording, but was launched before it began, and is left
        /// out. This is usual when the CPU runs ahead of the GPU, and needs no action.
        BeforeRecording = "before_recording",
        /// No GPU kernels were recorded, so times are the CPU's and no rates are given. If only
        /// some ranks lack kernels, the job's figures mix CPU and GPU times. Record
        /// `ProfilerActivity.CUDA` on every rank.
        NoDeviceWork = "no_device_work",
        /// The trace has the GPU's work, but not the calls that launched it. Every gap of over 5 µs
        /// is taken to be a wait for the CPU, and the CPU's own waits are unknown. Record the CUDA
        /// runtime too.
        NoLaunchCalls = "no_launch_calls",
        /// Launches and syncs show that the GPU's clock was ahead of or behind the CPU's. The GPU's
        /// times are corrected by an estimate of the offset, so you need do nothing.
        GpuClockOffset = "gpu_clock_offset",

        // Steps and warm-up
        /// The trace marks no steps, so they are inferred from the evidence that the message names.
        /// Check that their number is what you expect. To mark them, call the profiler's `step()`.
        StepsInferred = "steps_inferred",
        /// Some work was launched outside any step. It is in the totals but in no step's row, so
        /// the rows add up to less than the run.
        OutsideSteps = "outside_steps",
        /// The recording ended inside a step. The work after the last whole step is left out, and
        /// the figures describe the whole steps.
        UnfinishedStep = "unfinished_step",
        /// A whole process was recorded and no steps repeat in it, so the figures include its
        /// set-up. Put a range named `step` around each step, or select a range with `--range`.
        WholeProcess = "whole_process",
        /// Much of the run went to loading, compiling or setting up, which a warm run does not
        /// repeat. Select the warm part that the message names, or run a few steps before
        /// recording. In a comparison, this code as a note says that the cold steps are already
        /// left out.
        ColdStart = "cold_start",
        /// `torch.compile` compiled during the recording, and that time counts as idle. Warm up
        /// before you record.
        Compiling = "compiling",

        // Shapes and formulas
        /// The trace has no PyTorch operators, so FLOPs and bytes are unknown. Record with the
        /// settings that the message names. For a program without PyTorch, give its kernels' costs
        /// with `--formulas`.
        NoOperators = "no_operators",
        /// The operators were recorded without their shapes, so FLOPs and bytes are unknown. Record
        /// with `record_shapes=True`, or with `--pytorch=autograd-shapes-nvtx` in Nsight Systems.
        /// For a serving engine, give the model's `config.json` with `--model`.
        NoShapes = "no_shapes",
        /// Some operators have shapes but no dtypes, so they have no FLOPs or bytes. Give the dtype
        /// with `--dtype`.
        NoDtypes = "no_dtypes",
        /// NVTX names carry no dtype, so fp32 is assumed for some operators. If they used another
        /// dtype, their bytes and their roofs are wrong. Give the real one with `--dtype`.
        DtypeAssumed = "dtype_assumed",
        /// Kernels take their shapes from the trace given with `--shapes-from`. Their FLOPs and
        /// bytes hold only if both runs had the same model and batch size.
        ShapesBorrowed = "shapes_borrowed",
        /// A formula from `--formulas` matches no counted operator, and no kernel that lacks a
        /// cost, so it has no effect. Compare its name with those in `rooftrace ops --by name`.
        UnusedFormula = "unused_formula",

        // CUDA graphs
        /// CUDA graphs were replayed, but their capture was not recorded, so their kernels have no
        /// shapes, FLOPs or bytes. Profile the capture, or one eager step, with shapes, and pass
        /// that trace with `--shapes-from`. For a serving engine, use `--model`.
        NoCapture = "no_capture",
        /// The kernels of replayed CUDA graphs match a capture, so their shapes are inferred from
        /// the captured operators. You need do nothing.
        CaptureMatched = "capture_matched",
        /// No capture has the same kernels as a replayed graph, or the trace given with
        /// `--shapes-from` matches fewer than half of the kernels. The unmatched kernels have no
        /// shapes, FLOPs or bytes. Record that trace with the same model, batch size and versions.
        CaptureMismatch = "capture_mismatch",
        /// Captures of different shapes have the same kernels as a replayed graph, so the replay
        /// gets no shapes, FLOPs or bytes. Pass only the capture that was replayed.
        CaptureAmbiguous = "capture_ambiguous",
        /// CUDA graphs were recorded without their kernels, so each replay counts as GPU work of an
        /// unknown kind. Record with `nsys profile --cuda-graph-trace=node`.
        OpaqueGraphs = "opaque_graphs",

        // Costs from a model's configuration
        /// The costs of kernels are inferred from the configuration given with `--model`. They hold
        /// only if it describes the model that ran.
        ModelFitted = "model_fitted",
        /// The configuration given with `--model` does not fit the trace's kernels, and gives no
        /// costs. The message says why. Check that it is the configuration of the model that ran.
        ModelMismatch = "model_mismatch",
        /// The configuration fits, but by its sizes every matmul is far slower than usual. The
        /// model may be larger, or split over fewer GPUs, so FLOPs, bytes and MFU are lower bounds.
        /// Check `--model` and `--tensor-parallel`.
        ModelDoubted = "model_doubted",
        /// Some forward passes do not fit the configuration, because they are cut off or belong to
        /// another model. They get no costs from it, so the total FLOPs and bytes are too low.
        PassesUnfitted = "passes_unfitted",
        /// The trace speaks against an option: it records the value itself, so the option has no
        /// effect, or its layers run no collective despite `--tensor-parallel`. Correct the option
        /// that the message names, or leave it out.
        OptionDoubted = "option_doubted",
        /// The trace does not say how many tokens some forward passes had, so those passes have no
        /// costs. Give the number with `--tokens`.
        NoTokens = "no_tokens",
        /// The trace has no context lengths for some forward passes, so their attention has no
        /// FLOPs or bytes. Give the mean length with `--context`, and `--requests` if the message
        /// asks for it. Or record with vLLM's `detailed_trace_annotation` or SGLang's
        /// `detailed_annotations`.
        NoContextLengths = "no_context_lengths",

        // Devices and roofs
        /// The device's peaks are unknown, so there is no MFU, and rates have no roof, the
        /// hardware's limit against which they are judged. Name a device with `--device ID` or
        /// `--device FILE.toml`.
        UnknownDevice = "unknown_device",
        /// You chose the peaks of another device than the one that ran the trace. MFU and shares of
        /// the roof then say nothing about its kernels, and no fixes for kernels are given. Leave
        /// out `--device`.
        DeviceMismatch = "device_mismatch",
        /// The device has no peak for a dtype that the run uses, so some matmuls have no roof. Add
        /// the peak in a device file.
        NoPeak = "no_peak",
        /// Some operators seem to be faster than the hardware allows, because an assumption
        /// overstates their work, or for no known reason. Do not trust their rates. Check the
        /// device, and the formula with `rooftrace explain`.
        AboveRoof = "above_roof",
        /// Some operators are above their roof for a real reason: their data comes from the cache,
        /// or a Winograd or FFT kernel does less than the nominal arithmetic. The figures stand.
        AboveRoofExplained = "above_roof_explained",

        // Tokens and memory
        /// Tokens are counted from the shape of the model's input, so tokens per second include any
        /// padding. If the model was given an attention mask, the message says what share is
        /// padding.
        PaddingCounted = "padding_counted",
        /// The engine decodes speculatively, and the trace does not say how many guesses it keeps.
        /// Tokens per second count one token for each request, and are a lower bound.
        SpeculativeDecoding = "speculative_decoding",
        /// The message says whether tokens per second are one rank's or the whole job's, and how
        /// the ranks were added up. The job's figure needs the folder of all ranks, and is unknown
        /// if the traces do not show how many ranks share a batch.
        JobTokens = "job_tokens",
        /// Weights and optimizer state were allocated before the recording, so their sizes are
        /// inferred from the operators' arguments. To measure them, start recording before the
        /// model is built.
        MemoryInferred = "memory_inferred",
        /// The peak of memory leaves out what was allocated before the recording, such as weights
        /// and optimizer state, so the real peak is higher. To count that too, start recording
        /// before the model is built.
        PeakSinceStart = "peak_since_start",

        // The ranks of a job
        /// The answer describes one rank of the job, which the message names. Choose another with
        /// `--rank`.
        OneRankShown = "one_rank_shown",
        /// The input has fewer ranks than the job had. A missing rank may be the straggler, and a
        /// wait for it counts as transfer. Give the traces of all ranks.
        MissingRanks = "missing_ranks",
        /// A rank's file could not be read and is left out, so the job's figures lack that rank.
        /// The message gives the error. Copy or record the file again.
        UnreadableRank = "unreadable_rank",
        /// A trace does not say which rank it is, so it is left out of the job; a file's name is no
        /// evidence. Open it alone, or start the profiler after `init_process_group`.
        NoRank = "no_rank",
        /// The export of Nsight Systems names no ranks, so its processes are numbered in the order
        /// of their files and GPUs. These numbers may differ from the job's own.
        RankAssumed = "rank_assumed",
        /// Several files have the same rank, so only one is used, and the message names what is
        /// left out. Keep one recording in each folder.
        DuplicateRank = "duplicate_rank",
        /// Some traces belong to another job, or the folder `run2` holds a later recording, and
        /// they are left out. Check that the figures describe the recording that you meant, and
        /// give each recording its own folder.
        OtherJob = "other_job",

        // Collectives
        /// The collectives of a rank do not line up with those of the others, so they are not
        /// matched, and that rank's waiting is unknown. Check that all traces are of the same job
        /// and steps.
        UnmatchedRank = "unmatched_rank",
        /// Some collectives are missing on some ranks, which began or stopped recording at another
        /// step, or lost a kernel. Their figures come only from the ranks that have them, which
        /// `ranks_seen` counts. Record the same steps on every rank.
        PartlyMatched = "partly_matched",
        /// A rank's collectives line up with the others only if its clock is over a second off. If
        /// its trace is from another run, the waits between ranks mean nothing, so check that it is
        /// not.
        ClockOffset = "clock_offset",
        /// No process group is recorded for some collectives, so their bus bandwidths assume the
        /// world size. They are wrong for collectives of a smaller group.
        GroupSizeAssumed = "group_size_assumed",
        /// The export of Nsight Systems lacks the sizes and groups of NCCL's calls, so their
        /// bandwidths are unknown. Export it again with
        /// `nsys export --type sqlite --include-json true`.
        NoPayloads = "no_payloads",

        // Predictions
        /// The trace does not record some waits between streams, so the simulation infers them from
        /// the order and timing of calls. A wrong guess can change the prediction. In PyTorch's
        /// profiler, `enable_cuda_sync_events` records them.
        WaitsInferred = "waits_inferred",
        /// Some collectives could not be compared with all other ranks, so the simulation counts a
        /// wait for a missing rank as transfer. Give the traces of all ranks.
        WaitingUnknown = "waiting_unknown",
        /// The message says whether the simulated CPU times include the profiler's own time. If
        /// they do, the run waits more for the CPU than it would without the profiler, above all
        /// with Python stacks. Record without stacks, or with rooftrace's recorder, which measures
        /// that time.
        HostProfiled = "host_profiled",

        // Comparisons
        /// The two runs are on different devices, so a change may come from the hardware and not
        /// from the code. To judge the code, record both on the same kind of device.
        DifferentDevices = "different_devices",
        /// The two runs describe different selections, so their figures are not of the same work.
        /// Select the same part in both, and save the baseline again if it was saved with another
        /// selection.
        DifferentSelections = "different_selections",
        /// Only the iterations of one kind that the runs of a serving engine share are compared,
        /// and the others are left out. As a warning, it says that the runs share no kind, so their
        /// steps do not compare. Record the same requests in both.
        KindsCompared = "kinds_compared",
        /// Another release saved the baseline, with other definitions of span, idle time and MFU,
        /// so those figures do not compare. Save the baseline again with this release.
        OldDefinitions = "old_definitions",
    }
}
