"""Simulates a fixed fleet at a fixed rate, and finds the fewest replicas that hold an SLO.

Requests go to replicas at random, so the replicas are alike and one stands for all: a million requests a second take
no longer to plan than one.
"""

import math
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from warmline.sim.fleet import serve_on_one_replica
from warmline.sim.server import ServerModel
from warmline.sim.trace import Floats
from warmline.tools.plan.host import Host
from warmline.tools.plan.search import highest_rate, least_confirmed, least_count
from warmline.wording import significant

# A replica this lightly used serves each arrival alone.
IDLE = 1e-8
# In requests.
_SHORTEST_RUN = 20_000
_LONGEST_RUN = 1_000_000
_LONGEST_RUN_FOR_RARE_MISSES = 2_000_000
# Misses come in clusters, so their error is taken from the spread among long blocks of the run. The first is left out.
_BLOCKS = 25
# Student's t for 99% with that many blocks.
_STANDARD_ERRORS = 2.8
# A run must be this many times as long as its queue's memory.
_MEMORIES = 50
# Times late in a run are rounded, and a request that takes just the SLO is within it.
ROUNDING = 1e-6


@dataclass(frozen=True, slots=True)
class Slo:
    latency_s: float
    percentile: float = 99.0

    @property
    def share(self) -> float:
        return self.percentile / 100


@dataclass(frozen=True, slots=True)
class Load:
    """Poisson arrivals, each sent to a replica at random."""

    requests_per_s: float
    # Requests arrive in groups of this many, each group at one replica.
    burst: int = 1
    # If set, this many sources all send at one instant, at even intervals, each request to a replica at random.
    sources_in_step: float = 0

    def at_rate(self, requests_per_s: float) -> "Load":
        """More of the same: more sources, or more groups."""
        return Load(requests_per_s, self.burst, self.sources_in_step * requests_per_s / self.requests_per_s)

    def group(self, replicas: float) -> float:
        """About how many requests reach a replica together."""
        return max(1.0, self.sources_in_step / replicas) if self.sources_in_step else self.burst

    def arrivals_s(self, replicas: float, requests: int, idle_s: float, random: np.random.Generator) -> Floats:
        """What one of the replicas gets. Gaps are cut to `idle_s`, so that a trickle keeps the times precise.

        The same generator gives the same pattern at every count, so that chance does not decide between two counts.
        """
        if not self.sources_in_step:
            gaps_s = random.standard_exponential(-(-requests // self.burst))
            gaps_s *= self.burst * replicas / self.requests_per_s
            times_s = np.minimum(gaps_s, idle_s, out=gaps_s).cumsum(out=gaps_s)
            return times_s.repeat(self.burst)[:requests] if self.burst > 1 else times_s
        # Number all of the sources' requests in turn: the steps between one replica's are geometric.
        steps = np.ones(requests)
        if replicas > 1:
            steps += np.floor(random.standard_exponential(requests) / -np.log1p(-1 / replicas))
        frames = np.floor((steps.cumsum() - 1) / self.sources_in_step)
        frame_s = self.sources_in_step / self.requests_per_s
        frame_gaps_s: Floats = np.diff(frames, prepend=0.0) * frame_s
        return np.minimum(frame_gaps_s, idle_s).cumsum()


_POISSON = Load(1.0)


@dataclass(frozen=True, slots=True)
class Service:
    server: ServerModel
    slo: Slo
    host: Host = field(default_factory=Host)
    seed: int = 0

    @property
    def max_requests_per_s(self) -> float:
        """Of one replica, whatever the latency."""
        return min(self.server.max_requests_per_s, self.host.replica_limit_rps)

    @property
    def gpu_budget_s(self) -> float:
        return self.slo.latency_s - self.host.least_s

    @property
    def short_run(self) -> int:
        """In requests."""
        return longest_run(self.slo) // 7

    @property
    def tail_factor(self) -> float:
        """A batch's time at the SLO's percentile, over its mean."""
        sigma = self.server.service_sigma
        return math.exp(sigma * NormalDist().inv_cdf(self.slo.share) - sigma**2 / 2)

    @property
    def plainly_unmet(self) -> str | None:
        """Why no count holds the SLO, where arithmetic shows that at any load and with any batching."""
        slo_s, outside_s = self.slo.latency_s * (1 + 1e-9), self.host.least_s
        quickest_s = min(map(self.server.batch_s, range(1, self.server.max_batch + 1)))
        if quickest_s * self.tail_factor + outside_s <= slo_s:
            return None
        return "batch" if quickest_s > slo_s else "host" if quickest_s + outside_s > slo_s else "tail"

    def with_server(self, server: ServerModel) -> "Service":
        return replace(self, server=server)

    @property
    def with_ample_cores(self) -> "Service":
        return replace(self, host=replace(self.host, cores_per_replica=None, total_cores=None))

    @property
    def unshared(self) -> "Service":
        """With the time of the stages that the fleet shares, but not their queues."""
        if self.host.shared_limit_rps == math.inf:
            return self
        slo = replace(self.slo, latency_s=max(1e-9, self.slo.latency_s - self.host.serial_s))
        return replace(self, slo=slo, host=replace(self.host, serial_s=0.0, total_cores=None))


@dataclass(frozen=True, slots=True)
class Outcome:
    replicas: float
    slo: Slo
    # The load as a share of the most that the replicas can serve.
    utilisation: float
    # The share of requests answered within the SLO, and the half-width of its 99% confidence interval.
    attainment: float = 0.0
    attainment_error: float = 0.0
    # At the SLO's percentile. Infinite if the queue grows for ever, or too many requests get no answer.
    latency_s: float = math.inf
    # Of those that are answered.
    mean_latency_s: float = math.inf
    mean_batch: float | None = None
    dropped_share: float = 0.0
    requests: int = 0
    # Near full load a queue wanders for longer than any run, which then proves nothing.
    is_settled: bool = False

    @property
    def holds(self) -> bool:
        return self.is_settled and self.attainment >= self.slo.share

    @property
    def surely_holds(self) -> bool:
        return self.is_settled and self.attainment - self.attainment_error >= self.slo.share

    @property
    def surely_fails(self) -> bool:
        return self.utilisation >= 1 or self.attainment + self.attainment_error < self.slo.share


class Count(NamedTuple):
    answer: Outcome
    # At one fewer or, in a fleet of many hundreds, a few. None if the answer is 1.
    fewer: Outcome | None
    # What chance in the simulation leaves open: the fewest that may hold, and the fewest that surely do, if any.
    least: int
    sure: int | None


def fewest_replicas(service: Service, load: Load, *, rough: bool = False) -> Count | None:
    """None if no count holds the SLO. A `rough` search has shorter runs, and so leaves more open."""
    if service.plainly_unmet:
        return None
    requests = service.short_run if rough else longest_run(service.slo)
    fewest = math.floor(load.requests_per_s / service.max_requests_per_s * (1 - 1e-9)) + 1
    # Chance moves the share of misses by one in their square root, and the count by about a third of that.
    resolution = max(0.003, 0.3 / math.sqrt(requests * (1 - service.slo.share)))
    runs: dict[int, Outcome] = {}

    def run(replicas: int) -> Outcome:
        return runs.setdefault(replicas, simulate(service, load, replicas, requests))

    answer = least_confirmed(
        lambda count: simulate_until_clear(service, load, count, requests).holds,
        lambda count: run(count).holds,
        fewest,
        math.ceil(load.requests_per_s / service.max_requests_per_s / IDLE),
        resolution,
    )
    if answer is None:
        return None
    fewer = max((count for count in runs if count < answer), default=answer - 1)
    near = partial(least_count, guess=answer, step_share=resolution, resolution=resolution)
    least = near(lambda count: not run(count).surely_fails, most=answer, fewest=fewest) or answer
    sure = near(lambda count: run(count).surely_holds, most=4 * answer, fewest=answer)
    least = max((count + 1 for count in runs if count < least), default=least)
    return Count(run(answer), run(fewer) if fewer else None, least, sure)


def rate_held(service: Service, load: Load = _POISSON, replicas: int = 1, *, rough: bool = False) -> float:
    """The highest rate that each replica holds, under a load of this shape: to about 1% or, if `rough`, 3%. Or 0."""
    holds = partial(holds_rate, service, load, replicas, rough=rough)
    return highest_rate(holds, service.max_requests_per_s, 0.01 if rough else 0.005, step_share=0.1)


def holds_rate(service: Service, load: Load, replicas: int, per_replica_rps: float, *, rough: bool = False) -> bool:
    requests = longest_run(service.slo) // (16 if rough else 7)
    return simulate_until_clear(service, load.at_rate(per_replica_rps * replicas), replicas, requests).holds


def longest_run(slo: Slo) -> int:
    return round(min(_LONGEST_RUN_FOR_RARE_MISSES, max(_LONGEST_RUN, 2000 / (1 - slo.share))))


def simulate_until_clear(service: Service, load: Load, replicas: float, most_requests: int) -> Outcome:
    """Runs for longer each time, until it is clear whether the SLO holds."""
    requests = max(_SHORTEST_RUN, 100 / (1 - service.slo.share))
    while True:
        outcome = simulate(service, load, replicas, round(min(requests, most_requests)))
        if outcome.surely_holds or outcome.surely_fails or requests >= most_requests:
            return outcome
        requests *= 7.1


def simulate(service: Service, load: Load, replicas: float, requests: int | None = None) -> Outcome:
    """`replicas` need not be whole. `requests` is the length of the run, by default the longest."""
    return _simulate(service, load, replicas, requests or longest_run(service.slo))


@lru_cache(maxsize=1024)
def _simulate(service: Service, load: Load, replicas: float, requests: int) -> Outcome:
    server, slo, host = service.server, service.slo, service.host
    utilisation = significant(load.requests_per_s / replicas / service.max_requests_per_s, 12)
    shared_utilisation = load.requests_per_s / host.shared_limit_rps
    sheds = server.drops != "never" or server.timeout_s < slo.latency_s or server.max_queue_size > 0
    if shared_utilisation >= 1 or (utilisation >= 1 and not sheds):
        return Outcome(replicas, slo, utilisation)

    latencies_s, mean_batch = _latencies_s(service, load, replicas, requests)
    latencies_s = latencies_s[-(requests // (_BLOCKS + 1)) * _BLOCKS :]
    attainment, error = attainment_with_error(latencies_s <= slo.latency_s * (1 + ROUNDING))
    answered = latencies_s < math.inf
    answers = np.count_nonzero(answered)
    mean_latency_s = float(latencies_s.sum(where=answered) / answers) if answers else math.inf
    rank = math.ceil(slo.share * len(latencies_s)) - 1
    latencies_s.partition(rank)
    # Requests in step come at even intervals, but a run still needs many of those.
    variance = (1 if load.sources_in_step else load.burst) + server.service_spread**2 * mean_batch
    memory = max(
        queue_memory(utilisation, variance), queue_memory(shared_utilisation, load.burst), load.group(replicas)
    )
    return Outcome(
        replicas,
        slo,
        utilisation,
        attainment=attainment,
        attainment_error=error,
        latency_s=float(latencies_s[rank]),
        mean_latency_s=mean_latency_s,
        mean_batch=mean_batch,
        dropped_share=float(1 - answers / len(latencies_s)),
        requests=len(latencies_s),
        is_settled=_MEMORIES * memory <= requests,
    )


def attainment_with_error(is_within: NDArray[np.bool_]) -> tuple[float, float]:
    """Of requests in the order of arrival. The error is the half-width of a 99% confidence interval."""
    shares = [np.count_nonzero(block) / len(block) for block in np.array_split(is_within, min(_BLOCKS, len(is_within)))]
    # A run with no misses is no proof that there are none.
    error = max(_STANDARD_ERRORS * float(np.std(shares, ddof=1)) / math.sqrt(_BLOCKS), 5 / len(is_within))
    return int(np.count_nonzero(is_within)) / len(is_within), error


def queue_memory(utilisation: float, variance: float) -> float:
    """The requests that pass before a busy queue forgets its length: the relaxation time of a heavy-traffic queue."""
    return utilisation * variance / (1 - utilisation) ** 2 if utilisation < 1 else math.inf


def _latencies_s(service: Service, load: Load, replicas: float, requests: int) -> tuple[Floats, float]:
    """In the order of arrival, with the mean batch."""
    server, host = service.server, service.host
    own_random, shared_random = np.random.default_rng([service.seed, 1]).spawn(2)
    busy_s = server.batch_s(server.max_batch) * server.busy_stretch * (1 + server.service_spread) + host.least_s
    idle_s = 100 * (service.slo.latency_s + server.max_queue_delay_s + busy_s)
    sent_s = reached_s = load.arrivals_s(replicas, requests, idle_s, own_random)
    earlier_s: Floats | float = 0.0
    if host.shared_limit_rps < math.inf and replicas == 1:
        reached_s = host.through_shared(sent_s)
    elif host.shared_limit_rps < math.inf:
        earlier_s = _shared_delays_s(host, load, requests, idle_s, shared_random)
        if load.sources_in_step:
            # They also spread out requests that were sent together.
            reached_s = sent_s + shared_random.permutation(earlier_s)
            order = reached_s.argsort(kind="stable")
            sent_s, reached_s, earlier_s = sent_s[order], reached_s[order], 0.0
    deadline_s = max(service.gpu_budget_s, 1e-9)
    ends_s, mean_batch = serve_on_one_replica(
        server, host.through_own_cores(reached_s), deadline_s=deadline_s, seed=service.seed
    )
    ends_s -= sent_s
    ends_s += earlier_s
    return ends_s, mean_batch


def _shared_delays_s(host: Host, load: Load, requests: int, idle_s: float, random: np.random.Generator) -> Floats:
    """The shared stages see the whole load, in a run of their own, whose delays one replica's requests take on."""
    if load.sources_in_step * _MEMORIES > requests:
        # The run would see too few frames, or only the start of one.
        return host.shared_delays_s(np.floor(random.random(requests) * load.sources_in_step))
    sent_s = load.arrivals_s(1, requests, idle_s, random)
    return host.through_shared(sent_s) - sent_s
