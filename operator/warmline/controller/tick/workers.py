"""Runs each policy's tick and its reports on threads, shared so that no policy or namespace holds up another."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from weakref import WeakValueDictionary

from warmline.api.duration import format_duration
from warmline.api.reasons import Reason
from warmline.controller.leadership import Leadership
from warmline.controller.outcome import Fault, Outcome
from warmline.controller.policy import Policy
from warmline.controller.report.reporter import Reporter
from warmline.controller.tick.load_monitor import LoadMonitor
from warmline.controller.tick.scaler import Scaler, Services
from warmline.kube.client import PolicyRef
from warmline.prometheus.collector import Signals

_log = logging.getLogger(__name__)
# Under overload, the status threads sleep, one at a time, this many times as long as a write took.
_REPORT_REST_RATIO, _LONGEST_REPORT_REST_S = 2, 1.0
# With more status writes waiting than this, history reads slow down.
_MOST_WAITING_REPORTS = 50
_LEAST_WAKE_PAUSE_S = 1.0


@dataclass(slots=True)
class Worker:
    """One policy's part of the loop."""

    scaler: Scaler
    # On the index's monotonic clock.
    last_done_s: float
    # None on a standby.
    reporter: Reporter | None = None
    ticking: asyncio.Task[None] | None = None
    reporting: asyncio.Task[None] | None = None
    ticks_since_done: int = 0
    is_stuck: bool = False
    is_waking: bool = False


class _NamespaceLimitedPool:
    """Threads, of which one namespace can take only a few."""

    def __init__(self, name: str, threads: int, threads_a_namespace: int) -> None:
        self.executor = ThreadPoolExecutor(threads, name)
        self._threads_a_namespace = threads_a_namespace
        self.unfinished = 0
        self._gates: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

    async def run(self, namespace: str, job: Callable[[], None]) -> None:
        self.unfinished += 1
        try:
            async with self._gates.setdefault(namespace, asyncio.Semaphore(self._threads_a_namespace)):
                await asyncio.wrap_future(self.executor.submit(job))
        finally:
            self.unfinished -= 1


class Workers:
    def __init__(self, services: Services, leadership: Leadership, load: LoadMonitor) -> None:
        self._services = services
        self._leadership = leadership
        self._load = load
        self._deciders = _NamespaceLimitedPool("policy", 12, 3)
        # For the policies that may have to scale up, so that they wait behind no others.
        self._urgent = _NamespaceLimitedPool("urgent", 6, 3)
        # A separate pool, so that scale writes never wait for status writes, and a stuck policy can be reported.
        self._writers = _NamespaceLimitedPool("report", 4, 1)
        self._resting = threading.Lock()
        self.by_policy: dict[PolicyRef, Worker] = {}

    @property
    def has_late_reports(self) -> bool:
        return self._writers.unfinished > _MOST_WAITING_REPORTS

    def pod_names(self, policy: Policy) -> Sequence[str]:
        worker = self.by_policy.get(policy.ref)
        return worker.scaler.pod_names if worker else ()

    def close(self) -> None:
        for pool in (self._deciders, self._urgent, self._writers):
            pool.executor.shutdown(wait=False, cancel_futures=True)

    def follow(self, policies: Sequence[Policy]) -> None:
        """Call once per tick. Creates and removes workers to match the policies, and reports those that are stuck."""
        now_s, known = self._services.index.now_s(), self.by_policy
        self.by_policy = {
            policy.ref: known.get(policy.ref) or Worker(Scaler(self._services, policy.ref), now_s)
            for policy in policies
        }
        for ref in known.keys() - self.by_policy.keys():
            known[ref].scaler.close()
        for policy in policies:
            self._check_progress(self.by_policy[policy.ref], policy, now_s)

    def start(self, policy: Policy, signals: Signals) -> asyncio.Task[None] | None:
        worker = self.by_policy.get(policy.ref)
        if worker is None or (worker.ticking is not None and not worker.ticking.done()):
            return None
        worker.ticking = asyncio.create_task(self._tick(worker, policy, signals))
        return worker.ticking

    def wake(self, uids: Collection[str]) -> None:
        """The activator holds a connection for these policies. Any that is at zero is decided now, without metrics."""
        for policy in self._services.index.policies() if uids and self._leadership.is_leader else ():
            if policy.ref.uid in uids and (worker := self.by_policy.get(policy.ref)) and not worker.is_waking:
                worker.is_waking = True
                worker.ticking = asyncio.create_task(self._wake(worker, policy, worker.ticking))

    async def _wake(self, worker: Worker, policy: Policy, running: asyncio.Task[None] | None) -> None:
        try:
            if running is not None:
                await asyncio.wait([running])
            if worker.scaler.is_at_zero:
                await self._tick(worker, policy, Signals(delay_s=worker.scaler.delay_s, read_at_s=time.time()), True)
                # One that stays at zero, as in a full budget, is not decided again for each report.
                await asyncio.sleep(_LEAST_WAKE_PAUSE_S * worker.scaler.is_at_zero)
        finally:
            worker.is_waking = False

    async def _tick(self, worker: Worker, policy: Policy, signals: Signals, is_urgent: bool = False) -> None:
        pool = self._urgent if is_urgent or worker.scaler.has_new_queue(policy, signals) else self._deciders
        await pool.run(policy.ref.namespace, lambda: self._decide(worker, policy, signals))
        self._send_reports(worker, policy)

    def _decide(self, worker: Worker, policy: Policy, signals: Signals) -> None:
        index, leads = self._services.index, self._leadership.is_leader
        policy = index.latest(policy)
        try:
            outcome = worker.scaler.tick(policy, signals, time.time(), leads=leads, stretch=self._load.stretch)
            if outcome is not None:
                if leads:
                    self._report(worker, policy, outcome)
                worker.last_done_s, worker.ticks_since_done, worker.is_stuck = index.now_s(), 0, False
        except Exception as error:
            _log.exception("the tick failed", extra=policy.ref.log_fields)
            message = (
                f"the operator failed while processing this policy ({type(error).__name__}), so the replicas stay "
                "as they are. It tries again on each tick. This is a bug in Warmline: please report it to the project, "
                "with the operator's log"
            )
            self._report_stuck(worker, policy, message)

    def _check_progress(self, worker: Worker, policy: Policy, now_s: float) -> None:
        waited_s = now_s - worker.last_done_s
        worker.ticks_since_done += 1
        # Ticks as well as time, or a pause of the whole process would make every policy stuck.
        if waited_s > self._services.settings.patience_s and worker.ticks_since_done > 2:
            if not worker.is_stuck or worker.reporter is None:
                message = (
                    f"the operator has completed no decision for this policy in {format_duration(waited_s)}. See "
                    "the operator's log"
                )
                self._report_stuck(worker, policy, message)
            self._send_reports(worker, policy)

    def _report_stuck(self, worker: Worker, policy: Policy, message: str) -> None:
        worker.is_stuck = True
        if self._leadership.is_leader:
            self._report(worker, policy, Fault(Reason.POLICY_STUCK, message))

    def _report(self, worker: Worker, policy: Policy, outcome: Outcome) -> None:
        services = self._services
        worker.reporter = worker.reporter or Reporter(policy, services.kube, services.index, services.settings.tick_s)
        worker.reporter.report(policy, outcome, time.time())

    def _send_reports(self, worker: Worker, policy: Policy) -> None:
        if worker.reporter is None or (worker.reporting is not None and not worker.reporting.done()):
            return
        reporter = worker.reporter
        due_in_s = reporter.due_in_s()

        async def send() -> None:
            # Written when due, not at the next tick, so that a crash loses less of the learned state.
            await asyncio.sleep(due_in_s)
            try:
                await self._writers.run(policy.ref.namespace, lambda: self._send(reporter, worker))
            except Exception:
                _log.exception("cannot write the policy's status or events", extra=policy.ref.log_fields)

        if due_in_s < self._services.settings.tick_s:
            worker.reporting = asyncio.create_task(send())

    def _send(self, reporter: Reporter, worker: Worker) -> None:
        started_s = time.monotonic()
        reporter.send(worker.scaler.learning)
        if self._load.is_behind:
            rest_s = min(_LONGEST_REPORT_REST_S, _REPORT_REST_RATIO * (time.monotonic() - started_s))
            with self._resting:
                time.sleep(rest_s)
