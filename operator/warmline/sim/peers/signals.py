"""What a peer's Prometheus query gives, from the same scrapes that Warmline reads."""

from typing import Any, NamedTuple

from numba import njit

from warmline.sim.fleet import Fleet
from warmline.sim.layout import BUSY_S, OFFERED, PENDING, QUEUE_S, REQUESTS, TIME_S


class Scraped(NamedTuple):
    """Sums over the Ready pods that have the two scrapes which a rate needs."""

    pods: int
    busy_share: float
    queue_s_per_request: float
    pending: float
    # As a gateway would count them, so that overload does not hide any.
    requests_per_s: float


def read_scrapes(fleet: Fleet, window_s: float = 30.0) -> Scraped:
    back = max(1, round(window_s / fleet.cluster.scrape_interval_s))
    return Scraped(*_sum_over_pods(fleet.ready_slots, fleet.states, fleet.scrapes, back, fleet.server.instances))


@njit(cache=True)
def _sum_over_pods(
    slots: Any, states: Any, scrapes: Any, back: int, instances: int
) -> tuple[int, float, float, float, float]:
    pods, busy, queue_s, pending, rate = 0, 0.0, 0.0, 0.0, 0.0
    for slot in slots:
        count = states[slot].scrape_count
        if count >= 2:
            last = scrapes[slot, (count - 1) % scrapes.shape[1]]
            first = scrapes[slot, max(0, count - 1 - back) % scrapes.shape[1]]
            span_s = last[TIME_S] - first[TIME_S]
            pods += 1
            busy += min(1.0, (last[BUSY_S] - first[BUSY_S]) / span_s / instances)
            queue_s += (last[QUEUE_S] - first[QUEUE_S]) / (1 + last[REQUESTS] - first[REQUESTS])
            pending += last[PENDING]
            rate += (last[OFFERED] - first[OFFERED]) / span_s
    return pods, busy, queue_s, pending, rate
