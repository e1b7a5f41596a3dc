"""Cases in NumPy's .npz: an array for each tensor, whose first axis is the items. Nothing is unpickled."""

import io
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from warmline.errors import InputError
from warmline.tools.files import MAX_BYTES, read_bytes, too_large
from warmline.tools.serving.cases import Case, check_count, check_inputs, check_names
from warmline.tools.serving.inputs import Shapes, spell_shape
from warmline.tools.serving.json_tensors import cast
from warmline.tools.serving.model import ServedModel


class NpzCases:
    model_name: str | None = None
    model_version: str | None = None
    batch_sizes: Sequence[int] = ()

    def __init__(self, path: Path) -> None:
        self._path = path
        self._arrays = _read_arrays(path)

    def cases(self, model: ServedModel, shapes: Shapes) -> list[Case]:
        """Arrays that are named for outputs are the expected ones."""
        if shapes:
            raise InputError("--shape has no effect with an .npz file, whose arrays have their shapes")
        try:
            return self._cases(model)
        except InputError:
            raise
        except ValueError as error:
            raise InputError(f"{self._path}: {error}") from None

    def _cases(self, model: ServedModel) -> list[Case]:
        inputs = {spec.name: spec for spec in model.inputs}
        specs, arrays = {spec.name: spec for spec in model.outputs} | inputs, {}
        check_names(list(self._arrays), specs, model)
        for name, array in self._arrays.items():
            try:
                arrays[name] = cast(array, specs[name])
            except ValueError as error:
                raise InputError(f"{self._path}, array {name}: {error}") from None
        if all(array.ndim == len(specs[name].dims) for name, array in arrays.items()):
            arrays = {name: array[np.newaxis] for name, array in arrays.items()}
        counts = {array.shape[:1] for array in arrays.values()}
        if len(counts) != 1 or counts == {()}:
            found = ", ".join(f"{name} is {spell_shape(each.shape)}" for name, each in arrays.items()) or "it has none"
            raise ValueError(f"each array's first axis must be the same number of items, but {found}")
        [(count,)] = counts
        check_count(str(self._path), count)
        cases = []
        for at in range(count):
            item = {name: array[at, ...] for name, array in arrays.items() if name in inputs}
            outputs = {name: array[at, ...] for name, array in arrays.items() if name not in inputs}
            check_inputs(item, model)
            cases.append(Case(item, [outputs] if outputs else []))
        return cases


def _read_arrays(path: Path) -> dict[str, Any]:
    data = read_bytes(path)
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(entry.file_size for entry in archive.infolist()) <= MAX_BYTES:
                read = np.lib.format.read_array
                names = archive.namelist()
                return {name.removesuffix(".npy"): read(archive.open(name), allow_pickle=False) for name in names}
    # Between them, the archive, its compressions and NumPy's header raise a dozen kinds.
    except Exception as error:
        if "allow_pickle" in str(error):
            raise InputError(
                f"{path}: it holds pickled objects, which could run code; save text as dtype=str"
            ) from None
        raise InputError(f"{path}: not an .npz file, or a damaged one; save it again with numpy.savez") from None
    raise too_large(path, MAX_BYTES)
