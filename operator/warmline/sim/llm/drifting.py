"""A fleet whose requests' mean lengths change over time, as a recorded fleet's did."""

from dataclasses import dataclass, field

import numpy as np

from warmline.sim.llm import layout
from warmline.sim.llm.fleet import LlmFleet, LlmScenario
from warmline.sim.pods import SimPod
from warmline.sim.trace import Floats, RateTrace, Sizes

_TIMED = [layout.END_TO_END, layout.FIRST_TOKEN]


@dataclass(frozen=True)
class DriftingScenario(LlmScenario):
    # For each step of the trace, what the prompts and the outputs of `sizes` are multiplied by.
    stretches: Floats = field(kw_only=True)

    def new_fleet(self) -> "DriftingFleet":
        return DriftingFleet(self)


class DriftingFleet(LlmFleet):
    def __init__(self, scenario: DriftingScenario) -> None:
        self._scenario, self._lengths = scenario, np.array(scenario.sizes, float)
        # Rounding alone would bias short answers.
        self._dither = np.random.default_rng(scenario.seed).random(self._lengths.shape)
        self._departed_s = np.zeros(len(_TIMED))
        super().__init__(scenario)

    @property
    def total_times_s(self) -> tuple[float, float]:
        """The latencies and the times to first token, each added up over all requests so far."""
        latency_s, first_token_s = self._departed_s + self._metrics[:, :, _TIMED, layout.SUM_S].sum(axis=(0, 1))
        return latency_s, first_token_s

    def _step(self, end_s: float) -> None:
        trace, cache = self._scenario.trace, self._scenario.server.kv_cache_tokens
        assert isinstance(trace, RateTrace)
        step = trace.edges_s[1:-1].searchsorted(self.now_s, side="right")
        prompts, outputs = (self._lengths * self._scenario.stretches[step, :, None] + self._dither).astype(np.int64)
        # The recorded requests were all served, so none may be too long for the cache.
        outputs = np.minimum(np.maximum(1, outputs), cache // 2)
        self._sizes = Sizes(np.minimum(np.maximum(1, prompts), cache - outputs), outputs)
        super()._step(end_s)

    def _start_pod(self, pod: SimPod, first_scrape_s: float) -> None:
        self._departed_s += self._metrics[pod.slot][:, _TIMED, layout.SUM_S].sum(axis=0)
        super()._start_pod(pod, first_scrape_s)
