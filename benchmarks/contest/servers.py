"""Servers that differ from a straight line as real GPUs do: named ones, and others drawn from a seed."""

import math
from dataclasses import dataclass, replace

import numpy as np

from warmline.sim.fleet import Fleet
from warmline.sim.inputs import Inputs
from warmline.sim.server import Balancer, ClusterModel, ServerModel
from warmline.sim.trace import RateTrace


@dataclass(frozen=True)
class Service:
    """A server, the latency that 99% of its requests must be within, and its balancer."""

    server: ServerModel
    slo_s: float
    balancer: Balancer = Balancer()

    @property
    def latency(self) -> str:
        return f"{round(1000 * self.slo_s)}ms"

    def with_server(self, **fields: object) -> "Service":
        return replace(self, server=replace(self.server, **fields))


def with_knee(flat_s: float, knee: int, max_batch: int, **fields: object) -> ServerModel:
    """A batch takes `flat_s` until the GPU is full at `knee` items. Its time then grows in proportion to its size."""
    times_s = tuple(flat_s * max(1, size / knee) for size in range(1, max_batch + 1))
    return ServerModel(0.0, flat_s, max_batch, batch_times_s=times_s, **fields)


LINE = Service(ServerModel(alpha_s=0.025, beta_s=0.4, max_batch=16, timeout_s=30), 1.6)
_SLOW = Service(ServerModel(0.0, 5.0, 1, timeout_s=120, service_spread=0.1), 25.0)
NAMED = {
    "knee": Service(with_knee(0.2, 6, 32, timeout_s=30), 1.0),
    "gaps": LINE.with_server(gap_s=0.2),
    "padded": replace(LINE.with_server(inputs=Inputs(spread=0.5, padded=True)), slo_s=4.0),
    "two-sizes": Service(ServerModel(0.0, 0.09, 1, timeout_s=30, inputs=Inputs(long_share=0.1, long_factor=13)), 3.0),
    "two-instances": replace(LINE.with_server(instances=2, concurrent_slowdown=0.6), slo_s=2.0),
    "slow-when-new": LINE.with_server(new_pod_time_factor=2.0, new_pod_s=180.0),
    "mixed-gpus": replace(LINE.with_server(gpu_time_factors=(1.0, 1.0, 1.6)), slo_s=2.4),
    "round-robin": replace(LINE, balancer=Balancer("round-robin")),
    "least-requests": replace(LINE, balancer=Balancer("least-requests")),
    "slow": _SLOW,
    "slow-least-requests": replace(_SLOW, balancer=Balancer("least-requests")),
}


def draw_service(seed: int) -> Service:
    """Each trait is drawn by itself. The SLO leaves room to queue for one to five of the slowest usual batches."""
    random = np.random.default_rng([seed, 0x5E4])

    def between(low: float, high: float) -> float:
        return float(f"{math.exp(random.uniform(math.log(low), math.log(high))):.3g}")

    def sometimes(chance: float, value: float) -> float:
        return value if random.random() < chance else 0.0

    max_batch = int(random.choice([1, 1, 4, 8, 16, 32]))
    one_s = between(0.05, 8.0) if max_batch == 1 else between(0.1, 1.0)
    if max_batch > 1 and random.random() < 0.5:
        server = with_knee(one_s, int(random.integers(2, max_batch // 2 + 1)), max_batch)
    else:
        per_item = between(0.03, 0.5)
        server = ServerModel(per_item * one_s, (1 - per_item) * one_s, max_batch)
    server = replace(
        server,
        instances=int(random.choice([1, 1, 1, 2])),
        concurrent_slowdown=between(0.2, 0.9),
        max_queue_delay_s=sometimes(0.25 * (max_batch > 1), between(0.02, 0.3) * one_s),
        gap_s=sometimes(0.5, between(0.03, 0.4) * one_s),
        service_spread=sometimes(0.5, between(0.03, 0.3)),
        inputs=Inputs(sometimes(0.35, between(0.15, 0.7)), sometimes(0.15, between(0.02, 0.1)), between(2, 6), True),
        new_pod_time_factor=between(1.3, 2.5),
        new_pod_s=sometimes(0.3, between(30, 300)),
        gpu_time_factors=(1.0,) * int(random.integers(1, 4)) + (1 + sometimes(0.2, between(0.2, 0.8)),),
    )
    usual_s = server.batch_s(math.ceil(max_batch / 2))
    rare_s = server.batch_s(1) * float(np.quantile(server.inputs.draw(random, 4000), 0.995))
    slowest_s = max(usual_s, rare_s) * (1 + server.service_spread) * server.busy_stretch * max(server.gpu_time_factors)
    slo_s = round((slowest_s + server.gap_s) * between(2.5, 6.0), 3)
    balancer = Balancer(("random", "random", "round-robin", "least-requests")[random.integers(4)])
    return Service(replace(server, timeout_s=max(30.0, 4 * slo_s)), slo_s, balancer)


def true_capacity(service: Service, replicas: int = 4, requests: int = 40_000) -> float:
    """The most requests a second for each of this many warm replicas at which 99% are within the SLO, to about 3%."""
    low, high = 0.0, service.server.max_requests_per_s * 1.1
    for _ in range(7):
        rate = (low + high) / 2
        duration_s = requests / (rate * replicas)
        arrivals = RateTrace(np.array([0.0, duration_s]), np.array([rate * replicas]))
        terms = {"slo_s": service.slo_s, "replicas": replicas, "seed": 0, "balancer": service.balancer}
        fleet = Fleet(arrivals, service.server, ClusterModel(0.0), **terms)
        fleet.advance(duration_s, longest_step_s=duration_s / 8)
        scored, misses = fleet.scored()
        low, high = (rate, high) if misses <= 0.01 * scored else (low, rate)
    return low
