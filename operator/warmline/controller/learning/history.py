"""Loads each policy's history in the background, and merges it into the policy's state on a tick."""

import logging
from collections import deque
from collections.abc import Callable, Generator, Sequence
from functools import partial
from typing import NamedTuple

from warmline.api.duration import format_duration
from warmline.api.spec import Spec
from warmline.controller.learning.background import Background, Job
from warmline.controller.outcome import Finding
from warmline.core.decide import State
from warmline.core.observation import Pod
from warmline.core.past import curve_of, has_own_fit, learn_from, replay_planner, with_learner, with_past, with_replay
from warmline.prometheus.client import Prometheus, PrometheusError
from warmline.prometheus.gateway import GatewayPast
from warmline.prometheus.history.demand import DemandReader, LoadedHistory
from warmline.prometheus.history.recent import read_recent
from warmline.prometheus.scope import Scope
from warmline.prometheus.settings import SignalSettings
from warmline.wording import format_count

_log = logging.getLogger(__name__)
_TRIES = 3
_RETRY_AFTER_GIVING_UP_S = 3600.0
# A restored learner gives its capacity with the first live sample.
_TICKS_TO_WAIT_FOR_CAPACITY = 2
_LOADING = Finding(
    "Unknown",
    "Loading",
    "Warmline is reading the workload's history from Prometheus, and does not scale down until that is done",
)

# What a job leaves for the next tick to do.
Merge = Callable[[State], State]
Work = Generator[None, None, Merge]


class _Tick(NamedTuple):
    spec: Spec
    state: State
    pods: tuple[Pod, ...]
    now_s: float


class HistoryLoader:
    def __init__(self, settings: SignalSettings, prometheus: Prometheus, tick_s: float) -> None:
        self.settings, self.prometheus, self.tick_s = settings, prometheus, tick_s
        self.background = Background()

    def open(self, namespace: str) -> "HistoryTask":
        return HistoryTask(self, namespace)

    def close(self) -> None:
        self.background.close()

    def note_overload(self, *, is_overloaded: bool) -> None:
        self.background.is_overloaded = is_overloaded

    def wait_while_away(self) -> None:
        """Blocks until Prometheus answers. An outage then uses one retry, and a query that crashes it uses them all."""
        while not self.background.closed.is_set():
            try:
                self.prometheus.query("vector(1)")
                return
            except PrometheusError:
                self.background.closed.wait(self.tick_s)


class HistoryTask:
    """Jobs only read the latest tick and append to `_merges`. All else changes on the tick's own thread."""

    def __init__(self, loader: HistoryLoader, namespace: str) -> None:
        self._loader, self._namespace = loader, namespace
        self._scope = Scope.of(namespace, loader.settings)
        self._tick: _Tick | None = None
        self._merges: deque[Merge] = deque()
        self._is_cancelled = False
        self._unmerged_jobs = 0
        self._is_recent_due = True
        # When to read the demand history next. None during the read, and after it has succeeded.
        self._demand_due_s: float | None = 0.0
        self._recent_tries = self._demand_tries = 0
        self._is_first_tick = True
        # How many ticks the replay has waited for a capacity. None if no replay is pending.
        self._replay_waited: int | None = None
        self._outcome = _LOADING
        self.finding = _LOADING

    @property
    def is_pending(self) -> bool:
        return self.finding.status == "Unknown"

    def cancel(self) -> None:
        self._is_cancelled = True

    def advance(self, spec: Spec, state: State, pods: Sequence[Pod], now_s: float) -> State:
        self._tick = _Tick(spec, state, tuple(pods), now_s)
        try:
            while self._merges:
                self._unmerged_jobs -= 1
                state = self._merges.popleft()(state)
            self._tick = self._tick._replace(state=state)
            self._start_what_is_due(self._tick)
        except Exception as error:
            self._report_bug(error)
        return state

    def follow(self, state: State) -> None:
        """Call after the decision. Keeping the older state as well would double each policy's memory."""
        if self._tick is not None:
            self._tick = self._tick._replace(state=state)

    def _start_what_is_due(self, tick: _Tick) -> None:
        if self._is_first_tick and has_own_fit(tick.state):
            # The saved state already has a capacity, so recent scrapes need not be read.
            self._is_recent_due = False
        self._is_first_tick = False
        if self._is_recent_due and any(pod.is_ready for pod in tick.pods):
            self._is_recent_due = False
            self._submit(self._read_recent, is_slow=False)
        if _is_due(self._demand_due_s, tick.now_s):
            self._demand_due_s = None
            self._submit(self._read_demand, is_slow=True)
        if self._replay_waited is not None:
            self._replay_waited += 1
            if curve_of(tick.state) is not None:
                self._replay_waited = None
                self._submit(self._replay, is_slow=True)
        awaits_capacity = self._replay_waited is not None and self._replay_waited <= _TICKS_TO_WAIT_FOR_CAPACITY
        if not self._unmerged_jobs and not awaits_capacity:
            self.finding = self._outcome

    def _submit(self, work: Callable[[_Tick], Work], *, is_slow: bool) -> None:
        def job() -> Job:
            if self._is_cancelled or self._tick is None:
                return
            try:
                steps = work(self._tick)
                while not self._is_cancelled:
                    yield next(steps)
            except StopIteration as done:
                self._merges.append(done.value)
            except Exception as error:
                self._merges.append(partial(_raise, error))

        self._unmerged_jobs += 1
        self._loader.background.submit(self._namespace, job(), is_slow=is_slow)

    def _read_recent(self, tick: _Tick) -> Work:
        loader = self._loader
        try:
            seen = read_recent(
                loader.prometheus,
                self._scope,
                tick.spec.server,
                tick.pods,
                loader.tick_s,
                tick.now_s,
                self._gateway(tick),
            )
        except PrometheusError:
            loader.wait_while_away()
            return self._retry_recent
        yield
        return partial(with_learner, learner=learn_from(tick.spec, seen, loader.background.give_way))

    def _gateway(self, tick: _Tick) -> GatewayPast | None:
        return GatewayPast.of(tick.spec.gateway, self._namespace, self._loader.settings)

    def _retry_recent(self, state: State) -> State:
        self._recent_tries += 1
        self._is_recent_due = self._recent_tries < _TRIES
        return state

    def _read_demand(self, tick: _Tick) -> Work:
        demand = tick.state.demand
        items_per_request = demand.items_per_request if demand else 1.0
        attempt = min(_TRIES, self._demand_tries + 1)
        loaded = yield from DemandReader(
            self._loader.prometheus,
            self._scope,
            tick.spec,
            tick.pods,
            items_per_request,
            tick.now_s,
            attempt,
            self._gateway(tick),
        ).read()
        if loaded.error is not None:
            self._loader.wait_while_away()
        return partial(self._take_demand, loaded)

    def _take_demand(self, loaded: LoadedHistory, state: State) -> State:
        assert self._tick is not None
        state = with_past(state, loaded.past)
        if loaded.error is not None:
            self._demand_tries += 1
            has_given_up = self._demand_tries >= _TRIES
            backoff_s = _RETRY_AFTER_GIVING_UP_S if has_given_up else self._loader.tick_s * 2**self._demand_tries
            self._demand_due_s = self._tick.now_s + backoff_s
            if not has_given_up:
                return state
        self._outcome = _describe(loaded)
        if loaded.past.seen_minutes:
            self._replay_waited = 0
        return state

    def _replay(self, tick: _Tick) -> Work:
        yield
        loader = self._loader
        planner = replay_planner(tick.spec, tick.state, loader.tick_s, tick.now_s, loader.background.give_way)
        return partial(with_replay, replayed=planner)

    def _report_bug(self, error: Exception) -> None:
        _log.error("cannot use the history of a policy in %s", self._namespace, exc_info=error)
        message = (
            f"the operator failed while using this workload's history ({type(error).__name__}). This is a bug: "
            "please report it, with the operator's log"
        )
        self.finding = self._outcome = Finding("False", "HistoryUnavailable", message)


def _is_due(due_s: float | None, now_s: float) -> bool:
    # A time further off than any backoff is from before the clock was set back.
    return due_s is not None and not now_s < due_s <= now_s + _RETRY_AFTER_GIVING_UP_S


def _raise(error: Exception, _: State) -> State:
    raise error


def _describe(loaded: LoadedHistory) -> Finding:
    past = loaded.past
    read = f"{format_duration(60 * past.seen_minutes)} of demand and {format_count(len(past.starts), 'cold start')}"
    if loaded.error is not None:
        message = (
            f"the workload's history could not be read in full: {loaded.error}. It has {read} so far. "
            "Scaling by the present load goes on, but forecasts are weaker. Warmline tries again every hour"
        )
        return Finding("False", "HistoryUnavailable", message)
    if not past.seen_minutes and not past.starts:
        return Finding(
            "True", "NoHistory", "Prometheus has no history for this workload, so Warmline learns from live traffic"
        )
    join = "with kube-state-metrics" if loaded.has_owners else "by name, which may be inexact"
    return Finding(
        "True", "Loaded", f"Warmline read {read} from Prometheus; past pods were matched to the workload {join}"
    )
