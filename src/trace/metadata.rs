//! What a trace says about itself, outside its events.

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct DeviceProperties {
    pub id: Option<u64>,
    pub name: String,
    pub memory_bytes: Option<u64>,
    pub version: Option<(u64, u64)>,
    pub sm_count: Option<u64>,
    pub warp_size: Option<u64>,
    /// What one SM can hold at once.
    pub sm_threads: Option<u64>,
    pub sm_registers: Option<u64>,
    pub sm_shared_memory_bytes: Option<u64>,
}

impl DeviceProperties {
    pub fn among(listed: &[Self], gpu: i32) -> Option<&Self> {
        let own = listed
            .iter()
            .find(|properties| properties.id == u64::try_from(gpu).ok());
        let is_like_all = |first: &&Self| {
            listed
                .iter()
                .all(|other| (&other.name, other.sm_count) == (&first.name, first.sm_count))
        };
        // AMD's kernels carry numbers that are no index into the list.
        own.or_else(|| listed.first().filter(is_like_all))
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ProcessGroup {
    pub name: String,
    pub description: String,
    pub size: Option<u64>,
    pub ranks: Option<super::RankList>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Metadata {
    pub devices: Vec<DeviceProperties>,
    /// What to add to an event's time to get wall time.
    pub base_time_ns: Option<i64>,
    pub rank: Option<u64>,
    pub world_size: Option<u64>,
    pub groups: Vec<ProcessGroup>,
    /// Empty unless rooftrace recorded the trace. One that cannot be read has the highest version.
    pub recording: std::sync::Arc<super::Recording>,
    pub has_python_stacks: bool,
    /// The trace holds work of an accelerator that is not analysed.
    pub has_foreign_device: bool,
    /// Some operators have dims but no dtypes.
    pub has_untyped_inputs: bool,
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
        const YEAR_2010_NS: i64 = 1_262_304_000_000_000_000;
        let wall = if time >= YEAR_2010_NS {
            time
        } else {
            time.saturating_add(self.base_time_ns?)
        };
        (wall >= YEAR_2010_NS).then_some(wall)
    }
}
