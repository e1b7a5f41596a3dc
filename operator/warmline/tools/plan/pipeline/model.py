"""A pipeline: Triton models in a tree, where each call that ends makes calls to the stages below it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from warmline.sim.server import ServerModel
from warmline.tools.plan.host import Host

_MOST_POLICY_PERCENTILE = 99.99


@dataclass(frozen=True, slots=True)
class Stage:
    name: str
    server: ServerModel
    # Its place among the stages, which is before this one's. None for the first, which each request calls once.
    parent: int | None = None
    # The calls for each of the parent's. 2.25 is 2 for three in four of them, and 3 for the rest.
    fan_out: float = 1.0
    host: Host = field(default_factory=Host)
    # As Triton calls it, if not `name`.
    model: str | None = None

    @property
    def least_s(self) -> float:
        """The mean time of a call that does not wait."""
        return self.server.batch_s(1) + self.host.least_s


@dataclass(frozen=True, slots=True)
class Pipeline:
    stages: tuple[Stage, ...]

    @property
    def parents(self) -> list[int | None]:
        return [stage.parent for stage in self.stages]

    def path_to(self, index: int) -> list[int]:
        """From the first stage to this one."""
        parent = self.stages[index].parent
        return [index] if parent is None else [*self.path_to(parent), index]

    def calls_per_request(self, index: int) -> float:
        return math.prod(self.stages[each].fan_out for each in self.path_to(index))

    @property
    def all_calls_per_request(self) -> float:
        return sum(map(self.calls_per_request, range(len(self.stages))))

    def gpus(self, counts: Sequence[float]) -> float:
        return round(sum(count * stage.server.gpus for count, stage in zip(counts, self.stages, strict=True)), 6)

    def stage_percentile(self, percentile: float) -> float:
        """For the stages' policies. A request waits for its slowest call, so more calls need a higher one."""
        if len(self.stages) == 1:
            return percentile
        late = (100 - percentile) / self.all_calls_per_request
        # Two digits, rounded to the strict side.
        decimals = 1 - math.floor(math.log10(late))
        strict = round(100 - math.floor(round(late * 10.0**decimals, 6)) / 10.0**decimals, decimals)
        return min(strict, _MOST_POLICY_PERCENTILE)
