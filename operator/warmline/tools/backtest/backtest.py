"""Replays a record, and adds up both sides over the same steps."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from warmline.api.spec import Mode, Spec
from warmline.api.wake import Wake
from warmline.core.quantiles import miss_share_at
from warmline.kube.follower import FOLLOWER_DELAY_S
from warmline.prometheus.window.record import Record
from warmline.sim.gateway import SHOWN_PRESET
from warmline.sim.llm.drifting import DriftingScenario
from warmline.sim.llm.model import Objectives
from warmline.sim.replay import AnyScenario, Scenario
from warmline.sim.server import ClusterModel, ServerModel
from warmline.sim.trace import Floats, RateTrace
from warmline.tools.backtest.play import Job, Played, play_all
from warmline.tools.backtest.replica import End, Replicas, in_requests, without_overhead

# Beyond this ratio, a queue is a backlog, and a simulated mean is not the recorded one.
_FAR = 1.5
# A pod that has not served within so many cold starts, or this long if that is more, never held a GPU for the load.
_MOST_COLD_STARTS, _LEAST_WAIT_S = 3, 900


@dataclass(frozen=True, slots=True)
class Setup:
    spec: Spec
    record: Record
    replicas: Replicas
    cold_start_s: float
    gpus_per_replica: float
    tick_s: float
    seed: int = 0


@dataclass(frozen=True, slots=True, eq=False)
class Outcome:
    gpu_hours: float
    # Of the objective that is missed most.
    attainment: float
    # By step, with NaN in a gap.
    replicas: Floats
    miss_shares: Floats


@dataclass(frozen=True, slots=True)
class Backtest:
    setup: Setup
    recorded: Outcome
    # The share of requests whose misses come from summaries or histograms, and not from a model.
    measured_share: float
    # One of each for each end of the range.
    warmline: tuple[Outcome, ...]
    as_ran: tuple[Outcome, ...]
    warmline_played: tuple[Played, ...]
    as_ran_played: tuple[Played, ...]

    @property
    def savings(self) -> list[float]:
        """Shares of the GPU-hours that ran, the least first."""
        return sorted(1 - each.gpu_hours / self.recorded.gpu_hours for each in self.warmline)


def run_backtest(setup: Setup, on_progress: Callable[[float], object]) -> Backtest:
    ends, record = setup.replicas.ends, setup.record
    played = play_all([make(setup, end) for make in (_under_warmline, _as_ran) for end in ends], on_progress)
    warmline, as_ran = tuple(played[: len(ends)]), tuple(played[len(ends) :])
    paid = paid_replicas(record, setup.cold_start_s)
    # The strongest replica, so that doubt about capacity is not held against the fleet that ran.
    if record.tokens or record.miss_shares:
        places = Objectives.of(setup.spec.slo).named if record.tokens else {"latency": 0}
        shares, is_measured = _histograms_misses(record, as_ran[-1], places)
    else:
        shares, is_measured = _summaries_misses(record, as_ran[-1], setup.spec.slo.longest_s, setup.replicas.overhead_s)
    return Backtest(
        setup,
        _outcome(setup, paid, record.requests, record.requests - (1 - shares) * record.served),
        float(record.requests[is_measured].sum() / record.requests.sum()),
        tuple(_outcome(setup, each.replicas, each.requests, each.misses) for each in warmline),
        tuple(_outcome(setup, paid, each.requests, each.misses) for each in as_ran),
        warmline,
        as_ran,
    )


def paid_replicas(record: Record, cold_start_s: float) -> Floats:
    """From each pod's creation. Without kube-state-metrics, that is a cold start before it served."""

    def most_serving(before: int, ahead_s: float) -> Floats:
        ahead = min(len(record.serving), round(ahead_s / record.step_s))
        most: Floats = sliding_window_view(np.pad(record.serving, (before, ahead)), before + ahead + 1).max(axis=1)
        return most

    # It also counts pods that are pending, crashing or not scraped, which would pass for a saving.
    counted = np.minimum(record.replicas, most_serving(2, max(_LEAST_WAIT_S, _MOST_COLD_STARTS * cold_start_s)))
    return np.where(
        record.replicas > 0, counted, np.where(record.replicas == 0, record.serving, most_serving(0, cold_start_s))
    )


def _histograms_misses(record: Record, as_ran: Played, places: Mapping[Any, int]) -> tuple[Floats, NDArray[np.bool_]]:
    """Shares of the served requests by objective and step, and the steps in which none of them is simulated."""
    recorded = np.array([record.miss_shares.get(name, np.full(len(record.served), np.nan)) for name in places])
    simulated = as_ran.misses[list(places.values())] / np.maximum(1, as_ran.requests)
    return np.clip(np.where(np.isnan(recorded), simulated, recorded), 0, 1), np.isnan(recorded).sum(axis=0) == 0


def _summaries_misses(
    record: Record, as_ran: Played, slo_s: float, overhead_s: float
) -> tuple[Floats, NDArray[np.bool_]]:
    """The same, from latency summaries. Means hide the tail, so without summaries it is an estimate."""
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        simulated, simulated_s = as_ran.misses[0] / as_ran.requests, as_ran.latency_s / as_ran.requests + overhead_s
        working_s = record.mean_latency_s - record.mean_queue_s
        # As the operator does for a backlog, waits are taken as exponential.
        by_means = np.where(working_s >= slo_s, 1.0, np.exp((working_s - slo_s) / record.mean_queue_s))
        ratio = simulated_s / record.mean_latency_s
        shares = np.where(ratio > _FAR, np.fmin(simulated, by_means), simulated)
        is_worse = (ratio < 1 / _FAR) | (record.mean_latency_s > slo_s)
        shares = np.clip(np.nan_to_num(np.where(is_worse, np.fmax(simulated, by_means), shares)), 0, 1)
    is_summarised = np.zeros(len(shares), bool)
    if record.latency_quantiles_s:
        times_s = np.maximum.accumulate(np.array(list(record.latency_quantiles_s.values())).T, axis=1)
        is_summarised |= (times_s > 0).all(axis=1)
        for step in np.flatnonzero(is_summarised):
            shares[step] = miss_share_at(tuple(zip(record.latency_quantiles_s, times_s[step], strict=True)), slo_s)
    return shares[None], is_summarised


def _outcome(setup: Setup, replicas: Floats, requests: Floats, misses: Floats) -> Outcome:
    is_known = setup.record.is_known
    misses = misses[misses[:, is_known].sum(axis=1).argmax()]
    hours = float(replicas[is_known].sum()) * setup.record.step_s / 3600
    attainment = 1 - float(misses[is_known].sum()) / max(1.0, float(requests[is_known].sum()))
    shares = np.divide(misses, requests, out=np.zeros(len(misses)), where=requests > 0)
    return Outcome(hours * setup.gpus_per_replica, attainment, *np.where(is_known, [replicas, shares], math.nan))


def _scenario(setup: Setup, end: End, cold_start_s: float, least: int, most: int) -> AnyScenario:
    record, slo = setup.record, without_overhead(setup.spec.slo, setup.replicas.overhead_s)
    trace = RateTrace(record.edges_s, record.requests_per_s, setup.replicas.burst)
    cluster = ClusterModel(cold_start_s, scrape_interval_s=record.scrape_interval_s)
    terms: dict[str, Any] = {
        "initial_replicas": min(most, max(1, least, int(record.serving[0]))),
        "min_replicas": least,
        "max_replicas": most,
        "percentile": slo.percentile,
        "seed": setup.seed,
    }
    server = replace(end.server, gpus=setup.gpus_per_replica)
    if isinstance(server, ServerModel):
        return Scenario(
            trace,
            replace(server, summaries=bool(record.latency_quantiles_s or record.miss_shares)),
            cluster,
            slo.longest_s,
            **terms,
        )
    lengths = setup.replicas.lengths
    assert lengths
    return DriftingScenario(
        trace, server, cluster, Objectives.of(slo), sizes=lengths.sizes, stretches=lengths.stretches, **terms
    )


def _as_ran(setup: Setup, end: End) -> Job:
    """The record tells when each pod served, so none has to start."""
    counts = setup.record.serving
    return Job(_scenario(setup, end, 0.0, 0, int(counts.max())), counts, float(setup.record.step_s))


def _under_warmline(setup: Setup, end: End) -> Job:
    """The policy is restated for simulated requests, which are one item each and spend no time outside the model."""
    spec, items = setup.spec, setup.replicas.items_per_request
    start_s = setup.cold_start_s + FOLLOWER_DELAY_S * (spec.mode is Mode.PUBLISH)
    scenario = _scenario(setup, end, start_s, spec.min_warm_replicas, spec.max_replicas)
    fields: dict[str, object] = {"mode": Mode.ACTIVE, "slo": without_overhead(spec.slo, setup.replicas.overhead_s)}
    if spec.wake and spec.uses_activator:
        fields["wake"] = Wake(source=SHOWN_PRESET, service=spec.wake.service)
    if profile := spec.profile:
        limit = profile.max_batch_size and in_requests(profile.max_batch_size, items)
        alpha_s = profile.alpha_s and profile.alpha_s * items
        fields["profile"] = profile.model_copy(update={"alpha_s": alpha_s, "max_batch_size": limit})
    if spec.spike and spec.spike.items_per_second:
        fields["spike"] = spec.spike.model_copy(update={"items_per_second": spec.spike.items_per_second / items})
    return Job(scenario, spec.model_copy(update=fields), setup.tick_s, setup.record.start_s)
