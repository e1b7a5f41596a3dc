"""Turns one finding for each replica into a few lines: each fault by itself, and the rest together."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from warmline.tools.validate.check import Check, Verdict
from warmline.wording import listed

_MOST_NAMES = 3


class Finding(NamedTuple):
    check: Check
    # Of those with one verdict, the greatest speaks for all.
    weight: float = 0.0


def summarise(findings: Sequence[Finding]) -> list[Check]:
    checks = [check for check, _ in findings if check.verdict is Verdict.FAULT]
    groups: defaultdict[tuple[Verdict, str | None], list[Finding]] = defaultdict(list)
    for finding in findings:
        if finding.check.verdict is not Verdict.FAULT:
            groups[finding.check.verdict, finding.check.cause].append(finding)
    for (verdict, _), group in groups.items():
        check = max(group, key=lambda finding: finding.weight).check
        if len(group) > 1:
            is_alike = len({each.check.measured for each in group}) == 1
            subject = listed((each.check.subject for each in group), _MOST_NAMES)
            if verdict is Verdict.OK or len(group) == len(findings):
                subject = f"{len(group)} replicas"
            check = replace(check, subject=subject, measured=("" if is_alike else "at worst ") + check.measured)
        checks.append(check)
    return checks
