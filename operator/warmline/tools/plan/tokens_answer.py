"""A language model's plan in words and figures."""

from collections.abc import Callable, Sequence

from warmline.tools.plan.figures import figure, rounded_up_text, time_text
from warmline.tools.plan.tokens_rows import Row, best_rows, figures_of, in_order
from warmline.tools.plan.tokens_sections import SHORT_NAMES, details_section, failing_section, holding_section
from warmline.tools.plan.tokens_steady import TokenService
from warmline.tools.report.answer import Answer
from warmline.tools.report.objectives import ABOUT_ENGINE
from warmline.wording import format_count, format_rate

_UNKNOWN_CACHE = (
    "The KV cache's size is not known, so it was taken never to fill. Give --kv-cache-tokens: vLLM logs it as it "
    "starts, as its GPU KV cache size."
)
_UNKNOWN_CACHES = (
    "A layout marked ? has no known KV cache size, and was planned as if its cache never filled: the size shown would "
    "be enough. Give each its own with --layout-kv-cache: vLLM logs it as it starts, as its GPU KV cache size."
)


def describe(rows: Sequence[Row], rate_rps: float | None, *, has_charts: bool) -> Answer:
    """`rate_rps` is None on a trace."""
    best, service = best_rows(rows), rows[0].plan.service
    goal = f"{_times(service, service.objectives, time_text)} at p{service.percentile:g}"
    if best:
        load = f"for {format_rate(rate_rps)}" if rate_rps else "over the trace, as a fixed fleet"
        headline = f"To hold {goal} {load}: {'; '.join(map(_fleet, best))}."
    else:
        headline = f"No fleet can hold {goal}. {_least(min(rows, key=_shortfall))}"
    only = figures_of(best[0] if best else min(rows, key=_shortfall))
    if len({row.candidate.model for row in rows}) > 1:
        only = dict.fromkeys(only)
    figures = {"rate_rps": rate_rps, "slo_s": figure(service.objectives[-1]), "percentile": service.percentile, **only}
    layouts = layouts_only(rows)
    sections = [*layouts.sections, *(details_section(row, has_charts) for row in best)]
    return Answer(headline, sections, {**layouts.figures, **figures}, layouts.notes, holds=bool(best))


def layouts_only(rows: Sequence[Row]) -> Answer:
    """What goes with any plan of the best layout."""
    rows, best = in_order(rows), best_rows(rows)
    sections = []
    if best and len(rows) > 1:
        sections.append(holding_section([row for row in rows if row.plan.outcome], best))
    if failing := [row for row in rows if not row.plan.outcome]:
        sections.append(failing_section(failing))
    figures = {
        "layout": best[0].candidate.name or None if best else None,
        "layouts": [figures_of(row) | {"is_best": row in best} for row in rows],
    }
    return Answer("", sections, figures, _notes(rows, best))


def about_choice(row: Row) -> str:
    """What a plan that is made elsewhere takes for given."""
    layout = f"The layout is {row.candidate.name}." * bool(row.candidate.name)
    return (
        layout
        if row.candidate.kv_cache_tokens
        else f"{layout} Each replica must cache {row.enough_kv_tokens:,} tokens."
    )


def _fleet(row: Row) -> str:
    plan, name = row.plan, row.candidate.name
    words = format_count(plan.replicas or 0, "replica") + f" of {name}" * bool(name)
    words += f", on {format_count(plan.gpus or 0, 'GPU')}"
    return words if row.candidate.kv_cache_tokens else f"{words}, if each caches {row.enough_kv_tokens:,} tokens"


def _shortfall(row: Row) -> float:
    service = row.plan.service
    return max(service.idle_times_s[at] / service.objectives[at] for at in service.objectives.named.values())


def _least(row: Row) -> str:
    service, name = row.plan.service, row.candidate.name
    if row.plan.binding == "kvCache":
        return "Too many requests are longer than the KV cache."
    if row.plan.most_tried:
        return f"Even {row.plan.most_tried:,} replicas, the most that are simulated on a trace, miss it."
    times = _times(service, service.idle_times_s, lambda time_s: rounded_up_text(max(1e-6, time_s)))
    return f"The least that can be met is {times}, on idle replicas{f' of {name}' if name else ''}."


def _times(service: TokenService, times_s: Sequence[float], as_text: Callable[[float], str]) -> str:
    return " and ".join(f"{SHORT_NAMES[name]} {as_text(times_s[at])}" for name, at in service.objectives.named.items())


def _notes(rows: Sequence[Row], best: Sequence[Row]) -> list[str]:
    notes = []
    if any(row.plan.outcome and not row.candidate.kv_cache_tokens for row in rows):
        notes.append(_UNKNOWN_CACHES if len(rows) > 1 else _UNKNOWN_CACHE)
    if best and len(rows[0].plan.service.sizes.prompts) == 1:
        notes.append("All requests have one size here. Sizes that vary have longer tails: --trace draws real ones.")
    for row in best:
        if not (measured := row.candidate.measured) or not row.plan.outcome:
            continue
        timings, lead = row.candidate.engine.timings, f"{row.candidate.name}: " * bool(row.candidate.name)
        errors = measured.prefill.errors(timings.prefill).mean(), measured.decode.errors(timings.decode).mean()
        note = f"{lead}the timings are off the profile by {errors[0]:.1%} for prefill and {errors[1]:.1%} for decode"
        if row.plan.outcome.most_running > (largest := measured.decode.sizes.max()):
            note += f", and are extrapolated from {largest:,.0f} running requests to {row.plan.outcome.most_running:,}"
        notes.append(f"{note if lead else note.capitalize()}.")
    return [*notes, ABOUT_ENGINE]
