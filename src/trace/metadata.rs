//! What a trace says about itself, outside its events.

/// One GPU, as the trace's `deviceProperties` describe it.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct DeviceProperties {
    pub id: Option<u64>,
    pub name: String,
    pub memory_bytes: Option<u64>,
    /// The compute capability, major and minor.
    pub version: Option<(u64, u64)>,
    pub sm_count: Option<u64>,
    pub warp_size: Option<u64>,
    /// How many threads one SM can hold at once. The next two fields are also for one SM.
    pub sm_threads: Option<u64>,
    pub sm_registers: Option<u64>,
    pub sm_shared_memory_bytes: Option<u64>,
}

impl DeviceProperties {
    /// The properties of the GPU with this number. AMD's kernels carry numbers that are no index
    /// into the list, so where all listed GPUs are alike, the first stands for any number.
    pub fn among(listed: &[Self], gpu: i32) -> Option<&Self> {
        let id = u64::try_from(gpu).ok();
        if let Some(properties) = listed.iter().find(|properties| properties.id == id) {
            return Some(properties);
        }
        let first = listed.first()?;
        let are_all_alike = listed
            .iter()
            .all(|other| other.name == first.name && other.sm_count == first.sm_count);
        are_all_alike.then_some(first)
    }
}

/// A set of ranks that run collectives together.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ProcessGroup {
    pub name: String,
    /// What the framework calls the group, such as `mesh_tp`.
    pub description: String,
    pub size: Option<u64>,
    pub ranks: Option<super::RankList>,
}

/// The facts about a trace's devices, job and recording.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Metadata {
    pub devices: Vec<DeviceProperties>,
    /// What to add to an event's time to get wall time.
    pub base_time_ns: Option<i64>,
    pub rank: Option<u64>,
    pub world_size: Option<u64>,
    pub groups: Vec<ProcessGroup>,
    /// Empty unless rooftrace recorded the trace. A recording that cannot be read has the highest
    /// version.
    pub recording: std::sync::Arc<super::Recording>,
    pub has_python_stacks: bool,
    /// The trace holds work of an accelerator that is not analysed.
    pub has_foreign_device: bool,
    /// Some operators have dims but no dtypes.
    pub has_untyped_inputs: bool,
    /// How many operators of an export were given fp32 for want of a dtype. Its conversion keeps this.
    pub assumed_dtypes_of_export: usize,
    pub profiler: super::Profiler,
    /// The file names no rank, although its format never does so by itself. Any rank is a count.
    pub is_rank_assumed: bool,
    /// The program shows no sign of PyTorch, so advice about PyTorch is of no use to it.
    pub is_other_program: bool,
}

impl Metadata {
    pub fn group(&self, name: Option<&str>) -> Option<&ProcessGroup> {
        self.groups.iter().find(|group| Some(&*group.name) == name)
    }

    pub fn properties_of(&self, gpu: i32) -> Option<&DeviceProperties> {
        DeviceProperties::among(&self.devices, gpu)
    }

    /// Nanoseconds since 1970, where the trace has a base or counts from the epoch itself.
    pub fn wall_time(&self, time: i64) -> Option<i64> {
        /// A time before this date is taken to count from something other than 1970.
        const YEAR_2010_NS: i64 = 1_262_304_000_000_000_000;
        let wall = if time >= YEAR_2010_NS {
            time
        } else {
            time.saturating_add(self.base_time_ns?)
        };
        (wall >= YEAR_2010_NS).then_some(wall)
    }
}
