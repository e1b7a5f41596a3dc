"""Pairs pods' scrapes, and turns each pair into a load. The operator, `Autoscaler` and history all go through this."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from warmline.api.reasons import Reason
from warmline.api.spec import Server
from warmline.core.observation import Pod, PodLoad, SignalProblem
from warmline.servers.reading.front import Front, added_up, joined, shared_out, without_stale
from warmline.servers.reading.gateways import Gateway
from warmline.servers.reading.http import http_load, key_of, metrics_of
from warmline.servers.reading.server import Labels, Scrape, ServerType

# Prometheus itself forgets a series after this long.
_LONGEST_INTERVAL_S = 300.0
# Two copies of one scrape, as an HA pair makes, can be so close that their difference is all noise.
_SHORTEST_INTERVAL_S = 0.5
# Metrics count as partial if gateway instances with more than this share of the requests disappear.
_LOST_SHARE = 0.1

# A metric's name, its labels and its value.
RawSample = tuple[str, Labels, float]


def scrape_of(server_type: ServerType, at_s: float, samples: Iterable[RawSample], offset_s: float = 0.0) -> Scrape:
    """Joins a pod's series for several GPUs or engines: quantiles by the highest, and all else by the sum."""
    models: dict[str, dict[tuple[str, str], float]] = {}
    metrics, file_under = server_type.metrics, server_type.file_under
    for metric, labels, value in samples:
        # The difference is NaN for an infinity, and for the NaN of an idle summary.
        if metric in metrics and value - value == 0 and (place := file_under(metric, labels)):
            model, key = place
            values = models.setdefault(model, {})
            if "quantile" not in labels:
                values[key] = values.get(key, 0.0) + value
            elif value > values.get(key, 0.0):
                values[key] = value
    return Scrape(at_s, models, offset_s)


def gateway_scrape_of(gateway: Gateway, at_s: float, samples: Iterable[RawSample]) -> Scrape:
    """Of one instance of a gateway, for one service."""
    values: dict[tuple[str, str], float] = {}
    metrics = metrics_of(gateway)
    for metric, labels, value in samples:
        if metric in metrics and value - value == 0 and (key := key_of(gateway, metric, labels)):
            values[key] = values.get(key, 0.0) + value
    return Scrape(at_s, {"": values})


class Reading(NamedTuple):
    # By pod.
    loads: list[PodLoad | None]
    # Set if the loads cannot be trusted, with the reason.
    signal_problem: SignalProblem | None
    # Requests that a gateway has just failed while no pod had a sample to count them in.
    unserved: float = 0.0


class _Pair(NamedTuple):
    before: Scrape | None
    latest: Scrape


def _paired(last: _Pair | None, scrape: Scrape) -> _Pair:
    if last is None:
        return _Pair(None, scrape)
    # The interval's length comes from the scraper's clock alone, and only its age from ours.
    interval_s = (scrape.at_s + scrape.offset_s) - (last.latest.at_s + last.latest.offset_s)
    if abs(interval_s) > _LONGEST_INTERVAL_S:
        return _Pair(None, scrape)
    if interval_s < _SHORTEST_INTERVAL_S:
        return last
    return _Pair(Scrape(scrape.at_s - interval_s, last.latest.models), scrape)


def pairs_of(scrapes: Iterable[Scrape]) -> Iterator[tuple[Scrape, Scrape]]:
    """Of one pod's scrapes, which are in order and may repeat."""
    pair = None
    for scrape in scrapes:
        pair = _paired(pair, scrape)
        if pair.latest is scrape and pair.before is not None:
            yield pair.before, scrape


class GatewayPairs:
    """The latest two scrapes of each instance of a gateway, for one service."""

    def __init__(self) -> None:
        self._pairs: dict[str, _Pair] = {}
        self._loads: dict[str, PodLoad] = {}
        # By instance, the scrape at which its counters last fell. They may only have been incomplete.
        self._fell_at_s: dict[str, float] = {}
        self._partial_until_s = self._end_s = 0.0
        self._ready: tuple[float, frozenset[str]] = 0.0, frozenset()
        self._departures_s: list[float] = []
        # When its latest sample was first read.
        self.first_read_s: float | None = None

    def read(self, front: Front, now_s: float) -> PodLoad | None:
        """All that the gateway saw."""
        if (gateway := front.gateway) is None or any(each.is_ambiguous for each in front.scrapes.values()):
            return None
        self._pairs = {name: _paired(self._pairs.get(name), each) for name, each in sorted(front.scrapes.items())}
        self._fell_at_s = {name: at_s for name, at_s in self._fell_at_s.items() if name in self._pairs}
        loads = {}
        for name, (before, latest) in self._pairs.items():
            if before and (load := http_load(gateway, before, latest)) is None:
                self._fell_at_s[name] = latest.at_s
            elif before and load and load.is_plausible and before.at_s > self._fell_at_s.get(name, 0.0) + 1:
                loads[name] = load
        last, self._loads = self._loads, without_stale(loads)
        lost = sum(load.arrivals_per_s for name, load in last.items() if name not in self._loads)
        if lost > _LOST_SHARE * sum(load.arrivals_per_s for load in last.values()):
            self._partial_until_s = now_s + _LONGEST_INTERVAL_S
        seen = added_up(list(self._loads.values()))
        if seen and abs(seen.end_s - self._end_s) > _SHORTEST_INTERVAL_S:
            self._end_s, self.first_read_s = seen.end_s, now_s
        return seen

    def signal_problem(self, seen: PodLoad | None, now_s: float) -> SignalProblem | None:
        if seen is None:
            return SignalProblem(Reason.LEARNING, "waiting for a second scrape of the gateway")
        if now_s < self._partial_until_s:
            message = (
                "a pod of the gateway has restarted or gone, so some requests may not be counted; if it is "
                "running, check that Prometheus scrapes it"
            )
            return SignalProblem(Reason.PARTIAL_METRICS, message)
        return None

    def departures_s(self, pods: Sequence[Pod], now_s: float) -> list[float]:
        """A pod that has gone since the last tick most likely went right after it."""
        (last_s, last), ready = self._ready, frozenset(pod.uid for pod in pods if pod.is_ready)
        self._ready, recent_s = (now_s, ready), now_s - 2 * _LONGEST_INTERVAL_S
        self._departures_s = [at_s for at_s in (*self._departures_s, *[last_s] * len(last - ready)) if at_s > recent_s]
        return self._departures_s


class ScrapePairs:
    """The latest two scrapes of each of one target's pods."""

    def __init__(self) -> None:
        self._pairs: dict[str, _Pair] = {}
        self._gateway = GatewayPairs()
        self._watched_since_s: float | None = None

    def latest(self, pod: str) -> Scrape | None:
        return self._pairs[pod].latest if pod in self._pairs else None

    def has_new_queue(self, server: Server, pods: Sequence[str], scrapes: Sequence[Scrape | None]) -> bool:
        """Whether the waiting requests have more than doubled since the scrapes that were last read."""
        waiting = server.kind.waiting

        def total(scrapes: Iterable[Scrape | None]) -> float:
            return sum(waiting(values) for each in scrapes if each for values in each.models.values())

        now = total(scrapes) - len(pods)
        return now > 0 and now > 2 * total(map(self.latest, pods))

    def read(
        self,
        server: Server,
        pods: Sequence[Pod],
        scrapes: Sequence[Scrape | None],
        now_s: float,
        front: Front | None = None,
    ) -> Reading:
        """Given each pod's latest scrape, and the gateway's if the policy names one."""
        if front is None:
            return self._read_pods(server, pods, scrapes, now_s)
        seen, ready = self._gateway.read(front, now_s), sum(pod.is_ready for pod in pods)
        if server.kind.tells == "latency":
            loads = shared_out(seen, pods, self._gateway.departures_s(pods, now_s))
            signal_problem = front.find_fault(is_idle=not ready) or (
                self._gateway.signal_problem(seen, now_s) if ready else None
            )
        else:
            loads, signal_problem, _ = self._read_pods(server, pods, scrapes, now_s)
            signal_problem = signal_problem or front.find_fault(
                is_idle=not any(load and load.requests for load in loads)
            )
            loads = joined(seen, loads, ready) if seen else loads
        is_new = self._gateway.first_read_s == now_s
        return Reading(loads, signal_problem, seen.failures if seen and is_new and not any(loads) else 0.0)

    def _read_pods(
        self, server: Server, pods: Sequence[Pod], scrapes: Sequence[Scrape | None], now_s: float
    ) -> Reading:
        since_s = self._watched_since_s = now_s if self._watched_since_s is None else self._watched_since_s
        server_type, last, self._pairs = server.kind, self._pairs, {}
        loads: list[PodLoad | None] = [None] * len(pods)
        seen, unpaired = [], []
        for index, (pod, scrape) in enumerate(zip(pods, scrapes, strict=True)):
            if scrape is None:
                continue
            before, latest = self._pairs[pod.name] = _paired(last.get(pod.name), scrape)
            # A StatefulSet reuses names, so a scrape from before the pod's creation is its predecessor's.
            if not pod.is_ready or latest.at_s < pod.start.created_s:
                continue
            seen.append(latest)
            if before is None or before.at_s < pod.start.created_s:
                unpaired.append(pod)
            elif not latest.is_ambiguous:
                loads[index] = server_type.load_between(server, before, latest)
        signal_problem = server_type.find_fault(server, seen) if seen else None
        is_first_look = len(unpaired) == len(seen) or any((pod.start.ready_s or 0) < since_s for pod in unpaired)
        if signal_problem is None and unpaired and is_first_look:
            signal_problem = SignalProblem(Reason.LEARNING, "waiting for a second scrape of the pods")
        return Reading(loads, signal_problem)
