"""Replays a record, and adds up both sides over the same steps."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from warmline.api.spec import Mode, Spec
from warmline.api.wake import Wake
from warmline.core.attainment import late_in_queue
from warmline.core.latency import ObjectiveName
from warmline.kube.follower import FOLLOWER_DELAY_S
from warmline.prometheus.window.misses import Late
from warmline.prometheus.window.record import Record
from warmline.sim.gateway import SHOWN_PRESET
from warmline.sim.llm.drifting import DriftingScenario
from warmline.sim.llm.model import Objectives
from warmline.sim.replay import AnyScenario, Scenario
from warmline.sim.server import Balancer, ClusterModel, ServerModel, SpeedChange
from warmline.sim.trace import Floats, RateTrace
from warmline.tools.backtest.play import Job, Played, play_all
from warmline.tools.backtest.replica import End, Replicas, in_requests, without_overhead
from warmline.tools.backtest.templates import Templates

# A pod that has not served within so many cold starts, or this long if that is more, never held a GPU for the load.
_MOST_COLD_STARTS, _LEAST_WAIT_S = 3, 900
_SHED_SHARE, _FEWEST_SHEDDING_STEPS = 0.2, 2
# A short history is replayed several times, as long as that takes no more work than these in all.
_MOST_RUNS, _TICKS_FOR_RUNS, _REQUESTS_FOR_RUNS = 12, 5760, 5_000_000
# A tail that is estimated from means may be off in time by this share, and by this much of the spread of batch times.
_TIME_ERROR, _ERROR_BY_SPREAD = 0.08, 0.15
# Bursts, and a batcher that waits to fill its batches, are told only roughly from counters.
_ERROR_IF_BUNCHED = 0.15
# Simulated steps whose mean latencies are within the first ratio are pooled. One beyond the second is like none.
_SAME_MEAN, _BEYOND = 1.04, 1.15
# With evidence for this share of the requests, the rest are taken to be like them.
_NEARLY_ALL = 0.95


@dataclass(frozen=True, slots=True)
class Setup:
    spec: Spec
    templates: Templates
    replicas: Replicas
    cold_start_s: float
    gpus_per_replica: float
    tick_s: float
    seed: int = 0
    # None leaves it to the length of the history.
    runs: int | None = None

    @property
    def record(self) -> Record:
        return self.templates.record

    @property
    def overhead_s(self) -> float:
        """The part of a request's time that the simulator does not have."""
        return self.replicas.overhead_s + (self.record.gateway_s or 0.0)

    def time_factors(self) -> dict[str, float]:
        """For every template. One whose speed is unknown has that of the template before it."""
        known, factors = self.replicas.time_factors, dict[str, float]()
        factor = next((known[name] for name in self.templates.lives() if name in known), 1.0)
        for name in self.templates.lives():
            factors[name] = factor = known.get(name, factor)
        return factors


@dataclass(frozen=True, slots=True, eq=False)
class Outcome:
    """Each figure is the likely one, and comes with its range. For a simulation that is the range of its runs."""

    gpu_hours: float
    gpu_hours_range: tuple[float, float]
    # Of the objective that is missed most.
    attainment: float
    attainment_range: tuple[float, float]
    # By step, with NaN in a gap.
    replicas: Floats
    miss_shares: Floats


@dataclass(frozen=True, slots=True)
class Backtest:
    setup: Setup
    recorded: Outcome
    # What the recorded misses of each objective are read from.
    sources: dict[ObjectiveName, str]
    # One of each for each end of the range, and then the runs of each.
    warmline: tuple[Outcome, ...]
    as_ran: tuple[Outcome, ...]
    warmline_runs: Sequence[Sequence[Played]]
    as_ran_runs: Sequence[Sequence[Played]]

    @property
    def savings(self) -> list[float]:
        """Shares of the GPU-hours that ran, the least first."""
        return sorted(1 - hours / self.recorded.gpu_hours for each in self.warmline for hours in each.gpu_hours_range)


class Misses(NamedTuple):
    """Of one objective. Failures are misses."""

    # The likely count in each step.
    by_step: Floats
    least: float
    most: float
    # What they are read from: "gateway", "histogram", "summaries" or "means"; or "nothing".
    source: str


def run_backtest(setup: Setup, on_progress: Callable[[float], object]) -> Backtest:
    ends, record = setup.replicas.ends, setup.record
    affordable = min(_TICKS_FOR_RUNS * setup.tick_s / record.length_s, _REQUESTS_FOR_RUNS / record.requests.sum())
    runs = setup.runs or max(1, min(_MOST_RUNS, round(affordable)))
    jobs = [
        replace(job, scenario=replace(job.scenario, seed=setup.seed * runs + run))
        for job in [make(setup, end) for make in (_under_warmline, _as_ran) for end in ends]
        for run in range(runs)
    ]
    played = play_all(jobs, on_progress)
    by_job = [played[first : first + runs] for first in range(0, len(played), runs)]
    warmline, as_ran = by_job[: len(ends)], by_job[len(ends) :]
    paid, misses = paid_replicas(record, setup.cold_start_s), _recorded_misses(setup, as_ran, jobs[-1].limits_s)
    worst = max(misses.values(), key=lambda each: each.by_step.sum())
    recorded = _outcome(setup, [(paid, record.requests, worst.by_step[None])])
    fewest, most = (max(getattr(each, side) for each in misses.values()) for side in ("least", "most"))
    requests = float(record.requests.sum())
    return Backtest(
        setup,
        replace(recorded, attainment_range=(max(0.0, 1 - most / requests), 1 - fewest / requests)),
        {name: each.source for name, each in misses.items()},
        tuple(_outcome(setup, [(run.replicas, run.requests, run.misses) for run in each]) for each in warmline),
        tuple(_outcome(setup, [(paid, run.requests, run.misses) for run in each]) for each in as_ran),
        warmline,
        as_ran,
    )


def paid_replicas(record: Record, cold_start_s: float) -> Floats:
    """From each pod's creation. Without kube-state-metrics, that is a cold start before it served."""

    def present(before_s: float, after: int) -> Floats:
        ends: defaultdict[str, int] = defaultdict(int)
        longer = []
        for life in sorted(record.lives):
            # A pod that missed some scrapes is paid for once.
            first = max(ends[life.pod], life.first - round(before_s / record.step_s))
            ends[life.pod] = life.end + after
            longer.append(life._replace(first=first, end=ends[life.pod]))
        return record.count(longer)

    # It also counts pods that are pending, crashing or not scraped, which would pass for a saving.
    counted = np.minimum(record.replicas, present(max(_LEAST_WAIT_S, _MOST_COLD_STARTS * cold_start_s), 2))
    return np.where(
        record.replicas >= 0, np.maximum(counted, record.serving * (counted == 0)), present(cold_start_s, 0)
    )


def _recorded_misses(
    setup: Setup, as_ran: Sequence[Sequence[Played]], limits_s: Sequence[float]
) -> dict[ObjectiveName, Misses]:
    record, runs = setup.record, [run for each in as_ran for run in each]
    if not record.tokens:
        estimate = _estimate_from_means(record, runs, setup.templates.main(), limits_s, setup.replicas.overhead_s)
        late = record.late.get("latency")
        is_counted = (
            late is not None and late.source != "summaries" and not np.isnan(late.shares[:, record.served > 0]).any()
        )
        return {"latency": _count_misses(record, late, estimate, has_means=not is_counted)}
    found = {}
    requests = np.maximum(1, sum(run.requests for run in runs))
    for name, place in Objectives.of(setup.spec.slo).named.items():
        # Where nothing timed it, any share may have missed.
        simulated = np.clip(sum(run.misses[place] for run in runs) / requests, 0, 1)
        estimate = np.array([np.zeros_like(simulated), simulated, np.ones_like(simulated)])
        found[name] = _count_misses(record, record.late.get(name), estimate, has_means=False)
    return found


def _outcome(setup: Setup, runs: Sequence[tuple[Floats, Floats, Floats]]) -> Outcome:
    """Each run has its replicas and its requests by step, and its misses by objective and step."""
    is_known = setup.record.is_known
    replicas, requests, misses = (np.array(each) for each in zip(*runs, strict=True))
    misses = misses[:, misses[..., is_known].sum(axis=(0, 2)).argmax()]
    hours = replicas[:, is_known].sum(axis=1) * setup.record.step_s / 3600 * setup.gpus_per_replica
    shares = np.maximum(0, 1 - misses[:, is_known].sum(axis=1) / np.maximum(1.0, requests[:, is_known].sum(axis=1)))
    by_step = replicas.mean(axis=0), misses.sum(axis=0) / np.maximum(1e-9, requests.sum(axis=0))
    return Outcome(
        float(hours.mean()),
        (float(hours.min()), float(hours.max())),
        float(shares.mean()),
        (float(shares.min()), float(shares.max())),
        *np.where(is_known, by_step, math.nan),
    )


def _scenario(setup: Setup, end: End, cold_start_s: float, least: int, most: int, **terms: Any) -> AnyScenario:
    record, replicas, slo = setup.record, setup.replicas, without_overhead(setup.spec.slo, setup.overhead_s)
    trace = RateTrace(record.edges_s, record.requests_per_s, replicas.burst, is_counted=True)
    cluster = ClusterModel(cold_start_s, scrape_interval_s=record.scrape_interval_s)
    terms |= {"min_replicas": least, "max_replicas": most, "percentile": slo.percentile}
    terms["initial_replicas"] = min(most, max(1, least, int(record.serving[0])))
    timeout_s = min(end.server.timeout_s, _longest_wait_s(record, slo.time_to_first_token_s or slo.longest_s))
    server = replace(end.server, gpus=setup.gpus_per_replica, timeout_s=timeout_s)
    if isinstance(server, ServerModel):
        balancer = Balancer("round-robin" if replicas.is_round_robin else "random")
        server = replace(server, summaries=bool(record.late))
        return Scenario(trace, server, cluster, slo.longest_s, balancer=balancer, **terms)
    assert replicas.lengths
    sizes, stretches, _ = replicas.lengths
    return DriftingScenario(trace, server, cluster, Objectives.of(slo), sizes=sizes, stretches=stretches, **terms)


def _longest_wait_s(record: Record, target_s: float) -> float:
    """If overloads failed many requests, then clients or the server gave up after about the wait of those served."""
    waits_s = record.tokens.mean_first_token_s if record.tokens else record.mean_queue_s
    is_shedding = (record.failures_per_s > _SHED_SHARE * record.ended_per_s) & (waits_s > target_s)
    return float(np.median(waits_s[is_shedding])) if is_shedding.sum() >= _FEWEST_SHEDDING_STEPS else math.inf


def _as_ran(setup: Setup, end: End) -> Job:
    """The record tells when each pod served, so none has to start."""
    factors, record = setup.time_factors(), setup.record
    counts = [(factors[name], each) for name, each in setup.templates.counts().items()]
    scenario = _scenario(setup, end, 0.0, 0, int(record.serving.max()))
    limits_s: list[float] = []
    if servers := [each.server for each in setup.replicas.ends if isinstance(each.server, ServerModel)]:
        is_bunched = setup.replicas.burst > 1 or servers[0].max_queue_delay_s > 0
        target_s = without_overhead(setup.spec.slo, setup.overhead_s).longest_s
        spread = min(1.0, max(each.service_spread for each in servers))
        ratio = 1 + _TIME_ERROR + _ERROR_BY_SPREAD * spread + _ERROR_IF_BUNCHED * is_bunched
        # For the least, the likely and the most misses.
        limits_s = [target_s * ratio, target_s, target_s / ratio]
    return Job(scenario, counts, float(record.step_s), limits_s=limits_s)


def _under_warmline(setup: Setup, end: End) -> Job:
    """The policy is restated for simulated requests, which are one item each and spend no time outside the model."""
    spec, items, factors = setup.spec, setup.replicas.items_per_request, setup.time_factors()
    start_s = setup.cold_start_s + FOLLOWER_DELAY_S * (spec.mode is Mode.PUBLISH)
    # Each rollout was ordered one cold start before its pods served.
    rollouts = (
        SpeedChange(max(0.0, each.at_s - setup.cold_start_s), factors[each.template], is_rollout=True)
        for each in setup.templates.rollouts()
    )
    changes = (SpeedChange(0.0, factors[setup.templates.main()[0]]), *rollouts)
    scenario = _scenario(setup, end, start_s, spec.min_warm_replicas, spec.max_replicas, changes=changes)
    fields: dict[str, object] = {"mode": Mode.ACTIVE, "slo": without_overhead(spec.slo, setup.overhead_s)}
    if spec.wake and spec.uses_activator:
        fields["wake"] = Wake(source=SHOWN_PRESET, service=spec.wake.service)
    if profile := spec.profile:
        limit = profile.max_batch_size and in_requests(profile.max_batch_size, items)
        alpha_s = profile.alpha_s and profile.alpha_s * items
        fields["profile"] = profile.model_copy(update={"alpha_s": alpha_s, "max_batch_size": limit})
    if spec.spike and spec.spike.items_per_second:
        fields["spike"] = spec.spike.model_copy(update={"items_per_second": spec.spike.items_per_second / items})
    return Job(scenario, spec.model_copy(update=fields), setup.tick_s, setup.record.start_s)


def _estimate_from_means(
    record: Record, played: Sequence[Played], templates: Sequence[str], limits_s: Sequence[float], overhead_s: float
) -> Floats:
    """Shares by limit and step. A real step misses as often as simulated ones of its template with its mean latency.

    So the simulation gives only the shape of the tail. When and how long the queues were is as recorded.
    """
    means_s, waits_s = np.nan_to_num(record.mean_latency_s - overhead_s), np.nan_to_num(record.mean_queue_s)
    steps = list(zip(means_s.tolist(), waits_s.tolist(), strict=True))
    shares = np.array([[late_in_queue(*step, limit_s) for step in steps] for limit_s in limits_s])
    for is_own in (np.array(templates) == name for name in set(templates)):
        timed = np.hstack([each.timed[:, is_own & (each.timed[0] > 0)] for each in played])
        if not timed.size:
            continue
        pools = np.unique(np.round(np.log(timed[1] / timed[0]) / np.log(_SAME_MEAN)), return_inverse=True)[1]
        requests, total_s, *late = (np.bincount(pools, row) for row in timed)
        simulated_s = total_s / requests
        for row, own in zip(shares, late, strict=True):
            # Well past the longest mean that was simulated, the operator's rule for a backlog takes over.
            like = np.interp(means_s, simulated_s, own / requests)
            row[is_own] = np.where(means_s > _BEYOND * simulated_s[-1], np.maximum(like, row), like)[is_own]
    return shares


def _count_misses(record: Record, late: Late | None, estimate: Floats, *, has_means: bool) -> Misses:
    """`estimate` has the least, likely and most share by step. It fills in what `late` does not show."""
    served, failed = record.served, record.requests - record.served
    if late is None:
        late = Late(estimate * np.nan, estimate * np.nan, "means" if has_means else "nothing")
    is_timed = ~np.isnan(late.shares + late.unseen).any(axis=0)
    timed, untimed = served * is_timed, served * ~is_timed
    seen, unseen = (np.nan_to_num(each) @ timed for each in (late.shares, late.unseen))
    # Pods' summaries each cover a minute, so they are held against the estimate in all, and not step by step.
    guessed = np.clip(estimate @ timed - seen, 0, unseen)
    if timed.sum() >= _NEARLY_ALL * served.sum() and not has_means:
        estimate = np.outer(seen / max(1e-9, timed.sum()), np.ones(len(served)))
    least, likely, most = seen + guessed + estimate @ untimed
    if has_means:
        # Estimated misses are a mean, and the real ones are a count.
        chance = 2 * np.sqrt(likely)
        least, most = max(0.0, min(least, likely) - chance), min(served.sum(), max(most, likely) + chance)
    shape = np.where(is_timed & (seen[1] >= guessed[1]), np.nan_to_num(late.shares[1]), estimate[1]) * served
    by_step = failed + shape * likely / max(1e-9, shape.sum())
    return Misses(by_step, float(failed.sum() + least), float(failed.sum() + most), late.source)
