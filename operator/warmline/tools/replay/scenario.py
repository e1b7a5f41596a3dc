"""The scenario that a policy is replayed in, and its description."""

import math
from dataclasses import replace
from typing import Any

from warmline.api.duration import format_duration
from warmline.api.spec import Mode, Spec
from warmline.sim.llm.contestant import LlmWarmline
from warmline.sim.llm.fleet import LlmScenario
from warmline.sim.llm.model import EngineModel, Objectives
from warmline.sim.llm.peers import enough_replicas, most_requests_per_s
from warmline.sim.replay import Scenario
from warmline.sim.server import ClusterModel, ServerModel
from warmline.sim.trace import Trace, rates_by_minute
from warmline.sim.warmline_contestant import BaseWarmline, Warmline
from warmline.tools.replay.flags import SharedFlags
from warmline.tools.replay.traffic import Traffic
from warmline.wording import format_count, format_rate

_INITIAL_UTILISATION = 0.6
_FIRST_TOKENS_S = 300.0
_DEFAULT_TIMEOUT_S = 30.0


def build_scenario(
    flags: SharedFlags, spec: Spec, server: ServerModel | EngineModel, traffic: Traffic, replicas: int | None = None
) -> Scenario | LlmScenario:
    """It starts from `replicas`, or else from enough for the trace's start."""
    # Without a cold start the fleet is fixed, and no pod starts.
    cluster = ClusterModel(flags.cold_start_s or 0.0, flags.cold_start_spread, flags.scrape_interval_s)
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
        return Scenario(traffic.trace, server, cluster, spec.slo.longest_s, replicas, **terms)
    assert traffic.sizes is not None
    objectives = Objectives.of(spec.slo)
    scenario = LlmScenario(traffic.trace, server, cluster, objectives, 1, sizes=traffic.sizes, **terms)
    return replace(scenario, initial_replicas=replicas or enough_replicas(scenario, _FIRST_TOKENS_S))


def warmline_for(spec: Spec, tick_s: float, epoch_s: float = 0.0) -> BaseWarmline[Any]:
    contestant = LlmWarmline if spec.server.generates_tokens else Warmline
    return contestant(spec.model_copy(update={"mode": Mode.ACTIVE}), tick_s, epoch_s)


def _enough_for_the_first_minute(server: ServerModel, spec: Spec, trace: Trace) -> int:
    needed = float(rates_by_minute(trace)[0]) / (_INITIAL_UTILISATION * server.max_requests_per_s)
    return min(spec.max_replicas, max(1, spec.min_warm_replicas, math.ceil(round(needed, 6))))


def describe_server(scenario: Scenario | LlmScenario) -> list[tuple[str, str]]:
    gpus = format_count(scenario.server.gpus, "GPU")
    if isinstance(scenario, Scenario):
        server = scenario.server
        batch = f"a batch of b takes {server.alpha_s * 1000:g}ms x b + {server.beta_s * 1000:g}ms"
        if times_s := server.batch_times_s:
            batch = f"a batch of b takes {times_s[0] * 1000:.4g}ms to {times_s[-1] * 1000:.4g}ms by the profile's table"
        batch += f", give or take {server.service_spread:.0%}" if server.service_spread >= 0.005 else ""
        batch += f", times its {'largest' if server.inputs.padded else 'mean'} input's size" * server.inputs.vary
        batch += f", then a gap of {server.gap_s * 1000:g}ms" if server.gap_s else ""
        batch += f", then idle for {server.whole_gap_share:.0%} as long" if server.whole_gap_share >= 0.005 else ""
        front = [f"{scenario.balancer.method} balancing"] * (scenario.balancer.method != "random")
        if scenario.clients.timeout_s < math.inf:
            front.append(f"give up after {format_duration(scenario.clients.timeout_s)}")
        batch += f", b up to {server.max_batch}; at most {format_rate(server.max_requests_per_s)} on {gpus}"
        return [("Replica", batch), *[("Clients", "; ".join(front))] * bool(front)]
    engine, (prompts, outputs) = scenario.server, scenario.sizes
    most = f"at most {format_rate(most_requests_per_s(scenario))} on {gpus}"
    return [
        ("Tokens", f"{prompts.mean():,.0f} in a prompt and {outputs.mean():,.0f} in an output, on average"),
        ("Replica", f"{engine.kv_cache_tokens:,} tokens of KV cache; {most}"),
    ]
