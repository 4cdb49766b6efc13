"""`open`, which turns a path, a file object or a profiler into a run."""

import builtins
import io
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, Union

from . import _arguments, _native
from ._native import Error
from ._run import Run
from ._selection import Selection

if TYPE_CHECKING:
    from torch.profiler import profile


class BinaryFile(Protocol):
    def read(self, size: int, /) -> bytes: ...


class Configuration(Protocol):
    """A Hugging Face configuration."""

    def to_json_string(self, use_diff: bool) -> str: ...


class Configured(Protocol):
    """A Hugging Face model."""

    @property
    def config(self) -> Any: ...


Source = Union[str, PathLike[str], BinaryFile, "profile"]
Keywords = dict[str, Any]

# The keywords of `open` that may name a file.
_PATH_KEYWORDS = ("device", "model", "formulas", "shapes_from")

# A profiler exports its trace only once, so the exported file is kept for as long as the profiler's results live.
_exports: "weakref.WeakKeyDictionary[Any, str]" = weakref.WeakKeyDictionary()


def open(
    source: Source,
    device: str | PathLike[str] | None = None,
    model: str | PathLike[str] | Configuration | Configured | None = None,
    *,
    shapes_from: str | PathLike[str] | None = None,
    formulas: str | PathLike[str] | None = None,
    convention: str = "standard",
    dtype: str | None = None,
    strict: bool = False,
    jobs: int | None = None,
    context: int | None = None,
    tokens: int | None = None,
    requests: int | None = None,
    tensor_parallel: int | None = None,
    expert_parallel: int | None = None,
    kv_cache_dtype: str | None = None,
) -> Run:
    """Reads a trace, a folder of one job's ranks, a binary file object, or a profiler that has stopped.

    `device` is a built-in id or a device file. `model` is a Hugging Face model, its configuration, its config.json or
    the folder of that. The other arguments are the command's options of the same names.
    """
    configuration = _configuration_json(model)
    keywords: Keywords = {
        "device": _arguments.optional_path("device", device),
        "model": None if configuration else _arguments.optional_path("model", model),
        "formulas": _arguments.optional_path("formulas", formulas),
        "shapes_from": _arguments.optional_path("shapes_from", shapes_from),
        "jobs": _optional_count("jobs", jobs),
        "context": _optional_count("context", context),
        "tokens": _optional_count("tokens", tokens),
        "requests": _optional_count("requests", requests),
        "tensor_parallel": _optional_count("tensor_parallel", tensor_parallel),
        "expert_parallel": _optional_count("expert_parallel", expert_parallel),
        "dtype": _arguments.optional_word("dtype", dtype),
        "kv_cache_dtype": _arguments.optional_word("kv_cache_dtype", kv_cache_dtype),
        "convention": _arguments.word("convention", convention),
        "strict": bool(strict),
    }

    if isinstance(source, str | PathLike):
        path = _arguments.local_path("source", source)
        # A process that opens the run again may work in another folder.
        reopen = partial(_open_path, os.path.abspath(path), _with_absolute_paths(keywords), configuration)
        return Run(_open_path(path, keywords, configuration), reopen, Selection())
    with _with_model(keywords, configuration) as keywords:
        return Run(_read(source, keywords), None, Selection())


def _optional_count(name: str, value: object) -> int | None:
    return None if value is None else _arguments.whole(name, value, 1)


def _configuration_json(model: object) -> str | None:
    """The JSON of a Hugging Face model or configuration, and None for anything else, such as a path."""
    configuration: Any = getattr(model, "config", model)
    if not hasattr(configuration, "to_json_string"):
        return None
    return str(configuration.to_json_string(use_diff=False))


@contextmanager
def _with_model(keywords: Keywords, configuration: str | None) -> Iterator[Keywords]:
    """The extension takes a model only by its path, so a configuration goes through a temporary file."""
    if configuration is None:
        yield keywords
        return
    with tempfile.TemporaryDirectory(prefix="rooftrace-") as folder:
        Path(folder, "config.json").write_text(configuration, encoding="utf-8")
        yield keywords | {"model": folder}


def _with_absolute_paths(keywords: Keywords) -> Keywords:
    absolute = dict(keywords)
    for name in _PATH_KEYWORDS:
        path = keywords[name]
        # A device that names no file is the id of a built-in one.
        if path and os.path.exists(path):
            absolute[name] = os.path.abspath(path)
    return absolute


def _open_path(path: str, keywords: Keywords, configuration: str | None) -> _native.Run:
    with _with_model(keywords, configuration) as keywords:
        return _native.Run.open(path, keywords)


def _read(source: Any, keywords: Keywords) -> _native.Run:
    """Reads a profiler or a binary file object."""
    if hasattr(source, "export_chrome_trace"):
        with builtins.open(_exported(source), "rb") as file:
            return _native.Run.read("profile", file, keywords)
    if not hasattr(source, "read"):
        kinds = "a path, a binary file object or a torch.profiler.profile"
        raise Error(f"cannot open an object of type {type(source).__name__}; give {kinds}")
    name = _name_of(source)
    if isinstance(source, io.TextIOBase):
        raise Error(f"{name}: it is open as text; open it with 'rb'")
    if getattr(source, "closed", False):
        raise Error(f"{name}: it is closed")
    return _native.Run.read(name, source, keywords)


def _name_of(file: object) -> str:
    """What messages call a file object. Python's own files have a `name`, and those of fsspec a `path`."""
    for attribute in ("name", "path"):
        name = getattr(file, attribute, None)
        if name and isinstance(name, str | PathLike):
            return os.fsdecode(name)
    return "file object"


def _exported(profiler: Any) -> str:
    """The path of the profiler's trace, which is exported on the first call."""
    # A schedule gives the profiler new results in each cycle.
    results = getattr(profiler, "profiler", None) or profiler
    if results not in _exports:
        folder = tempfile.mkdtemp(prefix="rooftrace-")
        remove = weakref.finalize(results, _remove, folder, os.getpid())
        path = os.path.join(folder, "trace.json")
        try:
            profiler.export_chrome_trace(path)
            os.stat(path)  # This raises if the export wrote no file.
        except (AssertionError, AttributeError, OSError, RuntimeError) as error:
            remove()
            advice = "open it after it has stopped; if it was exported before, open that file"
            raise Error(f"the profiler gives no trace ({error}); {advice}") from error
        _exports[results] = path
    return _exports[results]


def _remove(folder: str, owner_process_id: int) -> None:
    if os.getpid() == owner_process_id:  # A forked child inherits the finaliser.
        shutil.rmtree(folder, ignore_errors=True)
