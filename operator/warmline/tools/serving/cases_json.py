"""Cases in perf_analyzer's --input-data JSON. A recording is the same, with "runs" in place of "validation_data"."""

import itertools
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from warmline.errors import InputError, quote
from warmline.tools.files import Document, read_document
from warmline.tools.serving.cases import Case, CaseFile, check_count, check_inputs, check_names
from warmline.tools.serving.cases_npz import NpzCases
from warmline.tools.serving.client import Tensors
from warmline.tools.serving.inputs import Shapes, check_shapes
from warmline.tools.serving.json_tensors import read_tensor, write_tensor
from warmline.tools.serving.model import ServedModel, TensorSpec

FORMAT_VERSION = 1

_MAX_RUNS = 1000
_STRING_OR_BRACE = re.compile(r'"(?:[^"\\]++|\\.)*+"|[{}]')


def open_cases(path: Path) -> CaseFile:
    if path.suffix.lower() == ".npy":
        raise InputError(f"{path}: this has no name for its array; save it with numpy.savez(FILE, INPUT_NAME=array)")
    if path.suffix.lower() == ".npz":
        return NpzCases(path)
    return JsonCases(read_document(path))


def recording_of(model: ServedModel, cases: Sequence[Case], batch_sizes: Sequence[int]) -> str:
    """A line for each input, and one for its runs. Runs that gave the same are written once."""
    entries = [json.dumps(_written(case.inputs)) for case in cases]
    runs = []
    for case in cases:
        texts = sorted(json.dumps(_written(run)) for run in case.runs)
        alike = (f'{{"times": {len(list(same))}, "outputs": {text}}}' for text, same in itertools.groupby(texts))
        runs.append(f"[{', '.join(alike)}]")
    head = {
        "format_version": FORMAT_VERSION,
        "model": model.name,
        "model_version": model.version,
        "batch_sizes": list(batch_sizes),
    }
    lines = ",\n".join
    return f'{json.dumps(head)[:-1]},\n"data": [\n{lines(entries)}\n],\n"runs": [\n{lines(runs)}\n]}}\n'


def _written(tensors: Tensors) -> dict[str, Any]:
    return {name: write_tensor(data) for name, data in tensors.items()}


class JsonCases:
    def __init__(self, document: Document) -> None:
        self._document = document
        # Where each object starts, by its id, since the parser keeps no places.
        self._offsets: dict[int, int] = {}
        self._whole = whole = self._parse()
        if isinstance(whole, dict) and (version := whole.get("format_version", FORMAT_VERSION)) != FORMAT_VERSION:
            raise InputError(
                f"{self._place(whole)}: its format_version is {quote(version)}, and not {FORMAT_VERSION}; "
                "if a later Warmline recorded it, upgrade, or else record it again"
            )
        if not isinstance(whole, dict) or not isinstance(whole.get("data"), list):
            example = '{"data": [{"INPUT": [1, 2]}]}'
            raise InputError(f'{self._place(whole)}: there is no "data"; write {example}, as for perf_analyzer')
        self.model_name: str | None = whole["model"] if isinstance(whole.get("model"), str) else None
        self.model_version: str | None = whole["model_version"] if isinstance(whole.get("model_version"), str) else None
        sizes = _as_list(whole.get("batch_sizes", []))
        if not all(type(size) is int and size > 1 for size in sizes):
            raise InputError(f'{self._place(whole)}: its "batch_sizes" are not sizes above 1; record it again')
        self.batch_sizes: Sequence[int] = sorted(sizes)

    def cases(self, model: ServedModel, shapes: Shapes) -> list[Case]:
        check_shapes(model, shapes)
        items = [self._tensors(entry, model, shapes) for entry in self._entries("data")]
        if "runs" in self._whole:
            runs = [self._runs(each, model) for each in _as_list(self._whole["runs"])]
        elif "validation_data" in self._whole:
            runs = [[self._tensors(entry, model)] for entry in self._entries("validation_data")]
        else:
            runs = [[] for _ in items]
        if len(runs) != len(items):
            raise InputError(
                f"{self._document.name}: it has {len(items)} inputs but outputs for {len(runs)}; give one for each"
            )
        return list(map(Case, items, runs))

    def _parse(self) -> Any:
        text, opened = self._document.text, []
        marks = (found.start() for found in _STRING_OR_BRACE.finditer(text))

        def note_place(fields: dict[str, Any]) -> dict[str, Any]:
            """The parser calls this at each closing brace, in order."""
            for at in marks:
                if text[at] == "{":
                    opened.append(at)
                elif text[at] == "}":
                    self._offsets[id(fields)] = opened.pop()
                    break
            return fields

        try:
            return json.loads(text, object_hook=note_place)
        except json.JSONDecodeError as error:
            raise InputError(
                f"{self._document.name}, line {error.lineno}: not valid JSON ({error.msg}); "
                "give perf_analyzer's --input-data JSON, or a file that ends in .npz"
            ) from None
        except (RecursionError, ValueError):
            raise InputError(f"{self._document.name}: the JSON is nested too deeply, or has a huge number") from None

    def _place(self, entry: object) -> str:
        line = self._document.text.count("\n", 0, self._offsets.get(id(entry), 0)) + 1
        return f"{self._document.name}, line {line}"

    def _entries(self, key: str) -> list[Any]:
        # A list within the list is one of perf_analyzer's streams.
        entries = [entry for each in _as_list(self._whole[key]) for entry in _as_list(each)]
        check_count(self._document.name, len(entries))
        return entries

    def _runs(self, written: object, model: ServedModel) -> list[Tensors]:
        runs: list[Tensors] = []
        for run in _as_list(written):
            times = run.get("times") if isinstance(run, dict) else None
            if type(times) is not int or not 0 < times <= _MAX_RUNS - len(runs):
                raise InputError(f"{self._place(run)}: this is not a run as --record writes it; record it again")
            runs += [self._tensors(run.get("outputs"), model)] * times
        return runs

    def _tensors(self, entry: object, model: ServedModel, input_shapes: Shapes | None = None) -> Tensors:
        """Inputs if it is given their shapes, and otherwise outputs."""
        if not isinstance(entry, dict) or not entry:
            raise InputError(f"{self._place(entry)}: {quote(entry)} is not an object of tensors by their names")
        specs = {spec.name: spec for spec in (model.outputs if input_shapes is None else model.inputs)}
        try:
            check_names(list(entry), specs, model)
            tensors = {name: _read(entry[name], specs[name], (input_shapes or {}).get(name)) for name in entry}
            if input_shapes is not None:
                check_inputs(tensors, model)
        except ValueError as error:
            raise InputError(f"{self._place(entry)}: {error}") from None
        return tensors


def _read(written: object, spec: TensorSpec, shape: tuple[int, ...] | None) -> Any:
    try:
        return read_tensor(written, spec, shape)
    except ValueError as error:
        raise ValueError(f"{spec.name}: {error}") from None


def _as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]
