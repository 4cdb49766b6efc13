"""From a path, a file object or a profiler to a run."""

import builtins
import io
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, Union

from . import _arguments, _native
from ._native import Error
from ._results import Table
from ._run import Run, Selection, warn_of

if TYPE_CHECKING:
    from torch.profiler import profile


class BinaryFile(Protocol):
    def read(self, size: int, /) -> bytes: ...


class Configuration(Protocol):
    def to_json_string(self, use_diff: bool) -> str: ...


class Configured(Protocol):
    @property
    def config(self) -> Any: ...


Source = Union[str, PathLike[str], BinaryFile, "profile"]
Keywords = dict[str, Any]

# A profiler exports its trace only once. These are the files, by the results that a profiler holds.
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
    configuration = _configuration(model)
    paths = {
        "device": device,
        "model": None if configuration else model,
        "formulas": formulas,
        "shapes_from": shapes_from,
    }
    counts = {"jobs": jobs, "context": context, "tokens": tokens, "requests": requests}
    counts |= {"tensor_parallel": tensor_parallel, "expert_parallel": expert_parallel}
    dtypes = {"dtype": dtype, "kv_cache_dtype": kv_cache_dtype}
    keywords: Keywords = {
        **{name: None if path is None else _arguments.path(name, path) for name, path in paths.items()},
        **{name: None if count is None else _arguments.whole(name, count, 1) for name, count in counts.items()},
        **{name: None if word is None else _arguments.word(name, word) for name, word in dtypes.items()},
        "convention": _arguments.word("convention", convention),
        "strict": bool(strict),
    }

    if isinstance(source, str | PathLike):
        path = _arguments.path("source", source)
        if "://" in path and not os.path.exists(path):
            raise Error(f"{path}: a URL is not fetched; give a binary file object, such as fsspec.open(url).open()")
        # The process that opens it again may work in another folder.
        anchored = {name: _anchored(keywords[name]) for name in paths}
        reopen = partial(_open_path, os.path.abspath(path), keywords | anchored, configuration)
        return Run(_open_path(path, keywords, configuration), reopen, Selection())
    with _with_model(keywords, configuration) as keywords:
        return Run(_read(source, keywords), None, Selection())


def _configuration(model: object) -> str | None:
    to_json = getattr(getattr(model, "config", model), "to_json_string", None)
    return None if to_json is None else str(to_json(use_diff=False))


@contextmanager
def _with_model(keywords: Keywords, configuration: str | None) -> Iterator[Keywords]:
    if configuration is None:
        yield keywords
        return
    with tempfile.TemporaryDirectory(prefix="rooftrace-") as folder:
        Path(folder, "config.json").write_text(configuration, encoding="utf-8")
        yield keywords | {"model": folder}


def _anchored(path: str | None) -> str | None:
    return os.path.abspath(path) if path and os.path.exists(path) else path


def _open_path(path: str, keywords: Keywords, configuration: str | None) -> _native.Run:
    with _with_model(keywords, configuration) as keywords:
        return _native.Run.open(path, keywords)


def _read(source: Any, keywords: Keywords) -> _native.Run:
    if hasattr(source, "export_chrome_trace"):
        with builtins.open(_exported(source), "rb") as file:
            return _native.Run.read("profile", file, keywords)
    if not hasattr(source, "read"):
        kinds = "a path, a binary file object or a torch.profiler.profile"
        raise Error(f"cannot open an object of type {type(source).__name__}; give {kinds}")
    names = (getattr(source, attribute, None) for attribute in ("name", "path"))
    name = next((os.fsdecode(name) for name in names if name and isinstance(name, str | PathLike)), "file object")
    if isinstance(source, io.TextIOBase):
        raise Error(f"{name}: it is open as text; open it with 'rb'")
    if getattr(source, "closed", False):
        raise Error(f"{name}: it is closed")
    return _native.Run.read(name, source, keywords)


def _exported(profiler: Any) -> str:
    # A schedule gives the profiler new results in each cycle.
    results = getattr(profiler, "profiler", None) or profiler
    if results not in _exports:
        folder = tempfile.mkdtemp(prefix="rooftrace-")
        remove = weakref.finalize(results, _remove, folder, os.getpid())
        path = os.path.join(folder, "trace.json")
        try:
            profiler.export_chrome_trace(path)
            os.stat(path)
        except (AssertionError, AttributeError, OSError, RuntimeError) as error:
            remove()
            advice = "open it after it has stopped; if it was exported before, open that file"
            raise Error(f"the profiler gives no trace ({error}); {advice}") from error
        _exports[results] = path
    return _exports[results]


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:  # A forked child inherits the finaliser.
        shutil.rmtree(folder, ignore_errors=True)


def diff(base: Run | Source, new: Run | Source, fail_if: str | Sequence[str] = ()) -> Table:
    """What got faster and slower. `to_dict()["rules"]` says which of `fail_if`, such as "busy>+5%", trip."""
    given = fail_if if isinstance(fail_if, list | tuple) else [fail_if]
    rules = [_arguments.word("a rule of fail_if", rule) for rule in given]
    before, after = (run if isinstance(run, Run) else open(run) for run in (base, new))
    return Table(warn_of(before._here.diff(after._here, rules), 1))
