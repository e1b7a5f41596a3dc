"""Inputs that the user supplies, with the outputs expected for them, and what every form of file must hold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from warmline.errors import InputError, quote
from warmline.tools.serving.client import Tensors
from warmline.tools.serving.inputs import Shapes, spell_shape
from warmline.tools.serving.model import ServedModel, TensorSpec

MAX_CASES = 10_000


@dataclass(frozen=True, slots=True)
class Case:
    # One item, so without the batch; and likewise its outputs.
    inputs: Tensors
    # What the reference gave for it, each time that it was asked.
    runs: Sequence[Tensors] = ()


class CaseFile(Protocol):
    """A file need not have datatypes, so its tensors are read once a server has described the model."""

    # Only a recording tells these: its model, and the batch sizes above 1 that its runs cover.
    model_name: str | None
    model_version: str | None
    batch_sizes: Sequence[int]

    def cases(self, model: ServedModel, shapes: Shapes) -> list[Case]: ...


def check_count(name: str, count: int) -> None:
    if not 0 < count <= MAX_CASES:
        raise InputError(f"{name}: it has {count:,} items; give from 1 to {MAX_CASES:,}")


def check_names(names: Sequence[str], specs: Mapping[str, TensorSpec], model: ServedModel) -> None:
    """This and the next raise ValueError, for the caller to add the place."""
    if unknown := [name for name in names if name not in specs]:
        raise ValueError(f"{model.name} has no such tensor as {quote(unknown[0])}; write one of {', '.join(specs)}")


def check_inputs(item: Tensors, model: ServedModel) -> None:
    for spec in model.inputs:
        if spec.name not in item and not spec.optional:
            raise ValueError(f"the input {quote(spec.name)} is missing; add it")
        if spec.name in item and not spec.fits(item[spec.name].shape):
            raise ValueError(
                f"an item of {spec.name} is {spell_shape(item[spec.name].shape)}, but the model takes "
                f"{spell_shape(spec.dims)}"
            )
    if not item:
        raise ValueError("there is no input; add one")
