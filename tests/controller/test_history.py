"""The loader's patience and fairness, against a stand-in for the Prometheus client."""

import threading
import time
import weakref

import numpy as np
import pytest

from e2e.testbed.wait import wait_for
from tests.core.builders import TICK_S, Story, pod
from warmline.controller.learning.background import Background
from warmline.controller.learning.history import HistoryLoader
from warmline.controller.learning.state import Learning
from warmline.prometheus.client import PrometheusError, Samples
from warmline.prometheus.settings import SignalSettings

NOW_S = 1_800_000_000.0


class StandIn:
    """Holds two weeks at 100 items a second. `fault(query, span_s)` may give an error to raise."""

    def __init__(self):
        self.fault = lambda query, span_s: None
        self.asked = []

    def query(self, query, span_s=0.0):
        self.asked.append(query)
        if error := self.fault(query, span_s):
            raise error
        return []

    def query_range(self, query, start_s, end_s, step_s):
        self.query(query, end_s - start_s)
        times_s = np.arange(start_s, end_s + 1, step_s)
        return [] if "timestamp(" in query else [Samples({}, times_s, np.full(len(times_s), 100.0))]


@pytest.fixture
def prometheus():
    return StandIn()


@pytest.fixture
def loader(prometheus):
    loader = HistoryLoader(SignalSettings(prometheus_url="http://prometheus.invalid"), prometheus, 0.01)
    yield loader
    loader.close()


class Policy:
    def __init__(self, loader, namespace="team", **fields):
        self.task, self.story = (
            loader.open(namespace),
            Story(10, **{"slo": {"latency": "1.6s", "window": "1h"}} | fields),
        )
        self.story.now_s = NOW_S

    def tick(self):
        story = self.story
        story.state = self.task.advance(story.spec, story.state, [pod(0)], story.now_s)
        # A clock that hardly moves, so that however long a test takes, no hour passes.
        story.now_s -= TICK_S - 0.01
        story.run(1, 100)

    def until(self, condition):
        wait_for(lambda: self.tick() or condition(), "the history task", interval_s=0.002)

    def settle(self):
        self.until(lambda: not self.task.is_pending)
        return self.task.finding

    @property
    def days(self):
        return np.count_nonzero(self.story.state.planner.forecaster.history.items_per_s > 0) / 1440


def refusal(status=422):
    return PrometheusError(f"Prometheus answered HTTP {status}", status)


def test_it_is_pending_until_the_past_has_been_replayed(loader):
    policy = Policy(loader)
    assert policy.task.finding[:2] == ("Unknown", "Loading")
    assert policy.settle()[:2] == ("True", "Loaded")
    assert policy.days >= 14
    assert policy.story.state.planner.replayed_s > 3000


def test_without_a_capacity_the_replay_comes_later_and_holds_nothing(loader):
    policy, known = Policy(loader), Story(10)
    known.run(1, 100)
    story = policy.story
    wait_for(
        lambda: (
            setattr(story, "state", policy.task.advance(story.spec, story.state, [], NOW_S))
            or not policy.task.is_pending
        ),
        "the history",
        interval_s=0.002,
    )
    assert (policy.task.finding.reason, story.state.planner.replayed_s) == ("Loaded", 0)
    policy.until(lambda: story.state.planner.replayed_s > 3000)


def test_a_query_that_hangs_does_not_hold_up_the_tick(loader, prometheus):
    released = threading.Event()
    prometheus.fault = lambda *_: None if released.wait(30) else refusal()
    policy = Policy(loader)
    policy.until(lambda: prometheus.asked)
    policy.tick()
    assert (policy.task.is_pending, len(prometheus.asked)) == (True, 1)
    released.set()
    assert policy.settle().reason == "Loaded"


def test_it_waits_as_long_as_prometheus_is_away(loader, prometheus):
    prometheus.fault = lambda *_: PrometheusError("cannot reach Prometheus")
    policy = Policy(loader)
    policy.until(lambda: len(prometheus.asked) > 30 or not policy.task.is_pending)
    assert policy.task.is_pending
    prometheus.fault = lambda *_: None
    assert policy.settle().reason == "Loaded"


def test_a_refused_history_stops_holding_after_three_tries_and_is_tried_again_later(loader, prometheus):
    prometheus.fault = lambda query, _: "rate(" in query and refusal()
    policy = Policy(loader)
    finding = policy.settle()
    assert finding[:2] == ("False", "HistoryUnavailable")
    assert "HTTP 422" in finding.message
    assert sum("rate(" in query for query in prometheus.asked) == 3

    prometheus.fault = lambda *_: None
    policy.story.now_s += 3600
    policy.until(lambda: policy.task.is_pending or policy.task.finding.reason == "Loaded")
    assert policy.task.finding.reason == "Loaded"


def test_a_query_that_brings_prometheus_down_is_not_asked_for_ever(loader, prometheus):
    prometheus.fault = lambda *_: any("rate(" in query for query in prometheus.asked[-3:]) and refusal(502)
    assert Policy(loader).settle().reason == "HistoryUnavailable"
    assert sum("rate(" in query for query in prometheus.asked) == 3


def test_a_store_that_limits_a_querys_span_is_read_in_smaller_chunks(loader, prometheus):
    prometheus.fault = lambda query, span_s: (span_s > 86_400 or "kube_pod_owner" in query) and refusal(400)
    policy = Policy(loader)
    assert policy.settle().reason == "Loaded"
    assert policy.days >= 14


def test_a_bug_in_the_loader_is_a_condition_and_shows_none_of_its_text(loader, prometheus):
    prometheus.fault = lambda query, _: '"broken"' in query and RuntimeError("Bearer s3cret")
    finding = Policy(loader, "broken").settle()
    assert finding[:2] == ("False", "HistoryUnavailable")
    assert "s3cret" not in finding.message
    assert Policy(loader).settle().reason == "Loaded"


def test_a_cancelled_task_asks_nothing_more(loader, prometheus):
    released = threading.Event()
    prometheus.fault = lambda *_: None if released.wait(30) else refusal()
    gone = Policy(loader, "gone")
    gone.until(lambda: prometheus.asked)
    gone.task.cancel()
    released.set()
    Policy(loader).settle()
    assert sum('"gone"' in query for query in prometheus.asked) == 1


def test_a_restored_learner_is_not_read_again(loader, prometheus):
    restored = Policy(loader, "restored")
    restored.story.run(12, 100)
    for policy in (restored, Policy(loader, "new")):
        policy.settle()
    recent = [query for query in prometheus.asked if "timestamp(" in query]
    assert ['"new"' in query for query in recent] == [True]


class Bench:
    """Jobs that only move a clock, all submitted before any runs."""

    def __init__(self):
        self.now_s, self.done, self.count = 0.0, [], 0
        self.background, self.go = Background(lambda: self.now_s), threading.Event()
        self.background.submit("gate", iter(lambda: self.go.wait(30), True), is_slow=False)

    def add(self, namespace, steps_s, *, is_slow=True, then=None):
        def job():
            for step_s in steps_s:
                self.now_s += step_s
                yield
            if then:
                then()
            self.done.append(namespace)

        self.count += 1
        self.background.submit(namespace, job(), is_slow=is_slow)

    def run(self):
        self.go.set()
        wait_for(lambda: len(self.done) == self.count, "the jobs", interval_s=0.002)
        self.background.close()
        return self.done


def test_a_tenants_slow_or_many_histories_do_not_starve_another():
    bench = Bench()
    bench.add("slow", [10.0] * 30)
    for _ in range(100):
        bench.add("many", [0.5])
    for _ in range(3):
        bench.add("small", [0.3])
    done = bench.run()
    assert done[:6].count("small") == 3
    assert done[-1] == "slow"


def test_a_new_policys_quick_part_goes_before_everybodys_slow_parts():
    bench = Bench()
    for number in range(50):
        late = (lambda: bench.add("new", [0.02], is_slow=False)) if number == 9 else None
        bench.add(f"team-{number}", [0.3], then=late)
    assert bench.run().index("new") == 10


@pytest.mark.parametrize(("others_share", "rests_s"), [(0.0, []), (1.0, [0.02])])
def test_it_rests_only_while_other_threads_work(monkeypatch, others_share, rests_s):
    background, rested_s = Background(), []
    background.close()
    monkeypatch.setattr(time, "thread_time", lambda: 0.01)
    monkeypatch.setattr(time, "process_time", lambda: 0.01 * (1 + others_share))
    monkeypatch.setattr(background.closed, "wait", rested_s.append)
    background.give_way()
    assert rested_s == pytest.approx(rests_s)


@pytest.mark.parametrize(("is_overloaded", "rests_s"), [(False, []), (True, [4.5, 15.0])])
def test_it_rests_between_turns_while_prometheus_is_strained_and_still_finishes(monkeypatch, is_overloaded, rests_s):
    bench, rested_s = Bench(), []
    monkeypatch.setattr(bench.background, "give_way", lambda: None)
    monkeypatch.setattr(bench.background.closed, "wait", rested_s.append)
    bench.background.is_overloaded = is_overloaded
    # The last takes no time. It shows that the rest before it is over.
    for step_s in (0.5, 10.0, 0.0):
        bench.add("team", [step_s])
    bench.run()
    assert [rest_s for rest_s in rested_s if rest_s] == rests_s


def test_no_earlier_state_is_held_once_a_decision_is_kept(loader):
    story = Story(1)
    learning = Learning(story.spec, None, [], loader.open("team"))
    learning.history.cancel()
    learning.merge_history(story.spec, [], NOW_S)
    earlier = weakref.ref(learning.state.planner.scores.missed)
    learning.keep(story.state)
    assert earlier() is None


def test_the_demand_of_several_clusters_is_not_added_up(loader, prometheus):
    answer = prometheus.query_range
    prometheus.query_range = lambda *asked: [
        each._replace(labels={"cluster": name}) for each in answer(*asked) for name in ("east", "west")
    ]
    policy = Policy(loader)
    assert "several clusters" in policy.settle().message
    assert policy.days < 0.1
