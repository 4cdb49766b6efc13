//! The gaps in a GPU's work, by what the host was doing.

use super::Finding;
use crate::analysis::intervals::Intervals;
use crate::analysis::{Analysis, Timeline};
use crate::link::is_sync_call;
use crate::trace::{Id, LaunchId, Span};
use crate::units::{duration, micros, shortened};
use std::collections::BTreeMap;

/// Launching one kernel takes microseconds. A longer gap is the host doing something else.
const LONG_GAP_NS: i64 = 1_000_000;

/// A queued kernel starts within microseconds, unless it waits for something.
const LONG_DELAY_NS: i64 = 100_000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Cause {
    DataLoading,
    Allocation,
    Sync,
    HostWork,
    Launching,
    /// The next kernel was already queued.
    Queued,
    /// It was queued, and still took long to start.
    Blocked,
}

#[derive(Default)]
struct Gaps {
    count: u64,
    time: i64,
    longest: Span,
    /// The synchronising call before the longest gap.
    sync: Option<LaunchId>,
}

impl Analysis {
    pub(super) fn idle_findings(&self, timeline: Timeline) -> Vec<Finding> {
        let (trace, links) = (&self.trace, &self.links);
        let is_loader = trace.by_name(|name| name.starts_with("enumerate(DataLoader)"));
        let loading = Intervals::union(
            links
                .annotations
                .iter()
                .map(|&range| trace.op(range))
                .filter(|range| is_loader[range.name])
                .map(|range| range.span),
        );
        let is_slow_call = trace.by_name(|name| {
            ["Malloc", "Free", "HostAlloc", "ModuleLoad", "LibraryLoad"].iter().any(|part| name.contains(part))
        });
        let allocating =
            Intervals::union(trace.events.launches.iter().filter(|call| is_slow_call[call.name]).map(|call| call.span));
        let is_launch = trace.by_name(|name| name.contains("Launch"));
        let long_launches =
            trace.events.launches.iter().filter(|call| is_launch[call.name] && call.span.length() > LONG_DELAY_NS / 2);
        let calls = Intervals::union(long_launches.map(|call| call.span));
        let is_sync = trace.by_name(is_sync_call);
        let mut syncs: Vec<(i64, usize)> = trace
            .events
            .launches
            .iter()
            .enumerate()
            .filter(|(_, call)| is_sync[call.name])
            .map(|(index, call)| (call.span.end, index))
            .collect();
        syncs.sort_unstable();

        let processor = self.main_processor();
        let mut work: Vec<(Span, i64)> = self
            .model
            .work
            .iter()
            .filter(|work| work.processor == processor && work.is_on_timeline())
            .map(|work| (work.span, work.launched))
            .collect();
        work.sort();
        let mut causes: BTreeMap<Cause, Gaps> = BTreeMap::new();
        let mut busy_until = self.model.processors[processor].window.map_or(0, |window| window.start);
        for (span, launched) in work {
            let gap = Span { start: busy_until, end: span.start };
            busy_until = busy_until.max(span.end);
            if gap.length() <= 0 {
                continue;
            }
            let next_sync = syncs.get(syncs.partition_point(|&(end, _)| end < gap.start));
            let sync = next_sync.filter(|&&(end, _)| end <= launched).map(|&(_, index)| LaunchId::from_index(index));
            let delay = gap.end - launched.clamp(gap.start, gap.end);
            // A graph launch, or one that loads a module, is itself the wait.
            let delay_is_launch = calls.within(Span { start: gap.end - delay, ..gap }) > delay / 2;
            let blocked = if delay > LONG_DELAY_NS && !delay_is_launch { delay } else { 0 };
            let on_host = Span { end: if launched <= gap.start { gap.start } else { gap.end - blocked }, ..gap };
            let loaded = loading.within(on_host);
            let allocated = allocating.within(on_host).min(on_host.length() - loaded);
            let rest = gap.length() - blocked - loaded - allocated;
            let cause = match sync {
                _ if launched <= gap.start => Cause::Queued,
                _ if rest > LONG_GAP_NS => Cause::HostWork,
                Some(_) => Cause::Sync,
                None => Cause::Launching,
            };
            let parts = [
                (Cause::Blocked, blocked),
                (Cause::DataLoading, loaded),
                (Cause::Allocation, allocated),
                (cause, rest),
            ];
            for (cause, time) in parts.into_iter().filter(|&(_, time)| time > 0) {
                let gaps = causes.entry(cause).or_default();
                gaps.count += 1;
                gaps.time += time;
                if gap.length() > gaps.longest.length() {
                    (gaps.longest, gaps.sync) = (gap, sync);
                }
            }
        }
        let mut findings: Vec<Finding> = causes.iter().map(|(&cause, gaps)| self.gap_finding(cause, gaps)).collect();
        if !self.model.on_gpu {
            findings.retain(|finding| finding.kind == "data_loading");
            let rest = timeline.idle_us - findings.iter().map(|finding| finding.now_us).sum::<f64>();
            let overhead = Finding::new(
                "host_work",
                "Python and dispatch between operators",
                self.model.calls.len() as u64,
                rest,
                0.0,
            );
            let advice = "Run fewer, larger operators: raise the batch size, or use torch.compile.";
            findings.extend((overhead.calls > 0).then(|| overhead.advising("if compiled", advice)));
        }
        findings
    }

    fn gap_finding(&self, cause: Cause, gaps: &Gaps) -> Finding {
        let finding = |kind, place: String| Finding::new(kind, place, gaps.count, micros(gaps.time), 0.0);
        let each = format!("{} a gap", duration(micros(gaps.time) / gaps.count as f64));
        match cause {
            Cause::DataLoading => finding("data_loading", "idle, waiting for the data loader".into())
                .advising(each, "Load in worker processes (num_workers, prefetch_factor, pin_memory), or make decoding cheaper."),
            Cause::Allocation => finding("allocation", "idle, while the driver allocates or loads code".into())
                .advising(each, "Warm up before profiling. If it recurs, keep shapes steady, avoid empty_cache(), or try expandable_segments."),
            Cause::Sync => {
                let outermost = gaps.sync.and_then(|call| self.links.lineage(self.links.launch_op[call]).map(|op| self.trace.op_name(op)).filter(|name| name.starts_with("aten::")).last());
                let call = outermost.or(gaps.sync.map(|call| self.trace.name(self.trace.events.launches[call.index()].name)));
                finding("synchronisation", format!("idle after a sync, such as {}", call.unwrap_or("a copy")))
                    .advising(each, "Take .item(), .cpu() and tests of tensor values out of the step, so that the host can run ahead.")
            }
            Cause::HostWork => {
                let place = self.host_activity(gaps.longest).map(|name| format!(", as in {}", shortened(name.rsplit(['/', ' ']).next().unwrap_or(name), 40))).unwrap_or_default();
                finding("host_work", format!("idle, host busy{place}"))
                    .advising(each, "Look at these gaps in a trace viewer; move that work out of the step, or overlap it with the GPU's.")
            }
            Cause::Launching => finding("launch_overhead", "idle, waiting for the next launch".into())
                .advising(each, "Launch less often: CUDA graphs (torch.compile with mode=\"reduce-overhead\"), fusion, or a larger batch."),
            Cause::Blocked => finding("stream_wait", "idle while queued work waits".into())
                .advising(each, "It waits for an event, another process, or work that the trace did not record; look at these gaps in a trace viewer."),
            Cause::Queued => finding("kernel_gaps", "idle between kernels already queued".into())
                .advising(each, "Run fewer, larger kernels by fusing them."),
        }
    }

    /// The shortest operator, range or Python frame that covers most of a gap.
    fn host_activity(&self, gap: Span) -> Option<&str> {
        let events = &self.trace.events;
        let threads: rustc_hash::FxHashSet<_> = events.launches.iter().map(|launch| launch.thread).collect();
        let ops = events.ops.iter().map(|op| (op.span, op.name, op.thread));
        let all = ops.chain(events.frames.iter().map(|frame| (frame.span, frame.name, frame.thread)));
        let covering = all.filter(|(span, _, thread)| span.overlap(gap) > gap.length() / 2 && threads.contains(thread));
        let named = covering.map(|(span, name, _)| (span.length(), self.trace.name(name)));
        named.filter(|(_, name)| !name.starts_with("ProfilerStep")).min().map(|(_, name)| name)
    }
}
