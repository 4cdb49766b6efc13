//! Everything that is worked out once about a recording, before any question is asked.
//!
//! A [`Run`] is one rank's trace, linked and costed. A [`View`] is a run with a part of it
//! selected, and is what questions read. Nothing here opens a file.
//!
//! | Module | What it works out |
//! |---|---|
//! | [`ledger`] | Which work belongs to which operator's call, and what each call costs |
//! | [`shapes`] | Shapes that the trace lacks, from CUDA graph captures, another trace or a model |
//! | [`timeline`] | What each GPU did when: busy and unrecorded time, steps, phases, iterations |
//! | [`host`] | What the host did when: a cause and a place for every moment |
//! | [`dependencies`] | What waited for what, as a graph that can be simulated |
//! | [`job`] | Which ranks are one job, how their clocks differ, and which collectives match |

pub(crate) mod dependencies;
pub(crate) mod host;
pub(crate) mod job;
pub(crate) mod ledger;
pub(crate) mod shapes;
pub(crate) mod timeline;
mod view;

pub(crate) use host::{Chore, HostAccount, HostCause, SyncOrigin};
pub(crate) use job::purposes::Purposes;
pub(crate) use ledger::pricing::{Price, PriceId};
pub(crate) use ledger::roof::Roof;
pub(crate) use ledger::shares::Share;
pub(crate) use ledger::{Bucket, Call, CallId, Ledger, Work};
pub(crate) use shapes::capture::Captures;
pub(crate) use shapes::inferred::ShapeSearchCounts;
pub(crate) use shapes::model::Fit;
pub(crate) use shapes::passes::{Pass, PassFinder, Piece};
pub(crate) use timeline::iterations::{Engine, Iterations};
pub(crate) use timeline::phases::{Phase, Phases};
pub(crate) use timeline::processor::{Processor, ProcessorId};
pub(crate) use view::{Region, Selection, View};

use crate::cost::CostModel;
use crate::device::Device;
use crate::link::{Links, LostRecords};
use crate::model::{Deployment, Model};
use crate::parallel;
use crate::trace::Trace;
use std::sync::Arc;

/// What the costs of a run depend on, besides its trace.
#[derive(Clone, Default)]
pub(crate) struct Settings {
    /// A device to use in place of the one that the trace names.
    pub device: Option<Device>,
    /// The formulas for FLOPs and bytes.
    pub costs: CostModel,
    /// What other traces recorded, from which operators without shapes can take theirs.
    pub captures: Arc<Captures>,
    /// The model's configuration, from which kernels without shapes can take theirs.
    pub model: Option<Arc<Model>>,
    /// What the user says about how the model is served, such as its tensor parallelism.
    pub deployment: Deployment,
}

/// Where a trace came from.
#[derive(Clone, Default)]
pub(crate) struct Origin {
    /// The name by which messages and results call the trace.
    pub name: String,
    /// A checksum of the trace's text.
    pub checksum: u64,
    /// Whether the trace is an annotated copy that rooftrace wrote.
    pub is_annotated: bool,
    /// Whether the file is in the format that `annotate` writes.
    pub is_chrome_trace: bool,
}

/// One rank's trace, linked and costed. A run never changes, so any number of views can share it.
pub(crate) struct Run {
    pub origin: Origin,
    pub trace: Trace,
    pub links: Links,
    pub costs: CostModel,
    /// The signs that the profiler lost some GPU events.
    pub lost: LostRecords,
    pub host: HostAccount,
    /// How much later than the host's clock the GPU's events were recorded, in nanoseconds. They
    /// have been moved back by as much.
    pub gpu_clock_offset: i64,
    pub phases: Phases,
    pub iterations: Iterations,
    /// How the model's configuration fits the kernels. It is empty without a configuration.
    pub fit: Fit,
    /// The ledger of all steps and GPUs. Questions read it through a [`View`].
    whole: Arc<Ledger>,
}

impl Run {
    /// Links the trace's events, costs its operators, and measures its timelines.
    pub fn new(origin: Origin, mut trace: Trace, settings: &Settings) -> Self {
        let links = Links::new(&mut trace);
        let gpu_clock_offset = timeline::gpu_clock::correct_gpu_clock(&mut trace, &links);
        let iterations = Iterations::new(&trace, &links);
        let phases = Phases::new(&trace, &links);

        // Fitting a model needs a ledger, and changes the costs in it. So with a model, the ledger
        // is built twice.
        let mut fit = Fit::default();
        let mut whole = Ledger::new(&mut trace, &links, &phases, settings, &fit);
        if let Some(model) = &settings.model {
            fit = Fit::new(
                &mut trace,
                &links,
                &whole,
                &iterations,
                (model, settings.deployment),
            );
            // The first ledger is freed first, so that two are never in memory together. The
            // second one's tables by name also cover the names that the trace has gained.
            drop(whole);
            whole = Ledger::new(&mut trace, &links, &phases, settings, &fit);
        }

        let (lost, host) = parallel::join(
            || LostRecords::new(&trace, &links),
            || HostAccount::new(&trace, &links, &phases, &whole),
        );
        Self {
            origin,
            trace,
            links,
            lost,
            host,
            gpu_clock_offset,
            phases,
            iterations,
            fit,
            costs: settings.costs.clone(),
            whole: whole.into(),
        }
    }
}
