"""What `warmline status` says: a row for each policy, what needs attention, and the GPU-hours saved."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from warmline.api.reasons import ConditionType, Reason
from warmline.api.status import SavingsStatus
from warmline.controller.policy import Policy
from warmline.controller.report.glance import BASELINES, compare_gpu_hours
from warmline.controller.report.status import status_age_s
from warmline.core.explain import figure
from warmline.tools.explain.explanation import Explanation
from warmline.tools.report.answer import MISSED, Answer, Section
from warmline.wording import format_count, format_share, format_time

Figures = dict[str, Any]

# Worst first, each with its word in the table.
_STATES = {"missed": MISSED, "stale": "STALE", "warning": "WARNING", "learning": "learning", "ok": "ok"}
_HEADER = ("POLICY", "MODE", "STATE", "READY", "GPUS", "LOAD", "IN SLO/TARGET", "BUDGET", "SAVED", "REASON")
_KEY = (
    "READY: Ready replicas / the replicas that Warmline wants. IN SLO: the share of requests that met the SLO "
    "(~ is an estimate). BUDGET: the error budget that is left. SAVED: GPU-hours; a minus is a cost."
)
_HOURS = ("gpu_hours", "baseline_gpu_hours", "saved_gpu_hours")


def answer_of(policies: Sequence[Policy], namespace: str | None, price: float | None, now_s: float) -> Answer:
    """Without a namespace, the policies are the whole cluster's. `price` is used in place of their own."""
    rows = sorted((_row(Explanation(each, (), now_s), price) for each in policies), key=_worst_first)
    totals = _totals(rows)
    figures = {"time": format_time(now_s), "namespace": namespace, "policies": rows, "totals": totals}
    where = f"namespace {namespace}" if namespace else "the cluster"
    if not rows:
        other = ", or add -A to see every namespace" if namespace else ""
        return Answer(f"There is no policy in {where}. Run warmline init to write some{other}.", (), figures)
    names = [each["name"] if namespace else f"{each['namespace']}/{each['name']}" for each in rows]
    named = list(zip(names, rows, strict=True))
    replicas = _ready(totals["ready_replicas"], totals["desired_replicas"])
    total = ["TOTAL", "", "", replicas, _shown(totals["gpus"], ",g"), *[""] * 5]
    sections = [
        Section("", table=[_HEADER, *(_cells(*each) for each in named), total], word_columns=(0, 1, 2, 9)),
        Section("Needs attention", facts=list(_problems(named))),
        Section("Learning", facts=[(name, each["waiting_for"]) for name, each in named if each["waiting_for"]]),
        Section("GPU-hours", facts=[_savings(each) for each in totals["savings"]]),
    ]
    return Answer(f"{_policies(len(rows))} in {where}: {_summary(totals)}.", sections, figures, [_KEY])


def _row(told: Explanation, price: float | None) -> Figures:
    status, last, slo = told.status, told.status.last_decision, told.status.slo
    met, age_s = told.condition(ConditionType.SLO_MET), status_age_s(status, told.now_s)
    waiting_for = None if told.freshness == "stale" else _waiting_for(told)
    is_true = {
        # The operator's last word on the SLO may no longer hold.
        "stale": told.freshness == "stale" or (last is None and bool(told.problems)),
        "missed": met is not None and met.status == "False",
        "warning": bool(told.problems),
        "learning": waiting_for is not None,
    }
    savings = told.savings
    return {
        "namespace": told.namespace,
        "name": told.name,
        "workload": told.target,
        "mode": told.spec.mode.value if told.spec else None,
        "state": next((state for state, holds in is_true.items() if holds), "ok"),
        "freshness": told.freshness,
        "age_s": None if age_s is None else round(max(0.0, age_s)),
        "current_replicas": status.current_replicas,
        "ready_replicas": status.ready_replicas,
        "desired_replicas": status.desired_replicas,
        "gpus": status.gpus and status.gpus.current,
        "load": last and last.demand_items_per_second,
        "load_unit": told.unit,
        "attainment_percent": slo and slo.attainment_percent,
        "attainment_is_estimate": bool(slo and slo.estimated),
        "target_percent": told.spec and told.spec.slo.percentile,
        "error_budget_left_percent": slo and slo.error_budget_left_percent,
        "slo_miss_cause": met.reason if met and met.status == "False" else None,
        "reason": last and last.reason,
        "waiting_for": waiting_for,
        "problems": list(map(asdict, told.problems)),
        "savings": savings and _own_savings(savings, savings.gpu_price if price is None else price),
    }


def _waiting_for(told: Explanation) -> str | None:
    last = told.status.last_decision
    if last is None:
        return None if told.problems else "Waiting for the operator's first decision, which takes a few seconds"
    if last.reason in (Reason.LEARNING, Reason.LOADING_HISTORY):
        return last.message
    # Another reason, such as the minimum, can set the count while the policy still learns.
    waits = (each.message for each in told.status.conditions if each.reason in (Reason.LEARNING, "CapacityUnknown"))
    return next(waits, None)


def _own_savings(savings: SavingsStatus, price: float | None) -> Figures:
    money = None if price is None else round(price * savings.saved_gpu_hours, 2)
    kept = {name: getattr(savings, name) for name in ("baseline", "since", "until", *_HOURS)}
    return kept | {"gpu_price": price, "saved_money": money}


def _worst_first(row: Figures) -> tuple[object, ...]:
    left = row["error_budget_left_percent"]
    return list(_STATES).index(row["state"]), 100 if left is None else left, row["namespace"], row["name"]


def _totals(rows: Sequence[Figures]) -> Figures:
    counts = ("current_replicas", "ready_replicas", "desired_replicas", "gpus")
    totals: Figures = {"policies": len(rows), **{name: _sum(rows, name) for name in counts}, "savings": []}
    totals |= {state: sum(each["state"] == state for each in rows) for state in _STATES}
    # What Shadow would have saved is never added to what was saved.
    for baseline in BASELINES:
        if group := [each["savings"] for each in rows if each["savings"] and each["savings"]["baseline"] == baseline]:
            priced = sum(each["saved_money"] is not None for each in group)
            about = {"baseline": baseline, "since": min(each["since"] for each in group), "policies": len(group)}
            sums = {name: _sum(group, name) for name in (*_HOURS, "saved_money")}
            totals["savings"].append(about | sums | {"priced_policies": priced})
    return totals


def _sum(rows: Sequence[Figures], name: str) -> float | None:
    known = [each[name] for each in rows if each[name] is not None]
    return round(sum(known), 6) if known else None


def _summary(totals: Figures) -> str:
    words = {
        "missed": "missing the SLO",
        "stale": "with no recent status",
        "warning": "with a warning",
        "learning": "still learning",
        "ok": "ok",
    }
    return ", ".join(f"{totals[state]:,} {text}" for state, text in words.items() if totals[state])


def _cells(name: str, row: Figures) -> list[str]:
    attained, age_s = row["attainment_percent"], row["age_s"]
    share = "-" if attained is None else "~" * row["attainment_is_estimate"] + format_share(attained / 100)
    is_old = row["state"] == "stale" and age_s is not None
    return [
        name,
        row["mode"] or "-",
        _STATES[row["state"]],
        _ready(row["ready_replicas"], row["desired_replicas"]),
        _shown(row["gpus"], ",g"),
        "-" if row["load"] is None else f"{figure(row['load'])} {row['load_unit']}",
        f"{share} / {_shown(row['target_percent'], 'g', '%')}",
        _shown(row["error_budget_left_percent"], ",.0f", "%"),
        _shown(row["savings"] and row["savings"]["saved_gpu_hours"], "z,.2f"),
        f"({age_s // 60:,} min old)" if is_old else row["reason"] or "-",
    ]


def _ready(ready: int | None, desired: int | None) -> str:
    return f"{_shown(ready, ',')}/{_shown(desired, ',')}"


def _shown(value: float | None, form: str, unit: str = "") -> str:
    return "-" if value is None else f"{value:{form}}{unit}"


def _problems(named: Sequence[tuple[str, Figures]]) -> Iterator[tuple[str, str]]:
    # An operator that stops leaves all of its policies stale, so that is said once.
    if stale := [row for _, row in named if row["state"] == "stale"]:
        yield (
            "STALE",
            f"No operator has updated {_policies(len(stale))} recently, so the figures may be wrong, and Warmline may "
            f"not be scaling. Run warmline doctor -n {stale[0]['namespace']}",
        )
    for name, row in named:
        for place, each in enumerate(() if row["state"] == "stale" else row["problems"]):
            fix = f". To do: {each['fix']}" if each["fix"] else ""
            yield "" if place else name, f"{each['reason']}: {each['message']}{fix}"


def _savings(total: Figures) -> tuple[str, str]:
    is_shadow, money = total["baseline"] == "WhatRan", total["saved_money"]
    together = SavingsStatus(until=total["since"], **{name: total[name] for name in ("baseline", "since", *_HOURS)})
    text = compare_gpu_hours(_policies(total["policies"]), together)[0] + "."
    if money is not None:
        priced = total["priced_policies"]
        part = "" if priced == total["policies"] else f", for the {_policies(priced)} with a price"
        text += f" In money, at your GPU price{part}: a {'cost' if money < 0 else 'saving'} of {abs(money):,.2f}."
    return "Shadow" if is_shadow else "Active", text


def _policies(count: int) -> str:
    return format_count(count, "policy").replace("policys", "policies")
