"""Runs a check on the main thread from a given time on, whatever the program is doing there.

Only the thread that started the profiler can stop it, and the program may never call us again. So a thread of ours
waits, and then asks the interpreter to run the check between two of the main thread's bytecodes, as it runs a signal
handler. No signal is sent, so no system call is interrupted.
"""

import ctypes
import threading
import time
from collections.abc import Callable

from . import compiler

# Once the time has come, the check is repeated this often.
REPEAT_SECONDS = 0.02
# The thread looks this often for a new time. Each look takes the GIL from the steps that are being measured.
LONGEST_SLEEP_SECONDS = 1.0

# The interpreter holds no reference to a request, so these live until they have run.
_waiting: set["_Request"] = set()


class _Request:
    """`Py_AddPendingCall` takes a C function. We give it `PyObject_IsTrue`, which calls this object's `__bool__`.

    A ctypes callback would swallow a KeyboardInterrupt; this way it reaches the program.
    """

    def __init__(self, action: Callable[[], None]) -> None:
        self._action = action

    def __bool__(self) -> bool:
        try:
            compiler.call_unseen(self._action)
        finally:
            _waiting.discard(self)
        return False  # The interpreter takes 0 for success.


def call_on_main_thread(action: Callable[[], None]) -> object:
    """Returns at once, with a ticket for `is_waiting`. The request is dropped if the interpreter's queue is full."""
    compiler.hide(_Request.__bool__)
    request = _Request(action)
    _waiting.add(request)
    is_true = ctypes.cast(ctypes.pythonapi.PyObject_IsTrue, ctypes.c_void_p)
    if ctypes.pythonapi.Py_AddPendingCall(is_true, ctypes.py_object(request)) != 0:
        _waiting.discard(request)
    return request


def is_waiting(ticket: object) -> bool:
    return ticket in _waiting


class Alarm:
    def __init__(self, check: Callable[[], None]) -> None:
        self._check = check
        self._time = 0.0
        self._is_off = threading.Event()
        self._thread: threading.Thread | None = None

    def set(self, when: float) -> None:
        """`when` is on the clock of `time.monotonic`, and replaces any earlier time."""
        self._time = when
        if self._thread is None:
            self._is_off = threading.Event()
            self._thread = threading.Thread(target=self._run, args=(self._is_off,), name="rooftrace", daemon=True)
            self._thread.start()

    def turn_off(self) -> None:
        thread, self._thread = self._thread, None
        if thread is not None:
            self._is_off.set()
            thread.join()

    def _run(self, is_off: threading.Event) -> None:
        ticket = None
        while not is_off.wait(self._seconds_to_sleep()):
            if time.monotonic() >= self._time and not is_waiting(ticket):
                ticket = call_on_main_thread(self._check)

    def _seconds_to_sleep(self) -> float:
        return min(max(self._time - time.monotonic(), REPEAT_SECONDS), LONGEST_SLEEP_SECONDS)
