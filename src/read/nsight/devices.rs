//! The GPUs of the recorded machine, under the numbers by which each process knows them.

use super::database::Database;
use crate::read::limits::MAX_LISTED;
use crate::read::problem::Problem;
use crate::trace::DeviceProperties;
use std::collections::BTreeMap;

#[derive(Default)]
pub(super) struct Devices {
    /// By the profiler's own id. Each `id` field is CUDA's number, as the profiler saw it.
    gpus: BTreeMap<i64, DeviceProperties>,
    /// The profiler's id, by process and CUDA's number there. Older exports lack these.
    ids_in_processes: BTreeMap<(i64, u64), i64>,
}

impl Devices {
    pub fn read(database: &Database) -> Result<Self, Problem> {
        let mut devices = Self::default();
        let columns = [
            "id",
            "cuDevice",
            "name",
            "totalMemory",
            "computeMajor",
            "computeMinor",
            "smCount",
            "threadsPerWarp",
            "maxWarpsPerSm",
            "maxRegistersPerSm",
            "maxShmemPerSm",
        ];
        database.for_each_row("TARGET_INFO_GPU", columns, |row| {
            let [
                id,
                number,
                name,
                memory,
                major,
                minor,
                sms,
                warp_size,
                warps,
                registers,
                shared,
            ] = row;
            let positive =
                |value: super::database::Value| value.number::<u64>().filter(|&count| count > 0);
            // The table also lists adapters that CUDA cannot use, which have no SMs.
            if let Some(id) = id.number()
                && positive(sms).is_some()
            {
                let sm_threads = positive(warps).zip(positive(warp_size));
                devices.gpus.insert(
                    id,
                    DeviceProperties {
                        id: number.number(),
                        name: name.text().unwrap_or_default().into_owned(),
                        memory_bytes: positive(memory),
                        version: positive(major).zip(minor.number()),
                        sm_count: positive(sms),
                        warp_size: positive(warp_size),
                        sm_threads: sm_threads.and_then(|(warps, size)| warps.checked_mul(size)),
                        sm_registers: positive(registers),
                        sm_shared_memory_bytes: positive(shared),
                    },
                );
            }
            if devices.gpus.len() > MAX_LISTED {
                return Err(Problem::TooManyListed { what: "GPUs" });
            }
            Ok(())
        })?;
        database.for_each_row(
            "TARGET_INFO_CUDA_DEVICE",
            ["pid", "cudaId", "gpuId"],
            |[process, number, id]| {
                if let (Some(process), Some(number), Some(id)) =
                    (process.number(), number.number(), id.number())
                {
                    devices.ids_in_processes.insert((process, number), id);
                }
                Ok(())
            },
        )?;
        Ok(devices)
    }

    pub fn of_process(&self, process: i64) -> Vec<DeviceProperties> {
        let mut devices = Vec::new();
        let of_process = self
            .ids_in_processes
            .range((process, 0)..=(process, u64::MAX));
        for (&(_, number), id) in of_process.take(MAX_LISTED) {
            if let Some(gpu) = self.gpus.get(id) {
                devices.push(DeviceProperties {
                    id: Some(number),
                    ..gpu.clone()
                });
            }
        }
        if devices.is_empty() {
            return self.gpus.values().cloned().collect();
        }
        devices
    }
}
