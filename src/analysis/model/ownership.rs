//! Operators nest, and wrappers repeat their child's shapes. This picks the one level that counts.

use crate::cost::{CostModel, Nesting, Rule};
use crate::link::Links;
use crate::trace::{IdVec, NameId, OpId, Trace};

pub(super) struct Ownership {
    pub rules: IdVec<NameId, Option<Rule>>,
    /// The operator whose formula covers each operator's own work.
    pub owner: IdVec<OpId, Option<OpId>>,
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
    pub fn new(trace: &Trace, links: &Links, costs: &CostModel) -> Self {
        Self::with_launches(trace, links, costs, !trace.events.gpu.is_empty())
    }

    /// A graph capture has launch calls but no GPU events, so it sets `on_gpu` itself.
    pub fn with_launches(trace: &Trace, links: &Links, costs: &CostModel, on_gpu: bool) -> Self {
        let mut rules = IdVec::filled(None, trace.symbols.names.values().len());
        let mut is_looked_up = IdVec::filled(false, rules.len());
        for op in trace.events.ops.iter().filter(|op| !std::mem::replace(&mut is_looked_up[op.name], true)) {
            rules[op.name] = costs.rule(trace.name(op.name));
        }
        let rule = |op: OpId| rules[trace.op(op).name];
        let inside = Self::survey(trace, links, &rules, on_gpu);
        let mut owner: IdVec<OpId, Option<OpId>> = IdVec::filled(None, inside.len());
        for &op in &links.order {
            let outer = links.parent[op].and_then(|parent| owner[parent]);
            let Some(own) = rule(op) else {
                owner[op] = outer;
                continue;
            };
            let is_absorbed =
                outer.and_then(|outer| Some((outer, rule(outer)?))).is_some_and(|(outer, above)| match above.nesting {
                    _ if own.nesting == Nesting::Always => is_only_namesake(trace, links, op),
                    Nesting::Everything => true,
                    Nesting::Whole if own.family == above.family || own.family.is_product() => true,
                    // Time on the CPU cannot tell a helper from the work, so the outer formula has it all.
                    _ => !on_gpu || (trace.op(outer).name == trace.op(op).name && inside[outer].launches_itself),
                });
            let below = inside[op];
            let gives_way = match own.nesting {
                Nesting::Always => false,
                // Autocast calls an operator again from inside itself, with the inputs that really ran.
                _ if below.namesake_child && !below.launches_itself => true,
                Nesting::Whole | Nesting::Everything => false,
                Nesting::Wrapper => below.formula && !below.launches_itself,
                Nesting::Usual => below.product && (own.family.is_product() || !on_gpu),
            };
            owner[op] = if is_absorbed { outer } else { (!gives_way).then_some(op) };
        }
        Self { rules, owner }
    }

    fn survey(trace: &Trace, links: &Links, rules: &IdVec<NameId, Option<Rule>>, on_gpu: bool) -> IdVec<OpId, Inside> {
        let mut inside = IdVec::filled(Inside::default(), trace.events.ops.len());
        if on_gpu {
            let launches_kernel = trace.by_name(|name| name.contains("Launch"));
            let captured = trace
                .events
                .launches
                .iter()
                .zip(links.launch_op.iter())
                .filter(|(launch, _)| launches_kernel[launch.name])
                .map(|(_, &op)| op);
            links
                .gpu
                .iter()
                .map(|link| link.op)
                .chain(captured)
                .flatten()
                .for_each(|op| inside[op].launches_itself = true);
        }
        for &op in links.order.iter().rev() {
            let (below, name) = (inside[op], trace.op(op).name);
            if let Some(parent) = links.parent[op].filter(|_| !on_gpu || below.launches || below.launches_itself) {
                let above = &mut inside[parent];
                above.launches = true;
                above.product |= below.product || rules[name].is_some_and(|rule| rule.family.is_product());
                above.formula |= below.formula || rules[name].is_some();
                above.namesake_child |= trace.op(parent).name == name;
            }
        }
        inside
    }
}

/// The profiler drops an only child that has its parent's name.
fn is_only_namesake(trace: &Trace, links: &Links, op: OpId) -> bool {
    links.parent[op]
        .is_some_and(|parent| trace.op(parent).name == trace.op(op).name && links.children(parent).nth(1).is_none())
}
