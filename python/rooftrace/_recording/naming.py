"""Names a model's modules as its author did, without the wrappers that training adds."""

import inspect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from .compiler import compiles_call, compiles_forward

# A wrapper's class, and where it keeps what it wraps.
WRAPPERS = {
    "ActivationWrapper": "_checkpoint_wrapped_module",
    "DataParallel": "module",
    "DeepSpeedEngine": "module",
    "DistributedDataParallel": "module",
    "FullyShardedDataParallel": "_fsdp_wrapped_module",
    "OptimizedModule": "_orig_mod",
}


@dataclass(frozen=True)
class Named:
    name: str
    layers: list[Any]
    """The module's wrappers from the outside in, then the module."""
    watched: Any
    """The layer whose calls can be watched without changing what runs, or None."""
    is_root: bool

    @property
    def module(self) -> Any:
        return self.layers[-1]

    @cached_property
    def argument_names(self) -> list[str]:
        """The names of the parameters of `forward` that can be given by position."""
        try:
            parameters = inspect.signature(self.module.forward).parameters.values()
        except (TypeError, ValueError):  # It is not written in Python.
            return []
        by_position = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
        return [parameter.name for parameter in parameters if parameter.kind in by_position]

    @cached_property
    def has_parameters(self) -> bool:
        return next(self.module.parameters(), None) is not None

    @cached_property
    def label(self) -> str:
        """What the profiler is told. It garbles all but plain ASCII, so other names are put back on export."""
        if self.name.isascii() and self.name.isprintable() and not {'"', "\\"} & set(self.name):
            return self.name
        return "module " + self.name.encode(errors="replace").hex()


def name_modules(roots: Sequence[Any]) -> list[Named]:
    """Parents come first, and a shared module keeps its first name. With several roots, each prefixes its names."""
    named: list[Named] = []
    seen: set[int] = set()
    for root in roots:
        title = name = class_name(_layers(root)[-1])
        taken = {entry.name for entry in named}
        copies = 1
        while name in taken:
            copies += 1
            name = f"{title}_{copies}"
        prefix = f"{name}." if len(roots) > 1 else ""
        named += _walk(root, name, prefix, seen, sealed=False, is_root=True)
    return named


def class_name(module: Any) -> str:
    # fully_shard swaps the class for a subclass of FSDPModule and the original.
    bases = type(module).__bases__
    return (bases[-1] if bases[0].__name__ == "FSDPModule" else type(module)).__name__


def _walk(outer: Any, name: str, prefix: str, seen: set[int], *, sealed: bool, is_root: bool) -> Iterator[Named]:
    layers = _layers(outer)
    module = layers[-1]
    if id(module) in seen:
        return
    seen.add(id(module))
    compiled = next((layer for layer in layers if compiles_call(layer) or compiles_forward(layer)), None)
    watched = module if compiled is None else compiled
    sealed = sealed or _changes_with_hooks(watched)
    yield Named(name, layers, None if sealed else watched, is_root)
    sealed = sealed or compiled is not None
    for key, child in module.named_children():
        yield from _walk(child, prefix + key, f"{prefix}{key}.", seen, sealed=sealed, is_root=False)


def _layers(module: Any) -> list[Any]:
    for kind in type(module).__mro__:
        inner = module._modules.get(WRAPPERS[kind.__name__]) if kind.__name__ in WRAPPERS else None
        if inner is not None:
            return [module, *_layers(inner)]
    return [module]


def _changes_with_hooks(module: Any) -> bool:
    import torch

    # TorchScript refuses hooks, and an encoder layer leaves its fused inference path if anything in it has one.
    has_fast_path = isinstance(module, torch.nn.TransformerEncoderLayer) and not module.training
    return has_fast_path or isinstance(module, torch.jit.ScriptModule)
