"""A pipeline: Triton models in a tree, where each call that ends makes calls to the stages below it."""

import math
from dataclasses import dataclass, field

from warmline.sim.server import ServerModel
from warmline.tools.plan.host import Host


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

    def call_percentile(self, percentile: float) -> float:
        """What every stage must hold for the whole to hold `percentile`.

        A request can only be late if one of its calls is. So, however the calls' times depend on each other, the share
        of late requests is at most the share of late calls times the calls that a request makes.
        """
        if len(self.stages) == 1:
            return percentile
        late = (100 - percentile) / self.all_calls_per_request
        # Two digits, rounded to the strict side.
        decimals = 1 - math.floor(math.log10(late))
        return round(100 - math.floor(round(late * 10.0**decimals, 6)) / 10.0**decimals, decimals)
