//! Everything that the rest of the program can ask about a name.

/// A name may have several. Each is meant for one kind of event, and says nothing about the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tag {
    // Calls of the runtime or driver.
    /// Of a kernel, a graph or a host function.
    Launch,
    KernelLaunch,
    /// A launch, or a call that starts a copy or a memset.
    WorkCall,
    GraphLaunch,
    CaptureBegin,
    CaptureEnd,
    /// The host waits for the device.
    SyncCall,
    DeviceSync,
    /// It asks whether work has ended.
    QueryCall,
    /// One stream is told to wait for an event of another.
    StreamWaitCall,
    EventRecord,
    /// A synchronising call that also does the copying.
    BlockingCopy,
    /// The host waits for an event.
    EventSync,
    DriverAllocation,
    /// It allocates or frees pinned memory of the host.
    PinnedAllocation,
    /// It frees memory, and first waits for the GPU.
    DriverRelease,
    /// It gives memory back in any way.
    MemoryRelease,
    CodeLoading,
    /// It runs, copies or waits for nothing, so it is slow only while a context or library is set
    /// up.
    SetUpCall,
    /// A process makes it once, before it first uses the GPU.
    ProcessStart,

    // The profiler's overhead records.
    LoadingOverhead,
    /// The launch queue is full, which is no cost of profiling.
    BackPressure,

    // Copies.
    /// It leaves its device.
    Transfer,
    /// It goes from the host to a device.
    Upload,
    PageableCopy,

    // Kernels.
    CommunicationKernel,
    /// It stands for a whole replay of a graph, whose kernels were not recorded.
    OpaqueGraph,
    /// PyTorch launched it, whether or not its operators were recorded.
    PyTorchKernel,
    /// All kernels of its library communicate.
    OfCommunicationLibrary,
    /// It is NCCL's, or of a library made from it, so its name may not be that of the collective
    /// that it runs.
    NcclKernel,
    /// It sends tokens to the ranks that hold their experts, or back.
    ExpertExchangeKernel,
    /// It sends or receives without waiting for the other ranks' kernels.
    OneSidedKernel,
    MatmulKernel,
    /// Of cuBLAS or Tensile, whose two operands are of one type.
    BlasKernel,
    /// A matmul on Tensor Cores that loads its rows one or two elements at a time.
    MisalignedKernel,
    /// The backward pass of indexing with a tensor.
    IndexBackwardKernel,
    AttentionKernel,
    /// The main kernel of a linear-attention layer, which updates a state and keeps no cache.
    LinearAttentionKernel,
    SlidingWindowKernel,
    ElementwiseKernel,
    /// It only prepares a matmul's operands.
    LayoutKernel,
    /// On fp32 inputs, it uses the TF32 units.
    Tf32Kernel,
    /// A convolution by Winograd's method or an FFT, which does less than the nominal arithmetic.
    FastConvolutionKernel,
    BackwardKernel,
    ActivationKernel,
    SortKernel,
    ScatterKernel,
    /// It stores new tokens' keys and values.
    CacheWriteKernel,
    Fp8CacheWrite,
    /// The first axis of its grid counts the batch's tokens.
    BlockForEachToken,

    // Kernels that torch.compile generates, and their operators.
    Generated,
    /// Unlike a hand-written kernel whose name begins alike.
    InductorKernel,
    GeneratedPointwise,
    GeneratedOverLists,
    GeneratedNorm,
    /// It only copies or casts.
    GeneratedCopy,
    Template,
    MatmulTemplate,
    AttentionTemplate,

    // Operators.
    /// One of PyTorch's own.
    Aten,
    /// It is an operator's name and no range's, in formats that file both together.
    OperatorName,
    /// The autograd engine runs one node.
    EngineNode,
    /// By its name alone, for sources that record nothing else.
    BackwardFunction,
    /// Either of those two.
    InBackwardPass,
    SaysBackward,
    /// One of PyTorch's own nodes of autograd, and no `autograd.Function` of a library or a user.
    BuiltInNode,
    /// It only holds or routes other operators.
    AutogradPlumbing,
    /// The operator around it was handed to Python, which may or may not run it.
    PythonSubclass,
    PythonDispatchMode,
    /// These work out a result's shape for tensors that hold no data.
    MetaReference,
    MetaAllocation,
    /// One after the other, these make a fake tensor.
    Allocation,
    Detach,
    AccumulateGrad,
    FusedOptimizer,
    OverLists,
    Softmax,
    BatchedMatmul,
    /// A part of cross-entropy.
    TokenLoss,
    BatchNorm,
    TransposedConvolution,
    StridedView,
    Reshape,
    TopK,
    /// It hands one value of a tensor to Python.
    ScalarRead,
    /// The size of its result depends on the values of its input.
    DataDependentSize,
    /// It copies a tensor, and does nothing else.
    PlainCopy,
    Fill,
    NanCheck,
    /// A pooled lookup in an embedding table, as recommenders make.
    EmbeddingBag,
    /// A convolution that cuDNN or MIOpen runs.
    LibraryConvolution,
    /// A convolution that PyTorch runs without such a library.
    FallbackConvolution,
    /// `scaled_dot_product_attention` runs as separate operators.
    MathAttention,
    /// It makes a gradient for every row of an embedding table.
    DenseEmbeddingBackward,
    /// DDP packs a model's buffers into one tensor, or unpacks them.
    BufferPacking,
    /// Anything else that DDP may run while it broadcasts buffers.
    BufferCopy,
    /// A model does this once for each pass, and never for each layer.
    TokenLookup,
    TokenLookupBackward,
    /// A linear layer, whose second tensor is its weight.
    Linear,
    /// Of a library, such as `vllm::fused_add_rms_norm`, or of PyTorch itself.
    LibraryOp,
    /// It takes tensors that have no strides, and yet are dense.
    TakesOpaqueLayout,
    /// A stage of torch.compile's own work.
    Compilation,
    /// It runs a compiled graph.
    CompiledGraph,
    /// A compiled graph or one of its kernels. Either shows that the program uses `torch.compile`.
    CompiledCode,
    /// It runs the backward pass of a compiled graph.
    CompiledBackward,
    /// An operator, range or frame that only guards or wraps compiled code.
    CompileRuntime,
    /// An `autograd.Function` or a tensor subclass, whose body is Python.
    PythonOperator,

    // Operators that communicate.
    CommunicationOp,
    /// It carries the description of the collective around it.
    CollectiveRecord,
    ProcessGroupCall,
    PointToPointCall,
    UnevenAllToAll,
    /// In the namespace of a library that has collectives of its own.
    BypassNamespace,
    /// It runs a collective without NCCL, and does nothing else.
    BypassOp,
    /// Of a serving engine, which may wrap a collective.
    EngineOp,

    // Ranges.
    /// Known to be a range, even in formats that file it among the operators.
    KnownRange,
    /// PyTorch marked it, and it stands for no part of the model.
    FrameworkRange,
    StepMarker,
    /// By its name, the user may have put it around each step.
    UserStep,
    /// By its name, the user has put it around the backward pass.
    UserBackward,
    NcclRange,
    /// NCCL makes, splits or ends a communicator.
    CommunicatorLifetime,
    CommunicatorCreation,
    GlooRange,
    /// FSDP gathers, reduces or frees parameters.
    ShardingRange,
    /// DDP runs a forward pass, and first broadcasts the buffers.
    ReplicatedForward,
    /// It hands the reduced gradients back, after the last node of a backward pass.
    GradientReducer,
    /// DDP searches for parameters that the forward pass did not use.
    UnusedSearch,
    DataParallelForward,
    ZeroGradRange,
    OptimizerRange,
    OptimizerStep,
    DataLoading,
    LoaderWithWorkers,
    /// One pass of a serving engine over a batch.
    EngineIteration,

    // Any event that shows a serving engine.
    OfVllm,
    OfSglang,
    // Any event that shows a training framework.
    OfTrainer,
    OfLightning,
    OfDeepSpeed,

    // Python frames.
    BuiltinFrame,
    ModuleFrame,
    ForwardFunction,
    TorchFrame,
    /// A kernel is compiled or tuned.
    CompilerFrame,
    /// A serving engine picks the next tokens.
    SamplerFrame,
    GarbageCollection,
    /// The program itself calls `gc.collect`.
    ExplicitCollection,
    /// PyTorch gives its cached memory back to the driver.
    EmptyCache,
    /// The data loader starts or stops its worker processes.
    WorkerControl,
    WorkerStart,
    /// `torch.tensor` or `torch.as_tensor`.
    TensorConstructor,
    /// Anomaly detection saves the Python stack.
    TracebackFrame,
    /// The profiler starts, stops or goes on to its next step.
    ProfilerFrame,
    /// A function that may block without the GIL: a built-in one, or one that is named for waiting.
    BlockingFrame,
    /// Outside PyTorch, Triton, Python's own library and generated code.
    UserFrame,
}
