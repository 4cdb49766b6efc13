"""Two things that the profiler leaves behind, and that only the C library can mend. Both need glibc."""

import ctypes
import platform


def _library() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def release_free_memory() -> None:
    """Stopping the profiler allocates millions of small blocks. Once they are freed, the process would keep them."""
    library = _library()
    if library is not None:
        library.malloc_trim(0)


def skip_destructors_at_exit() -> None:
    """Makes this process end as soon as Python has shut down, with its exit status and its output intact.

    Once Kineto has been used, one of its destructors waits for a thread. A forked child does not have that thread, so
    `sys.exit()` would hang there. Exit handlers run in reverse order, so these two come before any destructor.
    """
    library = _library()
    if library is not None:
        library.on_exit(library._exit, None)
        library.__cxa_atexit(library.fflush, None, None)
