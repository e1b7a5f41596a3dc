"""Each objective's share of requests within its target, over the SLO's window. A failure misses them all."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from warmline.api.spec import Slo
from warmline.core.capacity.learner import Learner
from warmline.core.capacity.priors import FEWEST_SUMMARISED
from warmline.core.latency import (
    Bracket,
    ObjectiveName,
    bracket,
    counted_times,
    read_times,
    summarised_requests,
    targets_s,
)
from warmline.core.pods.fleet import Sample
from warmline.core.quantiles import miss_share_at
from warmline.core.queues.watch import Queues

_WINDOW_TALLIES = 24
# The attainment is called an estimate only if over this share of its requests was estimated. A few scrapes without
# latency summaries, as after an idle time, are not enough.
_ESTIMATED_SHARE = 0.05
# An estimated time may be off by this ratio either way. The range of an estimate follows from it.
_TIME_ERROR = 1.15
# A queue that is full at every scrape does not show how many it refuses.
_MOST_REFUSED_SHARE = 0.9
_AROUND = np.array([_TIME_ERROR, 1.0, 1 / _TIME_ERROR])

# Gives the lowest, likely and highest share of a sample's requests that the model expects to be late, or None.
Modelled = Callable[[Sample], list[float] | None]


class HiddenMisses(NamedTuple):
    """The misses that show in none of the servers' series."""

    # Pods whose latency cannot be trusted, so that any of their requests may have missed the SLO.
    suspect_uids: frozenset[str]
    refused_share: float
    # Requests that a gateway failed because it had no pod to send them to.
    unserved: float


class Tally(NamedTuple):
    start_s: float
    requests: float = 0.0
    failures: float = 0.0
    # The requests that were served too late: at least, most likely, and at most.
    least_late: float = 0.0
    late: float = 0.0
    most_late: float = 0.0
    # Requests whose lateness was estimated, not counted.
    estimated: float = 0.0
    # The failures that were the model's own, and not refusals or timeouts.
    errors: float = 0.0

    @property
    def curable_miss_share(self) -> float:
        """The misses that more replicas could prevent."""
        served = self.requests - self.errors
        return min(1.0, max(0.0, self.failures - self.errors + self.late) / served) if served > 1e-9 else 0.0

    def plus(self, other: "Tally") -> "Tally":
        return Tally(self.start_s, *[own + added for own, added in zip(self[1:], other[1:], strict=True)])


@dataclass(frozen=True, slots=True)
class Attainment:
    """Shares of the requests, 0 to 1. The SLO is surely met only if the least reaches it."""

    share: float
    least_share: float
    most_share: float
    is_estimate: bool
    # In the window.
    requests: float
    # Of the latest samples that had a request.
    latest: Tally

    @property
    def misses(self) -> float:
        return (1 - self.share) * self.requests


@dataclass(frozen=True, slots=True)
class ObjectiveLog:
    name: ObjectiveName
    target_s: float
    tallies: tuple[Tally, ...] = ()
    total: Tally = field(default=Tally(0.0), compare=False)
    # Of the latest samples that had a request.
    latest: Tally = field(default=Tally(0.0), compare=False)
    # False if the server gives nothing to time it by.
    is_measured: bool = field(default=True, compare=False)

    @property
    def attainment(self) -> Attainment | None:
        total = self.total
        if total.requests <= 0:
            return None
        share, least, most = (1 - _miss_share(total, late) for late in (total.late, total.most_late, total.least_late))
        is_estimate = total.estimated > _ESTIMATED_SHARE * total.requests
        return Attainment(share, least, most, is_estimate, total.requests, self.latest)


def worst_attainment(logs: Sequence[ObjectiveLog]) -> Attainment | None:
    known = [each for log in logs if (each := log.attainment)]
    if not known:
        return None
    worst = min(known, key=lambda each: each.share)
    least, most = min(each.least_share for each in known), min(each.most_share for each in known)
    latest = max((each.latest for each in known), key=lambda each: (each.start_s, each.failures + each.late))
    return Attainment(worst.share, least, most, worst.is_estimate, worst.requests, latest)


def log_of(name: ObjectiveName, target_s: float, tallies: Sequence[Tally]) -> ObjectiveLog:
    return ObjectiveLog(name, target_s, tuple(tallies), Tally(0.0, *map(sum, list(zip(*tallies, strict=True))[1:])))


def record_attainment(
    logs: Sequence[ObjectiveLog],
    samples: Sequence[Sample],
    learner: Learner,
    queues: Queues,
    slo: Slo,
    now_s: float,
    unserved: float = 0.0,
) -> tuple[ObjectiveLog, ...]:
    modelled: dict[float, list[float] | None] = {}

    def modelled_shares(sample: Sample) -> list[float] | None:
        # The model covers only steady load, which a backlog is not. A mean latency above the target needs no model.
        if not learner.backlogs.is_steady(sample) or sample.load.mean_latency_s > slo.longest_s:
            return None
        slowness = learner.speeds.of(sample).slowness
        if slowness not in modelled:
            shares = learner.modelled_miss_shares(slowness, slo.longest_s * _AROUND)
            modelled[slowness] = None if shares is None else shares.tolist()
        return modelled[slowness]

    # The counts start again when an objective's target changes.
    kept = {(log.name, log.target_s): log for log in logs}
    new = [sample for sample in samples if sample.is_new]
    # Answers that are suddenly far faster may be errors, and time queued in front of the pods is not in their metrics.
    is_hidden = queues.pressure is not None and queues.pressure.is_hidden
    unseen = HiddenMisses(
        frozenset(each.pod.uid for each in new) if is_hidden else learner.speeds.collapsed,
        queues.cap.refused_share,
        unserved,
    )
    return tuple(
        _record(kept.get(objective) or ObjectiveLog(*objective), new, modelled_shares, unseen, slo, now_s)
        for objective in targets_s(slo).items()
    )


def _record(
    log: ObjectiveLog,
    samples: Sequence[Sample],
    modelled: Modelled,
    unseen: HiddenMisses,
    slo: Slo,
    now_s: float,
) -> ObjectiveLog:
    rows: list[tuple[float, ...]] = []
    position = None
    for sample in samples:
        load = sample.load
        if sample.pod.uid in unseen.suspect_uids:
            rows.append((load.requests, load.failures, 0.0, 0.0, load.requests, load.requests))
        elif counted := counted_times(load, log.name):
            most, least, position = bracket(counted, log.target_s)
            rows.append((counted.requests, load.failures, least, least, most, counted.requests * (position > 0)))
        elif late := _late(sample, log, modelled, slo.miss_budget):
            requests, shares, is_estimate = late
            rows.append((requests, load.failures, *[requests * share for share in shares], requests * is_estimate))
    if rows and (share := min(unseen.refused_share, _MOST_REFUSED_SHARE)):
        refused = sum(row[0] for row in rows) * share / (1 - share)
        rows.append((refused, 0.0, 0.0, refused, refused, refused))
    if unseen.unserved > 0:
        rows.append((0.0, unseen.unserved, 0.0, 0.0, 0.0, 0.0))
    errors = sum(each.load.errors for each in samples)
    new = Tally(now_s, *map(sum, zip(*rows, strict=True)))
    new = new._replace(requests=new.requests + new.failures, errors=errors if rows else 0.0)
    if position is not None:
        # Requests in the target's own bucket miss as often as the window's totals suggest.
        pooled = Bracket(log.total.most_late + new.most_late, log.total.least_late + new.least_late, position)
        new = new._replace(late=new.least_late + pooled.late_share * (new.most_late - new.least_late))

    tallies, total = log.tallies, log.total
    if not tallies or not 0 <= now_s - tallies[-1].start_s < slo.window_s / _WINDOW_TALLIES:
        tallies = (*(tally for tally in tallies if now_s - slo.window_s < tally.start_s <= now_s), Tally(now_s))
        total = log_of(log.name, log.target_s, tallies).total
    tallies = (*tallies[:-1], tallies[-1].plus(new))
    latest, is_measured = new if new.requests > 0 else log.latest, bool(rows) or (log.is_measured and not samples)
    return ObjectiveLog(log.name, log.target_s, tallies, total.plus(new), latest, is_measured)


def _late(
    sample: Sample, log: ObjectiveLog, modelled: Modelled, miss_budget: float
) -> tuple[float, Sequence[float], bool] | None:
    """Without a histogram: the requests; the least, likely and most share that was late; and whether it is a guess."""
    load, target_s, quantiles = sample.load, log.target_s, sample.load.latency_quantiles
    is_batched, in_window = load.tokens is None, summarised_requests(load)
    shares = modelled(sample) if is_batched and (not quantiles or in_window < FEWEST_SUMMARISED) else None
    if shares is not None:
        return load.requests, shares, True
    if quantiles and log.name == "latency":
        share, (last, last_s) = miss_share_at(quantiles, target_s, in_window), quantiles[-1]
        # Nothing is known of the requests beyond the last quantile.
        is_beyond = target_s >= last_s and 1 - last > miss_budget / 2
        return load.requests, (0.0, share, max(share, 1 - last)) if is_beyond else (share,) * 3, is_beyond
    if is_batched:
        return (
            load.requests,
            [late_in_queue(load.mean_latency_s, load.mean_queue_s, at_s) for at_s in (target_s * _AROUND).tolist()],
            True,
        )
    times = read_times(load, log.name, target_s)
    if times is None or times.requests <= 0:
        return times and (0.0, (0.0,) * 3, True)
    return times.requests, times.shares_above(target_s * _AROUND).tolist(), True


def late_in_queue(mean_latency_s: float, mean_queue_s: float, target_s: float) -> float:
    """The share of requests over the target. Waits are taken to be spread as a gamma distribution of shape 2."""
    slack_s = target_s - (mean_latency_s - mean_queue_s)
    if slack_s <= 0:
        return 1.0
    waits = 2 * slack_s / max(mean_queue_s, 1e-9)
    return (1 + waits) * math.exp(-waits)


def _miss_share(tally: Tally, late: float) -> float:
    return min(1.0, (tally.failures + late) / tally.requests) if tally.requests > 0 else 0.0
