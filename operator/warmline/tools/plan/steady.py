"""Simulates a fixed fleet at a fixed rate, in its steady state.

Requests go to replicas at random, so the replicas are alike and one stands for all: a million requests a second take
no longer to plan than one.
"""

import math
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np

from warmline.sim.fleet import serve_on_one_replica
from warmline.sim.server import ServerModel
from warmline.sim.trace import Floats
from warmline.tools.plan.host import Host
from warmline.tools.plan.steady_load import Load
from warmline.wording import significant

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
_ROUNDING = 1e-6


@dataclass(frozen=True, slots=True)
class Slo:
    latency_s: float
    percentile: float = 99.0

    @property
    def share(self) -> float:
        return self.percentile / 100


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

    def with_server(self, server: ServerModel) -> "Service":
        return replace(self, server=server)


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


@lru_cache(maxsize=1024)
def simulate(service: Service, load: Load, replicas: float, requests: int | None = None) -> Outcome:
    """`replicas` need not be whole. `requests` is the length of the run."""
    server, slo, host = service.server, service.slo, service.host
    requests = requests or longest_run(slo)
    utilisation = significant(load.requests_per_s / replicas / service.max_requests_per_s, 12)
    shared_utilisation = load.requests_per_s / host.shared_limit_rps
    sheds = server.drops != "never" or server.timeout_s < slo.latency_s or server.max_queue_size > 0
    if shared_utilisation >= 1 or (utilisation >= 1 and not sheds):
        return Outcome(replicas, slo, utilisation)

    latencies_s, mean_batch = _latencies_s(service, load, replicas, requests)
    block = requests // (_BLOCKS + 1)
    latencies_s = latencies_s[-block * _BLOCKS :]
    within = np.count_nonzero(latencies_s.reshape(_BLOCKS, block) <= slo.latency_s * (1 + _ROUNDING), axis=1) / block
    # A run with no misses is no proof that there are none.
    error = max(_STANDARD_ERRORS * within.std(ddof=1) / math.sqrt(_BLOCKS), 5 / requests)
    answered = latencies_s < math.inf
    answers = np.count_nonzero(answered)
    mean_latency_s = float(latencies_s.sum(where=answered) / answers) if answers else math.inf
    rank = math.ceil(slo.share * len(latencies_s)) - 1
    latencies_s.partition(rank)
    # Requests in step come at even intervals, but a run still needs many of those.
    variance = (1 if load.sources_in_step else load.burst) + server.service_spread**2 * mean_batch
    memory = max(_memory(utilisation, variance), _memory(shared_utilisation, load.burst), load.group(replicas))
    return Outcome(
        replicas,
        slo,
        utilisation,
        attainment=float(within.mean()),
        attainment_error=float(error),
        latency_s=float(latencies_s[rank]),
        mean_latency_s=mean_latency_s,
        mean_batch=mean_batch,
        dropped_share=float(1 - answers / len(latencies_s)),
        requests=len(latencies_s),
        is_settled=_MEMORIES * memory <= requests,
    )


def _memory(utilisation: float, variance: float) -> float:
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
