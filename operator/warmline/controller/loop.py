"""The one loop: read Prometheus once, then decide for every policy. No policy can hold up the others."""

import asyncio
import logging
import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from warmline.api.duration import format_duration
from warmline.api.reasons import Reason
from warmline.api.spec import Spec
from warmline.controller.index import Index, Policy
from warmline.controller.outcome import Fault
from warmline.controller.reporter import Reporter
from warmline.controller.scaler import Scaler
from warmline.controller.settings import Settings
from warmline.kube.client import KubeClient, PolicyRef
from warmline.signals.collector import Collector, Signals

_log = logging.getLogger(__name__)
_WORKERS = 12


@dataclass(slots=True)
class Worker:
    """One policy's part of the loop."""

    scaler: Scaler
    reporter: Reporter
    # On the index's monotonic clock.
    last_done_s: float
    running: Future[None] | None = None
    ticks_since_done: int = 0
    is_stuck: bool = False


class Loop:
    def __init__(self, settings: Settings, index: Index, kube: KubeClient, collector: Collector) -> None:
        self._settings = settings
        self._index = index
        self._kube = kube
        self._collector = collector
        self._pool = ThreadPoolExecutor(_WORKERS, "policy")
        # Apart from the pool, so that both still run when every worker hangs.
        self._reader = ThreadPoolExecutor(1, "prometheus")
        self._stuck_writer = ThreadPoolExecutor(1, "stuck")
        self._reading: Future[Signals] | None = None
        self._last_tick_monotonic_s = index.now_s()
        self.workers: dict[PolicyRef, Worker] = {}
        self.ticks = 0
        self.last_tick_at_s: float | None = None
        self.last_tick_duration_s: float | None = None

    @property
    def patience_s(self) -> float:
        """How long a tick can be overdue before something is taken to have stopped."""
        return 4 * self._settings.tick_s + 3 * self._settings.prometheus_timeout_s

    def problems(self) -> list[str]:
        """Why the process should be restarted. Faults that a restart would not cure are not among them."""
        problems = [f"the watch on {watch} has stopped" for watch in self._index.stalled_watches()]
        silent_s = self._index.now_s() - self._last_tick_monotonic_s
        if silent_s > self.patience_s:
            problems.append(f"the loop has not ticked for {format_duration(silent_s)}")
        return problems

    async def run(self) -> None:
        try:
            while True:
                started_s = self._index.now_s()
                await self.tick()
                await asyncio.sleep(max(0.0, started_s + self._settings.tick_s - self._index.now_s()))
        finally:
            for executor in (self._pool, self._reader, self._stuck_writer):
                executor.shutdown(wait=False, cancel_futures=True)

    async def tick(self) -> None:
        started_s = self._index.now_s()
        policies = self._index.policies()
        signals = await self._read_signals(policies)
        self.workers = {policy.ref: self.workers.get(policy.ref) or self._new_worker(policy) for policy in policies}
        started = []
        for policy in policies:
            worker = self.workers[policy.ref]
            self._check_progress(worker, policy)
            if worker.running is None or worker.running.done():
                worker.running = self._pool.submit(self._tick_policy, worker, policy, signals)
                started.append(asyncio.wrap_future(worker.running))
        if started:
            await asyncio.wait(started, timeout=max(0.0, started_s + self._settings.tick_s - self._index.now_s()))
        self._last_tick_monotonic_s = self._index.now_s()
        self.ticks += 1
        self.last_tick_at_s, self.last_tick_duration_s = time.time(), self._last_tick_monotonic_s - started_s

    def _new_worker(self, policy: Policy) -> Worker:
        scaler = Scaler(self._kube, self._index, self._settings.tick_s)
        return Worker(scaler, Reporter(policy, self._kube, self._index), self._index.now_s())

    async def _read_signals(self, policies: list[Policy]) -> Signals:
        specs = [(policy.ref.namespace, policy.spec) for policy in policies if isinstance(policy.spec, Spec)]
        if not specs:
            return Signals()
        overdue = Signals(error="Prometheus is answering too slowly")
        if self._reading is not None and not self._reading.done():
            return overdue
        self._reading = self._reader.submit(
            self._collector.collect, {namespace for namespace, _ in specs}, {spec.server.type for _, spec in specs}
        )
        # A call's own timeout is per read, so an answer that trickles in could outlast it.
        timeout_s = 2 * self._settings.prometheus_timeout_s + 1
        done, _ = await asyncio.wait([asyncio.wrap_future(self._reading)], timeout=timeout_s)
        try:
            return done.pop().result() if done else overdue
        except Exception:
            _log.exception("cannot read the signals")
            return Signals(error="Prometheus's answer could not be read; see the operator's log")

    def _tick_policy(self, worker: Worker, policy: Policy, signals: Signals) -> None:
        now_s = time.time()
        try:
            outcome = worker.scaler.tick(policy, signals, now_s)
            if outcome is not None:
                worker.reporter.report(policy, outcome, now_s)
                worker.last_done_s, worker.ticks_since_done, worker.is_stuck = self._index.now_s(), 0, False
        except Exception as error:
            _log.exception("the tick failed", extra={"namespace": policy.ref.namespace, "policy": policy.ref.name})
            worker.is_stuck = True
            message = f"the operator fails on this policy ({type(error).__name__}); see its log, and report this bug"
            worker.reporter.report(policy, Fault(Reason.POLICY_STUCK, message), now_s)

    def _check_progress(self, worker: Worker, policy: Policy) -> None:
        waited_s = self._index.now_s() - worker.last_done_s
        worker.ticks_since_done += 1
        # Ticks as well as time, or a pause of the whole process would make every policy stuck.
        if waited_s > self.patience_s and worker.ticks_since_done > 2 and not worker.is_stuck:
            worker.is_stuck = True
            message = f"no decision has been completed for {format_duration(waited_s)}; see the operator's log"
            self._stuck_writer.submit(worker.reporter.report, policy, Fault(Reason.POLICY_STUCK, message), time.time())
