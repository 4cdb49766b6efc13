//! Operators nest, and wrappers repeat their child's shapes. This picks the one level that counts.

use crate::cost::{CostModel, Nesting, Rule};
use crate::link::Links;
use crate::names::Tag;
use crate::trace::{IdVec, Ids, Marks, NameId, OpId, Packed, Trace};
use rayon::prelude::*;

pub(crate) struct Ownership {
    /// For the names of operators.
    pub rules: IdVec<NameId, Option<Rule>>,
    /// The operator whose formula covers each operator's own work.
    pub owner: Packed<OpId, Option<OpId>>,
}

/// What lies inside an operator. With GPU work, only operators that launched some count.
#[derive(Clone, Copy, Default)]
struct Inside {
    launches_itself: bool,
    launches: bool,
    product: bool,
    formula: bool,
    namesake_child: bool,
}

impl Ownership {
    /// A graph capture has launch calls but no GPU events, and is `on_gpu` all the same.
    pub fn new(trace: &Trace, links: &Links, costs: &CostModel, on_gpu: bool) -> Self {
        let names = &trace.symbols.names;
        let is_operator = Marks::new(names.len());
        trace
            .events
            .operators
            .par_iter()
            .for_each(|op| is_operator.set(trace.op(op).name));
        let rule = |name| {
            is_operator
                .has(name)
                .then(|| costs.rule(&names[name]))
                .flatten()
        };
        let rules = names.ids().iter().map(rule).collect();
        let sweep = Sweep {
            trace,
            links,
            rules: &rules,
            launching: on_gpu.then(|| launching_ops(trace, links)),
        };
        Self {
            owner: Packed::from_pieces(&links.tree.stretches, |stretch| sweep.owners(stretch)),
            rules,
        }
    }

    /// The operators that are counted themselves, and pass both tests.
    pub fn counted(
        &self,
        trace: &Trace,
        by_rule: impl Fn(&Rule) -> bool + Sync,
        by_op: impl Fn(OpId) -> bool + Sync,
    ) -> Vec<OpId> {
        if !self.rules.iter().flatten().any(&by_rule) {
            return Vec::new();
        }
        let passes = |&op: &OpId| {
            self.rules[trace.op(op).name].as_ref().is_some_and(&by_rule)
                && self.owner.get(op) == Some(op)
                && by_op(op)
        };
        trace.events.operators.select(|op| Some(op).filter(passes))
    }
}

fn launching_ops(trace: &Trace, links: &Links) -> Marks<OpId> {
    let launching = Marks::new(trace.events.operators.len());
    let launches = &trace.events.launches;
    let launches_kernel = Tag::Launch.among(trace);
    let calls = launches
        .ids()
        .par_iter()
        .filter(|&launch| launches_kernel[launches.get(launch).name]);
    let by_events = links
        .gpu
        .ids()
        .par_iter()
        .filter_map(|event| links.gpu.get(event).op);
    calls
        .filter_map(|launch| links.launches.get(launch).op)
        .chain(by_events)
        .for_each(|op| launching.set(op));
    launching
}

struct Sweep<'a> {
    trace: &'a Trace,
    links: &'a Links,
    rules: &'a IdVec<NameId, Option<Rule>>,
    /// `None` on the CPU.
    launching: Option<Marks<OpId>>,
}

impl Sweep<'_> {
    fn owners(&self, stretch: Ids<OpId>) -> Vec<Option<OpId>> {
        let trace = self.trace;
        let links = self.links;
        let on_gpu = self.launching.is_some();
        let rule = |op: OpId| self.rules[trace.op(op).name].as_ref();
        let survey = self.survey(stretch);
        let inside = |op: OpId| survey[stretch.offset(op)];
        links
            .tree
            .inherit(stretch, |op, outer: Option<Option<OpId>>| {
                let outer = outer.flatten();
                let Some(own) = rule(op) else { return outer };
                let is_absorbed = outer
                    .and_then(|outer| Some((outer, rule(outer)?)))
                    .is_some_and(|(outer, above)| match above.nesting {
                        _ if own.nesting == Nesting::Always => is_only_namesake(trace, links, op),
                        Nesting::Everything => true,
                        Nesting::Whole if own.family == above.family || own.family.is_product() => {
                            true
                        }
                        // Time on the CPU cannot tell a helper from the work, so the outer formula has it all.
                        _ => {
                            !on_gpu
                                || (trace.op(outer).name == trace.op(op).name
                                    && inside(outer).launches_itself)
                        }
                    });
                let below = inside(op);
                let gives_way = match own.nesting {
                    Nesting::Always => false,
                    // Autocast calls an operator again from inside itself, with the inputs that really ran.
                    _ if below.namesake_child && !below.launches_itself => true,
                    Nesting::Whole | Nesting::Everything => false,
                    Nesting::Wrapper => below.formula && !below.launches_itself,
                    Nesting::Usual => below.product && (own.family.is_product() || !on_gpu),
                };
                if is_absorbed {
                    outer
                } else {
                    (!gives_way).then_some(op)
                }
            })
    }

    fn survey(&self, stretch: Ids<OpId>) -> Vec<Inside> {
        let trace = self.trace;
        let rules = self.rules;
        let on_gpu = self.launching.is_some();
        let launches_itself = |op| {
            self.launching
                .as_ref()
                .is_some_and(|launching| launching.has(op))
        };
        let mut inside: Vec<Inside> = stretch
            .iter()
            .map(|op| Inside {
                launches_itself: launches_itself(op),
                ..Inside::default()
            })
            .collect();
        for op in stretch.iter().rev() {
            let below = inside[stretch.offset(op)];
            if (!on_gpu || below.launches || below.launches_itself)
                && let Some(parent) = self.links.tree.parent(op)
            {
                let above = &mut inside[stretch.offset(parent)];
                let name = trace.op(op).name;
                above.launches = true;
                above.product |=
                    below.product || rules[name].is_some_and(|rule| rule.family.is_product());
                above.formula |= below.formula || rules[name].is_some();
                above.namesake_child |= trace.op(parent).name == name;
            }
        }
        inside
    }
}

/// The profiler drops an only child that has its parent's name.
fn is_only_namesake(trace: &Trace, links: &Links, op: OpId) -> bool {
    links.tree.parent(op).is_some_and(|parent| {
        trace.op(parent).name == trace.op(op).name && links.tree.children(parent).nth(1).is_none()
    })
}
