"""Finds the model of a script that never hands it to us."""

import gc
from collections.abc import Iterable
from typing import Any


def trained_models(optimizers: Iterable[Any]) -> list[Any]:
    """The outermost modules that hold what is trained; or the largest, if the optimizers train copies."""
    trained: set[int] = set()
    for optimizer in optimizers:
        for group in optimizer.param_groups:
            trained.update(id(parameter) for parameter in group["params"])
    roots = sorted(_outermost_modules(), key=_size, reverse=True)
    models = []
    for root in roots:
        own = trained.intersection(id(parameter) for parameter in root.parameters())
        # A module that adds no parameter to those before it is a shallow copy, as the compiler makes them.
        if own:
            models.append(root)
            trained -= own
    return models or roots[:1]


def _outermost_modules() -> list[Any]:
    import torch

    modules = []
    for thing in gc.get_objects():
        # A module whose __init__ failed has no `_modules`.
        if issubclass(type(thing), torch.nn.Module) and "_modules" in vars(thing) and not _is_the_compilers(thing):
            modules.append(thing)
    children = {id(child) for module in modules for child in module.children()}
    return [module for module in modules if id(module) not in children]


def _is_the_compilers(module: Any) -> bool:
    """Dynamo's graphs, and the module that it builds them from, also hold the parameters that they use."""
    if type(module).__name__ == "FakeRootModule":
        return True
    return "compile_subgraph_reason" in vars(module)


def _size(module: Any) -> tuple[int, int]:
    """The elements of its parameters; and, to break ties, how many modules it has."""
    import torch

    parameters = [parameter for parameter in module.parameters() if not torch.nn.parameter.is_lazy(parameter)]
    return sum(parameter.numel() for parameter in parameters), len(list(module.modules()))
