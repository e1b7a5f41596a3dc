"""A made-up vLLM fleet whose every request is known. Its pods are the simulator's engine, which stands in for vLLM."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from benchmarks.backtest.story import NO_ROLLOUT, STEP_S, Rollout, spells
from e2e.testbed.backfill import PastSeries
from warmline.sim.llm import layout
from warmline.sim.llm.contestant import LlmWarmline
from warmline.sim.llm.fleet import LlmScenario
from warmline.sim.llm.model import EngineModel, Objectives, Timings
from warmline.sim.replay import Result, replay
from warmline.sim.server import ClusterModel, SpeedChange
from warmline.sim.trace import Floats, RequestTrace, Sizes
from warmline.tools.plan.policy import policy_for, slo_of

ENGINE = EngineModel(Timings.linear(0.02, 1e-4, 3e-4), kv_cache_tokens=200_000)
OBJECTIVES = Objectives(first_token_s=1.0, per_output_token_s=0.075)
_SCRAPE_S = 15
_COUNTS = {
    "num_requests_running": layout.RUNNING,
    "num_requests_waiting": layout.WAITING,
    "kv_cache_usage_perc": layout.KV_SHARE,
    "prompt_tokens_total": layout.PROMPT_TOKENS,
    "generation_tokens_total": layout.OUTPUT_TOKENS,
    "num_preemptions_total": layout.PREEMPTIONS,
}
_TIMES = {
    "time_to_first_token": layout.FIRST_TOKEN,
    "request_time_per_output_token": layout.PER_OUTPUT_TOKEN,
    "e2e_request_latency": layout.END_TO_END,
}
# Their buckets are never read, and are left out.
_MEANS = {
    "inter_token_latency": layout.TOKEN_GAP,
    "request_queue_time": layout.QUEUE,
    "request_prefill_time": layout.PREFILL,
}
_LENGTH_BOUNDS = (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10_000, np.inf)


class _Pod(NamedTuple):
    start_s: int
    trace: RequestTrace
    sizes: Sizes
    scrapes: Floats
    # The requests, and then their misses of each objective.
    scored: tuple[int, ...]


@dataclass(frozen=True)
class Chat:
    namespace: str
    # The whole fleet's requests a second, its serving pods, and its mean prompt in tokens, by the minute.
    rates: Sequence[float]
    counts: Sequence[int]
    prompts: Sequence[float]
    engine: EngineModel = ENGINE
    rollout: Rollout = NO_ROLLOUT

    @cached_property
    def _requests(self) -> tuple[Floats, Sizes]:
        """Lengths are gamma-distributed, which is not what the backtest assumes between a histogram's bounds."""
        rng = np.random.default_rng(0)
        minutes = np.repeat(np.arange(len(self.rates)), rng.poisson(STEP_S * np.array(self.rates)))
        lengths = rng.gamma(2, 1 / 2, (2, len(minutes))) * [np.array(self.prompts)[minutes], np.full(len(minutes), 200)]
        return np.sort(STEP_S * (minutes + rng.random(len(minutes)))), Sizes(*np.ceil(lengths).astype(np.int64))

    @cached_property
    def _pods(self) -> list[_Pod]:
        (arrivals_s, sizes), pods = self._requests, []
        places = np.random.default_rng(1).integers(np.array(self.counts)[(arrivals_s // STEP_S).astype(int)])
        for place, first, end in spells(self.counts, self.rollout):
            start_s, end_s = STEP_S * first, STEP_S * end
            own = (places == place) & (arrivals_s >= start_s) & (arrivals_s < end_s)
            trace, own_sizes = RequestTrace(arrivals_s[own] - start_s), Sizes(sizes.prompts[own], sizes.outputs[own])
            slowed = (SpeedChange(0, self.rollout.slowdown if first >= self.rollout.minute else 1),)
            scenario = LlmScenario(
                trace, self.engine, ClusterModel(0), OBJECTIVES, 1, seed=len(pods), sizes=own_sizes, changes=slowed
            )
            fleet, scrapes = scenario.new_fleet(), []
            for count in range((end_s - start_s) // _SCRAPE_S):
                fleet.advance(_SCRAPE_S * (count + 1))
                scrapes.append(fleet.scrapes[0, count % fleet.scrapes.shape[1]].copy())
            fleet.finish()
            pods.append(_Pod(start_s, trace, own_sizes, np.array(scrapes), fleet.scored()))
        return pods

    @property
    def attainment(self) -> float:
        requests, *misses = np.sum([pod.scored for pod in self._pods], axis=0)
        return float(1 - max(misses) / requests)

    def under_warmline(self, cold_start_s: float) -> Result:
        """The very same requests on the true engine, under a backtest's default policy."""
        slo, most = slo_of(99, None, *OBJECTIVES[:2]), max(10, 4 * max(self.counts))
        spec = policy_for("chat", slo, min_warm_replicas=1, max_replicas=most, server_type="vllm").spec
        (arrivals_s, sizes), cluster = self._requests, ClusterModel(cold_start_s)
        trace, first = RequestTrace(arrivals_s), self.counts[0]
        scenario = LlmScenario(
            trace,
            self.engine,
            cluster,
            OBJECTIVES,
            first,
            max_replicas=most,
            sizes=sizes,
            changes=(self.rollout.change(cold_start_s),),
        )
        return replay(scenario, LlmWarmline(spec))

    def series(self, end_s: int) -> Iterator[PastSeries]:
        for index, pod in enumerate(self._pods):
            labels = {
                "namespace": self.namespace,
                "pod": self.rollout.pod_name(index, pod.start_s / STEP_S),
                "model_name": "chat",
                "engine": "0",
            }
            times_s = end_s - STEP_S * len(self.rates) + pod.start_s + pod.scrapes[:, layout.COUNTS, layout.TIME_S]
            for name, bound, values in _lines(pod):
                own = labels | ({} if bound is None else {"le": "+Inf" if bound == np.inf else str(float(bound))})
                yield PastSeries(f"vllm:{name}", own, times_s, values)


def _lines(pod: _Pod) -> Iterator[tuple[str, float | None, Floats]]:
    counts = pod.scrapes[:, layout.COUNTS].T
    yield from ((name, None, counts[column]) for name, column in _COUNTS.items())
    for name, row in (_TIMES | _MEANS).items():
        columns = pod.scrapes[:, row].T
        yield f"{name}_seconds_count", None, columns[layout.COUNT]
        yield f"{name}_seconds_sum", None, columns[layout.SUM_S]
        for column, bound_s in enumerate((*layout.BOUNDS_S[row], np.inf) if name in _TIMES else ()):
            yield f"{name}_seconds_bucket", bound_s, columns[column]
    # Counted on arrival, where vLLM counts them at the end.
    for name, lengths in zip(("prompt", "generation"), pod.sizes, strict=True):
        for bound in _LENGTH_BOUNDS:
            within = pod.trace.arrivals_s[lengths <= bound].searchsorted(counts[layout.TIME_S])
            yield f"request_{name}_tokens_bucket", bound, within.astype(float)
