//! The fields of one event's `args.rooftrace`, which `docs/commands.md` lists.
//!
//! A value that is unknown is left out, and so is a flag that is false. The fields are written
//! straight to the output, without a map in between, since a trace has millions of annotations.

use crate::analysis::{LaunchGeometry, Tally, why_above_roof};
use crate::link::Collective;
use crate::run::{Bucket, Call, View};
use crate::trace::{Dtype, WorkId};
use crate::units::{micros, ratio};
use serde::ser::{Serialize, SerializeMap, Serializer};

/// The largest group whose ranks every event of a collective lists. With all groups, the file of a
/// job would grow with the square of its ranks. `groups.rs` lists each group once.
const MAX_RANKS_ON_EVENT: u64 = 16;

/// What is added to one operator or GPU event.
pub(super) struct Annotation<'a> {
    pub content: Content<'a>,
    /// Whether the event is on the critical path.
    pub is_on_path: bool,
}

pub(super) enum Content<'a> {
    Call(CallPart<'a>),
    /// The event is one of a collective's operators or kernels.
    Collective(&'a Collective),
    /// The GPU event belongs to no call, as does a copy between host and device.
    WithoutCall {
        bucket: Bucket,
        bytes: Option<u64>,
        /// In nanoseconds.
        time: i64,
    },
}

/// A whole call, which is shown on its operator, or the share of it that one GPU event ran.
pub(super) struct CallPart<'a> {
    pub view: &'a View,
    pub call: Call,
    /// The shapes of the call's inputs. The text is empty if none were recorded.
    pub shapes: &'a str,
    /// `None` for the whole call.
    pub gpu_event: Option<WorkId>,
}

impl Serialize for Annotation<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = FieldWriter(serializer.serialize_map(None)?);
        match &self.content {
            Content::Call(part) => fields.call(part)?,
            Content::Collective(collective) => fields.collective(collective)?,
            &Content::WithoutCall {
                bucket,
                bytes,
                time,
            } => {
                fields.put("bucket", bucket.name())?;
                fields.put_known("bytes", bytes)?;
                fields.put_rate("gb_s", gb_per_second(bytes, time))?;
            }
        }
        fields.put_flag("on_path", self.is_on_path)?;
        fields.0.end()
    }
}

/// Writes the fields of an annotation, in the order of the calls.
struct FieldWriter<M>(M);

impl<M: SerializeMap> FieldWriter<M> {
    fn call(&mut self, part: &CallPart) -> Result<(), M::Error> {
        let view = part.view;
        let call = &part.call;
        let price = view.price(call.price);

        // A kernel names its operator, unless it was costed under its own name.
        if let Some(event) = part.gpu_event
            && view.trace.events.gpu.get(event).name != price.name
        {
            self.put("op", view.trace.name(price.name))?;
        }
        if !part.shapes.is_empty() {
            self.put("shapes", part.shapes)?;
        }
        self.put_known("dtype", view.cost(call).map(|cost| cost.dtype.name()))?;
        self.roofline(part)?;
        if let Some(event) = part.gpu_event {
            self.kernel(view, call, event)?;
        }
        if let Err(reason) = &price.cost {
            self.put("reason", reason.to_string())?;
        }
        Ok(())
    }

    /// The FLOPs and bytes, how fast they ran, and how close that is to the roof.
    fn roofline(&mut self, part: &CallPart) -> Result<(), M::Error> {
        let view = part.view;
        let call = &part.call;
        let mut tally = Tally::default();
        match part.gpu_event {
            Some(event) => {
                let time = view.work(event).span.length();
                tally.add_part(view, Some(call), time, view.share(call, event));
            }
            None => tally.add(view, call),
        }

        self.put_known("flops", tally.flops())?;
        self.put_known("bytes", tally.bytes())?;
        self.put_rate("flop_per_byte", tally.flop_per_byte())?;
        // A GPU event shows its own duration, but an operator's is not the time of its kernels.
        if part.gpu_event.is_none() {
            self.put("time_us", micros(call.time))?;
        }
        // An operator that only launches unrecorded work has a time that says nothing of speed.
        if view.times_measure_real_work() {
            self.put_rate("tflop_s", tally.tflop_s())?;
            self.put_rate("gb_s", tally.gb_s())?;
        }
        if tally.bytes().is_some_and(|bytes| bytes > 0) {
            self.put_known("bound", tally.bound())?;
        }
        if view.times_measure_real_work() {
            self.put_rate("roof_fraction", tally.roof_fraction())?;
        }
        self.put_known("above_roof", why_above_roof(view, &tally, call))?;
        self.put_known("least_bytes", tally.least_bytes())?;
        let is_inferred = tally.is_inferred || tally.least_bytes().is_some();
        self.put_flag("inferred", is_inferred)
    }

    /// What a kernel's name and launch geometry say about it.
    fn kernel(&mut self, view: &View, call: &Call, event: WorkId) -> Result<(), M::Error> {
        let kernel = view.trace.events.gpu.get(event);
        if view.price(call.price).cost.is_err() {
            self.put("family", view.family_in(call, Some(kernel.name)))?;
        }
        if let Some(facts) = view.facts_of_kernel(kernel.name) {
            self.put_known("role", facts.role)?;
        }
        let geometry = LaunchGeometry::of(view, call.processor, kernel.geometry);
        self.put_rate("waves", geometry.waves)?;
        self.put_known("cannot_fill", geometry.shortfall())
    }

    fn collective(&mut self, collective: &Collective) -> Result<(), M::Error> {
        let description = &collective.description;
        self.put("kind", description.kind.name())?;
        self.put_known("dtype", description.dtype.map(Dtype::name))?;
        self.put_known("bytes", description.bytes())?;
        self.put_known("in_elements", description.in_elements)?;
        self.put_known("out_elements", description.out_elements)?;
        if let Some(splits) = &collective.splits {
            self.put_known("in_splits", splits.inputs.as_ref())?;
            self.put_known("out_splits", splits.outputs.as_ref())?;
        }

        self.put_known("group", description.group_name.as_deref())?;
        self.put_known("group_size", description.group_size)?;
        self.put_flag("group_size_assumed", description.group_size_assumed)?;
        if let Some(ranks) = &description.group_ranks
            && ranks.size() <= MAX_RANKS_ON_EVENT
        {
            self.put("group_ranks", ranks)?;
        }
        self.put_known("peer", description.peer)?;

        if let Some(bandwidth) = gb_per_second(description.bytes(), collective.span.length()) {
            self.put("algorithm_gb_s", rounded(bandwidth))?;
            if let Some(factor) = description.kind.bus_factor(description.group_size) {
                self.put("bus_gb_s", rounded(bandwidth * factor))?;
            }
        }
        Ok(())
    }

    fn put(&mut self, key: &str, value: impl Serialize) -> Result<(), M::Error> {
        self.0.serialize_entry(key, &value)
    }

    fn put_known(&mut self, key: &str, value: Option<impl Serialize>) -> Result<(), M::Error> {
        match value {
            Some(value) => self.put(key, value),
            None => Ok(()),
        }
    }

    /// Writes a rate or a ratio, if it is known, [`rounded`].
    fn put_rate(&mut self, key: &str, rate: Option<f64>) -> Result<(), M::Error> {
        self.put_known(key, rate.map(rounded))
    }

    fn put_flag(&mut self, key: &str, is_set: bool) -> Result<(), M::Error> {
        if is_set {
            self.put(key, true)?;
        }
        Ok(())
    }
}

/// `time` is in nanoseconds, and a byte per nanosecond is a GB/s.
fn gb_per_second(bytes: Option<u64>, time: i64) -> Option<f64> {
    ratio(bytes? as f64, time as f64)
}

/// Rounds to about four significant digits, which are plenty for a rate and keep the file small.
pub(super) fn rounded(value: f64) -> f64 {
    let scale = match value {
        ..0.001 => 1e9,
        0.001..0.1 => 1e6,
        0.1..1.0 => 1e4,
        1.0..10.0 => 1e3,
        10.0..100.0 => 1e2,
        _ => 1e1,
    };
    (value * scale).round() / scale
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rates_keep_about_four_digits() {
        assert_eq!(rounded(0.123_456), 0.1235);
        assert_eq!(rounded(12.3456), 12.35);
        assert_eq!(rounded(1234.56), 1234.6);
    }
}
