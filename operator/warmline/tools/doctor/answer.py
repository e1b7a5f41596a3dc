"""What `warmline doctor` says: the checks by subject, with a fix for each fault."""

import shlex
from collections.abc import Sequence
from dataclasses import replace

from warmline.tools.report.answer import Answer, Section
from warmline.tools.validate.check import Check, Verdict, by_subject, conclusion, verdict_line

# With more policies than this, their passes are counted and not listed.
_MOST_IN_FULL = 3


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
    verdict = verdict_line(checks, (check.name for check in checks if check.verdict is Verdict.FAULT))
    return Answer("", sections, conclusion(checks, {}).figures, [verdict])


def _as_shown(check: Check) -> Check:
    """What a check expects is the same in every cluster, so only the JSON has it."""
    lead = "Fix: " if check.verdict is Verdict.FAULT else "To check it: "
    return replace(check, expected="", cause=check.cause and lead + check.cause)
