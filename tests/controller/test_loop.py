"""The loop's own faults, on a clock that the test moves. Its work against a real API server is tested in e2e/."""

import asyncio
import re
import threading
from collections import Counter
from pathlib import Path

from prometheus_client import CollectorRegistry, generate_latest

from tests.core.builders import policy
from warmline.controller.index import Index
from warmline.controller.loop import Loop
from warmline.controller.metrics import POLICY_GAUGES, OperatorMetrics
from warmline.controller.settings import Settings
from warmline.kube.client import KubeError, Scale
from warmline.signals.collector import Signals


class Rig:
    """Stands in for the API server and the collector. Each target has one replica and no pods."""

    def __init__(self, *names, **fields):
        self.now_s = 0.0
        self.index = Index(lambda: self.now_s)
        self.loop = Loop(Settings(prometheus_url="http://127.0.0.1:1", tick_s="500ms"), self.index, self, self)
        self.on_get_scale, self.statuses, self.writes, self.events = {}, {}, [], []
        self.generation, self.is_away = 1, False
        for name in names:
            spec = policy(scaleTargetRef={"kind": "Deployment", "name": name}, **fields).model_dump(mode="json")
            metadata = {"namespace": "ml", "name": name, "uid": name, "generation": 1}
            self.index.on_policy({"metadata": metadata, "spec": spec}, deleted=False)

    def collect(self, *_):
        return Signals()

    def get_scale(self, _, target):
        self.on_get_scale.get(target.name, lambda: None)()
        return Scale(target.name, "uid", "1", 1, 0, "app=x")

    def get_generation(self, _):
        return self.generation

    def set_replicas(self, scale, replicas):
        self.writes.append((scale.path, replicas))
        return True

    def patch_status(self, ref, status):
        if self.is_away:
            raise KubeError(None, "away")
        self.statuses[ref.name] = status

    def post_event(self, ref, *, reason, **_):
        if self.is_away:
            raise KubeError(None, "away")
        self.events.append((ref.name, reason))

    def tick(self):
        asyncio.run(self.loop.tick())

    def stuck(self, name):
        return next(each["status"] for each in self.statuses[name]["conditions"] if each["type"] == "Stuck")

    def metrics(self):
        registry = CollectorRegistry()
        registry.register(OperatorMetrics(self.loop, Counter(success=1), Counter(success=1)))
        return generate_latest(registry).decode()


def test_a_policy_that_raises_is_stuck_and_the_others_go_on():
    rig = Rig("broken", "fine")
    rig.on_get_scale["broken"] = lambda: 1 / 0
    rig.tick()
    assert (rig.stuck("broken"), rig.stuck("fine"), rig.loop.problems()) == ("True", "False", [])
    assert 'warmline_policy_stuck{name="broken",namespace="ml"} 1.0' in rig.metrics()
    rig.on_get_scale.clear()
    rig.tick()
    assert rig.stuck("broken") == "False"


def test_a_policy_that_hangs_is_stuck_and_the_others_go_on():
    rig, release = Rig("hung", "fine"), threading.Event()
    rig.on_get_scale["hung"] = release.wait
    try:
        for _ in range(3):
            rig.tick()
            rig.now_s += 20
        rig.loop._stuck_writer.shutdown(wait=True)
        assert (rig.stuck("hung"), rig.stuck("fine"), rig.loop.problems()) == ("True", "False", [])
    finally:
        release.set()


def test_health_fails_when_the_loop_stops():
    rig = Rig()
    rig.tick()
    rig.now_s += 60
    assert rig.loop.problems() == ["the loop has not ticked for 1m"]


def test_health_fails_when_a_watch_does_not_report_our_own_write():
    rig = Rig("fine")
    for _ in range(2):
        rig.now_s += 200
        rig.tick()
    assert rig.loop.problems() == ["the watch on policies has stopped"]


def test_an_api_server_that_is_away_is_no_ill_health_and_reports_are_made_up_afterwards():
    rig = Rig("fine")
    rig.is_away = True
    for _ in range(2):
        rig.now_s += 200
        rig.tick()
    assert (rig.loop.problems(), rig.statuses) == ([], {})
    rig.is_away = False
    rig.tick()
    assert rig.statuses["fine"]["lastDecision"]["reason"] == "PodsNotReady"
    assert rig.events == [("fine", "PodsNotReady")]


def test_a_policy_that_changed_or_went_behind_the_watchs_back_gets_no_write():
    for generation, writes, policies in ((1, [("fine", 3)], 1), (2, [], 1), (None, [], 0)):
        rig = Rig("fine", minWarmReplicas=3)
        rig.generation = generation
        rig.tick()
        assert (rig.writes, len(rig.index.policies())) == (writes, policies)


def test_a_deleted_policys_series_go_with_it():
    rig = Rig("fine")
    rig.tick()
    assert 'warmline_desired_replicas{name="fine",namespace="ml"} 1.0' in rig.metrics()
    rig.index.forget_policy(rig.index.policies()[0].ref)
    rig.tick()
    assert "fine" not in rig.metrics()


def test_the_manual_lists_just_the_metrics_that_there_are():
    exported = set(re.findall(r"# TYPE (warmline_\w+)", Rig().metrics()))
    assert {f"warmline_{name}" for name in POLICY_GAUGES} < exported
    assert (
        set(re.findall(r"^\| `(warmline_\w+)`", (Path(__file__).parents[2] / "docs/metrics.md").read_text(), re.M))
        == exported
    )
