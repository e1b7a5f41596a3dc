"""A Triton model's configuration, as the settings that decide its capacity."""

from pathlib import Path
from typing import Any

from pydantic import ValidationError

from warmline.errors import InputError
from warmline.tools.profile.format import Batching
from warmline.tools.values import require_extra

ONE_GPU_NOTE = "Triton starts its instances on each GPU that it sees. One is assumed; with more, give --instances."
# These start two instances for a group on the CPU that gives no count.
_TWO_ON_CPU = ("onnxruntime", "tensorflow")


def read_configured(path: Path, *, has_instances: bool = False) -> tuple[Batching | None, list[str], str | None]:
    """The settings, notes and the model's name. An ensemble has no settings, of which the last note tells.

    `has_instances` is whether the user gave their count, so that none is assumed.
    """
    require_extra("triton", "a config.pbtxt")
    from warmline.tools.serving.model_config import read_model_config

    config, notes = read_model_config(path)
    try:
        batching = None if config.HasField("ensemble_scheduling") else batching_of(config)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    notes += [note for note in batching_notes(config) if not (has_instances and note == ONE_GPU_NOTE)]
    # A template's name may still be a placeholder.
    return batching, notes, config.name if config.name and "${" not in config.name else None


def configured(path: Path | None, *, has_instances: bool = False) -> tuple[Batching | None, list[str]]:
    """For a command that simulates one model, and so can do nothing with an ensemble."""
    if path is None:
        return None, []
    batching, notes, _ = read_configured(path, has_instances=has_instances)
    if batching is None:
        raise InputError(f"{path}: {notes[-1]}")
    return batching, notes


def batching_of(config: Any) -> Batching:
    """`config` is Triton's ModelConfig, from a file or from a server."""
    batcher = config.dynamic_batching
    if config.sequence_batching.HasField("oldest"):
        batcher = config.sequence_batching.oldest
    elif config.HasField("sequence_batching"):
        batcher = config.sequence_batching.direct
    queue = config.dynamic_batching.default_queue_policy
    is_ensemble = config.HasField("ensemble_scheduling")
    try:
        return Batching(
            max_batch_size=None if is_ensemble else max(config.max_batch_size, 1) if _batches(config) else 1,
            instances=None if is_ensemble else sum(_count(config, group) for group in _groups(config)) or 1,
            max_queue_delay_s=None if is_ensemble else batcher.max_queue_delay_microseconds / 1e6,
            preferred_batch_sizes=tuple(sorted(set(getattr(batcher, "preferred_batch_size", ())))),
            max_queue_size=queue.max_queue_size or None,
            queue_timeout_s=queue.default_timeout_microseconds / 1e6 or None if _rejects(queue) else None,
        )
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(f"the model's {fault['loc'][0]} is {fault['input']}: {fault['msg'].lower()}") from error


def batching_notes(config: Any, *, is_served: bool = False) -> list[str]:
    """Where the configuration says more, or less, than `batching_of` can. A served one has been filled in."""
    if config.HasField("ensemble_scheduling"):
        steps = ", ".join(dict.fromkeys(step.model_name for step in config.ensemble_scheduling.step))
        return [f"An ensemble has no batching or instances of its own. Profile each of its steps: {steps}."]
    batcher, groups = config.dynamic_batching, _groups(config)
    kinds = {_kind(group) for group in groups}
    is_engine = config.backend in ("tensorrtllm", "vllm")
    unasked = "" if is_served else " Some backends turn it on unasked: a running server tells."
    notes = {
        "max_batch_size is 0 or left out, so requests run one at a time, unless Triton fills it in from the model.": (
            config.max_batch_size <= 0 and not is_served
        ),
        f"Without dynamic_batching each request runs alone, though max_batch_size is {config.max_batch_size}."
        f"{unasked}": config.max_batch_size > 1 and not _batches(config),
        "sequence_batching ties each sequence to one instance, so batches are smaller than a plan expects.": (
            config.HasField("sequence_batching")
        ),
        f"The {config.backend} backend batches by tokens itself. Plan it from prefill and decode times.": is_engine,
        "The model is decoupled: a request may get many responses, and outlast its batch.": (
            config.model_transaction_policy.decoupled
        ),
        ONE_GPU_NOTE: (
            not is_engine and (not groups or any(_is_on_gpus(group) and not group.gpus for group in groups))
        ),
        "Instances on the CPU and on GPUs differ in speed, and are counted alike.": (
            "KIND_CPU" in kinds and len(kinds) > 1
        ),
        "The queue's timeout only delays a request (DELAY), so it is left out.": (
            batcher.default_queue_policy.default_timeout_microseconds and not _rejects(batcher.default_queue_policy)
        ),
        "Priority levels are taken as one queue, with the default queue policy.": (
            batcher.priority_levels > 1 or batcher.priority_queue_policy
        ),
        "The rate limiter may run fewer instances at once than are counted.": any(
            group.rate_limiter.resources for group in groups
        ),
        "Requests that hit the response cache skip the model, so a replica may serve more.": (
            config.response_cache.enable
        ),
    }
    return [note for note, applies in notes.items() if applies]


def _batches(config: Any) -> bool:
    return bool(config.HasField("dynamic_batching") or config.HasField("sequence_batching"))


def _groups(config: Any) -> list[Any]:
    # A passive instance is loaded, but gets no requests.
    return [group for group in config.instance_group if not group.passive]


def _kind(group: Any) -> str:
    return str(group.Kind.Name(group.kind)) if group.kind in group.Kind.values() else ""


def _is_on_gpus(group: Any) -> bool:
    return _kind(group) in ("KIND_GPU", "KIND_AUTO")


def _count(config: Any, group: Any) -> int:
    is_two = _kind(group) == "KIND_CPU" and (config.backend or config.platform).startswith(_TWO_ON_CPU)
    count = group.count if group.count > 0 else 2 if is_two else 1
    return int(count * max(len(group.gpus), 1) if _is_on_gpus(group) else count)


def _rejects(queue: Any) -> bool:
    return bool(queue.timeout_action == queue.REJECT)
