//! The events that are open on the driving threads at one moment, and the cause and the place that
//! follow from them.
//!
//! The innermost event gives the cause. The place is the first of these that exists:
//!
//! 1. The innermost frame of the user's code. Other packages count as the user's, but PyTorch and
//!    Python's own library do not. Autograd's thread continues the main thread's stack.
//! 2. The data loader's range.
//! 3. The outermost operator.
//! 4. The innermost range, other than a step's marker.
//! 5. The API call.

use super::HostCause;
use crate::trace::{FrameId, NameId, OpId, Span};

/// A Python frame that is the user's, a module's, or of the wrappers of compiled code.
#[derive(Clone, Copy)]
pub(super) struct OpenFrame {
    pub id: FrameId,
    pub cause: HostCause,
    /// The name of this frame if it is the user's, or else of the nearest such frame around it.
    pub user_frame: Option<NameId>,
    /// Likewise for the frame of a module.
    pub module: Option<NameId>,
    /// The frame of the module in which `user_frame` was called.
    pub module_of_user_frame: Option<NameId>,
}

#[derive(Clone, Copy)]
pub(super) struct OpenOperator {
    pub id: OpId,
    pub cause: HostCause,
    pub outermost: NameId,
}

#[derive(Clone, Copy)]
pub(super) struct OpenRange {
    pub name: NameId,
    /// The name of this range if it is the loader's, or else of the loader's range around it.
    pub loader: Option<NameId>,
    pub runs_compiled_code: bool,
}

#[derive(Clone, Copy)]
pub(super) struct OpenCall {
    pub name: NameId,
    pub cause: HostCause,
}

/// The open events of one kind on one thread, outermost first.
pub(super) struct Stack<T>(Vec<(Span, T)>);

impl<T> Default for Stack<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Copy> Stack<T> {
    pub fn push(&mut self, span: Span, event: T) {
        self.0.push((span, event));
    }

    #[inline]
    pub fn top(&self) -> Option<T> {
        self.0.last().map(|&(_, event)| event)
    }

    /// When the innermost event began, or `i64::MIN` if none is open.
    #[inline]
    fn start(&self) -> i64 {
        self.0.last().map_or(i64::MIN, |(span, _)| span.start)
    }

    /// Removes the events that have ended by `time`. Returns when the innermost of the rest ends.
    #[inline]
    fn close_until(&mut self, time: i64) -> i64 {
        while let Some((span, _)) = self.0.last() {
            if span.end > time {
                return span.end;
            }
            self.0.pop();
        }
        i64::MAX
    }
}

/// Each kind of event has a stack of its own, since their edges cross by a little.
#[derive(Default)]
pub(super) struct OpenOnThread {
    pub frames: Stack<OpenFrame>,
    pub operators: Stack<OpenOperator>,
    pub ranges: Stack<OpenRange>,
    pub calls: Stack<OpenCall>,
}

impl OpenOnThread {
    /// Removes the events that have ended by `time`, and returns when the next one ends.
    #[inline]
    pub fn close_until(&mut self, time: i64) -> i64 {
        let frames = self.frames.close_until(time);
        let operators = self.operators.close_until(time);
        let ranges = self.ranges.close_until(time);
        frames
            .min(operators)
            .min(ranges)
            .min(self.calls.close_until(time))
    }

    /// When the thread last entered an operator or an API call that is still open.
    #[inline]
    fn working_since(&self) -> i64 {
        self.operators.start().max(self.calls.start())
    }

    #[inline]
    fn cause(&self) -> HostCause {
        if let Some(call) = self.calls.top() {
            return call.cause;
        }
        // A custom operator can run Python, whose frames then begin after it.
        if let Some(operator) = self.operators.top()
            && self.operators.start() >= self.frames.start()
        {
            return operator.cause;
        }
        if self.ranges.start() > self.frames.start()
            && self
                .ranges
                .top()
                .is_some_and(|range| range.runs_compiled_code)
        {
            return HostCause::CompileRuntime;
        }
        self.frames
            .top()
            .map_or(HostCause::Python, |frame| frame.cause)
    }
}

/// What the host is doing at one moment, and where.
#[derive(Clone, Copy)]
pub(crate) struct Doing {
    pub cause: HostCause,
    /// The name of a frame, an operator, a range or an API call. `None` outside all of them.
    pub place: Option<NameId>,
    /// The name of the outermost operator.
    pub outermost_operator: Option<NameId>,
    /// An operator that is open, and whose module and stack are those of the moment.
    pub operator: Option<OpId>,
    /// The innermost frame that is the user's, a module's or a wrapper's.
    pub frame: Option<FrameId>,
    /// The name of the innermost module's frame.
    pub module_frame: Option<NameId>,
    /// The name of the frame of the module in which the innermost of the user's functions was called.
    pub module_of_place: Option<NameId>,
    /// The name of the innermost range, other than a step's marker.
    pub range: Option<NameId>,
}

impl Doing {
    /// `threads` begins with the main thread. The thread that counts is the last to have entered an
    /// operator or an API call that is still open, or else the main thread.
    #[inline]
    pub(super) fn on(threads: &[OpenOnThread]) -> Self {
        let main = &threads[0];
        let mut active = main;
        for worker in &threads[1..] {
            if worker.working_since() > active.working_since() {
                active = worker;
            }
        }

        let own_frame = active.frames.top();
        let main_frame = main.frames.top();
        let in_user_code = own_frame
            .filter(|frame| frame.user_frame.is_some())
            .or(main_frame);
        let user_frame = in_user_code.and_then(|frame| frame.user_frame);
        let frame = own_frame.or(main_frame);
        let range = active.ranges.top().or(main.ranges.top());
        let operator = active.operators.top();
        let outermost_operator = operator.map(|operator| operator.outermost);
        let place = user_frame
            .or(range.and_then(|range| range.loader))
            .or(outermost_operator)
            .or(range.map(|range| range.name))
            .or(active.calls.top().map(|call| call.name));
        Self {
            cause: active.cause(),
            place,
            outermost_operator,
            operator: operator.map(|operator| operator.id),
            frame: frame.map(|frame| frame.id),
            module_frame: frame.and_then(|frame| frame.module),
            module_of_place: in_user_code.and_then(|frame| frame.module_of_user_frame),
            range: range.map(|range| range.name),
        }
    }
}
