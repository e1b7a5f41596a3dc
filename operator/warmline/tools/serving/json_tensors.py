"""A tensor as perf_analyzer's --input-data writes it: a list, {"content", "shape"} or {"b64", "shape"}."""

import base64
import math
import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tritonclient.utils import deserialize_bytes_tensor, np_to_triton_dtype, serialize_byte_tensor

from warmline.errors import quote
from warmline.tools.serving.inputs import spell_shape
from warmline.tools.serving.model import TensorSpec

# Larger tensors are written as base64, which is a third of the size.
_MAX_LISTED = 1024


def read_tensor(written: object, spec: TensorSpec, shape: tuple[int, ...] | None) -> NDArray[Any]:
    """`shape` holds where the file gives none. Raises ValueError, with the cause and the fix."""
    content = written
    if isinstance(written, dict):
        content = written.get("content", written)
        if (datatype := written.get("datatype", spec.datatype)) != spec.datatype:
            raise ValueError(f"it is {quote(datatype)} here and {spec.datatype} in the model; check which is right")
        if (own := written.get("shape")) is not None:
            if not isinstance(own, list) or not all(map(_is_length, own)):
                raise ValueError(f"the shape {quote(own)} is not a list of lengths")
            shape = tuple(map(int, own))
    if isinstance(content, list) and len(content) == 1 and isinstance(content[0], dict):
        [content] = content
    values = _from_base64(content, spec) if isinstance(content, dict) else cast(np.array(content, object), spec)
    if shape is None:
        shape = values.shape if spec.fits(values.shape) else _infer_shape(spec, values.size)
    if values.size != math.prod(shape):
        raise ValueError(
            f"it has {values.size} values, but its shape {spell_shape(shape)} takes {math.prod(shape)}; "
            "an entry is one item, without the batch"
        )
    return values.reshape(shape)


def write_tensor(data: NDArray[Any]) -> dict[str, Any]:
    return {"datatype": np_to_triton_dtype(data.dtype), "shape": list(data.shape), **_values_of(data)}


def _values_of(data: NDArray[Any]) -> dict[str, Any]:
    if data.dtype == object:
        try:
            return {"content": [each.decode() for each in data.flat]}
        except UnicodeDecodeError:
            return {"b64": base64.b64encode(serialize_byte_tensor(data).item()).decode()}
    # JSON has no infinity.
    if data.size <= _MAX_LISTED and np.isfinite(data).all():
        return {"content": data.ravel().tolist()}
    return {"b64": base64.b64encode(data.tobytes()).decode()}


def cast(values: NDArray[Any], spec: TensorSpec) -> NDArray[Any]:
    """To the tensor's datatype, unless that would change more than a float's precision."""
    if spec.datatype == "BYTES":
        texts = values.ravel().tolist()
        if others := [each for each in texts if not isinstance(each, str | bytes)]:
            raise ValueError(f"it is BYTES, and {quote(others[0])} is not a string")
        encoded = [each.encode(errors="replace") if isinstance(each, str) else each for each in texts]
        return np.array(encoded, dtype=object).reshape(values.shape)
    unchecked = [] if values.dtype.kind in "iubf" else values.ravel().tolist()
    if others := [each for each in unchecked if not isinstance(each, int | float)]:
        raise ValueError(f"it is {spec.datatype}, and {quote(others[0])} is not a number")
    try:
        with np.errstate(all="ignore"):
            result = values.astype(spec.dtype)
            exact = spec.dtype.kind in "iub"
            is_kept = (result == values) if exact else np.isinf(result) == np.isinf(values.astype(np.float64))
    except (OverflowError, TypeError, ValueError):
        is_kept = False
    if not np.all(is_kept):
        raise ValueError(f"it has a value that {spec.datatype} cannot hold")
    return result


def _is_length(value: object) -> bool:
    return isinstance(value, int | float) and 0 <= value < 2**31 and value == int(value)


def _from_base64(content: dict[str, Any], spec: TensorSpec) -> NDArray[Any]:
    if not isinstance(text := content.get("b64"), str):
        raise ValueError('write its values as a list, or under "content" or "b64"')
    try:
        raw = base64.b64decode("".join(text.split()), validate=True)
    except ValueError:
        raise ValueError('its "b64" is not base64') from None
    if spec.datatype == "BYTES":
        # Triton puts each element's length before it. People also encode a file as it is, such as a JPEG.
        try:
            return np.asarray(deserialize_bytes_tensor(raw))
        except struct.error:
            return np.array([raw], dtype=object)
    if len(raw) % spec.dtype.itemsize:
        raise ValueError(f"its {len(raw)} bytes are no whole number of {spec.datatype} values")
    return np.frombuffer(raw, spec.dtype)


def _infer_shape(spec: TensorSpec, count: int) -> tuple[int, ...]:
    if spec.dims.count(-1) > 1:
        raise ValueError(f'its shape {spell_shape(spec.dims)} is open; give it a "shape"')
    fixed = math.prod(dim for dim in spec.dims if dim != -1) or 1
    return tuple(max(count // fixed, min(count, 1)) if dim == -1 else dim for dim in spec.dims)
