"""A made-up fleet whose every request is known. Its pods are the test bed's, which share no code with the product."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from e2e.testbed import served
from e2e.testbed.backfill import PastSeries
from e2e.testbed.served import Served, counters, pod_name
from warmline.sim.server import SpeedChange

STEP_S = 60
NEW_TEMPLATE = "7f6b5c4d98"


class Rollout(NamedTuple):
    """From this minute new pods are slower, and every second minute one replaces an old pod."""

    minute: float = math.inf
    slowdown: float = 1.0

    def change(self, cold_start_s: float) -> SpeedChange:
        """For a simulation of the truth."""
        return SpeedChange(STEP_S * self.minute - cold_start_s, self.slowdown, is_rollout=True)

    def pod_name(self, index: int, first_minute: float) -> str:
        return pod_name(index, NEW_TEMPLATE) if first_minute >= self.minute else pod_name(index)


NO_ROLLOUT = Rollout()


def spells(counts: Sequence[int], rollout: Rollout) -> Iterator[tuple[int, int, int]]:
    """Each pod's place in the fleet, its first minute and its end. The newest goes first."""
    for place in range(max(counts)):
        for first, end in np.flatnonzero(np.diff(np.array(counts) > place, prepend=False, append=False)).reshape(-1, 2):
            replaced = [int(rollout.minute) + 2 * place] if first < rollout.minute < end - 2 * place else []
            yield from ((place, *each) for each in pairwise([first, *replaced, end]))


@dataclass(frozen=True)
class Story:
    namespace: str
    # The whole fleet's requests a second, and its serving pods, by the minute.
    rates: Sequence[float]
    counts: Sequence[int]
    pod: Served
    cold_start_s: int
    scrape_s: float = 15
    rollout: Rollout = NO_ROLLOUT

    @property
    def length_s(self) -> int:
        return STEP_S * len(self.rates)

    @property
    def pods(self) -> list[Served]:
        """The load is shared evenly."""
        shares = np.array(self.rates) / np.maximum(1, self.counts)
        return [
            replace(
                self.pod,
                rate=shares[first:end],
                start_s=STEP_S * first,
                end_s=STEP_S * end,
                slowdown=self.rollout.slowdown if first >= self.rollout.minute else 1,
            )
            for _, first, end in spells(self.counts, self.rollout)
        ]

    @property
    def gpu_hours(self) -> float:
        return sum(pod.end_s - max(0, pod.start_s - self.cold_start_s) for pod in self.pods) / 3600

    def series(self, end_s: int) -> Iterator[PastSeries]:
        origin_s = end_s - self.length_s
        for index, pod in enumerate(self.pods):
            times = {"origin_s": origin_s, "length_s": self.length_s, "scrape_s": self.scrape_s}
            yield from counters(
                self.namespace, self.rollout.pod_name(index, pod.start_s / STEP_S), pod, seed=index, **times
            )

    def kube_state(self, end_s: int) -> Iterator[PastSeries]:
        """Made up after kube-state-metrics' documentation."""
        origin_s, own = end_s - self.length_s, {"namespace": self.namespace}
        times_s = np.arange(0, self.length_s, 30)
        lives = [(times_s >= pod.start_s - self.cold_start_s) & (times_s < pod.end_s) for pod in self.pods]
        labels = own | {"deployment": "detector"}
        yield PastSeries("kube_deployment_status_replicas", labels, origin_s + times_s, np.sum(lives, axis=0))
        names = [self.rollout.pod_name(index, pod.start_s / STEP_S) for index, pod in enumerate(self.pods)]
        for replica_set in sorted({name.rpartition("-")[0] for name in names}):
            labels = own | {"replicaset": replica_set, "owner_kind": "Deployment", "owner_name": "detector"}
            yield PastSeries("kube_replicaset_owner", labels, origin_s + times_s, 1)
        for name, pod, is_alive in zip(names, self.pods, lives, strict=True):
            labels, at_s = own | {"pod": name, "uid": name}, origin_s + times_s[is_alive]
            owner = {"owner_kind": "ReplicaSet", "owner_name": name.rpartition("-")[0]}
            ready_s = origin_s + pod.start_s
            yield PastSeries("kube_pod_owner", labels | owner, at_s, 1)
            yield PastSeries("kube_pod_created", labels, at_s, ready_s - self.cold_start_s)
            yield PastSeries("kube_pod_container_state_started", labels, at_s, ready_s - self.cold_start_s / 2)
            yield PastSeries("kube_pod_status_ready_time", labels, at_s, ready_s)

    def attainment(self, slo_s: float) -> float:
        """Of the very requests that `series` counts."""
        requests = within = 0
        for index, pod in enumerate(self.pods):
            rng = np.random.default_rng(index)
            arrivals_s = served._arrivals_s(pod, pod.end_s, rng)
            _, ends_s, sizes, _ = served._run(pod, arrivals_s, rng).T
            latencies_s = np.repeat(ends_s, sizes.astype(int)) - arrivals_s + served._REST_S
            requests, within = requests + len(arrivals_s), within + int((latencies_s <= slo_s).sum())
        return within / requests
