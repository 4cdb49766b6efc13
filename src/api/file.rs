//! One file, and the runs in it.

use super::Options;
use crate::error::{Error, Result};
use crate::model::Model;
use crate::read::{
    Layout, Source, {self},
};
use crate::run::{Origin, Run, Selection, Settings, View};
use crate::trace::{FastIndexMap, Places, Subject, Trace};
use crate::units::grouped;
use std::path::Path;
use std::sync::Arc;

/// Each process of a merged file gets a copy of all its names, so memory grows with the square of their number.
const MAX_MERGED_PROCESSES: usize = 1024;

/// Several questions sweep the trace once for each GPU.
const MAX_GPUS: usize = 1024;

pub(crate) struct File {
    pub source: Source,
    pub layout: Layout,
    /// Several where ranks were merged into it.
    pub runs: Vec<Arc<Run>>,
    places: Option<Places>,
}

impl File {
    pub fn read(source: Source, options: &Options) -> Result<Self> {
        let (trace, layout) = read::read(&source, &options.read)?;
        let origin = Origin {
            name: source.name().to_owned(),
            checksum: layout.checksum(),
            is_annotated: layout.is_annotated(),
        };
        let hosts = trace.hosts();
        check_size(&trace, hosts.len(), source.name())?;
        let (traces, places) = match trace.split(&hosts) {
            Some((parts, places)) => {
                drop(trace);
                (parts, Some(places))
            }
            None => (vec![trace], None),
        };
        let run = |trace| {
            let settings = with_recording(&trace, &source, options);
            Arc::new(Run::new(origin.clone(), trace, &settings))
        };
        let runs = traces.into_iter().map(run).collect();
        Ok(Self {
            source,
            layout,
            runs,
            places,
        })
    }

    /// One for each run; `None` for a rank that lacks what is selected. It fails if all do.
    pub fn views(&self, selection: &Selection) -> Result<Vec<Option<View>>> {
        let views: Vec<Result<View>> = self
            .runs
            .iter()
            .map(|run| View::new(Arc::clone(run), selection.clone()))
            .collect();
        match views.first() {
            Some(Err(error)) if views.iter().all(Result::is_err) => Err(error.clone()),
            _ => Ok(views.into_iter().map(Result::ok).collect()),
        }
    }

    /// The run of one of the file's events, and what it is called there.
    pub fn place(&self, subject: Subject) -> (usize, Subject) {
        self.places
            .as_ref()
            .map_or((0, subject), |places| places.of(subject))
    }
}

/// Refuses a file that holds the work of too many processes or GPUs.
fn check_size(trace: &Trace, processes: usize, name: &str) -> Result<()> {
    let events = &trace.events.gpu;
    let events_by_gpu = events
        .ids()
        .fold(|counts: &mut FastIndexMap<i32, usize>, id| {
            *counts.entry(events.get(id).device).or_default() += 1;
        });
    for (count, limit, what) in [
        (processes, MAX_MERGED_PROCESSES, "processes"),
        (events_by_gpu.len(), MAX_GPUS, "GPUs"),
    ] {
        if count > limit {
            let limit = grouped(limit as f64);
            let problem = format!(
                "it has work of over {limit} {what}; give a folder with one trace for each rank"
            );
            return Err(Error::input(name, problem));
        }
    }
    Ok(())
}

/// What the recorder stored stands in for options that are not given. What cannot be used leaves the usual warnings.
fn with_recording(trace: &Trace, source: &Source, options: &Options) -> Settings {
    let recording = &trace.metadata.recording;
    let mut settings = options.settings.clone();
    let capture = recording
        .capture
        .as_ref()
        .and_then(|name| Path::new(name).file_name());
    if let Some((name, path)) = capture
        .zip(source.path())
        .filter(|_| settings.captures.is_empty())
    {
        let file = Some(path.with_file_name("captures").join(name)).filter(|file| file.is_file());
        settings = file
            .and_then(|file| options.clone().capture(file).ok())
            .map_or(settings, |own| own.settings);
    }
    if settings.model.is_none() && !trace.has_shapes() && !trace.events.gpu.is_empty() {
        settings.model = Model::recorded(&recording.config, source.name())
            .ok()
            .map(Arc::new);
    }
    settings
}
