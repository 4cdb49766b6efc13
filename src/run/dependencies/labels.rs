//! What each piece of a rank's work is, for scenarios and for the rows of the critical path.
//!
//! The labels outlive the rank's trace, so they hold text where the trace has ids. The ranks of a
//! job run nearly the same operators, and keep one copy of that text between them.

use crate::names::{Family, operation};
use crate::run::{Phase, Price, PriceId, View};
use crate::trace::{Id, IdVec, Ids, Marks, NameId, Packed, WorkId, ids, row};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::{Arc, Mutex, PoisonError};
use xxhash_rust::xxh3::xxh3_64;

ids!(OperatorId, StretchId);

/// Describing one operator is too little work for a task of its own.
const MIN_OPERATORS_PER_TASK: usize = 256;

/// An operator with one set of inputs, or a GPU event that has no operator.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Operator {
    pub key: OperatorKey,
    /// The short title of a GPU event that has no operator.
    kernel_title: Option<Box<str>>,
}

/// Identifies like calls across ranks, whose ids for names and signatures differ.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct OperatorKey {
    /// The name in the trace.
    name: Box<str>,
    /// A digest of the shapes of the inputs.
    shapes: u64,
}

impl OperatorKey {
    pub fn of(view: &View, price: &Price) -> Self {
        let shapes = view.trace.symbols.signatures[price.signature].shapes();
        Self {
            name: view.trace.name(price.name).into(),
            shapes: xxh3_64(shapes.as_bytes()),
        }
    }
}

impl Operator {
    fn of_price(view: &View, price: &Price) -> Self {
        let mut kernel_title = None;
        if price.is_kernel {
            kernel_title = Some(view.kernel_title(price.name).into());
        }
        Self {
            key: OperatorKey::of(view, price),
            kernel_title,
        }
    }

    fn of_gpu_event(view: &View, name: NameId) -> Self {
        Self {
            key: OperatorKey {
                name: view.trace.name(name).into(),
                shapes: 0,
            },
            kernel_title: Some(view.kernel_title(name).into()),
        }
    }

    /// The name under which the critical path lists it, whatever its shapes.
    pub fn title(&self) -> String {
        match &self.kernel_title {
            Some(title) => title.to_string(),
            None => operation(&self.key.name),
        }
    }
}

/// What one piece of work is.
#[derive(Clone, Copy)]
pub(crate) struct WorkLabel {
    /// It is `None` for a collective on a CPU.
    pub operator: Option<OperatorId>,
    pub family: Family,
    pub phase: Phase,
    /// How many collectives were launched before the work.
    pub stretch: StretchId,
}
row!(WorkLabel {
    operator,
    family,
    phase,
    stretch
});
row!(Family, |family| family as u64, |word| {
    let family = Family::ALL.get(word as usize);
    family.copied().unwrap_or(Family::Other)
});

/// The labels of all of one rank's work.
pub(crate) struct WorkLabels {
    /// An operator for each of the rank's prices, and then for each GPU event that is in no call.
    operators: IdVec<OperatorId, Arc<Operator>>,
    labels: Packed<WorkId, WorkLabel>,
}

/// The operators that the ranks of a job have run so far.
#[derive(Default)]
pub(crate) struct SharedOperators(Mutex<FxHashSet<Arc<Operator>>>);

impl WorkLabels {
    pub(super) fn new(view: &View) -> Self {
        let of_prices: Vec<Arc<Operator>> = view
            .prices()
            .par_iter()
            .with_min_len(MIN_OPERATORS_PER_TASK)
            .map(|price| Arc::new(Operator::of_price(view, price)))
            .collect();
        let mut operators: IdVec<OperatorId, _> = of_prices.into_iter().collect();
        let mut of_gpu_events = FxHashMap::default();
        for name in names_outside_calls(view) {
            let operator = Arc::new(Operator::of_gpu_event(view, name));
            of_gpu_events.insert(name, operators.push(operator));
        }
        let mut collectives_launched: Vec<i64> = view
            .collectives()
            .iter()
            .map(|call| call.launched)
            .collect();
        collectives_launched.sort_unstable();
        let labels = Packed::from_fn(view.work_ids().len(), |work| {
            let launched = view.work(work).launched;
            let stretch = collectives_launched.partition_point(|&time| time < launched);
            label_of(view, work, StretchId::from_index(stretch), &of_gpu_events)
        });
        Self { operators, labels }
    }

    #[inline]
    pub fn of(&self, work: WorkId) -> WorkLabel {
        self.labels.get(work)
    }

    pub fn work_ids(&self) -> Ids<WorkId> {
        self.labels.ids()
    }

    pub fn operators(&self) -> &IdVec<OperatorId, Arc<Operator>> {
        &self.operators
    }

    pub(super) fn share_operators(&mut self, shared: &SharedOperators) {
        let mut known = shared.0.lock().unwrap_or_else(PoisonError::into_inner);
        for operator in self.operators.iter_mut() {
            match known.get(operator) {
                Some(same) => *operator = Arc::clone(same),
                None => {
                    known.insert(Arc::clone(operator));
                }
            }
        }
    }
}

/// The names of the GPU events that belong to no call, such as collectives.
fn names_outside_calls(view: &View) -> Vec<NameId> {
    if !view.on_gpu() {
        return Vec::new();
    }
    let names = view.trace.symbols.names.ids();
    let is_wanted = Marks::new(names.len());
    view.work_ids().for_each(|id| {
        if view.work(id).call.is_none() {
            is_wanted.set(view.trace.events.gpu.get(id).name);
        }
    });
    names.iter().filter(|&name| is_wanted.has(name)).collect()
}

fn label_of(
    view: &View,
    work: WorkId,
    stretch: StretchId,
    of_gpu_events: &FxHashMap<NameId, OperatorId>,
) -> WorkLabel {
    let phase = view.phase_of_work(work);
    let kernel = view.kernel_of_work(work);
    let Some(call) = view.work(work).call else {
        return WorkLabel {
            operator: kernel.map(|name| of_gpu_events[&name]),
            family: Family::Other,
            phase,
            stretch,
        };
    };
    let call = view.call(call);
    WorkLabel {
        operator: Some(operator_of_price(call.price)),
        family: view.family_in(&call, kernel),
        phase,
        stretch,
    }
}

/// The prices' operators come first, and in the same order.
fn operator_of_price(price: PriceId) -> OperatorId {
    OperatorId::from_index(price.index())
}
