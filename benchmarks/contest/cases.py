"""The benchmark's fleet and its traffic."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from benchmarks.contest.servers import LINE, NAMED, Service, draw_service
from warmline.api.spec import Spec
from warmline.sim.replay import Scenario
from warmline.sim.server import Balancer, ClusterModel, ServerModel, SpeedChange
from warmline.sim.trace import RateTrace, rates_by_minute
from warmline.tools.traces import TraceOptions, read_trace

# Public data, which is kept beside the checkout and never in it.
TRACES = Path(__file__).resolve().parents[3] / "shared" / "traces"
HOUR_S, DAY_S = 3600.0, 86_400.0
PEAK_REQUESTS_PER_S = 400.0
SERVER = LINE.server
SLO = "1.6s"
COLD_STARTS_S = (120, 600)


def policy(latency: str = SLO, **fields: object) -> Spec:
    """The five-line policy, the same for every case. `fields` are added to it, named as in a manifest."""
    return Spec.model_validate(
        {
            "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "detector"},
            "server": {"type": "triton", "model": "detector"},
            "slo": {"latency": latency, "percentile": 99},
            "minWarmReplicas": 1,
            "maxReplicas": 100,
        }
        | fields
    )


@dataclass(frozen=True)
class Case:
    name: str
    load: Callable[[], RateTrace]
    unscored_s: float
    burst: int = 1
    server: ServerModel = SERVER
    latency: str = SLO
    balancer: Balancer = Balancer()
    changes: tuple[SpeedChange, ...] = ()
    # The share of the usual load.
    load_share: float = 1.0

    def scenario(self, cold_start_s: float, seed: int, scrape_interval_s: float = 15) -> Scenario:
        trace = self.load()
        # The busiest minute needs the same count of replicas, whatever their speed.
        size = self.server.max_requests_per_s / SERVER.max_requests_per_s
        scale = self.load_share * size * PEAK_REQUESTS_PER_S / rates_by_minute(trace).max()
        trace = RateTrace(trace.edges_s, trace.requests_per_s * scale, self.burst)
        return Scenario(
            trace,
            self.server,
            ClusterModel(cold_start_s, scrape_interval_s=scrape_interval_s),
            slo_s=policy(self.latency).slo.longest_s,
            initial_replicas=math.ceil(rates_by_minute(trace)[0] / (12 * size)),
            scored_from_s=self.unscored_s,
            seed=seed,
            balancer=self.balancer,
            changes=self.changes,
        )


@cache
def _read(name: str, options: TraceOptions) -> RateTrace:
    trace = read_trace(TRACES / name, options)
    assert isinstance(trace, RateTrace)
    return trace


def _days(trace: RateTrace, first: int, last: int) -> RateTrace:
    """Days are counted from 1."""
    start, end = np.searchsorted(trace.edges_s, ((first - 1) * DAY_S, last * DAY_S))
    return RateTrace(trace.edges_s[start : end + 1] - trace.edges_s[start], trace.requests_per_s[start:end])


def _azure(kind: str) -> RateTrace:
    return _read(f"azure_llm_2024_{kind}_day.csv", TraceOptions(values="count"))


def _mongo(first: int, last: int) -> RateTrace:
    return _days(
        _read("microsoft_mongo_01_rps.csv.gz", TraceOptions(value_columns=("Value",), values="rate")), first, last
    )


def _servegen(first: int, last: int) -> RateTrace:
    options = TraceOptions(time_column="1", value_columns=("2",), values="rate", time_unit="s", sum_series=True)
    return _days(_read("servegen_m-small.tar.gz", options), first, last)


def _generated(hours: float, level: Callable[[np.ndarray], np.ndarray]) -> RateTrace:
    edges_s = np.arange(0, hours * HOUR_S + 1, 15.0)
    return RateTrace(edges_s, level(edges_s[:-1]).astype(float))


def _spikes(period_s: float, length_s: float, factor: float) -> Callable[[np.ndarray], np.ndarray]:
    return lambda times_s: np.where((times_s + period_s / 2) % period_s < length_s, factor, 1.0)


def _flash_crowd(times_s: np.ndarray) -> np.ndarray:
    """Four times the load within five minutes, ebbing over two hours."""
    return np.interp(times_s, (6 * HOUR_S, 6 * HOUR_S + 300, 6.5 * HOUR_S, 8.5 * HOUR_S), (1, 4, 4, 1))


REAL = (
    Case("azure-code", lambda: _azure("code"), HOUR_S),
    Case("azure-conv", lambda: _azure("conv"), HOUR_S),
    Case("mongo-01", lambda: _mongo(6, 9), 2 * DAY_S),
    Case("servegen", lambda: _servegen(4, 7), 2 * DAY_S),
)
GENERATED = (
    Case("flash-crowd", lambda: _generated(12, _flash_crowd), HOUR_S),
    # Scored once two spikes have been seen.
    Case("recurring-spikes", lambda: _generated(12, _spikes(2 * HOUR_S, 900, 2.5)), 4 * HOUR_S),
    Case("square-wave", lambda: _generated(8, _spikes(900, 90, 2)), HOUR_S),
    replace(REAL[1], name="bursts", burst=8),
    replace(REAL[1], name="bursts-summaries", burst=8, server=replace(SERVER, summaries=True)),
)
CASES = {case.name: case for case in (*REAL, *GENERATED)}

SUMMARIES = "-summaries"
# Nothing is chosen while looking at these seeds. Use others, such as drawn-1, to work on the decision.
DRAWN = tuple(f"drawn-{seed}" for seed in range(9001, 9009))


def _served_by(name: str, service: Service, load: Callable[[], RateTrace], load_share: float = 0.5) -> Case:
    return Case(name, load, HOUR_S, 1, service.server, service.latency, service.balancer, load_share=load_share)


FLEETS = {
    **{name: _served_by(name, service, REAL[0].load) for name, service in NAMED.items()},
    "small": _served_by("small", LINE, REAL[0].load, 0.1),
    "rollout": replace(_served_by("rollout", LINE, REAL[1].load), changes=(SpeedChange(12 * HOUR_S, 1.4, True),)),
}


def _drawn(seed: int) -> Case:
    """On a day that no other case has. ServeGen's later days have gaps of an hour or so."""
    random = np.random.default_rng([seed, 0xDA7])
    source, day = ((_mongo, 10), (_servegen, 8), (_mongo, 11), (_servegen, 9))[seed % 4]
    return _served_by(f"drawn-{seed}", draw_service(seed), partial(source, day, day), random.uniform(0.1, 0.5))


@cache
def case_named(name: str) -> Case:
    """One of CASES or FLEETS, or `drawn-SEED`. The last two may end in `-summaries`. Others raise KeyError."""
    if name in CASES:
        return CASES[name]
    plain = name.removesuffix(SUMMARIES)
    case = _drawn(int(drawn[1])) if (drawn := re.fullmatch("drawn-([0-9]+)", plain)) else FLEETS[plain]
    return replace(case, name=name, server=replace(case.server, summaries=name != plain))
