"""One run of one contestant, in a form that can be sent to another process."""

from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from typing import NamedTuple, TypeVar

from rich.console import Console
from rich.progress import track

from benchmarks.contest.cases import CASES, DAY_S, SUMMARIES, case_named, policy
from warmline.sim.peers.concurrency import Knative, RayServe
from warmline.sim.peers.roster import CLAIRVOYANT, PEERS, Peer
from warmline.sim.replay import Scenario, replay
from warmline.sim.warmline_contestant import Warmline

WARMLINE = "warmline"
ROSTER = {peer.key: peer for peer in (*PEERS, CLAIRVOYANT)}
# A setting is a scrape interval, or the set-up of the separate simulator that the reference figures came from.
USUAL, REFERENCE = "15s", "reference"
# That simulator ran these on a 15 s tick. For the others the two set-ups are the same.
QUICKER_THAN_REFERENCE = ("knative", "ray")

Job = TypeVar("Job")
Done = TypeVar("Done")


class Arena(NamedTuple):
    case: str
    cold_start_s: int
    setting: str = USUAL

    def scenario(self, seed: int) -> Scenario:
        scrapes = USUAL if self.setting == REFERENCE else self.setting
        return case_named(self.case).scenario(self.cold_start_s, seed, float(scrapes.removesuffix("s")))

    @property
    def for_peers(self) -> "Arena":
        """No peer reads summaries, so a fleet's two cases share their peers' runs."""
        return self if self.case in CASES else self._replace(case=self.case.removesuffix(SUMMARIES))

    def peer(self, key: str) -> Peer:
        if self.setting == REFERENCE and key in QUICKER_THAN_REFERENCE:
            kind = Knative if key == "knative" else RayServe
            return replace(ROSTER[key], build=lambda _, target: kind(target, tick_s=15))
        return ROSTER[key]


class Run(NamedTuple):
    arena: Arena
    contestant: str
    seed: int
    target: float | None = None


class Score(NamedTuple):
    gpu_hours: float
    attainment: float
    worst_hour: float
    # Warmline's own figure at the end, and the truth, over the same last day.
    estimated: float | None = None
    true_for_estimate: float | None = None
    most_replicas: int | None = None


def play(run: Run) -> Score:
    scenario = run.arena.scenario(run.seed)
    if run.target is not None:
        result = replay(scenario, run.arena.peer(run.contestant).build(scenario, run.target))
        return Score(result.gpu_hours, result.attainment, result.worst_hour_attainment)
    warmline = Warmline(policy(case_named(run.arena.case).latency))
    result = replay(scenario, warmline, keep_timeline=True)
    window = [tick for tick in result.timeline if tick.time_s > result.timeline[-1].time_s - DAY_S]
    truth = 1 - sum(tick.misses for tick in window) / sum(tick.requests_per_s * warmline.tick_s for tick in window)
    attainment = warmline.last_decision.attainment
    most = max(tick.desired_replicas for tick in result.timeline)
    estimate = attainment.share if attainment else None
    return Score(result.gpu_hours, result.attainment, result.worst_hour_attainment, estimate, truth, most)


def in_parallel(
    work: Callable[[Job], Done], jobs: Iterable[Job], what: str, processes: int | None = None
) -> dict[Job, Done]:
    jobs = list(dict.fromkeys(jobs))
    with ProcessPoolExecutor(processes) as pool:
        done = track(pool.map(work, jobs), what, total=len(jobs), console=Console(stderr=True))
        return dict(zip(jobs, done, strict=True))
