"""`warmline doctor`'s checks as text, by subject."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from warmline.cli.text import printable
from warmline.cli.validate.checks import fitted, last_line
from warmline.tools.validate.check import Check, Verdict

_INDENT = " " * 24
# With more policies than this, their passes are left out.
_MOST_IN_FULL = 3


def as_text(checks: Sequence[Check], scope: str) -> str:
    subjects = {subject: list(own) for subject, own in groupby(checks, lambda check: check.subject)}
    policies = [subject for subject in subjects if subject.startswith("policy ")]
    lines = []
    for subject, own in subjects.items():
        is_brief = len(policies) > _MOST_IN_FULL and subject in policies
        shown = [check for check in own if not is_brief or check.verdict is not Verdict.OK]
        lines += [
            f"{subject}: {len(own) - len(shown)} of {len(own)} checks ok" if is_brief else subject,
            *(fitted(printable(line), _INDENT) for line in _lines(shown)),
        ]
    if not policies and len(checks) > 1:
        lines.append(f"There is no policy in {scope}, so no workload was checked.")
    return "\n".join([*lines, "", last_line(checks, lambda check: check.name)])


def _lines(checks: Sequence[Check]) -> Iterator[str]:
    """Checks that end alike, as those that wait for one fault do, share a line."""
    for (verdict, measured, fix), alike in groupby(checks, lambda check: (check.verdict, check.measured, check.cause)):
        word, names = verdict.upper() if verdict is Verdict.FAULT else verdict, [check.name for check in alike]
        yield f"  {word:<9}{', '.join(names) + (':' if names[1:] else ''):<12} {measured}"
        if fix:
            yield f"{_INDENT}{'Fix: ' if verdict is Verdict.FAULT else 'To check it: '}{fix}"
