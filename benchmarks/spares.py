"""Five services with a pool of spare nodes, against the same without it, a fixed count, and KEDA tuned in hindsight."""

import argparse
import math
import sys
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from benchmarks.contest.cases import CASES, DAY_S, SERVER, policy
from benchmarks.contest.runs import ROSTER, in_parallel
from benchmarks.pages import Verdict, markdown_table, verdict_table, write_tables
from warmline.sim.budget import Service, share_budget, share_spares
from warmline.sim.peers.planners import Static
from warmline.sim.peers.tuning import tune
from warmline.sim.replay import Scenario, Score, replay
from warmline.sim.server import ClusterModel
from warmline.sim.trace import RateTrace, rates_by_minute

CLUSTER = ClusterModel(540.0, node_wait_s=480.0)
SERVICES, SLO_SHARE = 5, 0.99
SPIKES, TOGETHER, SMOOTH = "spikes at random", "spikes that coincide", "smooth"
# The first day is not scored.
DAYS = {SPIKES: 4, TOGETHER: 2, SMOOTH: 2}
POOL, ALONE, FIXED, KEDA = "Warmline with spares", "Warmline", "fixed count", "KEDA, tuned"
# Nothing was chosen while looking at this seed.
SEED = 100
_LEAST_SAVING, _MOST_SMOOTH_COST = 0.2, 1.02
_BASE_REQUESTS_PER_S = (40.0, 50.0, 60.0, 70.0, 80.0)
_SPIKES_A_DAY, _RISE_S, _TOP_S, _FALL_S = 3, 300.0, 900.0, 600.0
_STEP_S = 15.0


class Job(NamedTuple):
    traffic: str
    contestant: str
    seed: int


class Played(NamedTuple):
    services: list[Score]
    spare_gpu_hours: float = 0.0

    @property
    def gpu_hours(self) -> float:
        return sum(each.gpu_hours for each in self.services) + self.spare_gpu_hours

    @property
    def least_attainment(self) -> float:
        return min(each.attainment for each in self.services)


def _spikes(times_s: np.ndarray, days: int, random: np.random.Generator) -> np.ndarray:
    starts_s = (np.arange(days).repeat(_SPIKES_A_DAY) + random.random(days * _SPIKES_A_DAY)) * DAY_S
    marks_s = np.cumsum((0.0, _RISE_S, _TOP_S, _FALL_S))
    return np.max([np.interp(times_s, start_s + marks_s, (1, 3, 3, 1)) for start_s in starts_s], axis=0)


def _smooth(times_s: np.ndarray, number: int) -> np.ndarray:
    """A recorded day, repeated, and shifted by three hours for each service."""
    day = rates_by_minute(CASES[("azure-conv", "azure-code")[number % 2]].load())
    return day[(times_s // 60 + 180 * number).astype(int) % len(day)] / day.mean()


@cache
def services(traffic: str, seed: int) -> list[Service]:
    edges_s, found = np.arange(0, DAYS[traffic] * DAY_S + 1, _STEP_S), []
    for number, base in enumerate(_BASE_REQUESTS_PER_S):
        random = np.random.default_rng([seed, 0 if traffic == TOGETHER else number])
        level = _smooth(edges_s[:-1], number) if traffic == SMOOTH else _spikes(edges_s[:-1], DAYS[traffic], random)
        scenario = Scenario(
            RateTrace(edges_s, base * level),
            SERVER,
            CLUSTER,
            slo_s=policy().slo.longest_s,
            initial_replicas=math.ceil(base * level[0] / 12),
            scored_from_s=DAY_S,
            seed=SERVICES * seed + number,
        )
        found.append(Service(f"service-{number}", scenario, policy()))
    return found


def play(job: Job) -> Played:
    own = services(job.traffic, job.seed)
    if job.contestant == POOL:
        return Played(*share_spares(own))
    if job.contestant == ALONE:
        return Played(share_budget(own))
    return Played([(_least_fixed if job.contestant == FIXED else _best_keda)(each.scenario) for each in own])


def _least_fixed(scenario: Scenario) -> Score:
    replicas = max(1, math.floor(0.8 * rates_by_minute(scenario.trace).max() / SERVER.max_requests_per_s))
    while (result := replay(replace(scenario, initial_replicas=replicas), Static(replicas))).attainment < SLO_SHARE:
        replicas += 1
    return result


def _best_keda(scenario: Scenario) -> Score:
    results = [tune(ROSTER[key], scenario).result for key in ("keda-rate", "keda-pending")]
    return min(results, key=lambda each: (each.attainment < SLO_SHARE, each.gpu_hours))


def _cheapest_without(played: dict[Job, Played], traffic: str, seed: int) -> float:
    """Each service takes whichever of the three holds its SLO for the least."""
    by_service = zip(*(played[Job(traffic, name, seed)].services for name in (ALONE, FIXED, KEDA)), strict=True)
    return sum(min(each.gpu_hours for each in own if each.attainment >= SLO_SHARE) for own in by_service)


def verdicts(played: dict[Job, Played], seed: int) -> list[Verdict]:
    pool = played[Job(SPIKES, POOL, seed)]
    saving = 1 - pool.gpu_hours / _cheapest_without(played, SPIKES, seed)
    cost = played[Job(SMOOTH, POOL, seed)].gpu_hours / played[Job(SMOOTH, ALONE, seed)].gpu_hours
    least = pool.least_attainment
    return [
        ("Spikes at random: the worst service, with spares", f"{SLO_SHARE:.0%}", f"{least:.2%}", least >= SLO_SHARE),
        (
            "Spikes at random: GPU-hours saved on the cheapest other way that holds",
            f"{_LEAST_SAVING:.0%}",
            f"{saving:.1%}",
            saving >= _LEAST_SAVING,
        ),
        (
            "Smooth: GPU-hours over those without spares",
            f"{_MOST_SMOOTH_COST}",
            f"{cost:.3f}",
            cost <= _MOST_SMOOTH_COST,
        ),
    ]


def run(seed: int = SEED) -> bool:
    """Rewrites the manual's tables. False if a target is missed."""
    jobs = [Job(traffic, name, seed) for traffic in DAYS for name in (POOL, ALONE, FIXED, KEDA)]
    played = in_parallel(play, jobs, "Spare nodes")
    rows = [
        (
            job.traffic,
            f"**{POOL}**" if job.contestant == POOL else job.contestant,
            f"{each.gpu_hours:,.0f}",
            f"{each.spare_gpu_hours:,.0f}" if job.contestant == POOL else "",
            f"{sum(own.attainment >= SLO_SHARE for own in each.services)} of {SERVICES}",
            f"{each.least_attainment:.2%}",
        )
        for job, each in played.items()
    ]
    header = "traffic", "scaled by", "GPU-hours", "of them spare", "SLOs held", "worst service"
    found = verdicts(played, seed)
    tables = {"results": markdown_table(header, rows), "targets": verdict_table(found)}
    print(*tables.values(), sep="\n\n")
    if seed == SEED:
        write_tables("spares", tables)
    return all(is_met for *_, is_met in found)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=SEED, help="Another seed leaves the manual as it is.")
    sys.exit(0 if run(parser.parse_args().seed) else 1)
