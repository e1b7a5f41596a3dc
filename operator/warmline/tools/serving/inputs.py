"""Items to send to a model: made up from its description, and joined into requests."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from warmline.errors import InputError, quote
from warmline.tools.serving.client import Tensors
from warmline.tools.serving.model import ServedModel, TensorSpec

MAX_REQUEST_BYTES = 256 * 2**20
_WORD_LETTERS = 8
# What an element of BYTES takes in Python, besides its content.
_OBJECT_BYTES = 48

Shapes = Mapping[str, tuple[int, ...]]


def item_shapes(model: ServedModel, given: Shapes) -> Shapes:
    """The shape of each input to make up. An optional input is sent only if it is given a shape."""
    check_shapes(model, given)
    shapes = {
        spec.name: given.get(spec.name, spec.dims) for spec in model.inputs if spec.name in given or not spec.optional
    }
    if lacking := [name for name, shape in shapes.items() if -1 in shape]:
        flags = " ".join(f"--shape {name}={spell_shape(shapes[name]).replace('-1', 'N')}" for name in lacking)
        raise InputError(f"the model takes inputs of any length; give {flags} with a usual N, or real ones in --inputs")
    if not shapes:
        raise InputError("every input of the model is optional; name one in --shape, or give --inputs")
    size = sum(
        math.prod(shapes[spec.name]) * (_OBJECT_BYTES if spec.datatype == "BYTES" else spec.dtype.itemsize)
        for spec in model.inputs
        if spec.name in shapes
    )
    if size > MAX_REQUEST_BYTES:
        raise InputError(f"one item is over the limit of {MAX_REQUEST_BYTES // 2**20} MiB; give a smaller --shape")
    return shapes


def check_shapes(model: ServedModel, given: Shapes) -> None:
    specs = {spec.name: spec for spec in model.inputs}
    for name, shape in given.items():
        if name not in specs:
            raise InputError(f"--shape: the model has no input {quote(name)}; it has {', '.join(specs)}")
        if not specs[name].fits(shape):
            batch = ", without the batch" if model.takes_batches else ""
            raise InputError(
                f"--shape: {name} is {spell_shape(specs[name].dims)}{batch}, and {spell_shape(shape)} does not fit"
            )


def make_up_item(model: ServedModel, shapes: Shapes, random: np.random.Generator) -> Tensors:
    return {spec.name: _make_up(spec, shapes[spec.name], random) for spec in model.inputs if spec.name in shapes}


def _make_up(spec: TensorSpec, shape: tuple[int, ...], random: np.random.Generator) -> NDArray[Any]:
    if spec.datatype == "BYTES":
        letters = random.integers(ord("a"), ord("z") + 1, (math.prod(shape), _WORD_LETTERS), dtype=np.uint8)
        return np.array([word.tobytes() for word in letters], dtype=object).reshape(shape)
    if spec.datatype in ("UINT8", "INT8"):
        return random.integers(0, np.iinfo(spec.dtype).max, shape, dtype=spec.dtype, endpoint=True)
    if spec.dtype.kind in "iub":
        # Wider integers are tokens, masks, indices or lengths. 0 and 1 are valid as any of them, if not all are 0.
        values = random.integers(0, 2, shape).astype(spec.dtype)
        values.flat[:1] = 1
        return values
    return random.random(shape, dtype=np.float32).astype(spec.dtype)


def join(model: ServedModel, items: Sequence[Tensors]) -> Tensors:
    """One request. The items have the same `form`, and there is only one if the model takes no batches."""
    return {name: np.stack([item[name] for item in items]) for name in items[0]} if model.takes_batches else items[0]


def form(item: Tensors) -> tuple[tuple[str, tuple[int, ...]], ...]:
    """Items can share a batch if this is equal."""
    return tuple(sorted((name, data.shape) for name, data in item.items()))


def size_bytes(item: Tensors) -> int:
    return sum(
        sum(len(each) + _OBJECT_BYTES for each in data.flat) if data.dtype == object else data.nbytes
        for data in item.values()
    )


def largest_batch(model: ServedModel, items: Sequence[Tensors]) -> int:
    """The model's own limit, or fewer if such a request would be over MAX_REQUEST_BYTES."""
    return max(1, min(model.max_batch_size, 65_536, MAX_REQUEST_BYTES // max(1, *map(size_bytes, items))))


def doubling_sizes(largest: int) -> list[int]:
    return sorted({2**power for power in range(largest.bit_length())} | {largest})


def spell_shape(shape: Sequence[int]) -> str:
    return "x".join(map(str, shape)) or "a scalar"
