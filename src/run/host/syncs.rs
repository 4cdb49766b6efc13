//! Says why the program made each call that waits for the GPU.
//!
//! The call's own name says little: nearly all of them are `cudaStreamSynchronize`. The operators
//! around it tell what the user wrote, and so what to change.
//!
//! ```text
//! operators around the call                 the user wrote
//! aten::is_nonzero > aten::item             if tensor:
//! aten::index > aten::nonzero               tensor[mask]
//! aten::to > aten::copy_, to the device     tensor.to("cuda")
//! aten::multinomial > aten::item            nothing: the library checks its input
//! ```

use crate::link::Links;
use crate::names::Tag;
use crate::trace::{Id, Intervals, Launch, LaunchId, Lookup, NameId, OpId, Span, Trace};

/// Why the host waits for the GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum SyncOrigin {
    /// The program reads one value, as with `.item()` or `if tensor:`.
    Scalar,
    /// An optimizer's step reads one value, which is usually a step count.
    OptimizerStep,
    /// The size of a result depends on the data, as with a boolean mask.
    Mask,
    /// A blocking copy to the GPU.
    Upload,
    /// A blocking copy from the GPU.
    Download,
    /// The program itself calls `synchronize()`.
    Explicit,
    /// An operator waits for reasons of its own.
    Library,
    /// The driver frees memory.
    Allocator,
    /// The wait is part of tuning, or of anomaly detection.
    Chore,
}

impl SyncOrigin {
    pub const ALL: [Self; 9] = [
        Self::Scalar,
        Self::OptimizerStep,
        Self::Mask,
        Self::Upload,
        Self::Download,
        Self::Explicit,
        Self::Library,
        Self::Allocator,
        Self::Chore,
    ];

    /// Whether the wait is itself the thing to remove, and no side effect of another finding's work.
    pub fn is_own_finding(self) -> bool {
        !matches!(self, Self::Allocator | Self::Chore)
    }
}

/// One call that can block the host.
#[derive(Clone, Copy)]
pub(crate) struct SyncCall {
    pub id: LaunchId,
    pub span: Span,
    pub origin: SyncOrigin,
    /// The innermost operator around the call.
    pub op: Option<OpId>,
    pub name: NameId,
}

/// The `blocking` calls with their origins, in the order in which they returned. `in_chores` is the
/// time of the chores that wait.
pub(super) fn with_origins(
    trace: &Trace,
    links: &Links,
    blocking: Vec<LaunchId>,
    in_chores: &Intervals,
) -> Vec<SyncCall> {
    if blocking.is_empty() {
        return Vec::new();
    }
    let finder = OriginFinder::new(trace, links);
    let mut syncs = Vec::with_capacity(blocking.len());
    for id in blocking {
        let Launch { span, name, .. } = trace.events.launches.get(id);
        let origin = if in_chores.has(span.start) {
            SyncOrigin::Chore
        } else {
            finder.origin_of(id)
        };
        let op = links.launches.get(id).op;
        syncs.push(SyncCall {
            id,
            span,
            origin,
            op,
            name,
        });
    }
    syncs.sort_by_key(|sync| sync.span.end);
    syncs
}

struct OriginFinder<'a> {
    trace: &'a Trace,
    links: &'a Links,
    in_optimizer: Intervals,
    /// For each call that launches a copy between host and device, whether it goes to the device.
    is_upload: Lookup<LaunchId, bool>,
}

impl<'a> OriginFinder<'a> {
    fn new(trace: &'a Trace, links: &'a Links) -> Self {
        let gpu = &trace.events.gpu;
        let is_transfer = Tag::Transfer.among(trace);
        let is_upload = Tag::Upload.among(trace);
        let copies = gpu.ids().select(|id| {
            let name = gpu.get(id).name;
            if !is_transfer[name] {
                return None;
            }
            Some((links.gpu.get(id).launch?, is_upload[name]))
        });
        Self {
            trace,
            links,
            in_optimizer: trace.time_in(&Tag::OptimizerStep.among(trace)),
            is_upload: Lookup::new(copies),
        }
    }

    fn origin_of(&self, id: LaunchId) -> SyncOrigin {
        let call = self.trace.events.launches.get(id);
        let call_name = self.trace.name(call.name);
        if Tag::DriverRelease.fits(call_name) {
            return SyncOrigin::Allocator;
        }
        let mut outermost = None;
        for op in self.links.tree.lineage(self.links.launches.get(id).op) {
            let name = self.trace.op_name(op);
            if Tag::DataDependentSize.fits(name) {
                return SyncOrigin::Mask;
            }
            if Tag::Aten.fits(name) {
                outermost = Some(name);
            }
        }
        match outermost {
            Some(name) if Tag::ScalarRead.fits(name) && self.in_optimizer.has(call.span.start) => {
                SyncOrigin::OptimizerStep
            }
            Some(name) if Tag::ScalarRead.fits(name) => SyncOrigin::Scalar,
            Some(name) if !Tag::PlainCopy.fits(name) => SyncOrigin::Library,
            None if Tag::DeviceSync.fits(call_name) || Tag::EventSync.fits(call_name) => {
                SyncOrigin::Explicit
            }
            _ => match self.direction_of_copy(id) {
                Some(origin) => origin,
                None if outermost.is_some() => SyncOrigin::Library,
                None => SyncOrigin::Explicit,
            },
        }
    }

    /// The direction of the copy that this call or the one before it launched.
    fn direction_of_copy(&self, id: LaunchId) -> Option<SyncOrigin> {
        let previous = LaunchId::from_index(id.index().saturating_sub(1));
        let is_upload = self
            .is_upload
            .first(id)
            .or(self.is_upload.first(previous))?;
        if is_upload {
            Some(SyncOrigin::Upload)
        } else {
            Some(SyncOrigin::Download)
        }
    }
}
