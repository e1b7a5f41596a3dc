"""The operator's decision for a program of your own, such as a simulator: scrapes in, a count out, and no I/O."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from warmline.api.spec import Spec
from warmline.api.status import SavedState
from warmline.core import observation
from warmline.core.decide import State, decide
from warmline.core.memory import remember, resume
from warmline.saved.codec import Content, pack, subject_of, unpack
from warmline.servers.reading.front import Front
from warmline.servers.reading.gateways import PRESETS
from warmline.servers.reading.scrapes import RawSample, ScrapePairs, gateway_scrape_of, scrape_of
from warmline.servers.reading.server import Scrape


@dataclass(frozen=True, slots=True)
class Pod:
    """One pod of the target. Times are seconds since 1970, and None until they have happened."""

    name: str
    created_s: float
    ready_s: float | None = None
    scraped_s: float | None = None
    # Its latest scrape, as (metric, labels, value) under the server's own metric names.
    samples: Sequence[RawSample] = ()
    # Pods with the same value run the same image, model and settings.
    template: str = ""
    # How long it waited for a node. Infinite while it still does.
    node_wait_s: float = 0.0


@dataclass(frozen=True, slots=True)
class Advice:
    """The result of one step."""

    replicas: int
    reason: str
    message: str
    # The share of requests within the SLO, 0 to 1, and the least and the most that it can be. None before any request.
    attainment: float | None
    attainment_range: tuple[float, float] | None
    cold_start_s: float


class PodReader:
    """Turns the pods' raw scrapes into what the decision is told, as the operator does with Prometheus's answers."""

    def __init__(self, policy: Spec) -> None:
        self._server, self._gateway = policy.server, policy.gateway
        self._pairs = ScrapePairs()
        self._unloaded: dict[tuple[object, ...], observation.Pod] = {}

    def observe(
        self, now_s: float, replicas: int, pods: Sequence[Pod], tick_s: float, gateway: Sequence[Pod] = ()
    ) -> observation.Observation:
        keys = [(pod.name, pod.created_s, pod.ready_s, pod.template, pod.node_wait_s) for pod in pods]
        bare = [self._unloaded.get(key) or _without_load(pod) for key, pod in zip(keys, pods, strict=True)]
        self._unloaded = dict(zip(keys, bare, strict=True))
        scrapes = list(map(self._scrape, pods))
        loads, signal_problem, unserved = self._pairs.read(self._server, bare, scrapes, now_s, self._front(gateway))
        observed = tuple(
            observation.Pod(pod.uid, pod.name, pod.template, pod.start, load)
            for pod, load in zip(bare, loads, strict=True)
        )
        return observation.Observation(replicas, observed, tick_s, signal_problem, unserved=unserved)

    def _front(self, pods: Sequence[Pod]) -> Front | None:
        if self._gateway is None:
            return None
        known = PRESETS.get(self._gateway.preset)
        scrapes = {
            pod.name: gateway_scrape_of(known, pod.scraped_s, pod.samples)
            for pod in pods
            if known and pod.scraped_s is not None and pod.samples
        }
        return Front(self._gateway.preset, self._gateway.service, known, scrapes)

    def _scrape(self, pod: Pod) -> Scrape | None:
        last = self._pairs.latest(pod.name)
        if pod.scraped_s is None or not pod.samples:
            return None
        if last is not None and last.at_s == pod.scraped_s:
            return last
        return scrape_of(self._server.kind, pod.scraped_s, pod.samples)


def _without_load(pod: Pod) -> observation.Pod:
    placed_s = None if pod.node_wait_s == float("inf") else pod.created_s + pod.node_wait_s
    start = observation.PodStart(pod.created_s, placed_s, placed_s, pod.ready_s)
    # A StatefulSet reuses names.
    return observation.Pod(f"{pod.name}@{pod.created_s}", pod.name, pod.template, start)


class Autoscaler:
    """`spec` is a policy's `spec`, and `saved` its `status.savedState`. Either raises ValueError if it is not valid."""

    def __init__(self, spec: Mapping[str, Any], tick_s: float = 15, saved: Mapping[str, Any] | None = None) -> None:
        if not 0 < tick_s < float("inf"):
            raise ValueError(f"tick_s must be a number of seconds above 0, not {tick_s!r}")
        self._policy, self._tick_s = Spec.model_validate(dict(spec)), tick_s
        self._reader, self._state = PodReader(self._policy), State()
        if saved is not None:
            content = unpack(SavedState.model_validate(dict(saved)))
            if content.subject != subject_of(self._policy):
                raise ValueError(
                    f"the saved state was learned from another target or model ({'/'.join(content.subject)}); "
                    "leave out `saved` to start again"
                )
            self._state = resume(State(), content.memory, ())

    def step(self, now_s: float, replicas: int, pods: Sequence[Pod], gateway: Sequence[Pod] = ()) -> Advice:
        """Call it once a tick, with the target's present count and all of its pods.

        For a policy with a `gateway`, give that gateway's pods too, each with its series for this service alone.
        """
        told = self._reader.observe(now_s, replicas, pods, self._tick_s, gateway)
        decision, self._state = decide(self._policy, self._state, told, now_s)
        attainment = decision.attainment
        return Advice(
            replicas=decision.desired_replicas,
            reason=decision.reason.value,
            message=decision.explain(),
            attainment=attainment.share if attainment else None,
            attainment_range=(attainment.least_share, attainment.most_share) if attainment else None,
            cold_start_s=decision.cold_start.duration_s,
        )

    def save(self) -> dict[str, Any] | None:
        """What has been learned, in the form that `saved` takes."""
        saved = pack(Content(subject_of(self._policy), remember(self._state)))
        return None if saved is None else saved.model_dump()
