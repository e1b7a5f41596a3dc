"""A scenario's objectives, as the reports name them."""

from typing import NamedTuple

from warmline.api.duration import format_duration
from warmline.sim.llm.fleet import LlmScenario
from warmline.sim.replay import Scenario

ABOUT_ENGINE = "The engine is a model of vLLM's scheduler with no prefix cache, and has not been checked on a GPU."
_TITLES = ("Time to first token", "Time per output token", "Latency")
_TICK_FIELDS = ("first_token_s", "per_output_token_s", "latency_s")


class Objective(NamedTuple):
    # As the policy's `slo` has it.
    name: str
    title: str
    target_s: float
    # Where a Result has its misses, and a Tick its time.
    place: int
    tick_field: str

    def __str__(self) -> str:
        return f"{self.title.lower()} {format_duration(self.target_s)}"


def objectives_of(scenario: Scenario | LlmScenario) -> list[Objective]:
    if isinstance(scenario, Scenario):
        return [Objective("latency", _TITLES[-1], scenario.slo_s, 0, _TICK_FIELDS[-1])]
    return [
        Objective(name, _TITLES[place], scenario.slo_s[place], place, _TICK_FIELDS[place])
        for name, place in scenario.slo_s.named.items()
    ]
