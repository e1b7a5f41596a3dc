"""The requests to send to a Triton model, from made-up items or the user's."""

import random
from collections import Counter
from pathlib import Path

import numpy as np

from warmline.tools.serving import inputs
from warmline.tools.serving.cases import CaseFile
from warmline.tools.serving.client import Tensors
from warmline.tools.serving.model import ServedModel


class Feed:
    def __init__(self, model: ServedModel, file: Path | None, shapes: inputs.Shapes) -> None:
        self._model = model
        # A cache remembers the inputs of an earlier profile, too.
        seed = None if model.is_cached else 0
        self._values, self._choices = np.random.default_rng(seed), random.Random(seed)
        self._shapes = None if file else inputs.item_shapes(model, shapes)
        if file:
            self._given = items = [case.inputs for case in CaseFile(file).cases(model, shapes)]
            [(usual, _)] = Counter(map(inputs.form, items)).most_common(1)
            self._items = [item for item in items if inputs.form(item) == usual]
            self._left_out = len(items) - len(self._items)
        else:
            self._items, self._left_out = [inputs.make_up_item(model, self._shapes or {}, self._values)], 0
        self.largest_batch = inputs.largest_batch(model, self._items)

    def request_of(self, size: int) -> Tensors:
        if self._shapes is None:
            return inputs.join(self._model, self._choices.choices(self._items, k=size))
        # Made once, since the GPU idles meanwhile, but for one new item that a cache has not seen.
        if self._model.is_cached:
            del self._items[-1]
        for _ in range(max(size - len(self._items), self._model.is_cached)):
            self._items.append(inputs.make_up_item(self._model, self._shapes, self._values))
        return inputs.join(self._model, self._items[-size:])

    def single_request(self) -> Tensors:
        """One item, as a client sends it. The user's items are drawn from all of their shapes."""
        if self._shapes is None:
            return inputs.join(self._model, [self._choices.choice(self._given)])
        return self.request_of(1)

    def notes(self) -> list[str]:
        shapes = ", ".join(f"{name} {inputs.spell_shape(shape)}" for name, shape in inputs.form(self._items[0]))
        if self._shapes is not None:
            return [f"Inputs were made up ({shapes}). If the model's time depends on their content, give --inputs."]
        if self._left_out:
            return [f"Whole batches were sent in the most common shape ({shapes}). {self._left_out} items have others."]
        return []
