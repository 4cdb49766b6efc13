//! What one rank did during a stretch of time, track by track.

use super::{Block, Kind, inside};
use crate::names::{Family, Tag};
use crate::run::{Bucket, Phase, View};
use crate::trace::{FastIndexMap, Intervals, Label, NameId, Span, WorkId};
use std::cmp::Reverse;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Track {
    Host,
    Stream(Option<i32>, Option<Label>),
    /// These two are for a trace without GPU events.
    Computing,
    Communicating,
}

impl Track {
    pub fn of(view: &View, id: WorkId) -> Self {
        let work = view.work(id);
        match (view.on_gpu(), work.bucket) {
            (true, _) => Self::Stream(
                view.processor(work.processor).gpu,
                view.trace.events.gpu.get(id).stream,
            ),
            (false, Bucket::Communication) => Self::Communicating,
            (false, _) => Self::Computing,
        }
    }

    fn name(self, view: &View) -> String {
        match self {
            Self::Host => "host".to_owned(),
            Self::Computing => "operators".to_owned(),
            Self::Communicating => "collectives".to_owned(),
            Self::Stream(gpu, stream) => {
                let gpu = gpu
                    .filter(|_| view.processors().len() > 1)
                    .map(|gpu| format!("GPU {gpu}, "));
                let number = stream
                    .and_then(Label::as_number)
                    .map(|number| format!(" {number}"));
                format!(
                    "{}stream{}",
                    gpu.unwrap_or_default(),
                    number.unwrap_or_default()
                )
            }
        }
    }
}

fn work_in(view: &View, window: Span) -> Vec<(WorkId, Span)> {
    view.timeline_positions().select(|place| {
        let id = view.work_at(place);
        Some((id, inside(view.work(id).span, window)?))
    })
}

/// By the work that the busiest device runs, which the host may have launched long before.
pub(super) fn phase_blocks(view: &View, window: Span) -> Vec<Block<'_>> {
    let mut blocks = Vec::<Block>::new();
    let main = view.main_processor();
    let mut add = |stage: Phase, span: Span| match blocks.last_mut() {
        Some(last) if last.kind == Kind::Phase(stage) => last.span = last.span.hull(span),
        last => {
            let span = Span {
                start: last.map_or(span.start, |last| last.span.end.max(span.start)),
                ..span
            };
            let block = Block {
                span,
                kind: Kind::Phase(stage),
                name: stage.name(),
                call: None,
                events: 1,
            };
            blocks.extend((span.length() > 0).then_some(block));
        }
    };
    let computing = work_in(view, window).into_iter().filter(|&(id, _)| {
        let work = view.work(id);
        work.processor == main && work.call.is_some()
    });
    let mut stretches: Vec<_> = computing
        .map(|(id, span)| (view.stage_of(id), span))
        .collect();
    let starved = view
        .phases
        .data
        .parts_in(window)
        .flat_map(|span| view.processor(main).busy.gaps_in(span));
    stretches.extend(starved.filter_map(|span| Some((Phase::Data, inside(span, window)?))));
    stretches.sort_by_key(|(_, span)| span.start);
    stretches
        .into_iter()
        .for_each(|(stage, span)| add(stage, span));
    // One phase alone says nothing.
    if blocks.len() > 1 { blocks } else { Vec::new() }
}

/// The host, and then the busiest streams first. Those beyond `most` share the last lane.
pub(super) fn tracks(
    view: &View,
    window: Span,
    most: usize,
) -> Vec<(String, Vec<Track>, Vec<Block<'_>>)> {
    let mut streams: FastIndexMap<Track, Vec<Block>> = FastIndexMap::default();
    for (id, span) in work_in(view, window) {
        streams
            .entry(Track::of(view, id))
            .or_default()
            .push(work_block(view, id, span));
    }
    let computing = |blocks: &[Block]| -> (bool, i64) {
        let time = blocks.iter().map(|block| block.span.length()).sum();
        (
            blocks
                .iter()
                .any(|block| matches!(block.kind, Kind::Work(_))),
            time,
        )
    };
    streams.sort_by_cached_key(|_, blocks| Reverse(computing(blocks)));
    let holes = view
        .processor(view.main_processor())
        .holes
        .left_out
        .parts_in(window);
    let hole = |span| {
        Some(Block {
            span: inside(span, window)?,
            kind: Kind::LeftOut,
            name: "left out",
            call: None,
            events: 1,
        })
    };
    if let Some((_, busiest)) = streams.first_mut() {
        busiest.extend(holes.filter_map(hole));
    }
    let mut tracks: Vec<_> = streams
        .into_iter()
        .map(|(track, blocks)| (track.name(view), vec![track], blocks))
        .collect();
    if tracks.len() > most {
        let (own, blocks): (Vec<_>, Vec<_>) = tracks
            .drain(most - 1..)
            .map(|(_, own, blocks)| (own, blocks))
            .unzip();
        tracks.push((
            format!("{} more streams", own.len()),
            own.concat(),
            blocks.concat(),
        ));
    }
    match tracks
        .iter_mut()
        .find(|(_, own, _)| own.contains(&Track::Computing))
    {
        Some((_, own, _)) => own.push(Track::Host),
        None => tracks.insert(
            0,
            (
                Track::Host.name(view),
                vec![Track::Host],
                host_blocks(view, window),
            ),
        ),
    }
    tracks
        .iter_mut()
        .for_each(|(_, _, blocks)| blocks.sort_by_key(|block| block.span.start));
    tracks
}

fn work_block(view: &View, id: WorkId, span: Span) -> Block<'_> {
    let work = view.work(id);
    let kernel = view.on_gpu().then(|| view.trace.events.gpu.get(id).name);
    let call = work.call.map(|it| view.call(it));
    let kind = match (work.bucket, &call) {
        (Bucket::Communication, _) => Kind::Communication,
        (Bucket::Transfer, _) => Kind::Transfer,
        (_, Some(call)) => Kind::Work(view.family_in(call, kernel)),
        (_, None) => Kind::Work(Family::Other),
    };
    let operator = call
        .map(|call| view.price(call.price))
        .filter(|price| !price.is_kernel || kernel.is_none());
    let name = operator.map(|price| view.trace.name(price.name));
    let name = name
        .or(kernel.map(|kernel| view.kernel_title(kernel)))
        .unwrap_or(work.bucket.name());
    Block {
        span,
        kind,
        name,
        call: work.call,
        events: 1,
    }
}

/// The outermost operators of every thread, the loader, and calls of the driver outside them or that wait.
fn host_blocks(view: &View, window: Span) -> Vec<Block<'_>> {
    let trace = &view.trace;
    let is_sync = Tag::SyncCall.among(&view.trace);
    let block = |span: Span, kind: Kind, name| {
        Some(Block {
            span: inside(span, window)?,
            kind,
            name,
            call: None,
            events: 1,
        })
    };
    let mut blocks = trace.events.operators.select(|id| {
        let op = view
            .links
            .tree
            .parent(id)
            .is_none()
            .then(|| trace.op(id))
            .filter(|op| op.span.overlap(window) > 0)?;
        block(
            op.span,
            Kind::Phase(view.stage(Some(id), op.span.start)),
            trace.name(op.name),
        )
    });
    blocks.extend(
        view.phases
            .data
            .parts_in(window)
            .filter_map(|span| block(span, Kind::Phase(Phase::Data), "loading data")),
    );
    let covered = Intervals::union(blocks.iter().map(|block| block.span).collect());
    let call = |span: Span, name: NameId| match is_sync[name] {
        true => block(span, Kind::Waiting, trace.name(name)),
        false if covered.has(span.start - window.start) => None,
        false => block(
            span,
            Kind::Phase(view.phases.at(span.start)),
            trace.name(name),
        ),
    };
    let launches = &trace.events.launches;
    let near = |id| Some(launches.get(id)).filter(|launch| launch.span.overlap(window) > 0);
    blocks.extend(
        launches
            .ids()
            .select(|id| near(id).and_then(|launch| call(launch.span, launch.name))),
    );
    blocks
}
