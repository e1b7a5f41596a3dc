"""Draws a chart's plot as SVG, once for a wide screen and once for a phone.

Titles and legends are left to the page, where the browser wraps them. So no user's text is drawn here.
"""

import io
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from warmline.api.duration import format_duration
from warmline.sim.trace import Floats
from warmline.tools.report.answer import Chart, Contest, Series, Timeline
from warmline.tools.report.objectives import objectives_of
from warmline.wording import format_number, format_share, time_unit

# Okabe and Ito's colours, which stay apart for colour-blind readers.
WARM, BLUE, GREY = "#d55e00", "#0072b2", "#555555"
COLOURS = (BLUE, "#e69f00", "#009e73", "#cc79a7", "#56b4e9", GREY)
STYLE: Any = {
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "axes.titleweight": "bold",
    "grid.color": "#e8e8e8",
    "legend.frameon": False,
    "lines.linewidth": 1.2,
    "svg.fonttype": "none",
    # A name with dollar signs in it is no formula.
    "text.parse_math": False,
}

# Matplotlib's markers, with the character that stands for each in a legend.
_MARKERS = dict(zip("osD^v<>PX", "\u25cf\u25a0\u25c6\u25b2\u25bc\u25c4\u25ba\u271a\u2715", strict=True))
_DASHES = ("dashed", "dotted")
# In inches. The margins are fixed, so that charts over the same time line up.
_WIDE, _NARROW, _HEIGHT, _LEFT, _RIGHT, _BOTTOM, _TOP = 9.0, 4.0, 2.3, 0.78, 0.15, 0.3, 0.1
_BUCKETS = 600
# A line with more points than this is drawn without marking them.
_MOST_MARKED = 40


class Key(NamedTuple):
    """An entry of a legend: a marker's character, or else a line in one of CSS's styles."""

    label: str
    colour: str
    marker: str = ""
    line: str = "solid"
    is_upright: bool = False


@dataclass(frozen=True, slots=True)
class Drawing:
    title: str
    x_label: str
    y_label: str
    legend: Sequence[Key]
    wide_svg: str
    narrow_svg: str


def draw(chart: Chart | Timeline | Contest, name: str) -> list[Drawing]:
    """Nothing for a chart of one point. `name` keeps the ids in its SVG apart from the page's others."""
    if isinstance(chart, Timeline):
        return [each for at, part in enumerate(_over_time(chart)) for each in draw(part, f"{name}-{at}")]
    if isinstance(chart, Contest):
        if len(chart.entries) < 2:
            return []
        legend, wide, narrow = _plot(lambda axes: _draw_contest(axes, chart), name, 1.5 * _HEIGHT)
        title = "Cost against the SLO: further left is cheaper, and the shaded part misses the SLO"
        return [Drawing(title, "GPU-hours", "Requests within the SLO", legend, wide, narrow)]
    if len({x for series in chart.series for x, y in zip(series.xs, series.ys, strict=True) if math.isfinite(y)}) < 2:
        return []
    legend, wide, narrow = _plot(lambda axes: _draw_lines(axes, chart), name, _HEIGHT)
    return [Drawing(chart.title, chart.x_label, chart.y_label, legend if legend[1:] else (), wide, narrow)]


def _plot(fill: Callable[[Axes], list[Key]], name: str, height: float) -> tuple[list[Key], str, str]:
    with matplotlib.rc_context(STYLE):
        figure = Figure()
        legend = fill(figure.subplots())

        def svg(width: float) -> str:
            figure.set_size_inches(width, height)
            figure.subplots_adjust(_LEFT / width, _BOTTOM / height, 1 - _RIGHT / width, 1 - _TOP / height)
            return to_svg(figure, f"{name}-{width:.0f}")

        return legend, svg(_WIDE), svg(_NARROW)


def _draw_lines(axes: Axes, chart: Chart) -> list[Key]:
    legend = []
    for series, colour, marker in zip(chart.series, cycle(COLOURS), cycle(_MARKERS)):
        xs, ys = np.array(series.xs, np.float64), np.array(series.ys, np.float64)
        ys[~np.isfinite(ys)] = math.nan
        if series.style == "points":
            kept = np.unique(np.column_stack((xs, ys)), axis=0)
            kept = kept[:: math.ceil(len(kept) / (2 * _BUCKETS)) or 1]
            axes.plot(*kept.T, marker, color=colour, markersize=6 if len(kept) <= _MOST_MARKED else 2.5)
        elif series.style == "steps":
            axes.plot(*keep_extremes(xs, ys, _BUCKETS), color=colour, drawstyle="steps-post")
        elif len(xs) <= _MOST_MARKED:
            axes.plot(xs, ys, color=colour, marker=marker, markersize=4)
        else:
            xs, ys = keep_extremes(xs, ys, _BUCKETS)
            # A point between two gaps has no line, and so gets a dot.
            is_gap = np.pad(np.isnan(ys), 1, constant_values=True)
            axes.plot(xs, ys, color=colour, marker=".", markersize=2, markevery=list(is_gap[:-2] & is_gap[2:]))
        legend.append(Key(series.label, colour, _MARKERS[marker] if series.style == "points" else ""))
    for lines, add, colour in ((chart.levels, axes.axhline, WARM), (chart.marks, axes.axvline, GREY)):
        # Lines with one label, such as a week's rollouts, look alike and share an entry.
        dashes = dict(zip(dict.fromkeys(label for label, _ in lines), cycle(_DASHES)))
        for label, at in lines:
            add(at, color=colour, linestyle=dashes[label])
        legend += (Key(label, colour, line=line, is_upright=colour == GREY) for label, line in dashes.items())
    _scale(axes, chart)
    return legend


def _scale(axes: Axes, chart: Chart) -> None:
    def are_whole(values: Sequence[Any]) -> bool:
        return all(float(each).is_integer() for each in values if math.isfinite(each))

    xs, ys = [x for each in chart.series for x in each.xs], [y for each in chart.series for y in each.ys]
    axes.margins(x=0.02)
    axes.xaxis.set_major_locator(MaxNLocator("auto", steps=(1, 2, 5, 10), integer=are_whole(xs), min_n_ticks=1))
    axes.xaxis.set_major_formatter("{x:,.10g}")
    drawn = [y for y in (*ys, *(y for _, y in chart.levels)) if 0 < y < math.inf]
    # Over less than a factor of ten, a log scale has hardly a tick.
    if chart.log_y and drawn and max(drawn) > 10 * min(drawn):
        axes.set_yscale("log")
        low, high = axes.get_ylim()
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 3) if high < 1000 * low else (1,)))
        axes.yaxis.set_minor_locator(NullLocator())
    else:
        axes.set_ylim(0, 1.1 * max(drawn, default=1))
        is_count = are_whole(ys) and not chart.y_is_time and not chart.levels
        axes.yaxis.set_major_locator(MaxNLocator("auto", steps=(1, 2, 5, 10), integer=is_count))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda y, _: _figure(y, chart)))


def _figure(value: float, chart: Chart) -> str:
    if chart.y_is_time:
        return format_duration(value)
    return f"{value / 1e6:g}M" if value >= 1e6 else format_number(value, 4)


def _over_time(timeline: Timeline) -> list[Chart]:
    ticks, scenario = timeline.ticks, timeline.scenario
    unit, unit_s = time_unit(scenario.trace.duration_s)
    xs, marks = [tick.time_s / unit_s for tick in ticks], [(label, at_s / unit_s) for label, at_s in timeline.marks]

    def chart(title: str, y_label: str, *series: Series, **more: Any) -> Chart:
        return Chart(title, f"{unit} from the start", y_label, series, marks=marks, **more)

    # Nothing has arrived yet at the first tick.
    load = Series("Load", xs, [math.nan] + [tick.requests_per_s for tick in ticks[1:]])
    ready = Series("Ready", xs, [tick.ready_replicas for tick in ticks], "steps")
    desired = Series("Desired", xs, [tick.desired_replicas for tick in ticks], "steps")
    charts = [chart("Load", "Requests a second", load), chart("Replicas", "", ready, desired)]
    for objective in objectives_of(scenario):
        times_s, slo_s = [getattr(tick, objective.tick_field) for tick in ticks], objective.target_s
        tail = Series(f"p{scenario.percentile:g} of the requests served in each tick", xs, times_s)
        levels, is_far_over = [(f"SLO, {format_duration(slo_s)}", slo_s)], any(each > 4 * slo_s for each in times_s)
        charts.append(chart(objective.title, "", tail, levels=levels, y_is_time=True, log_y=is_far_over))
    misses = Series("Late or failed", xs, [tick.misses for tick in ticks])
    return [*charts, chart("Late or failed", "Requests in each tick", misses)]


def _draw_contest(axes: Axes, contest: Contest) -> list[Key]:
    # The axis is the share that missed, on a log scale: 99% and 99.9% are as far apart as 90% and 99%.
    allowed = 1 - contest.percentile / 100
    least = 10.0 ** min(-4, math.floor(math.log10(allowed) - 0.5))
    missed = [max(least, 1 - entry.result.attainment) for entry in contest.entries]
    hours, legend = [entry.result.gpu_hours for entry in contest.entries], []
    styles = zip(cycle(COLOURS), cycle(_MARKERS))
    for at, entry in enumerate(contest.entries):
        colour, marker = next(styles) if at else (WARM, "*")
        axes.plot(hours[at], missed[at], marker, color=colour, markersize=7 if at else 15, zorder=3 if at else 4)
        label = f"{entry.title}: {hours[at]:,.2f} h, {format_share(entry.result.attainment)}"
        legend.append(Key(label, colour, _MARKERS.get(marker, "\u2605")))
    worst = min(1.3, 3 * max(allowed, *missed))
    axes.axhline(allowed, color=GREY, linestyle="dashed")
    axes.axhspan(allowed, worst, color=WARM, alpha=0.07, linewidth=0)
    axes.set(yscale="log", ylim=(worst, least / 1.5))
    axes.yaxis.set_major_formatter(
        FuncFormatter(lambda share, _: ("\u2265" if share < 1.01 * least else "") + f"{100 * (1 - share):g}%")
    )
    # On an even scale, one very costly entry would squeeze the others together.
    if 0 < 5 * min(hours) < max(hours):
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:,g}")
    axes.minorticks_off()
    return [*legend, Key(f"SLO, {contest.percentile:g}%", GREY, line="dashed")]


def to_svg(figure: Figure, name: str) -> str:
    out = io.StringIO()
    # A fixed salt and no date make the same run give the same page. Each chart's salt keeps its ids its own.
    with matplotlib.rc_context({"svg.hashsalt": name}):
        figure.savefig(out, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    svg = out.getvalue()
    return svg[svg.index("<svg") :].replace('<g id="', f'<g id="{name}-')


def keep_extremes(times: Floats, values: Floats, buckets: int) -> tuple[Floats, Floats]:
    """Keeps both ends, and each bucket's lowest and highest point where it was, so that no peak or dip is lost."""
    if len(values) <= 2 * buckets:
        return times, values
    size = math.ceil(len(values) / buckets)
    rows = np.pad(values, (0, -len(values) % size), constant_values=math.nan).reshape(-1, size)
    # A bucket of nothing but NaN keeps one, which breaks the line there.
    lowest = np.where(np.isnan(rows), math.inf, rows).argmin(axis=1)
    highest = np.where(np.isnan(rows), -math.inf, rows).argmax(axis=1)
    starts = size * np.arange(len(rows))
    kept = np.unique(np.concatenate(([0, len(values) - 1], starts + lowest, starts + highest)))
    return times[kept], values[kept]
