"""Finds the batch server that behaves as the recorded pods did.

Counters give means over batches of unknown sizes, and show neither the batch limit nor the idle time between batches.
So one simulated replica is sent the very counts of requests that the pods' samples had, and its settings are changed
until its batches, compute times and latencies are the recorded ones.
"""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from warmline.core.observation import PodLoad
from warmline.sim.fleet import serve_on_one_replica
from warmline.sim.server import ServerModel
from warmline.sim.trace import Floats
from warmline.tools.profile.flags import MAX_BATCH

# Bounds the work: the batches that are simulated in all, and for one sample. Samples are taken so many in a row.
_MOST_BATCHES, _MOST_BATCHES_A_SAMPLE, _SAMPLES_IN_A_ROW = 15_000, 100, 8
_MOST_GROUPS, _BATCHES_A_GROUP = 16, 150
# A knee, or a batcher's delay, is believed if it leaves at most this share of the squared error without it.
_BETTER_FIT = 0.6
_GROUPS_FOR_A_KNEE = 6
# A server has one more instance if, without it, requests would wait this many times longer than they did.
_TOO_MUCH_WAITING, _MOST_INSTANCES = 1.4, 64
# Past a knee, the time grows in proportion to the batch, give or take this ratio.
_PAST_PROPORTION = 1.2
# Of the requests at the heaviest load, this share was in batches whose times count as measured.
_SIZES_THAT_RAN = 0.75
# A batch smaller than those that ran takes at least this share of the shortest mean time.
_LEAST_TIME_SHARE = 0.5
# However many batches there are, a mean time may be off by the first share, and a mean latency by the second.
_TIME_ERROR, _LATENCY_ERROR = 0.003, 0.015
# From this many requests a batch, the size of batches shows the time from one to the next.
_FILLING = 1.3
# Mean batches within this ratio are alike.
_SAME_BATCH = 1.08
# Batch limits are tried in steps of this ratio. With none in sight, the strongest replica takes batches this many
# times the weakest's, and at least so large.
_LIMIT_STEP, _HIDDEN_LIMIT_RATIO, _HIDDEN_LIMIT = 1.15, 4, 64


class Seen(NamedTuple):
    """Of each sample, or of each group of samples. The times are added up over the requests."""

    requests: Floats
    batches: Floats
    compute_s: Floats
    latency_s: Floats


class _Simulated(NamedTuple):
    seen: Seen
    # For each request: its sample, and the size of its batch.
    samples: NDArray[np.int64]
    sizes: NDArray[np.int64]


def hidden_limit(least: int) -> int:
    return min(MAX_BATCH, max(_HIDDEN_LIMIT, _HIDDEN_LIMIT_RATIO * least))


def keeping_bursts(server: ServerModel) -> ServerModel:
    """Given single arrivals, the simulator would start a batch on the first of a burst. A replay takes it whole."""
    return replace(server, max_queue_delay_s=server.max_queue_delay_s or 1e-7)


class BatchFit:
    def __init__(self, samples: Sequence[tuple[PodLoad, float]], items: float, burst: int, burstiness: float) -> None:
        """Each sample comes with its pod's time factor, in each pod's order. A request has this many `items`."""
        rows = np.array([_row(load, factor, items) for load, factor in samples])
        self._largest = max(1.0, float((rows[:, 2] / (rows[:, 3] + 1)).max()))
        chosen = _chosen(rows[:, 1] / rows[:, 0], rows[:, 3])
        durations_s, arrivals, *seen = rows[chosen].T
        # A pod's time factor does not apply to its idle times, which `_row` has scaled with all the rest.
        self._idle_scale = 1 / np.average([1 / samples[index][1] for index in chosen], weights=seen[1] + 1e-9)
        self._real, self._burst, self._is_even = Seen(*seen), burst, burstiness < 1
        # Groups go by the load, since a batch that is slow by chance makes the next larger.
        order = np.argsort(arrivals / durations_s)
        shares = np.minimum(1.0, _MOST_BATCHES_A_SAMPLE / np.maximum(1, self._real.batches))
        weights = (shares * self._real.batches)[order].cumsum()
        groups = max(1, min(_MOST_GROUPS, int(weights[-1] / _BATCHES_A_GROUP)))
        self._groups = np.minimum(groups - 1, weights * groups // weights[-1]).astype(int)[order.argsort()]
        self._is_heavy = self._groups >= groups * 2 // 3
        self._chance = _LATENCY_ERROR + 1 / math.sqrt(1 + weights[-1] / 3)
        # Of a sample with many batches, only a part is simulated.
        random, self._shares = np.random.default_rng(0), shares
        self._edges_s = np.append(0, (shares * durations_s).cumsum())
        counts = random.binomial(np.diff(np.round(arrivals.cumsum() / burst), prepend=0).astype(int), shares)
        # A spare arrival ends each sample. A balancer that takes the pods in turn spaces them more evenly.
        lasts = (counts + 1).cumsum() - 1
        spaced = random.gamma(1 / min(1, max(0.05, burstiness)), size=lasts[-1] + 1).cumsum()
        self._arrivals_s = np.interp(np.delete(spaced, lasts), np.append(0, spaced[lasts]), self._edges_s).repeat(burst)

    def ends(self, known: ServerModel, given: Collection[str]) -> list[ServerModel]:
        """The weakest and the strongest server that fit. The fields of `known` that are not `given` are guesses."""
        limit = known.max_batch if "max_batch" in given else hidden_limit(math.ceil(self._largest))
        server = self._with_limit(known, limit)
        # Light load hides an instance from the busy time, but not from the waits.
        while "instances" not in given and server.instances < _MOST_INSTANCES and self._waits_too_long(server):
            server = replace(server, instances=server.instances + 1)
        # Each setting changes what the others are fitted to, so it takes two rounds.
        for _ in range(2):
            server = self._with_gap(self._with_spread(self._with_times(server)))
        if "max_queue_delay_s" not in given and limit > 1:
            # The batcher may wait for a batch to fill, which makes batches larger as a gap does.
            undelayed, longest_s = (
                replace(server, gap_s=0.0),
                3 * self._real.latency_s.sum() / self._real.requests.sum(),
            )
            delayed = _bisect(lambda delay_s: replace(undelayed, max_queue_delay_s=delay_s), longest_s, self._excess)
            if self._misfit(delayed) < _BETTER_FIT * self._misfit(server) - _LATENCY_ERROR**2:
                server = self._with_spread(self._with_times(delayed))
        weakest, strongest = (server, server) if "max_batch" in given else self._with_limits(server)
        scale = float(self._idle_scale)
        delay_s = server.max_queue_delay_s * (1.0 if "max_queue_delay_s" in given else scale)
        ends = self._with_times(weakest, 2.0), self._with_times(strongest, -2.0)
        return [replace(each, gap_s=each.gap_s * scale, max_queue_delay_s=delay_s) for each in ends]

    def _with_limits(self, unlimited: ServerModel) -> tuple[ServerModel, ServerModel]:
        """A batch limit adds waiting at the heaviest loads. Those that add too much, or too little, are ruled out."""
        excess, limit, weakest = self._excess(unlimited), math.ceil(self._largest - 1e-6), unlimited
        while limit < unlimited.max_batch:
            weakest = self._with_spread(self._with_limit(unlimited, limit))
            if self._excess(weakest) <= max(0.0, excess) + self._chance:
                break
            limit = math.ceil(limit * _LIMIT_STEP)
        if excess >= -self._chance:
            return weakest, unlimited
        larger = self._with_limit(weakest, math.ceil(weakest.max_batch * _LIMIT_STEP))
        return weakest, larger if self._excess(larger) >= -self._chance else weakest

    def _waits_too_long(self, server: ServerModel) -> bool:
        if self._is_even:
            return False
        seen, real = self._simulate(server).seen, self._real
        # The wait over the compute time. It is cut short, so that a backlog does not decide it.
        simulated, recorded = (
            np.clip(each.latency_s - each.compute_s, 0, 2 * each.compute_s).sum() / max(1e-9, each.compute_s.sum())
            for each in (seen, real)
        )
        return bool(simulated > _TOO_MUCH_WAITING * recorded + self._chance)

    def _with_gap(self, server: ServerModel) -> ServerModel:
        """Idle time makes batches larger and requests wait longer. The gap is the longest that overdoes neither."""
        real = self._real
        batch = real.requests @ self._shares / (real.batches @ self._shares)
        is_filling = batch >= _FILLING * self._burst

        def excess(tried: ServerModel) -> float:
            if not is_filling:
                return self._excess(tried) + self._chance
            seen = self._simulate(tried).seen
            return max(float(seen.requests.sum() / seen.batches.sum() - batch), self._excess(tried) - self._chance)

        return _bisect(
            lambda gap_s: replace(server, gap_s=gap_s), 2 * real.compute_s.sum() / real.requests.sum(), excess
        )

    def _with_spread(self, server: ServerModel) -> ServerModel:
        """It shows in how the mean time moves from one sample to the next, beyond what the batches' sizes cause."""
        seen, _, sizes = self._simulate(replace(server, service_spread=0.0))
        variance = (_jitter(self._real) - _jitter(seen)) * seen.requests.sum() / seen.batches.sum() / sizes.mean()
        spread = math.sqrt(max(0.0, variance))

        # A slow drift looks the same. Only a real spread makes requests wait longer.
        def excess(tried: ServerModel) -> float:
            return self._excess(replace(tried, gap_s=0.0)) - self._chance * (1 + 4 * spread)

        if excess(whole := replace(server, service_spread=spread)) <= 0:
            return whole
        return _bisect(lambda each: replace(server, service_spread=each), spread, excess)

    def _with_times(self, server: ServerModel, doubt: float = 0.0) -> ServerModel:
        """A line, with a knee if the loads show one. Past the sizes that ran, its slope moves by `doubt` errors."""
        shares, times_s = self._sizes_and_times(server)
        sizes, top_batch = np.arange(1.0, server.max_batch + 1), shares[-1] @ np.arange(1.0, server.max_batch + 1)

        def solve(curves: Floats, wanted_s: Floats) -> tuple[Floats, float]:
            rows = shares @ curves.T / times_s[:, None]
            solved = np.linalg.lstsq(rows, wanted_s / times_s)[0]
            return solved.astype(float), float(((rows @ solved - wanted_s / times_s) ** 2).sum())

        curves = line = np.array([np.ones_like(sizes), sizes])
        allowed = _BETTER_FIT * solve(line, times_s)[1] - _TIME_ERROR**2
        # A batch takes no less time than a smaller one, and no more than in proportion to its size.
        steepest_s = times_s[-1] / top_batch
        for knee in np.unique(np.linspace(2, top_batch, 12).round()) if len(times_s) >= _GROUPS_FOR_A_KNEE else ():
            # The part before the knee may be flat.
            for bent in (np.vstack((before, np.maximum(0, sizes - knee))) for before in (line, line[:1])):
                solved, error = solve(bent, times_s)
                if error < allowed and solved.min() > 0 and solved[-1] * knee < _PAST_PROPORTION * solved[0]:
                    curves, allowed, steepest_s = bent, error, _PAST_PROPORTION * solved[0] / knee
        solved, error = solve(curves, times_s)
        spare, leverage = len(times_s) - len(curves), solve(curves[:-1], shares @ curves[-1])[1]
        slope_s, error_s = solved[-1], math.sqrt(max(error / max(1, spare), _TIME_ERROR**2) / max(1e-18, leverage))
        if spare <= 0 or error_s > steepest_s / 4:
            slope_s, error_s = steepest_s / 4, steepest_s
        slope_s, beyond_s = np.clip([slope_s, slope_s + doubt * error_s], 0.0, steepest_s)
        fitted_s = np.append(solve(curves[:-1], times_s - slope_s * shares @ curves[-1])[0], slope_s) @ curves
        largest = sizes[min(len(sizes) - 1, int(shares[-1].cumsum().searchsorted(_SIZES_THAT_RAN)))]
        fitted_s += (beyond_s - slope_s) * np.maximum(0, sizes - largest)
        return replace(
            server, batch_times_s=tuple(np.maximum(max(1e-6, _LEAST_TIME_SHARE * times_s.min()), fitted_s).tolist())
        )

    def _misfit(self, server: ServerModel) -> float:
        """The squared errors of latency and of batch size, as logarithms, in the median group."""
        simulated, real = (
            np.array([np.bincount(self._groups, each) + 1e-9 for each in (requests, batches, latency_s)])
            for requests, batches, _, latency_s in (self._simulate(server).seen, self._real)
        )
        return float(np.median((np.log(simulated[1:] / simulated[0] * real[0] / real[1:]) ** 2).mean(axis=0)))

    def _sizes_and_times(self, server: ServerModel) -> tuple[Floats, Floats]:
        """By group: the share of the real requests that were in a batch of each size, and their mean compute time.

        A real sample's batches are taken to have the sizes of simulated samples with its mean batch.
        """
        real, (seen, samples, sizes) = self._real, self._simulate(server)
        means = (seen.requests / np.maximum(1e-9, seen.batches))[samples]
        _, kinds = np.unique(np.round(np.log(means) / math.log(_SAME_BATCH)), return_inverse=True)
        requests = np.bincount(kinds)
        by_kind = np.bincount(kinds * server.max_batch + sizes - 1, minlength=len(requests) * server.max_batch)
        kind_means, real_means = np.bincount(kinds, means) / requests, real.requests / np.maximum(1, real.batches)
        likeness = (np.interp(real_means, kind_means, each) * real.requests for each in np.eye(len(requests)))
        weights = np.array([np.bincount(self._groups, each) for each in likeness]).T
        totals = weights.sum(axis=1)
        shares = weights[totals > 0] / requests @ by_kind.reshape(len(requests), -1) / totals[totals > 0, None]
        return shares, np.bincount(self._groups, real.compute_s)[totals > 0] / totals[totals > 0]

    def _with_limit(self, server: ServerModel, limit: int) -> ServerModel:
        times_s = (server.batch_s(min(size, server.max_batch)) for size in range(1, limit + 1))
        return self._with_times(replace(server, max_batch=limit, batch_times_s=tuple(times_s)))

    def _excess(self, server: ServerModel) -> float:
        """How much longer than the recorded latency the simulated one is at the heaviest loads, as a logarithm."""
        seen, real = self._simulate(server).seen, self._real
        # Sample by sample, so that one long backlog does not decide it.
        is_used = self._is_heavy & (seen.latency_s > 0) & (real.latency_s > 0)
        ratios = seen.latency_s[is_used] / seen.requests[is_used] * real.requests[is_used] / real.latency_s[is_used]
        return float(np.log(ratios).mean()) if is_used.any() else 0.0

    def _simulate(self, server: ServerModel) -> _Simulated:
        patient = replace(keeping_bursts(server), timeout_s=math.inf, max_queue_size=0)
        ends_s = serve_on_one_replica(patient, self._arrivals_s, deadline_s=1.0, seed=0).ends_s
        batches = np.cumsum(np.diff(ends_s, prepend=-1) != 0) - 1
        sizes = np.minimum(server.max_batch, np.bincount(batches)[batches])
        samples = np.minimum(len(self._groups), self._edges_s.searchsorted(ends_s)) - 1
        each = (np.ones(len(sizes)), 1 / sizes, np.array(server.batch_times_s)[sizes - 1], ends_s - self._arrivals_s)
        return _Simulated(
            Seen(*(np.bincount(samples, one, len(self._groups)).astype(float) for one in each)), samples, sizes
        )


def _row(load: PodLoad, factor: float, items: float) -> tuple[float, ...]:
    """Its duration, its arrivals, and then as in `Seen`. Times are those of a pod of factor 1."""
    requests = load.items / items
    arrivals = max(0.0, requests + load.pending_growth * (requests / load.requests if load.requests else 1.0))
    compute_s, queue_s = requests * load.mean_compute_s / factor, requests * load.mean_queue_s / factor
    return load.duration_s / factor, arrivals, requests, load.batches, compute_s, compute_s + queue_s


def _chosen(rates: Floats, batches: Floats) -> NDArray[np.int64]:
    """The samples to simulate, in order: from all loads, but more from the heavy ones."""
    runs = np.array_split(np.arange(len(rates)), max(1, len(rates) // _SAMPLES_IN_A_ROW))
    wanted = math.ceil(len(runs) * _MOST_BATCHES / np.minimum(batches, _MOST_BATCHES_A_SAMPLE).sum())
    if wanted < len(runs):
        runs.sort(key=lambda run: -rates[run].mean())
        runs = [
            runs[rank] for rank in np.unique((np.linspace(0, 1, wanted) ** 2 * (len(runs) - 1)).round().astype(int))
        ]
    return np.sort(np.concatenate(runs))


def _jitter(seen: Seen) -> float:
    """The variance of one batch's time over its squared mean, if all change between samples were chance."""
    requests, batches, compute_s, _ = np.array(seen)[:, (seen.batches > 0.5) & (seen.requests > 0)]
    if len(batches) < 8:
        return 0.0
    sizes, logs = np.log(requests / batches), np.log(np.maximum(1e-9, compute_s / requests))
    rows = np.vander(sizes, 3)
    times = compute_s / requests / np.exp(rows @ np.linalg.lstsq(rows, logs)[0])
    return float(
        np.mean(np.diff(times / np.average(times, weights=batches)) ** 2 / (1 / batches[1:] + 1 / batches[:-1]))
    )


def _bisect(make: Callable[[float], ServerModel], most: float, excess: Callable[[ServerModel], float]) -> ServerModel:
    """The server for the largest value up to `most` that has no excess, or else for 0."""
    low, high = 0.0, most
    for _ in range(7):
        middle = (low + high) / 2
        low, high = (low, middle) if excess(make(middle)) > 0 else (middle, high)
    return make(low)
