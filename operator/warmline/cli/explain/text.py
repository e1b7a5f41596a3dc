"""An explanation for a terminal, the answer first; and what is new in one, for a watch."""

import textwrap
from collections.abc import Sequence

from warmline.api.duration import format_duration
from warmline.api.spec import Mode
from warmline.cli.explain.learned import Row, cold_start_rows, learned_rows
from warmline.cli.text import printable
from warmline.controller.report.status import age_s
from warmline.tools.explain.explanation import Explanation
from warmline.tools.explain.problems import Problem
from warmline.tools.explain.steps import Step
from warmline.wording import format_count, format_time

_WIDTH = 120
_ADDED = ("other models", "headroom", "sick pods")


def as_text(told: Explanation) -> str:
    start = told.status.cold_start
    sections = [
        "\n".join(map(printable, _answer(told))),
        _section("Needs attention", [row for each in told.problems for row in _problem_rows(each, told.now_s)]),
        _section("The count", [(each.name, f"{_replicas(each):>6}  {each.detail}") for each in told.steps], 8),
        _section("Learned", learned_rows(told)),
        _section("Cold start", cold_start_rows(told, start) if start else []),
        _section("Recently", [(_ago(each.time, told.now_s), each.message) for each in reversed(told.recent)]),
    ]
    return "\n\n".join(filter(None, sections))


def as_news(told: Explanation, before: Explanation) -> str:
    """Empty if nothing has changed."""
    last, now = told.status.last_decision, format_time(told.now_s)
    lines = []
    if told.spec and before.spec and told.spec.mode is not before.spec.mode:
        lines.append(f"{now}  The mode is now {told.spec.mode.value}")
    # Those made while the connection was down.
    missed = [each for each in told.recent if each not in before.recent and last and each.time != last.time]
    lines += [f"{each.time}  {each.reason}: {each.message}" for each in missed]
    if last and (last, told.status.ready_replicas) != (before.status.last_decision, before.status.ready_replicas):
        ready = "" if told.status.ready_replicas is None else f" ({told.status.ready_replicas} Ready)"
        lines.append(f"{last.time}  {last.reason}: {last.message}{ready}")
    had, has = ({each.reason: each for each in one.problems} for one in (before, told))
    for reason, each in has.items():
        if reason not in had:
            lines.append(f"{now}  ! {reason}: {each.message}{f'; {each.fix}' if each.fix else ''}")
    lines += (f"{now}  {reason} is over" for reason in had if reason not in has)
    return "\n".join(map(printable, lines))


def _answer(told: Explanation) -> list[str]:
    status, last = told.status, told.status.last_decision
    mode = f", {told.spec.mode.value}" if told.spec else ""
    subject = f"Policy {told.namespace}/{told.name}{mode}"
    if last is None:
        wait = "" if told.problems else " The first comes within a tick, 15s by default."
        return [f"{told.target or told.name} has no decision yet.{wait}", f"{subject}."]
    stale = "" if told.freshness == "current" else "OUT OF DATE: "
    ready = "" if status.ready_replicas is None else f" {status.ready_replicas} Ready."
    return [
        f"{stale}{told.target or told.name} {_verdict(told)}: {last.reason}",
        *textwrap.wrap(
            printable(last.message), _WIDTH, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False
        ),
        f"{subject}.{ready} Status from {_ago(last.time, told.now_s)} ({last.time}).",
    ]


def _verdict(told: Explanation) -> str:
    status = told.status
    current, desired, last = status.current_replicas, status.desired_replicas, status.last_decision
    if current is None or desired is None or last is None:
        return "is left as it is, since no decision can be made"
    replicas = format_count(desired, "replica")
    if status.gpus and status.gpus.per_replica not in (0, 1) and desired:
        replicas += f" ({format_count(status.gpus.desired, 'GPU')})"
    if desired == current:
        is_shadow = told.spec and told.spec.mode is Mode.SHADOW and told.freshness != "earlier_spec"
        return f"{'would stay' if is_shadow else 'stays'} at {replicas}"
    if status.published_replicas is not None:
        return f"has {current}, and its follower is to set {replicas}"
    # By the message, since the spec may have changed after it.
    if last.message.startswith("Scaled"):
        return f"went from {current} to {replicas}"
    if last.message.startswith("Could not"):
        return f"could not be scaled from {current} to {replicas}"
    return f"has {current}, and would go to {replicas}"


def _problem_rows(problem: Problem, now_s: float) -> list[Row]:
    since = f" (for {_ago(problem.since, now_s).removesuffix(' ago')})" if problem.since else ""
    return [(problem.reason, f"{problem.message}{since}"), *([("", f"To do: {problem.fix}")] if problem.fix else [])]


def _replicas(step: Step) -> str:
    if step.replicas is None:
        return "?"
    number = f"{step.replicas}   " if isinstance(step.replicas, int) else f"{step.replicas:.2f}"
    return f"+{number}" if step.name in _ADDED else number


def _ago(time: str, now_s: float) -> str:
    age = age_s(time, now_s)
    if age is None:
        return time
    if age >= 2 * 86_400:
        return f"{age // 86_400:.0f} days ago"
    return f"{format_duration(age // 60 * 60 if age >= 600 else round(age))} ago"


def _section(title: str, rows: Sequence[Row], hang: int = 0) -> str:
    if not rows:
        return ""
    width = max(10, *(len(label) for label, _ in rows))
    wrapper = textwrap.TextWrapper(_WIDTH, subsequent_indent=" " * (width + 4 + hang), break_on_hyphens=False)
    return "\n".join([title, *(wrapper.fill(printable(f"  {label:<{width}}  {text}")) for label, text in rows)])
