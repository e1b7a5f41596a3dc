"""The real decision, through the real reporter, as `warmline explain` reads it back."""

import json
from types import SimpleNamespace

from tests.core.builders import TICK_S
from warmline.api.reasons import ConditionType
from warmline.api.status import Status
from warmline.controller.index import Index
from warmline.controller.outcome import Decided
from warmline.controller.policy import Policy, read_policy
from warmline.controller.report.reporter import Reporter
from warmline.controller.report.slo import SloWatch
from warmline.kube.client import PolicyRef
from warmline.tools.explain.answer import answer_of
from warmline.tools.explain.explanation import Explanation
from warmline.tools.report.text import as_text


class Told:
    """Reports each decision that the story goes on to make."""

    def __init__(self, story):
        self.story, self.status, self.events, self.writes, self.findings, self.generation = story, {}, [], 0, {}, 1
        self._policy = Policy(PolicyRef("shop", "detector", "u"), 1, story.spec, Status())
        self._reporter = Reporter(self._policy, self, Index(lambda: story.now_s), TICK_S)
        self._slo = SloWatch()
        self._see, story.see = story.see, self._see_and_report

    def _see_and_report(self, *arguments):
        decision = self._see(*arguments)
        scaled = self.story.spec.mode == "Active" and decision.desired_replicas != decision.current_replicas
        met = self._slo.note(self.story.spec, decision, self.story.now_s)
        self.report(Decided(decision, scaled, findings={ConditionType.SLO_MET: met, **self.findings}))
        return decision

    def report(self, outcome):
        self._reporter.report(self._policy, outcome, self.story.now_s)
        self._reporter.send(SimpleNamespace(state=self.story.state, save=lambda _: None, set_aside=None))

    def patch_status(self, _, version, status):
        self.status, self.writes = {key: value for key, value in status.items() if value is not None}, self.writes + 1
        return version

    def post_event(self, _, *, reason, message, timestamp, warning):
        event = {"lastTimestamp": timestamp, "reason": reason, "message": message, "source": {"component": "warmline"}}
        self.events.append(event)

    def policy(self, name="detector"):
        metadata = {"namespace": "shop", "name": name, "uid": "u", "generation": self.generation}
        metadata["creationTimestamp"] = "1970-01-01T00:00:00Z"
        spec = self.story.spec.model_dump(mode="json", exclude_none=True)
        return read_policy({"metadata": metadata, "spec": spec, "status": self.status})

    def explanation(self, later_s=0.0):
        return Explanation(self.policy(), self.events, self.story.now_s + later_s)

    def text(self, later_s=0.0, width=1000):
        return as_text(answer_of(self.explanation(later_s)), width)

    def figures(self, later_s=0.0):
        return json.loads(json.dumps(answer_of(self.explanation(later_s)).figures, allow_nan=False))

    def steps(self):
        return {step["name"]: (step["replicas"], step["detail"]) for step in self.figures()["steps"]}
