"""Inputs that the user supplies, with the outputs expected for them.

They are in perf_analyzer's --input-data JSON, or in NumPy's .npz. A recording is that JSON, with "runs" in place of
"validation_data". A file need not have datatypes, so its tensors are read once a server has described the model.
"""

import io
import itertools
import json
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from warmline.errors import InputError, quote
from warmline.tools.files import MAX_BYTES, read_bytes, read_document, too_large
from warmline.tools.serving.client import Tensors
from warmline.tools.serving.inputs import Shapes, check_shapes, spell_shape
from warmline.tools.serving.json_tensors import cast, read_tensor, write_tensor
from warmline.tools.serving.model import ServedModel

FORMAT_VERSION = 1
MAX_CASES, _MAX_RUNS = 10_000, 1000

# Tensors by name, as they are written.
Entry = Annotated[dict[str, Any], Field(min_length=1)]


@dataclass(frozen=True, slots=True)
class Case:
    # One item, so without the batch; and likewise its outputs.
    inputs: Tensors
    # What the reference gave for it, each time that it was asked.
    runs: Sequence[Tensors] = ()


class _Run(BaseModel):
    times: int = Field(gt=0, le=_MAX_RUNS)
    outputs: Entry


class Contents(BaseModel):
    # A list within the list is one of perf_analyzer's streams.
    data: list[Entry | list[Entry]]
    validation_data: list[Entry | list[Entry]] | None = None
    # Only a recording has these. Its batch sizes are those above 1 that its runs cover.
    runs: list[list[_Run]] | None = None
    model: str | None = None
    model_version: str | None = None
    batch_sizes: list[Annotated[int, Field(gt=1)]] = []


class CaseFile:
    def __init__(self, path: Path) -> None:
        if path.suffix.lower() == ".npy":
            raise InputError(f"{path}: its array has no name; save it with numpy.savez(FILE, INPUT_NAME=array)")
        self._path = path
        self._arrays = _read_arrays(path) if path.suffix.lower() == ".npz" else None
        self.contents = _read_json(path) if self._arrays is None else Contents(data=[])

    def cases(self, model: ServedModel, shapes: Shapes) -> list[Case]:
        if shapes and self._arrays is not None:
            raise InputError("--shape has no effect with an .npz file, whose arrays have their shapes")
        check_shapes(model, shapes)
        entries, runs = self._of_json() if self._arrays is None else self._of_arrays(self._arrays, model)
        if len(runs) != len(entries):
            raise InputError(f"{self._path}: it has {len(entries)} inputs but outputs for {len(runs)}")
        cases = []
        for number, (entry, own) in enumerate(zip(entries, runs, strict=True), 1):
            try:
                if sum(run.times for run in own) > _MAX_RUNS:
                    raise ValueError(f"it has over {_MAX_RUNS:,} runs; record it again")
                outputs = [each for run in own for each in [_tensors(run.outputs, model, None)] * run.times]
                cases.append(Case(_check_inputs(_tensors(entry, model, shapes), model), outputs))
            except ValueError as error:
                raise InputError(f"{self._path}, item {number}: {error}") from None
        return cases

    def _of_json(self) -> tuple[list[Entry], list[list[_Run]]]:
        entries = _flat(self.contents.data)
        self._check_count(len(entries))
        if self.contents.runs is None and (expected := self.contents.validation_data) is not None:
            return entries, [[_Run(times=1, outputs=each)] for each in _flat(expected)]
        return entries, self.contents.runs or [[] for _ in entries]

    def _of_arrays(self, arrays: dict[str, Any], model: ServedModel) -> tuple[list[Entry], list[list[_Run]]]:
        """The first axis is the items, unless there is just one. Arrays that are named for outputs are expected."""
        dims = {spec.name: len(spec.dims) for spec in (*model.outputs, *model.inputs)}
        if all(array.ndim == dims.get(name) for name, array in arrays.items()):
            arrays = {name: array[np.newaxis] for name, array in arrays.items()}
        counts = {array.shape[:1] for array in arrays.values()}
        if len(counts) != 1 or counts == {()}:
            found = ", ".join(f"{name} is {spell_shape(each.shape)}" for name, each in arrays.items()) or "it has none"
            raise InputError(f"{self._path}: each array's first axis must be the same number of items, but {found}")
        [(count,)] = counts
        self._check_count(count)
        outputs = arrays.keys() & dims.keys() - {spec.name for spec in model.inputs}
        items = [{name: array[at, ...] for name, array in arrays.items()} for at in range(count)]
        expected = [{name: item.pop(name) for name in sorted(outputs)} for item in items]
        return items, [[_Run(times=1, outputs=each)] if each else [] for each in expected]

    def _check_count(self, count: int) -> None:
        if not 0 < count <= MAX_CASES:
            raise InputError(f"{self._path}: it has {count:,} items; give from 1 to {MAX_CASES:,}")


def _flat(streams: list[Entry | list[Entry]]) -> list[Entry]:
    return [entry for each in streams for entry in (each if isinstance(each, list) else [each])]


def _tensors(entry: Entry, model: ServedModel, input_shapes: Shapes | None) -> Tensors:
    """Inputs if it is given their shapes, and otherwise outputs."""
    specs, tensors = {spec.name: spec for spec in (model.outputs if input_shapes is None else model.inputs)}, {}
    for name, written in entry.items():
        if (spec := specs.get(name)) is None:
            raise ValueError(f"{model.name} has no such tensor as {quote(name)}; write one of {', '.join(specs)}")
        try:
            shape = (input_shapes or {}).get(name)
            tensors[name] = (
                cast(written, spec) if isinstance(written, np.ndarray) else read_tensor(written, spec, shape)
            )
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
    return tensors


def _check_inputs(item: Tensors, model: ServedModel) -> Tensors:
    for spec in model.inputs:
        if spec.name not in item and not (spec.optional and item):
            raise ValueError(f"the input {quote(spec.name)} is missing; add it")
        if spec.name in item and not spec.fits(shape := item[spec.name].shape):
            raise ValueError(f"{spec.name} is {spell_shape(shape)}, but the model takes {spell_shape(spec.dims)}")
    return item


def _read_json(path: Path) -> Contents:
    text, fix = read_document(path).text, 'write {"data": [{"INPUT": [1, 2]}]}, as for perf_analyzer, or use --record'
    try:
        whole = json.loads(text)
    except (RecursionError, ValueError) as error:
        raise InputError(f"{path}: not valid JSON ({error}); {fix}") from None
    if isinstance(whole, dict) and (version := whole.get("format_version", FORMAT_VERSION)) != FORMAT_VERSION:
        raise InputError(f"{path}: its format_version is {quote(version)}; if a later Warmline recorded it, upgrade")
    try:
        return Contents.model_validate(whole)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(str(part) for part in first["loc"] if "[" not in str(part)) or "the top level"
        raise InputError(f"{path}, {place}: {first['msg']}; {fix}") from None


def _read_arrays(path: Path) -> dict[str, Any]:
    data = read_bytes(path)
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(entry.file_size for entry in archive.infolist()) <= MAX_BYTES:
                read, names = np.lib.format.read_array, archive.namelist()
                return {name.removesuffix(".npy"): read(archive.open(name), allow_pickle=False) for name in names}
    # Between them, the archive, its compressions and NumPy's header raise a dozen kinds.
    except Exception as error:
        cause = "it is damaged, or holds pickled objects, which could run code"
        raise InputError(f"{path}: {cause}; save it with numpy.savez, and text as dtype=str") from error
    raise too_large(path, MAX_BYTES)


def recording_of(model: ServedModel, cases: Sequence[Case], batch_sizes: Sequence[int]) -> str:
    """Runs that gave the same are written once."""

    def written(tensors: Tensors) -> Entry:
        return {name: write_tensor(data) for name, data in tensors.items()}

    alike = (itertools.groupby(sorted(map(written, case.runs), key=json.dumps)) for case in cases)
    whole = {
        "format_version": FORMAT_VERSION,
        "model": model.name,
        "model_version": model.version,
        "batch_sizes": list(batch_sizes),
        "data": [written(case.inputs) for case in cases],
        "runs": [[{"times": len(list(same)), "outputs": outputs} for outputs, same in runs] for runs in alike],
    }
    return json.dumps(whole) + "\n"
