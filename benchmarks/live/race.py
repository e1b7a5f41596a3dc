"""Warmline and the real HPA, each over its own Triton pods, under the same arrivals at the same time."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from benchmarks.live import metrics_api, plan
from benchmarks.live.census import Census
from benchmarks.live.client import Playback
from benchmarks.live.hpa import RealHpa
from benchmarks.live.outcome import Outcome
from benchmarks.live.tuning import HpaSettings
from e2e.testbed.bed import Bed, artifacts_dir
from e2e.testbed.load import Load, Request, attainment
from e2e.testbed.policy import Policy
from e2e.testbed.workload import Workload

_POLL_S = 1.0
# The load generators start this long before the load, at most.
_SETUP_S = 600
_PROGRESS_EVERY_S = 30.0


@dataclass(frozen=True)
class Run:
    """One autoscaler's. Times are seconds from the load's start."""

    requests: Sequence[Request]
    census: Census

    def outcome(self, start_s: float, end_s: float) -> Outcome:
        due = [request for request in self.requests if start_s <= request.due_s < end_s]
        return Outcome(attainment(due, plan.SLO_S), self.census.replica_seconds(start_s, end_s))


class Race:
    """Creating one starts the pods and both autoscalers' programs, and sends no load."""

    def __init__(self, bed: Bed, case: plan.Case, hpa_settings: HpaSettings) -> None:
        self._bed, self._case = bed, case
        model = replace(case.model, load_delay_s=plan.LOAD_DELAY_S)
        self._workloads = [
            Workload(bed.cluster, namespace, model, replicas=case.min_replicas)
            for namespace in ("under-warmline", "under-hpa")
        ]
        metrics_api.install(self._workloads[1], bed.prometheus.url, case.hpa_window_s)
        self._hpa = RealHpa(self._workloads[1], hpa_settings, case.min_replicas)
        bed.release.install(tick=f"{plan.TICK_S}s")

    def run(self, progress: Callable[[str], object]) -> tuple[Run, Run]:
        """Warmline's, then the HPA's."""
        case = self._case
        # Warmline would otherwise read the idle minutes so far as this workload's history.
        self._bed.prometheus.start_afresh()
        loads = [
            Load(workload, seed=plan.SEED, max_duration_s=case.load.duration_s + _SETUP_S)
            for workload in self._workloads
        ]
        for workload in self._workloads:
            workload.wait_until_ready()
        self._hpa.wait_for_metric()
        # Last, so that Warmline starts with no history, as it does in the simulator.
        policy = Policy(
            self._workloads[0], latency=plan.SLO, min_warm_replicas=case.min_replicas, max_replicas=plan.MAX_REPLICAS
        )
        playbacks = [Playback(load, case.load) for load in loads]
        censuses = self._watch(progress)
        warmline, hpa = (Run(playback.requests(), census) for playback, census in zip(playbacks, censuses, strict=True))

        (artifacts_dir() / "operator.log").write_text(self._bed.release.log())
        (artifacts_dir() / "autoscalers.txt").write_text(f"{policy.describe()}\n{self._hpa.describe()}")
        self._hpa.check_readings()
        if not policy.decision():
            raise RuntimeError(f"Warmline made no decision.\n{policy.describe()}")
        if case.rollout and not all(workload.is_rolled_out() for workload in self._workloads):
            raise RuntimeError("The rollout to the slower model did not finish.")
        return warmline, hpa

    def _watch(self, progress: Callable[[str], object]) -> list[Census]:
        """Also starts the rollout, when it is due."""
        duration_s, rollout = self._case.load.duration_s, self._case.rollout
        censuses, started_s, next_progress_s = [Census() for _ in self._workloads], time.monotonic(), _PROGRESS_EVERY_S
        while (elapsed_s := time.monotonic() - started_s) < duration_s:
            if rollout and elapsed_s >= rollout.at_s:
                progress(f"  Rolling out a model that takes {rollout.slowdown:g} times as long")
                for workload in self._workloads:
                    workload.roll_out_model(workload.model.slower(rollout.slowdown))
                rollout = None
            for workload, census in zip(self._workloads, censuses, strict=True):
                census.record(time.monotonic() - started_s, workload.pods())
            self._hpa.note_reading()
            if elapsed_s >= next_progress_s:
                warmline, hpa = (workload.replicas() for workload in self._workloads)
                progress(f"  {elapsed_s:3.0f} of {duration_s:.0f} s: replicas are Warmline {warmline}, HPA {hpa}")
                next_progress_s += _PROGRESS_EVERY_S
            time.sleep(_POLL_S)
        return censuses
