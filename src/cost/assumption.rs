//! What a cost can rest on besides the trace. A cost with any assumption is reported as inferred
//! rather than exact. The messages are shown to users; in them, "it" is the operator.

#[derive(Clone, Debug, PartialEq, Eq, Hash, thiserror::Error)]
pub(crate) enum Assumption {
    #[error("the trace records no dtypes, so fp32 is assumed")]
    Fp32,
    #[error(
        "the trace records no dtypes; all its tensors are taken to have the one in its kernel's name"
    )]
    DtypeOfKernel,
    #[error("only a part of the call is selected, which gets a share of its cost by time")]
    PartOfCall,
    #[error("neither its formula nor the trace gives a dtype, so fp32 is assumed; add `dtype`")]
    FormulaInFp32,
    #[error("its arguments fit no version that is known; they are read as those of the closest")]
    ClosestSchema,
    #[error("{0} is not recorded; its default is assumed")]
    DefaultOf(&'static str),
    #[error(
        "this call recorded no shapes; these are from a captured or recorded call with the same kernels"
    )]
    CapturedShapes,
    #[error("tensor lists record no dtype; it is taken from the operators nearby, or else fp32")]
    ListDtype,
    #[error(
        "its lists record no shapes; they are taken to hold every gradient that the last backward pass accumulated, \
         unsharded"
    )]
    ListsHoldAllGradients,
    #[error("the offsets are not recorded; every row and group is taken to be in use")]
    AllGroupsInUse,
    #[error(
        "the packed sequences' lengths are not recorded; one is taken at the maximum and the rest as equal, which is \
         the least work possible"
    )]
    PackedLengths,
    #[error("how much of each sequence is in use is not recorded; all of it is counted")]
    WholeSequences,
    #[error("is_causal is not recorded; every pair is counted")]
    NotCausal,
    #[error("a window is not recorded; none is assumed")]
    NoWindow,
    #[error(
        "every layer is charged the whole context; one with a sliding window does less, and can show above the roof"
    )]
    WholeContext,
    #[error("the annotation gives no key lengths; nothing is taken to be cached")]
    NothingCached,
    #[error("routing is not recorded; even routing uses {active} of {experts} experts")]
    EvenRouting { active: u64, experts: u64 },
    #[error("the weights are taken to hold two 4-bit values a byte")]
    PackedWeights,
    #[error(
        "whether it quantises the activations is not known; they are taken to keep their precision"
    )]
    ActivationsNotQuantised,
    #[error(
        "stride and padding are not recorded; the output's shape is that of its gradient, or of the next operator's \
         input"
    )]
    StrideFromOutput,
    #[error(
        "the window is not recorded; the output's shape is that of its gradient, or of the next operator's input"
    )]
    WindowFromOutput,
    #[error("output_mask is not recorded; both gradients are counted")]
    BothGradients,
    #[error("the training flag is not recorded; training is assumed")]
    Training,
    #[error("the reduced dims are not recorded; the output is taken as one element")]
    ReducesToOne,
    #[error("the size of its result is not recorded, and is left out")]
    ResultLeftOut,
    #[error("the dim is not recorded; 0 is assumed")]
    FirstDim,
    #[error(
        "the indices are not recorded; their shape is that of the views made inside the operator"
    )]
    IndicesFromViews,
    #[error(
        "a generated kernel's code is not recorded; each tensor argument is taken to move once"
    )]
    ArgumentsMoveOnce,
    #[error("a template's code is not recorded; it is taken to be a matmul of its two matrices")]
    TemplateIsMatmul,
    #[error("the block mask is not recorded; Inductor's count is that of every pair")]
    NoBlockMask,
    #[error("how often it iterates depends on the data; a typical count is assumed")]
    TypicalIterations,
    #[error("the driver is not recorded; a QR factorisation is assumed")]
    SolvedByQr,
    #[error(
        "its packed weights are not recorded; their shape follows from the result that it allocates"
    )]
    WeightsFromResult,
    #[error(
        "the indices' values are not recorded; they are taken to name distinct rows of the tables' mean width, with \
         results in fp32, pooled unless the trace says otherwise"
    )]
    EvenTables,
    #[error(
        "whether it first gathers its input from other ranks is not known; only the rows passed in are counted"
    )]
    InputNotGathered,
    #[error("the tensors that it saved are not recorded; they are taken to be like its gradient")]
    SavedLikeGradient,
    #[error(
        "the sequences' lengths are not recorded; every page in its list is taken to be in use, and full"
    )]
    AllPagesInUse,
    #[error(
        "only the sums of the requests' lengths are recorded; under a window or in chunks, each is taken to have their mean"
    )]
    MeanLengths,
    #[error("the sequences' lengths are not recorded; they are those of the iteration's range")]
    LengthsOfIteration,
    #[error("its sizes are from the model's configuration, by its place in the layer; {0}")]
    Configured(String),
    /// The `assumes` text of an entry in a user's formula file.
    #[error("{0}")]
    Stated(String),
}

impl Assumption {
    /// Whether the true FLOPs can only be as many or more.
    pub fn can_only_understate(&self) -> bool {
        matches!(
            self,
            Self::PackedLengths | Self::NothingCached | Self::InputNotGathered
        )
    }

    /// Whether the true FLOPs can only be as many or fewer.
    pub fn can_only_overstate(&self) -> bool {
        use Assumption::*;
        matches!(
            self,
            AllGroupsInUse
                | AllPagesInUse
                | BothGradients
                | NoBlockMask
                | NotCausal
                | NoWindow
                | WholeContext
                | WholeSequences
        )
    }

    /// Whether the lengths of the sequences that attention ran over are in doubt.
    pub fn is_about_lengths(&self) -> bool {
        use Assumption::*;
        matches!(
            self,
            MeanLengths
                | PackedLengths
                | WholeSequences
                | WholeContext
                | NothingCached
                | AllPagesInUse
        )
    }
}
