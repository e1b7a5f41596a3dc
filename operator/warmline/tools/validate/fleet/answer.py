"""What `warmline validate fleet` says: a table of the replicas, and the checks."""

from collections.abc import Callable
from statistics import fmean
from typing import Any

from warmline.api.duration import format_duration
from warmline.tools.report.answer import Answer, Section
from warmline.tools.validate.check import conclusion
from warmline.tools.validate.fleet.evidence import Member
from warmline.tools.validate.fleet.judge import Judgement
from warmline.tools.validate.fleet.presence import failed_share
from warmline.wording import format_number, format_time, significant

_STAGES = {"queue": "queue_s", "input": "input_s", "compute": "compute_s", "output": "output_s", "rest": "rest_s"}


def answer_of(judgement: Judgement, namespace: str, notes: list[str]) -> Answer:
    evidence, delivery = judgement.evidence, judgement.delivery
    window, replicas = evidence.window, [_replica(judgement, member) for member in evidence.members]
    figures = {
        "workload": evidence.name,
        "namespace": namespace,
        "server_type": window.server.type,
        "model": window.server.model,
        "start": format_time(window.start_s),
        "end": format_time(window.end_s),
        "wanted_replicas": evidence.wanted_replicas,
        "effective_replicas": significant(delivery.worth if delivery else None),
        "max_items_per_s": significant(delivery.items_per_s if delivery else None),
        "expected_max_items_per_s": significant(delivery.expected_items_per_s if delivery else None),
        "replicas": replicas,
        "notes": notes,
    }
    ready = sum(member.pod.is_ready for member in evidence.members)
    count = f"{ready} scraped" if evidence.wanted_replicas is None else f"{ready} of {evidence.wanted_replicas} Ready"
    period = f"{format_duration(window.end_s - window.start_s)} to {format_time(window.end_s)}"
    sections = [Section("", [f"Model {window.server.model}, over the {period}."])]
    sections.append(_table("replica", [(_label(each), each) for each in replicas], window.server.generates_tokens))
    if steps := [(f"{each['name']} {step}", own) for each in replicas for step, own in each["steps"].items()]:
        sections.append(_table("step", steps, False))
    return conclusion(
        judgement.checks, figures, [*sections, Section("", notes)], f"{evidence.name} in {namespace}: {count}"
    )


def _replica(judgement: Judgement, member: Member) -> dict[str, Any]:
    evidence, speeds, name = judgement.evidence, judgement.speeds, member.name
    server, activities = evidence.window.server, judgement.gpus[name].activities
    total, working = member.total(server.model), member.total(evidence.model)
    pace = member.paces.get(evidence.model) if server.generates_tokens else None
    per_s = significant(total.items_per_s) if total.duration_s else None
    by_profile, by_siblings = speeds.by_profile.get(name), speeds.by_siblings.get(name)
    steps = {}
    for step, stages in member.step_stages.items():
        own = member.total(step)
        steps[step] = {"mean_batch": significant(own.items_per_batch) if own.batches else None, **stages.model_dump()}
    return {
        "name": name,
        "node": member.node,
        "state": member.state,
        "items_per_s": None if server.generates_tokens else per_s,
        "tokens_per_s": per_s if server.generates_tokens else None,
        "load_vs_even": significant(judgement.shares[name].share) if name in judgement.shares else None,
        "mean_batch": significant(working.items_per_batch if working.batches else pace.line.batch if pace else None),
        "time_per_output_token_s": significant(pace.line.compute_s if pace else None),
        "speed_vs_profile": significant(1 / by_profile.likely) if by_profile else None,
        "speed_vs_siblings": significant(1 / by_siblings[0].likely) if by_siblings else None,
        **member.stages.model_dump(),
        "steps": steps,
        "failed_share": significant(failed_share(evidence, member)),
        "engine_activity": significant(fmean(activities)) if activities else None,
    }


def _label(replica: dict[str, Any]) -> str:
    state = "" if replica["state"] == "measured" else f" ({replica['state'].replace('_', ' ')})"
    return f"{replica['name']}{state}"


def _table(title: str, rows: list[tuple[str, dict[str, Any]]], counts_tokens: bool) -> Section:
    """A column that no row has is left out."""
    percent = "{:.0%}".format
    wanted: list[tuple[str, str, Callable[[float], str]]] = [
        ("items/s", "items_per_s", format_number),
        ("tokens/s", "tokens_per_s", format_number),
        ("running" if counts_tokens else "batch", "mean_batch", "{:.1f}".format),
        ("per token", "time_per_output_token_s", format_duration),
        *((heading, key, format_duration) for heading, key in _STAGES.items()),
        ("GPU", "engine_activity", percent),
        ("vs profile", "speed_vs_profile", percent),
        ("vs siblings", "speed_vs_siblings", percent),
    ]
    shown = [column for column in wanted if any(row.get(column[1]) is not None for _, row in rows)]
    cells = [[label, *("-" if row[key] is None else show(row[key]) for _, key, show in shown)] for label, row in rows]
    return Section("", table=[[title, *(heading for heading, _, _ in shown)], *cells])
