//! The keyword arguments of `rooftrace.open`, and the options that they stand for.

use crate::waiting::Interrupt;
use pyo3::prelude::*;
use rooftrace::{Deployment, Error, Options};
use std::num::NonZeroU32;
use std::path::PathBuf;

/// Each field is the command's option of the same name. `_opening.py` has checked their types.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Keywords {
    device: Option<String>,
    model: Option<PathBuf>,
    shapes_from: Option<PathBuf>,
    formulas: Option<PathBuf>,
    convention: String,
    dtype: Option<String>,
    strict: bool,
    jobs: Option<usize>,
    context: Option<NonZeroU32>,
    tokens: Option<NonZeroU32>,
    requests: Option<NonZeroU32>,
    tensor_parallel: Option<NonZeroU32>,
    expert_parallel: Option<NonZeroU32>,
    kv_cache_dtype: Option<String>,
}

impl Keywords {
    /// Reads the files that the keywords name. Reading with these options stops on `interrupt`.
    pub fn to_options(&self, interrupt: &Interrupt) -> Result<Options, Error> {
        let mut options = interrupt
            .watched_by(Options::default())
            .deployment(self.deployment()?)
            .convention(self.convention.parse()?)
            .strict(self.strict);
        if let Some(jobs) = self.jobs {
            options = options.jobs(jobs);
        }
        if let Some(dtype) = &self.dtype {
            options = options.dtype(dtype)?;
        }
        if let Some(device) = &self.device {
            options = options.device(device)?;
        }
        if let Some(formulas) = &self.formulas {
            options = options.formulas(formulas)?;
        }
        if let Some(model) = &self.model {
            options = options.model(model)?;
        }
        // This comes last, because the other trace is read and costed with the options so far.
        if let Some(other_trace) = &self.shapes_from {
            options = options.shapes_from(other_trace)?;
        }
        Ok(options)
    }

    fn deployment(&self) -> Result<Deployment, Error> {
        let mut deployment = Deployment::default();
        deployment.context = self.context;
        deployment.tokens = self.tokens;
        deployment.requests = self.requests;
        deployment.tensor_parallel = self.tensor_parallel;
        deployment.expert_parallel = self.expert_parallel;
        match &self.kv_cache_dtype {
            Some(dtype) => deployment.kv_cache_dtype(dtype),
            None => Ok(deployment),
        }
    }
}
