//! Names what was going on around a gap, so that a finding about idle time can give an example:
//! "idle after a sync, such as aten::item".

use crate::analysis::host::gaps::largest;
use crate::analysis::host::table::place_title;
use crate::names::{Tag, without_engine};
use crate::run::View;
use crate::run::host::HostSweep;
use crate::trace::{FastIndexMap, LaunchId, NameId, Span, WorkId};
use crate::units::shortened;

/// The first screen shows this many characters of a finding's place.
const PLACE_WIDTH: usize = 66;

/// Joins a place, some linking words such as "as in", and a name, which is shortened to fit.
pub(crate) fn with_example(place: &str, link: &str, name: &str) -> String {
    let opening = format!("{place}, {link} ");
    let name = shortened(without_engine(name), PLACE_WIDTH - opening.len());
    format!("{opening}{name}")
}

/// The name of the outermost ATen operator around an API call, or else of the call itself.
pub(crate) fn caller_of(view: &View, call: LaunchId) -> &str {
    let trace = &view.trace;
    let operators_around = view.links.tree.lineage(view.links.launches.get(call).op);
    let outermost = operators_around
        .map(|op| trace.op_name(op))
        .filter(|name| Tag::Aten.fits(name))
        .last();
    outermost.unwrap_or(trace.name(trace.events.launches.get(call).name))
}

/// The name of the operator that launched a GPU event, or else the title of its kernel.
pub(crate) fn name_of_work(view: &View, work: WorkId) -> &str {
    if let Some(call) = view.work(work).call {
        let price = view.price(view.call(call).price);
        if !price.is_kernel {
            return view.trace.name(price.name);
        }
    }
    view.kernel_title(view.trace.events.gpu.get(work).name)
}

/// Where the host was for most of a gap, by its account: in one place or, if that changed often, in
/// one range.
pub(crate) fn host_activity(view: &View, gap: Span) -> Option<String> {
    type Times = FastIndexMap<(Option<NameId>, Option<NameId>), i64>;
    let times = HostSweep::new(view).fold(gap, &[], |times: &mut Times, slice| {
        *times
            .entry((slice.doing.place, slice.doing.range))
            .or_default() += slice.span.length();
    });
    let place = largest(times.iter().map(|(&(place, _), &time)| (place, time)))?;
    let range = largest(times.iter().map(|(&(_, range), &time)| (range, time)))?;
    let in_place: i64 = times
        .iter()
        .filter(|((other, _), _)| *other == place)
        .map(|(_, time)| time)
        .sum();
    let name = if in_place > gap.length() / 2 {
        place
    } else {
        range.or(place)
    };
    Some(place_title(view, Some(name?), None))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_example_is_cut_to_the_width_of_the_screen() {
        assert_eq!(with_example("idle", "as in", "load"), "idle, as in load");
        let long = with_example("idle", "as in", &"x".repeat(200));
        assert_eq!(long.chars().count(), PLACE_WIDTH);
    }
}
