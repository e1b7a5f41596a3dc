"""What the learner asks of a model. A model is fitted to the measurements, and never overrules one."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from warmline.core.latency import ObjectiveName
from warmline.core.pods.fleet import Sample
from warmline.core.shape import Shape

Floats = NDArray[np.float64]


class Throughput(NamedTuple):
    """The items a second at which a replica's queue would grow without end."""

    cautious: float
    likely: float
    generous: float


class Model(Protocol):
    """One replica at a slowness of 1. Loads are in items a second."""

    @property
    def speed_error(self) -> float:
        """Speeds within this logarithm of each other cannot be told apart. The levels measure what is left."""

    def throughput(self, shape: Shape) -> Throughput: ...

    def light_load(self, shape: Shape) -> float:
        """The load that leaves a replica idle 95% of the time."""

    def cache_limit(self, shape: Shape) -> float:
        """The load that fills the KV cache, which happens with no earlier rise in latency. Infinite without a cache."""

    def typical_s(self, name: ObjectiveName, shape: Shape, loads: Floats) -> Floats:
        """A time that grows with the load as the tail does. Only its ratios are used, except at a light load."""

    def slowness(self, sample: Sample, known: float | None) -> tuple[float, float] | None:
        """How many times longer the pod's work took than expected, and how many timings say so.

        None if a load that is new would explain it as well. `known` is None for a pod that may well be of a new speed.
        """
