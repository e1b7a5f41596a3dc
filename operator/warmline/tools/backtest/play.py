"""Plays a record under Warmline or under the counts that really ran, in processes of their own if it is long."""

import multiprocessing
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from typing import Any

import numpy as np

from warmline.api.spec import Spec
from warmline.errors import InputError
from warmline.sim.fleet import Fleet
from warmline.sim.llm.contestant import LlmWarmline
from warmline.sim.llm.drifting import DriftingFleet, DriftingScenario
from warmline.sim.llm.model import EngineModel, Objectives, Timings
from warmline.sim.replay import AnyScenario, Scaler, Scenario, replay
from warmline.sim.server import ClusterModel, ServerModel
from warmline.sim.trace import Floats, RateTrace, Sizes
from warmline.sim.warmline_contestant import Warmline

# Below this, starting a process takes longer than the replay.
LONG_S = 6 * 3600


@dataclass(frozen=True, slots=True, eq=False)
class Job:
    scenario: AnyScenario
    # A policy, or the count that serves in each step.
    scaler: Spec | Floats
    tick_s: float
    epoch_s: float = 0.0


@dataclass(frozen=True, slots=True, eq=False)
class Played:
    """By step of the trace."""

    # Those that ended, one way or another.
    requests: Floats
    # A row for each objective: Triton's one, or a language model's three.
    misses: Floats
    # Added up over the requests. Triton has no first token.
    latency_s: Floats
    first_token_s: Floats
    # Means over the step. A replica counts from its creation until it has drained.
    replicas: Floats
    ready: Floats


@dataclass(slots=True, eq=False)
class _AsRan:
    counts: Floats
    tick_s: float

    def decide(self, fleet: Fleet | DriftingFleet) -> tuple[int, str]:
        return int(self.counts[round(fleet.now_s / self.tick_s)]), ""


class _Meter:
    """Notes the fleet's totals before each decision."""

    def __init__(self, contestant: Scaler[Any]) -> None:
        self.tick_s, self._contestant = contestant.tick_s, contestant
        self.rows: list[tuple[float, ...]] = []

    def decide(self, fleet: Fleet | DriftingFleet) -> tuple[int, str]:
        self.fleet = fleet
        self.note(fleet.now_s)
        return self._contestant.decide(fleet)

    def note(self, at_s: float) -> None:
        fleet = self.fleet
        ready_s = self.rows[-1][1] + fleet.ready * (at_s - self.rows[-1][0]) if self.rows else 0.0
        times_s = (float(fleet.totals["total_latency_s"]), 0.0) if isinstance(fleet, Fleet) else fleet.total_times_s
        self.rows.append((at_s, ready_s, fleet.replica_seconds, *times_s, *fleet.scored()))


def play(job: Job, on_progress: Callable[[float], object]) -> Played:
    """Warmline sees the simulated pods' scrapes as they happen, and nothing of the trace."""
    trace = job.scenario.trace
    assert isinstance(trace, RateTrace)
    if isinstance(job.scaler, Spec):
        contestant = LlmWarmline if job.scaler.server.generates_tokens else Warmline
        meter = _Meter(contestant(job.scaler, job.tick_s, job.epoch_s))
    else:
        meter = _Meter(_AsRan(job.scaler, job.tick_s))
    replay(job.scenario, meter, on_progress=lambda done_s: on_progress(done_s / trace.duration_s))
    meter.note(trace.duration_s)
    times_s, *totals = np.array(meter.rows).T
    by_step = (np.diff(np.interp(trace.edges_s, times_s, each)) for each in totals)
    ready_s, paid_s, latency_s, first_token_s, requests, *misses = by_step
    step_s = np.diff(trace.edges_s)
    return Played(requests, np.array(misses), latency_s, first_token_s, paid_s / step_s, ready_s / step_s)


def play_all(jobs: Sequence[Job], on_progress: Callable[[float], object]) -> list[Played]:
    """`on_progress` gets the share that the slowest has done."""
    if jobs[0].scenario.trace.duration_s < LONG_S:
        return [play(job, lambda _: None) for job in jobs]
    with _started(jobs) as pipes:
        shares, results = dict.fromkeys(pipes, 0.0), {}
        while waiting := [pipe for pipe in pipes if pipe not in results]:
            ready = wait(waiting)
            for pipe in (pipe for pipe in waiting if pipe in ready):
                try:
                    message = pipe.recv()
                except (EOFError, OSError):
                    raise InputError(
                        "a replay's process ended early, perhaps for want of memory; shorten --since"
                    ) from None
                if isinstance(message, Played):
                    results[pipe], message = message, 1.0
                shares[pipe] = message
            on_progress(min(shares.values()))
        return [results[pipe] for pipe in pipes]


@contextmanager
def compiling_meanwhile(*, generates_tokens: bool) -> Iterator[None]:
    """The first run compiles the simulator. One process does so now, or else each replay's would."""
    trace = RateTrace(np.array([0.0, 1.0]), np.ones(1))
    scenario: AnyScenario = Scenario(trace, ServerModel(0.0, 0.01, 1), ClusterModel(0.0), 1.0, 1)
    if generates_tokens:
        engine, sizes = EngineModel(Timings.linear(0.01, 0.0, 0.0), 2), Sizes(*np.ones((2, 1), np.int64))
        scenario = DriftingScenario(
            trace, engine, ClusterModel(0.0), Objectives(), 1, sizes=sizes, stretches=np.ones((1, 2))
        )
    with _started([Job(scenario, np.ones(1), 1.0)]) as (pipe,):
        yield
        while not _has_ended(pipe):
            pass


def _has_ended(pipe: Connection) -> bool:
    try:
        return isinstance(pipe.recv(), Played)
    except (EOFError, OSError):
        return True


@contextmanager
def _started(jobs: Sequence[Job]) -> Iterator[list[Connection]]:
    # Not forked, since the progress bar has a thread.
    context = multiprocessing.get_context("spawn")
    pipes, processes = [], []
    try:
        for job in jobs:
            receiver, sender = context.Pipe(duplex=False)
            process = context.Process(target=_work, args=(job, sender), daemon=True)
            process.start()
            sender.close()
            pipes.append(receiver)
            processes.append(process)
        yield pipes
    finally:
        for process in processes:
            process.kill()
            process.join()
        for pipe in pipes:
            pipe.close()


def _work(job: Job, pipe: Connection) -> None:
    # The parent ends it. If the parent is gone, the next report does.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        pipe.send(play(job, pipe.send))
    except (BrokenPipeError, MemoryError, InputError):
        return
