"""A backtest in words and as JSON: the answer and its cost first, and then how far to trust it."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from warmline.api.duration import format_duration
from warmline.api.spec import Slo
from warmline.core.latency import WORDING, targets_s
from warmline.kube.cluster import spell
from warmline.tools.backtest.backtest import Backtest, Outcome, Setup
from warmline.tools.backtest.charts import Charts
from warmline.tools.backtest.history import Basis
from warmline.tools.backtest.notes import notes_on, spell_span
from warmline.tools.backtest.templates import Rollout
from warmline.tools.backtest.trust import GOOD_ERROR, Trust, judge
from warmline.tools.replay.cost import HOURS_A_MONTH, money
from warmline.tools.report.answer import Answer, Section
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
_MEANINGS = {
    "in doubt": "It is in doubt where only a part of the range meets it.",
    "unknown": "It is unknown for Warmline, since the trust is poor.",
}
_WEEK_S = 7 * 86_400


def answer_of(backtest: Backtest, basis: Basis) -> Answer:
    trust = judge(backtest, is_cold_start_guessed=basis.cold_start.source in ("Guess", "Default"))
    charts, notes, subject = Charts(backtest), notes_on(backtest, basis), basis.subject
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
    slo, span = backtest.setup.spec.slo, spell_span(backtest.setup.record.length_s)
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
    setup = backtest.setup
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
    sources = backtest.sources
    text = [f"What ran is read from {_SOURCES[source]}." for source in set(sources.values())]
    if len(text) > 1:
        text = [f"For what ran, {WORDING[name]} is read from {_SOURCES[each]}." for name, each in sources.items()]
    text += ["Each row shows the objective that it misses most."] * (len(sources) > 1)
    if _is_estimate(backtest):
        text.append(f"Its attainment is most likely {format_share(backtest.recorded.attainment)}.")
        text.append(f"To narrow the range, {_tail_advice(backtest)}.")
    reasons = []
    if (runs := len(backtest.warmline_runs[0])) > 1:
        reasons.append(f"Warmline's figures cover {runs} replays with different random arrivals.")
    if len(backtest.warmline) > 1:
        reasons.append(f"A replica's capacity is known only as a range. {_how_to_narrow(setup)}")
    meanings = [_MEANINGS[verdict] for verdict in dict.fromkeys(row[-1] for row in rows[1:]) if verdict in _MEANINGS]
    text = [
        " ".join(each) for each in ([f"The SLO is {_spell_slo(setup.spec.slo)}.", *meanings], text, reasons) if each
    ]
    return Section("GPU-hours and attainment", text, table=rows, charts=[charts.replicas()])


def _is_estimate(backtest: Backtest) -> bool:
    least, most = backtest.recorded.attainment_range
    return most - least > 1e-6 or not {"gateway", "histogram"}.issuperset(backtest.sources.values())


def _tail_advice(backtest: Backtest) -> str:
    if {"summaries", "gateway", "nothing"}.intersection(backtest.sources.values()):
        return "name a gateway in the policy, and give its histogram a bucket that ends at the SLO"
    return backtest.setup.spec.server.kind.tail_advice


def _how_to_narrow(setup: Setup) -> str:
    replicas = setup.replicas
    if replicas.lengths:
        return "The history does not show how many requests a replica can run at once: --max-num-seqs sets that."
    if setup.spec.server.kind.tells == "latency":
        return "The load was never high enough to show how many requests a replica can run at once."
    if not replicas.is_learned:
        return "The profile does not give the largest batch: --model-config does."
    if len({end.batch_limit for end in replicas.ends}) == 1:
        return "The load varied too little to show how long a larger batch takes: --profile narrows it."
    return "The load was never high enough to show the batch limit: --model-config or --profile narrows it."


def _time_ratio(setup: Setup, rollout: Rollout) -> float | None:
    """How many times as long the new pods take over the same work."""
    factors = setup.replicas.time_factors
    is_known = rollout.template in factors and rollout.previous in factors
    return factors[rollout.template] / factors[rollout.previous] if is_known else None


def _rollouts(setup: Setup) -> Iterator[Section]:
    rows = [
        [
            format_minute(setup.record.start_s + each.at_s),
            each.previous,
            each.template,
            f"{ratio:.2f} times as long" if (ratio := _time_ratio(setup, each)) else "too little work to tell",
        ]
        for each in setup.templates.rollouts()
    ]
    text = "Each pod template is simulated at its own speed, and Warmline goes through the same rollouts."
    if not setup.templates.are_named:
        text += " The pods' names give no template, so a rollout shows only where new pods have another speed."
    if rows:
        header = ["Time (UTC)", "From template", "To template", "The same work takes"]
        yield Section("Rollouts", [text], table=[header, *rows], word_columns=range(4))


def _trust(backtest: Backtest, trust: Trust, charts: Charts) -> Section:
    fidelity = trust.fidelity
    side = f", where it is too {'slow' if fidelity.is_slow else 'fast'}" * (fidelity.busiest_error > GOOD_ERROR)
    shares = spell_range((share for each in backtest.as_ran for share in each.attainment_range), format_share)
    caveats = {
        "too_short": "Replays of this history differ too much by chance: give a longer --since.",
        "short_history": "Less than a day of history shows no daily peak.",
        "many_gaps": "Over a fifth of the time has no series.",
        "guessed_cold_start": "The cold start is a guess: give --cold-start.",
        "unseen_load": f"Warmline would run a replica at up to {format_rate(trust.replayed_load)}, and the history "
        f"shows one only up to {format_rate(trust.recorded_load)}. Past that its speed is extrapolated.",
        "unexplained_misses": "More requests really missed the SLO than the simulation of the same pods explains, so "
        "Warmline's attainment is probably too high.",
        "guessed_lengths": "Prometheus lacks the histograms of the requests' lengths, so their spread is a guess.",
    }
    text = [
        f"As a check, the pods that really ran were simulated too. Their attainment is then {shares}. Their mean "
        f"{fidelity.name} is typically {fidelity.error:.1%} off the recorded one, and {fidelity.busiest_error:.1%} at "
        f"the highest loads{side}.",
        " ".join([*(caveats[caveat] for caveat in trust.caveats), _ADVICE[trust.verdict]]),
    ]
    return Section(f"Trust: {trust.verdict}", text, charts=[charts.fidelity(fidelity)])


def _basis(setup: Setup, basis: Basis) -> Section:
    subject, record, spec, replicas = basis.subject, setup.record, setup.spec, setup.replicas
    policy = f"{subject.policy.name}, as if Active" if subject.policy else "the default"
    capacity = spell_range((end.capacity_requests_per_s for end in replicas.ends), format_number)
    limit = spell_range((end.batch_limit for end in replicas.ends), "{:,}".format)
    newest = (
        f" of template {[*replicas.time_factors][-1]}"
        if len(setup.templates.lives()) > 1 < len(replicas.time_factors)
        else ""
    )
    origins = {
        "Fixed": "as the policy fixes it",
        "Guess": "the policy's guess",
        "Default": "a guess: no start was seen",
    }
    origin = origins.get(basis.cold_start.source, f"from {format_count(basis.cold_start.samples, 'start')}")
    lengths = zip(("Uncached prompts", "Answers"), replicas.lengths.sizes if replicas.lengths else (), strict=False)
    model = f", model {spec.server.model}" * bool(spec.server.model)
    facts = [
        ("Workload", f"{spell(subject.target)} in {subject.namespace}{model}"),
        ("Window", f"{format_minute(record.start_s)} to {format_minute(record.start_s + record.length_s)} UTC"),
        ("Demand", f"{record.requests.sum():,.0f} requests, at up to {format_rate(record.requests_per_s.max())}"),
        *((name, f"{n.mean():,.0f} tokens on average, and 1% over {np.quantile(n, 0.99):,.0f}") for name, n in lengths),
        ("Policy", f"{policy}, with {spec.min_warm_replicas:,} to {spec.max_replicas:,} replicas"),
        ("Speed", "learned from the history" if replicas.is_learned else f"from {basis.flags.profile}"),
        ("Capacity", f"{capacity} req/s a replica{newest} within the SLO, with a batch limit of {limit}"),
        *[("Gateway", f"adds {format_duration(record.gateway_s or 0)} to a request")] * (record.gateway_s is not None),
        ("Cold start", f"{format_duration(setup.cold_start_s)}, {'as given' if basis.flags.cold_start_s else origin}"),
        (
            "GPUs",
            f"{setup.gpus_per_replica:.3g} a replica" + ", assumed: see --gpus-per-replica" * (not basis.knows_gpus),
        ),
    ]
    text = (
        "The replayed policy is not told the speed, and never sees the future. It starts with the count that ran and "
        "no history, and learns as the operator does."
    )
    return Section("What it rests on", [text], facts)


def _figures(backtest: Backtest, trust: Trust, basis: Basis) -> dict[str, object]:
    setup, price = backtest.setup, basis.flags.price
    record, slo = setup.record, setup.spec.slo

    def of(outcome: Outcome) -> dict[str, object]:
        return {
            "gpu_hours": outcome.gpu_hours,
            "gpu_hours_range": outcome.gpu_hours_range,
            "cost": None if price is None else outcome.gpu_hours * price,
            "mean_replicas": float(np.nanmean(outcome.replicas)),
            "attainment": outcome.attainment,
            "attainment_range": outcome.attainment_range,
            "meets_slo": _verdict([outcome], slo) == "met"
            and (outcome is backtest.recorded or trust.verdict != "poor"),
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
        "recorded": of(backtest.recorded) | {"attainment_is_estimate": _is_estimate(backtest)},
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
