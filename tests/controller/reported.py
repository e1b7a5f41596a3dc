"""One policy's reporter, fed with decisions that a test makes up, and what it sends and serves."""

from dataclasses import replace
from types import SimpleNamespace

from prometheus_client.parser import text_string_to_metric_families

from tests.core.builders import TICK_S, Story
from warmline.api.status import Status
from warmline.controller.index import Index
from warmline.controller.metrics.policy_series import policy_series
from warmline.controller.outcome import Decided
from warmline.controller.policy import Policy
from warmline.controller.report.reporter import Reporter
from warmline.controller.report.slo import SloWatch
from warmline.controller.tick.workers import Worker
from warmline.kube.client import PolicyRef


class Reported:
    def __init__(self, **fields):
        story = Story(4, **fields)
        self.steady = story.run(1, 52)[0]
        self.now_s, self.writes, self.status, self.events = 0.0, 0, {}, []
        self.policy = Policy(PolicyRef("ml", "p", "u"), 1, story.spec, Status())
        self.reporter = Reporter(self.policy, self, Index(lambda: self.now_s), TICK_S)

    def patch_status(self, _, version, status):
        self.writes, self.status = self.writes + 1, status
        return version

    def post_event(self, _, **event):
        self.events.append(event)

    def of(self, outcome):
        """Returns the new events, as (warning, reason)."""
        self.now_s += TICK_S
        before = len(self.events)
        self.reporter.report(self.policy, outcome, self.now_s)
        self.reporter.send(None)
        return [(event["warning"], event["reason"]) for event in self.events[before:]]

    def tick(self, findings=None, held_gpus=None, **fields):
        decision = replace(self.steady, **fields)
        scaled = decision.desired_replicas != decision.current_replicas
        return self.of(Decided(decision, scaled, findings=findings or {}, held_gpus=held_gpus))

    def condition(self, kind):
        found = [(each["status"], each["reason"]) for each in self.status["conditions"] if each["type"] == kind]
        return found[0] if found else None

    def message(self, kind):
        return next(each["message"] for each in self.status["conditions"] if each["type"] == kind)

    def metric(self, name, **labels):
        worker = Worker(SimpleNamespace(learning=None, slo=SloWatch()), 0, self.reporter)
        families = text_string_to_metric_families(policy_series({self.policy.ref: worker}))
        wanted = f"warmline_{name}", {"namespace": "ml", "policy": "p", **labels}
        return next((sample.value for each in families for sample in each.samples if sample[:2] == wanted), None)
