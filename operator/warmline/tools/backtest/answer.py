"""A backtest in words and as JSON: the answer and its cost first, and then how far to trust it."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from warmline.api.duration import format_duration
from warmline.api.spec import Slo
from warmline.core.latency import targets_s
from warmline.kube.cluster import spell
from warmline.tools.backtest.backtest import Backtest, Outcome, Setup
from warmline.tools.backtest.charts import Charts
from warmline.tools.backtest.history import Basis
from warmline.tools.backtest.templates import Rollout
from warmline.tools.backtest.trust import Trust, judge
from warmline.tools.replay.cost import HOURS_A_MONTH, money
from warmline.tools.report.answer import Answer, Section
from warmline.tools.window import spell_length
from warmline.wording import format_count, format_minute, format_number, format_rate, format_share, format_time

_ADVICE = {
    "good": "The figures are a sound guide.",
    "fair": "Take the figures as rough, and confirm them in Shadow mode.",
    "poor": "Do not rely on Warmline's figures.",
}
_SOURCES = {
    "gateway": "the gateway's histogram",
    "histogram": "the pods' histogram",
    "summaries": "the pods' latency summaries, which give only a few quantiles",
    "means": "mean latencies, which hide the slowest requests",
    "nothing": "no series, so it is unknown",
}
_TO_NARROW = {"batches": "--model-config or --profile", "tokens": "--max-num-seqs", "latency": "A busier period"}
_WEEK_S = 7 * 86_400


def answer_of(backtest: Backtest, basis: Basis) -> Answer:
    trust = judge(backtest, is_cold_start_guessed=basis.cold_start.source in ("Guess", "Default"))
    charts, notes, subject = Charts(backtest), _notes(backtest, basis), basis.subject
    sections = [
        _comparison(backtest, trust, charts),
        *_rollouts(backtest.setup),
        _trust(backtest, trust, charts),
        Section("Demand and misses", charts=[charts.demand(), charts.misses()]),
        _basis(backtest.setup, basis),
    ]
    return Answer(
        _headline(backtest, trust),
        sections,
        _figures(backtest, trust, basis) | {"notes": notes},
        notes,
        cost=_cost(backtest, basis.flags.price, trust),
        title=f"Warmline backtest: {spell(subject.target)} in {subject.namespace}",
        aside=f"Trust: {trust.verdict}. {_ADVICE[trust.verdict]} Warmline is simulated on the recorded traffic.",
    )


def spell_range(values: Iterable[float], spell_one: Callable[[float], str]) -> str:
    ordered = sorted(values)
    return " to ".join(dict.fromkeys((spell_one(ordered[0]), spell_one(ordered[-1]))))


def spell_saving(savings: Sequence[float]) -> str:
    """As in "20% to 35% fewer"."""
    least, most = round(savings[0], 2), round(savings[-1], 2)
    if least < 0 < most:
        return f"{-least:.0%} more to {most:.0%} fewer"
    if least == most == 0:
        return "about as many"
    return f"{spell_range((abs(least), abs(most)), '{:.0%}'.format)} {'fewer' if most > 0 else 'more'}"


def _spell_slo(slo: Slo) -> str:
    times_s = {" to the first token": slo.time_to_first_token_s, " a token": slo.time_per_output_token_s}
    times_s[" in all" * any(times_s.values())] = slo.latency_s
    words = (format_duration(each_s) + of for of, each_s in times_s.items() if each_s)
    return f"{slo.percentile:g}% within {' and '.join(words)}"


def _verdict(outcomes: Sequence[Outcome], slo: Slo) -> str:
    """The SLO is met only if the low end of the range meets it."""
    holds = [share >= slo.percentile / 100 for each in outcomes for share in each.attainment_range]
    return "met" if all(holds) else "in doubt" if any(holds) else "MISSED"


def _hours(outcomes: Sequence[Outcome]) -> list[float]:
    """Rounded first, so that costs add up as printed."""
    return sorted(round(hours, 0 if hours >= 100 else 2) for each in outcomes for hours in each.gpu_hours_range)


def _headline(backtest: Backtest, trust: Trust) -> str:
    slo, span = backtest.setup.spec.slo, _spell_span(backtest.setup.record.length_s)
    saving = spell_saving(backtest.savings)
    used = f"used {saving} GPU-hours {'as' if saving.startswith('about') else 'than'} really ran"
    if "too_short" in trust.caveats:
        return f"A history of {span} is too short to judge by. In its replays, Warmline {used}."
    if trust.verdict == "poor":
        return f"The simulation fits these {span} too poorly to tell whether the SLO holds. In it, Warmline {used}."
    verdict = {"met": "held", "in doubt": "might have missed", "MISSED": "MISSED"}[_verdict(backtest.warmline, slo)]
    return f"Over {span}, Warmline would have {used}, and {verdict} the SLO of {_spell_slo(slo)}."


def _cost(backtest: Backtest, price: float | None, trust: Trust) -> str:
    if price is None:
        return "Give --price, the price of one GPU-hour, to see the cost."
    ran = round(_hours([backtest.recorded])[0] * price, 2)
    costs = [round(hours * price, 2) for hours in _hours(backtest.warmline)]
    digits = 0 if ran >= 1000 else 2
    ran, costs = round(ran, digits), [round(each, digits) for each in costs]

    def saved(times: float) -> str:
        least, most = times * (ran - costs[-1]), times * (ran - costs[0])
        if least < 0 < most:
            return f"from {money(-least)} more to {money(most)} less"
        return f"{spell_range((abs(least), abs(most)), money)} {'less' if least >= 0 else 'more'}"

    known_s = backtest.setup.record.is_known.sum() * backtest.setup.record.step_s
    is_typical = trust.verdict != "poor" and int(known_s) > 0.95 * _WEEK_S
    monthly = f", or {saved(HOURS_A_MONTH * 3600 / known_s)} in a month of such traffic" * is_typical
    condition = ", if freed GPUs are given back" * (costs[0] < ran)
    return (
        f"At {price:,.10g} a GPU-hour, what ran cost {money(ran)}, and Warmline would cost "
        f"{spell_range(costs, money)}. That is {saved(1)}{monthly}{condition}."
    )


def _comparison(backtest: Backtest, trust: Trust, charts: Charts) -> Section:
    setup, (least, most) = backtest.setup, backtest.recorded.attainment_range
    hours_a_replica = setup.record.is_known.sum() * setup.record.step_s / 3600 * setup.gpus_per_replica

    def row(name: str, outcomes: Sequence[Outcome], is_trusted: bool) -> list[str]:
        replicas = (hours / hours_a_replica for each in outcomes for hours in each.gpu_hours_range)
        return [
            name,
            spell_range(_hours(outcomes), lambda hours: f"{hours:,.{0 if hours >= 100 else 2}f}"),
            spell_range(replicas, "{:.1f}".format),
            spell_range((share for each in outcomes for share in each.attainment_range), format_share),
            _verdict(outcomes, setup.spec.slo) if is_trusted else "unknown",
        ]

    rows = [
        ["", "GPU-hours", "Mean replicas", "Attainment", "SLO"],
        row("What ran", [backtest.recorded], True),
        row("Warmline, simulated", backtest.warmline, trust.verdict != "poor"),
    ]
    sources = " and ".join(_SOURCES[source] for source in dict.fromkeys(backtest.sources.values()))
    worst = " Each row shows the objective that it misses most." * (len(backtest.sources) > 1)
    text = [f"The SLO is {_spell_slo(setup.spec.slo)}.", f"What ran is read from {sources}.{worst}"]
    if most - least > 1e-6 and {"means", "histogram"}.issuperset(backtest.sources.values()):
        text.append(f"To narrow the range of its attainment, {setup.spec.server.kind.tail_advice}.")
    if (runs := len(backtest.warmline_runs[0])) > 1:
        text.append(f"Warmline's figures cover {runs} replays with different random arrivals.")
    if len(backtest.warmline) > 1:
        advice = _TO_NARROW[setup.spec.server.kind.tells]
        text.append(f"The history shows a replica's capacity only as a range. {advice} narrows it.")
    return Section("GPU-hours and attainment", text, table=rows, charts=[charts.replicas()])


def _time_ratio(setup: Setup, rollout: Rollout) -> float | None:
    """How many times as long the new pods take over the same work."""
    factors = setup.replicas.time_factors
    is_known = rollout.template in factors and rollout.previous in factors
    return factors[rollout.template] / factors[rollout.previous] if is_known else None


def _rollouts(setup: Setup) -> Iterator[Section]:
    rows = []
    for each in setup.templates.rollouts():
        takes = f"{ratio:.2f} times as long" if (ratio := _time_ratio(setup, each)) else "too little work to tell"
        rows.append([format_minute(setup.record.start_s + each.at_s), each.previous, each.template, takes])
    if rows:
        text = "Each pod template is simulated at its own speed, and Warmline goes through the same rollouts."
        header = ["Time (UTC)", "From template", "To template", "The same work takes"]
        yield Section("Rollouts", [text], table=[header, *rows], word_columns=range(4))


def _trust(backtest: Backtest, trust: Trust, charts: Charts) -> Section:
    fidelity = trust.fidelity
    shares = spell_range((share for each in backtest.as_ran for share in each.attainment_range), format_share)
    text = [
        f"As a check, the pods that really ran were simulated too. Their attainment is then {shares}. Their mean "
        f"{fidelity.name} is typically {fidelity.error:.1%} off the recorded one, and {fidelity.busiest_error:.1%} at "
        f"the highest loads.",
        " ".join([*trust.caveats.values(), _ADVICE[trust.verdict]]),
    ]
    return Section(f"Trust: {trust.verdict}", text, charts=[charts.fidelity(fidelity)])


def _basis(setup: Setup, basis: Basis) -> Section:
    subject, record, spec, replicas = basis.subject, setup.record, setup.spec, setup.replicas
    policy = f"{subject.policy.name}, as if Active" if subject.policy else "the default"
    capacity = spell_range((end.capacity_requests_per_s for end in replicas.ends), format_number)
    limit = spell_range((end.batch_limit for end in replicas.ends), "{:,}".format)
    origins = {"Fixed": "as given", "Guess": "the policy's guess", "Default": "a guess: no start was seen"}
    origin = origins.get(basis.cold_start.source, f"from {format_count(basis.cold_start.samples, 'start')}")
    gpus = f"{setup.gpus_per_replica:.3g} a replica" + ", assumed: see --gpus-per-replica" * (not basis.knows_gpus)
    model = f", model {spec.server.model}" * bool(spec.server.model)
    facts = [
        ("Workload", f"{spell(subject.target)} in {subject.namespace}{model}"),
        ("Window", f"{format_minute(record.start_s)} to {format_minute(record.start_s + record.length_s)} UTC"),
        ("Demand", f"{record.requests.sum():,.0f} requests, at up to {format_rate(record.requests_per_s.max())}"),
        ("Policy", f"{policy}, with {spec.min_warm_replicas:,} to {spec.max_replicas:,} replicas"),
        ("Speed", "learned from the history" if replicas.is_learned else f"from {basis.flags.profile}"),
        ("Capacity", f"{capacity} req/s for a new replica within the SLO, with a batch limit of {limit}"),
        ("Cold start", f"{format_duration(setup.cold_start_s)}, {origin}"),
        ("GPUs", gpus),
    ]
    return Section("What it rests on", ["The replayed policy is not told the speed, and never sees the future."], facts)


def _figures(backtest: Backtest, trust: Trust, basis: Basis) -> dict[str, object]:
    setup, price = backtest.setup, basis.flags.price
    record, slo, (least, most) = setup.record, setup.spec.slo, backtest.recorded.attainment_range
    is_counted = {"gateway", "histogram"}.issuperset(backtest.sources.values())

    def of(outcome: Outcome) -> dict[str, object]:
        is_trusted = outcome is backtest.recorded or trust.verdict != "poor"
        return {
            "gpu_hours": outcome.gpu_hours,
            "gpu_hours_range": outcome.gpu_hours_range,
            "cost": None if price is None else outcome.gpu_hours * price,
            "mean_replicas": float(np.nanmean(outcome.replicas)),
            "attainment": outcome.attainment,
            "attainment_range": outcome.attainment_range,
            "meets_slo": is_trusted and _verdict([outcome], slo) == "met",
        }

    return {
        "simulated": True,
        "workload": spell(basis.subject.target),
        "namespace": basis.subject.namespace,
        "server_type": setup.spec.server.type,
        "model": setup.spec.server.model,
        "slo_s": slo.latency_s,
        "objectives": [
            {"name": name, "target_s": target_s, "recorded_by": backtest.sources[name]}
            for name, target_s in targets_s(slo).items()
        ],
        "percentile": slo.percentile,
        "start": format_time(record.start_s),
        "end": format_time(record.start_s + record.length_s),
        "gaps_s": int((~record.is_known).sum()) * record.step_s,
        "requests": round(float(record.requests.sum())),
        "cold_start_s": setup.cold_start_s,
        "gpus_per_replica": setup.gpus_per_replica,
        "rollouts": [
            {
                "time": format_time(record.start_s + each.at_s),
                "previous_template": each.previous,
                "template": each.template,
                "time_ratio": _time_ratio(setup, each),
            }
            for each in setup.templates.rollouts()
        ],
        "recorded": of(backtest.recorded) | {"attainment_is_estimate": most - least > 1e-6 or not is_counted},
        "runs": len(backtest.warmline_runs[0]),
        "replays": [
            of(outcome)
            | {
                "capacity_rps": end.capacity_requests_per_s,
                "as_ran_attainment": as_ran.attainment,
                "as_ran_attainment_range": as_ran.attainment_range,
            }
            for end, outcome, as_ran in zip(setup.replicas.ends, backtest.warmline, backtest.as_ran, strict=True)
        ],
        "saving": {"least_share": backtest.savings[0], "most_share": backtest.savings[-1]},
        "trust": {
            "verdict": trust.verdict,
            "latency_error": trust.fidelity.error,
            "busiest_latency_error": trust.fidelity.busiest_error,
            "caveats": list(trust.caveats),
        },
    }


def _spell_span(length_s: float) -> str:
    for unit, unit_s in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if length_s >= 2 * unit_s:
            return f"{float(f'{length_s / unit_s:.2g}'):g} {unit}"
    return f"{length_s:.0f} seconds"


def _notes(backtest: Backtest, basis: Basis) -> list[str]:
    record, spec = backtest.setup.record, backtest.setup.spec
    notes, is_uncounted = [], bool(np.isnan(record.replicas).all())
    if record.length_s + 4 * record.step_s < 0.98 * basis.flags.since_s:
        asked = spell_length(basis.flags.since_s)
        notes.append(f"The pods' series cover {_spell_span(record.length_s)} of the {asked} asked for.")
    if gaps := int((np.diff(record.is_known.astype(int)) < 0).sum()):
        length = format_duration((~record.is_known).sum() * record.step_s)
        doubt = " If the workload was at zero replicas then, the saving is too high." * is_uncounted
        notes.append(f"Neither side counts {format_count(gaps, 'gap')} with no series, of {length} in all.{doubt}")
    if record.restarts:
        notes.append(f"Counters began again {format_count(record.restarts, 'time')}, which is allowed for.")
    if is_uncounted and any(life.first for life in record.lives):
        notes.append("Without kube-state-metrics, a pod that ran is paid for from one cold start before it served.")
    unserving = float(np.nansum(np.maximum(0, record.replicas - backtest.recorded.replicas)))
    if unserving > 0.02 * np.nansum(backtest.recorded.replicas):
        notes.append(
            f"kube-state-metrics counts {format_number(unserving * record.step_s / 3600)} more hours of pods that had "
            "no series: pending, crashing or not scraped. They are left out, with any requests that they served."
        )
    failed = float((record.failures_per_s * record.is_known).sum() * record.step_s / record.requests.sum())
    if failed > 0.1 * spec.slo.miss_budget:
        notes.append(
            f"{failed:.2%} of the real requests failed, and count as misses. In the replay, only waiting fails a "
            "request, so Warmline's attainment is too high if they had another cause."
        )
    at_most = max(float(np.mean(each.replicas >= spec.max_replicas - 0.01)) for each in backtest.warmline)
    if at_most > 0.01 and spec.max_replicas > spec.min_warm_replicas:
        notes.append(f"Warmline was at maxReplicas, {spec.max_replicas:,}, for {at_most:.0%} of the time.")
    if backtest.setup.replicas.ends[-1].capacity_requests_per_s == 0:
        notes.append("Even an idle replica misses the SLO, so no count of replicas can hold it.")
    if spec.uses_activator and not spec.min_warm_replicas:
        notes.append("The replay has no activator, so it wakes more slowly, and requests at zero count as misses.")
    return [*notes, *backtest.setup.replicas.notes, *basis.notes]
