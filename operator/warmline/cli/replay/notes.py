"""What `warmline replay` tells of a scenario, where the user might think otherwise."""

import numpy as np

from warmline.api.duration import format_duration
from warmline.api.spec import Spec
from warmline.sim.llm.fleet import LlmScenario
from warmline.sim.llm.peers import most_requests_per_s
from warmline.sim.replay import Scenario
from warmline.sim.trace import rates_by_minute
from warmline.tools.report.objectives import objectives_of
from warmline.wording import format_rate, format_share


def notes_on(scenario: Scenario | LlmScenario, spec: Spec, has_peers: bool) -> list[str]:
    notes = []
    if not spec.mode.sets_count:
        notes.append(f"The policy's mode is {spec.mode}. It is replayed as Active, to show what it would do.")
    if not spec.min_warm_replicas <= scenario.initial_replicas <= spec.max_replicas:
        notes.append("--initial-replicas is outside the policy's bounds, which apply from the first decision.")
    if isinstance(scenario, LlmScenario):
        notes += _on_engine(scenario)
        most = spec.max_replicas * most_requests_per_s(scenario)
    else:
        notes += _on_triton(scenario)
        most = spec.max_replicas * scenario.server.max_requests_per_s
    if rates_by_minute(scenario.trace).max() > most:
        notes.append(
            f"The busiest minute is above the {format_rate(most)} that {spec.max_replicas} replicas can serve: "
            "raise maxReplicas, or scale the trace with --peak-rate."
        )
    if scenario.trace.duration_s < scenario.cluster.cold_start_s:
        notes.append("The trace is shorter than the cold start, so no added replica becomes Ready in time.")
    if spec.min_warm_replicas == 0:
        notes.append("With minWarmReplicas 0, a request that finds no Ready pod fails at once and is not retried.")
    if has_peers and (spec.min_warm_replicas == 0 or spec.schedules):
        notes.append("The peers have no schedules, and keep one replica at least.")
    return notes


def _on_triton(scenario: Scenario) -> list[str]:
    if (alone_s := scenario.server.batch_s(1)) <= scenario.slo_s:
        return []
    return [
        f"One request alone takes {format_duration(alone_s)}, "
        f"so no count of replicas can meet an SLO of {format_duration(scenario.slo_s)}."
    ]


def _on_engine(scenario: LlmScenario) -> list[str]:
    engine, (prompts, outputs), notes = scenario.server, scenario.sizes, []
    if too_long := int((prompts + outputs > engine.kv_cache_tokens).sum()):
        notes.append(f"{too_long:,} of the trace's requests are longer than the KV cache, and fail.")
    whole_steps, rest = np.divmod(prompts, engine.step_tokens)
    prefill_s = engine.timings.prefill.at(np.arange(engine.step_tokens + 1.0))
    first_s = whole_steps * prefill_s[-1] + (rest > 0) * prefill_s[rest]
    gap_s = (outputs > 1) * engine.timings.decode.at(np.ones(1))
    alone_s = (first_s, gap_s, first_s + (outputs - 1) * gap_s)
    for objective in objectives_of(scenario):
        if (share := float(np.mean(alone_s[objective.place] <= objective.target_s))) < scenario.percentile / 100:
            notes.append(
                f"Even alone on a replica only {format_share(share)} of the requests are within {objective}, "
                "so no count of replicas can meet the SLO."
            )
    return notes
