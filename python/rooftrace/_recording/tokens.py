"""Counts the tokens of each step from the arguments of the model's calls, and tells prefill from decode.

Only shapes are read while the steps run, since reading a value would make the CPU wait for the GPU. Attention masks
are kept, and their padding is counted once the profiler has stopped.

For example, `generate()` on two prompts of 20 tokens makes one call with ids of shape 2 × 20, a prefill of 40 tokens.
Each later call has the shape 2 × 1, and is a decode of 2 tokens.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .naming import Named

# A model that is given one of these keeps a cache from call to call, so it is generating.
CACHE_ARGUMENTS = ("past_key_values", "cache", "cache_params", "cache_position", "kv_cache", "input_pos")
# Integer tensors with one of these in their name are not the model's input, whatever their shape.
OTHER_ARGUMENTS = ("mask", "label", "target", "position", "type_ids", "edge")
# Masks may be on the GPU, so we keep no more than this from being freed. Past it, padding is unknown.
MAX_MASK_BYTES = 64_000_000


@dataclass(frozen=True)
class ModelCall:
    model: Named
    tokens: int
    requests: int
    has_gradients: bool
    is_in_training_mode: bool
    has_cache: bool
    mask: Any
    """A tensor with a 0 for each padding token, or None."""
    mask_version: int

    @property
    def has_one_token_each(self) -> bool:
        return self.tokens == self.requests

    def padding(self) -> int | None:
        # The program may have filled the same tensor with the next batch's mask.
        if self.mask is None or self.mask._version != self.mask_version:
            return None
        return self.tokens - int(self.mask.count_nonzero())


class TokenCounter:
    def __init__(self) -> None:
        self._current: list[ModelCall] = []
        self._by_step: dict[int, list[ModelCall]] = {}
        self._mask_bytes = 0

    def add_call(self, model: Named, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> None:
        import torch

        named = _named_arguments(model.argument_names, args, kwargs)
        shape = input_shape(named)
        if shape is None or shape.numel() == 0:
            return
        mask = self._kept_mask(named.get("attention_mask"), shape)
        call = ModelCall(
            model=model,
            tokens=int(shape.numel()),
            requests=int(shape[:-1].numel()),
            has_gradients=torch.is_grad_enabled(),
            is_in_training_mode=model.module.training,
            has_cache=any(_is_cache(named.get(name)) for name in CACHE_ARGUMENTS),
            mask=mask,
            mask_version=0 if mask is None else mask._version,
        )
        self._current.append(call)

    def end_step(self, number: int) -> None:
        self._by_step[number] = _main_calls(self._current)
        self._current = []

    def steps(self) -> list[dict[str, Any]]:
        """One entry for each whole step that had tokens. This reads the masks, so call it after the profiler stops."""
        is_generating = _is_generating([call for calls in self._by_step.values() for call in calls])
        return [_describe(number, calls, is_generating) for number, calls in self._by_step.items() if calls]

    def _kept_mask(self, mask: Any, shape: Any) -> Any:
        import torch

        # An inference tensor has no version, so we could not tell whether it was changed later.
        if type(mask) is not torch.Tensor or mask.is_nested or mask.shape != shape or mask.is_inference():
            return None
        if mask.is_meta or mask.requires_grad:
            return None
        self._mask_bytes += mask.untyped_storage().nbytes()
        return mask if self._mask_bytes <= MAX_MASK_BYTES else None


def _named_arguments(names: list[str], args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[Any, Any]:
    """Each argument by its name or else its position, with the entries of any batch that is passed as a dictionary."""
    named: dict[Any, Any] = {}
    for position, value in enumerate(args):
        named[names[position] if position < len(names) else position] = value
    named.update(kwargs)
    for value in list(named.values()):
        if isinstance(value, Mapping) and "input_ids" in value:
            named.update(value)
    return named


def input_shape(named: Mapping[Any, Any]) -> Any:
    """The shape of the model's input, with one element for each token; or None if it has no tokens."""
    import torch

    if _are_ids(named.get("input_ids")):
        return _shape_of(named["input_ids"])
    embeddings = named.get("inputs_embeds")
    if isinstance(embeddings, torch.Tensor) and not embeddings.is_nested:
        return embeddings.shape[:-1]
    for name, value in named.items():
        if any(part in str(name) for part in OTHER_ARGUMENTS):
            continue
        # One number for each sample is a label or a time step.
        if _are_ids(value) and value.dim() > 1:
            return _shape_of(value)
    return None


def _is_cache(value: Any) -> bool:
    """A flag such as `cache=False` is no cache."""
    return value is not None and not isinstance(value, bool)


def _are_ids(value: Any) -> bool:
    import torch

    # Bytes are pixels or masks. An embedding takes only these two types.
    return isinstance(value, torch.Tensor) and value.dtype in (torch.int32, torch.int64)


def _shape_of(ids: Any) -> Any:
    import torch

    # The sequences of a nested tensor have different lengths, so they count as one long sequence.
    return torch.Size([ids.numel()]) if ids.is_nested else ids.shape


def _main_calls(calls: list[ModelCall]) -> list[ModelCall]:
    """The calls whose tokens are the step's: those with gradients, if any have them, and of one model only.

    A teacher and its student are given the same tokens, and an evaluation inside a training step trains on none.
    """
    with_gradients = [call for call in calls if call.has_gradients]
    with_cache = [call for call in calls if call.has_cache]
    by_model: dict[int, list[ModelCall]] = defaultdict(list)
    for call in with_gradients or with_cache or calls:
        by_model[id(call.model.module)].append(call)
    main = max(by_model.values(), key=_tokens_of, default=[])
    if with_gradients or not with_cache:
        return main
    # The prefill may have been given no cache. And generate() calls the encoder of a model such as T5 by itself.
    parts = {id(module) for module in main[0].model.module.modules()}
    return [call for call in calls if id(call.model.module) in parts]


def _tokens_of(calls: list[ModelCall]) -> int:
    return sum(call.tokens for call in calls)


def _is_generating(calls: list[ModelCall]) -> bool:
    """Either a cache is passed by name, or calls with whole sequences alternate with calls of one token each."""
    if any(call.has_gradients and call.is_in_training_mode for call in calls):
        return False
    if any(call.has_cache for call in calls):
        return True
    return len({call.has_one_token_each for call in calls}) == 2


def _describe(number: int, calls: list[ModelCall], is_generating: bool) -> dict[str, Any]:
    kind = None
    requests = None
    if is_generating:
        kinds = {"decode" if call.has_one_token_each else "prefill" for call in calls}
        kind = kinds.pop() if len(kinds) == 1 else "mixed"
        requests = max(call.requests for call in calls)
    return {
        "step": number,
        "tokens": _tokens_of(calls),
        "padding_tokens": _padding_of(calls, is_generating),
        "kind": kind,
        "requests": requests,
    }


def _padding_of(calls: list[ModelCall], is_generating: bool) -> int | None:
    total = 0
    for call in calls:
        if is_generating and call.has_one_token_each:
            continue  # The mask of a decode covers the context, and its one new token is never masked.
        padding = call.padding()
        if padding is None:
            return None
        total += padding
    return total
