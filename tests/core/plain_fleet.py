"""A request-level fleet in plain Python, to run the decision in a closed loop. It shares no code with the model."""

import bisect
import math
from collections import deque
from dataclasses import dataclass, field

import numpy as np

from tests.core.builders import policy
from warmline.core.decide import State, decide
from warmline.core.observation import Observation, Pod, PodLoad, PodStart

QUANTILES = (0.5, 0.9, 0.95, 0.99, 0.999)


@dataclass
class Model:
    alpha_s: float = 0.025
    beta_s: float = 0.4
    max_batch: int = 16
    instances: int = 1
    delay_s: float = 0.0
    items: int = 1
    burst: int = 1
    # Arrivals beyond this many waiting are refused, and counted nowhere.
    max_queue: float = math.inf


class Server:
    def __init__(self, model):
        self.model = model
        self.waiting = []
        self.free_at_s = [0.0] * model.instances
        self.running = []
        self.pending = 0

    def run(self, arrivals, start_s, end_s):
        """The load of the interval, and the latencies of the requests that ended in it."""
        model, queue, first = self.model, self.waiting + arrivals, 0
        limit = max(1, model.max_batch // model.items)
        while first < len(queue):
            instance = self.free_at_s.index(min(self.free_at_s))
            full_at_s = queue[first + limit - 1] if first + limit <= len(queue) else math.inf
            at_s = max(self.free_at_s[instance], min(queue[first] + model.delay_s, full_at_s))
            if at_s >= end_s:
                break
            self._refuse(queue, first, at_s)
            last = min(first + limit, bisect.bisect_right(queue, at_s))
            took_s = model.alpha_s * (last - first) * model.items + model.beta_s
            self.free_at_s[instance] = at_s + took_s
            self.running.append((at_s, took_s, queue[first:last]))
            first = last
        self._refuse(queue, first, end_s)
        self.waiting = queue[first:]
        done = [batch for batch in self.running if batch[0] + batch[1] <= end_s]
        self.running = [batch for batch in self.running if batch[0] + batch[1] > end_s]
        latencies = [at_s + took_s - arrived_s for at_s, took_s, batch in done for arrived_s in batch]
        count = max(1, len(latencies))
        compute_s = sum(took_s * len(batch) for _, took_s, batch in done) / count
        growth, self.pending = len(self.waiting) - self.pending, len(self.waiting)
        latency_s = sum(latencies) / count
        return {
            "start_s": start_s,
            "end_s": end_s,
            "requests": len(latencies),
            "items": len(latencies) * model.items,
            "batches": len(done),
            "mean_latency_s": latency_s,
            "mean_queue_s": max(0.0, latency_s - compute_s),
            "mean_compute_s": compute_s,
            "pending": self.pending,
            "pending_growth": growth,
        }, latencies

    def _refuse(self, queue, first, until_s):
        if len(queue) - first > self.model.max_queue:
            del queue[first + self.model.max_queue : bisect.bisect_right(queue, until_s)]


def poisson_arrivals(rng, rate, start_s, end_s, burst=1):
    times = rng.uniform(start_s, end_s, rng.poisson(rate * (end_s - start_s) / burst))
    return np.repeat(np.sort(times), burst).tolist()


def steady_latencies(model, requests_per_s, requests=40_000):
    end_s = requests / requests_per_s
    arrivals = poisson_arrivals(np.random.default_rng(1), requests_per_s, 0, end_s, model.burst)
    load, latencies = Server(model).run(arrivals, 0, end_s)
    return PodLoad(**load), np.array(latencies)


def fewest_replicas(model, requests_per_s, latency_s):
    replicas = 1
    while np.mean(steady_latencies(model, requests_per_s / replicas)[1] > latency_s) > 0.01:
        replicas += 1
    return replicas


@dataclass
class Replica:
    name: str
    created_s: float
    server: Server
    recent: deque = field(default_factory=deque)


class PlainFleet:
    def __init__(self, model, replicas, spec=None, *, cold_start_s=120.0, tick_s=15.0, summaries=False, seed=0):
        self.model, self.spec, self.summaries = model, spec or policy(), summaries
        self.cold_start_s, self.tick_s = cold_start_s, tick_s
        self.rng = np.random.default_rng(seed)
        self.now_s = 0.0
        self.template = "first"
        self.replicas = [Replica(f"pod-{number}", -10_000.0, Server(model)) for number in range(replicas)]
        self.state = State()
        self.decisions = []
        self.tallies = []

    def run(self, duration_s, requests_per_s):
        """Returns this stretch's decisions. The rate is a number, or a function of the time into the stretch."""
        began_s, before = self.now_s, len(self.decisions)
        while self.now_s < began_s + duration_s:
            self._tick(requests_per_s(self.now_s - began_s) if callable(requests_per_s) else requests_per_s)
        return self.decisions[before:]

    def attainment(self, last_s=math.inf):
        tallies = [(requests, misses) for at_s, requests, misses in self.tallies if at_s > self.now_s - last_s]
        return 1 - sum(misses for _, misses in tallies) / sum(requests for requests, _ in tallies)

    def _tick(self, requests_per_s):
        start_s, self.now_s = self.now_s, self.now_s + self.tick_s
        serving = [replica for replica in self.replicas if replica.created_s + self.cold_start_s <= start_s]
        pods = []
        for replica in self.replicas:
            ready_s = replica.created_s + self.cold_start_s
            load = self._serve(replica, requests_per_s / len(serving), start_s) if ready_s <= start_s else None
            marks = [replica.created_s] * 3 + [ready_s if ready_s <= self.now_s else None]
            pods.append(Pod(replica.name, replica.name, self.template, PodStart(*marks), load))
        self.observation = Observation(len(self.replicas), tuple(pods), self.tick_s)
        decision, self.state = decide(self.spec, self.state, self.observation, self.now_s)
        self.decisions.append(decision)
        if self.spec.mode == "Active":
            del self.replicas[decision.desired_replicas :]
            while len(self.replicas) < decision.desired_replicas:
                name = f"pod-{self.now_s}-{len(self.replicas)}"
                self.replicas.append(Replica(name, self.now_s, Server(self.model)))

    def _serve(self, replica, requests_per_s, start_s):
        arrivals = poisson_arrivals(self.rng, requests_per_s, start_s, self.now_s, self.model.burst)
        load, latencies = replica.server.run(arrivals, start_s, self.now_s)
        self.tallies.append((self.now_s, len(latencies), sum(each > self.spec.slo.latency_s for each in latencies)))
        if self.summaries:
            replica.recent.append(latencies)
            if len(replica.recent) * self.tick_s > 60:
                replica.recent.popleft()
            if window := sorted(each for batch in replica.recent for each in batch):
                load["latency_quantiles"] = tuple((q, window[int(q * len(window))]) for q in QUANTILES)
        return PodLoad(**load)
