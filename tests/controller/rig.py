"""The loop on a clock that the test moves. Its work against a real API server and Prometheus is tested in e2e/."""

import asyncio
from collections import Counter
from types import SimpleNamespace

from prometheus_client import CollectorRegistry

from tests.core.builders import policy
from warmline.controller.index import Index
from warmline.controller.metrics.operator_series import Calls, OperatorMetrics, metrics_page
from warmline.controller.outcome import Finding
from warmline.controller.settings import Settings
from warmline.controller.target.writers import OtherWriters
from warmline.controller.tick.loop import Loop
from warmline.controller.tick.scaler import Services
from warmline.kube.client import Scale
from warmline.kube.transport import KubeError
from warmline.prometheus.collector import Signals


class NoHistory:
    is_pending = False
    finding = Finding("True", "NoHistory", "")

    def advance(self, spec, state, pods, now_s):
        return state

    def follow(self, state):
        pass

    def cancel(self):
        pass


class Rig:
    """Stands in for the API server, the collector and history. Each target has one replica, and no pods at first."""

    def __init__(self, *names, tick="500ms", **fields):
        self.now_s = 0.0
        self.index = Index(lambda: self.now_s)
        self.leadership = SimpleNamespace(is_leader=True, refusal=None)
        settings = Settings(prometheus_url="http://127.0.0.1:1", tick_s=tick)
        self.services = Services(settings, self, self.index, OtherWriters(self, self.index, 60), self)
        self.loop = Loop(self.services, self, self.leadership, lambda: None)
        self.runner = asyncio.Runner()
        self.on_get_scale, self.statuses, self.autoscalers = {}, {}, {}
        self.writes, self.events, self.calls = [], [], Counter()
        self.generation, self.replicas, self.live_pods, self.is_away = 1, 1, 0, False
        self.loses_answers, self.names, self.workload = False, names, {}
        for name in names:
            self.add(name, **fields)

    def add(self, name, namespace="ml", status=None, **fields):
        spec = policy(**{"scaleTargetRef": {"kind": "Deployment", "name": name}} | fields).model_dump(mode="json")
        metadata = {"namespace": namespace, "name": name, "uid": name, "generation": 1, "resourceVersion": "1"}
        self.index.on_policy({"metadata": metadata, "spec": spec, "status": status}, deleted=False)

    def add_pod(self, name):
        metadata = {"namespace": "ml", "name": name, "uid": name, "creationTimestamp": "2026-01-01T00:00:00Z"}
        metadata["ownerReferences"] = [{"kind": "Deployment", "name": self.names[0], "controller": True}]
        body = {"metadata": metadata | {"labels": {"app": "x"}}, "spec": {"containers": [{}]}}
        self.index.on_pod(body, deleted=False)
        self.live_pods += 1

    def open(self, _):
        return NoHistory()

    def note_overload(self, *, is_overloaded):
        self.is_overloaded = is_overloaded

    def collect(self, *_):
        return Signals()

    def get_scale(self, _, target):
        self.calls["get_scale"] += 1
        self.on_get_scale.get(target.name, lambda: None)()
        return Scale(target.name, "uid", "1", self.replicas, self.live_pods, "app=x")

    def get_workload(self, _):
        return self.workload

    def list_autoscalers(self, _):
        return dict(self.autoscalers)

    def get_generation(self, _):
        return self.generation

    def set_replicas(self, scale, replicas):
        self.writes.append((scale.path, replicas))
        if self.loses_answers:
            raise KubeError(None, "timed out")
        return True

    def patch_status(self, ref, version, status):
        if self.is_away:
            raise KubeError(None, "away")
        self.calls["patch_status"] += 1
        self.statuses[ref.name] = self.statuses.get(ref.name, {}) | status
        return str(int(version) + 1)

    def post_event(self, ref, *, reason, **_):
        if self.is_away:
            raise KubeError(None, "away")
        self.events.append((ref.name, reason))

    def tick(self, until=None):
        """Waits for every decision and report; or, where some hang, for `until`."""

        async def tick_and_report():
            await self.loop.tick()
            async with asyncio.timeout(60):
                while not (until() if until else len(asyncio.all_tasks()) == 1):
                    await asyncio.sleep(0.001)

        self.runner.run(tick_and_report())

    def condition(self, name, kind):
        found = next(each for each in self.statuses[name]["conditions"] if each["type"] == kind)
        return found["status"], found["reason"]

    def metrics(self):
        registry = CollectorRegistry()
        registry.register(OperatorMetrics(self.loop, Calls(*[Counter(success=1)] * 3)))
        return metrics_page(self.loop, registry).decode()
