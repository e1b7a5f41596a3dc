"""Every peer, with the one setting that is tuned for it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from warmline.sim.peers.concurrency import Knative, RayServe
from warmline.sim.peers.hpa import Hpa
from warmline.sim.peers.planners import Clairvoyant, ForecastPlanner, Static
from warmline.sim.replay import AnyScenario, Scaler, Scenario
from warmline.sim.trace import rates_by_minute

ScenarioT = TypeVar("ScenarioT", bound=AnyScenario)


@dataclass(frozen=True)
class BasePeer(Generic[ScenarioT]):
    key: str
    title: str
    # What the target is, for people to read.
    unit: str
    # A higher target always asks more of each replica.
    build: Callable[[ScenarioT, float], Scaler[Any]]
    target_range: Callable[[ScenarioT], tuple[float, float]]
    # Whether a lower target is sure to cost more and miss less.
    is_monotonic: bool = False


Peer = BasePeer[Scenario]


def _rates(scenario: Scenario) -> tuple[float, float]:
    return scenario.server.max_requests_per_s / 16, scenario.server.max_requests_per_s


def _requests_inside(scenario: Scenario) -> tuple[float, float]:
    most = scenario.server.max_requests_per_s * scenario.slo_s
    return most / 64, most


def _static(scenario: Scenario, requests_per_s_a_replica: float) -> Static:
    return Static(max(1, round(float(rates_by_minute(scenario.trace).max()) / requests_per_s_a_replica)))


CLAIRVOYANT = Peer(
    "clairvoyant",
    "Clairvoyant",
    "req/s a replica",
    lambda scenario, target: Clairvoyant(scenario.trace, target),
    _rates,
)
PEERS = (
    Peer("hpa-busy", "HPA busy", "GPU busy share", lambda _, target: Hpa("busy_share", target), lambda _: (0.2, 1.0)),
    Peer(
        "hpa-queue",
        "HPA queue time",
        "s a request",
        lambda _, target: Hpa("queue_s_per_request", target),
        lambda scenario: (scenario.slo_s / 64, scenario.slo_s),
    ),
    Peer(
        "keda-pending", "KEDA pending", "requests a replica", lambda _, target: Hpa("pending", target), _requests_inside
    ),
    Peer("keda-rate", "KEDA rate", "req/s a replica", lambda _, target: Hpa("requests_per_s", target), _rates),
    Peer("knative", "Knative", "requests a replica", lambda _, target: Knative(target), _requests_inside),
    Peer("ray", "Ray Serve", "requests a replica", lambda _, target: RayServe(target), _requests_inside),
    Peer("forecast", "Forecast planner", "req/s a replica", lambda _, target: ForecastPlanner(target), _rates),
    Peer(
        "static",
        "Static",
        "req/s a replica at the peak",
        _static,
        lambda scenario: (scenario.server.max_requests_per_s / 16, 4 * scenario.server.max_requests_per_s),
    ),
)
