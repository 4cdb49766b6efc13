//! One rank's trace, linked and costed; a view of some of its steps; and the ranks of a job.
//! Nothing here opens a file.

pub(crate) mod dependencies;
pub(crate) mod host;
pub(crate) mod job;
pub(crate) mod ledger;
pub(crate) mod shapes;
pub(crate) mod timeline;
mod view;

pub(crate) use host::stalls::Stalls;
pub(crate) use job::purposes::Purposes;
pub(crate) use ledger::pricing::{Price, PriceId};
pub(crate) use ledger::roof::Roof;
pub(crate) use ledger::shares::Share;
pub(crate) use ledger::{Bucket, Call, CallId, Ledger, Work};
pub(crate) use shapes::capture::Captures;
pub(crate) use shapes::inferred::ReplayCounts;
pub(crate) use shapes::model::Fit;
pub(crate) use shapes::passes::{Pass, PassFinder, Piece};
pub(crate) use timeline::iterations::{Engine, Iterations};
pub(crate) use timeline::phases::{Phase, Phases};
pub(crate) use timeline::processor::{Processor, ProcessorId};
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
    pub phases: Phases,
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
        let (stalls, phases) = rayon::join(
            || Stalls::new(&trace, &links),
            || Phases::new(&trace, &links),
        );
        Self {
            origin,
            trace,
            links,
            lost,
            stalls,
            phases,
            iterations,
            fit,
            costs: settings.costs.clone(),
            whole: whole.into(),
        }
    }
}
