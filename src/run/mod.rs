//! One rank's trace, linked and costed; a view of some of its steps; and the ranks of a job.
//! Nothing here opens a file.

mod borrowed;
mod capture;
mod cpu;
mod fitting;
mod gpu;
pub(crate) mod graph;
mod graph_replay;
mod holes;
mod iterations;
pub(crate) mod job;
mod kernels;
mod ledger;
mod lending;
mod optimizer;
mod ownership;
mod passes;
mod pretence;
mod pricing;
mod processor;
mod purposes;
mod replicas;
mod roof;
mod shares;
mod stages;
mod stalls;
mod transfer;
mod view;

pub(crate) use borrowed::ReplayCounts;
pub(crate) use capture::Captures;
pub(crate) use fitting::Fit;
pub(crate) use iterations::{Engine, Iterations};
pub(crate) use ledger::{Bucket, Call, CallId, Ledger, Work};
pub(crate) use passes::{Pass, PassFinder, Piece};
pub(crate) use pricing::{Price, PriceId};
pub(crate) use processor::{Processor, ProcessorId};
pub(crate) use purposes::Purposes;
pub(crate) use roof::Roof;
pub(crate) use shares::Share;
pub(crate) use stages::{Stage, Stages};
pub(crate) use stalls::Stalls;
pub(crate) use view::{Selection, View};

use crate::cost::CostModel;
use crate::device::Device;
use crate::link::{Links, LostRecords};
use crate::model::{Deployment, Model};
use crate::trace::Trace;
use std::sync::Arc;

/// What costs depend on, beside the trace.
#[derive(Clone, Default)]
pub(crate) struct Settings {
    /// In place of the one that the trace names.
    pub device: Option<Device>,
    pub costs: CostModel,
    pub captures: Arc<Captures>,
    pub model: Option<Arc<Model>>,
    pub deployment: Deployment,
}

/// Where a trace came from.
#[derive(Clone, Default)]
pub(crate) struct Origin {
    /// As messages and results call it.
    pub name: String,
    /// Of its text.
    pub checksum: u64,
    /// It is a copy that rooftrace wrote.
    pub is_annotated: bool,
}

/// It never changes, so any number of views can share it.
pub(crate) struct Run {
    pub origin: Origin,
    pub trace: Trace,
    pub links: Links,
    pub costs: CostModel,
    pub lost: LostRecords,
    pub stalls: Stalls,
    pub stages: Stages,
    pub iterations: Iterations,
    /// Empty without a model's configuration.
    pub fit: Fit,
    whole: Arc<Ledger>,
}

impl Run {
    pub fn new(origin: Origin, mut trace: Trace, settings: &Settings) -> Self {
        let links = Links::new(&mut trace);
        let iterations = Iterations::new(&trace, &links);
        let mut fit = Fit::default();
        let mut whole = Ledger::new(&mut trace, &links, settings, &fit);
        if let Some(model) = &settings.model {
            fit = Fit::new(
                &mut trace,
                &links,
                &whole,
                &iterations,
                (model, settings.deployment),
            );
            drop(whole);
            // Tables by name must also cover the names that the trace has gained.
            whole = Ledger::new(&mut trace, &links, settings, &fit);
        }
        let lost = LostRecords::new(&trace, &links);
        let (stalls, stages) = rayon::join(
            || Stalls::new(&trace, &links),
            || Stages::new(&trace, &links),
        );
        Self {
            origin,
            trace,
            links,
            lost,
            stalls,
            stages,
            iterations,
            fit,
            costs: settings.costs.clone(),
            whole: whole.into(),
        }
    }
}
