//! Finds what a name stands for, so that any name which one command prints works in all the others.
//!
//! The first of these that has the name decides:
//!
//! ```text
//! operators   aten::mm, mm, matmul 8×64×32, qkv, and kinds of work: matmul, experts, all_reduce
//! kernels     flash_fwd_kernel, or the whole name with its template arguments
//! modules     Qwen2RMSNorm, Qwen2DecoderLayer_3/Qwen2MLP, layers.3.mlp
//! phases      backward
//! functions   normalize, model.py:63, normalize (model.py:63)
//! ranges      Optimizer.step*, and operators around others, such as aten::linear
//! ```

use super::View;
use super::region::Region;
use crate::names::{
    Family, NamePattern, Role, Tag, aten_name, kernel_function, operation, spellings_of_frame,
    without_engine, without_noise,
};
use crate::run::host::HostSweep;
use crate::run::{HostCause, Phase, Price, PriceId};
use crate::trace::{IdVec, Intervals, Marks, NameId, Span, WorkId};
use rayon::prelude::*;

/// What a name stands for.
pub(crate) struct Named {
    /// Such as `a module`.
    pub meaning: &'static str,
    pub region: Region,
}

impl View {
    /// What the pattern names, or `None` if it names nothing.
    pub fn named(&self, pattern: &NamePattern) -> Option<Named> {
        type Search = fn(&View, &NamePattern) -> Option<Region>;
        const SEARCHES: [(&str, Search); 6] = [
            ("an operator or a kind of work", View::operators_named),
            ("a kernel", |view, pattern| {
                view.kernels_where(|name| pattern.is(name))
            }),
            ("a module", View::modules_named),
            ("a phase", View::phase_named),
            ("a function", View::functions_named),
            ("a range", Region::of_ranges),
        ];

        for (meaning, search) in SEARCHES {
            if let Some(region) = search(self, pattern) {
                return Some(Named { meaning, region });
            }
        }
        None
    }

    /// The work of the operators, families, roles and kinds of collective that the pattern names.
    pub fn operators_named(&self, pattern: &NamePattern) -> Option<Region> {
        let prices = self.prices().par_iter();
        let by_price: Vec<bool> = prices
            .map(|price| self.spellings_of(price).iter().any(|name| pattern.is(name)))
            .collect();
        let by_price: IdVec<PriceId, bool> = by_price.into_iter().collect();
        let by_family =
            Family::ALL.map(|family| pattern.is(family.name()) || pattern.is(family.in_words()));
        let by_role = Role::ALL.map(|role| pattern.is(role.name()) || pattern.is(role.in_words()));
        let in_sampler = self.time_in_sampler();

        let region = Region::new(self, Intervals::default(), |id| {
            let Some(call) = self.work(id).call.map(|call| self.call(call)) else {
                return false;
            };
            let family = self.family_in(&call, self.kernel_of_work(id));
            let role = self.role_of_work(id, &in_sampler);
            by_price[call.price]
                || by_family[family as usize]
                || role.is_some_and(|role| by_role[role as usize])
        });
        for collective in self.collectives() {
            if pattern.is(collective.description.kind.name()) {
                for event in collective.kernels() {
                    region.work.set(event);
                }
            }
        }
        self.unless_empty(region)
    }

    /// The GPU events that have a name which passes the test.
    pub fn kernels_where(&self, is_wanted: impl Fn(&str) -> bool) -> Option<Region> {
        let mut by_name = IdVec::filled(false, self.trace.symbols.names.len());
        for kernel in self.kernel_names() {
            let name = self.trace.name(kernel);
            let function = kernel_function(name);
            let spellings = [
                name,
                self.kernel_title(kernel),
                &without_noise(name),
                &function,
                function.rsplit("::").next().unwrap_or_default(),
            ];
            by_name[kernel] = spellings.into_iter().any(&is_wanted);
        }
        self.unless_empty(Region::new(self, Intervals::default(), |id| {
            self.kernel_of_work(id).is_some_and(|name| by_name[name])
        }))
    }

    /// The host's time at the places, or else with the causes, that the pattern names. These are the
    /// rows of the host's table. Any other name has the time of its module, phase or range.
    pub fn host_time_named(&self, pattern: &NamePattern) -> Option<Intervals> {
        let is_place = self.places_named(pattern);
        let is_cause =
            HostCause::ALL.map(|cause| pattern.is(cause.name()) || pattern.is(cause.in_words()));
        let mut time = self.host_time_where(|place, _| place.is_some_and(|name| is_place[name]));
        if time.hull().is_none() {
            time = self.host_time_where(|_, cause| is_cause[cause as usize]);
        }
        if time.hull().is_none() {
            let region = self
                .modules_named(pattern)
                .or_else(|| self.phase_named(pattern))
                .or_else(|| Region::of_ranges(self, pattern));
            time = region?.host_time;
        }
        Some(time)
    }

    /// Names of all kinds that the run has, from which an error can suggest some.
    pub fn all_names(&self) -> Vec<String> {
        let mut names = self.module_names();
        names.extend(self.range_names());
        for price in self.prices().iter().filter(|price| !price.is_kernel) {
            names.push(self.trace.name(price.name).to_owned());
        }
        for kernel in self.kernel_names() {
            names.push(self.kernel_title(kernel).to_owned());
        }
        for name in self.trace.symbols.names.values() {
            if Tag::UserFrame.fits(name) {
                names.extend(crate::names::frame_in_words(name, None));
            }
        }
        names.extend(Family::ALL.map(|family| family.name().to_owned()));
        names
    }

    /// The name and the class of each module.
    pub(super) fn module_names(&self) -> Vec<String> {
        let paths = &self.links.stacks.paths;
        let mut names = Vec::new();
        for module in paths.modules() {
            names.push(paths.last_name(&self.trace, module).to_owned());
            names.push(self.class_of(module).to_owned());
        }
        names
    }

    pub(super) fn range_names(&self) -> Vec<String> {
        let is_range = Marks::new(self.trace.symbols.names.len());
        for id in self.trace.events.annotations.iter() {
            is_range.set(self.trace.op(id).name);
        }
        let names = self.trace.symbols.names.ids().iter();
        names
            .filter(|&name| is_range.has(name))
            .map(|name| self.trace.name(name).to_owned())
            .collect()
    }

    fn kernel_names(&self) -> Vec<NameId> {
        let is_kernel = Marks::new(self.trace.symbols.names.len());
        let events = &self.trace.events.gpu;
        events
            .ids()
            .for_each(|id| is_kernel.set(events.get(id).name));
        let names = self.trace.symbols.names.ids().iter();
        names.filter(|&name| is_kernel.has(name)).collect()
    }

    /// Each name under which the user may have seen the calls with this price.
    fn spellings_of(&self, price: &Price) -> Vec<String> {
        let name = self.trace.name(price.name);
        let label = price.label(&self.trace);
        let mut spellings = vec![name.to_owned(), operation(name)];
        spellings.extend(aten_name(name).map(str::to_owned));
        if let Some(part) = price.part {
            spellings.push(part.name().to_owned());
            spellings.push(format!("{}: {label}", part.name()));
        }
        // A table tells rows with one label apart by such a remark.
        let dtype = price.cost.as_ref().map(|cost| cost.dtype.name());
        let shapes = self.trace.symbols.signatures[price.signature].shapes();
        for remark in [dtype.unwrap_or_default(), name, &shapes] {
            spellings.push(format!("{label} ({remark})"));
        }
        spellings.push(label);
        spellings
    }

    /// The screens call a module's own function `Class.forward`.
    fn modules_named(&self, pattern: &NamePattern) -> Option<Region> {
        match pattern.text().strip_suffix(".forward") {
            Some(class) => Region::of_modules(self, &NamePattern::new(class)),
            None => Region::of_modules(self, pattern),
        }
    }

    fn phase_named(&self, pattern: &NamePattern) -> Option<Region> {
        let phase = Phase::ALL
            .into_iter()
            .find(|phase| pattern.is(phase.name()))?;
        Some(Region::of_phase(self, phase))
    }

    /// The user's functions, each without the other functions of the user's that it calls.
    fn functions_named(&self, pattern: &NamePattern) -> Option<Region> {
        let is_users = Tag::UserFrame.among(&self.trace);
        let is_place = self.places_named(pattern);
        let is_wanted = |name: NameId| is_users[name] && is_place[name];
        if !self.trace.symbols.names.ids().iter().any(is_wanted) {
            return None;
        }
        let host_time = self.host_time_where(|place, _| place.is_some_and(is_wanted));
        Some(Region::new(self, host_time, |id| {
            let op = self.operator_of_work(id);
            op.and_then(|op| self.links.stacks.source(op))
                .is_some_and(is_wanted)
        }))
    }

    fn places_named(&self, pattern: &NamePattern) -> IdVec<NameId, bool> {
        let without_class = pattern.without_class();
        self.trace.by_name(|name| {
            let mut spellings = spellings_of_frame(name);
            spellings.extend([name.to_owned(), without_engine(name).to_owned()]);
            spellings.iter().any(|name| without_class.is(name))
        })
    }

    /// When the host worked at a place and with a cause that pass the test.
    fn host_time_where(
        &self,
        is_wanted: impl Fn(Option<NameId>, HostCause) -> bool + Sync,
    ) -> Intervals {
        let sweep = HostSweep::new(self);
        let spans = sweep.fold(self.host_window(), &[], |spans: &mut Vec<Span>, slice| {
            let doing = slice.doing;
            if doing.cause == HostCause::Waiting || !is_wanted(doing.place, doing.cause) {
                return;
            }
            match spans.last_mut() {
                Some(last) if last.end == slice.span.start => last.end = slice.span.end,
                _ => spans.push(slice.span),
            }
        });
        Intervals::union(spans)
    }

    fn unless_empty(&self, region: Region) -> Option<Region> {
        let is_selected = |id: WorkId| region.work.has(id) && self.work(id).bucket.is_timed();
        if self.work_ids().any(is_selected) {
            Some(region)
        } else {
            None
        }
    }
}
