"""A profile, for people to read."""

from collections.abc import Iterable, Sequence

import numpy as np

from warmline.api.duration import format_duration
from warmline.tools.profile.engine import EngineProfile
from warmline.tools.profile.fit import notes_of
from warmline.tools.profile.format import (
    Batching,
    BatchProfile,
    Breakdown,
    InputSizes,
    Point,
    Profile,
    Stages,
    Sustained,
    SustainedTokens,
    TokenProfile,
)
from warmline.tools.profile.policy import exact_duration
from warmline.tools.profile.sources import Settings
from warmline.tools.report.answer import Answer, Section
from warmline.wording import format_number, format_rate

LACKS_TIMINGS = "a config.pbtxt has batching settings, and lacks timings; give a file of them or Triton's address too"
_MAX_ROWS = 12


def describe(profile: Profile) -> Answer:
    if isinstance(profile, TokenProfile):
        sustained = profile.layouts[0].sustained if len(profile.layouts) == 1 else None
        sections = [
            _facts({"Model": profile.model, "Source": profile.source}),
            _layouts(profile),
            _loads(sustained, "Running"),
        ]
        return Answer(_headline(sustained), sections, notes=_notes(profile.notes))
    slowdown = profile.concurrent_slowdown
    on_cpu = {"to preprocess": profile.preprocess_s, "to postprocess": profile.postprocess_s}
    facts = {
        "Model": profile.model,
        "Hardware": profile.hardware,
        "Source": profile.source,
        "Alpha": f"{_time(profile.alpha_s)} for each item",
        "Beta": f"{_time(profile.beta_s)} for each batch",
        "Fit": _fit(profile),
        "Spread": None if profile.service_spread is None else f"{profile.service_spread:.1%} of a batch's time",
        "Gap": _gap(profile),
        "Slowdown": None if slowdown is None else f"{slowdown:.0%} for each other running batch",
        "Inputs": _inputs(profile.inputs) if profile.inputs else None,
        "On the CPU": ", ".join(f"{_time(time_s)} {what}" for what, time_s in on_cpu.items() if time_s is not None),
        "Batching": _batching(profile.batching),
    }
    sections = [_facts(facts), _table(profile), _loads(profile.sustained, "Batch"), _stages(profile.breakdowns)]
    return Answer(_headline(profile.sustained), sections, notes=_notes(notes_of(profile)))


def describe_settings(settings: Settings) -> Answer:
    model, source = settings.model or settings.configured_model, settings.config.name if settings.config else None
    facts = _facts({"Model": model, "Source": source, "Batching": _batching(settings.batching)})
    return Answer("", [facts], notes=_notes([*settings.notes, f"A{LACKS_TIMINGS[1:]}."]))


def _headline(sustained: Sustained | None) -> str:
    if sustained is None:
        return ""
    rate = format_rate(sustained.requests_per_s)
    if isinstance(sustained, SustainedTokens):
        rate += f" of {sustained.prompt_tokens:,.0f} prompt and {sustained.output_tokens:,.0f} output tokens"
    return f"One replica sustained {rate}, {'and no more' if sustained.is_limit else 'and may sustain more'}."


def _loads(sustained: Sustained | None, batch: str) -> Section:
    rows = [["Offered req/s", "Served req/s", "Median", "p99", batch]]
    rows += [
        [
            format_number(step.offered_rps),
            format_number(step.served_rps),
            *("-" if each is None else format_duration(each) for each in (step.median_latency_s, step.p99_latency_s)),
            "-" if step.batch_size is None else f"{step.batch_size:.1f}",
        ]
        for step in (sustained.steps if sustained else ())
    ]
    return _columns(rows)


def _gap(profile: BatchProfile) -> str | None:
    parts = [] if profile.gap_s is None else [_time(profile.gap_s)]
    parts += [f"{profile.gap_share:.1%} of a batch's time"] if profile.gap_share else []
    return f"{' + '.join(parts)} between batches" if parts else None


def _inputs(inputs: InputSizes) -> str:
    long = f"{100 * inputs.long_share:g}% are {inputs.long_factor:g} times as large" if inputs.long_share else None
    padding = "padded to the largest in a batch" if inputs.padded else "not padded"
    return "; ".join(filter(None, [f"sizes vary by {inputs.spread:.0%}" if inputs.spread else None, long, padding]))


def _fit(profile: BatchProfile) -> str | None:
    if profile.fit_error is None or profile.worst_fit_error is None:
        return "too few batch sizes to tell" if profile.table else None
    error = f"the line is off by {profile.fit_error:.1%} on average and {profile.worst_fit_error:.1%} at worst"
    return f"{error}, so plans use the table" if profile.uses_table else error


def _batching(batching: Batching) -> str:
    most, instances, delay_s = batching.max_batch_size, batching.instances, batching.max_queue_delay_s
    parts = (
        most and ("one request at a time" if most == 1 else f"batches of up to {most}"),
        batching.preferred_batch_sizes and f"preferring {' or '.join(map(str, batching.preferred_batch_sizes))}",
        instances and f"{instances} instance{'s' * (instances > 1)}",
        None if delay_s is None else f"queue delay {_time(delay_s)}" if delay_s else "no queue delay",
        batching.max_queue_size and f"queue of up to {batching.max_queue_size}",
        batching.queue_timeout_s and f"queue timeout {_time(batching.queue_timeout_s)}",
    )
    return ", ".join(str(part) for part in parts if part)


def _table(profile: BatchProfile) -> Section:
    def line_s(point: Point) -> float:
        return profile.alpha_s * point.batch_size + profile.beta_s

    if not (table := profile.table):
        return Section("")
    shown = set(table)
    if len(table) > _MAX_ROWS:
        # Small batches differ most, and the worst point shows why a line was given up.
        shown = {table[round(at) - 1] for at in np.geomspace(1, len(table), _MAX_ROWS - 1)}
        shown.add(max(table, key=lambda point: abs(line_s(point) / point.latency_s - 1)))
    rows = [
        [
            f"{point.batch_size:.5g}",
            *map(_ms, (point.latency_s, point.spread_s, line_s(point))),
            f"{round(line_s(point) / point.latency_s - 1, 3) + 0:+.1%}",
            f"{point.batch_size / point.latency_s:,.{1 if point.latency_s < point.batch_size else 3}f}",
        ]
        for point in table
        if point in shown
    ]
    header = ["Batch", "Latency ms", "Spread ms", "Line ms", "Line off", "Items/s"]
    return _columns([header, *rows], _more(len(rows), len(table), "sizes"))


def _stages(breakdowns: Sequence[Breakdown]) -> Section:
    def row(name: str, stages: Stages) -> list[str]:
        times_s = [stages.queue_s, stages.input_s, stages.compute_s, stages.output_s, stages.rest_s]
        return [name, *map(_ms, times_s), _ms(sum(filter(None, times_s)))]

    if not breakdowns:
        return Section("")
    shown = np.linspace(0, len(breakdowns) - 1, min(len(breakdowns), _MAX_ROWS))
    rows = [["A request's ms at", "Queue", "Input", "Compute", "Output", "Rest", "Total"]]
    for breakdown in (breakdowns[round(at)] for at in shown):
        rows.append(row(breakdown.load, breakdown.stages))
        rows += [row(f"  {model}", stages) for model, stages in breakdown.steps.items()]
    return Section("", _more(len(shown), len(breakdowns), "loads"), table=rows)


def _layouts(profile: TokenProfile) -> Section:
    rows = [["Layout", "GPUs", "Prefill ms", "+ a token", "Line off", "Decode ms", "+ a request", "Line off"]]
    for layout in profile.layouts:
        engine = EngineProfile.of(layout)
        rows.append([layout.name or "-", f"{engine.gpus:g}" if engine.gpus else "-"])
        for measured in (engine.prefill, engine.decode):
            fixed_s, first_s = (line := measured.line()).times_s
            rows[-1] += [_ms(fixed_s), f"{(first_s - fixed_s) * 1000:.3f}", f"{measured.errors(line).mean():.1%}"]
    return _columns(rows)


def _columns(rows: list[list[str]], text: Sequence[str] = ()) -> Section:
    """Without those that have nothing to say."""
    kept = [cells for cells in zip(*rows, strict=True) if set(cells[1:]) - {"-"}]
    return Section("", text, table=list(zip(*kept, strict=True)))


def _more(shown: int, count: int, what: str) -> list[str]:
    return [f"({shown} of {count} {what}; --json has them all)"] if shown < count else []


def _facts(facts: dict[str, str | None]) -> Section:
    return Section("", facts=[(name.ljust(10), words) for name, words in facts.items() if words])


def _notes(notes: Iterable[str]) -> list[str]:
    return [f"Note: {note}" for note in notes]


def _time(seconds: float) -> str:
    return exact_duration(float(f"{seconds:.4g}"))


def _ms(seconds: float | None) -> str:
    return "-" if seconds is None else f"{seconds * 1000:,.2f}"
