"""The main loop. A tick is divided into time slots, and each slot queries Prometheus and decides its policies."""

import asyncio
import contextlib
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Coroutine, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from warmline.api.duration import format_duration
from warmline.api.spec import Spec
from warmline.controller.leadership import Leadership
from warmline.controller.policy import Policy
from warmline.controller.process import collect_garbage
from warmline.controller.tick.load_monitor import LoadMonitor
from warmline.controller.tick.scaler import Services
from warmline.controller.tick.schedule import MOST_SPLIT_GROUPS, SLOTS, Group, QuerySchedule
from warmline.controller.tick.workers import Workers
from warmline.prometheus.collector import Collector, Signals
from warmline.prometheus.gateway import Routed
from warmline.prometheus.settings import MOST_WAKE_SOURCES

_log = logging.getLogger(__name__)
# A standby is Ready after this many ticks. It then has two scrapes of each pod, and could take over.
_TICKS_TO_STAND_BY = 3
_LISTING_PAUSE_S = 1.0

ByNamespace = Mapping[str, list[Policy]]


class Loop:
    def __init__(
        self, services: Services, collector: Collector, leadership: Leadership, measure_delay: Callable[[], None]
    ) -> None:
        self._measure_delay = measure_delay
        self._settings = services.settings
        self._index = services.index
        self._writers = services.writers
        self._waking = services.waking
        self._history = services.history
        self._collector = collector
        self._schedule = QuerySchedule()
        self._readers = ThreadPoolExecutor(SLOTS + MOST_SPLIT_GROUPS + MOST_WAKE_SOURCES + 1, "prometheus")
        self._running: set[asyncio.Task[None]] = set()
        self._tick_now = asyncio.Event()
        self._last_tick_monotonic_s = self._index.now_s()
        self._load = LoadMonitor(self._settings.prometheus_timeout_s, self._index.now_s)
        self.leadership = leadership
        self.workers = Workers(services, leadership, self._load)
        self.ticks = 0
        self.last_tick_at_s: float | None = None

    @property
    def last_tick_duration_s(self) -> float | None:
        """The slowest slot's time, from its query to its last decision."""
        return max(list(self._load.durations_s.values()), default=0.0) if self.ticks else None

    def problems(self) -> list[str]:
        """Why the process should be restarted. Faults that a restart would not cure are not among them."""
        problems = [f"the watch on {watch} has stopped" for watch in self._index.stalled_watches()]
        silent_s = self._index.now_s() - self._last_tick_monotonic_s
        if silent_s > self._settings.patience_s:
            problems.append(f"the main loop has not completed a tick for {format_duration(silent_s)}")
        return problems

    def why_not_ready(self) -> str | None:
        if self.leadership.refusal is not None:
            return f"cannot use the Lease: {self.leadership.refusal}; check --lease and the operator's permissions"
        return (
            None
            if self.ticks >= (1 if self.leadership.is_leader else _TICKS_TO_STAND_BY)
            else "still starting: waiting for the first ticks"
        )

    def note_waiting(self) -> None:
        """Keeps /healthz passing while the operator waits for the API server."""
        self._last_tick_monotonic_s = self._index.now_s()

    def tick_now(self) -> None:
        """Runs every slot at once. A new leader calls this."""
        self._tick_now.set()

    async def run(self) -> None:
        try:
            await self._await_listings()
            self._tick_now.clear()
            while True:
                is_urgent = self._tick_now.is_set()
                self._tick_now.clear()
                next_s = await self.tick(0.0 if is_urgent else self._settings.tick_s)
                collect_garbage(self.ticks)
                await self._sleep_until(next_s)
        finally:
            self._readers.shutdown(wait=False, cancel_futures=True)
            self.workers.close()

    async def tick(self, spread_s: float = 0.0) -> float:
        """Returns the time of the next tick. A slot that is not done by then continues in the background."""
        started_s, policies = self._index.now_s(), self._index.policies()
        by_namespace = defaultdict(list)
        for policy in policies:
            by_namespace[policy.ref.namespace].append(policy)
        self.workers.follow(policies)
        self._schedule.assign({namespace: len(own) for namespace, own in by_namespace.items()})
        self._writers.retain(by_namespace)
        self._readers.submit(self._measure_delay).add_done_callback(_log_failure)
        if reads := [asyncio.wrap_future(self._readers.submit(read)) for read in self._waking.due_reads(policies)]:
            # Slots wait no longer than this for a wake source. A late response is used by later slots.
            await asyncio.wait(reads, timeout=self._settings.tick_s / SLOTS)
        started, held_s = [], 0.0
        for slot in range(SLOTS):
            if not self._schedule.is_used(slot):
                self._load.durations_s.pop(slot, None)
                continue
            await self._sleep_until(started_s + held_s + spread_s * slot / SLOTS)
            held_s += await self._load.wait_for_room(spread_s / SLOTS)
            for group in self._schedule.due(slot):
                group.is_running = True
                started.append(self._spawn(self._run_group(group, by_namespace)))
                if not self._schedule.is_set_apart(group):
                    self._load.note_start(started[-1])
        next_s = started_s + held_s + self._settings.tick_s
        if started:
            await asyncio.wait(started, timeout=max(0.0, next_s - self._index.now_s()))
        self._last_tick_monotonic_s, self.last_tick_at_s = self._index.now_s(), time.time()
        self.ticks += 1
        self._load.end_tick(1 + held_s / self._settings.tick_s)
        return next_s

    async def _await_listings(self) -> None:
        """Waits for the watches' initial listings. Otherwise every policy would list its own pods."""
        await asyncio.sleep(min(_LISTING_PAUSE_S, self._settings.tick_s))
        until_s = self._index.now_s() + self._settings.patience_s / 2
        while self._index.now_s() < min(until_s, self._index.listed_at_s + _LISTING_PAUSE_S):
            await asyncio.sleep(0.1)

    async def _sleep_until(self, time_s: float) -> None:
        if time_s > self._index.now_s():
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._tick_now.wait(), time_s - self._index.now_s())

    def _spawn(self, job: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        # The event loop keeps only weak references to its tasks.
        task = asyncio.create_task(job)
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        return task

    async def _run_group(self, group: Group, by_namespace: ByNamespace) -> None:
        started_s = self._index.now_s()
        policies = [policy for namespace in sorted(group.namespaces) for policy in by_namespace[namespace]]
        prefixes: set[str] = set()
        if group.parts > 1:
            policies.sort(key=_target_name)
            count = len(policies)
            policies = policies[count * group.part // group.parts : count * (group.part + 1) // group.parts]
            prefixes = {prefix for policy in policies for prefix in self._pod_prefixes(policy)}
        try:
            signals = await self._read_signals(policies, prefixes)
        finally:
            group.is_running = False
        is_slow = self._load.is_slow(self._index.now_s() - started_s)
        self._schedule.note(group, went_well=signals.error is None and not is_slow)
        is_overloaded = self._schedule.is_overloaded or self._load.is_behind or self.workers.has_late_reports
        self._history.note_overload(is_overloaded=is_overloaded)
        if started := [task for policy in policies if (task := self.workers.start(policy, signals))]:
            await asyncio.wait(started)
        self._load.durations_s[group.slot] = self._index.now_s() - started_s

    def _pod_prefixes(self, policy: Policy) -> set[str]:
        """Most controllers name pods after their workload. Other pods are known by name a tick after they are made."""
        prefix = f"{_target_name(policy)}-"
        return {prefix, *(pod for pod in self.workers.pod_names(policy) if not pod.startswith(prefix))}

    async def _read_signals(self, policies: list[Policy], pod_prefixes: set[str]) -> Signals:
        by_type: dict[str, set[str]] = defaultdict(set)
        routed: set[Routed] = set()
        for policy in policies:
            if isinstance(policy.spec, Spec):
                by_type[policy.spec.server.type].add(policy.ref.namespace)
                if policy.spec.gateway:
                    routed.add(Routed.of(policy.spec.gateway, policy.ref.namespace))
        if not by_type:
            return Signals()
        reading = self._readers.submit(self._collector.collect, by_type, pod_prefixes, self._schedule.alone, routed)
        try:
            # A query's own timeout does not cover all of it, such as the look-up of Prometheus's name.
            return await asyncio.wait_for(asyncio.wrap_future(reading), 2 * self._settings.prometheus_timeout_s + 1)
        except TimeoutError:
            return Signals(error="Prometheus is answering too slowly")
        except Exception:
            _log.exception("cannot read the signals")
            return Signals(error="Prometheus's response could not be read; see the operator's log")


def _target_name(policy: Policy) -> str:
    return policy.spec.scale_target_ref.name if isinstance(policy.spec, Spec) else policy.ref.name


def _log_failure(measuring: Future[None]) -> None:
    if not measuring.cancelled() and (error := measuring.exception()):
        _log.error("cannot measure Prometheus's delay", exc_info=error)
