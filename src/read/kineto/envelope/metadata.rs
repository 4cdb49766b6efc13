//! Reads the top-level members that describe the run: its GPUs, its clock, its place in a job, and
//! what our recorder stored.
//!
//! Exporters differ in their keys and in whether they quote numbers. A value that cannot be read is
//! taken as missing.

use super::{Members, stored_config};
use crate::read::kineto::decode::whole_list;
use crate::read::kineto::write::SOURCE_KEY;
use crate::read::limits::{MAX_LISTED, MAX_WORLD_SIZE};
use crate::read::problem::Problem;
use crate::trace::{DeviceProperties, Metadata, ProcessGroup, Profiler, RankList, Recording};
use crate::units::joined;
use serde::Deserialize;
use serde_json::Value;

/// The version given to a recording that cannot be read. It is later than any real version, so the
/// user gets the warning about a recording that was not used.
const UNREADABLE_VERSION: u64 = u64::MAX;

/// Sets the parts of `metadata` that the profiler's own members give, and leaves the rest as it is.
pub(super) fn read_members(members: &Members, metadata: &mut Metadata) -> Result<(), Problem> {
    let devices = members
        .get("deviceProperties")
        .or(members.get("computeProperties"));
    if let Some(Value::Array(devices)) = devices {
        metadata.devices = read_list(devices, "GPUs", device)?;
    }
    if let Some(base) = members.get("baseTimeNanoseconds") {
        metadata.base_time_ns = unsigned(base).and_then(|base| base.try_into().ok());
    }
    if let Some(source) = members.get(SOURCE_KEY)
        && source["profiler"] == "nsight"
    {
        metadata.profiler = Profiler::Nsight;
        metadata.is_other_program = source["is_other_program"] == true;
        metadata.assumed_dtypes_of_export =
            unsigned(&source["assumed_dtypes"]).unwrap_or(0) as usize;
    }
    if let Some(info) = members.get("distributedInfo") {
        metadata.rank = unsigned(&info["rank"]);
        metadata.world_size = unsigned(&info["world_size"]);
        if metadata
            .world_size
            .is_some_and(|size| size > MAX_WORLD_SIZE)
        {
            return Err(Problem::WorldTooLarge);
        }
        metadata.groups = match &info["pg_config"] {
            Value::Array(groups) => read_list(groups, "process groups", group)?,
            _ => Vec::new(),
        };
    }
    Ok(())
}

/// Reads what our recorder stored. A recording that is damaged, or of a later version, comes back
/// empty and with the [`UNREADABLE_VERSION`].
pub(super) fn recording(mut stored: Value) -> Recording {
    stored_config::remove_from_recording(&mut stored);
    let version = stored["version"].as_u64().unwrap_or(UNREADABLE_VERSION);
    match Recording::deserialize(stored) {
        Ok(mut recording) if version <= Recording::VERSION => {
            recording.steps.sort_by_key(|step| step.step);
            recording
        }
        _ => Recording {
            version: UNREADABLE_VERSION,
            ..Recording::default()
        },
    }
}

/// Reads each entry of a list. `what` names the entries in the message for a list that is too long.
fn read_list<T>(
    entries: &[Value],
    what: &'static str,
    read: fn(&Value) -> T,
) -> Result<Vec<T>, Problem> {
    if entries.len() > MAX_LISTED {
        return Err(Problem::TooManyListed { what });
    }
    Ok(entries.iter().map(read).collect())
}

fn device(entry: &Value) -> DeviceProperties {
    let major = unsigned(&entry["computeMajor"]).or(unsigned(&entry["major"]));
    let minor = unsigned(&entry["computeMinor"]).or(unsigned(&entry["minor"]));
    DeviceProperties {
        id: unsigned(&entry["id"]),
        // A name that was copied from a page can have no-break spaces in it.
        name: joined(text(&entry["name"]).split_whitespace(), " "),
        memory_bytes: unsigned(&entry["totalGlobalMem"]),
        version: major.zip(minor),
        // One exporter writes both keys, and gets only `multiProcessorCount` right.
        sm_count: unsigned(&entry["multiProcessorCount"]).or(unsigned(&entry["numSms"])),
        warp_size: unsigned(&entry["warpSize"]),
        sm_threads: unsigned(&entry["maxThreadsPerMultiprocessor"]),
        sm_registers: unsigned(&entry["regsPerMultiprocessor"]),
        sm_shared_memory_bytes: unsigned(&entry["sharedMemPerMultiprocessor"]),
    }
}

fn group(entry: &Value) -> ProcessGroup {
    let ranks = match &entry["ranks"] {
        Value::Array(ranks) => ranks.iter().map(unsigned).collect(),
        other => whole_list(&text(other)),
    };
    ProcessGroup {
        name: text(&entry["pg_name"]),
        description: text(&entry["pg_desc"]),
        size: unsigned(&entry["pg_size"]),
        ranks: ranks.and_then(RankList::of),
    }
}

/// A number that is not negative, whether it is written as an integer, a float or a string.
fn unsigned(value: &Value) -> Option<u64> {
    if let Some(integer) = value.as_u64() {
        return Some(integer);
    }
    if let Some(float) = value.as_f64()
        && float >= 0.0
    {
        return Some(float as u64);
    }
    value.as_str()?.trim().parse().ok()
}

/// A string or a number as text. Any other value gives an empty text.
fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.trim().to_owned(),
        Value::Number(number) => number.to_string(),
        _ => String::new(),
    }
}
