//! What a caller can choose.

use super::model::Captures;
use crate::cost::{Convention, CostModel, UserFormulas};
use crate::device::Device;
use crate::error::Result;
use crate::parallel::{MAX_JOBS, in_pool};
use crate::read::ReadOptions;
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::Arc;

/// How to analyse a trace. The default identifies the device and uses every core.
#[derive(Clone, Default)]
pub struct Options {
    pub(crate) read: ReadOptions,
    pub(crate) device: Option<Device>,
    pub(crate) costs: CostModel,
    pub(crate) captures: Arc<Captures>,
    pub(crate) steps: Option<RangeInclusive<u64>>,
    pub(crate) gpu: Option<i32>,
}

impl Options {
    /// Uses the peaks of a built-in device, by id, or of a device file, by path.
    pub fn device(self, id_or_path: &str) -> Result<Self> {
        Ok(Self { device: Some(Device::named(id_or_path)?), ..self })
    }

    /// Counts FLOPs as another tool does.
    pub fn convention(mut self, convention: Convention) -> Self {
        self.costs.convention = convention;
        self
    }

    /// Adds the formulas in a file, which override built-in ones.
    pub fn formulas(mut self, path: impl AsRef<Path>) -> Result<Self> {
        self.costs.user = UserFormulas::open(path.as_ref())?;
        Ok(self)
    }

    /// Takes the shapes of replayed graphs from a trace of their capture, or a folder of them.
    /// Set any formulas and convention first.
    pub fn capture(self, path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Ok(Self { captures: Arc::new(in_pool(self.read.jobs, || Captures::open(path, &self))?), ..self })
    }

    /// Keeps only the work launched in these profiler steps.
    pub fn steps(self, numbers: RangeInclusive<u64>) -> Self {
        Self { steps: Some(numbers), ..self }
    }

    /// Sets the number of threads.
    pub fn jobs(mut self, jobs: usize) -> Self {
        self.read.jobs = jobs.clamp(1, MAX_JOBS);
        self
    }

    /// Refuses a damaged or cut-off file instead of repairing it.
    pub fn strict(mut self, strict: bool) -> Self {
        self.read.strict = strict;
        self
    }

    pub(crate) fn has_step(&self, number: Option<u64>) -> bool {
        self.steps.as_ref().is_none_or(|chosen| number.is_some_and(|number| chosen.contains(&number)))
    }
}
