"""What --model-config gives, for every command that takes it."""

from pathlib import Path
from typing import NamedTuple

from warmline.errors import InputError
from warmline.tools.profile.batching import ONE_GPU_NOTE, batching_notes, batching_of
from warmline.tools.profile.format import Batching
from warmline.tools.values import require_extra


class Configured(NamedTuple):
    # None for an ensemble, of which the last note tells.
    batching: Batching | None
    notes: list[str]
    model: str | None


def read_configured(path: Path, *, has_instances: bool = False) -> Configured:
    """`has_instances` is whether the user gave their count, so that none is assumed."""
    require_extra("triton", "a config.pbtxt")
    from warmline.tools.serving.model_config import read_model_config

    config, notes = read_model_config(path)
    try:
        batching = None if config.HasField("ensemble_scheduling") else batching_of(config)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    notes += [note for note in batching_notes(config) if not (has_instances and note == ONE_GPU_NOTE)]
    # A template's name may still be a placeholder.
    return Configured(batching, notes, config.name if config.name and "${" not in config.name else None)


def configured(path: Path | None, *, has_instances: bool = False) -> tuple[Batching | None, list[str]]:
    """For a command that simulates one model, and so can do nothing with an ensemble."""
    if path is None:
        return None, []
    batching, notes, _ = read_configured(path, has_instances=has_instances)
    if batching is None:
        raise InputError(f"{path}: {notes[-1]}")
    return batching, notes
