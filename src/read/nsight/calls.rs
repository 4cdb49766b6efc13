//! Reads the calls of CUDA's runtime and driver, and the time that the driver and the profiler took.

use super::Reader;
use crate::read::problem::Problem;
use crate::trace::{Label, Launch, Overhead};

impl Reader<'_> {
    pub(super) fn read_calls(&mut self) -> Result<(), Problem> {
        let columns = ["start", "end", "globalTid", "correlationId", "nameId"];
        self.database.for_each_row(
            "CUPTI_ACTIVITY_KIND_RUNTIME",
            columns,
            |[start, end, thread, correlation, name]| {
                let Some(span) = self.processes.span(start, end) else {
                    return Ok(());
                };
                let (process_id, thread_id) = thread.process_and_thread();
                let (name, launches_kernel) = self.names.of_call(name, &mut self.symbols)?;
                let thread = self.thread(process_id, thread_id);
                let correlation = correlation.number().filter(|&id| id != 0);

                let process = self.processes.for_event(process_id, span)?;
                if launches_kernel && let Some(correlation) = correlation {
                    process
                        .collectives
                        .note_launch(thread_id, span.start, correlation);
                    process
                        .kernel_dtypes
                        .note_launch(thread, span.start, correlation);
                }
                process.events.launches.push(Launch {
                    span,
                    correlation: correlation.map(Label::number),
                    external: None,
                    name,
                    thread,
                    kernel: None,
                });
                Ok(())
            },
        )
    }

    pub(super) fn read_overheads(&mut self) -> Result<(), Problem> {
        for table in ["CUPTI_ACTIVITY_KIND_OVERHEAD", "PROFILER_OVERHEAD"] {
            self.database.for_each_row(
                table,
                ["start", "end", "globalTid", "nameId"],
                |[start, end, thread, name]| {
                    let (process_id, thread_id) = thread.process_and_thread();
                    // The profiler's own threads hold up none of the program's.
                    let thread = self
                        .symbols
                        .known_thread(Label::number(process_id), Label::number(thread_id));
                    if let (Some(span), Some(thread)) = (start.until(end), thread) {
                        let name = self.names.interned(name, &mut self.symbols)?;
                        let process = self.processes.for_event(process_id, span)?;
                        process
                            .events
                            .overheads
                            .push(Overhead { span, name, thread });
                    }
                    Ok(())
                },
            )?;
        }
        Ok(())
    }
}
