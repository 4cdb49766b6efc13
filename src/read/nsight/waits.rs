//! Reads what each synchronising call waited for.

use super::Reader;
use super::database::Value;
use crate::read::problem::Problem;
use crate::trace::{Label, Wait, WaitKind};

/// One record of a CUDA event. Records sort by their process, their event and then their order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct EventRecord {
    process: i64,
    event: u32,
    /// The correlation id of the call that recorded the event.
    correlation: u32,
    stream: Option<u32>,
}

impl Reader<'_> {
    pub(super) fn read_waits(&mut self) -> Result<(), Problem> {
        let records = self.event_records()?;
        let columns = [
            "start",
            "end",
            "globalPid",
            "syncType",
            "streamId",
            "correlationId",
            "eventId",
        ];
        self.database
            .for_each_row("CUPTI_ACTIVITY_KIND_SYNCHRONIZATION", columns, |row| {
                let [start, end, process, kind, stream, correlation, event] = row;
                let Some(span) = self.processes.span(start, end) else {
                    return Ok(());
                };
                let (process_id, _) = process.process_and_thread();
                let stream = id(stream).map(i64::from);
                let record = latest_record(&records, process_id, id(event), id(correlation));

                // This table's own `deviceId` can be wrong, so the stream tells the GPU.
                let devices = &self.processes.get(process_id)?.devices_of_streams;
                let of_stream = stream.and_then(|stream| devices.get(&stream));
                let device = of_stream.or(devices.values().min()).copied().unwrap_or(0);
                let wait = Wait {
                    span,
                    kind: wait_kind(kind),
                    correlation: label(id(correlation)),
                    device,
                    thread: self.thread(device.into(), stream.unwrap_or(-1)),
                    stream: stream.map(Label::number),
                    event_stream: label(record.and_then(|record| record.stream)),
                    event_correlation: label(record.map(|record| record.correlation)),
                };
                self.processes
                    .for_event(process_id, span)?
                    .events
                    .waits
                    .push(wait);
                Ok(())
            })
    }

    fn event_records(&self) -> Result<Vec<EventRecord>, Problem> {
        let mut records = Vec::new();
        let columns = ["globalPid", "eventId", "correlationId", "streamId"];
        self.database.for_each_row(
            "CUPTI_ACTIVITY_KIND_CUDA_EVENT",
            columns,
            |[process, event, correlation, stream]| {
                if let (Some(event), Some(correlation)) = (id(event), id(correlation)) {
                    let (process, _) = process.process_and_thread();
                    records.push(EventRecord {
                        process,
                        event,
                        correlation,
                        stream: id(stream),
                    });
                }
                Ok(())
            },
        )?;
        records.sort_unstable();
        Ok(records)
    }
}

/// The last record of an event before the call with this correlation id. Those ids count up.
fn latest_record(
    records: &[EventRecord],
    process: i64,
    event: Option<u32>,
    correlation: Option<u32>,
) -> Option<EventRecord> {
    let wait = EventRecord {
        process,
        event: event?,
        correlation: correlation?,
        stream: None,
    };
    let earlier = &records[..records.partition_point(|record| *record < wait)];
    earlier
        .last()
        .copied()
        .filter(|record| record.process == process && record.event == wait.event)
}

/// The id of a stream, an event or a call. The highest number of 32 bits stands for none.
fn id(value: Value) -> Option<u32> {
    value.number().filter(|&id| id != u32::MAX)
}

fn label(id: Option<u32>) -> Option<Label> {
    id.map(|id| Label::number(id.into()))
}

fn wait_kind(sync_type: Value) -> WaitKind {
    match sync_type.number::<i64>() {
        Some(1) => WaitKind::HostForEvent,
        Some(2) => WaitKind::StreamForEvent,
        Some(3) => WaitKind::HostForStream,
        Some(4) => WaitKind::HostForDevice,
        _ => WaitKind::Unknown,
    }
}
