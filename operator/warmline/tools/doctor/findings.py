"""The checks' names, the ways in which one ends, and how they are shown."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace

from warmline.kube.transport import KubeError
from warmline.tools.report.answer import Answer, Section
from warmline.tools.validate.check import Check, Verdict, by_subject, conclusion, verdict_line
from warmline.wording import listed

# With more policies than this, their passes are counted and not listed.
_MOST_IN_FULL = 3
EXPECTED = {
    "crds": "both CRDs, no older than the operator",
    "rights": "the rights that the operator needs",
    "operator": "one operator, with a Ready pod that leads",
    "prometheus": "answers to the operator's queries",
    "status": "a current report from the operator, with no fault of its own",
    "owner": "the target that its owner has for scaling, and an owner that leaves the count",
    "target": "a workload with Ready pods, or at zero",
    "gateway": "the gateway has series for the service",
    "scrape": "series from each Ready pod, under the operator's labels",
    "model": "the policy's models among those that the pods report",
    "series": "each series that the decision needs",
    "interval": "a scrape every 60s or sooner",
    "gpus": "GPU activity that joins to the pods, if there is any",
    "slo": "an SLO that is met, and that a replica is fast enough for",
    "gauge": "the published count in Prometheus",
    "follower": "one HPA or ScaledObject, set to follow the published count exactly",
    "followed": "a count that follows the published one",
    "wake": "a way back from zero",
    "probes": "a readiness probe, a preStop pause and time to finish",
    "autoscalers": "no other writer of an Active policy's replicas",
}


def split_cause_and_fix(message: str) -> tuple[str, str]:
    """The operator's messages give the cause first. It ends at the first semicolon or the end of a sentence."""
    cause, *fix = re.split(r"; |\. (?=[A-Z])", message, maxsplit=1)
    return cause, "".join(fix)


@dataclass(frozen=True, slots=True)
class Subject:
    text: str

    def ok(self, name: str, measured: str) -> Check:
        return Check(name, self.text, measured, EXPECTED[name], Verdict.OK)

    def fault(self, name: str, measured: str, fix: str) -> Check:
        return Check(name, self.text, measured, EXPECTED[name], Verdict.FAULT, fix)

    def told(self, name: str, message: str) -> Check:
        """A fault in the operator's words, which give the cause and then the fix."""
        cause, fix = split_cause_and_fix(message)
        return self.fault(name, cause, fix or "see the operator's log")

    def unknown(self, name: str, why: str, fix: str | None = None) -> Check:
        return Check(name, self.text, why, EXPECTED[name], Verdict.UNKNOWN, fix)

    def refused(self, name: str, asking: str, error: KubeError) -> Check:
        return self.unknown(name, f"you may not {asking}" if error.status == 403 else f"cannot {asking}: {error}")


def first_fault(*checks: Check) -> Check | None:
    return next((check for check in checks if check.verdict is Verdict.FAULT), None)


def waits_for(fault: Check) -> str:
    return f"not checked until the fault in {fault.name} is fixed"


def answer_of(checks: Sequence[Check], namespace: str | None, kubectl_flags: Sequence[str] = ()) -> Answer:
    """With `kubectl_flags`, a fix's command acts on the cluster that was checked, which may not be the current one."""
    kubectl = shlex.join(["kubectl", *kubectl_flags])
    checks = [replace(each, cause=each.cause and each.cause.replace("`kubectl ", f"`{kubectl} ")) for each in checks]
    verdicts: dict[str, list[Verdict]] = {}
    for check in checks:
        verdicts.setdefault(check.subject, []).append(check.verdict)
    policies = {subject for subject in verdicts if subject.startswith("policy ")}
    counted = policies if len(policies) > _MOST_IN_FULL else set()
    shown = [_as_shown(each) for each in checks if each.subject not in counted or each.verdict is not Verdict.OK]
    tables, sections = {section.title: section for section in by_subject(shown)}, []
    for subject, own in verdicts.items():
        title = f"{subject}: {own.count(Verdict.OK)} of {len(own)} checks ok" if subject in counted else subject
        sections.append(replace(tables[subject], title=title) if subject in tables else Section("", [title]))
    if not policies and len(checks) > 1:
        scope = f"namespace {namespace}" if namespace else "the cluster"
        sections.append(Section("", [f"There is no policy in {scope}, so no workload was checked."]))
    at_fault = sorted(each.removeprefix("policy ") for each in policies if Verdict.FAULT in verdicts[each])
    if at_fault and len(policies) > 1:
        sections.append(Section("", [f"Policies with a fault: {listed(at_fault)}"]))
    verdict = verdict_line(checks, (check.name for check in checks if check.verdict is Verdict.FAULT))
    figures = conclusion(checks, {}).figures
    passed = {check.name for check in checks if check.verdict is Verdict.OK}
    if figures["verdict"] is Verdict.OK and not passed & {"operator", "status"}:
        verdict = "Verdict: unknown, as nothing shows that the operator is running"
        figures = {**figures, "verdict": Verdict.UNKNOWN}
    return Answer("", sections, figures, [verdict])


def _as_shown(check: Check) -> Check:
    """What a check expects is the same in every cluster, so only the JSON has it."""
    lead = "Fix: " if check.verdict is Verdict.FAULT else "To check it: "
    return replace(check, expected="", cause=check.cause and lead + check.cause)
