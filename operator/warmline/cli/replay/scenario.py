"""Makes the scenario that a policy is replayed in, and plays it."""

import math
from dataclasses import replace
from typing import Any

from warmline.api.spec import Mode, Spec
from warmline.cli.flags import SharedFlags
from warmline.cli.traffic import Traffic
from warmline.sim.llm.contestant import LlmWarmline
from warmline.sim.llm.fleet import LlmScenario
from warmline.sim.llm.model import EngineModel, Objectives
from warmline.sim.llm.peers import enough_replicas
from warmline.sim.replay import Scenario
from warmline.sim.server import ServerModel
from warmline.sim.trace import Trace, rates_by_minute
from warmline.sim.warmline_contestant import BaseWarmline, Warmline

_INITIAL_UTILISATION = 0.6
_FIRST_TOKENS_S = 300.0
_DEFAULT_TIMEOUT_S = 30.0


def build_scenario(
    flags: SharedFlags, spec: Spec, server: ServerModel | EngineModel, traffic: Traffic, replicas: int | None = None
) -> Scenario | LlmScenario:
    """It starts from `replicas`, or else from enough for the trace's start."""
    terms: dict[str, Any] = {
        "min_replicas": spec.min_warm_replicas,
        "max_replicas": spec.max_replicas,
        "percentile": spec.slo.percentile,
        "seed": flags.seed,
    }
    if isinstance(server, ServerModel):
        if server.timeout_s == math.inf:
            # A replay needs one to end its backlogs, but it must not cut a long SLO short.
            server = replace(server, timeout_s=max(_DEFAULT_TIMEOUT_S, 2 * spec.slo.longest_s))
        replicas = replicas or _enough_for_the_first_minute(server, spec, traffic.trace)
        return Scenario(traffic.trace, server, flags.cluster, spec.slo.longest_s, replicas, **terms)
    assert traffic.sizes is not None
    objectives = Objectives.of(spec.slo)
    scenario = LlmScenario(traffic.trace, server, flags.cluster, objectives, 1, sizes=traffic.sizes, **terms)
    return replace(scenario, initial_replicas=replicas or enough_replicas(scenario, _FIRST_TOKENS_S))


def warmline_for(spec: Spec, tick_s: float, epoch_s: float = 0.0) -> BaseWarmline[Any]:
    contestant = LlmWarmline if spec.server.generates_tokens else Warmline
    return contestant(spec.model_copy(update={"mode": Mode.ACTIVE}), tick_s, epoch_s)


def _enough_for_the_first_minute(server: ServerModel, spec: Spec, trace: Trace) -> int:
    needed = float(rates_by_minute(trace)[0]) / (_INITIAL_UTILISATION * server.max_requests_per_s)
    return min(spec.max_replicas, max(1, spec.min_warm_replicas, math.ceil(round(needed, 6))))
