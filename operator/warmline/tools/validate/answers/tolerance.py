"""How far an output may be from the reference's, given how far the reference is from itself."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
# An input, and the shape of the output for it.
Key = tuple[int, tuple[int, ...]]

# A healthy replica may stray this many times as far as the reference was ever seen to.
MARGIN = 4
# For a reference that never varies: what another order of the same sums may change, some units in the last place.
_FLOORS = {"float64": 1e-9, "float32": 1e-5, "float16": 4e-3, "bfloat16": 3e-2}
# The most that one input's flipping labels may excuse in another's.
_MAX_SHARED_TOLERANCE = 0.1
# Logits are masked by adding -10,000, or with the least value of their type: -65,504 in FP16.
_MASK = -9000


def is_float(data: Array) -> bool:
    return data.dtype.name in _FLOORS


@dataclass(frozen=True, slots=True)
class Distance:
    """Shares: for floats, the greatest error over the value's size; for the rest, how many of the values differ."""

    error: float
    tolerance: float

    @property
    def is_within(self) -> bool:
        return self.error <= self.tolerance


class Baseline:
    """For one output. `runs` has, for each input, what the reference gave each time."""

    def __init__(self, runs: Sequence[Sequence[Array]], least_tolerance: float = 0.0) -> None:
        first = next(each[0] for each in runs if each)
        self.dtype, self.is_float = first.dtype, is_float(first)
        # Padding, or a count of detections, can change an output's shape from run to run.
        alike: dict[Key, list[Array]] = defaultdict(list)
        for case, outputs in enumerate(runs):
            for data in outputs:
                alike[case, data.shape].append(data)
        self.shape_varies = len(alike) > sum(map(bool, runs))
        self._shapes = dict(reversed(alike.keys()))
        # The share of the reference's own answers that would fail, were each judged by the others.
        self.stray_share = 0.0
        if self.is_float:
            self._learn_floats(alike, least_tolerance)
        else:
            self._learn_labels(alike)

    def shape_of(self, case: int) -> tuple[int, ...] | None:
        return self._shapes.get(case)

    def distance(self, case: int, data: Array) -> Distance | None:
        """None if the reference never gave this shape for this input."""
        if (known := self._known.get((case, data.shape))) is None:
            return None
        error = self._float_error(known, data) if self.is_float else _share((known != data).all(axis=0))
        return Distance(error, self._tolerances[case, data.shape])

    def _learn_floats(self, alike: dict[Key, list[Array]], least_tolerance: float) -> None:
        with np.errstate(all="ignore"):
            self._known = {key: np.median(np.stack(same).astype(np.float64), axis=0) for key, same in alike.items()}
        self._typical = _typical_size(list(self._known.values()))
        errors = [self._float_error(self._known[key], data) for key, same in alike.items() for data in same]
        self.spread: float = max((error for error in errors if np.isfinite(error)), default=0.0)
        self.tolerance = max(MARGIN * self.spread, _FLOORS[self.dtype.name], least_tolerance)
        self._tolerances = dict.fromkeys(alike, self.tolerance)

    def _learn_labels(self, alike: dict[Key, list[Array]]) -> None:
        """Any value that the reference gave in a place is right there. The tolerance is for values that it did not."""
        self._known = {key: np.stack(same) for key, same in alike.items()}
        novelties = {key: sorted(_novelties(seen)) for key, seen in self._known.items()}
        self.spread = max(_share((seen != seen[0, ...]).any(axis=0)) for seen in self._known.values())
        every = [share for shares in novelties.values() for share in shares]
        self.tolerance = max(min(MARGIN * self.spread, _MAX_SHARED_TOLERANCE), MARGIN * fmean(every))
        # A near tie flips one input's label, and says little about the other inputs.
        self._tolerances = {key: max(MARGIN * shares[-1], self.tolerance) for key, shares in novelties.items()}
        strays = (each[-1] > max(MARGIN * each[-2], self.tolerance) for each in novelties.values() if len(each) > 1)
        self.stray_share = sum(strays) / len(every)

    def _float_error(self, centre: Array, data: Array) -> float:
        """Over the value's size plus a typical one, so that neither large values nor those near zero decide alone."""
        values = data.astype(np.float64)
        with np.errstate(all="ignore"):
            errors = np.where(values == centre, 0.0, np.abs(values - centre) / (np.abs(centre) + self._typical))
        return float(np.nan_to_num(errors, nan=np.inf, posinf=np.inf).max(initial=0.0))


def _typical_size(centres: Sequence[Array]) -> float:
    """The mean, without zeros and without the huge values that mask logits."""
    values = np.concatenate([np.ravel(each) for each in centres])
    sizes = np.abs(values[(values != 0) & (values > _MASK) & (values < 1e9)])
    return float(sizes.mean()) if sizes.size else 1.0


def _novelties(seen: Array) -> list[float]:
    """For each run, the share of its values that no other run had: what a further run can be expected to do."""
    flat = seen.reshape(len(seen), seen.size // len(seen))
    varying = flat[:, (flat != flat[0]).any(axis=0)]
    return [int(((varying == run).sum(axis=0) == 1).sum()) / max(flat.shape[1], 1) for run in varying]


def _share(flags: Array) -> float:
    return float(np.mean(flags)) if np.size(flags) else 0.0
