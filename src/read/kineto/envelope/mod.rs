//! What surrounds the events: mending it, and reading its metadata.

pub(crate) mod stored_config;

use crate::read::kineto::chunks::EVENTS_KEY;
use crate::read::kineto::decode::comm_args::whole_list;
use crate::read::kineto::json::boundary::{Extent, value_extent};
use crate::read::kineto::repair::Damage;
use crate::read::kineto::repair::mend::{TooDeep, mend_metadata};
use crate::read::problem::Problem;
use crate::read::{MAX_LISTED, MAX_METADATA_VALUES, MAX_WORLD_SIZE};
use crate::trace::{DeviceProperties, Metadata, ProcessGroup, RankList, Recording};
use memchr::memmem;
use serde::Deserialize;
use serde_json::{Map, Value};

type Members = Map<String, Value>;

/// The text before or after the events, made valid.
pub(crate) struct Side {
    pub text: Vec<u8>,
    pub damage: Damage,
    pub cut_off: bool,
    members: Members,
}

impl Side {
    fn sound(text: &[u8], members: Members) -> Self {
        Self {
            text: text.to_vec(),
            damage: Damage::default(),
            cut_off: false,
            members,
        }
    }

    pub fn is_bare_array(&self) -> bool {
        self.text.trim_ascii() == b"["
    }

    pub fn head(bytes: &[u8]) -> Result<Self, Problem> {
        let Some(key) = memmem::rfind(bytes, EVENTS_KEY) else {
            return Ok(Self::sound(bytes, Map::new()));
        };
        Problem::check_values(bytes, MAX_METADATA_VALUES, 0)?;
        let closed = [bytes, b"]}"].concat();
        if let Ok(members) = serde_json::from_slice(&closed) {
            return Ok(Self::sound(bytes, members));
        }
        let (mut text, members, _) = mended(&[bytes[..key].trim_ascii_start(), b"}"].concat(), 0)?;
        text.pop();
        text.extend(if members.is_empty() {
            &b"\"traceEvents\": ["[..]
        } else {
            b", \"traceEvents\": ["
        });
        Ok(Self {
            text,
            damage: Damage::at(first_fault(&closed)),
            cut_off: false,
            members,
        })
    }

    /// `bytes` start at the closing bracket of the events, or at blanks before it.
    pub fn tail(bytes: Option<&[u8]>, offset: u64, bare_array: bool) -> Result<Self, Problem> {
        let closing: &[u8] = if bare_array { b"\n]\n" } else { b"\n]}\n" };
        let Some(bytes) = bytes else {
            return Ok(Self {
                cut_off: true,
                ..Self::sound(closing, Map::new())
            });
        };
        if memmem::find(bytes, EVENTS_KEY).is_some() && memmem::find(bytes, b"\"ph\"").is_some() {
            return Err(Problem::SecondTrace(offset));
        }
        if bare_array {
            return Ok(match bytes.trim_ascii() {
                b"]" => Self::sound(bytes, Map::new()),
                _ => Self {
                    damage: Damage::at(offset),
                    ..Self::sound(closing, Map::new())
                },
            });
        }
        Problem::check_values(bytes, MAX_METADATA_VALUES, offset)?;
        const OPENING: &[u8] = b"{\"\": [";
        let opened = [OPENING, bytes].concat();
        let is_sound_so_far = match serde_json::from_slice(&opened) {
            Ok(members) => return Ok(Self::sound(bytes, members)),
            Err(error) => error.is_eof(),
        };
        let (text, members, closed) = mended(&opened, offset)?;
        let fault = offset + first_fault(&opened).saturating_sub(OPENING.len() as u64);
        let damage = if is_sound_so_far && !closed {
            Damage::default()
        } else {
            Damage::at(fault)
        };
        let text = text
            .strip_prefix(OPENING)
            .filter(|rest| rest.starts_with(b"]"))
            .unwrap_or(closing)
            .to_vec();
        Ok(Self {
            text,
            damage,
            cut_off: !closed,
            members,
        })
    }

    /// Moves what the analysis needs to `metadata`. Only the text is left.
    pub fn move_into(&mut self, metadata: &mut Metadata) -> Result<(), Problem> {
        let mut members = std::mem::take(&mut self.members);
        if let Some(Value::Array(devices)) = members
            .get("deviceProperties")
            .or(members.get("computeProperties"))
        {
            metadata.devices = read_list(devices, "GPUs", device)?;
        }
        if let Some(base) = members.get("baseTimeNanoseconds") {
            metadata.base_time_ns = unsigned(base).and_then(|base| base.try_into().ok());
        }
        if let Some(stored) = members.swap_remove("rooftrace_recording") {
            self.text = stored_config::remove_from_text(&self.text);
            metadata.recording = recording(stored).into();
        }
        if let Some(info) = members.get("distributedInfo") {
            metadata.rank = unsigned(&info["rank"]);
            metadata.world_size = unsigned(&info["world_size"]);
            if metadata.world_size > Some(MAX_WORLD_SIZE) {
                return Err(Problem::WorldTooLarge);
            }
            let groups = info["pg_config"].as_array().map_or(&[][..], Vec::as_slice);
            metadata.groups = read_list(groups, "process groups", group)?;
        }
        Ok(())
    }
}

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

fn recording(mut stored: Value) -> Recording {
    stored_config::remove_from_recording(&mut stored);
    let version = stored["version"].as_u64().unwrap_or(u64::MAX);
    match Recording::deserialize(stored) {
        Ok(mut recording) if version <= Recording::VERSION => {
            recording.steps.sort_by_key(|step| step.step);
            recording
        }
        _ => Recording {
            version: u64::MAX,
            ..Recording::default()
        },
    }
}

fn mended(bytes: &[u8], offset: u64) -> Result<(Vec<u8>, Members, bool), Problem> {
    let mended = mend_metadata(bytes).map_err(|TooDeep| Problem::TooDeep(offset))?;
    Problem::check_values(&mended.json, MAX_METADATA_VALUES, offset)?;
    // Mended text is valid, so depth is the one thing that the parser can still object to.
    let members = serde_json::from_slice(&mended.json).map_err(|_| Problem::TooDeep(offset))?;
    Ok((mended.json, members, mended.closed))
}

fn first_fault(bytes: &[u8]) -> u64 {
    match (std::str::from_utf8(bytes), value_extent(bytes)) {
        (_, Extent::Invalid(at)) | (Ok(_), Extent::Whole(at)) => at as u64,
        (Err(error), _) => error.valid_up_to() as u64,
        (Ok(_), Extent::Unfinished) => 0,
    }
}

fn unsigned(value: &Value) -> Option<u64> {
    let from_float = || {
        value
            .as_f64()
            .filter(|number| *number >= 0.0)
            .map(|number| number as u64)
    };
    value
        .as_u64()
        .or_else(from_float)
        .or_else(|| value.as_str()?.trim().parse().ok())
}

fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.trim().to_owned(),
        Value::Number(number) => number.to_string(),
        _ => String::new(),
    }
}

fn device(entry: &Value) -> DeviceProperties {
    let either = |first: &str, second: &str| unsigned(&entry[first]).or(unsigned(&entry[second]));
    DeviceProperties {
        id: unsigned(&entry["id"]),
        name: text(&entry["name"]),
        memory_bytes: unsigned(&entry["totalGlobalMem"]),
        version: either("computeMajor", "major").zip(either("computeMinor", "minor")),
        // One exporter writes both, and only this one right.
        sm_count: either("multiProcessorCount", "numSms"),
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
