"""Plays a record under Warmline or under the pods that really ran, in several processes if that is long."""

import multiprocessing
import os
import signal
import threading
from collections import Counter
from collections.abc import Callable, MutableSequence, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, wait
from dataclasses import dataclass
from typing import Any

import numpy as np

from warmline.api.spec import Spec
from warmline.errors import InputError
from warmline.sim.fleet import Fleet
from warmline.sim.llm.contestant import LlmWarmline
from warmline.sim.llm.drifting import DriftingFleet
from warmline.sim.replay import AnyScenario, Scaler, replay
from warmline.sim.trace import Floats, RateTrace
from warmline.sim.warmline_contestant import Warmline

# With fewer ticks in all, starting processes takes longer than the replays.
LONG_TICKS = 8000
# In a worker: the share done of each job, and last whether to stop.
_shared: MutableSequence[float] = []


@dataclass(frozen=True, slots=True, eq=False)
class Job:
    scenario: AnyScenario
    # A policy; or for each time factor, the count of such pods that serves in each step.
    scaler: Spec | Sequence[tuple[float, Floats]]
    tick_s: float
    epoch_s: float = 0.0
    # Of a server that runs batches, the requests that take longer than each of these are counted too.
    limits_s: Sequence[float] = ()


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
    # The requests whose batch began: their count, their latencies added up, and those over each of the job's limits.
    timed: Floats


@dataclass(slots=True, eq=False)
class _AsRan:
    counts: Sequence[tuple[float, Floats]]
    tick_s: float

    def decide(self, fleet: Fleet | DriftingFleet) -> tuple[int, str]:
        pods, step = Counter[float](), round(fleet.now_s / self.tick_s)
        for time_factor, counts in self.counts:
            pods[time_factor] += int(counts[step])
        fleet.run_exactly(pods)
        return fleet.replicas, ""


class _Meter:
    """Notes the fleet's totals before each decision."""

    def __init__(self, contestant: Scaler[Any], limits_s: Sequence[float]) -> None:
        self.tick_s, self._contestant, self._limits_s = contestant.tick_s, contestant, limits_s
        self.rows: list[tuple[float, ...]] = []
        self.timed: list[Floats] = []

    def decide(self, fleet: Fleet | DriftingFleet) -> tuple[int, str]:
        if not self.rows and isinstance(fleet, Fleet):
            times_s = fleet.bin_middles_s
            self._by_bin = np.array([times_s > 0, times_s, *(times_s > limit_s for limit_s in self._limits_s)])
        self.fleet = fleet
        self.note(fleet.now_s)
        return self._contestant.decide(fleet)

    def note(self, at_s: float) -> None:
        fleet = self.fleet
        ready_s = self.rows[-1][1] + fleet.ready * (at_s - self.rows[-1][0]) if self.rows else 0.0
        times_s = (float(fleet.totals["total_latency_s"]), 0.0) if isinstance(fleet, Fleet) else fleet.total_times_s
        self.rows.append((at_s, ready_s, fleet.replica_seconds, *times_s, *fleet.scored()))
        self.timed.append(self._by_bin @ fleet.latencies if isinstance(fleet, Fleet) else np.empty(0))


def play(job: Job, on_progress: Callable[[float], object]) -> Played:
    """Warmline sees the simulated pods' scrapes as they happen, and nothing of the trace."""
    trace = job.scenario.trace
    assert isinstance(trace, RateTrace)
    scaler: Scaler[Any]
    if isinstance(job.scaler, Spec):
        scaler = (LlmWarmline if job.scaler.server.generates_tokens else Warmline)(job.scaler, job.tick_s, job.epoch_s)
    else:
        scaler = _AsRan(job.scaler, job.tick_s)
    meter = _Meter(scaler, job.limits_s)
    replay(job.scenario, meter, on_progress=lambda done_s: on_progress(done_s / trace.duration_s))
    meter.note(trace.duration_s)
    times_s, *totals = np.array(meter.rows).T

    def by_step(rows: Sequence[Floats]) -> Floats:
        return np.array([np.diff(np.interp(trace.edges_s, times_s, each)) for each in rows])

    ready_s, paid_s, latency_s, first_token_s, requests, *misses = by_step(totals)
    step_s, timed = np.diff(trace.edges_s), by_step(list(np.array(meter.timed).T))
    return Played(requests, np.array(misses), latency_s, first_token_s, paid_s / step_s, ready_s / step_s, timed)


def play_all(jobs: Sequence[Job], on_progress: Callable[[float], object]) -> list[Played]:
    """`on_progress` gets the share of the work that is done."""
    if sum(job.scenario.trace.duration_s / job.tick_s for job in jobs) < LONG_TICKS:
        return [play(job, lambda _: None) for job in jobs]
    # The first run ever compiles the simulator. It does so here, or else each process would.
    jobs[0].scenario.new_fleet().advance(1.0)
    # Not forked, since the progress bar has a thread.
    context = multiprocessing.get_context("spawn")
    shared = context.RawArray("d", len(jobs) + 1)
    with ProcessPoolExecutor(min(len(jobs), os.cpu_count() or 1), context, _start_worker, (shared,)) as pool:
        try:
            futures = [pool.submit(_work, job, index) for index, job in enumerate(jobs)]
            while wait(futures, timeout=0.2).not_done:
                on_progress(sum(shared[:-1]) / len(jobs))
            return [future.result() for future in futures]
        except (BrokenExecutor, MemoryError):
            raise InputError("a replay's process ended early, perhaps for lack of memory; shorten --since") from None
        finally:
            shared[-1] = 1


def _start_worker(shared: MutableSequence[float]) -> None:
    global _shared
    _shared = shared
    # On Ctrl-C the parent stops it. If the parent is killed, the pool would leave it waiting for ever.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _work(job: Job, index: int) -> Played:
    def report(share: float) -> None:
        if _shared[-1]:
            raise InterruptedError
        _shared[index] = share

    return play(job, report)
