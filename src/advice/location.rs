//! Where in the program, and when in the run, a finding is.

use crate::names::{Tag, frame_in_words, frame_source, module_title, without_engine};
use crate::run::host::Doing;
use crate::run::{CallId, View};
use crate::trace::{FastIndexMap, NameId, OpId};
use rustc_hash::FxHashSet;

/// A stack loses its outer frames beyond this depth.
const MAX_FRAMES: usize = 64;

/// One instance of a finding. A field is `None` if the trace does not hold it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Location {
    /// The innermost function of the user's code, by its recorded name.
    pub frame: Option<String>,
    /// The path of the innermost module or, without modules, the innermost range.
    pub module: Option<String>,
    pub operator: Option<String>,
    /// When the instance began, in the trace's time.
    pub start: Option<i64>,
    /// The user's functions and the modules around the instance, outermost first.
    pub stack: Vec<String>,
}

impl Location {
    /// Something that began at `start`, in the place of `op` if it has an operator.
    pub fn at(view: &View, op: Option<OpId>, start: i64) -> Self {
        let mut location = match op {
            Some(op) => Self::of_operator(view, op),
            None => Self::default(),
        };
        location.start = Some(start);
        location
    }

    /// Where an operator ran. A backward operator is at the place of its forward operator.
    fn of_operator(view: &View, op: OpId) -> Self {
        let trace = &view.trace;
        let stacks = &view.links.stacks;
        let path = stacks.paths.lineage(stacks.path(op));
        let modules = stacks.paths.names(trace, stacks.module(op));
        // The user wrote the outermost of PyTorch's operators, and not those inside it.
        let around = view
            .links
            .tree
            .lineage(Some(op))
            .map(|op| trace.op_name(op));
        let outermost = around.filter(|name| Tag::Aten.fits(name)).last();
        Self {
            frame: stacks.source(op).map(|name| trace.name(name).to_owned()),
            module: (!modules.is_empty()).then(|| modules.join("/")),
            operator: Some(without_engine(outermost.unwrap_or(trace.op_name(op))).to_owned()),
            start: None,
            stack: stack_of(view, path.map(|path| stacks.paths.innermost(path))),
        }
    }

    /// Where the host was at `time`, by its account.
    pub fn of_host(view: &View, doing: &Doing, time: i64) -> Self {
        let trace = &view.trace;
        let mut location = Self::at(view, doing.operator, time);
        if let Some(place) = doing.place.map(|name| trace.name(name))
            && Tag::UserFrame.fits(place)
        {
            let frames = view.links.stacks.frame_and_callers(doing.frame);
            location.frame = Some(place.to_owned());
            location.stack = stack_of(view, frames.map(|id| trace.events.frames.get(id).name));
        }
        if location.module.is_none() {
            let name = doing.module_frame.or(doing.range);
            // An engine's iteration is a step, and no part of the program.
            let name = name.filter(|&name| !Tag::EngineIteration.fits(trace.name(name)));
            location.module = name.map(|name| module_title(trace.name(name)).to_owned());
        }
        location
    }

    /// The location of each of the calls.
    pub fn of_calls(view: &View, calls: &FxHashSet<CallId>) -> FastIndexMap<CallId, Self> {
        let mut locations = FastIndexMap::default();
        if calls.is_empty() {
            return locations;
        }
        let starts = view.work_ids().select(|id| {
            let call = view.work(id).call.filter(|call| calls.contains(call))?;
            Some((call, view.work(id).span.start))
        });
        for (id, start) in starts {
            locations.entry(id).or_insert_with(|| {
                let call = view.call(id);
                let mut location = Self::at(view, call.op, start);
                // A replayed call has its own operator and module, and not those of its launch.
                let price = view.price(call.price);
                location.operator =
                    (!price.is_kernel).then(|| view.trace.name(price.name).to_owned());
                let modules = view
                    .links
                    .stacks
                    .paths
                    .names(&view.trace, view.module_of(&call));
                location.module = (!modules.is_empty()).then(|| modules.join("/"));
                location
            });
        }
        locations
    }

    /// The function's file and first line, as in `models/bert.py:364`.
    pub fn source(&self) -> Option<String> {
        frame_source(self.frame.as_deref()?)
    }

    /// Such as `forward (bert.py:364)`.
    pub fn function_in_words(&self) -> Option<String> {
        frame_in_words(self.frame.as_deref()?, None)
    }
}

/// The user's functions and the modules among `frames`, which come innermost first.
fn stack_of(view: &View, frames: impl Iterator<Item = NameId>) -> Vec<String> {
    let names = frames.map(|name| view.trace.name(name));
    let wanted = names.filter(|name| Tag::UserFrame.fits(name) || Tag::ModuleFrame.fits(name));
    let mut stack: Vec<String> = wanted.take(MAX_FRAMES).map(str::to_owned).collect();
    stack.reverse();
    stack
}
