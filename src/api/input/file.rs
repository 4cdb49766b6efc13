//! Reads one file, and links and costs the runs in it: one run, or several where ranks were merged.

use crate::api::Options;
use crate::error::{Error, Result};
use crate::model::Model;
use crate::read::{self, Layout, Source};
use crate::run::{Origin, Run, Selection, Settings, View};
use crate::trace::{FastIndexMap, Places, Subject, Trace};
use crate::units::grouped;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Each process of a merged file gets a copy of all the file's names, so memory grows with the
/// square of the number of processes.
const MAX_MERGED_PROCESSES: usize = 1024;

/// Several questions sweep the trace once for each GPU.
const MAX_GPUS: usize = 1024;

/// A trace file that has been read.
pub(crate) struct File {
    pub source: Source,
    /// Where the events lie in the file's text, for writing it again with annotations.
    pub layout: Layout,
    /// One run for each rank in the file.
    pub runs: Vec<Arc<Run>>,
    /// Which run each event of a merged file went to. It is `None` unless a Chrome trace was split.
    places: Option<Places>,
}

impl File {
    pub fn read(source: Source, options: &Options) -> Result<Self> {
        let (mut traces, layout) = read::read(&source, &options.read)?;
        let origin = Origin {
            name: source.name().to_owned(),
            checksum: layout.checksum,
            is_chrome_trace: layout.text.is_some(),
            is_annotated: layout.is_annotated(),
        };
        let mut places = None;
        for trace in &traces {
            check_gpus(trace, source.name())?;
        }
        if let [trace] = &traces[..] {
            let hosts = trace.hosts();
            if hosts.len() > MAX_MERGED_PROCESSES {
                return Err(too_many(source.name(), MAX_MERGED_PROCESSES, "processes"));
            }
            // The parts are copies, so the whole is freed before linking takes more memory.
            if let Some((parts, places_of_events)) = trace.split(&hosts) {
                traces = parts;
                places = Some(places_of_events);
            }
        }
        let mut runs = Vec::new();
        for trace in traces {
            let settings = settings_for(&trace, &source, options);
            runs.push(Arc::new(Run::new(origin.clone(), trace, &settings)));
        }
        Ok(Self {
            source,
            layout,
            runs,
            places,
        })
    }

    /// A view of each run, or `None` for a run that lacks the selected steps or GPU. It fails if
    /// all runs lack them.
    pub fn views(&self, selection: &Selection) -> Result<Vec<Option<View>>> {
        let views: Vec<Result<View>> = self
            .runs
            .iter()
            .map(|run| View::new(Arc::clone(run), selection.clone()))
            .collect();
        if let Some(Err(first_error)) = views.first()
            && views.iter().all(Result::is_err)
        {
            return Err(first_error.clone());
        }
        Ok(views.into_iter().map(Result::ok).collect())
    }

    /// Finds one of the file's events: the index of its run, and its id within that run.
    pub fn place(&self, subject: Subject) -> (usize, Subject) {
        match &self.places {
            Some(places) => places.of(subject),
            None => (0, subject),
        }
    }
}

/// Refuses a file that holds the work of too many GPUs.
fn check_gpus(trace: &Trace, name: &str) -> Result<()> {
    let events = &trace.events.gpu;
    let events_by_gpu = events
        .ids()
        .fold(|counts: &mut FastIndexMap<i32, usize>, id| {
            *counts.entry(events.get(id).device).or_default() += 1;
        });
    if events_by_gpu.len() > MAX_GPUS {
        return Err(too_many(name, MAX_GPUS, "GPUs"));
    }
    Ok(())
}

fn too_many(name: &str, limit: usize, things: &str) -> Error {
    let limit = grouped(limit as f64);
    let problem =
        format!("it has work of over {limit} {things}; give a folder with one trace for each rank");
    Error::input(name, problem)
}

/// The caller's settings, completed by what our recorder stored with the trace: the capture of its
/// CUDA graphs, and the configuration of its model.
///
/// The user asked for neither, so one that cannot be used is no error. The run then gets the usual
/// warnings about missing shapes.
fn settings_for(trace: &Trace, source: &Source, options: &Options) -> Settings {
    let mut settings = options.settings.clone();
    if settings.captures.is_empty()
        && let Some(capture) = recorded_capture(trace, source)
        && let Ok(with_capture) = options.clone().shapes_from(capture)
    {
        settings = with_capture.settings;
    }

    let needs_model = !trace.has_shapes() && !trace.events.gpu.is_empty();
    if settings.model.is_none()
        && needs_model
        && let Ok(model) = Model::recorded(&trace.metadata.recording.config, source.name())
    {
        settings.model = Some(Arc::new(model));
    }
    settings
}

/// The capture that the trace names, if it lies in the folder `captures` beside the trace.
fn recorded_capture(trace: &Trace, source: &Source) -> Option<PathBuf> {
    let stored_name = trace.metadata.recording.capture.as_ref()?;
    // Only the last component counts, so that a trace cannot point to a file elsewhere.
    let file_name = Path::new(stored_name).file_name()?;
    let file = source.path()?.with_file_name("captures").join(file_name);
    file.is_file().then_some(file)
}
