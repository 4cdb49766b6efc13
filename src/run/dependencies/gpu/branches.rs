//! Adds the events of one launch, which for a CUDA graph can run on several streams side by side.
//!
//! CUDA orders a graph as a whole. No branch starts before the earlier work of the launch's stream
//! has ended, and that stream's later work waits for every branch:
//!
//! ```text
//! stream 7     [ norm ][    matmul    ] |  [ norm ][    matmul    ]
//! stream 21            [ attention ]    |          [ attention ]
//!                                       ^ the junction at which the first launch ends
//! ```
//!
//! Branches also rejoin inside a graph, and the trace does not say where. A branch that falls idle
//! is taken to be joined by the first kernel to start after it.
//!
//! If the matmul shrinks to a quarter, the second launch still waits for the attention. A trace
//! does not say into which stream a graph was launched, so these edges are kept only where the
//! recorded times agree with them.

use super::Builder;
use super::launch_order::LaunchedWork;
use super::streams::StreamKey;
use crate::run::dependencies::nodes::{Activity, NodeEnd, Source};
use crate::trace::{FastIndexMap, WorkId};

/// At most this many branches that run side by side are followed to where they rejoin.
const MAX_LOOSE_ENDS: usize = 32;

impl Builder<'_> {
    /// Adds the GPU events of one call, and returns the end of the first. `launch` is the host's
    /// node that made the call.
    pub(super) fn add_events_of_call(&mut self, work: &[LaunchedWork], launch: NodeEnd) -> NodeEnd {
        let first_stream = self.stream_of(work[0].id);
        let rest = &work[1..];
        if rest
            .iter()
            .any(|event| self.stream_of(event.id) != first_stream)
        {
            return self.add_graph_with_branches(work, launch);
        }
        let first_end = self.add_gpu_event(work[0].id, Some(launch));
        for event in rest {
            self.add_gpu_event(event.id, Some(launch));
        }
        first_end
    }

    fn add_graph_with_branches(&mut self, work: &[LaunchedWork], launch: NodeEnd) -> NodeEnd {
        let first = work[0].id;
        let first_stream = self.stream_of(first);
        let start = self.host.clock.at(self.view.work(first).span.start);
        // The driver may run all branches on streams of its own, away from the launch's stream.
        let launch_stream = self.streams.follow_current_stream(first_stream, start);
        let first_end = self.add_gpu_event(first, Some(launch));
        let before_graph = self.gpu_sources.clone();

        let mut branch_ends: FastIndexMap<StreamKey, NodeEnd> = FastIndexMap::default();
        branch_ends.insert(first_stream, first_end);
        // The last events of the branches, as long as nothing follows them.
        let mut loose_ends = vec![(first_stream, first_end)];
        for event in &work[1..] {
            let stream = self.stream_of(event.id);
            self.join_ended_branches(event.id, &mut loose_ends);
            if !branch_ends.contains_key(&stream) {
                for &earlier in &before_graph {
                    self.streams.make_wait(stream, earlier);
                }
            }
            let end = self.add_gpu_event(event.id, Some(launch));
            branch_ends.insert(stream, end);
            if loose_ends.len() < MAX_LOOSE_ENDS {
                loose_ends.push((stream, end));
            }
        }

        let end_time = branch_ends.values().map(|end| end.time).fold(0, i64::max);
        let sources = branch_ends.values().copied().map(Source::immediate);
        let graph_end = self
            .nodes
            .add(Activity::Junction, None, end_time, 0, sources);
        for stream in branch_ends.into_keys().chain(launch_stream) {
            self.streams.end_with_graph(stream, graph_end);
        }
        first_end
    }

    /// Makes `event` follow those of the `loose_ends` that had ended when it began, and removes them.
    fn join_ended_branches(&mut self, event: WorkId, loose_ends: &mut Vec<(StreamKey, NodeEnd)>) {
        let stream = self.stream_of(event);
        let start = self.host.clock.at(self.view.work(event).span.start);
        loose_ends.retain(|&(branch, _)| branch != stream);
        for (_, end) in loose_ends.extract_if(.., |(_, end)| end.time <= start) {
            self.streams.make_wait(stream, end);
            self.streams.inferred_waits += 1;
        }
    }
}
