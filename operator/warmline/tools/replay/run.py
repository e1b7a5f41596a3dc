"""Replays a policy, and other autoscalers if asked, and notes what the user might not expect."""

import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from warmline.api.duration import format_duration
from warmline.api.spec import Spec
from warmline.errors import InputError
from warmline.sim.compare import rivals_in, tuned_entry, warmline_entry
from warmline.sim.llm.fleet import LlmScenario
from warmline.sim.llm.model import EngineModel
from warmline.sim.llm.peers import most_requests_per_s
from warmline.sim.replay import AnyScenario, Scenario, replay
from warmline.sim.server import Balancer, Clients, ServerModel
from warmline.sim.trace import Trace, rates_by_minute
from warmline.tools.policy_file import read_policy
from warmline.tools.replay.flags import OnProgress, ReplayFlags
from warmline.tools.replay.replica import engine, idle_times_s, triton_replica
from warmline.tools.replay.scenario import build_scenario, warmline_for
from warmline.tools.replay.summary import summarise, timeline_csv
from warmline.tools.replay.traffic import read_traffic, refuse_empty
from warmline.tools.report.answer import Answer
from warmline.tools.report.objectives import objectives_of
from warmline.wording import format_rate, format_share


def run_replay(manifest: Path, flags: ReplayFlags, on_progress: OnProgress) -> tuple[Answer, str]:
    """With the timeline as CSV, which has rows only if the flags ask for it or for a page."""
    on_progress("Reading the trace", None)
    policy = read_policy(manifest, flags.policy_name)
    spec = policy.spec
    server, server_notes = _server(flags, spec)
    repeated_by = "with --compare" if flags.compare else ""
    traffic = read_traffic(flags, has_tokens=spec.server.generates_tokens, repeated_by=repeated_by)
    scenario = build_scenario(flags, spec, server, traffic, flags.initial_replicas)
    if isinstance(scenario, Scenario):
        clients = Clients(timeout_s=flags.client_timeout_s or math.inf)
        scenario = replace(scenario, balancer=Balancer(flags.balancing or "random"), clients=clients)
    contestant = warmline_for(spec, flags.tick_s, _epoch_s(flags, spec, traffic.recorded))
    notes = traffic.notes + _notes_on(scenario, spec, flags.compare) + server_notes
    peers = rivals_in(scenario) if flags.compare else ()

    def progress_of(step: int, description: str) -> Callable[[float], None]:
        return lambda share: on_progress(description, (step + share) / (1 + len(peers)))

    on_progress("Preparing the simulator", None)
    played: AnyScenario = scenario
    result = replay(
        played,
        contestant,
        keep_timeline=bool(flags.timeline or flags.report),
        on_progress=lambda done_s: progress_of(0, "Replaying under Warmline")(done_s / scenario.trace.duration_s),
    )
    if result.requests == 0:
        refuse_empty(flags)
    tuned = [tuned_entry(peer, scenario, progress_of(at, f"Tuning {peer.title}")) for at, peer in enumerate(peers, 1)]
    answer = summarise(flags, policy.name, scenario, warmline_entry(scenario, result), tuned, notes)
    return answer, timeline_csv(result.timeline, spec.server.generates_tokens)


def _server(flags: ReplayFlags, spec: Spec) -> tuple[ServerModel | EngineModel, list[str]]:
    if spec.server.generates_tokens:
        why = f"the policy's is {spec.server.type}"
        flags.refuse(f"for server.type triton, and {why}", "--balancing", "--client-timeout")
        return engine(flags, why)
    replica = triton_replica(flags, f"the policy's server.type is {spec.server.type}")
    return replica.server, replica.notes


def _epoch_s(flags: ReplayFlags, spec: Spec, recorded: Trace) -> float:
    if not spec.schedules:
        return 0.0
    if (epoch_s := flags.start_s or recorded.epoch_s) is None:
        raise InputError(
            f"{flags.trace}: the policy has schedules, and the trace has no dates; "
            "say when it starts, as in --start 2025-01-30T08:00+01:00"
        )
    return epoch_s


def _notes_on(scenario: Scenario | LlmScenario, spec: Spec, has_peers: bool) -> list[str]:
    notes = []
    if not spec.mode.sets_count:
        notes.append(f"The policy's mode is {spec.mode}. It is replayed as Active, to show what it would do.")
    if not spec.min_warm_replicas <= scenario.initial_replicas <= spec.max_replicas:
        notes.append("--initial-replicas is outside the policy's bounds, which apply from the first decision.")
    if isinstance(scenario, LlmScenario):
        notes += _on_engine(scenario)
        most = spec.max_replicas * most_requests_per_s(scenario)
    else:
        if (alone_s := scenario.server.batch_s(1)) > scenario.slo_s:
            notes.append(
                f"One request alone takes {format_duration(alone_s)}, so no count of replicas can meet the SLO."
            )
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


def _on_engine(scenario: LlmScenario) -> list[str]:
    engine, (prompts, outputs), notes = scenario.server, scenario.sizes, []
    if too_long := int((prompts + outputs > engine.kv_cache_tokens).sum()):
        notes.append(f"{too_long:,} of the trace's requests are longer than the KV cache, and fail.")
    alone_s = idle_times_s(engine, scenario.sizes)
    for objective in objectives_of(scenario):
        if (share := float(np.mean(alone_s[objective.place] <= objective.target_s))) < scenario.percentile / 100:
            notes.append(
                f"Even alone on a replica only {format_share(share)} of the requests are within {objective}, "
                "so no count of replicas can meet the SLO."
            )
    return notes
