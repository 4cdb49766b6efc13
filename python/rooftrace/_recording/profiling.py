"""One session of PyTorch's profiler, which can be ended from any state."""

import gc
import sys
from contextlib import suppress
from typing import Any

from . import forks, glibc, other_profilers
from .export import Export
from .ranges import Range

# Parts of the names of CUDA's and HIP's calls.
GRAPH_CALLS = ("GraphLaunch", "BeginCapture")


def is_capturing() -> bool:
    """Stopping the profiler waits for the GPU, which would ruin a graph that is being captured."""
    import torch

    cuda: Any = torch.cuda
    return bool(cuda.is_initialized() and cuda.is_current_stream_capturing())


class Profiling:
    """Made a step early where it can be, so that the profiler's own start-up is not measured."""

    is_being_made = False
    """Tells our profiler from one of the script's."""

    def __init__(self, *, memory: bool = False, with_stack: bool = False) -> None:
        import torch

        other_profilers.refuse_if_running()
        forks.note_that_the_profiler_is_used()
        Profiling.is_being_made = True
        try:
            self._profiler = torch.profiler.profile(record_shapes=True, profile_memory=memory, with_stack=with_stack)
            self._profiler.prepare_trace()
        finally:
            Profiling.is_being_made = False
        session: Any = self._profiler.profiler
        # PyTorch 2.4 makes a Python object of every event as it stops. That is slow and large, and we need none.
        session._parse_kineto_results = _no_events
        self._session = session
        self._memory = memory
        self._with_stack = with_stack
        self._is_started = False
        self._is_stopped = False
        self._step: Range | None = None

    @property
    def is_running(self) -> bool:
        return self._is_started and not self._is_stopped

    def start(self) -> None:
        if not self._is_started:
            self._profiler.start_trace()
            self._is_started = True

    def begin_step(self, name: str) -> None:
        self.start()
        self._step = Range(name)

    def end_step(self) -> None:
        step, self._step = self._step, None
        if step is not None:
            step.close()

    def stop(self) -> None:
        if self._is_stopped:
            return
        self._is_stopped = True
        self.end_step()
        self.start()  # A prepared profiler is released only by starting and stopping it.
        self._profiler.stop_trace()
        _end_open_ranges()

    def release(self) -> None:
        """Stops if it has not yet, and frees the events."""
        with suppress(Exception):
            self.stop()
        self._session.kineto_results = None
        self._session.entered = False  # Or it would pass for a profiler that has yet to start.
        glibc.release_free_memory()

    def has_graph_calls(self) -> bool:
        self.stop()
        names = {event.name() for event in self._session.kineto_results.events()}
        return any(call in name for name in names for call in GRAPH_CALLS)

    def export(self) -> Export:
        self.stop()
        return Export(self._profiler)

    def can_be_left_in_child(self) -> bool:
        """A child can mute operators and Python frames, but only a full stop mutes allocations."""
        return not (self.is_running and self._memory and self._traces_a_device())

    def leave_in_child(self) -> None:
        """A forked child inherits the running profiler, and would record into its own memory for good."""
        import torch

        # The profiler belongs to one thread, and the child has only the thread that forked.
        if not self.is_running or not torch._C._autograd._profiler_enabled():
            return
        if self._traces_a_device():
            # A full stop calls into CUPTI and the driver, which a forked child must not do.
            torch._C._autograd._enable_record_function(False)
            if self._with_stack:
                sys.setprofile(None)
        else:
            torch._C._autograd._disable_profiler()
        torch.autograd.profiler._run_on_profiler_stop()

    def _traces_a_device(self) -> bool:
        return self._session.use_device is not None


def _end_open_ranges() -> None:
    """Ends each `record_function` that the program still has open. Ending it again later does nothing.

    An open range points at its event, which the profiler freed as it stopped. If the range ended while another session
    was running, PyTorch would write the time into that memory, which by then may hold one of the program's tensors.
    """
    import torch

    # PyTorch's type stub says that this takes a tensor, but it takes the range's script object.
    end_range: Any = torch._C._autograd._record_function_with_args_exit
    for thing in gc.get_objects():
        if issubclass(type(thing), torch.autograd.profiler.record_function):
            handle = vars(thing).get("record")
            if isinstance(handle, torch.ScriptObject):
                end_range(handle)


def stop_again_after_backward() -> None:
    """A backward pass puts back the state of a profiler that was stopped inside it, and its callback too."""
    import torch

    if not torch._C._autograd._profiler_enabled() or torch.autograd.profiler._is_profiler_enabled:
        return
    _end_open_ranges()
    # The usual call would collect the events a second time, which crashes PyTorch 2.4. This one only drops the state.
    clean_up_state = True
    collect_events = False
    autograd: Any = torch._C._autograd
    autograd._disable_profiler_legacy(autograd._ProfilerDisableOptions(clean_up_state, collect_events))
    # The profiler has forgotten that callback, which would make every later session record each event twice. PyTorch
    # can only remove all callbacks at once, so this must not happen while an execution trace has one.
    if not _is_execution_trace_registered():
        autograd._clear_callbacks()


def _is_execution_trace_registered() -> bool:
    import torch

    observers = (thing for thing in gc.get_objects() if issubclass(type(thing), torch.profiler.ExecutionTraceObserver))
    return any(observer.is_registered for observer in observers)


def _no_events(*args: object, **kwargs: object) -> list[Any]:
    return []
