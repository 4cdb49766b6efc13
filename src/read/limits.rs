//! The limits past which a trace is refused. `docs/inputs.md` states each of them.

/// The largest event, and the most metadata on either side of the events.
pub(super) const MAX_EVENT_BYTES: usize = 64_000_000;

/// The most values in one event. A fused optimizer step over 10,000 tensors has about 200,000.
pub(super) const MAX_EVENT_VALUES: usize = 4_000_000;

/// The most values in the metadata on either side of the events. The recorder stores four for each
/// module.
pub(super) const MAX_METADATA_VALUES: usize = 1_000_000;

/// The longest trace, which is about two billion events. Events that are not analysed take no
/// memory, so only this limit ends an endless stream of them.
pub(super) const MAX_TRACE_BYTES: u64 = 500_000_000_000;

/// The most GPUs, and the most process groups, that a trace may list. An entry is found by
/// searching its list, so the lists must stay short.
pub(super) const MAX_LISTED: usize = 4096;

/// The most ranks in a job. It is far beyond any cluster, and small enough to multiply a tensor's
/// size by.
pub(super) const MAX_WORLD_SIZE: u64 = 1 << 24;

/// How deep JSON values may nest.
pub(super) const MAX_DEPTH: usize = 128;

/// The most dimensions of a tensor.
pub(super) const MAX_TENSOR_RANK: usize = 64;

/// While the durations of all events add up to no more than this, no later sum can overflow.
pub(super) const MAX_TOTAL_DURATION_NS: i64 = i64::MAX / 4;
