"""The benchmark's replicas and their traffic."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from benchmarks.contest.cases import HOUR_S, TRACES
from warmline.api.spec import Spec
from warmline.sim.llm.fleet import LlmScenario
from warmline.sim.llm.model import EngineModel, Objectives
from warmline.sim.llm.peers import enough_replicas
from warmline.sim.server import ClusterModel
from warmline.sim.trace import RequestTrace, Sizes, Trace
from warmline.tools.profile.engine import EngineProfile, read_engine_profile
from warmline.tools.traces import TraceOptions, read_token_trace, read_trace

PROFILE = TRACES.parent / "samples" / "profiles" / "splitwise_perf_model.csv"
LAYOUT = "llama2-70b/h100-80gb/4"
KV_CACHE_TOKENS = 450_000
COLD_STARTS_S = (120, 600)
MAX_REPLICAS = 100
# An hour's requests are each sent this often, the copies within this time of the first.
COPIES, COPIES_WITHIN_S = 4, 10.0
MOONCAKE_ROUNDING_S = 3.0
# Everyone starts with the least fixed count that holds the SLO in these first seconds, which are never scored.
FIRST_S = 600.0


@cache
def profile() -> EngineProfile:
    return read_engine_profile(PROFILE, LAYOUT)


@dataclass(frozen=True)
class Case:
    name: str
    load: Callable[[], tuple[Trace, Sizes]]
    unscored_s: float
    slo: dict[str, str]

    def policy(self) -> Spec:
        return Spec.model_validate(
            {
                "scaleTargetRef": {"kind": "Deployment", "name": "llama"},
                "server": {"type": "vllm", "model": "llama"},
                "slo": self.slo | {"percentile": 99},
                "maxReplicas": MAX_REPLICAS,
            }
        )

    def scenario(self, cold_start_s: float, seed: int = 0, *, is_from_table: bool = False) -> LlmScenario:
        trace, sizes = self.load()
        scenario = LlmScenario(
            trace,
            EngineModel(profile().fitted(), KV_CACHE_TOKENS, gpus=profile().gpus or math.nan),
            ClusterModel(cold_start_s),
            Objectives.of(self.policy().slo),
            initial_replicas=1,
            max_replicas=MAX_REPLICAS,
            scored_from_s=self.unscored_s,
            sizes=sizes,
        )
        server = replace(scenario.server, timings=profile().interpolated()) if is_from_table else scenario.server
        return replace(scenario, server=server, initial_replicas=enough_replicas(scenario, FIRST_S), seed=seed)


@cache
def _log(name: str) -> tuple[RequestTrace, Sizes]:
    return read_token_trace(TRACES / name)


@cache
def _hour(name: str, rounding_s: float = 0.0) -> tuple[Trace, Sizes]:
    (trace, sizes), random = _log(name), np.random.default_rng(0)
    times_s = trace.arrivals_s + random.uniform(0, rounding_s, len(trace.arrivals_s))
    copies_s = times_s + random.uniform(0, COPIES_WITHIN_S, (COPIES - 1, len(times_s)))
    times_s = np.append(times_s, copies_s)
    order = np.argsort(times_s)
    return RequestTrace(times_s[order] - times_s.min()), Sizes(*(np.tile(each, COPIES)[order] for each in sizes))


@cache
def _day(kind: str) -> tuple[Trace, Sizes]:
    rates = read_trace(TRACES / f"azure_llm_2024_{kind}_day.csv", TraceOptions(values="count"))
    return replace(rates, epoch_s=None), _log(f"azure_llm_2023_{kind}.csv.gz")[1]


_CODE = {"timeToFirstToken": "5s"}
_CONV = {"timeToFirstToken": "2s", "timePerOutputToken": "150ms"}
HOURS = (
    Case("azure-2023-code", partial(_hour, "azure_llm_2023_code.csv.gz"), 600, _CODE),
    Case("azure-2023-conv", partial(_hour, "azure_llm_2023_conv.csv.gz"), 600, _CONV),
    Case(
        "mooncake",
        partial(_hour, "mooncake_conversation.jsonl.gz", MOONCAKE_ROUNDING_S),
        600,
        {"timeToFirstToken": "30s"},
    ),
)
DAYS = (
    Case("azure-2024-code", partial(_day, "code"), HOUR_S, _CODE),
    Case("azure-2024-conv", partial(_day, "conv"), HOUR_S, _CONV | {"latency": "120s"}),
)
CASES = {case.name: case for case in (*HOURS, *DAYS)}
