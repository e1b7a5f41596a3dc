"""A model as a running Triton describes it."""

import difflib
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from tritonclient.grpc import model_config_pb2
from tritonclient.utils import triton_to_np_dtype

from warmline.errors import quote
from warmline.tools.serving.client import Triton
from warmline.tools.serving.endpoint import RefusedError, ServingError, not_triton
from warmline.wording import listed

_MAX_STEPS = 64


@dataclass(frozen=True, slots=True)
class TensorSpec:
    name: str
    # As in FP32 or BYTES.
    datatype: str
    # Of one item, so without the batch. -1 is any length.
    dims: tuple[int, ...]
    optional: bool = False

    @property
    def dtype(self) -> np.dtype[Any]:
        kind: type[np.generic] = triton_to_np_dtype(self.datatype)
        return np.dtype(kind)

    def fits(self, shape: tuple[int, ...]) -> bool:
        return len(shape) == len(self.dims) and all(dim in (-1, n) for dim, n in zip(self.dims, shape, strict=True))


@dataclass(frozen=True, slots=True)
class ServedModel:
    name: str
    version: str
    # Triton's ModelConfig.
    config: Any
    # The models that do an ensemble's work, those of the ensembles within it too.
    steps: tuple["ServedModel", ...] = ()
    inner_ensembles: tuple[str, ...] = ()

    @property
    def inputs(self) -> tuple[TensorSpec, ...]:
        return tuple(_spec(each, each.optional) for each in self.config.input)

    @property
    def outputs(self) -> tuple[TensorSpec, ...]:
        return tuple(_spec(each, False) for each in self.config.output)

    @property
    def takes_batches(self) -> bool:
        return bool(self.config.max_batch_size > 0)

    @property
    def max_batch_size(self) -> int:
        return max(int(self.config.max_batch_size), 1)

    @property
    def is_cached(self) -> bool:
        return any(each.config.response_cache.enable for each in (self, *self.steps))


def find_model(triton: Triton, name: str | None, version: str | None) -> ServedModel:
    """Without a name, the server's only model; without a version, its latest. It must give one answer a request."""
    try:
        server = triton.server()
    except RefusedError:
        raise not_triton(triton.endpoint) from None
    if "model_configuration" not in server.extensions:
        raise not_triton(triton.endpoint)
    model = _read_model(triton, _only_model(triton) if name is None else name, version or "", {})
    for each in (model, *model.steps):
        _check_kind(each, model)
    return model


def _read_model(triton: Triton, name: str, version: str, seen: dict[tuple[str, str], ServedModel]) -> ServedModel:
    if (name, version) in seen:
        return seen[name, version]
    if len(seen) > _MAX_STEPS:
        raise ServingError(f"the ensemble has more than {_MAX_STEPS} steps; name one of them in --model")
    try:
        # Such a name would be another path over HTTP.
        if not name.strip(".") or "/" in name:
            raise RefusedError("no such model")
        latest = version or max(triton.metadata(name, "").versions, key=lambda each: (len(each), each), default="")
        config = triton.config(name, latest)
    except RefusedError as error:
        raise ServingError(_why_not_served(triton, name, version, error)) from None
    seen[name, version] = ServedModel(name, latest, config)
    steps: dict[tuple[str, str], ServedModel] = {}
    ensembles: list[str] = []
    for step in config.ensemble_scheduling.step:
        inner = _read_model(triton, step.model_name, str(step.model_version) if step.model_version > 0 else "", seen)
        steps |= {(each.name, each.version): each for each in inner.steps or (inner,)}
        ensembles += [inner.name, *inner.inner_ensembles] if inner.steps else []
    seen[name, version] = ServedModel(name, latest, config, tuple(steps.values()), tuple(ensembles))
    return seen[name, version]


def _only_model(triton: Triton) -> str:
    try:
        ready = sorted({each.name for each in triton.index() if each.state == "READY"})
    except ServingError:
        raise ServingError("it does not list its models; name one in --model") from None
    if not ready:
        raise ServingError("it has no model that is ready; see its log")
    if len(ready) > 1:
        raise ServingError(f"it serves {listed(ready)}; name one in --model")
    return str(ready[0])


def _why_not_served(triton: Triton, name: str, version: str, refusal: RefusedError) -> str:
    # The index is often closed to clients.
    with suppress(ServingError):
        index = triton.index()
        ready = sorted({each.name for each in index if each.state == "READY"})
        own = [each for each in index if each.name == name]
        if name in ready and version:
            versions = [each.version for each in own if each.state == "READY"]
            return f"version {version} of {quote(name)} is not served; it has {listed(versions)}"
        if own:
            reason = " ".join(own[-1].reason.split())[:200] or own[-1].state.lower() or "not loaded"
            return f"the model {quote(name)} is not ready ({reason})"
        if close := difflib.get_close_matches(name, ready, 1):
            return f"it has no model {quote(name)}; did you mean {quote(close[0])}?"
        return f"it has no model {quote(name)}; it serves {listed(ready) or 'none'}"
    return f"cannot get the model {quote(name)}: {refusal}; check --model"


def _check_kind(each: ServedModel, whole: ServedModel) -> None:
    subject = quote(each.name) if each is whole else f"the step {quote(each.name)}"
    if each.config.model_transaction_policy.decoupled:
        raise ServingError(
            f"{subject} is decoupled: it streams any number of responses to a request, which Warmline cannot time or "
            "compare; a language model is planned from its prefill and decode times"
        )
    if each.config.HasField("sequence_batching"):
        raise ServingError(
            f"{subject} is a sequence model: it keeps state between requests, so Warmline cannot send it single ones; "
            "measure it with perf_analyzer"
        )
    if each is whole and any(tensor.is_shape_tensor for tensor in each.config.input):
        raise ServingError(f"{subject} takes a shape tensor, which Warmline cannot batch; use perf_analyzer")


def _spec(tensor: Any, optional: bool) -> TensorSpec:
    known = tensor.data_type in model_config_pb2.DataType.values()
    datatype = (
        model_config_pb2.DataType.Name(tensor.data_type).removeprefix("TYPE_").replace("STRING", "BYTES")
        if known
        else ""
    )
    if triton_to_np_dtype(datatype) is None:
        raise ServingError(f"the installed tritonclient does not know the datatype of {quote(tensor.name)}; upgrade it")
    return TensorSpec(tensor.name, datatype, tuple(tensor.dims), optional)
