"""What `warmline explain` says: the whole explanation, and for a watch, what is new in it."""

from dataclasses import asdict
from typing import Any

from warmline.api.duration import format_duration
from warmline.api.spec import Mode
from warmline.controller.report.glance import describe_savings
from warmline.controller.report.status import status_age_s
from warmline.tools.explain.explanation import Explanation, Problem, seconds_of
from warmline.tools.explain.learned import Row, cold_start_rows, learned_rows
from warmline.tools.explain.steps import Step
from warmline.tools.report.answer import Answer, Section
from warmline.wording import age_s, format_count, format_time, printable

_ADDED = ("other models", "headroom", "sick pods")
_FROM_STATUS = ["current_replicas", "ready_replicas", "desired_replicas", "published_replicas", "gpus"]
_FROM_STATUS += ["capacity", "cold_start", "slo", "activator"]
_DURATIONS = {"alpha", "beta", "least_time_per_output_token", "target", "duration", "lead_time", "demand_history"}
_DURATIONS |= {"node", "image", "model_load", "follower_delay", "mean_wait", "longest_wait"}


def answer_of(told: Explanation) -> Answer:
    (headline, lines), start, savings = _lead(told), told.status.cold_start, told.savings
    sections = [
        Section("", lines),
        Section("Needs attention", facts=[row for each in told.problems for row in _problem_rows(each, told.now_s)]),
        Section(
            "Replica count",
            table=[(each.name, _replicas(each), each.detail) for each in told.steps],
            word_columns=(0, 2),
        ),
        Section("Learned", facts=learned_rows(told)),
        Section("Cold start", facts=cold_start_rows(told, start) if start else []),
        Section("GPU-hours", [describe_savings(savings)] if savings and savings.baseline_gpu_hours else []),
        Section(
            "Recent changes", facts=[(_ago(each.time, told.now_s), each.message) for each in reversed(told.recent)]
        ),
    ]
    return Answer(headline, sections, _figures(told))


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


def _lead(told: Explanation) -> tuple[str, list[str]]:
    """The headline, and the lines under it."""
    status, last = told.status, told.status.last_decision
    subject = f"Policy {told.namespace}/{told.name}" + (f", {told.spec.mode.value}" if told.spec else "")
    if last is None:
        wait = "" if told.problems else " The first usually comes within 15s."
        return f"{told.target or told.name} has no decision yet.{wait}", [f"{subject}."]
    stale = "" if told.freshness == "current" else "OUT OF DATE: "
    ready = "" if status.ready_replicas is None else f" {status.ready_replicas} Ready."
    return f"{stale}{told.target or told.name} {_verdict(told)}: {last.reason}", [
        last.message,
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
        return f"has {current}, and the HPA or KEDA should now set {replicas}"
    # By the message, since the spec may have changed after it.
    if last.message.startswith("Scaled"):
        return f"went from {current} to {replicas}"
    if last.message.startswith("Could not"):
        return f"could not be scaled from {current} to {replicas}"
    return f"has {current}, and would go to {replicas}"


def _problem_rows(problem: Problem, now_s: float) -> list[Row]:
    since = f". This began {_ago(problem.since, now_s)}." if problem.since else ""
    return [(problem.reason, f"{problem.message}{since}"), *([("", f"To do: {problem.fix}")] if problem.fix else [])]


def _replicas(step: Step) -> str:
    if step.replicas is None:
        return "?"
    number = str(step.replicas) if isinstance(step.replicas, int) else f"{step.replicas:.2f}"
    return f"+{number}" if step.name in _ADDED else number


def _ago(time: str, now_s: float) -> str:
    age = age_s(time, now_s)
    if age is None:
        return time
    if age >= 2 * 86_400:
        return f"{age // 86_400:.0f} days ago"
    return f"{format_duration(age // 60 * 60 if age >= 600 else round(age))} ago"


def _figures(told: Explanation) -> dict[str, Any]:
    status = _with_units(told.status.model_dump(mode="json", by_alias=False))
    age = status_age_s(told.status, told.now_s)
    return {
        "namespace": told.namespace,
        "name": told.name,
        "workload": told.target,
        "mode": told.spec.mode.value if told.spec else None,
        "freshness": told.freshness,
        "age_s": None if age is None else round(max(0.0, age)),
        "decision": status["last_decision"],
        "steps": list(map(asdict, told.steps)),
        **{key: status[key] for key in _FROM_STATUS},
        "savings": told.savings and told.savings.model_dump(mode="json", by_alias=False),
        "problems": list(map(asdict, told.problems)),
        "recent": list(map(asdict, told.recent)),
    }


def _with_units(value: Any) -> Any:
    """Keys as every command has them: durations in seconds, as in lead_time_s, and rates as in items_per_s."""
    if isinstance(value, list):
        return list(map(_with_units, value))
    if not isinstance(value, dict):
        return value
    durations = {f"{key}_s": value[key] and seconds_of(value[key]) for key in value if key in _DURATIONS}
    others = {key: each for key, each in value.items() if key not in _DURATIONS}
    return durations | {key.replace("_per_second", "_per_s"): _with_units(each) for key, each in others.items()}
