"""A backtest in words, for the terminal and the page."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from warmline.api.duration import format_duration
from warmline.cli.backtest.notes import Basis, notes_on, spell_span
from warmline.core.latency import targets_s
from warmline.kube.cluster import spell
from warmline.tools.backtest.backtest import Backtest, Outcome
from warmline.tools.backtest.trust import GOOD_ERROR, Trust
from warmline.tools.report.answer import Answer, Section
from warmline.wording import format_count, format_minute, format_number, format_rate, format_share

ADVICE = {
    "good": "The figures are a sound guide.",
    "fair": "Take the figures as rough, and confirm them in Shadow mode.",
    "poor": "Do not rely on these figures: the simulated replica does not behave like the real one.",
}


def answer_of(backtest: Backtest, trust: Trust, basis: Basis) -> Answer:
    sections = [_comparison(backtest, basis), _trust(backtest, trust), _basis(backtest, basis)]
    return Answer(_headline(backtest, trust), sections, notes=notes_on(backtest, basis))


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


def spell_slo(backtest: Backtest) -> str:
    slo = backtest.setup.spec.slo
    times_s = {" to the first token": slo.time_to_first_token_s, " a token": slo.time_per_output_token_s}
    times_s[" in all" * any(times_s.values())] = slo.latency_s
    words = (format_duration(each_s) + of for of, each_s in times_s.items() if each_s)
    return f"{slo.percentile:g}% within {' and '.join(words)}"


def _holds(backtest: Backtest, outcomes: Sequence[Outcome]) -> list[bool]:
    return [each.attainment >= backtest.setup.spec.slo.percentile / 100 for each in outcomes]


def _headline(backtest: Backtest, trust: Trust) -> str:
    holds, saving = _holds(backtest, backtest.warmline), spell_saving(backtest.savings)
    verdict = "and held" if all(holds) else "and might have missed" if any(holds) else "and MISSED"
    lead = "Warmline would have" if trust.verdict != "poor" else "in a simulation that fits poorly, Warmline"
    return (
        f"Over {spell_span(backtest.setup.record.length_s)}, {lead} used {saving} GPU-hours "
        f"{'as' if saving.startswith('about') else 'than'} really ran, {verdict} the SLO of {spell_slo(backtest)}."
    )


def is_estimate(backtest: Backtest) -> bool:
    record = backtest.setup.record
    return backtest.measured_share < 0.95 or bool((record.tokens or record.miss_shares) and not record.are_misses_exact)


def _how_measured(backtest: Backtest) -> str:
    record, is_measured = backtest.setup.record, backtest.measured_share >= 0.95
    if not (record.tokens or record.miss_shares):
        if is_measured:
            return "The attainment of what ran is approximate: it is read between the quantiles of its summaries."
        return (
            "The attainment of what ran is an estimate: the counters give mean latencies, which hide the tail. "
            "If the model's own time varies much, both attainments are too high."
        )
    how = (
        "counted in histograms" if record.are_misses_exact else "an estimate, read between two of a histogram's bounds"
    )
    how = how if is_measured else "partly simulated, as an objective has no histogram"
    several = " Each row has the objective that it misses most." * (len(targets_s(backtest.setup.spec.slo)) > 1)
    return f"The attainment of what ran is {how}.{several}"


def _comparison(backtest: Backtest, basis: Basis) -> Section:
    price, recorded = basis.flags.price, backtest.recorded

    def row(name: str, outcomes: Sequence[Outcome], is_rough: bool = False) -> list[str]:
        hours, holds = [each.gpu_hours for each in outcomes], _holds(backtest, outcomes)
        return [
            name,
            spell_range(hours, format_number),
            *([] if price is None else [spell_range(hours, lambda each: spell_cost(each * price))]),
            spell_range((float(np.nanmean(each.replicas)) for each in outcomes), "{:.1f}".format),
            "about " * is_rough + spell_range((each.attainment for each in outcomes), format_share),
            "likely " * is_rough + ("met" if all(holds) else "in doubt" if any(holds) else "MISSED"),
        ]

    header = ["", "GPU-hours", *["Cost"] * (price is not None), "Mean replicas", "Attainment", "SLO"]
    rows = [
        header,
        row("What ran", [recorded], is_estimate(backtest)),
        row("Warmline, simulated", backtest.warmline),
    ]
    if backtest.measured_share >= 0.95:
        rows.append(row("What ran, simulated", backtest.as_ran))
    text = [_how_measured(backtest)]
    if len(backtest.warmline) > 1:
        text.append(f"A replica's capacity is known only as a range, and so is the saving. {_how_to_narrow(backtest)}")
    if price is not None:
        text.insert(0, _money(backtest, price))
    return Section("Cost and attainment", text, table=rows)


def _money(backtest: Backtest, price: float) -> str:
    saved = sorted(price * (backtest.recorded.gpu_hours - each.gpu_hours) for each in backtest.warmline)
    if saved[0] < 0 < saved[-1]:
        words = f"costs from {spell_cost(-saved[0])} more to {spell_cost(saved[-1])} less"
    else:
        words = f"costs {spell_range(map(abs, saved), spell_cost)} {'less' if saved[0] >= 0 else 'more'}"
    return f"At {price:,g} a GPU-hour, Warmline {words} in all, if freed GPUs are given back."


def spell_cost(cost: float) -> str:
    return f"{cost:,.0f}" if cost >= 20 else f"{cost:,.2f}"


def _how_to_narrow(backtest: Backtest) -> str:
    replicas = backtest.setup.replicas
    if replicas.lengths:
        return "The fleet never showed how many requests a replica can run at once: --max-num-seqs settles it."
    if backtest.setup.spec.server.kind.tells == "latency":
        return "The fleet was never loaded enough to show how many requests a replica can run at once."
    if not replicas.is_learned:
        return "The profile does not give the largest batch: --model-config does."
    if len({end.batch_limit for end in replicas.ends}) == 1:
        return "The load varied too little to show what a larger batch takes: --profile narrows it."
    return "The fleet was never loaded enough to show its limit: --model-config or --profile narrows it."


def _trust(backtest: Backtest, trust: Trust) -> Section:
    fidelity = trust.fidelity
    side = f", where it reads too {'slow' if fidelity.is_slow else 'fast'}" * (fidelity.busiest_error > GOOD_ERROR)
    caveats = {
        "short_history": "Less than a day of history shows no daily peak.",
        "many_gaps": "Over a fifth of the time has no series.",
        "guessed_cold_start": "The cold start is a guess: give --cold-start.",
        "unseen_load": f"Warmline would run a replica at up to {format_rate(trust.replayed_load)}, and the history "
        f"shows one only up to {format_rate(trust.recorded_load)}. Past that its speed is extrapolated.",
        "unexplained_misses": "More requests really missed the SLO than the simulation of the same counts explains, so "
        "Warmline's attainment is probably too high.",
        "guessed_lengths": "Prometheus lacks the histograms of the requests' lengths, so their spread is a guess.",
    }
    text = [
        f"With the replica counts that really ran, the simulated mean {fidelity.name} is typically "
        f"{fidelity.error:.1%} off the recorded one, and {fidelity.busiest_error:.1%} at the highest loads{side}.",
        " ".join([*(caveats[caveat] for caveat in trust.caveats), ADVICE[trust.verdict]]),
    ]
    return Section(f"Trust: {trust.verdict}", text)


def _basis(backtest: Backtest, basis: Basis) -> Section:
    setup, subject = backtest.setup, basis.subject
    record, spec, ends = setup.record, setup.spec, setup.replicas.ends
    policy = f"{subject.policy.name}, as if Active" if subject.policy else "the default"
    capacity = spell_range((end.capacity_requests_per_s for end in ends), lambda rate: format_rate(rate).split()[0])
    limit = spell_range((end.batch_limit for end in ends), "{:,}".format)
    speed = "learned from the whole window" if setup.replicas.is_learned else f"from {basis.flags.profile}"
    gpus = f"{setup.gpus_per_replica:.3g} a replica" + ", assumed: --gpus-per-replica sets it" * (not basis.knows_gpus)
    facts = [
        (
            "Workload",
            f"{spell(subject.target)} in {subject.namespace}"
            + f", model {spec.server.model}" * bool(spec.server.model),
        ),
        ("Window", f"{format_minute(record.start_s)} to {format_minute(record.start_s + record.length_s)} UTC"),
        ("Demand", f"{record.requests.sum():,.0f} requests, at up to {format_rate(record.requests_per_s.max())}"),
        *_lengths(backtest),
        ("Policy", f"{policy}, with {spec.min_warm_replicas:,} to {spec.max_replicas:,} replicas"),
        ("Capacity", f"{capacity} req/s a replica within the SLO, with a batch limit of {limit}"),
        ("Cold start", f"{format_duration(setup.cold_start_s)}, {_origin(basis)}"),
        ("GPUs", gpus),
        *[("Price", "not given: --price adds the cost")] * (basis.flags.price is None),
    ]
    text = (
        f"The simulated replica's speed is {speed}. The replayed policy is not told it, and never sees the future: "
        "it starts with the count that ran and no history, and learns as the operator does."
    )
    lengths = (
        "Prometheus has no single request's lengths. Prompts and answers are drawn apart from each other, with the "
        "whole window's spread and each moment's means."
    )
    return Section("What it rests on", [text, lengths] if setup.replicas.lengths else [text], facts)


def _lengths(backtest: Backtest) -> Iterator[tuple[str, str]]:
    if lengths := backtest.setup.replicas.lengths:
        for name, tokens in zip(("Uncached prompts", "Answers"), lengths.sizes, strict=True):
            yield name, f"{tokens.mean():,.0f} tokens on average, and 1% over {np.quantile(tokens, 0.99):,.0f}"


def _origin(basis: Basis) -> str:
    if basis.flags.cold_start_s is not None:
        return "as given"
    words = {
        "Fixed": "as the policy fixes it",
        "Guess": "the policy's guess",
        "Default": "a guess, as no start was seen",
    }
    return words.get(basis.cold_start.source, f"from {format_count(basis.cold_start.samples, 'start')}")
